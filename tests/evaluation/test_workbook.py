import json
import subprocess

import openpyxl
import pandas as pd
import pytest

from evaluation.exporters.registry import write_report
from evaluation.readers.answers import read_answers
from evaluation.report.analysis import analyze
from tests.evaluation.factories import assert_reports_equal, make_answers
from tests.prerequisites import require_program

pytestmark = pytest.mark.integration


@pytest.fixture
def round_trip_workbook(tmp_path):
    def round_trip_workbook(report):
        write_report(report, tmp_path / "report.xlsx")
        return openpyxl.load_workbook(tmp_path / "report.xlsx")

    return round_trip_workbook


def read_summary_table(sheet):
    """The summary's figures by subset, measure and condition."""
    rows = list(sheet.values)
    header_index = next(number for number, row in enumerate(rows) if row[1] == "Subset")
    measures = pd.Series(rows[header_index - 1]).ffill().str.split().str[0]
    return {
        (row[1], measure, condition): value
        for row in rows[header_index + 1 : header_index + 5]
        for measure, condition, value in list(zip(measures, rows[header_index], row, strict=True))[2:]
    }


def test_summary_sheet_matches_reference_table(reference, round_trip_workbook):
    study = reference / "imdb-study"
    summary = read_summary_table(round_trip_workbook(analyze(read_answers(study / "answers.csv")))["Summary"])

    measures = {"accuracy": "Simulation", "helpfulness": "Helpfulness", "ease": "Ease"}
    for cell in json.loads((study / "expected.json").read_text())["cells"]:
        key = cell["subset"].replace("-", " ").capitalize(), measures[cell["measure"]], cell["condition"]
        assert summary[key] == pytest.approx(cell["mean"], abs=1e-4)
    assert summary["All", "Agreement", "Fleiss' κ"] == pytest.approx(0.762, abs=1e-3)


def test_every_sheet_is_marked_frozen_and_documented(round_trip_workbook):
    answers = make_answers().assign(simulated=True, excluded=lambda table: table["annotator"] == "A0")
    statements = pd.DataFrame({"annotator": ["A1", "A2"], "condition": "heatmap", "question": "q", "value": [2, 5]})
    report = analyze(answers, questionnaire=statements)
    report.views["Words: a/b"] = pd.DataFrame({"word": ["=x"], "weight": [0.5]})
    book = round_trip_workbook(report)

    assert {sheet["A1"].value for sheet in book} == {"Simulated answers: they say nothing about people."}
    assert [sheet.title for sheet in book if not sheet.freeze_panes] == ["Charts"]
    assert list(book["Questionnaire"].values)[1:] == [("statement", "heatmap"), ("q", 3.5)]
    assert list(book["Words a b"].values)[1:] == [("word", "weight"), ("=x", 0.5)]
    assert book["Answers"].max_row == len(answers) + 2
    explained = {(sheet, column) for sheet, column, meaning in book["Columns"].values if meaning}
    for name in {*book.sheetnames, "Means with excluded"} - {"Summary", "Charts", "Columns", "Words a b"}:
        assert {(name, cell.value) for cell in book[name][2]} <= explained


def test_native_charts_reference_means_and_intervals(round_trip_workbook):
    report = analyze(make_answers())
    sheet = round_trip_workbook(report)["Charts"]

    def read_range(source):
        return [cell.value for (cell,) in sheet[source.numRef.f.partition("!")[2]]]

    assert len(sheet._charts) == 5
    series, expected = sheet._charts[0].series[0], report.cells.query("subset == 'all' and measure == 'accuracy'")
    assert read_range(series.val) == pytest.approx(list(expected["mean"]))
    assert read_range(series.errBars.plus) == pytest.approx(list(expected["high"] - expected["mean"]))
    assert read_range(series.errBars.minus) == pytest.approx(list(expected["mean"] - expected["low"]))


def test_user_text_is_never_formula_or_error(round_trip_workbook):
    answers = make_answers(2, 4, ["=1+1", "#N/A", "Charts!A1"], ["@a", "-b"]).assign(dataset="=A1", text="bell\x07")
    book = round_trip_workbook(analyze(answers.assign(**{"=heading": "=2"}), facts={"name": "=name"}))

    assert {cell.data_type for sheet in book for row in sheet.rows for cell in row} == {"s", "n", "b"}
    assert ("All", "Simulation", "=1+1") in read_summary_table(book["Summary"])


def test_answers_sheet_reproduces_report(tmp_path):
    report = analyze(make_answers())
    write_report(report, tmp_path / "report.xlsx")
    assert_reports_equal(analyze(read_answers(tmp_path / "report.xlsx")), report)


@pytest.mark.integration
def test_libreoffice_displays_summary_values(tmp_path):
    report = analyze(make_answers(2, 4))
    write_report(report, tmp_path / "report.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [require_program("soffice"), profile, "--headless", "--convert-to", "csv", "report.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    row = pd.read_csv(tmp_path / "report.csv", header=None, encoding_errors="replace").set_index(1).loc["All"]
    accuracy = report.cells.query("subset == 'all' and measure == 'accuracy'")["mean"]
    assert list(row[[2, 3, 4]].astype(float)) == pytest.approx(list(accuracy), abs=0.005)
