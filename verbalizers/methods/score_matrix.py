"""The scores of many texts as one matrix, so that the phrase searches can be vectorized across texts."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus.instances import Instance

Matrix = NDArray[np.float64]
Mask = NDArray[np.bool_]

MAX_ROWS = 256
MAX_CELLS = 65_536  # Large enough to amortize NumPy's call overhead, and small enough for the CPU cache.
PRECISION_BITS = 36  # Of a text's highest score.
EXCLUDED_SCORE = -(2.0**100)  # Marks a word that may not be cited. Any sum that includes it is negative.


class Phrases(NamedTuple):
    """Parallel arrays with an entry per phrase, sorted by row, then by descending weight, then by position."""

    rows: NDArray[np.intp]
    first_positions: NDArray[np.intp]
    last_positions: NDArray[np.intp]
    weights: NDArray[np.float64]  # The sum of the phrase's scores.


class ScoreMatrix:
    """A row per text and a column per word position.

    Each row is scaled by a power of two and rounded to integers. Their sums are exact in any order, so ties are
    detected reliably, and a text's result does not depend on the other texts in the matrix.
    """

    def __init__(self, instances: Sequence[Instance]) -> None:
        self.lengths = np.array([len(instance.scores) for instance in instances])
        self.rows = np.arange(len(instances))
        self.columns = np.arange(self.lengths.max() + 1)  # The last column is always padding.
        self.second_starts = np.array([instance.second or 0 for instance in instances])  # 0 unless it is a text pair.
        self.pair_rows = np.flatnonzero(self.second_starts)

        self.is_word = self.columns < self.lengths[:, None]
        scores = np.zeros(self.is_word.shape)
        scores[self.is_word] = np.concatenate([instance.scores for instance in instances])
        _, exponents = np.frexp(scores.max(axis=1, keepdims=True))
        with np.errstate(over="ignore"):
            scores *= np.ldexp(1.0, np.minimum(PRECISION_BITS - exponents, 1023))
        self.scores: Matrix = np.ceil(np.maximum(scores, EXCLUDED_SCORE, out=scores), out=scores)
        # Keeps the positive scores and makes the others hugely negative. This is faster than `np.where`.
        self.citable: Matrix = np.minimum(scores, (scores - 0.5) * -EXCLUDED_SCORE)

    def shift_left(self, values: Matrix, offset: int) -> Matrix:
        """For each position, the value `offset` words later, or `EXCLUDED_SCORE` if that is outside its text."""
        shifted = np.empty_like(values)
        shifted[:, :-offset] = values[:, offset:]
        shifted[:, -offset:] = EXCLUDED_SCORE
        if len(self.pair_rows):
            for distance in range(1, offset + 1):
                shifted[self.pair_rows, np.maximum(self.second_starts[self.pair_rows] - distance, 0)] = EXCLUDED_SCORE
        return shifted

    def group_phrases(self, cited: Mask, merge_adjacent: bool = True) -> Phrases:
        """Convert a mask of cited words to phrases. Without `merge_adjacent`, each word is a phrase."""
        cells = np.flatnonzero(cited)
        rows, columns = np.divmod(cells, len(self.columns))
        is_boundary = np.ones(len(cells) + 1, bool)  # Before each cited word, and after the last.
        if merge_adjacent:
            is_boundary[1:-1] = (cells[1:] != cells[:-1] + 1) | (columns == self.second_starts[rows])[1:]
        starts, ends = np.flatnonzero(is_boundary[:-1]), np.flatnonzero(is_boundary[1:])
        weights = np.add.reduceat(self.scores.take(cells), starts)
        order = np.lexsort((-weights, rows[starts]))
        return Phrases(rows[starts[order]], columns[starts[order]], columns[ends[order]], weights[order])


def compute_coverages(instances: Sequence[Instance], positions: Sequence[Sequence[int]]) -> list[float | None]:
    """For each instance, the fraction of its positive scores' sum at its `positions`. None if no score is positive."""
    row_starts = np.array([0, *accumulate(len(instance.scores) for instance in instances[:-1])])
    rows = np.arange(len(instances)).repeat([len(row_positions) for row_positions in positions])
    cited_indices = row_starts[rows] + np.fromiter(chain(*positions), np.intp)
    positive_scores = np.maximum(np.concatenate([instance.scores for instance in instances]), 0)
    cited_sums = np.bincount(rows, positive_scores[cited_indices], len(instances)).tolist()
    positive_scores[cited_indices] = 0  # Summing the uncited scores separately makes full coverage exactly 1.
    uncited_sums = np.add.reduceat(positive_scores, row_starts).tolist()
    return [
        cited / (cited + uncited) if cited or uncited else None
        for cited, uncited in zip(cited_sums, uncited_sums, strict=True)
    ]


def compute_coverage(instance: Instance, positions: Sequence[int]) -> float | None:
    return compute_coverages([instance], [positions])[0]


def build_score_matrices(instances: Sequence[Instance]) -> Iterator[tuple[list[int], ScoreMatrix]]:
    """Group `instances` by similar length. Yields each group's indices into `instances`, and its matrix."""
    group: list[int] = []
    for length, index in sorted((len(instance.scores), index) for index, instance in enumerate(instances)):
        if group and (len(group) == MAX_ROWS or len(group) * length > MAX_CELLS):
            yield group, ScoreMatrix([instances[member] for member in group])
            group = []
        group.append(index)
    if group:
        yield group, ScoreMatrix([instances[member] for member in group])
