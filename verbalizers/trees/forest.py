"""The Themes SVM: a linear SVM trained to reproduce a dataset's predictions, with one tree per class."""

import heapq
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from corpus.svm.model import FloatArray, HeldOutAccuracy, Svm
from corpus.svm.training import SEED, TrainingSet
from verbalizers.trees.construction import Tree, build_trees

DEFAULT_TREE_SIZE = 300
MAX_TEXTS, MAX_CHARACTERS = 50_000, 40_000_000  # A larger dataset is sampled at random.


@dataclass(frozen=True, eq=False)
class Forest:
    """Nodes are indexed consecutively across the trees. A word that is in two trees has two nodes."""

    training: TrainingSet
    machines: list[Svm]
    trees: list[Tree]

    @classmethod
    def fit(cls, rows: Iterable[tuple[str, str]], top: int = DEFAULT_TREE_SIZE) -> Forest:
        """Each row is a text and its prediction."""
        sample = _sample_rows(MAX_TEXTS, rows)
        character_count = sum(len(text) for text, _ in sample)
        sample = _sample_rows(len(sample) * MAX_CHARACTERS // (1 + character_count), sample)
        texts = [text for text, _ in sample]
        predictions = [prediction for _, prediction in sample]
        # A word that occurs in a single text would only memorize its prediction. Classes are ordered by first
        # occurrence, so that their names do not affect the result.
        training = TrainingSet.from_texts(texts, predictions, stop_words=True, min_texts=2, order=list)
        return cls.from_machines(training, training.fit_machines(), top)

    @classmethod
    def from_machines(cls, training: TrainingSet, machines: list[Svm], top: int = DEFAULT_TREE_SIZE) -> Forest:
        tree_pairs = [build_trees(svm, top) for svm in machines]
        if len(tree_pairs) == 1:
            return cls(training, machines, list(tree_pairs[0]))
        # With more than two classes, each negative tree would repeat the positive trees of the other classes.
        return cls(training, machines, [positive for positive, _ in tree_pairs])

    @cached_property
    def agreement(self) -> HeldOutAccuracy:
        return self.training.cross_validate()

    @cached_property
    def nodes(self) -> list[tuple[Tree, int]]:
        return [(tree, rank) for tree in self.trees for rank in range(len(tree.words))]

    def compute_strengths(self, texts: Sequence[str]) -> csr_array:
        """A texts × nodes matrix of TF-IDF values times absolute weights."""
        features = np.concatenate([tree.features for tree in self.trees])
        weights: FloatArray = np.concatenate([tree.weights for tree in self.trees])
        return csr_array(self._vectorize_texts(texts)[:, features].multiply(abs(weights)))

    @cached_property
    def row_by_text(self) -> dict[str, int]:
        """The row index of each training text."""
        return {text: index for index, text in enumerate(self.training.texts)}

    def _vectorize_texts(self, texts: Sequence[str]) -> csr_array:
        """Reuse the rows of training texts, because tokenization is the slow step."""
        if all(text in self.row_by_text for text in texts):
            return self.training.rows[[self.row_by_text[text] for text in texts]]
        return self.training.features.transform(texts)


def _sample_rows(count: int, rows: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """A random sample of at most `count` rows, in their original order. Only the sample is held in memory."""
    rng = random.Random(SEED)
    return [row for _, row in sorted(heapq.nsmallest(count, enumerate(rows), key=lambda _: rng.random()))]
