import csv
import json
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from corpus.readers.dataset_reader import read_instances
from corpus.svm.attributions import explain_texts
from corpus.svm.features import count_words, normalize_word
from corpus.svm.training import train_svm
from corpus.tokenization.word_boundaries import split_words
from tests.assertions import assert_bad_input
from tests.prerequisites import ROOT
from tests.svms import NEWS_PATH, read_news_records, split_texts_and_labels


def split_features(text):
    return [normalize_word(word) for word in split_words(text)]


def test_split_words_handles_several_scripts():
    words = split_features("Don’t—the CAFE\u0301's 'tea', हिन्दी 好看! 😀映画は bad.The")
    assert words == ["don't", "the", "café's", "tea", "हिन्दी", "好看", "映画", "は", "bad", "the"]


@given(st.lists(st.text("ab É'’,\u0301\u00a0\x85好\n", max_size=12), min_size=1, max_size=5))
def test_count_words_matches_split_words(texts):
    words, counts = count_words(texts)
    actual = [{word: count for word, count in zip(words, row, strict=True) if count} for row in counts.toarray()]
    assert actual == [Counter(split_features(text)) for text in texts]


def test_support_vector_scores_match_sklearn():
    texts, labels = split_texts_and_labels(read_news_records())
    rows = TfidfVectorizer(analyzer=split_features).fit_transform(texts)
    expected = LinearSVC(dual=False, tol=1e-10).fit(rows, labels).decision_function(rows)
    classifier = train_svm(texts, labels)
    assert np.transpose([svm.scores(rows) for svm in classifier.machines]) == pytest.approx(expected, abs=1e-5)
    assert [svm.negative for svm in classifier.machines] == ["not business", "not science", "not sport", "not world"]
    assert (classifier.held_out.texts, classifier.held_out.baseline) == (160, 0.25)
    assert 0.8 < classifier.held_out.accuracy < 0.95


@pytest.mark.parametrize("select", [None, 20])
def test_duplicate_texts_do_not_inflate_accuracy(select):
    texts = split_texts_and_labels(read_news_records())[0]
    labels = random.Random(1).choices("ab", k=len(texts))
    assert train_svm(texts + [text.upper() for text in texts], labels * 2, select=select).held_out.accuracy < 0.62


def test_feature_selection_and_stop_words():
    for svm in train_svm(*split_texts_and_labels(read_news_records()), stop_words=True, select=15).machines:
        assert np.count_nonzero(svm.weights) == 30
        assert "the" not in svm.words and "computer" in svm.words
    words = train_svm(*split_texts_and_labels(read_news_records()), stop_words=["Computer"]).machines[0].words
    assert "the" in words and "computer" not in words


@pytest.mark.parametrize(
    ("texts", "labels", "code", "number"),
    [
        ("ab", "xx", "invalid_class_count", None),
        ("ab", "x", "length_mismatch", None),
        ("!?", "xy", "no_words", None),
        ("", "", "invalid_class_count", None),
    ],
)
def test_invalid_training_data_is_rejected(texts, labels, code, number):
    with assert_bad_input(code, number=number):
        train_svm(texts, labels)


def test_attributions_sum_to_decision_value():
    texts, labels = split_texts_and_labels(read_news_records())
    new_text = "The coach of the bank, the BANK's coach, scored a profit on Pluto!"
    *_, record = explain_texts(
        [*read_news_records(), {"id": "new", "text": new_text, "label": None, "source": "test"}]
    )[0]
    vectorizer = TfidfVectorizer(analyzer=split_features).fit(texts)
    svc = LinearSVC(dual=False, tol=1e-10).fit(vectorizer.transform(texts), labels)
    values = svc.decision_function(vectorizer.transform([new_text]))[0]
    assert (record["prediction"], record["source"]) == (svc.classes_[values.argmax()], "test")
    assert sum(record["scores"]) + svc.intercept_[values.argmax()] == pytest.approx(values.max(), abs=1e-5)
    scores = dict(zip(record["tokens"], record["scores"], strict=True))
    assert scores["The"] == scores["the"] != 0 == scores["Pluto"] == scores[","]


def test_explanations_use_held_out_models():
    records = [{"id": n, "text": f"{word} own{n}", "label": word} for n, word in enumerate(["up", "down"] * 10)]
    explained, accuracy = explain_texts([*records, {"id": 20, "text": "up own20", "label": "rare"}])
    explained = list(explained)
    assert accuracy == 20 / 21
    assert all(record["scores"][0] > 0 and record["scores"][1] == 0 for record in explained)


def test_binary_and_pair_scores_support_prediction():
    rows = [("It's <b>fine</b> 🎬", "good", "+"), ("It's ## [x] awful", "bad", "-")] * 6
    records = [{"id": n, "text": f"{a} {n}", "text_pair": b, "label": c} for n, (a, b, c) in enumerate(rows)]
    for record, instance in zip(records, read_instances(explain_texts(records)[0])[0], strict=True):
        assert instance.text == f"{record['text']}\n\n{record['text_pair']}"
        assert instance.prediction == instance.label and instance.scores[instance.second] > 0


def test_news_fixture_matches_explain_texts():
    stored_records = [json.loads(line) for line in NEWS_PATH.read_text("utf-8").splitlines()]
    for stored, computed in zip(stored_records, explain_texts(read_news_records())[0], strict=True):
        del computed["confidence"]
        assert stored == computed | {"scores": pytest.approx(computed["scores"], abs=1e-6)}
    assert set(Counter(record["label"] for record in stored_records).values()) == {40}
    assert sum(record["label"] != record["prediction"] for record in stored_records) >= 20


def test_thai_texts_are_segmented_into_words():
    with (ROOT / "tests/word_cases/thai-texts.csv").open(encoding="utf-8") as file:
        records, accuracy = explain_texts(list(csv.DictReader(file)))
    instances, _ = read_instances(records)
    assert accuracy > 0.95
    assert instances[0].words == ["เพลง", "นี้", "ห่วย", "มาก"] and instances[0].scores.argmax() == 2
