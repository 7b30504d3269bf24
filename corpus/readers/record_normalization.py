"""Stage 2 of reading a dataset: validate a record, resolve its classes and remove its special tokens."""

import struct
from gettext import ngettext
from typing import Any, NamedTuple

import numpy as np

from corpus.class_labels import ClassResolver
from corpus.exceptions import BadInput, ErrorDetail
from corpus.instances import PAIR_SEPARATOR
from corpus.io.tables import parse_number
from corpus.io.values import replace_nul, sanitize_for_storage
from corpus.readers.record_fields import (
    MAX_SCORE_SETS,
    MAX_SET_NAME_LENGTH,
    MAX_TEXT_LENGTH,
    MAX_TOKENS,
    RECORD_KEYS,
    Record,
    get_name_field,
    get_original_text,
)
from corpus.readers.task_fields import TASK_COLUMNS, TaskFieldReader, find_choice
from corpus.tokenization.token_styles import TOKEN_TERMINATOR, Segment, TokenStyle, select_token_style, split_segments


class NormalizedRecord(NamedTuple):
    """A validated record whose subword tokens have not been merged into words yet."""

    id: str
    segments: list[Segment]  # With the default attribution set. Empty if the record has no scores.
    text: str  # The original text, or "" if the record has none.
    prediction: str
    label: str | None
    extra: dict[str, Any]
    segments_by_set: dict[str, list[Segment]] | None = None  # If the record names its attribution sets.
    second_offset: int | None = None  # In a pair without scores, where the second text starts in `text`.


def normalize_record(
    record: Record, default_id: str, default_style: TokenStyle, resolver: ClassResolver, task_fields: TaskFieldReader
) -> NormalizedRecord:
    """`default_style` applies if the tokens have no markers of a style. The errors raised have no location."""
    tokens, scores, prediction = record.get("tokens"), record.get("scores"), get_name_field(record, "prediction")
    text = get_original_text(record)
    if tokens is None and scores is None and text:
        if prediction is None:
            raise _build_missing_keys_error(prediction=prediction)
    elif tokens is None or scores is None or prediction is None:
        raise _build_missing_keys_error(tokens=tokens, scores=scores, prediction=prediction)

    prediction = resolver.resolve_class(prediction, output=True)
    label = resolver.resolve_label(get_name_field(record, "label"))
    resolver.confusion_counts[prediction, label] += 1

    segments, segments_by_set, second_offset = [], None, None
    if scores is None:
        second_offset = _find_second_offset(record, text)
    elif isinstance(scores, dict):
        segments_by_set = _split_score_sets(record, text, default_style, _needs_negation(record, prediction, resolver))
        segments = next(iter(segments_by_set.values()))
    else:
        segments = _split_tokens(tokens, scores, text, default_style, _needs_negation(record, prediction, resolver))

    extra = {}
    if not record.keys() <= RECORD_KEYS:
        extra = sanitize_for_storage({key: value for key, value in record.items() if key not in RECORD_KEYS})
        if not TASK_COLUMNS.isdisjoint(extra):
            task_fields.read_fields(record, extra)
            prediction, label = _match_choices(prediction, label, extra)
    record_id = get_name_field(record, "id") or default_id
    return NormalizedRecord(record_id, segments, text, prediction, label, extra, segments_by_set, second_offset)


def _needs_negation(record: Record, prediction: str, resolver: ClassResolver) -> bool:
    if "attributed_class" in record:
        return resolver.needs_negation(get_name_field(record, "attributed_class"), prediction)
    if "target" in record:
        resolver.record_target(str(record["target"]), prediction)
    return False


def _split_tokens(tokens: Any, scores: Any, text: str, default_style: TokenStyle, negate: bool) -> list[Segment]:
    _check_list_lengths(tokens, scores)
    tokens, joined_tokens = _join_tokens(tokens)
    packed_scores = pack_scores(scores)
    if negate:
        packed_scores = (0 - np.frombuffer(packed_scores)).tobytes()  # Unary minus would turn 0.0 into -0.0.
    style = select_token_style(joined_tokens, text, default_style)
    segments = split_segments(tokens, joined_tokens, packed_scores, style) if tokens else []
    if not segments:
        raise BadInput("there are no words, apart from padding and special tokens.", code="no_words")
    return segments


def _split_score_sets(record: Record, text: str, default_style: TokenStyle, negate: bool) -> dict[str, list[Segment]]:
    if not 0 < len(record["scores"]) <= MAX_SCORE_SETS or not all(map(_is_set_name, record["scores"])):
        raise BadInput(
            f"`scores` must have 1 to {MAX_SCORE_SETS} attribution sets, each named by up to {MAX_SET_NAME_LENGTH} "
            "characters without surrounding spaces.",
            code="invalid_score_sets",
        )
    segments_by_set = {}
    for name, scores in record["scores"].items():
        try:
            segments_by_set[name] = _split_tokens(record["tokens"], scores, text, default_style, negate)
        except BadInput as error:
            raise BadInput(*(add_set_name(detail, name) for detail in error.errors)) from None
    return segments_by_set


def add_set_name(error: ErrorDetail, name: str) -> ErrorDetail:
    return ErrorDetail(f"in the set {name!r}, {error.message}", error.code, params={**error.params, "scores": name})


def _is_set_name(name: Any) -> bool:
    return (
        isinstance(name, str) and 0 < len(name) <= MAX_SET_NAME_LENGTH and name.isprintable() and name == name.strip()
    )


def _find_second_offset(record: Record, text: str) -> int | None:
    first_text = record["text"][:1] if isinstance(record["text"], list) else record["text"]
    first_length = len(get_original_text({"text": first_text}))
    return first_length + len(PAIR_SEPARATOR) if 0 < first_length < len(text) else None


def _match_choices(prediction: str, label: str | None, extra: dict[str, Any]) -> tuple[str, str | None]:
    """Return the prediction and the label as `choices` spells them, and update the counterfactual's prediction."""
    choices = extra.get("choices")
    if not isinstance(choices, list):
        return prediction, label
    if isinstance(counterfactual := extra.get("counterfactual"), dict):
        counterfactual["prediction"] = find_choice(choices, counterfactual["prediction"], "edited text's prediction")
    return find_choice(choices, prediction, "prediction"), label and find_choice(choices, label, "label")


def pack_scores(scores: list[Any]) -> bytes:
    """Pack the scores as doubles. Strings are parsed, and missing values become NaN."""
    try:
        return struct.pack(f"{len(scores)}d", *scores)
    except struct.error, OverflowError:
        return pack_scores([_parse_score(score, number) for number, score in enumerate(scores, 1)])


def _parse_score(score: Any, score_number: int) -> float:
    try:
        return parse_number(str(score))
    except BadInput as error:
        raise BadInput(f"score {score_number}: {error}", code="invalid_score", score_number=score_number) from None


def _build_missing_keys_error(**values: Any) -> BadInput:
    missing_keys = [key for key, value in values.items() if value is None]
    return BadInput(*(ErrorDetail(f"`{key}` is missing.", "missing_key", params={"key": key}) for key in missing_keys))


def _check_list_lengths(tokens: Any, scores: Any) -> None:
    if not isinstance(tokens, list) or not isinstance(scores, list):
        raise BadInput("`tokens` and `scores` must be lists.", code="not_a_list")
    if len(tokens) != len(scores):
        token_phrase = ngettext("is %d token", "are %d tokens", len(tokens)) % len(tokens)
        score_phrase = ngettext("%d score", "%d scores", len(scores)) % len(scores)
        raise BadInput(
            f"there {token_phrase} but {score_phrase}.",
            code="length_mismatch",
            token_count=len(tokens),
            score_count=len(scores),
        )
    if len(tokens) > MAX_TOKENS:
        raise BadInput(
            f"there are more tokens than the limit of {MAX_TOKENS:,}.", code="too_many_tokens", limit=MAX_TOKENS
        )


def _join_tokens(tokens: list[Any]) -> tuple[list[str], str]:
    """Return the tokens without NUL, and their concatenation with `TOKEN_TERMINATOR` after each."""
    try:
        joined_tokens = TOKEN_TERMINATOR.join(tokens) + TOKEN_TERMINATOR
    except TypeError:
        raise BadInput("every token must be a string, in quotes.", code="invalid_tokens") from None
    if len(joined_tokens) > MAX_TEXT_LENGTH:
        raise BadInput(
            f"the tokens are longer than the limit of {MAX_TEXT_LENGTH:,} characters.",
            code="text_too_long",
            limit=MAX_TEXT_LENGTH,
        )
    if joined_tokens.count(TOKEN_TERMINATOR) > len(tokens):
        tokens = list(map(replace_nul, tokens))
        joined_tokens = TOKEN_TERMINATOR.join(tokens) + TOKEN_TERMINATOR
    return tokens, joined_tokens
