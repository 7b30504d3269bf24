"""The keys and limits of the dataset format, and accessors for a record's fields."""

from typing import Any

from corpus.exceptions import BadInput
from corpus.instances import PAIR_SEPARATOR
from corpus.io.column_roles import build_roles
from corpus.io.values import check_id_not_rounded, replace_nul, strip_decimal_suffix
from corpus.tokenization.text_normalization import is_blank

MAX_TOKENS = 100_000
MAX_TEXT_LENGTH = 2_000_000  # In characters.
MAX_NAME_LENGTH = 500  # Of an id or a class name, in characters.

MAX_SCORE_SETS = 20
MAX_SET_NAME_LENGTH = 100

_CORE_ROLES = ("id", "tokens", "scores", "prediction", "label", "text", "text_pair", "attributed_class")
RECORD_ROLES = build_roles(*_CORE_ROLES, "confidence", "counterfactual", "counterfactual_prediction", "choices")
RECORD_KEYS = frozenset(_CORE_ROLES)  # All other keys are stored in `extra`.
REQUIRED_KEYS = ("tokens", "scores", "prediction")
CLASS_KEYS = ("prediction", "label", "attributed_class")

Record = dict[str, Any]  # One entry of a user's file, with any further keys that it has.


def get_name_field(record: Record, key: str) -> str | None:
    """Return an id or a class as a string, or None if it is blank or NaN. 7, 7.0, "7" and "7.0" all give "7"."""
    value = record.get(key)
    if isinstance(value, list) and len(value) < 2 and key in CLASS_KEYS:  # Annotation tools export a list of labels.
        value = next(iter(value), None)
    if not isinstance(value, str):
        if value is None or value != value:
            return None
        if not isinstance(value, int | float):
            raise BadInput(f"`{key}` must be a single name or number.", code="invalid_name", key=key)
        value = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(value) > MAX_NAME_LENGTH:
        raise BadInput(
            f"`{key}` is longer than the limit of {MAX_NAME_LENGTH} characters.",
            code="name_too_long",
            key=key,
            limit=MAX_NAME_LENGTH,
        )
    if is_blank(value):
        return None
    if key == "id":
        check_id_not_rounded(value)
    return strip_decimal_suffix(replace_nul(value).strip())


def get_original_text(record: Record) -> str:
    """Return `text` and `text_pair` joined by `PAIR_SEPARATOR`, or "" if the record has no `text`."""
    text = record.get("text")
    if text is None:
        return ""
    texts = text if isinstance(text, list) else [text]
    parts = [part for part in (*texts, record.get("text_pair")) if part is not None]
    if not all(isinstance(part, str) for part in parts):
        raise BadInput("`text` must be a string, or a list of two strings.", code="invalid_text")
    if sum(map(len, parts)) > MAX_TEXT_LENGTH:
        raise BadInput(
            f"`text` is longer than the limit of {MAX_TEXT_LENGTH:,} characters.",
            code="text_too_long",
            limit=MAX_TEXT_LENGTH,
        )
    return replace_nul(PAIR_SEPARATOR.join(filter(None, map(str.strip, parts))))


def to_builtin_types(record: Any) -> Any:
    """Convert a record's tuples, arrays and tensors to lists and numbers."""
    if not isinstance(record, dict):
        return record
    return {key: _to_builtin_type(value) for key, value in record.items()}


def _to_builtin_type(value: Any) -> Any:
    if isinstance(value, dict):
        return to_builtin_types(value)
    if isinstance(value, tuple):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value
