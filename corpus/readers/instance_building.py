"""Stage 3 of reading a dataset: merge a batch's subword tokens into words, and align them with the original texts."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from corpus.exceptions import ErrorDetail
from corpus.instances import PAIR_SEPARATOR, Instance
from corpus.readers.record_fields import MAX_TOKENS
from corpus.readers.record_normalization import NormalizedRecord, add_set_name
from corpus.tokenization.alignment import align_words
from corpus.tokenization.subword_merging import ScoredWords, merge_subwords
from corpus.tokenization.word_boundaries import find_token_spans
from corpus.tokenization.word_matching import Mismatch

MAX_LISTED_WORDS = 10
MAX_SCORE = 1e100  # Squares and sums of scores must stay finite.
SEPARATOR_TOKENS = re.compile(r"(?:\s*(?:\[SEP\]|</s>|<sep>))+\s*")


def build_instances(records: Sequence[NormalizedRecord], language: str | None = None) -> list[Instance | ErrorDetail]:
    """Return an instance, or an error without a location, for each of at least one record.

    All records must have the same attribution sets.
    """
    if not records[0].segments:
        return list(map(_build_unscored_instance, records))
    if not records[0].segments_by_set:
        return _build_scored_instances(records, language)
    results_by_set = {
        name: _build_scored_instances([_select_segments(record, name) for record in records], language)
        for name in records[0].segments_by_set
    }
    return [
        _merge_score_sets(dict(zip(results_by_set, results, strict=True)))
        for results in zip(*results_by_set.values(), strict=True)
    ]


def _select_segments(record: NormalizedRecord, name: str) -> NormalizedRecord:
    return record._replace(segments=(record.segments_by_set or {})[name])


def _merge_score_sets(results: dict[str, Instance | ErrorDetail]) -> Instance | ErrorDetail:
    instances: list[Instance] = []
    for name, result in results.items():
        if isinstance(result, ErrorDetail):
            return add_set_name(result, name)
        instances.append(result)
        if not np.array_equal(result.spans, instances[0].spans):
            message = "the tokens match other words of `text` than in the first set. List them in the text's order."
            return add_set_name(ErrorDetail(message, "score_sets_misaligned"), name)
    return replace(
        instances[0], score_sets={name: instance.scores for name, instance in zip(results, instances, strict=True)}
    )


def _build_unscored_instance(record: NormalizedRecord) -> Instance | ErrorDetail:
    spans = find_token_spans(record.text)
    if len(spans) > MAX_TOKENS:
        message = f"there are more words than the limit of {MAX_TOKENS:,}."
        return ErrorDetail(message, "too_many_tokens", params={"limit": MAX_TOKENS})
    second = None if record.second_offset is None else bisect_left(spans, (record.second_offset, 0))
    words = ScoredWords(record.text, np.array(spans, np.int32), np.zeros(len(spans)))
    return Instance(record.id, *words, record.prediction, record.label, second, record.extra, has_scores=False)


def _build_scored_instances(records: Sequence[NormalizedRecord], language: str | None) -> list[Instance | ErrorDetail]:
    with np.errstate(all="ignore"):
        merged_segments = merge_subwords([segment for record in records for segment in record.segments])
    # One check for the whole batch is faster than one per record.
    are_all_scores_valid = np.abs(np.concatenate([words.scores for words in merged_segments])).max() < MAX_SCORE
    segment_iterator = iter(merged_segments)
    parts_by_record = [list(islice(segment_iterator, len(record.segments))) for record in records]
    single_texts = [
        (parts[0], record.text)
        for record, parts in zip(records, parts_by_record, strict=True)
        if record.text and len(parts) == 1
    ]
    aligned_single_texts = iter(align_words(single_texts, language))

    results: list[Instance | ErrorDetail] = []
    for record, parts in zip(records, parts_by_record, strict=True):
        second = None
        if len(parts) > 1:
            words, second = merge_text_pair(parts, record.text, language)
        elif record.text:
            words = next(aligned_single_texts)
        else:
            words = parts[0]

        if isinstance(words, Mismatch):
            results.append(_build_mismatch_error(words, is_pair=len(parts) > 1))
        elif are_all_scores_valid or np.abs(words.scores).max() < MAX_SCORE:
            results.append(Instance(record.id, *words, record.prediction, record.label, second, record.extra))
        else:
            results.append(_build_score_error(words))
    return results


def merge_text_pair(parts: list[ScoredWords], text: str, language: str | None) -> tuple[ScoredWords | Mismatch, int]:
    """Return the concatenated parts, or their mismatch with `text`, and the second part's first word index."""
    if text:
        aligned_parts = _align_parts(parts, text, language)
        if isinstance(aligned_parts, Mismatch):
            return aligned_parts, 0
        parts = aligned_parts
    offsets = np.cumsum([0] + [len(part.text) + len(PAIR_SEPARATOR) for part in parts[:-1]]).tolist()
    words = ScoredWords(
        PAIR_SEPARATOR.join(part.text for part in parts),
        np.concatenate([part.spans + offset for part, offset in zip(parts, offsets, strict=True)]),
        np.concatenate([part.scores for part in parts]),
    )
    return words, len(parts[0].scores)


def _align_parts(parts: list[ScoredWords], text: str, language: str | None) -> list[ScoredWords] | Mismatch:
    remaining_text = SEPARATOR_TOKENS.sub(PAIR_SEPARATOR, text).strip()
    original_texts = remaining_text.split(PAIR_SEPARATOR)
    has_separators = len(original_texts) == len(parts)
    aligned_parts = []
    for index, part in enumerate(parts):
        (aligned,) = align_words([(part, original_texts[index] if has_separators else remaining_text)], language)
        if isinstance(aligned, Mismatch):
            return aligned
        if not has_separators and index < len(parts) - 1:  # This part's text ends with its last word.
            end = aligned.spans[-1, 1]
            aligned = aligned._replace(text=remaining_text[:end])
            remaining_text = remaining_text[end:].lstrip()
        aligned_parts.append(aligned)
    return aligned_parts


def _build_mismatch_error(mismatch: Mismatch, is_pair: bool) -> ErrorDetail:
    words = [word[:40] for word in mismatch.missing_words[:MAX_LISTED_WORDS]]
    listed_words = ", ".join(map(repr, words)) or "any word"
    if mismatch.is_other_text:
        hint = " A second text goes in `text_pair`." if is_pair else ""
        message = f"`text` is not the text that the tokens come from: it lacks {listed_words}.{hint}"
        return ErrorDetail(message, "text_mismatch", params={"words": words})
    message = (
        f"`text` lacks {listed_words}, or has several words that fit, "
        f"so {mismatch.lost_fraction:.0%} of the attribution would be lost. "
        "Give the text that the model read, or omit `text`. For stems that are not English, set `language` in the "
        "meta file."
    )
    return ErrorDetail(message, "unmatched_tokens", params={"words": words, "lost_fraction": mismatch.lost_fraction})


def _build_score_error(words: ScoredWords) -> ErrorDetail:
    first_invalid_index = np.argmin(np.abs(words.scores) < MAX_SCORE)
    start, end = words.spans[first_invalid_index]
    word = words.text[start:end][:40]
    message = f"the score of {word!r} is missing, NaN, infinite or over {MAX_SCORE:g}."
    return ErrorDetail(message, "score_out_of_range", params={"word": word, "limit": MAX_SCORE})
