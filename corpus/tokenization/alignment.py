"""Align words with the original text, despite a tokenizer's changes to case, accents, whitespace and symbols."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from corpus.tokenization.atoms import FOLDING_TABLE, compute_folded_offsets, get_folded_widths
from corpus.tokenization.characters import COMBINING, classify_characters, continues_word, to_code_points
from corpus.tokenization.detokenization import IndexArray
from corpus.tokenization.subword_merging import ScoredWords
from corpus.tokenization.word_matching import Mismatch, match_words

MIN_PREFIX_WORD_COUNT = 8  # Fewer words may spell the start of the text by coincidence, as "no" does in "nothing".


def align_words(pairs: Sequence[tuple[ScoredWords, str]], language: str | None = None) -> list[ScoredWords | Mismatch]:
    """Return each pair's words with spans in its text, which may have more words. `language` selects the stemmer."""
    results: list[ScoredWords | Mismatch] = [words for words, _ in pairs]
    pending_pairs: dict[int, tuple[ScoredWords, str]] = {}
    matched_spans: list[IndexArray | None] = []
    for index, (words, text) in enumerate(pairs):
        if words.text == text:
            continue
        if _spells_text(words, text):
            pending_pairs[index] = words, text
            matched_spans.append(None)
            continue
        match = match_words(words, text, language)
        if isinstance(match, Mismatch):
            results[index] = match
        else:
            pending_pairs[index] = ScoredWords("", np.zeros(match.spans.shape, np.int32), match.scores), text
            matched_spans.append(match.spans)
    if pending_pairs:
        for index, words in zip(pending_pairs, project_spans(list(pending_pairs.values()), matched_spans), strict=True):
            results[index] = words
    return results


def _spells_text(words: ScoredWords, text: str) -> bool:
    """Whether the folded words are the folded `text`, or its start. This is the fast path."""
    folded_words, folded_text = words.text.translate(FOLDING_TABLE), text.translate(FOLDING_TABLE)
    if not folded_words:
        return False
    if len(words.scores) < MIN_PREFIX_WORD_COUNT:
        return folded_text == folded_words
    return folded_text.startswith(folded_words)


def project_spans(pairs: list[tuple[ScoredWords, str]], folded_spans: list[IndexArray | None]) -> Iterator[ScoredWords]:
    """Map spans from the merged texts to the folded texts, and then to the originals, in one batch.

    An entry of `folded_spans` that is not None replaces the first step for its pair.
    """
    counts = [len(words.scores) for words, _ in pairs]
    first_indices = np.cumsum([0, *counts])
    source_offsets = np.cumsum([0] + [len(words.text) for words, _ in pairs[:-1]])
    offsets = np.cumsum([0] + [len(text) + 1 for _, text in pairs[:-1]])
    source_folded_offsets = compute_folded_offsets(to_code_points("".join([words.text for words, _ in pairs])))
    codes = to_code_points("".join([text + " " for _, text in pairs]))
    folded_offsets = compute_folded_offsets(codes)
    spans = source_folded_offsets[
        np.concatenate([words.spans for words, _ in pairs]) + np.repeat(source_offsets, counts)[:, None]
    ]
    spans += np.repeat(folded_offsets[offsets] - source_folded_offsets[source_offsets], counts)[:, None]
    for index, matched_spans in enumerate(folded_spans):
        if matched_spans is not None:
            spans[first_indices[index] : first_indices[index + 1]] = matched_spans + folded_offsets[offsets[index]]

    # A token with an empty folded span adds its score to the preceding word.
    has_span = spans[:, 0] < spans[:, 1]
    ranks = np.cumsum(has_span)
    first_with_span = (ranks - has_span)[first_indices[:-1]]
    target_indices = np.maximum(ranks - 1, np.repeat(first_with_span, counts))
    character_indices = np.repeat(np.arange(len(codes)), get_folded_widths(codes))
    starts, ends = character_indices[spans[:, 0][has_span]], character_indices[spans[:, 1][has_span] - 1] + 1
    # Accents and variation selectors fold to nothing, and belong to the word before them.
    extended_indices = np.arange(len(ends))
    while len(extended_indices := extended_indices[classify_characters(codes[ends[extended_indices]]) == COMBINING]):
        ends[extended_indices] += 1

    # Merge adjacent spans: subwords without continuation markers, or `…` tokenized as three dots.
    is_word_start = np.append(True, starts[1:] > ends[:-1])
    adjacent_indices = np.flatnonzero(starts[1:] == ends[:-1]) + 1
    is_word_start[adjacent_indices] = ~continues_word(codes, starts[adjacent_indices])
    word_indices = np.cumsum(is_word_start) - 1
    scores = np.bincount(word_indices[target_indices], np.concatenate([words.scores for words, _ in pairs])).astype(
        float, copy=False
    )
    word_spans = np.column_stack([starts[is_word_start], ends[np.append(is_word_start[1:], True)]]).astype(np.int32)
    word_ranges = pairwise([*word_indices[first_with_span].tolist(), len(word_spans)])
    for (_, text), offset, (first, stop) in zip(pairs, offsets.tolist(), word_ranges, strict=True):
        yield ScoredWords(text, word_spans[first:stop] - offset, scores[first:stop])
