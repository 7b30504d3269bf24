"""The study form shows only the fields that apply to its task and design."""

import pytest

from annotation.models import Study
from annotation.simulation.runner import simulate_study
from annotation.task_types.registry import BUILT_IN_TASK_TYPES
from evaluation.exporters.summary_table import build_summary_table
from evaluation.report.findings import format_findings
from evaluation.services import get_study_report
from tests.console.clients import FormFieldParser, build_upload
from tests.studies import create_draft_study, load_test_dataset, make_records, make_study_source, parse_study_file

TEACHING_PATHS = {"pretest", "retest", "datasets.0.teaching"}
RATING_PATHS = {"helpfulness", "ease"}


def get_nodes(page):
    return {node.path: node for section in page.context["sections"] for node in section.iter_nodes()}


def open_form(client, **changes):
    load_test_dataset()
    return client.submit_form(client.get("/studies/new"), **changes)


@pytest.mark.parametrize(
    ("task", "design", "hidden_paths"),
    [
        ("simulation", "latin-square", {"task.initial_decision", "task.question", *TEACHING_PATHS}),
        ("simulation", "learn-then-test", {"task.initial_decision", "task.question", "task.feedback"}),
        ("decision", "between", {"guess", *RATING_PATHS, *TEACHING_PATHS}),
        (
            "comparison",
            "within",
            {"task.initial_decision", "task.feedback", "ratings", "guess", "bonus", *RATING_PATHS, *TEACHING_PATHS},
        ),
    ],
)
def test_form_hides_inapplicable_fields(researcher, task, design, hidden_paths):
    page = open_form(researcher, design=design, **{"task.name": task})
    assert {path for path, node in get_nodes(page).items() if node.is_hidden} == hidden_paths


def test_form_offers_task_choices_and_wording(researcher):
    page = open_form(researcher, ratings='["helpfulness"]', **{"task.name": "decision"})
    nodes = get_nodes(page)
    assert list(nodes["design"].choices) == ["latin-square", "between"]
    assert not any("label" in value for value in nodes["datasets.0.conditions.0.show"].choices)
    assert nodes["helpfulness.text"].placeholder == "How much did the explanation help you decide?"
    assert all(task.summary.picture in page.text for task in BUILT_IN_TASK_TYPES.values())


def test_inapplicable_value_stays_visible(researcher):
    load_test_dataset()
    source = "{name: s, task: decision, ease: {low: Hard}, datasets: [{name: pets, conditions: [heatmap]}]}"
    page = researcher.press_button("/studies/new", {"file": build_upload("study.yaml", source)})
    ease_node = get_nodes(page)["ease"]
    assert not ease_node.is_hidden and ease_node.note in page.text
    assert parse_study_file(researcher.submit_form(page, download="").text) == parse_study_file(source)


def test_task_change_replaces_only_default_conditions(researcher):
    page = open_form(researcher, **{"task.name": "rating"})
    researcher.submit_form(page, save="")
    assert Study.objects.get().get_dataset_shapes()[0].conditions == ("heatmap", "rationale", "template")
    edited = researcher.submit_form(page, **{"task.name": "decision", "datasets.0.conditions.1.method": "bars"})
    assert FormFieldParser(edited.text).values["datasets.0.conditions.0.method"] == "heatmap"


@pytest.mark.parametrize(
    ("changes", "item_count"),
    [
        ({"task.show": '["confidence"]'}, 6),
        ({"datasets.0.sample.where": "{genre: drama}"}, 3),
        ({"datasets.0.sample.where": "{genre: drama}", "task.show": '["confidence"]'}, 2),
    ],
)
def test_size_counts_only_eligible_instances(researcher, changes, item_count):
    load_test_dataset(
        record | ({"confidence": 0.7} if index < 6 else {}) for index, record in enumerate(make_records())
    )
    page = researcher.submit_form(researcher.get("/studies/new"), size="", **changes)
    assert page.context["size"].items == item_count


@pytest.mark.parametrize(("extra", "reason"), [({}, "tellwhy explain"), ({"confidence": 85}, "from 0 to 1")])
def test_form_says_why_required_field_is_missing(researcher, extra, reason):
    load_test_dataset(record | extra for record in make_records())
    form, changes = researcher.get("/studies/new"), {"task.show": '["confidence"]'}
    assert reason in researcher.submit_form(form, size="", **changes).context["size_error"]
    source = make_study_source(task={"show": ["confidence"]})
    assert reason in researcher.call_api("post", "studies", source).text and not Study.objects.exists()


def test_results_quote_own_question_and_split_wide_table(db):
    question = {"name": "sure", "text": "How sure are you?", "type": "slider"}
    study = create_draft_study(task="decision", questions={"during": [question]})
    simulate_study(study)
    report = get_study_report(study)
    summary = build_summary_table(report)
    assert "answer to “How sure are you?”" in format_findings(report).replace("\n", " ")
    assert len(summary.parts[0].column_groups) == 4
    assert [column for part in summary.parts for column in part.columns] == summary.columns
