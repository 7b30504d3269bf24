"""Each helper on its library's real output, for a model whose right attributions are known."""

import re

import numpy as np
import pytest

import tellwhy
from tests import prerequisites
from tests.assertions import assert_bad_input

pytestmark = pytest.mark.integration

TEXTS = ["A great film, great fun!", "Dull  and dull, but great."]
WEIGHTS = {"great": 1.0, "dull": -1.5}


def predict_probabilities(texts):
    logits = np.array([sum(WEIGHTS.get(word, 0) for word in re.findall(r"\w+", text.lower())) for text in texts])
    good = 1 / (1 + np.exp(-logits))
    return np.column_stack([1 - good, good])


def check_records(records):
    """`great` supports the first prediction. `dull` supports the second, and `great` speaks against it."""
    (first, second), _ = tellwhy.read_instances(records)
    assert [first.text, second.text] == TEXTS and [first.prediction, second.prediction] == ["good", "bad"]
    assert first.words[first.scores.argmax()].startswith("great")
    assert second.words[second.scores.argmax()].lower().startswith("dull")
    assert second.words[second.scores.argmin()].startswith("great") and second.scores.min() < 0
    return first, second


def test_from_captum(tmp_path):
    prerequisites.require_package("torch")
    import torch  # noqa: PLC0415  # Slow to load.
    from captum.attr import IntegratedGradients, visualization  # noqa: PLC0415  # Slow to load.

    explanations = []
    for text, label in zip(TEXTS, (1, 0), strict=True):
        tokens = ["[CLS]", *re.findall(r"\w+|\S", text.lower()), "[SEP]"]
        embedded = torch.tensor([[[WEIGHTS.get(token, 0) / 2] * 2 for token in tokens]], requires_grad=True)
        scores = IntegratedGradients(lambda batch: batch.sum((1, 2))).attribute(embedded)  # Always for class 1.
        predicted = (embedded.sum((1, 2)) > 0).long()
        explanations.append(
            visualization.VisualizationDataRecord(scores, 0.9, predicted, label, 1, scores.sum(), tokens, 0)
        )
    records = tellwhy.from_captum(explanations, ["bad", "good"], texts=TEXTS, ids=np.array([5, 6]))
    tellwhy.write_dataset(records, tmp_path / "a.jsonl", ["good", "bad"])
    _, second = check_records(tmp_path / "a.jsonl")
    assert (second.id, second.label) == ("6", "bad") and second.scores == pytest.approx([1.5, 0, 1.5, 0, 0, -1, 0])
    assert tellwhy.read_instances(tmp_path / "a.jsonl")[1].classes == ("good", "bad")
    with assert_bad_input("attributed_class_not_predicted"):
        tellwhy.from_captum(explanations, ["bad", "good", "mixed"])


def test_from_shap(monkeypatch):
    prerequisites.require_package("shap")
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # Compiling takes far longer than these texts do.
    import shap  # noqa: PLC0415  # Slow to load.

    explanation = shap.Explainer(predict_probabilities, shap.maskers.Text(r"\W+"), output_names=["bad", "good"])(
        TEXTS, silent=True
    )
    first, second = check_records(tellwhy.from_shap(explanation, texts=TEXTS, labels=[1, "Good"]))
    assert first.label == second.label == "good"
    assert second.scores.sum() == pytest.approx(predict_probabilities(TEXTS)[1, 0] - 0.5)
    with assert_bad_input("invalid_shap_shape"):
        tellwhy.from_shap(explanation[:, :, 1])


def test_from_shap_merges_subwords(monkeypatch):
    prerequisites.require_package("shap")
    prerequisites.require_package("transformers")
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    import shap  # noqa: PLC0415  # Slow to load.
    from transformers import AutoTokenizer  # noqa: PLC0415  # Slow to load.

    masker = shap.maskers.Text(AutoTokenizer.from_pretrained("google-bert/bert-base-uncased"))
    explanation = shap.Explainer(predict_probabilities, masker)(
        ["An unwatchable, dull film."], silent=True, max_evals=50
    )
    (instance,), _ = tellwhy.read_instances(tellwhy.from_shap(explanation, ["bad", "good"]))
    assert (instance.words, instance.prediction, instance.scores.argmax()) == (
        ["An", "unwatchable", ",", "dull", "film", "."],
        "bad",
        3,
    )


@pytest.mark.parametrize("bow", [True, False])
def test_from_lime_converts_to_predicted_class(bow):
    prerequisites.require_package("lime")
    from lime.lime_text import LimeTextExplainer  # noqa: PLC0415  # Slow to load.

    explainer = LimeTextExplainer(class_names=["bad", "good"], bow=bow, random_state=1)
    explanations = [
        explainer.explain_instance(text, predict_probabilities, num_samples=200, num_features=3) for text in TEXTS
    ]
    first, _ = check_records(tellwhy.from_lime(explanations))
    assert first.scores[[1, 4]].sum() == pytest.approx(
        sum(w for word, w in explanations[0].as_list() if word == "great")
    )
    three = LimeTextExplainer().explain_instance(
        "dull", lambda texts: np.tile([0.8, 0.1, 0.1], (len(texts), 1)), num_samples=20
    )
    with assert_bad_input("attributed_class_not_predicted"):
        tellwhy.from_lime([three])


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
def test_from_shap_does_not_repeat_split_characters(monkeypatch, name):
    prerequisites.require_package("shap")
    prerequisites.require_package("transformers")
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    import shap  # noqa: PLC0415  # Slow to load.
    from transformers import AutoTokenizer  # noqa: PLC0415  # Slow to load.

    text = "这部 dull , 😀😀 film!"
    masker = shap.maskers.Text(AutoTokenizer.from_pretrained(name))
    explanation = shap.Explainer(predict_probabilities, masker)([text], silent=True, max_evals=60)
    (record,) = tellwhy.from_shap(explanation, ["bad", "good"], texts=[text])
    assert "".join(record["tokens"]) == text
    assert tellwhy.from_shap(explanation[0], ["bad", "good"], texts=[text]) == [record]
    (instance,), _ = tellwhy.read_instances([record])
    assert instance.words[instance.scores.argmax()] == "dull"
    assert instance.scores.sum() == pytest.approx(explanation.values[0][1:-1, 0].sum())
    with assert_bad_input("ambiguous_shap_segments", number=1):
        tellwhy.from_shap(explanation, ["bad", "good"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [("यह फ़िल्म बहुत अच्छी है", ["यह", "फ़िल्म", "बहुत", "अच्छी", "है"]), ("เพลงนี้ห่วยมาก", ["เพลง", "นี้", "ห่วย", "มาก"])],
)
def test_from_lime_keeps_words_whole_in_a_single_explanation(text, expected):
    prerequisites.require_package("lime")
    from lime.lime_text import LimeTextExplainer  # noqa: PLC0415  # Slow to load.

    def predict_from_length(texts):
        return np.array([[1 - len(sample) / len(text), len(sample) / len(text)] for sample in texts])

    explanation = LimeTextExplainer(random_state=1).explain_instance(text, predict_from_length, num_samples=50)
    (instance,), _ = tellwhy.read_instances(tellwhy.from_lime(explanation))
    assert instance.words == expected
    assert tellwhy.from_lime(explanation, ["1", "2"])[0]["prediction"] == "2"  # The output index is 1.
    assert instance.scores.sum() == pytest.approx(sum(weight for _, weight in explanation.as_list()))


def build_captum_record(tokens, scores):
    prerequisites.require_package("torch")
    import torch  # noqa: PLC0415  # Slow to load.
    from captum.attr import visualization  # noqa: PLC0415  # Slow to load.

    return visualization.VisualizationDataRecord(torch.tensor([scores]), 0.9, 1, 1, 1, 0, tokens.split(), 0)


@pytest.mark.parametrize(("tokens", "scores"), [("so good", [1, 2, 0, 0]), ("[CLS] so good [SEP]", [0, 1, 2, 0, 3, 3])])
def test_from_captum_drops_padding_scores(tokens, scores):
    (instance,), _ = tellwhy.read_instances(tellwhy.from_captum(build_captum_record(tokens, scores), ["bad", "good"]))
    assert (instance.words, instance.scores.tolist()) == (["so", "good"], [1, 2])


@pytest.mark.parametrize(("tokens", "scores"), [("so good", [0, 1, 2, 0]), ("[CLS] so [SEP]", [0, 0, 0, 1, 0])])
def test_from_captum_rejects_shifted_scores(tokens, scores):
    with assert_bad_input("length_mismatch", number=1):
        tellwhy.from_captum([build_captum_record(tokens, scores)], ["bad", "good"])
