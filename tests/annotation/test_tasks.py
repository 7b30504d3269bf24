"""What each task shows, asks and stores."""

import random
from collections import Counter

import pytest
from django.test import Client

from annotation.config import DatasetShape, StudyConfig
from annotation.design.assignment import assign_trials
from annotation.design.sides import choose_swapped_trials
from annotation.design.size_estimation import estimate_study_size
from annotation.queries.answer_tables import build_answer_table
from annotation.queries.metadata import get_study_metadata
from annotation.screens.previews import render_item_previews
from annotation.services.drafts import update_draft
from annotation.services.enrollment import allocate_offline_slots
from annotation.services.lifecycle import change_state
from annotation.simulation.runner import simulate_copy
from annotation.task_types.edits import render_edits
from corpus.io.validation import validate_model
from tests.annotation.task_studies import OWN_QUESTIONS, TASK_NAMES, get_question_names, make_task_records, strip_tags
from tests.assertions import assert_bad_input
from tests.studies import (
    AnnotatorClient,
    build_annotator_table,
    create_draft_study,
    create_open_study,
    extract_record_index,
    load_test_dataset,
    make_study_source,
)

RECORDS = make_task_records()
UNASSISTED = {"name": "alone", "method": "none", "show": []}
LEARN_THEN_TEST = {"design": "learn-then-test", "dataset": {"teaching": 2}}


@pytest.fixture
def dataset(db):
    return load_test_dataset(RECORDS)


def parse_config(conditions=("heatmap", "template"), **settings):
    return validate_model(StudyConfig, make_study_source(conditions, **settings), "study.yaml")


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"task": "ranking"}, "unknown_task"),
        ({"task": {"name": "rating", "initial_decision": True}}, "unknown_task_option"),
        ({"task": {"show": ["prediction"]}}, "answer_shown"),
        ({"task": "decision", "conditions": [{"method": "none", "show": "label"}]}, "answer_shown"),
        ({"task": "decision", "design": "within"}, "design_not_supported"),
        ({"task": "rating", **LEARN_THEN_TEST}, "design_not_supported"),
        ({"task": "rating", "guess": "Which?"}, "guess_not_asked"),
        ({"task": "rating", "design": "within", "conditions": ["heatmap", UNASSISTED]}, "show_differs"),
        ({"task": {"name": "rating", "feedback": "prediction"}}, "feedback_not_supported"),
        ({"task": {"feedback": "prediction"}, "design": "within"}, "feedback_not_supported"),
        ({"task": {"feedback": "label"}, **LEARN_THEN_TEST}, "feedback_not_supported"),
        ({"task": "comparison", "conditions": ["heatmap"]}, "too_few_conditions"),
        ({"task": "comparison", "conditions": ["heatmap", UNASSISTED]}, "show_differs"),
        ({"task": "comparison", "ratings": ["ease"]}, "ratings_not_supported"),
        ({"task": {"name": "counterfactual", "show": []}}, "prediction_not_shown"),
        ({"task": {"name": "counterfactual", "feedback": "label"}}, "feedback_not_supported"),
        ({"retest": "same"}, "pretest_required"),
        ({"retest": "same", "pretest": 3, "trials_per_annotator": 5, **LEARN_THEN_TEST}, "pretest_too_long"),
        ({"task": "decision", "questions": {"during": [{"name": "decision", "text": "?"}]}}, "duplicate_name"),
    ],
)
def test_senseless_combination_is_rejected(settings, code):
    with assert_bad_input(code):
        parse_config(**settings)


def test_default_wording_follows_change_of_task():
    source = parse_config(ease="Clear?").model_dump() | {"task": "decision"}
    config = StudyConfig.model_validate(source)

    assert (config.title, config.ease.text) == ("Make decisions with a model's advice", "Clear?")
    assert config.helpfulness.text == "How much did the explanation help you decide?"


@pytest.mark.parametrize("task", TASK_NAMES)
def test_task_runs_with_practice_checks_and_rehearsal(dataset, task):
    study = create_open_study(
        ["heatmap", "template"], {"practice": 2}, task=task, attention_checks=2, questions={"during": OWN_QUESTIONS}
    )
    annotator = AnnotatorClient(study.code)
    steps = annotator.answer_steps()

    progress = build_annotator_table(study).iloc[0]
    assert progress[["state", "trials", "planned", "failed_checks"]].tolist() == ["finished", 6, 6, 0]
    assert sum(step["kind"] == "questionnaire" for step in steps) == 2
    table = build_answer_table(study)
    assert table[["task", "question_sure", "question_aids"]].values.tolist() == [[task, 0, "Text"]] * 6
    assert get_study_metadata(study).datasets[0].classes == ["cat", "dog"]
    simulated = build_answer_table(simulate_copy(study))
    assert simulated[[*study.config.task_type.question_names, "question_sure"]].notna().all(axis=None)
    assert simulated["question_other"].notna().equals(simulated["question_aids"].str.contains("Other"))


def test_initial_decision_is_final_and_joins_its_trial(dataset, advance_time):
    study = create_open_study(["heatmap"], task={"name": "decision", "show": ["prediction", "confidence"]})
    annotator = AnnotatorClient(study.code)
    annotator.answer_steps(1)
    first_step = annotator.step
    record = RECORDS[extract_record_index(first_step["html"])]
    skipping = {"step": "1-2", "values": {"decision": "cat"}}
    assert annotator.send_request("answer", skipping).status_code == 400
    advance_time(minutes=1)
    annotator.submit_answer(seconds=3, initial_decision="dog")
    second_step = annotator.step

    assert [(step["kind"], get_question_names(step)) for step in (first_step, second_step)] == [
        ("trial", ["initial_decision"]),
        ("trial", ["decision"]),
    ]
    advice = (
        f"predicted {record['prediction']}. The model's confidence in its prediction is {record['confidence']:.0%}."
    )
    assert f"{advice} You chose dog." in strip_tags(second_step["html"])
    assert build_answer_table(study).empty
    repeat = annotator.send_request("answer", {"step": first_step["id"], "values": {"initial_decision": "cat"}})
    assert repeat.json() == {"step": second_step, "conflict": True}
    assert annotator.submit_answer(initial_decision="cat").status_code == 400
    advance_time(minutes=1)
    annotator.submit_answer(seconds=4, decision="cat")
    columns = ["item", "initial_decision", "decision", "seconds", "position"]
    assert build_answer_table(study)[columns].values.tolist() == [[record["id"], "dog", "cat", 7, 1]]


def test_feedback_follows_each_trial(dataset):
    task = {"name": "decision", "initial_decision": False, "feedback": "label"}
    steps = AnnotatorClient(create_open_study([UNASSISTED], task=task, worked_example=False).code).answer_steps()

    assert "example" not in steps[0]["html"]
    assert [step["kind"] for step in steps[1:]] == ["trial", "page"] * 8
    for step in steps[2::2]:
        label = RECORDS[extract_record_index(step["html"])]["label"]
        assert f"The correct answer is {label}. You chose cat." in strip_tags(step["html"])
        assert "predicted" not in step["html"]


def test_comparison_stores_sides_as_shown(dataset):
    study = create_open_study(["none", "heatmap", "rationale"], task="comparison", annotators_per_item=2)
    shown_sides = []
    for _ in range(estimate_study_size(study).annotators):
        for step in AnnotatorClient(study.code).answer_steps():
            if step["kind"] == "trial":
                sections = step["html"].split("<section>")[1:]
                shown_sides.append([_identify_condition(html) for html in sections])

    table = build_answer_table(study)
    assert table[["left_condition", "other_condition"]].values.tolist() == shown_sides
    assert set(table["preference"]) == {2} and table["condition"].equals(table["left_condition"])
    counts = table.value_counts(["item", "condition", "other_condition"])
    assert (len(counts), set(counts)) == (8 * 6, {1})


def _identify_condition(html):
    if "shaded" in html:
        return "heatmap"
    return "rationale" if "cited" in html else "none"


@pytest.mark.parametrize("seed", range(30))
def test_sides_are_balanced_in_total_and_by_annotator_and_item(seed):
    rng = random.Random(seed)
    design, shape = rng.choice(["latin-square", "within", "between"]), DatasetShape(rng.randint(1, 13), ("a", "b", "c"))
    slots = assign_trials(design, [shape], rng.randint(1, 5), rng.randint(3, 20), seed)
    swapped = choose_swapped_trials(slots, seed)

    differences = Counter()
    for annotator, trials in enumerate(slots):
        for index, trial in enumerate(trials):
            for group in ("all", f"annotator {annotator}", f"item {trial.item}"):
                differences[trial.condition, group] += 1 if (annotator, index) in swapped else -1
    assert set(differences.values()) <= {-1, 0, 1}


@pytest.mark.parametrize(
    ("original", "edited", "expected"),
    [
        ("A good film.", "A <bad> film.", "A <del>[good]</del> <ins>&lt;bad&gt;</ins> film."),
        ("It is not fun .", "It is fun.", "It is <del>[not]</del> fun ."),
        (
            "I can't go, so: bad.",
            "I ca n't go , so : good .",
            "I can&#x27;t go, so: <del>[bad]</del> <ins>good</ins> .",
        ),
        ("fun", "no fun", "<ins>no</ins> fun"),
    ],
)
def test_edits_are_marked(original, edited, expected):
    assert render_edits(original, edited) == f'<p class="passage" dir="auto">{expected}</p>'


def test_retest_repeats_the_pretest_items(dataset):
    study = create_open_study(["heatmap"], task="counterfactual", retest="same", pretest=3, **LEARN_THEN_TEST)
    size = estimate_study_size(study)
    table = build_answer_table(simulate_copy(study))

    assert (size.annotators, size.most_trials, set(table["retest"])) == (2, 6, {"same"})
    assert table.groupby(["annotator", "item"])["phase"].agg(list).tolist() == [["pre", "post"]] * 6
    expected = {record["id"]: record["counterfactual"]["prediction"] for record in RECORDS}
    assert table["counterfactual_prediction"].tolist() == table["item"].map(expected).tolist()


def test_items_have_the_fields_that_the_task_needs(db):
    load_test_dataset([record | {"counterfactual": None} for record in RECORDS[:5]] + RECORDS[5:])
    draft = create_draft_study()

    draft = update_draft(draft, parse_config(list(draft.source["datasets"][0]["conditions"]), task="counterfactual"))
    assert sorted(draft.items.values_list("instance__key", flat=True)) == ["secret-5", "secret-6", "secret-7"]
    load_test_dataset([record | {"label": None} for record in RECORDS], name="unlabelled")
    with assert_bad_input("required_fields_missing", fields=["label"]):
        create_draft_study(dataset={"name": "unlabelled"}, name="other", task="decision")


def test_rating_rejects_trial_without_question(dataset):
    with assert_bad_input("trial_without_question", condition="none"):
        create_draft_study(["none", "heatmap"], task="rating")


def test_item_choices_replace_classes(db):
    choices = [[f"right {index}", f"wrong {index}"] for index in range(8)]
    load_test_dataset(
        [
            record | {"choices": own, "prediction": own[0], "label": own[0], "counterfactual": None}
            for record, own in zip(RECORDS, choices, strict=True)
        ]
    )
    instructions, *trials = AnnotatorClient(create_open_study(["none"]).code).answer_steps()

    assert "right 0" not in instructions["html"] and len(trials) == 8
    for step in trials:
        offered = [choice["value"] for choice in step["questions"][0]["choices"]]
        assert offered == choices[extract_record_index(step["html"])]


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "decision"},
        {"task": {"feedback": "prediction"}},
        {"retest": "same", "pretest": 2, **LEARN_THEN_TEST},
    ],
)
def test_workbook_is_rejected_where_order_matters(dataset, settings):
    with assert_bad_input("offline_not_supported"):
        allocate_offline_slots(create_open_study(["heatmap"], **settings))


def test_consent_describes_the_task(dataset):
    page = Client().get(create_open_study(["heatmap", "bars"], task="comparison").join_path).text

    assert "Compare explanations of a model" in page and "which you prefer" in page


@pytest.mark.parametrize("task", ["simulation", {"name": "decision", "feedback": "label"}, "comparison"])
def test_preview_has_the_screens_that_annotators_get(dataset, task):
    study = create_draft_study(
        ["heatmap", "template"], {"practice": 1}, task=task, annotators_per_item=2, questions={"during": OWN_QUESTIONS}
    )
    draft_previews = render_item_previews(study, list(study.items.all()))
    change_state(study, "open")

    frozen_screens = list(study.screens.filter(item__role="trial").values_list("html", "questions"))
    for preview in draft_previews[:-1]:  # The last item is the practice item.
        for screens in preview.screens_by_condition.values():
            assert all(tuple(screen) in frozen_screens for screen in screens)
            assert "sure" in [question["name"] for screen in screens for question in screen.questions]
    assert render_item_previews(study, list(study.items.filter(role="trial"))) == draft_previews[:-1]
