"""Find words that predict wrong guesses, with an SVM per condition and leave-one-item-out validation.

The SVM is a least-squares SVM, whose held-out predictions are linear in the targets. That makes it cheap to repeat
the whole validation for each permutation of a permutation test.
"""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame
from scipy.sparse import csr_array

from corpus.svm.features import TfidfFeatures, get_english_stop_words
from corpus.svm.model import FloatArray, Svm
from evaluation.exploratory.permutation_tests import (
    ALL_CONDITIONS,
    SIGNIFICANCE_LEVEL,
    compute_item_residuals,
    compute_p_value,
    generate_permutations,
    select_included_guesses,
)
from evaluation.readers.cells import sort_conditions
from verbalizers.trees.construction import build_trees

MIN_ITEMS, MAX_ITEMS = 20, 1000
MIN_GUESSES_PER_OUTCOME = 5  # Right and wrong guesses.
RIDGE_PENALTY = 10.0  # High, because each item has few guesses.
LISTED_WORD_COUNT = 10


class ErrorClassifierRow(TypedDict):
    condition: str
    items: int
    auc: float
    p_shuffled: float
    better_than_chance: bool
    finding: str
    words_when_wrong: str
    words_when_right: str


@dataclass(frozen=True, eq=False)
class ErrorClassifier:
    condition: str
    items: int
    finding: str
    auc: float = np.nan
    p_shuffled: float = np.nan
    svm: Svm | None = None  # Positive for wrong guesses. None unless it is better than chance.

    def to_row(self) -> ErrorClassifierRow:
        wrong_words, right_words = "", ""
        if self.svm:
            wrong_words, right_words = (", ".join(tree.words) for tree in build_trees(self.svm, LISTED_WORD_COUNT))
        return ErrorClassifierRow(
            condition=self.condition,
            items=self.items,
            auc=self.auc,
            p_shuffled=self.p_shuffled,
            better_than_chance=self.svm is not None,
            finding=self.finding,
            words_when_wrong=wrong_words,
            words_when_right=right_words,
        )


def fit_error_classifiers(answers: DataFrame) -> list[ErrorClassifier]:
    """Fit a classifier to one dataset's answers for all conditions together, then one per condition."""
    included = select_included_guesses(answers)
    texts = included.groupby("item")["text"].first()
    if len(texts) > MAX_ITEMS:
        texts = texts.sample(MAX_ITEMS, random_state=1).sort_index()
        included = included[included["item"].isin(texts.index)]
    features, rows = TfidfFeatures.fit_transform(texts.tolist(), get_english_stop_words(), min_texts=2)
    conditions = sort_conditions(included["condition"].unique())
    # Bonferroni's adjustment, with half of the level for all conditions together, which have the most guesses.
    groups = [(ALL_CONDITIONS, included, 2 if len(conditions) > 1 else 1)]
    if len(conditions) > 1:
        groups += [(name, included[included["condition"] == name], 2 * len(conditions)) for name in conditions]

    def fit_classifier(condition: str, guesses: DataFrame, bonferroni_factor: int) -> ErrorClassifier:
        difficulty = -compute_item_residuals(guesses)
        if len(difficulty) < MIN_ITEMS:
            return ErrorClassifier(condition, len(difficulty), f"Too few items: this needs {MIN_ITEMS}.")
        if min(guesses["correct"].sum(), (1 - guesses["correct"]).sum()) < MIN_GUESSES_PER_OUTCOME:
            return ErrorClassifier(
                condition,
                len(difficulty),
                f"This needs {MIN_GUESSES_PER_OUTCOME} wrong guesses and as many right ones.",
            )
        vectors = rows[texts.index.get_indexer(difficulty.index)]
        coefficients, held_out, p = _fit_least_squares_svm(vectors, difficulty.to_numpy())
        auc = _compute_auc(held_out[difficulty.index.get_indexer(guesses["item"])], guesses["correct"].to_numpy() == 0)
        p = min(1.0, p * bonferroni_factor)
        if p > SIGNIFICANCE_LEVEL or auc <= 0.5:
            finding = "No better than chance: nothing shows that some words go with wrong guesses."
            return ErrorClassifier(condition, len(difficulty), finding, auc, p)
        names = "wrong guesses", "right guesses"
        svm = Svm(features.words, vectors, coefficients, 0.0, *names, texts[difficulty.index].tolist())
        return ErrorClassifier(
            condition, len(difficulty), "Better than chance: some words go with wrong guesses.", auc, p, svm
        )

    return [fit_classifier(*group) for group in groups]


def _fit_least_squares_svm(vectors: csr_array, targets: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Return the dual coefficients, the leave-one-out predictions, and the p-value of their match with `targets`."""
    identity = np.eye(len(targets))
    inverse = np.linalg.inv((vectors @ vectors.T).toarray() + RIDGE_PENALTY * identity)
    leave_one_out = identity - inverse / inverse.diagonal()[:, None]
    null_distribution = np.concatenate(
        [(batch @ leave_one_out * batch).sum(axis=1) for batch in generate_permutations(targets)]
    )
    held_out = leave_one_out @ targets
    return inverse @ targets, held_out.round(12), compute_p_value(float(targets @ held_out), null_distribution)


def _compute_auc(scores: FloatArray, is_wrong: NDArray[np.bool_]) -> float:
    """Return the probability that a wrong guess scores higher than a right one, with ties counting as half."""
    from scipy.stats import mannwhitneyu  # noqa: PLC0415  # Slow to load.

    wrong_scores, right_scores = scores[is_wrong], scores[~is_wrong]
    statistic = mannwhitneyu(wrong_scores, right_scores, method="asymptotic").statistic
    return float(statistic / len(wrong_scores) / len(right_scores))
