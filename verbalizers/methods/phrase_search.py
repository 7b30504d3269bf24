"""Select the words to cite. A search returns a mask over a `ScoreMatrix`, with positive scores only.

Ties go to the earlier position. The window searches, their thresholds and the quantile filter follow Feldhus et al.
(2023), section 4.1.
"""

from functools import cache
from itertools import accumulate, combinations

import numpy as np
from numpy.typing import NDArray

from verbalizers.methods.score_matrix import EXCLUDED_SCORE, Mask, Matrix, Phrases, ScoreMatrix

Offsets = tuple[int, ...]  # A candidate's positions relative to its first word, so that each set of words occurs once.


def compute_top_means(matrix: ScoreMatrix, fraction: float) -> Matrix:
    """The mean of the highest `fraction` of each text's scores: the paper's beta."""
    counts = np.maximum(np.floor(np.round(fraction * matrix.lengths, 9)), 1).astype(int)
    sorted_scores = np.where(matrix.is_word, matrix.scores, EXCLUDED_SCORE)
    sorted_scores.sort(axis=1)
    top_scores = sorted_scores[:, ::-1][:, : counts.max()]
    return np.cumsum(top_scores, axis=1)[matrix.rows, counts - 1] / counts


def compute_standard_deviations(matrix: ScoreMatrix) -> Matrix:
    """The standard deviation of each text's scores. Unlike `sum`, `cumsum` rounds alike whatever the padding."""
    lengths = np.maximum(matrix.lengths, 1)
    means = np.cumsum(matrix.scores, axis=1)[:, -1] / lengths
    squared_deviations = (matrix.scores - means[:, None]) ** 2 * matrix.is_word
    return np.sqrt(np.cumsum(squared_deviations, axis=1)[:, -1] / lengths)


def find_top_columns(values: Matrix, k: int) -> NDArray[np.intp]:
    """The columns of each row's `k` highest values, in descending order of value."""
    remaining = values.copy()
    rows = np.arange(len(values))
    top_columns = []
    for _ in range(min(k, values.shape[1])):
        columns = remaining.argmax(axis=1)
        remaining[rows, columns] = -np.inf
        top_columns.append(columns)
    return np.stack(top_columns, axis=1)


def select_top_words(matrix: ScoreMatrix, k: int) -> Mask:
    cells = (matrix.rows[:, None], find_top_columns(matrix.scores, k))
    cited = np.zeros_like(matrix.is_word)
    cited[cells] = matrix.scores[cells] > 0
    return cited


def build_shifted_scores(matrix: ScoreMatrix, window: int) -> list[Matrix]:
    """For each offset below `window`, the citable score at that offset from each position."""
    return [matrix.citable, *(matrix.shift_left(matrix.citable, offset) for offset in range(1, window))]


def search_convolution(matrix: ScoreMatrix, window: int, thresholds: Matrix, k: int) -> Mask:
    """The `k` best subsets of 2 to `window` - 1 words within a window."""
    shifted_scores = build_shifted_scores(matrix, window)
    best_sums = {1: shifted_scores[0]}
    for next_scores in shifted_scores[1:]:
        for size in range(min(len(best_sums) + 1, window - 1), 1, -1):
            sums = best_sums[size - 1] + next_scores
            if size in best_sums:
                np.maximum(sums, best_sums[size], out=sums)
            best_sums[size] = sums
    del best_sums[1]
    patterns = sorted((0, *rest) for size in best_sums for rest in combinations(range(1, window), size - 1))
    return select_best_candidates(matrix, shifted_scores, patterns, best_sums, thresholds, k)


def search_spans(matrix: ScoreMatrix, window: int, thresholds: Matrix, k: int) -> Mask:
    """The `k` best contiguous spans whose length is odd and at most `window`."""
    shifted_scores = build_shifted_scores(matrix, window)
    best_sums = {size: sums for size, sums in enumerate(accumulate(shifted_scores), 1) if size % 2}
    patterns = [tuple(range(size)) for size in best_sums]
    return select_best_candidates(matrix, shifted_scores, patterns, best_sums, thresholds, k)


def select_best_candidates(
    matrix: ScoreMatrix,
    shifted_scores: list[Matrix],
    patterns: list[Offsets],
    best_sums: dict[int, Matrix],
    thresholds: Matrix,
    k: int,
) -> Mask:
    """The words of the `k` candidates with the highest sum, among those whose mean exceeds their text's threshold.

    A candidate is one of `patterns` at a start position. `best_sums[size]` holds, for each start position, the highest
    sum of a candidate with `size` words.
    """
    thresholds = np.maximum(thresholds, 0)[:, None]
    # The k best candidates start at the k positions with the highest passing sum, so only those are expanded.
    best_passing_sums = np.zeros_like(matrix.scores)
    for size, sums in best_sums.items():
        passes = sums > compute_sum_thresholds(thresholds, size)
        np.maximum(best_passing_sums, sums * passes, out=best_passing_sums)
    starts = np.sort(find_top_columns(best_passing_sums, k), axis=1)

    offsets, membership = build_offset_tables(tuple(patterns), len(shifted_scores))
    window_scores = np.stack([scores[matrix.rows[:, None], starts] for scores in shifted_scores], axis=2)
    sums = np.einsum("rso,po->rsp", window_scores, membership)  # Row, start, offset and pattern.
    passes = sums > compute_sum_thresholds(thresholds[..., None], membership.sum(axis=1))
    passing_sums = (sums * passes).reshape(len(matrix.rows), -1)
    top_candidates = find_top_columns(passing_sums, k)
    rows, ranks = np.nonzero(np.take_along_axis(passing_sums, top_candidates, axis=1) > 0)
    start_indices, pattern_indices = np.divmod(top_candidates[rows, ranks], len(patterns))
    cited = np.zeros_like(matrix.is_word)
    cited[rows[:, None], starts[rows, start_indices, None] + offsets[pattern_indices]] = True
    return cited


def compute_sum_thresholds(means: Matrix, sizes: Matrix | int) -> Matrix:
    """The largest integer sum of `sizes` scores whose mean does not exceed `means`."""
    nearest = np.rint(means * sizes)
    return np.where(nearest / sizes > means, nearest - 1, nearest)


@cache
def build_offset_tables(patterns: tuple[Offsets, ...], window: int) -> tuple[NDArray[np.intp], Matrix]:
    """Two tables with a row per pattern: its offsets, padded with 0, and a 0/1 indicator for each offset."""
    offsets = np.array([pattern + (0,) * (window - len(pattern)) for pattern in patterns])
    membership = np.array([[offset in pattern for offset in range(window)] for pattern in patterns], float)
    return offsets, membership


def filter_by_quantile(phrases: Phrases, q: float) -> Phrases:
    """The phrases whose weight is at least the `q` quantile of the weights in their text."""
    first_indices = np.searchsorted(phrases.rows, phrases.rows)
    last_indices = np.searchsorted(phrases.rows, phrases.rows, side="right") - 1
    # A weight reaches a quantile that is interpolated between two weights only if it reaches the upper one.
    quantile_ranks = np.ceil(np.round(q * (last_indices - first_indices), 9)).astype(int)
    is_kept = phrases.weights >= phrases.weights[last_indices - quantile_ranks]
    return Phrases(*(array[is_kept] for array in phrases))


def select_optimal_phrases(matrix: ScoreMatrix, max_words: int, max_phrases: int) -> Mask:
    """The selection of at most `max_words` words in at most `max_phrases` phrases that has the highest sum."""
    max_phrases = min(max_phrases, max_words)
    # best_sums[p, w] holds, for each start position, the highest sum of at most w words in at most p phrases.
    best_sums = np.full((max_phrases + 1, max_words + 1, *matrix.scores.shape), EXCLUDED_SCORE)
    for phrase_count in range(1, max_phrases + 1):
        for word_count in range(1, max_words + 1):
            best_rest = np.maximum(matrix.shift_left(best_sums[phrase_count, word_count - 1], 1), 0)
            if phrase_count > 1:
                reversed_sums = best_sums[phrase_count - 1, word_count - 1, :, :0:-1]
                best_later_phrase = np.maximum.accumulate(reversed_sums, axis=1)[:, ::-1]
                np.maximum(best_rest[:, :-1], best_later_phrase, out=best_rest[:, :-1])
            np.add(matrix.citable, best_rest, out=best_sums[phrase_count, word_count])

    # Backtrack from left to right. The word after a cited word extends its phrase, and any other starts a new one.
    cited = np.zeros_like(matrix.is_word)
    rows = matrix.rows
    phrases_left = np.full(len(rows), max_phrases)
    last_columns = np.full(len(rows), -1)
    for words_left in range(max_words, 0, -1):
        next_columns = last_columns + 1
        can_extend = (last_columns >= 0) & (next_columns != matrix.second_starts[rows])
        sums = best_sums[phrases_left, words_left, rows] * (matrix.columns > last_columns[:, None])
        sums[can_extend, next_columns[can_extend]] = best_sums[
            phrases_left[can_extend] + 1, words_left, rows[can_extend], next_columns[can_extend]
        ]
        columns = sums.argmax(axis=1)
        phrases_left[~can_extend | (columns != next_columns)] -= 1
        is_active = sums.max(axis=1) > 0
        rows, phrases_left, last_columns = rows[is_active], phrases_left[is_active], columns[is_active]
        cited[rows, last_columns] = True
    return cited
