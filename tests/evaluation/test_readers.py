import re

import pandas as pd
import pytest

from corpus.exceptions import Location
from evaluation.readers.answers import read_answers
from evaluation.readers.normalization import normalize_answers
from evaluation.report.analysis import analyze
from tests.assertions import assert_bad_input
from tests.evaluation.factories import assert_reports_equal, get_row, make_answers
from tests.prerequisites import ROOT
from tests.studies import make_records, write_dataset

HEADER = "annotator,item,condition,prediction,guess,ease\n"


def test_read_answers_maps_reference_sheets_with_documented_mapping(reference, write_file):
    mapping = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/statistics.md").read_text(), re.DOTALL)[1]
    study = reference / "imdb-study"

    sheets = read_answers(
        sorted(study.glob("sheets/*.csv")), write_file(mapping, "columns.yaml"), study / "answers.csv"
    )

    actual, expected = analyze(sheets), analyze(read_answers(study / "answers.csv"))
    for name in ("cells", "contrasts", "agreement"):
        pd.testing.assert_frame_equal(actual.tables[name], expected.tables[name])
    assert actual.notes == ["Rows left out because they hold no answer: 320."]


def test_read_answers_normalizes_typed_table(tmp_path):
    clean = make_answers(5, 4, classes=("Good news", "Bad news"))
    typed = clean.copy()
    typed.loc[::3, "guess"] = " " + typed["guess"].str.upper().str.replace(" ", "\u00a0 ")
    typed.loc[::7, "condition"] = typed["condition"].str.title() + "."
    typed = pd.concat([typed, typed.head(2)]).rename(columns={"annotator": "Participant", "item": "Item ID"})
    path = tmp_path / "typed.csv"
    path.write_text("Our study\n\n" + typed.to_csv(sep=";", decimal=",", na_rep="NA", index=False), "utf-16")

    actual = analyze(read_answers(path))

    assert_reports_equal(actual, analyze(clean))
    assert actual.notes == ["Rows left out because they repeat another: 2."]


@pytest.mark.parametrize(
    ("row", "code", "params"),
    [
        ("B,1,a,cat,dgo,3", "unknown_guess", {"guess": "dgo", "known": "cat"}),
        ("B,1,a,cat,{0},3", "unknown_guess", {"guess": "{0}"}),
        ("B,1,a,cat,cat,8", "invalid_rating", {"ease": 8}),
        ("B,1,a,cat,cat,0", "invalid_rating", {"ease": 0}),
        ("B,1,a,cat,cat,3.5", "invalid_rating", {"ease": 3.5}),
        ("B,1,a,cat,cat,easy", "invalid_number", {}),
        (",1,a,cat,cat,3", "blank_annotator", {}),
        ("B,1,a,,cat,3", "blank_prediction", {}),
        (
            "A,1,a,cat,cat,4",
            "conflicting_answers",
            {"annotator": "A", "item": "1", "condition": "a", "other": Location("answers.csv", "row", 2)},
        ),
    ],
)
def test_analyze_rejects_invalid_row_with_location(write_file, row, code, params):
    with assert_bad_input(code, number=3, **params) as caught:
        analyze(read_answers(write_file(f"{HEADER}A,1,a,cat,cat,3\n{row}\n")))
    assert caught.value.errors[0].location.source == "answers.csv"


def test_read_answers_reads_workbook_and_rejects_ambiguous_sheets(tmp_path):
    answers, path = make_answers(2, 2), tmp_path / "answers.xlsx"
    answers.to_excel(path, index=False)
    assert_reports_equal(analyze(read_answers(path)), analyze(answers))

    with pd.ExcelWriter(path) as workbook:
        for name, annotator_rows in answers.groupby("annotator"):
            annotator_rows.to_excel(workbook, sheet_name=name, index=False)
    with assert_bad_input("ambiguous_worksheet"):
        read_answers(path)


def test_blank_guess_is_missing_and_keeps_rating(write_file):
    cells = analyze(read_answers(write_file(f"{HEADER}A,1,a,cat,cat,3\nA,2,a,cat,,5\nA,3,a,cat,NA,-\n"))).cells

    assert get_row(cells, subset="all", measure="accuracy")[["mean", "n"]].tolist() == [100, 1]
    assert get_row(cells, subset="all", measure="ease")[["mean", "n"]].tolist() == [4, 2]


def test_normalize_answers_keeps_null_like_and_numeric_classes():
    def compute_correct(predictions, guesses, **extra_columns):
        table = {"annotator": "A", "item": range(3), "condition": "a", "prediction": predictions, "guess": guesses}
        return normalize_answers(pd.DataFrame(table | extra_columns))[0]["correct"].tolist()

    assert compute_correct([0, 1, 1], [0, 0, None]) == compute_correct(["0", "1", "1"], ["0.0", "0.0", ""]) == [1, 0]
    assert compute_correct(["None", "hate", "hate"], ["none", "None", "Hate"]) == [1, 0, 1]
    assert compute_correct("hate", ["none", "hate", "hate"], label=["none", "hate", "hate"]) == [0, 1, 1]


def test_declared_class_without_items_counts_as_wrong():
    answers = make_answers(1, 2, ["none"]).assign(guess="bird")

    named, exported = analyze(answers, classes=["Bird"]), analyze(answers.assign(simulated=0, high_coverage=0))

    assert named.cells["mean"][0] == exported.cells["mean"][0] == 0
    assert exported.notes == ["Guesses of a class that no item has (bird), so wrong: 2."]


def test_analyze_notes_item_with_two_predictions(write_file):
    actual = analyze(read_answers(write_file(f"{HEADER}A,1,a,cat,cat,3\nA,1,b,dog,cat,3\n")))

    assert actual.notes == ["Items whose prediction differs between rows, such as 1: 1."]


def test_repeated_trial_counts_with_distinct_position():
    answers = make_answers(2, 2, ["none"])

    actual = analyze(pd.concat([answers, answers.assign(position=answers["position"] + 2)]))

    assert actual.cells["n"][0] == 8
    pd.testing.assert_frame_equal(actual.agreement, analyze(answers).agreement)


def test_read_answers_names_annotators_by_file_and_joins_dataset(write_file, tmp_path):
    sheets = [
        write_file(f"ID,Shown,Your guess?\nsecret-0,bars,{guess}\n", f"{name}.csv")
        for name, guess in (("Ann", "CAT"), ("Bo", "cat"))
    ]
    dataset = write_dataset(tmp_path / "pets.jsonl", make_records())

    answers = normalize_answers(read_answers(sheets, {"condition": "shown", "guess": "Your"}, dataset))[0]

    assert answers[["annotator", "correct", "data_genre"]].to_numpy().tolist() == [
        ["Ann", 1, "drama"],
        ["Bo", 1, "drama"],
    ]


@pytest.mark.parametrize(
    ("predictions", "code", "location", "params"),
    [
        ("item,prediction\n2,cat\n", "missing_prediction", Location("answers.csv", "row", 3), {"item": "3"}),
        ("item,prediction\n2,dog\n3,cat\n", "conflicting_prediction", Location("answers.csv", "row", 2), {"item": "2"}),
        ("item,prediction\n3,cat\n3,dog\n", "duplicate_prediction", Location("model.csv", "row", 3), {"item": "3"}),
        ("item,output\n3,cat\n", "missing_columns", Location("model.csv"), {"columns": ["prediction"]}),
    ],
)
def test_read_answers_rejects_mismatched_predictions(write_file, predictions, code, location, params):
    with assert_bad_input(code, **params) as caught:
        read_answers(
            write_file(f"{HEADER}A,2,a,cat,cat,3\nA,3,a,,cat,3\n"), predictions=write_file(predictions, "model.csv")
        )
    assert caught.value.errors[0].location == location


@pytest.mark.parametrize(
    ("columns", "code", "params"),
    [
        ({}, "missing_columns", {"columns": ["guess"]}),
        ({"guess": "Answer"}, "unmatched_column_source", {"column": "guess"}),
        ({"guess": "How"}, "ambiguous_header", {"prefix": "How"}),
        ({"guess": {"colum": "How"}}, "extra_forbidden", {}),
        ({"gess": "How sure"}, "missing_columns", {"columns": ["guess"]}),
    ],
)
def test_read_answers_rejects_mismatched_column_mapping(write_file, columns, code, params):
    path = write_file("annotator,item,condition,prediction,How easy,How sure\nA,1,a,cat,1,2\n")

    with assert_bad_input(code, **params):
        analyze(read_answers(path, columns))


@pytest.mark.parametrize("summary", ["Total,3,,,,8", ",Mean:,,,,4\n,SD,,,,1"])
def test_read_answers_skips_summary_rows(write_file, summary):
    path = write_file(f"{HEADER}A,1,a,cat,cat,3\nA,2,a,dog,cat,5\n{summary}\n", "answers.csv")
    assert read_answers(path)["ease"].tolist() == [3, 5]


def test_read_answers_rejects_summary_row_that_could_be_an_answer(write_file):
    mapping = {"condition": {"value": "a"}}
    with assert_bad_input("ambiguous_summary_row", number=4):
        read_answers(write_file("item,ease\n1,3\n2,5\nAverage,4\n", "answers.csv"), mapping)
    pooling = write_file("condition,annotator,item,ease\nmean,A,1,3\nmean,A,2,\n", "pooling.csv")
    assert len(read_answers(pooling)) == 2


def test_read_answers_rejects_empty_json(write_file):
    with assert_bad_input("empty_file"):
        read_answers(write_file("[]", "answers.json"))
