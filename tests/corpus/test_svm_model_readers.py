import pickle
import subprocess
from collections import Counter

import joblib
import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from corpus.svm.model import convert_sklearn_model
from corpus.svm.model_readers import read_svm
from corpus.svm.vocabulary import read_vocabulary
from tests import prerequisites
from tests.assertions import assert_bad_input
from tests.svms import VECTORS, WORDS, build_svm_light_model, read_news_records, split_texts_and_labels, write_model

LIBSVM = "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 0\nlabel 1 0\nnr_sv 1 1\nSV\n1 1:1\n-1 2:1\n"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_read_svm_parses_svm_light_model(tmp_path, encoding, newline):
    (svm,) = read_svm(*write_model(tmp_path, encoding=encoding, newline=newline)).machines
    assert dict(zip(svm.words, svm.weights, strict=True)) == {"café": 1, "warm": 2.5, "cold": -1, "damp": -1.5}
    assert svm.scores(np.array([[1, 0, 2, 0]])).tolist() == [-1.25]
    assert svm.texts == ["A warm, warm café.", "", "It was cold and damp"]


@pytest.fixture
def train_libsvm(tmp_path):
    """Train with svm-train on every second news item. Returns the model, all rows and svm-predict's output."""

    def train_and_predict(codes, *options, zero_based=False):
        texts, labels = split_texts_and_labels(read_news_records())
        vectorizer = CountVectorizer()
        rows, targets = vectorizer.fit_transform(texts), [codes[label] for label in labels]
        train, test, model, output = (str(tmp_path / name) for name in ("train", "test", "model", "out"))
        dump_svmlight_file(rows[::2], targets[::2], train, zero_based=zero_based)
        dump_svmlight_file(rows, targets, test, zero_based=zero_based)
        subprocess.run(
            [prerequisites.require_program("svm-train"), "-q", "-t", "0", *options, train, model], check=True
        )
        classifier = read_svm(model, vectorizer.vocabulary_, 0 if zero_based else 1)
        if len(classifier.machines) == 1:
            # svm-predict prints no scores of classes, but those of a regression with the same vectors are the same.
            lines = (tmp_path / "model").read_text().replace("c_svc", "epsilon_svr").splitlines(keepends=True)
            (tmp_path / "model").write_text("".join(line for line in lines if not line.startswith(("label", "nr_sv"))))
        subprocess.run([prerequisites.require_program("svm-predict"), "-q", test, model, output], check=True)
        return classifier, rows, np.loadtxt(output)

    return train_and_predict


@pytest.mark.parametrize(("options", "zero_based"), [((), False), (("-s", "3"), False), ((), True)])
@pytest.mark.integration
def test_scores_match_svm_predict(train_libsvm, options, zero_based):
    classifier, rows, expected = train_libsvm(Counter(sport=1, world=1), *options, zero_based=zero_based)
    assert classifier.machines[0].scores(rows) == pytest.approx(expected, abs=1e-9)


@pytest.mark.integration
def test_one_vs_one_votes_match_svm_predict(train_libsvm):
    classifier, rows, expected = train_libsvm({"world": 7, "sport": 2, "business": 9, "science": 4}, "-b", "1")
    pair_predictions = np.array(
        [np.where(svm.scores(rows) > 0, svm.positive, svm.negative) for svm in classifier.machines]
    )
    order = [classifier.machines[0].positive, *(svm.negative for svm in classifier.machines[:3])]
    assert [int(max(order, key=list(votes).count)) for votes in pair_predictions.T] == expected.tolist()


def test_first_libsvm_label_is_positive(tmp_path):
    (svm,) = read_svm(*write_model(tmp_path, LIBSVM.replace("label 1 0", "label 0 1"), WORDS[:2])).machines
    assert (svm.positive, svm.negative, svm.weights.tolist()) == ("0", "1", [1, -1])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("dense", [False, True])
def test_scores_match_sklearn(classes, dense):
    texts, labels = split_texts_and_labels(read_news_records())
    labels = labels if classes == 4 else ["sport" if label == "sport" else "other" for label in labels]
    vectorizer = TfidfVectorizer()
    rows = vectorizer.fit_transform(texts)
    rows = rows.toarray() if dense else rows
    svc = SVC(kernel="linear", decision_function_shape="ovo").fit(rows, labels)
    machines = convert_sklearn_model(svc, vectorizer.vocabulary_).machines
    assert np.transpose([svm.scores(rows) for svm in machines]).squeeze() == pytest.approx(svc.decision_function(rows))
    assert machines[0].positive == ("sport" if classes == 2 else "business")
    assert machines[0].words == vectorizer.get_feature_names_out().tolist()


def test_pipeline_provides_vocabulary():
    pipeline = make_pipeline(CountVectorizer(), SVC(kernel="linear")).fit(["warm tea", "cold tea"], ["yes", "no"])
    (svm,) = convert_sklearn_model(pipeline).machines
    assert dict(zip(svm.words, svm.weights, strict=True)) == {"cold": -1, "tea": 0, "warm": 1}


@pytest.mark.parametrize(
    ("model", "words", "code", "number"),
    [
        (SVC(), "ab", "nonlinear_kernel", None),
        (LinearSVC(), "ab", "no_support_vectors", None),
        (SVC(kernel="linear"), "a", "vocabulary_too_short", None),
        (SVC(kernel="linear"), "abc", "vocabulary_too_long", None),
        (SVC(kernel="linear"), "aa", "duplicate_word", 2),
        (SVC(kernel="linear"), None, "missing_vocabulary", None),
    ],
)
def test_unsupported_sklearn_model_is_rejected(model, words, code, number):
    with assert_bad_input(code, number=number):
        convert_sklearn_model(model.fit(np.eye(2), [0, 1]), words and list(words))


@pytest.mark.parametrize(
    ("model", "words", "code", "number"),
    [
        (build_svm_light_model(kernel=2), WORDS, "nonlinear_kernel", None),
        (LIBSVM.replace("linear", "polynomial"), WORDS, "nonlinear_kernel", None),
        (build_svm_light_model([]), WORDS, "no_support_vectors", None),
        ("solver_type L2R_L2LOSS_SVC_DUAL\nnr_class 2\nw\n0.5\n", WORDS, "no_support_vectors", None),
        (build_svm_light_model(count=9), WORDS, "vector_count_mismatch", None),
        (build_svm_light_model()[:60], WORDS, "truncated_model", None),
        (build_svm_light_model([*VECTORS, "1 2:x"]), WORDS, "invalid_number", 15),
        (build_svm_light_model([*VECTORS, "1 2:nan"]), WORDS, "invalid_number", 15),
        (build_svm_light_model([*VECTORS, "1 2 3"]), WORDS, "invalid_feature_pairs", 15),
        (LIBSVM.replace("rho 0\n", ""), WORDS[:2], "missing_key", None),
        (LIBSVM.replace("nr_sv 1 1", "nr_sv 1 2"), WORDS[:2], "invalid_class_sizes", 7),
        ("", WORDS, "unknown_model_format", None),
        (None, WORDS[:3], "vocabulary_too_short", None),
        (build_svm_light_model(highest=5), WORDS, "vocabulary_too_short", None),
        (None, ["", *WORDS], "empty_word", 1),
        (None, [*WORDS, "warm"], "duplicate_word", 5),
        (None, [f"{word}\t{4 - number}" for number, word in enumerate(WORDS)], "numbered_vocabulary", None),
    ],
    ids=lambda value: value[-25:] if isinstance(value, str) else "",
)
def test_invalid_model_file_is_rejected(tmp_path, model, words, code, number):
    with assert_bad_input(code, number=number):
        read_svm(*write_model(tmp_path, model, words))


def test_pickle_is_rejected(tmp_path):
    (tmp_path / "plain").write_bytes(pickle.dumps(SVC()))
    (tmp_path / "oldest").write_bytes(pickle.dumps(SVC(), 0))
    joblib.dump(SVC(), tmp_path / "packed", compress=3)
    for path in tmp_path.iterdir():
        with assert_bad_input("pickled_model"):
            read_svm(path, WORDS)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("word\nred\ndry", "vocabulary_heading"),
        (",word\n0,red\n1,dry", "numbered_vocabulary"),
        ('{\n"red": 0,\n"dry": 1,\n"oak": 2\n}', "numbered_vocabulary"),
    ],
)
def test_misaligned_vocabulary_is_rejected(tmp_path, text, code):
    (tmp_path / "words").write_text(text)
    with assert_bad_input(code):
        read_vocabulary(tmp_path / "words", "model", 2)


def test_ambiguous_first_feature_must_be_stated(tmp_path):
    paths = write_model(tmp_path, LIBSVM, WORDS[:3])
    with assert_bad_input("ambiguous_first_feature"):
        read_svm(*paths)
    assert read_svm(*paths, first_feature=0).machines[0].weights.tolist() == [0, 1, -1]
    assert read_svm(*paths, first_feature=1).machines[0].weights.tolist() == [1, -1, 0]
    paths = write_model(tmp_path, LIBSVM.replace("1 1:1", "1 0:1"), WORDS[:3])
    assert read_svm(*paths).machines[0].weights.tolist() == [1, 0, -1]
    with assert_bad_input("invalid_first_feature"):
        read_svm(*paths, first_feature=1)
