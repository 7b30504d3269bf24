"""Train linear SVMs on labelled texts, one class against the rest."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from corpus.exceptions import BadInput
from corpus.svm.features import TfidfFeatures, get_english_stop_words
from corpus.svm.model import MAX_CLASSES, FloatArray, HeldOutAccuracy, IndexArray, Svm, SvmClassifier

COST = 1.0
FOLD_COUNT = 10
MIN_HELD_OUT_TEXTS = 2000  # This gives a 95% interval of about ±2 percentage points.
SEED = 1


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Labelled texts with their TF-IDF matrix and class codes."""

    texts: Sequence[str]
    classes: list[str]
    codes: IndexArray
    features: TfidfFeatures
    rows: csr_array
    select: int | None

    @classmethod
    def from_texts(
        cls,
        texts: Sequence[str],
        labels: Sequence[object],
        stop_words: bool | Collection[str] = False,
        select: int | None = None,
        min_texts: int = 1,
        order: Callable[[Iterable[str]], list[str]] = sorted,
    ) -> TrainingSet:
        """`order` receives the class names in order of first occurrence, and returns their final order."""
        if len(texts) != len(labels):
            raise BadInput(f"There are {len(texts):,} texts and {len(labels):,} labels.", code="length_mismatch")
        if select is not None and select < 1:
            raise BadInput(f"Select 1 word or more, not {select}.", code="invalid_select", select=select)
        classes = {name: code for code, name in enumerate(order(dict.fromkeys(map(str, labels))))}
        codes = np.array([classes[str(label)] for label in labels], np.intp)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise BadInput(
                f"An SVM needs texts of 2 to {MAX_CLASSES} classes, and these have {len(classes):,}.",
                code="invalid_class_count",
                class_count=len(classes),
            )
        if isinstance(stop_words, bool):
            stop_words = get_english_stop_words() if stop_words else ()
        features, rows = TfidfFeatures.fit_transform(texts, stop_words, min_texts)
        if not features.words:
            raise BadInput(
                "The texts have no words to learn from, once stop words and rare words are left out.", code="no_words"
            )
        return cls(list(texts), list(classes), codes, features, rows, select)

    def fit_machines(self, excluded_indices: IndexArray | None = None) -> list[Svm]:
        """Fit one SVM for two classes, with the second class positive, or else one SVM per class."""
        training_indices = np.setdiff1d(
            np.arange(len(self.texts)), [] if excluded_indices is None else excluded_indices
        )
        rows, is_binary, machines = self.rows[training_indices], len(self.classes) == 2, []
        for code in range(is_binary, len(self.classes)):
            selected_rows, targets = rows, self.codes[training_indices] == code
            coefficients, bias = _solve_dual(selected_rows, targets)
            if self.select:
                selected_rows = csr_array(rows.multiply(_select_strongest_features(rows.T @ coefficients, self.select)))
                selected_rows.eliminate_zeros()
                coefficients, bias = _solve_dual(selected_rows, targets)
            support = np.flatnonzero(coefficients)
            names = self.classes[code], self.classes[0] if is_binary else f"not {self.classes[code]}"
            texts = [self.texts[index] for index in training_indices[support].tolist()]
            machines.append(
                Svm(self.features.words, selected_rows[support], coefficients[support], bias, *names, texts)
            )
        return machines

    def iter_folds(self) -> Iterator[tuple[IndexArray, list[Svm]]]:
        """Yield each stratified fold's held-out indices, with SVMs that are fitted on the other folds."""
        # Texts with the same words share a fold, to prevent leakage from training to held-out data.
        groups_by_words: dict[bytes, int] = {}
        words = np.split(self.rows.sorted_indices().indices, self.rows.indptr[1:-1])
        group_indices = np.array([groups_by_words.setdefault(row.tobytes(), index) for index, row in enumerate(words)])
        shuffled = np.random.default_rng(SEED).permutation(list(groups_by_words.values()))
        folds = np.zeros(len(group_indices), int)
        folds[shuffled[np.argsort(self.codes[shuffled], kind="stable")]] = np.arange(len(shuffled)) % FOLD_COUNT
        for fold in range(min(FOLD_COUNT, len(shuffled))):
            held_out_indices = np.flatnonzero(folds[group_indices] == fold)
            yield held_out_indices, self.fit_machines(excluded_indices=held_out_indices)

    def cross_validate(self) -> HeldOutAccuracy:
        fold_count = -(-MIN_HELD_OUT_TEXTS * FOLD_COUNT // len(self.texts))
        parts = [
            (held_out_indices, predict_classes(machines, self.rows[held_out_indices]))
            for held_out_indices, machines in islice(self.iter_folds(), fold_count)
        ]
        return self.score_predictions(*map(np.concatenate, zip(*parts, strict=True)))

    def score_predictions(self, held_out_indices: IndexArray, predictions: IndexArray) -> HeldOutAccuracy:
        codes = self.codes[held_out_indices]
        return HeldOutAccuracy(
            float(np.mean(predictions == codes)),
            float(np.bincount(codes).max() / len(held_out_indices)),
            len(held_out_indices),
        )


def train_svm(
    texts: Sequence[str],
    labels: Sequence[object],
    *,
    stop_words: bool | Collection[str] = False,
    select: int | None = None,
) -> SvmClassifier:
    """Fit on all texts, and estimate the accuracy by cross-validation.

    `stop_words` are excluded; True selects the English list. With `select`, each SVM is refitted on its `select`
    most positive and `select` most negative words.
    """
    training = TrainingSet.from_texts(list(texts), list(labels), stop_words, select)
    return SvmClassifier(training.fit_machines(), training.cross_validate())


def get_class_weights(machines: Sequence[Svm]) -> tuple[FloatArray, FloatArray]:
    """Return each class's weights and bias. With two classes, those of the first are the negation of the second's."""
    weights, biases = np.array([svm.weights for svm in machines]), np.array([svm.bias for svm in machines])
    return (np.r_[-weights, weights], np.r_[-biases, biases]) if len(machines) == 1 else (weights, biases)


def compute_decision_values(machines: Sequence[Svm], rows: csr_array) -> FloatArray:
    """Return one row per text and one column per class."""
    weights, biases = get_class_weights(machines)
    return rows @ weights.T - biases


def predict_classes(machines: Sequence[Svm], rows: csr_array) -> IndexArray:
    return compute_decision_values(machines, rows).argmax(axis=1)


def _solve_dual(rows: csr_array, targets: NDArray[np.bool_]) -> tuple[FloatArray, float]:
    """Return each row's dual coefficient alpha * y, which is 0 except for support vectors, and the bias."""
    from sklearn.svm import LinearSVC  # noqa: PLC0415  # Slow to load.

    if targets.all() or not targets.any():  # A fold may hold out every text of a rare class.
        return np.zeros(len(targets)), -1.0 if targets.any() else 1.0
    # LIBSVM's run time is quadratic in the number of texts, and LIBLINEAR's is linear. LIBLINEAR stores no
    # support vectors, but with the squared hinge loss each alpha follows from the margin: 2C max(0, 1 - y f(x)).
    solver = LinearSVC(C=COST, dual=True, tol=1e-8, max_iter=10_000, random_state=SEED).fit(rows, targets)
    signs = np.where(targets, 1.0, -1.0)
    return 2 * COST * signs * np.maximum(0, 1 - signs * solver.decision_function(rows)), -float(solver.intercept_[0])


def _select_strongest_features(weights: FloatArray, count: int) -> NDArray[np.bool_]:
    order = np.argsort(weights, kind="stable")
    is_selected = np.zeros(len(weights), bool)
    is_selected[order[:count]] = weights[order[:count]] < 0
    is_selected[order[-count:]] |= weights[order[-count:]] > 0
    return is_selected
