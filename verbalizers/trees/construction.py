"""Build the positive and the negative tree from an SVM's support vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypedDict

import numpy as np
from scipy.sparse import csr_array

from corpus.exceptions import BadInput
from corpus.svm.model import FloatArray, IndexArray, Svm

SIMILARITIES = ("bounded", "paper")
MAX_TREE_SIZE = 3000
RELATIVE_TOLERANCE = 1e-12  # A sum this small relative to its terms counts as 0.


class NodeRecord(TypedDict):
    """A word in the JSON output. The root has neither `parent` nor `similarity`."""

    word: str
    parent: str | None
    weight: float
    score: float
    similarity: float | None


@dataclass(frozen=True, eq=False)
class Tree:
    """Parallel arrays indexed by rank: by descending absolute score, so that each word follows its parent."""

    name: str  # The class that its words support.
    features: IndexArray
    words: list[str]
    weights: FloatArray
    scores: FloatArray
    parents: IndexArray  # A rank, or -1 for the root.
    similarities: FloatArray  # To the parent.

    def get_path_to_root(self, rank: int) -> list[int]:
        """The ranks from `rank` up to the root."""
        ranks = [rank]
        while (parent := int(self.parents[ranks[-1]])) >= 0:
            ranks.append(parent)
        return ranks

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.words]
        for rank, parent in enumerate(self.parents[1:], 1):
            children[parent].append(rank)
        return children

    def iterate_neighbours(self, rank: int) -> Iterator[int]:
        """The ranks of the parent, then of the children, then of the siblings."""
        parent = int(self.parents[rank])
        if parent < 0:
            return iter(self.children[rank])
        return chain([parent], self.children[rank], (sibling for sibling in self.children[parent] if sibling != rank))

    def to_records(self) -> list[NodeRecord]:
        return [
            {
                "word": word,
                "parent": self.words[self.parents[rank]] if rank else None,
                "weight": float(f"{self.weights[rank]:.10g}"),
                "score": float(f"{self.scores[rank]:.10g}"),
                "similarity": round(float(self.similarities[rank]), 6) if rank else None,
            }
            for rank, word in enumerate(self.words)
        ]


def build_trees(svm: Svm, top: int = 100, similarity: str = "bounded") -> tuple[Tree, Tree]:
    """The positive and the negative tree, of up to `top` words each."""
    if similarity not in SIMILARITIES:
        message = f"`similarity` must be {' or '.join(SIMILARITIES)}, got {similarity!r}."
        raise BadInput(message, code="unknown_similarity", similarity=similarity)
    if not 1 <= top <= MAX_TREE_SIZE:
        message = f"`top` must be from 1 to {MAX_TREE_SIZE:,}, got {top:,}."
        raise BadInput(message, code="out_of_range", name="top", value=top, minimum=1, maximum=MAX_TREE_SIZE)
    document_frequencies = (svm.vectors != 0).sum(axis=0)
    is_nonzero = abs(svm.weights) > RELATIVE_TOLERANCE * (abs(svm.vectors).T @ abs(svm.coefficients))
    scores = np.where(is_nonzero, svm.weights * document_frequencies, 0)

    def build_tree(name: str, sign: int) -> Tree:
        features = np.flatnonzero(sign * scores > 0)
        features = features[np.argsort(-_round_mantissas(abs(scores[features])), kind="stable")[:top]]
        values, coefficients = svm.vectors[:, features], svm.coefficients
        if similarity == "bounded":
            values, coefficients = abs(values), abs(coefficients)
        similarities = _compute_similarities(values, coefficients, document_frequencies[features])
        # A parent has a higher score than its child. If no similarity is positive, argmax selects the root.
        parents = np.full(len(features), -1)
        for rank in range(1, len(features)):
            parents[rank] = _round_mantissas(similarities[rank, :rank].clip(0)).argmax()
        words = [svm.words[feature] for feature in features.tolist()]
        parent_similarities = similarities[np.arange(len(words)), parents]
        return Tree(name, features, words, svm.weights[features], scores[features], parents, parent_similarities)

    return build_tree(svm.positive, 1), build_tree(svm.negative, -1)


def _compute_similarities(values: csr_array, coefficients: FloatArray, document_frequencies: IndexArray) -> FloatArray:
    """CS(u, v) / (WS(u) + WS(v) - CS(u, v)) for all pairs of columns: the paper's co-occurrence and word scores."""
    weighted_values = csr_array(values.multiply(coefficients[:, None]))
    half_scores = (weighted_values.T @ (values != 0).astype(float)).toarray() * document_frequencies[:, None] / 2
    cooccurrence_scores = half_scores + half_scores.T
    word_scores = cooccurrence_scores.diagonal()  # CS(u, u) equals WS(u).
    word_score_sums = word_scores[:, None] + word_scores
    denominators = word_score_sums - cooccurrence_scores
    is_defined = abs(denominators) > RELATIVE_TOLERANCE * abs(word_score_sums)
    return np.divide(cooccurrence_scores, denominators, out=np.zeros_like(cooccurrence_scores), where=is_defined)


def _round_mantissas(values: FloatArray) -> FloatArray:
    """Round to 36 bits, so that sums that differ only by their order of addition compare equal."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.round(mantissas * 2**36), exponents)
