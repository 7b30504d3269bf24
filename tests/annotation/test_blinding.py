"""Changing what a screen hides changes nothing that is sent before the answer."""

import random
from copy import deepcopy

import pytest

from annotation.services.lifecycle import change_state
from corpus.instances import Meta
from corpus.readers.dataset_reader import make_instance
from tests.annotation.task_studies import OWN_QUESTIONS, make_task_records
from tests.assertions import assert_bad_input
from tests.studies import AnnotatorClient, create_draft_study, create_open_study, load_test_dataset
from verbalizers.audit.checks import build_audited_explanation
from verbalizers.masking.replacement import mask_classes
from verbalizers.services import save_explanations

pytestmark = pytest.mark.django_db

CONDITIONS = ["heatmap", "template"]
SAMPLE = {"equal_labels": False}


def scramble_fields(records, fields, rng):
    records = deepcopy(records)
    for record in records:
        for field in fields:
            if field == "confidence":
                record[field] = rng.random()
            elif field == "counterfactual":
                record[field]["prediction"] = rng.choice(["cat", "dog"])
            else:
                record[field] = rng.choice(["cat", "dog"])
    return records


def record_steps(name, records, task):
    load_test_dataset(records, name)
    settings = {"task": task, "attention_checks": 1, "questions": {"during": OWN_QUESTIONS}}
    study = create_open_study(CONDITIONS, {"name": name, "sample": SAMPLE}, name=name, **settings)
    return AnnotatorClient(study.code).answer_steps()


@pytest.mark.parametrize(
    ("task", "hidden_fields"),
    [
        ("simulation", ["prediction", "label", "confidence", "counterfactual"]),
        ({"show": ["label", "confidence"]}, ["prediction", "counterfactual"]),
        ("decision", ["label", "confidence", "counterfactual"]),
        ({"name": "decision", "show": []}, ["prediction", "label", "confidence", "counterfactual"]),
        ("rating", ["label", "confidence", "counterfactual"]),
        ("comparison", ["label", "confidence", "counterfactual"]),
        ("counterfactual", ["label", "confidence", "counterfactual"]),
    ],
)
def test_hidden_fields_change_no_step(task, hidden_fields):
    records, rng = make_task_records(), random.Random(str(task))
    expected = record_steps("original", records, task)

    for attempt in range(2):
        assert record_steps(f"scrambled{attempt}", scramble_fields(records, hidden_fields, rng), task) == expected


def test_advice_changes_no_step_before_the_initial_decision():
    records, task = make_task_records(), {"name": "decision", "show": ["prediction", "confidence"]}
    scrambled = scramble_fields(records, ["prediction", "confidence"], random.Random(1))
    for record in scrambled:
        record["scores"].reverse()

    pairs = zip(record_steps("original", records, task), record_steps("scrambled", scrambled, task), strict=True)

    changed = [
        step["questions"][0]["name"] for step, other in pairs if step != other and step["kind"] != "questionnaire"
    ]
    assert changed == ["decision"] * 8


def import_explanations(is_masked):
    dataset = load_test_dataset(make_task_records())
    explanation_set = dataset.explanation_sets.create(method="imported", options={"name": "theirs"})
    explanations = {
        stored.pk: build_audited_explanation("Clearly a dog", stored.instance, dataset.meta, is_masked)[0]
        for stored in dataset.instances.all()
    }
    save_explanations(explanation_set, explanations)


@pytest.mark.parametrize(
    ("settings", "is_masked"),
    [
        ({"task": "simulation"}, True),
        ({"task": {"name": "decision", "show": [], "feedback": "label"}}, True),
        ({"task": {"name": "rating", "show": ["confidence"]}}, True),
        ({"task": "decision"}, False),
        ({"task": "rating"}, False),
        ({"task": "comparison"}, False),
        ({"task": "counterfactual"}, False),
        ({"design": "learn-then-test", "dataset": {"teaching": 2}}, False),
    ],
)
def test_explanation_is_masked_where_prediction_is_hidden(settings, is_masked):
    import_explanations(is_masked=True)
    study = create_open_study(["theirs", "heatmap"], **settings)

    html = "".join(study.screens.values_list("html", flat=True))
    assert ("{placeholder}" in html, "Clearly a dog" in html) == (is_masked, not is_masked)


def test_leak_blocks_only_condition_that_hides_prediction():
    import_explanations(is_masked=False)
    change_state(create_draft_study(["theirs"], task="decision"), "open")

    study = create_draft_study(["theirs", {"name": "bare", "method": "theirs", "show": []}], name="b", task="decision")
    with assert_bad_input("invalid_explanations", count=8):
        change_state(study, "open")


def test_masking_hides_every_own_choice():
    instance = make_instance(make_task_records()[0] | {"choices": ["cat", "tiger"], "counterfactual": None})

    assert mask_classes("No tiger, so a cat", instance, Meta()) == "No {placeholder}, so a {placeholder}"
