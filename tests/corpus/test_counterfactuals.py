import json

import pytest
from click.testing import CliRunner

from corpus.attribution.counterfactuals import CounterfactualGenerator
from corpus.attribution.options import ExplainOptions
from corpus.attribution.pipeline import explain_file
from corpus.tokenization.word_boundaries import split_words
from tellwhy.cli.main import main
from tests import prerequisites
from tests.assertions import assert_bad_input

NEWS_PATH = prerequisites.ROOT / "fixtures" / "news.csv"


def predict_by_keyword(records):
    return ["wet" if "rain" in record["text"].lower() else "dry" for record in records]


def test_half_of_edits_flip_although_some_texts_cannot():
    texts = [f"Day {number} has {'rain and rain' if number % 4 == 0 else 'sun'}." for number in range(80)]
    generator = CounterfactualGenerator(texts, max_candidates=300, batch_size=10)
    flip_count = 0
    for text in texts:
        (prediction,) = predict_by_keyword([{"text": text}])
        edit = generator.add_counterfactual({"text": text, "prediction": prediction}, predict_by_keyword)[
            "counterfactual"
        ]
        assert predict_by_keyword([edit]) == [edit["prediction"]]
        assert sum(old != new for old, new in zip(split_words(text), split_words(edit["text"]), strict=True)) == 1
        flip_count += edit["prediction"] != prediction
    assert 37 <= flip_count == generator.flip_count <= 43


def test_text_without_words_gets_no_edit():
    record = {"text": "?!", "prediction": "dry"}
    assert CounterfactualGenerator(["a b"], 10, 5).add_counterfactual(record, predict_by_keyword) == record


def test_svm_writes_edits_and_calibrated_confidence(tmp_path):
    arguments = ["explain", str(NEWS_PATH), "--model", "svm", "--counterfactuals", "--out", str(tmp_path / "a.jsonl")]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    records = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    flip_count = sum(record["counterfactual"]["prediction"] != record["prediction"] for record in records)
    assert flip_count / len(records) == pytest.approx(0.5, abs=0.05)
    assert f"{flip_count} of {len(records)} edits" in result.output
    correct_count = sum(record["prediction"] == record["label"] for record in records)
    assert sum(record["confidence"] for record in records) == pytest.approx(correct_count, rel=0.1)


def test_input_confidence_is_kept_under_another_name(tmp_path):
    (tmp_path / "a.csv").write_text("text,label,confidence\nup high,a,sure\nup top,a,no\ndown low,b,no\ndown,b,no\n")
    record, *_ = explain_file(tmp_path / "a.csv", "svm").records
    assert record["input_confidence"] == "sure" and 0.5 <= record["confidence"] <= 1


def test_svm_rejects_attribution_method():
    with assert_bad_input("method_needs_transformer"):
        explain_file(NEWS_PATH, "svm", options=ExplainOptions(["occlusion"]))
