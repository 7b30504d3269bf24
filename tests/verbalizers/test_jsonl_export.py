import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tellwhy import verbalize
from tellwhy.cli.commands import verbalize as verbalize_command
from tellwhy.cli.main import main
from tests.verbalizers.factories import make_records, write_json_lines
from verbalizers import jsonl_export


@pytest.fixture
def dataset_path(tmp_path):
    return write_json_lines(tmp_path / "data.jsonl", make_records(3))


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.jsonl"


def run_verbalize_command(*arguments, answer=None):
    return CliRunner().invoke(main, ["verbalize", *map(str, arguments)], input=answer, catch_exceptions=False)


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_file_stdout_dataset_and_python_outputs_are_equal(tellwhy, dataset_path, output_path):
    options = ["--method", "rationale", "--option", "k=1"]
    expected = [
        {
            "id": id,
            "method": "rationale",
            "text": "“gem”",
            "quotes": ["gem"],
            "coverage": 0.75,
            "details": {"positions": [1]},
        }
        for id in ("r0", "r1", "r2")
    ]
    assert verbalize(dataset_path, "rationale", k=1) == verbalize(make_records(3), "rationale", k=1) == expected
    assert parse_json_lines(run_verbalize_command(dataset_path, *options).stdout) == expected

    tellwhy("verbalize", dataset_path, *options, "--out", output_path)
    assert not (tellwhy.directory / "home").exists()
    assert parse_json_lines(output_path.read_text("utf-8")) == expected
    assert json.loads(output_path.with_name("out.options.json").read_text()) == {
        "method": "rationale",
        "options": {"k": 1},
    }

    output_path.unlink()
    tellwhy("load", dataset_path, "--name", "reviews")
    assert "3 explanations stored" in tellwhy("verbalize", "--dataset", "reviews", *options).stderr
    tellwhy("verbalize", "--dataset", "reviews", *options, "--out", output_path)
    assert parse_json_lines(output_path.read_text("utf-8")) == expected


def test_heatmap_record_includes_words():
    (record,) = verbalize([{"tokens": ["un", "##fun", "!"], "scores": [1, 1, -1], "prediction": "x"}], "heatmap")
    assert (record["words"], record["shading"]) == (["unfun", "!"], [1, -0.5])


def test_late_class_is_excluded_from_earlier_sentences(dataset_path, output_path, monkeypatch):
    monkeypatch.setattr("corpus.readers.dataset_reader.BATCH_INSTANCES", 10)
    monkeypatch.setattr(jsonl_export, "MAX_BATCH_INSTANCES", 10)
    write_json_lines(
        dataset_path, [*make_records(40), {"id": "last", "tokens": ["a"], "scores": [1], "prediction": "word"}]
    )
    run_verbalize_command(dataset_path, "--out", output_path)
    records = parse_json_lines(output_path.read_text("utf-8"))
    assert records == verbalize(dataset_path)
    assert not any("word" in line["text"] for line in records)


def test_invalid_input_keeps_existing_output(dataset_path, output_path):
    output_path.write_text("old")
    write_json_lines(dataset_path, [*make_records(3), {"tokens": ["a"], "scores": [], "prediction": "x"}])
    result = run_verbalize_command(dataset_path, "--out", output_path)
    assert result.exit_code == 1 and "line 4" in result.stderr
    assert output_path.read_text() == "old"
    assert {path.name for path in output_path.parent.iterdir()} == {"data.jsonl", "out.jsonl"}
    assert run_verbalize_command(dataset_path).stdout == ""


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--dataset", "reviews"], "either FILE or --dataset"),
        (["--option", "k"], "not KEY=VALUE"),
        (["--option", "model=a", "--model", "b"], "model is given twice"),
        (["--model", "b"], "no option 'model'"),
        (["--out", "data.jsonl"], "is also an input"),
        (["--out", "out.xlsx"], "JSON lines"),
        (["--out", "nowhere/out.jsonl"], "no directory"),
    ],
)
def test_verbalize_command_rejects_invalid_arguments(dataset_path, arguments, expected_message, monkeypatch):
    monkeypatch.chdir(dataset_path.parent)
    result = run_verbalize_command(dataset_path, *arguments)
    assert result.exit_code != 0 and expected_message in result.stderr


def test_failed_explanation_is_reported_and_others_are_written(dataset_path, output_path, requested_ids):
    result = run_verbalize_command(dataset_path, "--method", "paid", "--option", "fail_id=r1", "--out", output_path)
    assert result.exit_code == 1
    assert result.stderr.startswith("3 requests\n") and "Instance r1: Refused." in result.stderr
    records = [(line["text"], line.get("error")) for line in parse_json_lines(output_path.read_text())]
    assert records == [("r0", None), ("", "Refused."), ("r2", None)]


@pytest.mark.parametrize(("flags", "answer", "request_count"), [([], "n\n", 0), ([], "y\n", 3), (["--yes"], "", 3)])
def test_terminal_requires_confirmation_before_paid_requests(
    dataset_path, output_path, requested_ids, monkeypatch, flags, answer, request_count
):
    monkeypatch.setattr(verbalize_command, "sys", SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True)))
    run_verbalize_command(dataset_path, "--method", "paid", "--out", output_path, *flags, answer=answer)
    assert (len(requested_ids), output_path.exists()) == (request_count, bool(request_count))
