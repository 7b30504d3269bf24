"""Read the keys that only some tasks use: `confidence`, `counterfactual` and `choices`. They are stored in `extra`."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import orjson

from corpus.class_labels import ClassResolver, get_class_key
from corpus.exceptions import BadInput
from corpus.io.tables import parse_number
from corpus.io.values import PROGRAM_NULL_VALUES, sanitize_for_storage
from corpus.readers.record_fields import Record, get_name_field, get_original_text
from corpus.readers.table_records import QUOTED_LIST_START, parse_token_list

EDIT_MARKER = "**"
MAX_CHOICES = 100
COLUMNS_BY_KEY = {
    "confidence": ("confidence",),
    "counterfactual": ("counterfactual", "counterfactual_text", "counterfactual_prediction"),
    "choices": ("choices",),
}
TASK_COLUMNS = frozenset(column for columns in COLUMNS_BY_KEY.values() for column in columns)


class TaskFieldReader:
    """A column is an ordinary one if it has no stated role, and at most half of its values in `head` are valid."""

    def __init__(self, head: Sequence[Record], stated_roles: Collection[str], resolver: ClassResolver) -> None:
        self._resolver = resolver
        self._parsers: dict[str, Callable[[Record], Any]] = {
            "confidence": _parse_confidence,
            "counterfactual": _parse_counterfactual,
            "choices": self._parse_choices,
        }
        self._ordinary_keys = {
            key
            for key, columns in COLUMNS_BY_KEY.items()
            if not any(column in stated_roles for column in columns) and not self._is_mostly_valid(key, head)
        }
        # Lists are meant as choices. Ignoring invalid ones would offer annotators the dataset's classes instead.
        if any(isinstance(record.get("choices"), list) for record in head):
            self._ordinary_keys.discard("choices")

    def _is_mostly_valid(self, key: str, head: Sequence[Record]) -> bool:
        records = [record for record in head if _has_key(record, key)]
        valid_count = 0
        for record in records:
            with suppress(BadInput):
                self._parsers[key](record)
                valid_count += 1
        return not records or 2 * valid_count > len(records)

    def read_fields(self, record: Record, extra: dict[str, Any]) -> None:
        """Replace the raw values in `extra` with validated ones."""
        for key, columns in COLUMNS_BY_KEY.items():
            if not _has_key(record, key):
                continue
            if key not in self._ordinary_keys:
                value = self._parsers[key](record)
                for column in columns:
                    extra.pop(column, None)
                extra[key] = sanitize_for_storage(value)
            elif not isinstance(extra.get(key), str | None):  # `Instance` never reads a string as the key's value.
                extra[key] = orjson.dumps(extra[key], default=str).decode()
        if isinstance(counterfactual := extra.get("counterfactual"), dict):
            counterfactual["prediction"] = self._resolver.resolve_class(counterfactual["prediction"], output=True)

    def _parse_choices(self, record: Record) -> list[str]:
        entries = record["choices"]
        if isinstance(entries, str):
            entries = parse_token_list(entries, None) if QUOTED_LIST_START.match(entries) else entries.split("|")
        names = (
            [get_name_field({"choices": entry}, "choices") for entry in entries] if isinstance(entries, list) else []
        )
        choices = [self._resolver.get_choice_name(name) for name in names if name]
        keys = set(map(get_class_key, choices))
        if not 2 <= len(keys) == len(names) <= MAX_CHOICES:
            raise _build_error("choices", f"must be a list of 2 to {MAX_CHOICES} different names.")
        if get_class_key(self._resolver.get_choice_name(get_name_field(record, "prediction") or "")) not in keys:
            raise _build_error("choices", "must include the prediction.")
        return choices


def find_choice(choices: list[str], name: str, description: str) -> str:
    """Return the class `name` as `choices` spells it. Respelling the choice instead could reveal the answer."""
    for choice in choices:
        if get_class_key(choice) == get_class_key(name):
            return choice
    raise _build_error("choices", f"must include the {description}, {name!r}.")


def _has_key(record: Record, key: str) -> bool:
    return any(not _is_missing(record.get(column)) for column in COLUMNS_BY_KEY[key])


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip() or value.lower() in PROGRAM_NULL_VALUES
    return value is None or value != value


def _parse_confidence(record: Record) -> float:
    with suppress(BadInput):
        if 0 <= (probability := parse_number(str(record["confidence"]))) <= 1:
            return probability
    raise _build_error("confidence", "must be a probability from 0 to 1.")


def _parse_counterfactual(record: Record) -> dict[str, str]:
    fields = record.get("counterfactual")
    if isinstance(fields, str) and fields.startswith("{"):
        with suppress(ValueError):
            fields = orjson.loads(fields)
    if not isinstance(fields, dict):
        fields = {
            "text": record.get("counterfactual_text", fields),
            "prediction": record.get("counterfactual_prediction"),
        }
    text, prediction = get_original_text(fields), get_name_field(fields, "prediction")
    if EDIT_MARKER not in get_original_text(record):  # Screens derive the edits by comparing the texts.
        text = text.replace(EDIT_MARKER, "")
    if not text or prediction is None:
        raise _build_error("counterfactual", "needs a text and a prediction.")
    return {"text": text, "prediction": prediction}


def _build_error(key: str, problem: str) -> BadInput:
    message = f"`{key}` {problem} If the column means something else, add `--column {key}=`."
    return BadInput(message, code=f"invalid_{key}", key=key)
