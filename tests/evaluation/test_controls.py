"""A condition is a control by its method, whatever its name."""

import pytest

from annotation.queries.answer_tables import build_answer_table
from annotation.simulation.runner import simulate_copy
from evaluation.power.design import PowerDesign
from evaluation.power.sample_size import compute_design_power
from evaluation.readers.answers import read_answers
from evaluation.report.analysis import analyze
from evaluation.report.findings import build_findings, format_findings
from evaluation.services import export_study, get_study_report
from tests.evaluation.factories import get_row, make_answers
from tests.studies import create_open_study, load_test_dataset, make_records, write_study_file


def test_renamed_control_gives_the_same_findings():
    answers = make_answers()
    renamed = answers.assign(explanation_method=answers["condition"]).replace({"condition": {"none": "text"}})

    assert format_findings(analyze(renamed)) == format_findings(analyze(answers))
    assert "Without one it was" in build_findings(analyze(renamed))[0].text


def test_renamed_control_gives_the_same_power(tmp_path):
    def compute_needed_size(control):
        path = write_study_file(tmp_path / "study.yaml", [control, "heatmap", "template"], {"sample": {"size": 30}})
        return compute_design_power(PowerDesign.from_file(path), 1.2, measure="helpfulness").needed

    assert compute_needed_size({"name": "text", "method": "none"}) == compute_needed_size("none")


@pytest.mark.django_db
def test_export_keeps_methods_and_own_measures(tmp_path):
    conditions = [{"name": "none", "method": "heatmap"}, {"name": "text", "method": "none"}]
    questions = [
        {"name": "Sure", "text": "How sure are you?", "type": "scale"},
        {"name": "trust", "text": "Do you trust it?", "type": "choice", "choices": ["Yes", "No"]},
    ]
    study = simulate_copy(create_open_study(conditions, annotators_per_item=3, questions={"during": questions}))
    export_study(study, tmp_path / "answers.csv")

    stored, exported = get_study_report(study), analyze(read_answers(tmp_path / "answers.csv"))

    assert exported.cells.equals(stored.cells)
    assert exported.controls == stored.controls == {"pets": {"text"}}
    assert get_row(exported.contrasts, subset="all", measure="question_sure")[["a", "b"]].tolist() == ["none", "text"]
    assert get_row(exported.cells, subset="all", measure="question_trust", condition="none")["n"] == 24
    assert set(build_answer_table(study)["task"]) == {"simulation"}


@pytest.mark.django_db
def test_questionnaire_separates_methods_that_share_a_name():
    load_test_dataset()
    load_test_dataset(list(make_records(10)), name="more")
    datasets = [
        {"name": name, "conditions": [{"name": "shown", "method": method}]}
        for name, method in {"pets": "heatmap", "more": "template"}.items()
    ]
    study = simulate_copy(create_open_study(datasets=datasets, annotators_per_item=2))

    rows = get_study_report(study).questionnaire.query("question == 'concise'")

    assert rows[["condition", "n"]].values.tolist() == [["shown (heatmap)", 2], ["shown (template)", 2]]
