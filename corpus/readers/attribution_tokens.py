"""Recover tokens and their scores from the internal representations of Captum, SHAP and LIME."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpus.exceptions import BadInput
from corpus.tokenization.token_styles import ANGLED_SPECIAL_TOKENS, SQUARE_SPECIAL_TOKENS
from corpus.tokenization.word_boundaries import find_token_spans
from corpus.tokenization.word_matching import MAX_LOST_FRACTION

SPECIAL_TOKENS = ANGLED_SPECIAL_TOKENS | SQUARE_SPECIAL_TOKENS

type ScoredTokens = tuple[list[str], list[float]]


def drop_padding_scores(tokens: Sequence[str], scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Captum accepts more scores than tokens. Drop the surplus if it is evidently that of padding on the right."""
    surplus_count = len(scores) - len(tokens)
    if surplus_count <= 0 or not tokens:
        return scores
    magnitudes = np.abs(scores)
    is_surplus_negligible = magnitudes[len(tokens) :].sum() <= MAX_LOST_FRACTION * magnitudes.sum()
    is_sequence_complete = tokens[-1] in SPECIAL_TOKENS and magnitudes[:surplus_count].any()
    may_lack_start_token = scores[0] == 0 and tokens[0] not in SPECIAL_TOKENS
    if may_lack_start_token or not (is_surplus_negligible or is_sequence_complete):
        raise BadInput(
            f"there are {len(scores)} attributions for {len(tokens)} tokens, and the surplus may not be padding. "
            "Pass all tokens, with the special ones and the padding, as `raw_input_ids`.",
            code="length_mismatch",
            token_count=len(tokens),
            score_count=len(scores),
        )
    return scores[: len(tokens)]


def merge_shap_segments(segments: list[str], scores: list[float], text: str | None) -> ScoredTokens:
    """Join the segments that overlap: SHAP repeats a character for each token whose offsets include it.

    Segments that are not substrings of `text` in order are returned unchanged, for the reader to align.
    """
    if text is None:
        _check_no_overlap(segments)
        return segments, scores
    tokens: list[str] = []
    token_scores: list[float] = []
    offset = 0
    for segment, score in zip(segments, scores, strict=True):
        if not segment:  # A special token.
            continue
        overlaps = range(min(len(segment), offset) + 1)
        overlap = next((length for length in overlaps if text.startswith(segment, offset - length)), None)
        if overlap is None:
            return segments, scores
        offset += len(segment) - overlap
        if not overlap:
            tokens.append(segment)
            token_scores.append(score)
            continue
        # In a run of one character, such as "😀😀", it is unknown which tokens belong to which occurrence.
        while len(tokens) > 1 and tokens[-2] == segment[0] == tokens[-1][0]:
            tokens[-2:], token_scores[-2:] = ["".join(tokens[-2:])], [sum(token_scores[-2:])]
        tokens[-1] += segment[overlap:]
        token_scores[-1] += score
    return tokens, token_scores


def _check_no_overlap(segments: list[str]) -> None:
    """Tokens share a character if it has several bytes, or if it follows a SentencePiece `▁` that is a token itself."""
    is_word_start = True
    for segment, next_segment in pairwise(filter(None, segments)):
        character = segment[-1]
        is_repeated = character == next_segment[0] and not character.isspace()
        if is_repeated and (not character.isascii() or (is_word_start and len(segment) == 1)):
            raise BadInput(
                f"SHAP repeats a character that spans several tokens, so {character * 2!r} may be one character or "
                "two. Pass the original texts as `texts=`.",
                code="ambiguous_shap_segments",
                character=character,
            )
        is_word_start = character.isspace()


def distribute_lime_weights(indexed_string: Any, feature_weights: Iterable[tuple[int, float]]) -> ScoredTokens:
    """Return the text's words and symbols. Each gets the weight of LIME's chunks in proportion to their overlap.

    LIME's default chunks end at vowel marks, so a Hindi word has several, and a Thai chunk may span two words.
    """
    chunks, text = indexed_string.as_list, indexed_string.raw
    chunk_weights = np.zeros(len(chunks))
    for feature, weight in feature_weights:
        # By default, all occurrences of a word are one feature.
        positions = np.atleast_1d(indexed_string.positions[feature])
        chunk_weights[positions] += weight / len(positions)
    visible_lengths = [len("".join(chunk.split())) or 1 for chunk in chunks]
    character_weights = np.repeat(chunk_weights / visible_lengths, [len(chunk) for chunk in chunks])
    spans = find_token_spans(text)
    return [text[start:end] for start, end in spans], [character_weights[start:end].sum() for start, end in spans]
