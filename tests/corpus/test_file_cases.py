"""Small model-written files, each of a kind that was once misread or refused."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from arro3.core import Array, DataType, Table, list_array
from arro3.io import write_parquet
from click.testing import CliRunner

from corpus.instances import Meta
from corpus.io.column_roles import ReadOptions
from corpus.metadata import read_meta
from corpus.readers.dataset_reader import read_instances
from corpus.readers.plain_texts import read_texts
from corpus.readers.preview import inspect_dataset, preview_dataset
from evaluation.readers.answers import read_answers
from evaluation.readers.normalization import normalize_answers
from evaluation.report.analysis import analyze
from tellwhy.cli.main import main
from tests.assertions import assert_bad_input
from verbalizers.importers.readers import read_explanations

CASES = Path(__file__).parent / "cases"
SENTIMENTS = ("negative", "neutral", "positive")


def run_command(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def read_words(path, meta=None):
    return [instance.words for instance in read_instances(path, meta)[0]]


def read_labelled_texts(path, meta=None):
    return [(text["text"], text["label"]) for text in read_texts(path, meta)[0]]


def read_answer_rows(name, **options):
    answers, _ = normalize_answers(read_answers(CASES / name, options=ReadOptions(**options)))
    return answers[["annotator", "item", "condition", "prediction", "guess"]].to_numpy().tolist()


def build_records(*predictions):
    return [{"tokens": ["a"], "scores": [1], "prediction": prediction} for prediction in predictions]


def test_token_rows_are_ordered_by_index():
    assert read_words(CASES / "token-index.csv") == [["The", "plot", "awful"]]


def test_python_lists_are_parsed():
    assert read_words(CASES / "python-lists.csv") == [["so", "bad"]] * 3


@pytest.mark.parametrize(("code_page", "word"), [("1250", "fabuła"), ("1251", "Скучный")])
def test_8_bit_encoding_must_be_stated(code_page, word):
    path = CASES / f"windows-{code_page}.csv"
    with assert_bad_input("unknown_encoding", number=2):
        read_instances(path)
    assert word.lower() in [word.lower() for word in read_words(path, Meta(encoding=f"cp{code_page}"))[0]]
    assert f"--encoding cp{code_page}" in run_command("verbalize", path, exit_code=1)
    assert word.lower() in run_command("verbalize", path, "--encoding", f"cp{code_page}").lower()


def test_dash_is_no_label():
    instances, meta = read_instances(CASES / "label-dash.jsonl")
    assert [instance.label for instance in instances] == ["entailment", "neutral", None]
    assert meta.classes == ("entailment", "neutral")


def test_dash_beside_plus_needs_declared_classes(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\nbad,-\ngood,+\n")
    with assert_bad_input("ambiguous_null_label"):
        read_texts(path)
    assert read_labelled_texts(path, Meta(classes=("-", "+"))) == [("bad", "-"), ("good", "+")]


def test_labels_from_minus_one_need_class_map(tmp_path):
    path = Path(shutil.copy(CASES / "labels-from-minus-one.csv", tmp_path))
    with assert_bad_input("ambiguous_class_numbers", numbers=[-1, 0, 1]):
        read_texts(CASES / path.name)
    path.with_suffix(".meta.yaml").write_text("class_map: {-1: negative, 0: neutral, 1: positive}")
    run_command("explain", path, "--model", "svm", "--out", tmp_path / "out.jsonl")
    instances, meta = read_instances(tmp_path / "out.jsonl")
    assert tuple(instance.label for instance in instances[:3]) == meta.classes == SENTIMENTS
    assert read_meta(tmp_path / "out.jsonl") == Meta(classes=SENTIMENTS)


@pytest.mark.parametrize(("numbers", "class_map"), [((1, 2), {}), ((1,), {}), ((-1, 0, 1), {"-1": "negative"})])
def test_class_numbers_with_two_readings_are_rejected(numbers, class_map):
    with assert_bad_input("ambiguous_class_numbers"):
        read_instances(build_records(*numbers), Meta(classes=SENTIMENTS, class_map=class_map))


def test_minus_one_is_a_class_beside_other_numbers():
    records = [record | {"label": label} for record, label in zip(build_records(1, 1), ["Postive", -1], strict=True)]
    assert read_instances(records)[1].classes == ("-1", "1", "Postive")


def test_class_map_merges_and_orders_classes():
    class_map = {"1": "poor", "2": "poor", "5": "good", "Godo": "good"}
    instances, meta = read_instances(build_records(5, 1.0, "2", "godo"), Meta(class_map=class_map))
    assert [instance.prediction for instance in instances] == ["good", "poor", "poor", "good"]
    assert meta == Meta(classes=("poor", "good"))


@pytest.mark.parametrize(
    ("name", "columns", "first_row"),
    [
        ("texts-no-header.csv", {"label": 1, "text": 3}, ("The film is dull overall", "1")),
        (
            "texts-other-headers.csv",
            {"label": "Input.label", "text": "Input.text"},
            ("The film is dull overall", "negative"),
        ),
        ("texts-other-headers.csv", {"label": 2, "text": 1}, ("The film is dull overall", "negative")),
    ],
)
def test_unrecognized_columns_are_listed_and_can_be_assigned(tmp_path, name, columns, first_row):
    arguments = ["explain", CASES / name, "--model", "svm", "--out", tmp_path / "out.jsonl"]
    message = run_command(*arguments, exit_code=1)
    assert "=NAME_OR_NUMBER" in message and ("2 'Input.label'" in message or "2 'Title'" in message)
    run_command(*arguments, *(f"--column={role}={column}" for role, column in columns.items()))
    instances, _ = read_instances(tmp_path / "out.jsonl")
    assert (instances[0].text, instances[0].label) == first_row
    assert len(instances) == len((CASES / name).read_text().splitlines()) - ("other-headers" in name)


def test_uncertain_header_row_must_be_stated(tmp_path):
    (path := tmp_path / "a.csv").write_text("first,one\nsecond,two\n")
    with assert_bad_input("ambiguous_header_row"):
        read_texts(path, Meta(columns={"text": 1}))
    assert [len(read_texts(path, Meta(columns={"text": 1}, header=header))[0]) for header in (True, False)] == [1, 2]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_stated_columns_override_names_and_aliases(tmp_path, suffix):
    frame = pd.DataFrame({"review": ["a"], "sentence": ["b"], "label": ["c"], "stars": ["d"]})
    path = tmp_path / f"a{suffix}"
    path.write_text(frame.to_csv(index=False) if suffix == ".csv" else frame.to_json(orient="records", lines=True))
    with assert_bad_input("ambiguous_column", column="text"):
        read_texts(path)
    assert read_labelled_texts(path, Meta(columns={"text": 2, "label": "Stars"})) == [("b", "d")]
    assert read_labelled_texts(path, Meta(columns={"text": "review", "label": ""})) == [("a", None)]
    for columns, code in [({"text": 5}, "unknown_column"), ({"txet": 1}, "unknown_role")]:
        with assert_bad_input(code):
            read_texts(path, Meta(columns=columns))


def test_list_of_one_label_is_that_label():
    assert [label for _, label in read_labelled_texts(CASES / "texts-label-list.jsonl")[:2]] == ["negative", "positive"]


def test_line_with_an_alias_is_no_header():
    path = CASES / "line-like-header.txt"
    assert [text for text, _ in read_labelled_texts(path)] == path.read_text().splitlines()


def test_parquet_has_hugging_face_class_names(tmp_path):
    features = {"label": {"names": ["World", "Sports", "Business"], "_type": "ClassLabel"}}
    table = Table.from_pydict(
        {"text": Array(["a", "b", "c"], DataType.utf8()), "label": Array([2, 1, -1], DataType.int64())}
    )
    table = table.with_schema(table.schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})}))
    write_parquet(table, path := tmp_path / "train.parquet")
    assert read_labelled_texts(path) == [("a", "Business"), ("b", "Sports"), ("c", None)]
    assert read_texts(path, Meta(class_map={"2": "Money"}))[1].classes == ("World", "Sports", "Money")
    path.write_bytes(path.read_bytes()[:-20])
    with assert_bad_input("invalid_parquet"):
        read_texts(path)


def test_parquet_dataset_has_list_columns(tmp_path):
    offsets = Array([0, 2], DataType.int32())
    columns = {
        "tokens": list_array(offsets, Array(["so", "bad"], DataType.utf8())),
        "scores": list_array(offsets, Array([0.25, 0.5], DataType.float32())),
        "pred": Array(["neg"], DataType.utf8()),
    }
    write_parquet(Table.from_pydict(columns), tmp_path / "a.parquet")
    ((instance,), _) = read_instances(tmp_path / "a.parquet")
    assert (instance.words, instance.scores.tolist(), instance.prediction) == (["so", "bad"], [0.25, 0.5], "neg")


def test_preview_counts_class_values_beyond_validated_records(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\n" + "fine,1\n" * 300 + "dull,0\nnice,Postive\n")
    meta = Meta(classes=("negative", "positive"))
    values = [
        (entry.value, entry.count, entry.name, entry.example) for entry in inspect_dataset(path, meta).class_values
    ]
    assert values == [("0", 1, "negative", "dull"), ("1", 300, "positive", "fine"), ("Postive", 1, None, "nice")]
    with assert_bad_input("unknown_class"):
        preview_dataset(path, meta)


def test_row_id_beside_text_id_is_ambiguous():
    with assert_bad_input("ambiguous_column", column="item"):
        read_answers(CASES / "answers-row-id.csv")
    assert len({item for _, item, *_ in read_answer_rows("answers-row-id.csv", columns={"item": "text_id"})}) == 8
    assert "heat" in run_command("analyze", CASES / "answers-row-id.csv", "--column", "item=3")


def test_rounded_ids_are_rejected():
    with assert_bad_input("rounded_id", number=2, id="1.23161E+18"):
        read_answers(CASES / "answers-rounded-ids.csv")


def test_german_booleans_exclude_only_true_rows():
    answers, _ = normalize_answers(read_answers(CASES / "answers-german-booleans.csv"))
    assert (len(answers), (answers["excluded"] != "").sum()) == (48, 8)


def test_qualtrics_headers_and_json_give_the_same_answers():
    expected = [[str(value) for value in row.values()] for row in json.loads((CASES / "answers.json").read_text())]
    assert read_answer_rows("answers-three-headers.csv") == read_answer_rows("answers.json") == expected


def test_predictions_and_explanations_take_stated_columns(tmp_path):
    (answers := tmp_path / "answers.csv").write_text("annotator,item,condition,guess\nA,7,none,cat\n")
    (model := tmp_path / "model.json").write_text('[{"key": 7, "output": "cat"}]')
    options = ReadOptions({"predictions.item": "key", "predictions.prediction": "2"})
    assert read_answers(answers, predictions=model, options=options)["prediction"].tolist() == ["cat"]
    (row,) = read_explanations(answers, ReadOptions({"explanation": "guess"}))
    assert row[:3] == ("7", "none", "cat")


@pytest.mark.parametrize("export_columns", [{}, {"simulated": 0, "high_coverage": 0, "position": range(8)}])
def test_classes_that_differ_in_a_space_stay_distinct(export_columns):
    classes = ["every day", "everyday"] * 4
    table = {"annotator": "A", "item": range(8), "condition": "a", "prediction": classes, "guess": classes[::-1]}
    assert normalize_answers(pd.DataFrame(table | export_columns))[0]["correct"].tolist() == [0] * 8


def test_stored_study_classes_are_used_as_stored():
    table = pd.DataFrame({"annotator": "A", "item": [1, 2], "condition": "a", "prediction": ["a", "A."], "guess": "a"})
    assert normalize_answers(table, from_study=True)[0]["correct"].tolist() == [1, 0]


def test_unknown_phase_is_rejected():
    with assert_bad_input("invalid_phase", phase="before"):
        normalize_answers(read_answers(CASES / "answers.json").assign(phase=["before", "after"] * 24))


def test_breakdown_name_must_be_unambiguous():
    answers = read_answers(CASES / "answers.json").assign(data_confidence="high", question_confidence="3")
    with assert_bad_input("ambiguous_breakdown_column", columns=["data_confidence", "question_confidence"]):
        analyze(answers, by=["confidence"])


def test_texts_without_labels_are_refused_with_the_cause(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_text("A slow film\nA funny film\n")
    with assert_bad_input("no_labels"):
        read_texts(path, require_labels=True)


def test_later_record_may_respell_a_key():
    record = {"tokens": ["a"], "scores": [1], "prediction": "x"}
    records = [record | {"label": "x"}, record | {"Label": "y"}]
    assert [instance.label for instance in read_instances(records)[0]] == ["x", "y"]
    with assert_bad_input("duplicate_key", number=3):
        read_instances([*records, record | {"label": "x", "Label": "y"}])


def test_column_oriented_json_is_read_as_rows(tmp_path):
    frame = pd.DataFrame({"tokens": [["so", "bad"], ["fine"]], "scores": [[1, 2], [3]], "prediction": ["x", "y"]})
    frame.to_json(tmp_path / "frame.json")
    instances, _ = read_instances(tmp_path / "frame.json")
    assert [(instance.words, instance.prediction) for instance in instances] == [(["so", "bad"], "x"), (["fine"], "y")]


@pytest.mark.parametrize(("cells", "expected"), [("10", ["so", "bad"]), ("JR", ["bad", "so"])])
def test_pos_orders_tokens_only_if_it_has_integers(tmp_path, cells, expected):
    path = tmp_path / "tokens.csv"
    path.write_text(f"id,pos,token,score,prediction\n1,{cells[0]},bad,2,x\n1,{cells[1]},so,1,x\n")
    assert read_instances(path)[0][0].words == expected


def test_total_row_is_not_a_token(tmp_path):
    path = tmp_path / "tokens.csv"
    path.write_text("id,token,score,prediction\n1,so,1,x\n1,bad,2,x\n,Total,3,\n")
    with assert_bad_input("ambiguous_summary_row", number=4):
        read_instances(path)
