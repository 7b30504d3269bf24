"""The support-vector representation of a linear SVM, and its conversion from scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from corpus.exceptions import BadInput
from corpus.svm.vocabulary import VocabularySource, read_vocabulary

FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.intp]

MAX_CLASSES = 100


@dataclass(frozen=True, eq=False)
class Svm:
    words: Sequence[str]  # One for each column of `vectors`.
    vectors: csr_array
    coefficients: FloatArray  # alpha * y, one for each vector.
    bias: float
    positive: str = "positive"  # The class of a positive decision value.
    negative: str = "negative"
    texts: Sequence[str] = ()  # The text of each support vector, if known.

    @cached_property
    def weights(self) -> FloatArray:
        return self.vectors.T @ self.coefficients

    def scores(self, documents: Any) -> FloatArray:
        """The decision value of each row of a matrix that has a column for each word."""
        return documents @ self.weights - self.bias

    def __neg__(self) -> Svm:
        """Return the equivalent SVM with its two classes swapped."""
        return replace(
            self, coefficients=-self.coefficients, bias=-self.bias, positive=self.negative, negative=self.positive
        )


@dataclass(frozen=True)
class HeldOutAccuracy:
    """The accuracy on held-out texts. `accuracy` and `baseline` are fractions from 0 to 1."""

    accuracy: float
    baseline: float  # The accuracy of always predicting the majority class.
    texts: int

    def __str__(self) -> str:
        return (
            f"{self.accuracy:.1%} on {self.texts:,} held-out texts, "
            f"where always choosing the commonest class gives {self.baseline:.1%}"
        )


@dataclass(frozen=True)
class SvmClassifier:
    """One SVM for two classes. For more classes, one-vs-rest or one-vs-one SVMs."""

    machines: list[Svm]
    held_out: HeldOutAccuracy | None = None


def build_one_vs_one_classifier(
    words: Sequence[str],
    vectors: csr_array,
    coefficients: FloatArray,
    biases: Sequence[float],
    classes: Sequence[str],
    sizes: Sequence[int],
) -> SvmClassifier:
    """Unpack LIBSVM's layout: vectors grouped by class, each with a coefficient against every other class."""
    if len(classes) * (len(classes) - 1) > 2 * MAX_CLASSES:
        raise BadInput(
            f"The model has {len(classes)} classes, which makes more than {MAX_CLASSES} pairs to draw.",
            code="too_many_classes",
            limit=MAX_CLASSES,
        )
    rows = np.split(np.arange(len(coefficients)), np.cumsum(sizes)[:-1])
    machines = []
    for (a, b), bias in zip(combinations(range(len(classes)), 2), biases, strict=True):
        pair_coefficients = np.concatenate([coefficients[rows[a], b - 1], coefficients[rows[b], a]])
        support_rows = np.concatenate([rows[a], rows[b]])[pair_coefficients != 0]
        machines.append(
            Svm(
                words,
                vectors[support_rows],
                pair_coefficients[pair_coefficients != 0],
                float(bias),
                classes[a],
                classes[b],
            )
        )
    return SvmClassifier(machines)


def convert_sklearn_model(model: Any, vocabulary: VocabularySource = None) -> SvmClassifier:
    """Convert a fitted linear SVC or NuSVC, alone or as the last step of a pipeline with feature names."""
    svc = model[-1] if hasattr(model, "steps") else model
    if getattr(svc, "kernel", "linear") != "linear":
        raise BadInput(
            f"The model's kernel is {svc.kernel}. Only a linear kernel gives each word a weight.",
            code="nonlinear_kernel",
            kernel=svc.kernel,
        )
    if not hasattr(svc, "support_vectors_") or not hasattr(svc, "classes_"):
        raise BadInput(
            f'This {type(svc).__name__} has no support vectors of classes. Fit an SVC(kernel="linear").',
            code="no_support_vectors",
        )
    if vocabulary is None and svc is not model:
        vocabulary = model[:-1].get_feature_names_out()
    vectors = csr_array(svc.support_vectors_)
    words = read_vocabulary(vocabulary, "The model", vectors.shape[1])
    if len(words) > vectors.shape[1]:
        raise BadInput(
            f"The vocabulary has {len(words):,} words, but the model has {vectors.shape[1]:,} features.",
            code="vocabulary_too_long",
        )
    coefficients, classes = csr_array(svc.dual_coef_).toarray().T, [str(name) for name in svc.classes_]
    if len(classes) == 2:  # For two classes, scikit-learn negates LIBSVM's signs, so the second class is positive.
        return SvmClassifier(
            [Svm(words, vectors, coefficients[:, 0], -float(svc.intercept_[0]), classes[1], classes[0])]
        )
    return build_one_vs_one_classifier(words, vectors, coefficients, -svc.intercept_, classes, svc.n_support_)
