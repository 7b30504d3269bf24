"""Cache the Themes SVM of a stored dataset in a file. Instances are immutable, so the file never becomes stale."""

from dataclasses import astuple
from functools import lru_cache
from pathlib import Path

import numpy as np
import orjson
from filelock import FileLock
from scipy.sparse import csr_array

from corpus.io.atomic_files import replace_file_atomically
from corpus.models import Dataset
from corpus.svm.features import TfidfFeatures
from corpus.svm.model import HeldOutAccuracy, Svm
from corpus.svm.training import TrainingSet
from verbalizers.models import get_forest_path
from verbalizers.trees.forest import Forest


def get_or_fit_forest(dataset: Dataset) -> Forest:
    path = get_forest_path(dataset)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            rows = dataset.instances.order_by("position").values_list("text", "prediction")
            _save_forest(Forest.fit(rows.iterator()), path)
    return _load_forest(path)


def _save_forest(forest: Forest, path: Path) -> None:
    """Write a JSON header and plain arrays. Unlike a pickle, they cannot execute code when loaded."""
    training = forest.training
    machines = [
        (
            [forest.row_by_text[text] for text in svm.texts],
            svm.coefficients.tolist(),
            svm.bias,
            svm.positive,
            svm.negative,
        )
        for svm in forest.machines
    ]
    header = orjson.dumps(
        [training.texts, training.classes, training.features.words, machines, astuple(forest.agreement)]
    )
    csr_parts = training.rows.data, training.rows.indices, training.rows.indptr
    with replace_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, np.frombuffer(header, np.uint8), training.codes, training.features.idf, *csr_parts)


@lru_cache(maxsize=4)
def _load_forest(path: Path) -> Forest:
    with np.load(path) as file:
        header, class_codes, idf, *csr_parts = file.values()
    texts, classes, words, machines, agreement = orjson.loads(header.tobytes())
    rows = csr_array(tuple(csr_parts), shape=(len(texts), len(words)))
    svms = []
    for support_rows, coefficients, bias, positive, negative in machines:
        support_texts = [texts[row] for row in support_rows]
        svms.append(Svm(words, rows[support_rows], np.array(coefficients), bias, positive, negative, support_texts))
    training = TrainingSet(texts, classes, class_codes, TfidfFeatures(words, idf), rows, None)
    forest = Forest.from_machines(training, svms)
    vars(forest)["agreement"] = HeldOutAccuracy(*agreement)  # Sets the cached property, to skip the cross-validation.
    return forest
