"""Named attribution sets, datasets without scores, and the keys that only some tasks use."""

import json
import random

import pytest
from click.testing import CliRunner

import tellwhy
from corpus.instances import Meta
from corpus.readers.dataset_reader import make_instance, read_instances
from corpus.readers.preview import preview_dataset
from tellwhy.cli.main import main
from tests.assertions import assert_bad_input
from tests.studies import load_test_dataset, write_dataset
from verbalizers.services import load_instances

TWO_SETS = {
    "id": "a",
    "tokens": ["[CLS]", "un", "##fair", "plot", "[SEP]"],
    "scores": {"ig": [9, 0.25, 0.5, 0.1, 9], "lime": [0, -1, 0, 2, 0]},
    "prediction": "neg",
}


def read_table(tmp_path, text, meta=None):
    (tmp_path / "a.csv").write_text(text)
    return read_instances(tmp_path / "a.csv", meta)[0]


def test_each_set_equals_a_single_set_dataset_in_memory_and_stored(db):
    rng = random.Random(1)
    records = []
    for _ in range(20):
        tokens = ["a", *rng.choices(["un", "##fair", "plot", ",", "[SEP]"], k=rng.randint(0, 12))]
        names = rng.sample(["x", "y", "z"], 3)
        records.append(
            {"tokens": tokens, "prediction": "p", "scores": {name: [rng.random() for _ in tokens] for name in names}}
        )
    dataset = load_test_dataset(records)
    assert dataset.score_sets == list(records[0]["scores"])
    instance_ids = list(dataset.instances.order_by("position").values_list("pk", flat=True))
    for index, name in enumerate(dataset.score_sets):
        single_set, _ = read_instances([record | {"scores": record["scores"][name]} for record in records])
        expected = [instance.scores.tolist() for instance in single_set]
        assert [instance.select_scores(name).scores.tolist() for instance in read_instances(records)[0]] == expected
        assert [instance.scores.tolist() for instance in load_instances(instance_ids, index)] == expected


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"scores": {"ig": [0] * 5}}, "inconsistent_score_sets"),
        ({"scores": [0] * 5}, "inconsistent_score_sets"),
        ({"scores": None, "tokens": None, "text": "plot"}, "inconsistent_score_sets"),
        ({"scores": {"ig": [0] * 5, "lime": [0]}}, "length_mismatch"),
        ({"scores": {"ig": [0] * 5, "lime": [None] * 5}}, "score_out_of_range"),
        ({"scores": {}}, "invalid_score_sets"),
    ],
)
def test_invalid_sets_are_rejected(changes, code):
    with assert_bad_input(code):
        read_instances([TWO_SETS, TWO_SETS | changes | {"id": "b"}])


def test_verbalize_and_audit_select_a_set(tmp_path):
    assert tellwhy.verbalize([TWO_SETS], "rationale", k=1)[0]["quotes"] == ["unfair"]
    path = write_dataset(tmp_path / "a.jsonl", [TWO_SETS])
    result = CliRunner().invoke(main, ["verbalize", str(path), "--method", "rationale", "--scores", "lime"])
    explanation = json.loads(result.stdout)
    assert explanation["quotes"] == ["plot"]
    rows = [{"item": "a", "condition": "c", "explanation": explanation["text"]}]
    assert tellwhy.audit(path, rows, scores="lime")[0]["coverage"] == 1
    assert tellwhy.audit(path, rows)[0]["coverage"] == pytest.approx(0.1 / 0.85)
    with assert_bad_input("unknown_score_set"):
        tellwhy.verbalize(path, scores="shap")


def test_table_without_scores(tmp_path):
    (instance,) = read_table(tmp_path, "premise,hypothesis,pred\nIt rains.,Wet streets,yes\n")
    assert (instance.words, instance.second, instance.has_scores) == (["It", "rains", ".", "Wet", "streets"], 3, False)
    with assert_bad_input("scores_required"):
        tellwhy.verbalize(tmp_path / "a.csv", "heatmap")
    (record,) = tellwhy.audit(tmp_path / "a.csv", [{"item": "1", "condition": "c", "explanation": 'See "rains".'}])
    assert (record["positions"], record["ranks"], record["coverage"]) == ([1], [], None)


def test_texts_without_prediction_need_a_model(tmp_path):
    with assert_bad_input("plain_texts"):
        read_table(tmp_path, "text,label\nIt rains.,yes\n")
    assert preview_dataset(tmp_path / "a.csv").texts


def test_task_keys_as_table_columns(tmp_path):
    table = (
        "text,prediction,confidence,edit,counterfactual_prediction,choices\nIt rains,1,0.75,It **shines**,0,Wet|dry\n"
    )
    meta = Meta(columns={"counterfactual": "edit"}, class_map={"0": "dry", "1": "wet"})
    (instance,) = read_table(tmp_path, table, meta)
    assert (instance.confidence, instance.counterfactual) == (0.75, ("It shines", "dry"))
    assert (instance.choices, instance.prediction) == (("Wet", "dry"), "Wet")


@pytest.mark.parametrize(
    ("key", "valid", "invalid"),
    [
        ("confidence", 0.5, 87),
        ("choices", '["a", "b"]', 7),
        ("counterfactual", {"text": "x", "prediction": "b"}, "x"),
    ],
)
def test_invalid_value_is_an_error_unless_the_column_is_ordinary(key, valid, invalid):
    def build_records(*values):
        return [{"text": "t", "prediction": "a", key: value} for value in values]

    with assert_bad_input(f"invalid_{key}"):
        read_instances(build_records(valid, valid, invalid))
    with assert_bad_input(f"invalid_{key}"):
        read_instances(build_records(invalid), Meta(columns={key: key}))
    ordinary, _ = read_instances(build_records(valid, invalid, invalid))
    assert all(getattr(instance, key) is None and instance.extra[key] for instance in ordinary)


def test_invalid_lists_of_choices_are_refused_however_many_there_are():
    records = [{"text": "t", "prediction": "a", "choices": ["b", "c"]}] * 3

    with assert_bad_input("invalid_choices"):
        read_instances(records)
    assert read_instances(records, Meta(columns={"choices": ""}))[0][0].choices is None


def test_choices_must_include_the_label():
    with assert_bad_input("invalid_choices"):
        make_instance({"text": "t", "prediction": "a", "label": "c", "choices": ["a", "b"]})
