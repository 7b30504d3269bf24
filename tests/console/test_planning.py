import json

import pytest

from annotation.config import DatasetShape
from annotation.design.size_estimation import estimate_study_size
from annotation.models import Study
from annotation.services.lifecycle import change_state
from evaluation.planning import DesignSize, apply_design, compute_study_power
from evaluation.power.design import PowerDesign
from evaluation.power.formula import StudySizes, approximate_power
from evaluation.power.problem import PowerProblem
from evaluation.power.sample_size import compute_power
from evaluation.power.simulated_tests import SimulationBudget
from tests.assertions import assert_bad_input
from tests.studies import AnnotatorClient, create_draft_study, load_test_dataset, make_records, write_study_file

SMALL_SAMPLE = {"sample": {"size": 16}}


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr("evaluation.power.optimization.CONFIRMATION_BUDGET", SimulationBudget(300_000, 500))


def build_design(name, item_count, condition_count, per_item, trial_limit, **fields):
    shapes = [DatasetShape(item_count, tuple("abcd"[:condition_count]))]
    return PowerDesign(name, shapes, max_trials_per_annotator=trial_limit, annotators_per_item=per_item, **fields)


def test_cheapest_design_keeps_its_power_with_fresh_seed():
    needed = compute_power(10, conditions=4, items=2000, optimize=True, hourly_rate=12).needed
    design = build_design("latin-square", needed.items, 4, needed.annotators_per_item, needed.trials_per_annotator)

    checked = PowerProblem.from_options(design, 10, seed=99).simulate_design(design, SimulationBudget(10**7, 8000))

    assert checked.hours == needed.hours <= 14.5 and checked.power >= 0.8
    assert needed.annotators_per_item >= 2 and needed.cost == pytest.approx(12 * needed.hours)


@pytest.mark.parametrize(
    ("design", "measure"),
    [
        (build_design("latin-square", 160, 4, 3, 40), "accuracy"),
        (build_design("within", 80, 4, 8, 80), "accuracy"),
        (build_design("between", 200, 2, 3, 20), "ease"),
        (build_design("latin-square", 120, 3, 3, 30), "preference"),
        (build_design("latin-square", 800, 2, 3, 60), "over_reliance"),
        (build_design("latin-square", 600, 2, 3, 30), "rair"),
        (build_design("learn-then-test", 400, 2, 5, 40, pretest=20), "gain"),
    ],
)
def test_formula_agrees_with_simulation(design, measure):
    problem = PowerProblem.from_options(design, measure=measure)
    sizes = StudySizes([design.shapes[0].item_count], design.annotators_per_item, design.max_trials_per_annotator)

    expected = problem.simulate_design(design).power

    assert approximate_power(design, problem.effects[0], sizes) == pytest.approx(expected, abs=0.06)


def test_optimization_respects_limits(small_budget):
    needed = compute_power(20, items=30, optimize=True, max_minutes=8).needed

    assert needed.items <= 30 and 4 + needed.trials_per_annotator * 20 / 60 <= 8
    assert compute_power(3, items=10, optimize=True).needed is None
    with assert_bad_input("max_minutes_too_low"):
        compute_power(optimize=True, max_minutes=3)
    with assert_bad_input("optimize_required"):
        compute_power(max_minutes=10)


def test_plain_power_says_when_more_items_are_cheaper():
    assert "More items would be cheaper" in compute_power(15, items=16).summary
    assert "More items" not in compute_power(15, items=200, trials_per_annotator=30).summary


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("settings", "dataset", "measure", "difference"),
    [
        ({"task": "simulation", "design": "within"}, {}, "accuracy", 20),
        ({"task": "decision"}, {}, "under_reliance", 25),
        ({"task": "rating", "design": "between"}, {}, "ease", 1.5),
        ({"task": "comparison"}, {}, "preference", -0.8),
        ({"task": "counterfactual"}, {"sample": {"size": 16, "equal_labels": True}}, "accuracy", -25),
        ({"design": "learn-then-test", "pretest": 6}, {"teaching": 2}, "gain", 22),
        ({"design": "learn-then-test", "pretest": 8, "retest": "same"}, {"teaching": 2}, "gain", 22),
    ],
)
def test_draft_takes_cheapest_design_for_its_hypothesis(small_budget, settings, dataset, measure, difference):
    edit = {"counterfactual": {"text": "Another text.", "prediction": "cat"}}
    load_test_dataset([record | edit for record in make_records(100)])
    hypotheses = [{"measure": measure, "a": "template", "b": "heatmap", "difference": difference}]
    study = create_draft_study(
        ["heatmap", "template", "bars"], SMALL_SAMPLE | dataset, hypotheses=hypotheses, **settings
    )

    result = compute_study_power(study, optimize=True)
    needed = result.needed
    draft = apply_design(study, DesignSize(needed.items, needed.annotators_per_item, needed.trials_per_annotator))

    size = estimate_study_size(Study.objects.get(pk=draft.pk))
    assert (size.items, size.annotators, size.hours) == (needed.items, needed.annotators, needed.hours)
    assert needed.power >= 0.8 and size.minutes <= 30 and "Holm" not in " ".join(result.assumptions)


def test_copy_of_piloted_study_keeps_its_variances(admin, small_budget):
    load_test_dataset(make_records(100))
    study = create_draft_study(["none", "template"], SMALL_SAMPLE, annotators_per_item=3)
    change_state(study, "pilot")
    for _ in range(3):
        AnnotatorClient(study.code).answer_steps()
    result = admin.call_api("get", f"studies/{study.pk}/power?optimize=true&difference=30").json()

    assert admin.call_api("post", f"studies/{study.pk}/design", result["needed"]).status_code == 400
    job = admin.call_api("post", f"studies/{study.pk}/design", result["needed"] | {"name": "main"}).json()

    copy = Study.objects.get(pk=job["result"]["study"])
    analysis = compute_study_power(copy, 30, optimize=True)
    assert (copy.name, copy.state, analysis.planned.items) == ("main", "draft", result["needed"]["items"])
    assert analysis.assumptions == result["assumptions"] and "a pilot of 48 answers" in " ".join(analysis.assumptions)
    Study.objects.filter(pk=study.pk).update(simulated=True)
    assert "no pilot" in " ".join(compute_study_power(copy, 30, optimize=True).assumptions)


def test_power_page_applies_design_to_draft(admin, small_budget):
    load_test_dataset(make_records(100))
    study = create_draft_study(["none", "template"], SMALL_SAMPLE)
    page = admin.get(f"/studies/{study.pk}/power?optimize=true&difference=20&hourly_rate=10")
    needed = page.context["result"].needed
    fields = {name: getattr(needed, name) for name in ("items", "annotators_per_item", "trials_per_annotator")}

    admin.press_button(f"/studies/{study.pk}/design", fields | {"datasets": "pets", "revision": study.revision})

    assert "Use this design" in page.text and f"{10 * needed.hours:.2f}" in page.text
    assert estimate_study_size(Study.objects.get()).annotators == needed.annotators


def test_power_command_optimizes_study_file(tellwhy, tmp_path):
    study_path = write_study_file(tmp_path / "study.yaml", ["none", "bars"], SMALL_SAMPLE)

    tellwhy("power", study_path, "--difference", 20, "--optimize", "--items", 50, "--out", "power.json")

    result = json.loads((tmp_path / "power.json").read_text())
    assert result["planned"]["items"] == 16 < result["needed"]["items"] <= 50
