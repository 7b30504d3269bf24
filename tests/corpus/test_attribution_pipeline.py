import json
from collections import Counter

import pytest
from click.testing import CliRunner

from corpus.attribution.options import ExplainOptions
from corpus.attribution.pipeline import explain_file
from corpus.exceptions import BadInput
from corpus.instances import Meta
from corpus.models import Dataset
from corpus.readers.dataset_reader import read_instances
from corpus.readers.plain_texts import read_texts
from tellwhy.cli.main import main
from tests import prerequisites
from tests.assertions import assert_bad_input
from tests.console.clients import SignedInClient, build_upload
from verbalizers.trees.training_data import read_text_rows

pytestmark = pytest.mark.integration

FIXTURES = prerequisites.ROOT / "fixtures"
MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def run_explain(*arguments):
    return CliRunner().invoke(main, ["explain", *map(str, arguments)], catch_exceptions=False)


def test_demo_dataset_matches_texts():
    instances, meta = read_instances(FIXTURES / "reviews.jsonl")
    texts = read_texts(FIXTURES / "reviews.csv")[0]
    assert [(instance.text, instance.label) for instance in instances] == [
        (instance["text"], instance["label"]) for instance in texts
    ]
    assert Counter(instance.label for instance in instances) == dict.fromkeys(meta.classes, 40)
    assert Counter(instance.label for instance in instances if instance.prediction != instance.label) == {
        "negative": 10,
        "positive": 10,
    }


def test_demo_scores_match_explain_command(tmp_path):
    prerequisites.require_package("torch")
    (tmp_path / "one.csv").write_text("".join((FIXTURES / "reviews.csv").read_text().splitlines(True)[:2]))
    assert run_explain(tmp_path / "one.csv", "--model", MODEL, "--out", tmp_path / "one.jsonl").exit_code == 0
    (made,), meta = read_instances(tmp_path / "one.jsonl")
    expected_data = read_instances(FIXTURES / "reviews.jsonl")[0][0]
    assert made.words == expected_data.words
    assert made.prediction.lower() == expected_data.prediction and made.scores == pytest.approx(
        expected_data.scores, abs=0.01
    )
    assert [name.lower() for name in meta.classes] == ["negative", "positive"]


@pytest.fixture
def tiny_model_directory(tmp_path):
    """A folder with a small untrained classifier of three classes, which reads ten tokens."""
    prerequisites.require_package("torch")
    import torch  # noqa: PLC0415  # Slow to load.
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer  # noqa: PLC0415  # Slow to load.

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "it", "rain", "##s", "wet", "."]
    torch.manual_seed(1)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = BertConfig(vocab_size=10, num_labels=3, max_position_embeddings=10, initializer_range=0.5, **sizes)
    model = BertForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path / "model")
    BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(tmp_path / "model")
    (tmp_path / "a.csv").write_text("premise,hypothesis,label\nIt rains.,Wet ☂,2\nIt rains. It rains. It rains.,,0\n")
    return model, str(tmp_path / "model"), tmp_path / "a.csv"


def test_upload_page_explains_with_classifier(tiny_model_directory, transactional_db):
    _, directory, texts = tiny_model_directory
    admin = SignedInClient("boss", admin=True)
    page = admin.press_button("/datasets/upload", {"file": build_upload("rain.csv", texts.read_bytes())})
    assert "2 instances" in admin.submit_form(page, load="", model=directory, classes="a\nb\nc").text
    pair = Dataset.get_by_name("rain").instances.get(key="1").instance
    assert (pair.text, pair.label) == ("It rains.\n\nWet ☂", "c") and pair.scores.any()


def test_scores_sum_to_log_odds_change(tiny_model_directory):
    import torch  # noqa: PLC0415  # Slow to load.

    model, directory, texts = tiny_model_directory
    explained = explain_file(texts, directory, meta=Meta(("a", "b", "c")), options=ExplainOptions(steps=200))
    (pair, long), _ = read_instances(explained.records, explained.meta)
    assert (pair.text, pair.second, pair.label) == ("It rains.\n\nWet ☂", 3, "c")
    assert (long.text, long.extra["truncated"]) == ("It rains. It rains.", True)
    ids = torch.tensor([[2, 5, 6, 7, 9, 3, 8, 1, 3], [2, 0, 0, 0, 0, 3, 0, 0, 3]])
    chances = model(ids, token_type_ids=torch.tensor([[0] * 6 + [1] * 3] * 2)).logits.softmax(1).detach()
    best = int(chances[0].argmax())
    assert pair.prediction == "abc"[best]
    assert pair.scores.sum() == pytest.approx(float(chances[0, best].logit() - chances[1, best].logit()), abs=0.002)


def test_pickles_and_custom_code_are_rejected(tiny_model_directory, tmp_path):
    import torch  # noqa: PLC0415  # Slow to load.

    model, directory, texts = tiny_model_directory
    config = tmp_path / "model/config.json"
    plain = config.read_text()
    (tmp_path / "model/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"}
    config.write_text(json.dumps(json.loads(plain) | {"model_type": "own", "auto_map": own}))
    with assert_bad_input("model_load_failed"):
        explain_file(texts, directory)
    assert not (tmp_path / "ran").exists()
    config.write_text(plain)
    torch.save(model.state_dict(), tmp_path / "model/pytorch_model.bin")
    (tmp_path / "model/model.safetensors").unlink()
    with pytest.raises(BadInput, match="safetensors"):
        explain_file(texts, directory)


def test_invalid_labels_and_models_are_rejected(tiny_model_directory):
    model, directory, texts = tiny_model_directory
    texts.write_text("text,label\nwet,a\n")
    with assert_bad_input("class_count_mismatch", class_count=2, output_count=3):
        explain_file(texts, directory, meta=Meta(("a", "b")))
    texts.write_text("text,label\nwet,good\n")
    with assert_bad_input("unknown_class", name="good"):
        explain_file(texts, directory)
    model.bert.save_pretrained(directory)
    with assert_bad_input("untrained_model"):
        explain_file(texts, directory)


def test_explain_with_svm_keeps_texts_and_meta_file(tmp_path):
    (meta := tmp_path / "out.meta.yaml").write_text("classes: [Positive, Negative]  # Mine.\n")
    result = run_explain(FIXTURES / "reviews.csv", "--model", "svm", "--out", tmp_path / "out.jsonl")
    assert "Held-out accuracy" in result.stderr and "# Mine." in meta.read_text()
    instances, _ = read_instances(tmp_path / "out.jsonl")
    expected = [
        (instance["text"], instance["label"].title(), instance["style"])
        for instance in read_texts(FIXTURES / "reviews.csv")[0]
    ]
    assert [(instance.text, instance.label, instance.extra["style"]) for instance in instances] == expected
    assert "overwrite" in run_explain(tmp_path / "out.jsonl", "--model", "svm", "--out", tmp_path / "out.jsonl").stderr


@pytest.mark.parametrize(
    ("labels", "read"),
    [("NA 0 1 -1", [None, "0", "1", "-1"]), ("-1 bad NaN good", [None, "bad", None, "good"])],
)
def test_missing_label_is_not_a_class(tmp_path, labels, read):
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(f"Some words,{label}\n" for label in labels.split()))
    assert [label for _, label, _ in read_text_rows(tmp_path / "a.csv")] == read


def update_json_file(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def explain_one_text(directory, text):
    path = directory / "one.jsonl"
    path.write_text(json.dumps({"text": text}))
    explained = explain_file(path, str(directory), options=ExplainOptions(steps=2))
    (instance,), _ = read_instances(explained.records, explained.meta)
    return instance


def test_left_truncation_hides_start_and_regression_is_rejected(tiny_model_directory, tmp_path):
    update_json_file(tmp_path / "model/tokenizer_config.json", truncation_side="left")
    instance = explain_one_text(tmp_path / "model", "Wet wet. It rains. It rains.")
    assert (instance.text, instance.extra["truncated"]) == ("It rains. It rains.", True)
    update_json_file(tmp_path / "model/config.json", problem_type="regression")
    with assert_bad_input("unsupported_model"):
        explain_one_text(tmp_path / "model", "Wet")


@pytest.mark.parametrize(("side", "expected"), [("right", "It rains wet"), ("left", "It rains wet wet")])
def test_roberta_without_max_length_or_offsets(tmp_path, side, expected):
    prerequisites.require_package("torch")
    from transformers import BertweetTokenizer, RobertaConfig, RobertaForSequenceClassification  # noqa: PLC0415

    (tmp_path / "vocab.txt").write_text("".join(f"{token} 1\n" for token in ["It", "rain@@", "s", "wet"]))
    merges = ["I t</w>", "r a", "ra i", "rai n", "w e", "we t</w>"]
    (tmp_path / "bpe.codes").write_text("".join(f"{merge} 1\n" for merge in merges))
    tokenizer = BertweetTokenizer(str(tmp_path / "vocab.txt"), str(tmp_path / "bpe.codes"))
    assert not tokenizer.is_fast
    directory = tmp_path / "model"
    tokenizer.save_pretrained(directory)
    (tmp_path / "bpe.codes").copy_into(directory)  # The saved file lacks the counts, without which it is misread.
    update_json_file(directory / "tokenizer_config.json", truncation_side=side)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = RobertaConfig(vocab_size=10, max_position_embeddings=9, **sizes)  # 7 tokens, of which 2 are special.
    RobertaForSequenceClassification(config).save_pretrained(directory)
    instance = explain_one_text(directory, "It rains wet rains It rains wet wet")
    assert (instance.text, instance.words, instance.extra["truncated"]) == (expected, expected.split(), True)


def test_attribution_methods_match_their_definitions(tiny_model_directory):
    import torch  # noqa: PLC0415  # Slow to load.

    model, directory, texts = tiny_model_directory
    texts.write_text("text\nIt rains.\nWet.\n")
    options = ExplainOptions(["occlusion", "gradient-x-input"], counterfactuals=True)
    record, _ = explain_file(texts, directory, options=options).records
    token_ids = torch.tensor([[2, 5, 6, 7, 9, 3]])
    prediction = int(model(token_ids).logits.argmax())

    def compute_log_odds(**inputs):
        return model(**inputs).logits.softmax(1)[0, prediction].logit()

    occluded = [token_ids.index_fill(1, torch.tensor([index]), 0) for index in range(1, 5)]
    drops = [(compute_log_odds(input_ids=token_ids) - compute_log_odds(input_ids=ids)).item() for ids in occluded]
    embeddings = model.get_input_embeddings()(token_ids)
    (gradients,) = torch.autograd.grad(compute_log_odds(inputs_embeds=embeddings), embeddings)
    assert list(record["scores"]) == ["occlusion", "gradient-x-input"]
    assert record["scores"]["occlusion"] == pytest.approx([0, *drops, 0], abs=1e-4)
    assert record["scores"]["gradient-x-input"] == pytest.approx((gradients * embeddings)[0].sum(1).tolist(), abs=1e-4)
    assert record["counterfactual"]["text"] != record["text"]
