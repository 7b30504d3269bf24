"""Merge subword tokens into words and sum their scores, for a batch of texts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus.tokenization.characters import (
    LETTER,
    SPACE,
    CodePoints,
    classify_characters,
    continues_word,
    from_code_points,
    to_code_points,
)
from corpus.tokenization.detokenization import IndexArray, SpacingRules
from corpus.tokenization.token_styles import SCORE_BYTES, TOKEN_TERMINATOR, Segment

# glibc returns freed memory to the OS, and the page faults of each batch then take a third of the run time.
# Freeing one large block raises its dynamic mmap and trim thresholds, which prevents that.
np.empty(2**24, np.uint8)


class ScoredWords(NamedTuple):
    text: str
    spans: NDArray[np.int32]
    scores: NDArray[np.float64]


def merge_subwords(segments: Sequence[Segment]) -> list[ScoredWords]:
    # ASCII texts are batched separately, because they need one byte per character instead of four.
    groups: dict[tuple[bool, bool], list[int]] = {}
    for index, segment in enumerate(segments):
        groups.setdefault((segment.has_spaces, segment.joined_tokens.isascii()), []).append(index)
    words_by_index: dict[int, ScoredWords] = {}
    for (has_spaces, _), indices in groups.items():
        group = [segments[index] for index in indices]
        words_by_index.update(
            zip(indices, merge_spaced_segments(group) if has_spaces else merge_unspaced_segments(group), strict=True)
        )
    return [words_by_index[index] for index in range(len(segments))]


def concatenate_segments(
    segments: Sequence[Segment],
) -> tuple[CodePoints, IndexArray, IndexArray, NDArray[np.float64], IndexArray]:
    """Return the code points, each token's start, end and score, and each text's first token index."""
    codes = to_code_points("".join([segment.joined_tokens for segment in segments]))
    ends = np.flatnonzero(codes == 0)
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    scores = np.frombuffer(b"".join([segment.scores for segment in segments]))
    first_indices = np.cumsum([0] + [len(segment.scores) // SCORE_BYTES for segment in segments[:-1]])
    return codes, starts, ends, scores, first_indices


def merge_unspaced_segments(segments: Sequence[Segment]) -> Iterator[ScoredWords]:
    codes, starts, ends, scores, first_indices = concatenate_segments(segments)
    first_codes = codes[starts]
    first_kinds, last_kinds = classify_characters(first_codes), classify_characters(codes[ends - 1])
    if not (first_kinds.all() and last_kinds.all()):
        return merge_unspaced_segments([strip_token_whitespace(segment) for segment in segments])

    continuations = np.flatnonzero(first_codes == ord("#"))
    continuations = continuations[ends[continuations] - starts[continuations] > 2]
    third_codes = codes[starts[continuations] + 2]
    continuations = continuations[
        (codes[starts[continuations] + 1] == ord("#"))
        & (third_codes != ord("#"))
        & (classify_characters(third_codes) != SPACE)
    ]
    marker_offsets = starts[continuations]
    first_kinds[continuations] = LETTER
    is_word_start = np.ones(len(starts) + 1, bool)
    is_word_start[continuations] = False
    is_word_start[first_indices] = True
    merged_tokens = continuations[~is_word_start[continuations]]
    target_words = merged_tokens - np.arange(1, len(merged_tokens) + 1)
    word_scores = scores[is_word_start[:-1]]
    np.add.at(word_scores, target_words, scores[merged_tokens])

    # Delete each ##, and the terminator before a continuation or an attached word. Other terminators become spaces.
    word_starts, word_ends = starts[is_word_start[:-1]], ends[is_word_start[1:]]
    first_words = first_indices - np.searchsorted(merged_tokens, first_indices)
    is_attached = SpacingRules(
        codes, word_starts, word_ends, first_kinds[is_word_start[:-1]], last_kinds[is_word_start[1:]], first_words
    ).find_attached_words()
    is_attached[0] = False
    codes[ends] = ord(" ")
    for deleted_offsets in (
        marker_offsets,
        marker_offsets + 1,
        starts[merged_tokens] - 1,
        word_starts[np.flatnonzero(is_attached)] - 1,
    ):
        codes[deleted_offsets] = 0
    lengths = word_ends - word_starts
    np.subtract.at(lengths, target_words, 3)
    lengths[np.searchsorted(word_starts, starts[continuations[is_word_start[continuations]]])] -= 2
    increments = lengths + ~is_attached
    increments[0] -= 1
    word_ends = np.cumsum(increments, out=increments)
    text = (
        codes.tobytes().translate(None, b"\0").decode() if codes.itemsize == 1 else from_code_points(codes[codes != 0])
    )
    return split_by_text(text, word_ends - lengths, word_ends, word_scores, first_words)


def strip_token_whitespace(segment: Segment) -> Segment:
    """Strip each token. The score of a whitespace-only token is added to the next token."""
    tokens: list[str] = []
    scores = [0.0]
    for token, score in zip(
        segment.joined_tokens.split(TOKEN_TERMINATOR), np.frombuffer(segment.scores).tolist(), strict=False
    ):
        scores[-1] += score
        if token := token.strip():
            tokens.append(token)
            scores.append(0.0)
    scores[-2] += scores[-1]
    return Segment(TOKEN_TERMINATOR.join(tokens) + TOKEN_TERMINATOR, np.array(scores[:-1]).tobytes(), False)


def merge_spaced_segments(segments: Sequence[Segment]) -> Iterator[ScoredWords]:
    codes, starts, ends, scores, first_indices = concatenate_segments(segments)
    codes = np.concatenate([codes[codes != 0], np.array([ord(" ")], codes.dtype)])
    starts -= np.arange(len(starts))
    ends -= np.arange(len(ends))
    is_empty = starts == ends  # Tokens that held only UTF-8 continuation bytes.
    for edges, step, side in ((starts, 1, 0), (ends, -1, -1)):
        untrimmed_indices = np.flatnonzero((classify_characters(codes[edges + side]) == SPACE) & (starts < ends))
        while len(untrimmed_indices):
            edges[untrimmed_indices] += step
            untrimmed_indices = untrimmed_indices[
                (classify_characters(codes[edges[untrimmed_indices] + side]) == SPACE)
                & (starts[untrimmed_indices] < ends[untrimmed_indices])
            ]

    is_visible = starts < ends
    visible_indices = np.flatnonzero(is_visible)
    starts, ends, first_visible = (
        starts[visible_indices],
        ends[visible_indices],
        np.searchsorted(visible_indices, first_indices),
    )
    is_word_start = ~continues_word(codes, starts)
    # A contraction is one word if its suffix is one token: don 't.
    suffix_indices = np.flatnonzero((codes[starts] == ord("'")) & (classify_characters(codes[ends - 1]) == LETTER))
    is_word_start[suffix_indices[classify_characters(codes[starts[suffix_indices] - 1]) == LETTER]] = False
    is_word_start[1:] |= starts[1:] > ends[:-1]
    is_word_start[first_visible] = True
    words = np.cumsum(is_word_start) - 1

    # Within a text, a whitespace token is assigned to the next word, and an empty token to the previous word.
    counts = np.diff(first_indices, append=len(is_visible))
    word_tokens = np.cumsum(is_visible) - (is_visible | is_empty)
    last_visible = np.append(first_visible[1:], len(visible_indices)) - 1
    word_tokens = word_tokens.clip(np.repeat(first_visible, counts), np.repeat(last_visible, counts))
    word_scores = np.bincount(words[word_tokens], scores).astype(float, copy=False)
    return split_by_text(
        from_code_points(codes),
        starts[is_word_start],
        ends[np.append(is_word_start[1:], True)],
        word_scores,
        words[first_visible],
    )


def split_by_text(
    text: str, starts: IndexArray, ends: IndexArray, scores: NDArray[np.float64], first_indices: IndexArray
) -> Iterator[ScoredWords]:
    """Split a batch into its texts. `first_indices` holds each text's first word index."""
    stops = np.append(first_indices[1:], len(starts))
    spans = np.empty((len(starts), 2), np.int32)
    spans[:, 0], spans[:, 1] = starts, ends
    spans.reshape(-1)[:] -= np.repeat(spans[first_indices, 0], 2 * (stops - first_indices))
    text_ranges = zip(
        first_indices.tolist(), stops.tolist(), starts[first_indices].tolist(), ends[stops - 1].tolist(), strict=True
    )
    return (
        ScoredWords(text[start:end], spans[first:stop], scores[first:stop]) for first, stop, start, end in text_ranges
    )
