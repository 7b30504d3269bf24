from collections import Counter

import pytest

from annotation.queries.answer_tables import build_answer_table, build_report_tables, build_stimulus_table
from annotation.screens.previews import render_item_previews
from annotation.simulation.runner import simulate_copy
from tests.studies import (
    AnnotatorClient,
    create_draft_study,
    create_open_study,
    extract_record_index,
    load_test_dataset,
    make_records,
)

pytestmark = pytest.mark.django_db


def test_within_design_reproduces_paper_layout():
    load_test_dataset(make_records(80), "imdb")
    load_test_dataset(make_records(120, ["world", "sports", "business", "science"]), "news")
    datasets = [
        {"name": "imdb", "conditions": ["heatmap", "rationale", "template", "concise"]},
        {"name": "news", "conditions": ["heatmap", "template", "concise"]},
    ]

    table = build_answer_table(
        simulate_copy(create_draft_study(datasets=datasets, design="within", trials_per_annotator=340))
    )

    assert table.groupby(["annotator", "dataset"]).size().tolist() == [160, 180] * 2
    assert table.groupby(["dataset", "item", "condition"]).size().tolist() == [1] * (80 * 4 + 120 * 3)
    assert table.groupby("dataset")["guess"].nunique().to_dict() == {"imdb": 2, "news": 4}


def test_between_design_mentions_only_assigned_condition():
    study = create_open_study(["none", "heatmap", "template"], design="between")
    step_sequences = [AnnotatorClient(study.code).answer_steps() for _ in range(3)]

    assert len({steps[0]["html"] for steps in step_sequences}) == 3
    trial_conditions = build_answer_table(study).groupby("annotator")["condition"].unique().map(list).to_dict()
    questionnaire_conditions = (
        build_report_tables(study)["questionnaire"].groupby("annotator")["condition"].unique().map(list).to_dict()
    )
    assert questionnaire_conditions == {
        annotator: conditions for annotator, conditions in trial_conditions.items() if conditions != ["none"]
    }
    for steps in step_sequences:
        assert all(steps[-2]["html"] in step["html"] for step in steps if step["kind"] == "questionnaire")


@pytest.mark.django_db(transaction=True)  # Fitting a tree can take long enough for its job to renew the lease.
def test_worked_example_matches_method_and_disguises_placebo():
    instructions = {
        name: AnnotatorClient(create_open_study([name], name=name).code).step["html"]
        for name in ("heatmap", "random", "tree")
    }

    assert instructions["heatmap"] == instructions["random"]
    assert "(offer, bonus)" in instructions["tree"]


def test_practice_items_get_feedback_and_are_not_trials():
    study = create_open_study(["heatmap"], dataset={"practice": 2})
    steps, predictions = AnnotatorClient(study.code).answer_steps(), [row["prediction"] for row in make_records()]

    assert [step["kind"] for step in steps[:7]] == ["page", "practice", "page", "practice", "page", "page", "trial"]
    for practice, feedback in (steps[1:3], steps[3:5]):
        assert f"predicted <strong><bdi>{predictions[extract_record_index(practice['html'])]}<" in feedback["html"]
    assert sorted(
        extract_record_index(step["html"]) for step in steps if step["kind"] in ("practice", "trial")
    ) == list(range(8))
    assert len(build_answer_table(study)) == 6


def test_attention_checks_resemble_trials_and_are_additional():
    study = create_open_study(["heatmap"], attention_checks=2)
    trials = [step for step in AnnotatorClient(study.code).answer_steps() if step["kind"] == "trial"]

    assert ["attention" in step["html"] for step in trials[:5]].count(True) == 1
    assert len(trials) == 10 and all(step["questions"] == trials[0]["questions"] for step in trials)
    assert build_answer_table(study)["excluded"].tolist() == [""] * 8


def test_learn_then_test_explains_only_teaching_items():
    load_test_dataset(make_records(10))
    study = create_open_study(["none", "template"], dataset={"teaching": 2}, design="learn-then-test", pretest=3)

    for steps in [AnnotatorClient(study.code).answer_steps() for _ in range(2)]:
        assert [step["kind"] for step in steps[:13]] == ["page"] + ["trial"] * 3 + ["page"] * 4 + ["trial"] * 5
        assert all("The model predicted" in step["html"] for step in steps[5:7])
        trials = [step for step in steps if step["kind"] == "trial"]
        assert all(len(step["questions"]) == 1 and "Explanation" not in step["html"] for step in trials)
        assert sorted(extract_record_index(step["html"]) for step in trials + steps[5:7]) == list(range(10))
    table = build_answer_table(study)
    assert Counter(zip(table["condition"], table["phase"], strict=True)) == {
        (condition, phase): count for condition in ("none", "template") for phase, count in (("pre", 3), ("post", 5))
    }
    assert (
        build_stimulus_table(study).groupby("condition")["item"].agg(["size", "nunique"]).values.tolist()
        == [[10, 10]] * 2
    )


def test_learn_then_test_computes_only_shown_explanations():
    study = create_open_study(["template"], dataset={"teaching": 2, "practice": 1}, design="learn-then-test")
    steps = AnnotatorClient(study.code).answer_steps()

    assert study.conditions.get().explanations.explanations.count() == 3
    question_steps = [step for step in steps if step["kind"] in ("practice", "trial")]
    assert [(len(step["questions"]), "Explanation" in step["html"]) for step in question_steps] == [(1, False)] * 6
    item = study.items.filter(role="trial")[0]
    assert render_item_previews(study, [item])[0].html_by_condition["template"] in [
        step["html"] for step in question_steps
    ]
