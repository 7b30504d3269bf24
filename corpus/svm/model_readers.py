"""Read the linear model files of SVM-light and LIBSVM."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from gettext import ngettext
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from corpus.exceptions import BadInput, Location
from corpus.io.text_files import read_text
from corpus.svm.model import FloatArray, IndexArray, Svm, SvmClassifier, build_one_vs_one_classifier
from corpus.svm.vocabulary import VocabularySource, read_vocabulary

NumberedLines = list[tuple[int, str]]  # Each line with its one-based line number.

SVM_LIGHT_HEADER_LINES = 11
SVM_LIGHT_KERNELS = {0: "linear", 1: "polynomial", 2: "rbf", 3: "sigmoid"}
LIBSVM_KEYS = ("svm_type", "kernel_type", "solver_type")
PICKLE_SIGNATURES = (b"\x80", b"ccopy_reg", b"csklearn", b"x\x01", b"x^", b"x\x9c", b"x\xda")  # joblib may compress.
FEATURE_PAIRS = re.compile(r"(?:\d{1,9}:[^\s:]+(?:\s+|$))*")


@dataclass
class SupportVectors:
    words: list[str]
    vectors: csr_array
    coefficients: FloatArray  # A row for each vector.
    comments: list[str]


def is_model_file(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(200)
    return start.startswith(PICKLE_SIGNATURES) or any(key.encode() in start for key in ("SVM-light V", *LIBSVM_KEYS))


def read_svm(path: Path | str, vocabulary: VocabularySource, first_feature: int | None = None) -> SvmClassifier:
    """Read a model. `vocabulary` is a file with one word per line, or those words, in feature order.

    `first_feature` is the feature number of the first word, 0 or 1. It is required if a LIBSVM model fits both.
    """
    if first_feature not in (None, 0, 1):
        raise BadInput(f"`first_feature` must be 0 or 1, got {first_feature}.", code="invalid_first_feature")
    path = Path(path)
    with path.open("rb") as file:
        if file.read(10).startswith(PICKLE_SIGNATURES):
            raise BadInput(
                "the file is a pickle, which could run any code when opened. If you trust it, load it in Python "
                "and pass the model to tellwhy.feature_trees.",
                code="pickled_model",
                location=Location(path.name),
            )
    lines = [(number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    if lines and lines[0][1].startswith("SVM-light"):
        return _parse_svm_light(path.name, lines, vocabulary, first_feature)
    if lines and lines[0][1].startswith(LIBSVM_KEYS):
        return _parse_libsvm(path.name, lines, vocabulary, first_feature)
    raise BadInput(
        "the file is not a model file: those start with `SVM-light Version` or LIBSVM's `svm_type`.",
        code="unknown_model_format",
        location=Location(path.name),
    )


def _parse_numbers(name: str, number: int, fields: Sequence[str], count: int) -> FloatArray:
    try:
        values = np.array(fields, dtype=float)
    except ValueError as error:
        raise BadInput(f"{error}.", code="invalid_number", location=Location(name, "line", number)) from error
    if len(values) != count or not np.isfinite(values).all():
        raise BadInput(
            f"expected {count} finite {ngettext('number', 'numbers', count)}.",
            code="invalid_number",
            location=Location(name, "line", number),
            expected_count=count,
        )
    return values


def _require_linear_kernel(name: str, kernel: str) -> None:
    if kernel != "linear":
        raise BadInput(
            f"the kernel is {kernel}. Only a linear kernel (-t 0) gives each word a weight.",
            code="nonlinear_kernel",
            location=Location(name),
            kernel=kernel,
        )


def _parse_svm_light(
    name: str, lines: NumberedLines, vocabulary: VocabularySource, first_feature: int | None
) -> SvmClassifier:
    if len(lines) < SVM_LIGHT_HEADER_LINES:
        raise BadInput(
            f"the file is truncated: an SVM-light model has {SVM_LIGHT_HEADER_LINES} lines before its support vectors.",
            code="truncated_model",
            location=Location(name),
        )
    kernel, max_feature, count, bias = (
        _parse_numbers(name, number, line.partition("#")[0].split(), 1)[0]
        for number, line in (lines[i] for i in (1, 7, 9, 10))
    )
    _require_linear_kernel(name, SVM_LIGHT_KERNELS.get(int(kernel), "user-defined"))
    support_vectors = _parse_support_vectors(
        name, lines[SVM_LIGHT_HEADER_LINES:], int(count) - 1, 1, vocabulary, first_feature, int(max_feature)
    )
    return SvmClassifier(
        [
            Svm(
                support_vectors.words,
                support_vectors.vectors,
                support_vectors.coefficients[:, 0],
                float(bias),
                texts=support_vectors.comments,
            )
        ]
    )


def _parse_libsvm(
    name: str, lines: NumberedLines, vocabulary: VocabularySource, first_feature: int | None
) -> SvmClassifier:
    end = next((index for index, (_, line) in enumerate(lines) if line == "SV"), None)
    if end is None:
        raise BadInput(
            "the file has no support vectors, which the trees are made from. LIBLINEAR keeps only weights: "
            "train with `svm-train -t 0`, or give `tellwhy tree` the labelled texts.",
            code="no_support_vectors",
            location=Location(name),
        )
    header = {line.split()[0]: (number, line.split()[1:]) for number, line in lines[:end]}

    def get_header_entry(key: str) -> tuple[int, list[str]]:
        if key not in header:
            raise BadInput(f"the file has no `{key}` line.", code="missing_key", location=Location(name), key=key)
        return header[key]

    _require_linear_kernel(name, " ".join(get_header_entry("kernel_type")[1]))
    vector_count = int(_parse_numbers(name, *get_header_entry("total_sv"), 1)[0])
    if get_header_entry("svm_type")[1] not in (["c_svc"], ["nu_svc"]):
        # A one-class or regression model has one decision function and no labels.
        support_vectors = _parse_support_vectors(name, lines[end + 1 :], vector_count, 1, vocabulary, first_feature)
        return SvmClassifier(
            [
                Svm(
                    support_vectors.words,
                    support_vectors.vectors,
                    support_vectors.coefficients[:, 0],
                    _parse_numbers(name, *get_header_entry("rho"), 1)[0],
                )
            ]
        )
    classes = get_header_entry("label")[1]
    support_vectors = _parse_support_vectors(
        name, lines[end + 1 :], vector_count, max(len(classes) - 1, 1), vocabulary, first_feature
    )
    class_sizes = _parse_numbers(name, *get_header_entry("nr_sv"), len(classes)).clip(-1, vector_count + 1).astype(int)
    if class_sizes.sum() != vector_count or len(classes) < 2 or class_sizes.min() < 0:
        raise BadInput(
            f"expected two classes or more, adding up to {vector_count:,} vectors.",
            code="invalid_class_sizes",
            location=Location(name, "line", get_header_entry("nr_sv")[0]),
        )
    biases = _parse_numbers(name, *get_header_entry("rho"), len(classes) * (len(classes) - 1) // 2)
    return build_one_vs_one_classifier(
        support_vectors.words,
        support_vectors.vectors,
        support_vectors.coefficients,
        biases.tolist(),
        classes,
        class_sizes.tolist(),
    )


def _parse_support_vectors(
    name: str,
    lines: NumberedLines,
    expected_count: int,
    coefficient_count: int,
    vocabulary: VocabularySource,
    first_feature: int | None,
    max_feature: int | None = None,
) -> SupportVectors:
    """Each line has `coefficient_count` coefficients, feature:value pairs and an optional comment.

    `max_feature` is the highest feature number in the header, which only SVM-light has.
    """
    lines = [(number, line) for number, line in lines if not line.startswith("#")]
    if not lines:
        raise BadInput(
            "the file has no support vectors, which the trees are made from.",
            code="no_support_vectors",
            location=Location(name),
        )
    rows, comments = [], []
    for number, line in lines:
        data, _, comment = line.partition("#")
        fields = re.sub(r"\b(?:qid|sid|cost):\S+", "", data).split(maxsplit=coefficient_count)
        pairs = "".join(fields[coefficient_count:])
        if not FEATURE_PAIRS.fullmatch(pairs):
            raise BadInput(
                "expected pairs such as 12:0.5 after the coefficient.",
                code="invalid_feature_pairs",
                location=Location(name, "line", number),
            )
        values = pairs.replace(":", " ").split()
        rows.append(_parse_numbers(name, number, fields[:coefficient_count] + values, coefficient_count + len(values)))
        comments.append(comment.strip())
    if len(rows) != expected_count:
        raise BadInput(
            f"the file is incomplete or damaged: it states {expected_count:,} support vectors and has {len(rows):,}.",
            code="vector_count_mismatch",
            location=Location(name),
            expected_count=expected_count,
            actual_count=len(rows),
        )
    features, feature_values = np.concatenate([row[coefficient_count:] for row in rows]).reshape(-1, 2).T
    columns, words = _resolve_features(name, features.astype(np.intp), vocabulary, first_feature, max_feature)
    row_starts = np.cumsum([0] + [(len(row) - coefficient_count) // 2 for row in rows])
    vectors = csr_array((feature_values.copy(), columns, row_starts), shape=(len(rows), len(words)))
    vectors.sum_duplicates()
    return SupportVectors(words, vectors, np.array([row[:coefficient_count] for row in rows]), comments)


def _resolve_features(
    name: str, features: IndexArray, vocabulary: VocabularySource, first_feature: int | None, max_feature: int | None
) -> tuple[IndexArray, list[str]]:
    """Return the zero-based column of each feature number, and the vocabulary.

    Feature numbers are one-based, but scikit-learn's dump_svmlight_file writes zero-based ones, which LIBSVM accepts.
    No support vector need contain feature 0.
    """
    has_feature_zero = features.min(initial=1) == 0
    if has_feature_zero and first_feature == 1:
        raise BadInput(
            "the first feature is stated as 1, but the model has a feature 0.",
            code="invalid_first_feature",
            location=Location(name),
        )
    columns = features if has_feature_zero or first_feature == 0 else features - 1
    column_count = max(max_feature or 0, int(columns.max(initial=0)) + 1)
    words = read_vocabulary(vocabulary, name, column_count)
    is_libsvm = max_feature is None
    if is_libsvm and first_feature is None and not has_feature_zero and len(words) > column_count:
        raise BadInput(
            f"feature 1 may be {words[0]!r} or {words[1]!r}. Give `--first-feature 1` (`first_feature=1` in Python) "
            "if features are numbered from 1, or 0 if from 0, which is the default of scikit-learn's "
            "dump_svmlight_file.",
            code="ambiguous_first_feature",
            location=Location(name),
        )
    return columns, words
