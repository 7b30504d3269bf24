"""Ambiguous answers tables, which must be either read correctly or rejected."""

import re

import pandas as pd
import pytest

from evaluation.readers.answers import read_answers
from evaluation.readers.normalization import normalize_answers
from evaluation.report.analysis import analyze
from tests.assertions import assert_bad_input
from tests.evaluation.factories import get_row, make_answers

PREDICTIONS = "item,prediction,label\n1,cat,cat\n2,dog,cat\n3,cat,dog\n"


def make_export(seed=1):
    """With the columns and the annotators' names of a study's export."""
    answers = make_answers(2, 4, ["none", "heatmap"], seed=seed)
    names = answers["annotator"].map({"A0": "A001", "A1": "A002"})
    return answers.assign(annotator=names, high_coverage=False, words=5, excluded="", simulated=False)


def make_single_annotator_table(predictions, guesses, **extra_columns):
    items = range(len(predictions))
    return pd.DataFrame(
        {"annotator": "A", "item": items, "condition": "a", "prediction": predictions, "guess": guesses} | extra_columns
    )


@pytest.mark.parametrize("header", ["Label", "Prediction", "Annotator"])
def test_header_mapped_to_guess_loses_other_meaning(write_file, header):
    sheet = write_file(f"ID,Condition,{header}\n1,a,cat\n2,a,dog\n3,a,dog\n")

    cells = analyze(read_answers(sheet, {"guess": header}, write_file(PREDICTIONS, "model.csv"))).cells

    assert get_row(cells, subset="all")[["mean", "n"]].tolist() == [pytest.approx(200 / 3), 3]
    assert get_row(cells, subset="model-wrong")[["mean", "n"]].tolist() == [50, 2]


def test_unmapped_headers_keep_their_meaning(write_file):
    sheet = write_file("Text,Explanation,Prediction,Label,Gold\nA purr,It purrs.,cat,dog,bird\n")
    columns = {"item": "Text", "guess": "Label", "condition": {"column": "Explanation", "otherwise": "template"}}

    (row,) = read_answers(sheet, columns)[["item", "text", "explanation", "guess", "label"]].to_numpy().tolist()

    assert row == ["A purr", "A purr", "It purrs.", "dog", "bird"]


def test_label_may_be_missing_but_must_match_predictions(write_file):
    rows, model = (
        "annotator,item,condition,guess,label\nA,1,a,cat,Cat\nA,2,a,cat,",
        write_file(PREDICTIONS, "model.csv"),
    )

    assert read_answers(write_file(rows + "NA"), predictions=model)["label"].tolist() == ["Cat", "cat"]
    with assert_bad_input("conflicting_label", number=3, item="2"):
        read_answers(write_file(rows + "dog"), predictions=model)


@pytest.mark.parametrize("cat", ["cat\u200b", "\ufeffcat", "c\u00adat", "\u200ecat", "cat\0\0"])
@pytest.mark.parametrize("column", ["condition", "prediction", "label", "guess"])
def test_invisible_characters_are_ignored_in_names(write_file, column, cat):
    answers = make_single_annotator_table(["cat"] * 3, "cat", label="cat", condition="cat")
    answers.loc[1, column] = cat

    normalized, _ = normalize_answers(read_answers(write_file(answers.to_csv(index=False))))

    assert normalized[column].tolist() == ["cat"] * 3
    assert normalized["correct"].tolist() == [1, 1, 1]


def test_invisible_only_cell_is_blank():
    normalized, _ = normalize_answers(
        make_single_annotator_table(["cat"] * 3, ["cat", "\u200b", "cat"], label=["cat", "cat", "\u200b \ufeff"])
    )

    assert normalized[["label", "correct"]].to_numpy().tolist() == [["cat", 1], ["", 1]]


@pytest.mark.parametrize("word", ["NA", "#N/A", "NaN", "null", "None"])
def test_null_prediction_is_rejected(write_file, word):
    answers = make_single_annotator_table(["cat", word], "cat")
    sheet = write_file(answers.drop(columns="prediction").to_csv(index=False))
    joined = read_answers(sheet, predictions=write_file(answers.to_csv(index=False), "model.csv"))

    for variant in (answers, joined):
        with assert_bad_input("null_prediction", prediction=word):
            normalize_answers(variant)
    assert normalize_answers(answers, [word])[0]["correct"].tolist() == [1, 0]


def test_null_guess_is_dropped_and_formula_error_is_rejected():
    answers, notes = normalize_answers(make_single_annotator_table(["cat", "NA"], ["cat", "NA"]))

    assert (answers["correct"].tolist(), notes) == ([1], ["Rows left out because they hold no answer: 1."])
    with assert_bad_input("formula_error", number=1, label="#REF!"):
        normalize_answers(make_single_annotator_table(["cat", "cat"], "cat", label=["cat", "#REF!"]))


@pytest.mark.parametrize("labels", [[0, 1], ["LABEL_0", "LABEL_1"], ["neg", "pos"] * 3])
def test_label_encoding_must_match_predictions(labels):
    names = ["negative", "positive"] * (len(labels) // 2)

    with assert_bad_input("label_encoding_mismatch", predictions="negative, positive"):
        normalize_answers(make_single_annotator_table(names, names, label=labels))


def test_all_predictions_may_be_wrong():
    answers = make_single_annotator_table(["spam"] * 6, ["spam"] * 3 + ["ham"] * 3, label="ham")

    assert get_row(analyze(answers).cells, subset="model-wrong")[["mean", "n"]].tolist() == pytest.approx([50, 6])
    assert normalize_answers(answers.assign(guess="spam"), ["ham"])[0]["correct"].sum() == 6


@pytest.mark.parametrize("second", [make_export(seed=2), make_export().assign(guess="cat")], ids=["seed", "same-seed"])
def test_pooling_studies_requires_distinct_annotators(write_file, second):
    first = write_file(make_export().to_csv(index=False), "first.csv")
    renamed = second.assign(annotator="wave2-" + second["annotator"])

    with assert_bad_input("multiple_studies", annotator="A001") as caught:
        normalize_answers(read_answers([first, write_file(second.to_csv(index=False), "second.csv")]))
    assert caught.value.errors[0].location.source == "second.csv"
    pooled, _ = normalize_answers(read_answers([first, write_file(renamed.to_csv(index=False), "second.csv")]))
    assert pooled["annotator"].value_counts().tolist() == [8, 8, 8, 8]


def test_parts_and_copies_of_export_are_one_study(write_file):
    parts = [write_file(rows.to_csv(index=False), f"{name}.csv") for name, rows in make_export().groupby("condition")]

    answers, notes = normalize_answers(read_answers([*parts, write_file(make_export().to_csv(index=False))]))

    assert answers["annotator"].value_counts().to_dict() == {"A001": 8, "A002": 8}
    assert notes == ["Rows left out because they repeat another: 16."]


@pytest.mark.parametrize("columns", [None, {"annotator": {"file": r"Anno(\d+)"}}])
def test_same_filename_in_two_directories_requires_path_mapping(write_file, columns):
    header = "item,condition,prediction,guess\n"
    sheets = [
        write_file(f"{header}{item},a,cat,cat\n", f"{site}/Anno1.csv") for item, site in enumerate(["rome", "oslo"])
    ]

    with assert_bad_input("ambiguous_annotator") as caught:
        read_answers(sheets, columns)

    two, one = ({"annotator": {"path": path}} for path in re.findall(r"path: '(.*?)'", str(caught.value)))
    assert read_answers(sheets, two)["annotator"].tolist() == ["rome/Anno1", "oslo/Anno1"]
    assert read_answers(sheets, one)["annotator"].tolist() == ["Anno1", "Anno1"]


@pytest.mark.parametrize("excluded", ["NA", ""])
def test_export_resaved_by_r_gains_no_class(write_file, excluded):
    answers = make_export()
    answers["data_genre"] = answers["item"].map({"000": "drama", "001": "farce"}).fillna("")
    answers["label"] = answers["label"].mask(answers["item"] == "000", "")
    saved = answers.replace("", "NA").assign(excluded=excluded).to_csv(index=False, na_rep="NA")

    report = analyze(read_answers(write_file(saved)))

    pd.testing.assert_frame_equal(report.cells, analyze(answers).cells)
    assert get_row(report.cells, subset="model-wrong", condition="none", measure="accuracy")["n"] == 2
    assert report.notes == ["Labels and guesses of NA are blank, unless named with --class."]


def test_study_may_use_na_as_value():
    answers = make_export().assign(data_region="NA")
    with_class, only_true = answers.replace("dog", "NA"), answers.assign(label="NA")

    assert normalize_answers(with_class)[0]["correct"].equals(normalize_answers(answers)[0]["correct"])
    assert set(normalize_answers(with_class)[0]["data_region"]) == {"NA"}
    assert set(analyze(only_true, facts={"design": "within"}).answers["label"]) == {"NA"}


@pytest.mark.parametrize(("films", "news", "predicted_ids"), [("1", "1", ["1"]), ("1", "2", ["1", "2", "3"])])
def test_predictions_without_dataset_reject_ambiguous_ids(write_file, films, news, predicted_ids):
    sheet = write_file(f"annotator,dataset,item,condition,guess\nA,films,{films},a,good\nA,news,{news},a,good\n")
    unnamed = write_file("item,prediction\n" + "".join(f"{item},good\n" for item in predicted_ids), "films.csv")
    named = write_file(f"dataset,item,prediction\nFilms,{films},good\nnews,{news},bad\n", "both.csv")

    with assert_bad_input("ambiguous_item_ids", datasets=["films", "news"]):
        read_answers(sheet, predictions=unnamed)
    assert read_answers(sheet, predictions=named)["prediction"].tolist() == ["good", "bad"]


def test_predictions_without_dataset_accept_prefixed_ids(write_file):
    sheet = write_file("annotator,dataset,item,condition,guess\nA,films,film-1,a,good\nA,news,news-1,a,good\n")
    model = write_file("item,prediction\nfilm-1,good\nfilm-2,good\nnews-1,bad\n", "model.csv")

    assert read_answers(sheet, predictions=model)["prediction"].tolist() == ["good", "bad"]


def test_float_ids_match_integer_ids(write_file):
    header = "annotator,item,condition,guess,label\n"
    sheets = [write_file(f"{header}7,1,a,cat,cat\n", "a.csv"), write_file(f"{header}7.0,2.0,a,cat,cat\n", "b.csv")]

    answers, _ = normalize_answers(read_answers(sheets, predictions=write_file(PREDICTIONS, "model.csv")))

    assert answers[["annotator", "item", "prediction", "label"]].to_numpy().tolist() == [
        ["7", "1", "cat", "cat"],
        ["7", "2", "dog", "cat"],
    ]


def test_condition_name_all_is_reserved():
    with assert_bad_input("reserved_condition_name"):
        analyze(make_answers(2, 2, ["all", "none"]))


def test_duplicate_questionnaire_row_counts_once():
    questionnaire = pd.DataFrame({"annotator": list("ABB"), "condition": "a", "question": "clear", "value": [5, 2, 2]})

    report = analyze(make_single_annotator_table(["cat"], "cat"), questionnaire=questionnaire)

    assert report.questionnaire[["mean", "n"]].to_numpy().tolist() == [[3.5, 2]]
    assert report.notes == ["Rows of the questionnaire left out because they repeat another: 1."]
    with assert_bad_input("conflicting_answers", number=2):
        analyze(make_single_annotator_table(["cat"], "cat"), questionnaire=questionnaire.assign(value=[5, 2, 3]))
