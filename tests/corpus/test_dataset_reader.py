import gzip
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from corpus.exceptions import BadInput
from corpus.instances import Meta
from corpus.io import json_readers
from corpus.metadata import parse_meta, read_meta, serialize_meta, write_meta
from corpus.readers import dataset_reader
from corpus.readers.dataset_reader import read_instances
from corpus.readers.plain_texts import read_texts
from corpus.readers.preview import preview_dataset
from tests.assertions import assert_bad_input

RECORDS = [
    {"id": "007", "tokens": ["[CLS]", "caf", "##é", ",", '"', "null", "[SEP]"], "scores": [0, 0.5, 0.25, -1, 1, 2, 0]}
    | {"prediction": "good", "label": "bad", "genre": "drama"},
    {"id": "b", "tokens": ["don", "'", "t", "-", "7"], "scores": [1e-05, 2, 3, 4, 5], "prediction": "bad"},
]
EXPECTED = [
    ("007", ["café", ",", '"', "null"], [0.75, -1, 1, 2], "good", "bad", {"genre": "drama"}),
    ("b", ["don", "'", "t", "-", "7"], [1e-05, 2, 3, 4, 5], "bad", None, {}),
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
WIDE = pd.DataFrame(RECORDS)
LONG = WIDE.explode(["tokens", "scores"]).rename(columns={"tokens": "Token", "scores": "Attribution"})
LONG = LONG.astype({"Attribution": float})
SPACED = WIDE.assign(
    tokens=WIDE.tokens.str.join(" "), scores=[" ".join(map(str, row)).replace(".", ",") for row in WIDE.scores]
)
WRITERS = {
    "a.jsonl": lambda path: path.write_text(LINES, "utf-8"),
    "utf16.jsonl": lambda path: path.write_text(LINES.replace("\n", "\r\n\r\n"), "utf-16", newline=""),
    "bom.jsonl": lambda path: path.write_text(LINES, "utf-8-sig"),
    "keys.jsonl": lambda path: path.write_text(LINES.replace('"scores"', '"Attributions"'), "utf-8"),
    "a.jsonl.gz": lambda path: path.write_bytes(gzip.compress(LINES.encode())),
    "lines.json": lambda path: path.write_text(LINES, "utf-8"),
    "list.json": lambda path: path.write_text(json.dumps(RECORDS, indent=2)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"version": 1, "data": RECORDS})),
    "pretty.jsonl": lambda path: path.write_text("\n".join(json.dumps(record, indent=1) for record in RECORDS)),
    "pandas.jsonl": lambda path: WIDE.to_json(path, orient="records", lines=True),
    "wide.csv": WIDE.to_csv,
    "numpy.csv": WIDE.assign(tokens=WIDE.tokens.map(np.array), scores=WIDE.scores.map(np.array)).to_csv,
    "wide.xlsx": lambda path: WIDE.to_excel(path, index=False, startrow=2),
    "spaced.csv": lambda path: SPACED.to_csv(path, sep=";", index=False),
    "long.csv.gz": LONG.to_csv,
    "long.tsv": lambda path: LONG.to_csv(path, sep="\t", index=False, quoting=3),
    "long.csv": lambda path: LONG.to_csv(path, sep=";", decimal=",", index=False),
    "long.xlsx": lambda path: LONG.to_excel(path, index=False),
    "sorted.csv": LONG.assign(position=range(12)).sort_values(["id", "Attribution"]).to_csv,
}


def summarize_instances(instances):
    return [
        (
            instance.id,
            instance.words,
            instance.scores.tolist(),
            instance.prediction,
            instance.label,
            {k: v for k, v in instance.extra.items() if v},
        )
        for instance in instances
    ]


def write_json_lines(path, *entries):
    base = {"tokens": ["a", "b"], "scores": [1, -2], "prediction": "yes"}
    path.write_text("\n".join(json.dumps(base | entry) if isinstance(entry, dict) else entry for entry in entries))
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_all_formats_give_same_instances(tmp_path, name):
    WRITERS[name](tmp_path / name)
    instances, meta = read_instances(tmp_path / name)
    assert summarize_instances(instances) == EXPECTED and meta.classes == ("bad", "good")


def test_json_array_is_streamed_and_must_be_complete(tmp_path, monkeypatch):
    monkeypatch.setattr(json_readers, "BLOCK_SIZE", 50)
    text = json.dumps(RECORDS, indent=1)
    (path := tmp_path / "a.json").write_text(text)
    assert summarize_instances(read_instances(path)[0]) == EXPECTED
    path.write_text(text[:-1])
    with pytest.raises(BadInput, match=rf"line {text.count(chr(10)) + 1}: this is not valid JSON \(it ends too early"):
        read_instances(path)


def test_record_errors_are_collected_in_line_order(tmp_path):
    entries = [
        {"id": 1},
        {"scores": [1]},
        {"scores": [1, float("nan")]},
        {"id": 1.0},
        {"prediction": None},
        '{"tokens": [',
        {"tokens": ["[CLS]", "[SEP]"]},
        {"tokens": [1, 2]},
        {"scores": [1, "high"]},
        "[1]",
        {"scores": [1e308, None]},
    ]
    causes = ["2 tokens but 1 score.", "score of 'b'", "id '1' is also in line 1", "`prediction` is missing"]
    causes += ["not valid JSON", "no words", "must be a string", "score 2: 'high'", "not a JSON object", "score of 'a'"]
    with pytest.raises(BadInput) as error:
        read_instances(write_json_lines(tmp_path / "bad.jsonl", *entries))
    for line, (problem, cause) in enumerate(zip(error.value.problems, causes, strict=True), 2):
        assert problem.startswith(f"bad.jsonl, line {line}: ") and cause in problem


@pytest.mark.parametrize(
    ("rows", "code", "number"),
    [
        ("1,a,1,x\n1,b,,x", "missing_number", 3),
        ("1,a,1,x\n1,b,2,y", "inconsistent_rows", 2),
        ("1,a,1,x\n2,b,2,x\n1,c,3,x", "duplicate_id", 4),
        ("", "no_instances", None),
    ],
)
def test_token_row_errors(tmp_path, rows, code, number):
    (tmp_path / "a.csv").write_text(f"id,token,score,prediction\n{rows}")
    with assert_bad_input(code, number=number):
        read_instances(tmp_path / "a.csv")


@pytest.mark.parametrize("rows", ["ig,a ig,b lime,a lime,b", "ig,a lime,a ig,b lime,b"])
def test_token_rows_reject_repeated_tokens(tmp_path, rows):
    (tmp_path / "a.csv").write_text(
        "id,score,prediction,method,token\n" + "".join(f"1,1,x,{r}\n" for r in rows.split())
    )
    with assert_bad_input("repeated_tokens", number=2, column="method"):
        read_instances(tmp_path / "a.csv")


def test_token_rows_reject_id_per_token(tmp_path):
    (tmp_path / "a.csv").write_text("doc_id,id,token,score,pred\n" + "".join(f"1,{n},a,1,x\n" for n in range(6)))
    with assert_bad_input("id_per_token"):
        read_instances(tmp_path / "a.csv")


def test_aliases_apply_to_later_records(tmp_path):
    first = {"tokens": ["a"], "scores": [1], "prediction": "yes"}
    _, second = read_instances([first, first | {"prediction": "no", "Gold": "yes", "attr_class": "yes"}])[0]
    assert (second.label, second.scores.tolist(), second.extra) == ("yes", [-1], {})


def test_probabilities_are_rejected_as_classes(tmp_path):
    path = write_json_lines(tmp_path / "a.jsonl", {"prediction": 0.25}, {"prediction": 0.75})
    with assert_bad_input("probabilities_as_classes"):
        read_instances(path)
    assert len(read_instances(path, Meta(classes=("0.25", "0.75")))[0]) == 2


def test_values_are_sanitized_for_storage(tmp_path):
    (instance,), _ = read_instances(
        write_json_lines(tmp_path / "a.jsonl", {"tokens": ["a\ud83d", "b"], "x": [float("inf"), "\0"]})
    )
    assert (instance.text, instance.extra) == ("a? b", {"x": [None, "\ufffd"]})


def test_classes_resolve_by_case_and_index(tmp_path):
    path = write_json_lines(
        tmp_path / "a.jsonl", {"label": "NO "}, {"prediction": "Yes", "label": -1}, {"prediction": "no"}
    )
    instances, meta = read_instances(path)
    assert [(instance.prediction, instance.label) for instance in instances] == [
        ("yes", "NO"),
        ("yes", None),
        ("NO", None),
    ]
    assert meta.classes == ("NO", "yes")
    (tmp_path / "a.meta.yaml").write_text("classes: [Yes, No]")
    instances, meta = read_instances(write_json_lines(path, {"label": 1}, {"prediction": "LABEL_1", "label": "no"}))
    assert [(instance.prediction, instance.label) for instance in instances] == [("Yes", "No"), ("No", "No")]
    with assert_bad_input("unknown_class", number=1, name="maybe", classes=("Yes", "No")):
        read_instances(write_json_lines(path, {"label": "maybe"}))


@pytest.mark.parametrize("yes", ["yes\u200b", "\ufeffyes", "y\u00ades", "yes\0\0"])
def test_classes_ignore_invisible_characters(tmp_path, yes):
    path = write_json_lines(
        tmp_path / "a.jsonl", {"label": "no"}, {"prediction": yes, "label": "\u200b"}, {"label": yes}
    )
    instances, meta = read_instances(path)
    assert [(instance.prediction, instance.label) for instance in instances] == [
        ("yes", "no"),
        ("yes", None),
        ("yes", "yes"),
    ]
    assert meta.classes == ("no", "yes")


def test_classes_ignore_decimal_suffix(tmp_path):
    (tmp_path / "a.csv").write_text("tokens,scores,prediction,label\na b,1 2,1,1.0\na b,1 2,0,\na b,1 2,1,0.0")
    assert [instance.label for instance in read_instances(tmp_path / "a.csv")[0]] == ["1", None, "0"]


def test_ambiguous_target_is_rejected(tmp_path):
    with assert_bad_input("ambiguous_target"):
        read_instances(write_json_lines(tmp_path / "a.jsonl", {"target": "no"}, {"prediction": "no", "target": "no"}))
    instances, _ = read_instances(write_json_lines(tmp_path / "a.jsonl", {"target": "yes"}, {"target": "the climate"}))
    assert [instance.extra["target"] for instance in instances] == ["yes", "the climate"]


def test_disjoint_class_names_are_rejected(tmp_path):
    with assert_bad_input("disjoint_class_names"):
        read_instances(write_json_lines(tmp_path / "a.jsonl", {"label": 1}, {"prediction": "no", "label": 0}))


def test_output_order_is_checked_only_for_indices(tmp_path):
    meta = Meta(classes=("no", "yes"))
    with assert_bad_input("wrong_output_order", accuracy=0, suggested_outputs=["yes", "no"]):
        read_instances(
            write_json_lines(
                tmp_path / "a", *[{"prediction": 0, "label": "yes"}, {"prediction": 1, "label": "no"}] * 6
            ),
            meta,
        )
    assert len(read_instances(write_json_lines(tmp_path / "a", *[{"label": "no"}] * 12), meta)[0]) == 12


def test_scores_are_negated_only_for_two_classes(tmp_path):
    entries = [{"attributed_class": "no", "label": "no"}, {"attributed_class": "YES"}]
    instances, _ = read_instances(write_json_lines(tmp_path / "a.jsonl", *entries))
    assert [instance.scores.tolist() for instance in instances] == [[-1, 2], [1, -2]]
    with assert_bad_input("attributed_class_not_predicted"):
        read_instances(write_json_lines(tmp_path / "a.jsonl", *entries, {"prediction": "maybe"}))
    with assert_bad_input("unknown_attributed_class"):
        read_instances(write_json_lines(tmp_path / "a.jsonl", {"attributed_class": "label"}))


@pytest.mark.parametrize(
    "classes",
    [
        "\n  - {name: no, synonyms: [bad, poor]}\n  - yes",
        "\n  no:\n    synonyms: bad, poor\n  yes:",
        "\n  - no: [bad, poor]\n  - name: yes",
        "[no, yes]\nsynonyms: {No: [bad, poor]}",
    ],
)
def test_read_meta_accepts_class_layouts(tmp_path, classes):
    (tmp_path / "a.b.meta.yaml").write_text(f"noun: film review\nclasses: {classes}")
    meta = read_meta(tmp_path / "a.b.jsonl.gz")
    assert (
        meta == Meta(("no", "yes"), {"no": ["bad", "poor"]}, noun="film review") == parse_meta(serialize_meta(meta), "")
    )
    write_meta(tmp_path / "c.jsonl", meta)
    assert read_meta(tmp_path / "c.jsonl") == meta


@pytest.mark.parametrize(
    ("data", "code", "number"),
    [
        ({"clases": []}, "extra_forbidden", None),
        ({"classes": "a, A"}, "duplicate_class", None),
        (["a"], "model_type", None),
    ],
)
def test_parse_meta_rejects_invalid_data(data, code, number):
    with assert_bad_input(code, number=number):
        parse_meta(data, "a.meta.yaml")


def test_token_and_instance_limits(tmp_path, monkeypatch):
    with assert_bad_input("too_many_tokens"):
        read_instances([{"tokens": ["a"] * 100_001, "scores": [0] * 100_001, "prediction": "a"}])
    monkeypatch.setattr(dataset_reader, "MAX_INSTANCES", 2)
    with assert_bad_input("too_many_instances"):
        read_instances(write_json_lines(tmp_path / "a.jsonl", {}, {}, {}))


def test_preview_reads_only_first_records(tmp_path):
    preview = preview_dataset(write_json_lines(tmp_path / "a.jsonl", *[{"Gold": "no"}] * 300, "broken"))
    assert (preview.format, preview.columns["Gold"], len(preview.instances)) == ("JSON lines", "label", 5)
    WRITERS["long.xlsx"](tmp_path / "a.xlsx")
    preview = preview_dataset(tmp_path / "a.xlsx")
    assert (preview.format, preview.columns["Attribution"]) == ("Excel, a row for each token", "scores")
    assert summarize_instances(preview.instances) == EXPECTED


@pytest.mark.integration
def test_reader_imports_no_heavy_library(tmp_path):
    code = "import sys, corpus.readers.dataset_reader as r; r.read_instances(sys.argv[1]); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code, write_json_lines(tmp_path / "a.jsonl", {})], capture_output=True, check=True
    )
    assert not {b"pandas", b"django", b"pydantic", b"python_calamine", b"arro3"} & set(result.stdout.split())


TEXTS = {
    "a.csv": 'Review,Sentiment\n"Good, really",1\nBad,0\n',
    "a.txt": "Good, really\t1\nBad  \t0\n",
    "b.csv": '1,"Good, really"\n0,Bad\n',
    "a.jsonl": '{"sentence": "Good, really", "label": 1}\n{"sentence": "Bad", "label": 0}',
}


@pytest.mark.parametrize("name", TEXTS)
def test_read_texts_formats(tmp_path, name):
    (path := tmp_path / name).write_text(TEXTS[name])
    expected = [{"id": "1", "text": "Good, really", "label": "1"}, {"id": "2", "text": "Bad", "label": "0"}]
    assert read_texts(path)[0] == preview_dataset(path).texts == expected
    with assert_bad_input("plain_texts"):
        read_instances(path)


def test_read_texts_one_per_line(tmp_path):
    texts = ['"Good", really', "Bad; slow, dull, long", "Fine"]
    (tmp_path / "a.txt").write_text("\n".join(texts))
    assert [instance["text"] for instance in read_texts(tmp_path / "a.txt")[0]] == texts


def test_read_texts_collects_errors(tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,a\n2,\n1,b")
    with pytest.raises(BadInput, match=r"row 3: there is no `text`.\n.*row 4: the id '1' is also in row 2"):
        read_texts(tmp_path / "a.csv")


@pytest.mark.parametrize("source", ["amazon_cells", "imdb", "yelp"])
def test_read_texts_reference_sentences(reference, source):
    path = reference / "sentences" / f"{source}_labelled.txt"
    rows = [line.rsplit("\t", 1) for line in path.read_bytes().decode().strip().split("\n")]
    assert len(rows) == 1000
    assert [(instance["text"], instance["label"]) for instance in read_texts(path)[0]] == [
        (a.strip(), b.strip()) for a, b in rows
    ]


@pytest.mark.parametrize("table", ["1.0,a,1,x\n1,b,2,x\n1.10,c,3,y\n", '"1,0",a,1,x\n,b,2,x\n1.10,c,3,y\n'])
def test_ids_ignore_decimal_suffix(tmp_path, table):
    (tmp_path / "a.csv").write_text("id,token,score,prediction\n" + table)
    assert [(instance.id, instance.text) for instance in read_instances(tmp_path / "a.csv")[0]] == [
        ("1", "a b"),
        ("1.10", "c"),
    ]


def test_token_rows_normalize_class_names(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("id,token,score,prediction\n1,a,1,négatif\n1,b,2,ne\u0301gatif\n1,c,3,Ｎégatif.\n", "utf-8")
    (instance,), _ = read_instances(path)
    assert (instance.text, instance.prediction) == ("a b c", "négatif")
