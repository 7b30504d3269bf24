"""Sliders, multiple-choice questions, `show_if` and `{column}`, in the study file, the API and workbooks."""

import openpyxl
import pytest

from annotation.config import StudyConfig
from annotation.offline.workbook_import import import_workbook
from annotation.offline.workbook_writer import write_workbook
from annotation.queries.answer_tables import build_answer_table, build_report_tables
from annotation.services.drafts import create_study
from annotation.services.enrollment import allocate_offline_slots
from corpus.io.validation import validate_model
from tests.annotation.task_studies import OWN_QUESTIONS, make_task_records
from tests.assertions import assert_bad_input
from tests.studies import AnnotatorClient, create_open_study, extract_record_index, load_test_dataset, make_study_source

RECORDS = make_task_records()


@pytest.fixture(autouse=True)
def dataset(db):
    return load_test_dataset(RECORDS)


@pytest.mark.parametrize(
    ("question", "code"),
    [
        ({"type": "slider", "min": 5, "max": 5}, "empty_slider_range"),
        ({"type": "scale", "max": 7}, "slider_type_required"),
        ({"type": "multiple-choice", "choices": ["a; b", "c"]}, "separator_in_choice"),
        ({"show_if": {"own": "yes"}}, "unknown_show_if_question"),
        ({"show_if": {"ease": 8}}, "impossible_show_if_value"),
        ({"show_if": {"guess": "cow"}}, "impossible_show_if_value"),
        ({"text": "Is it {prediction}?"}, "hidden_column_in_question"),
        ({"text": "Is it {Label}?"}, "hidden_column_in_question"),
        ({"text": "Is it {counterfactual}?"}, "hidden_column_in_question"),
        ({"text": "Is it {genr}?"}, "unknown_question_column"),
    ],
)
def test_invalid_question_is_rejected(question, code):
    source = make_study_source(questions={"during": [{"name": "own", "text": "Why?", **question}]})
    with assert_bad_input(code):
        create_study(validate_model(StudyConfig, source, "study.yaml"))


def test_question_text_has_item_values():
    question = {"name": "own", "text": "{genre}, {prediction}, {{genre}}, {placeholder}"}
    annotator = AnnotatorClient(create_open_study(["heatmap"], task="rating", questions={"during": [question]}).code)
    annotator.answer_steps(1)

    record = RECORDS[extract_record_index(annotator.step["html"])]
    expected = f"{record['genre']}, {record['prediction']}, {{genre}}, {{placeholder}}"
    assert annotator.step["questions"][-1]["text"] == expected


def test_api_validates_and_exports_answers():
    study = create_open_study(["none"], questions={"before": OWN_QUESTIONS})
    annotator = AnnotatorClient(study.code)
    for name, values in [
        *(("sure", {"sure": value}) for value in (None, 101, -1, 1.5, True, "1e1", [1])),
        *(("aids", {"aids": value}) for value in ([], "Text", ["Smell"], [["Text"]])),
        ("other", {"aids": ["Other"]}),
        ("other", {"aids": ["Text"], "other": "Luck"}),
    ]:
        assert list(annotator.submit_answer(**values).json()["values"]) == [name]

    annotator.submit_answer(sure="0", aids=["Other", "Text", "Other"], other="Luck")
    assert build_report_tables(study)["own_answers"]["value"].tolist() == [0, "Text; Other", "Luck"]


def fill_workbook(path, values):
    workbook = openpyxl.load_workbook(path, rich_text=True)
    for _, answer, reference in workbook["Study"].iter_rows(min_row=2):
        if reference.value:
            answer.value = values.get(reference.value.split("/", 2)[2])
    workbook.save(path)


@pytest.mark.parametrize(
    ("task", "name", "cell_value", "expected"),
    [
        ("comparison", "preference", "B, slightly", -1),
        ("counterfactual", "guess", "dog", "dog"),
        ({"name": "decision", "initial_decision": False}, "decision", "cat", "cat"),
    ],
)
def test_workbook_round_trips_answers(tmp_path, task, name, cell_value, expected):
    study = create_open_study(["heatmap", "template"], task=task, questionnaire=[], questions={"during": OWN_QUESTIONS})
    path = tmp_path / "A001.xlsx"
    write_workbook(allocate_offline_slots(study, 1)[0], path)
    values = {"consent": "I agree", name: cell_value, "sure": 0, "aids/0": "x", "aids/2": "X", "other": "Luck"}
    for overrides in ({"aids/0": "no"}, {"aids/2": None}, {"sure": 101}):
        fill_workbook(path, values | overrides)
        with assert_bad_input("invalid_answer"):
            import_workbook(study, path)

    fill_workbook(path, values)
    assert not import_workbook(study, path).has_warnings
    table = build_answer_table(study)[[name, "question_sure", "question_aids", "question_other"]]
    assert table.values.tolist() == [[expected, 0, "Text; Other", "Luck"]] * 8
