import json
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
from django.contrib.auth.models import User

from annotation.config import DatasetShape
from annotation.design.assignment import assign_trials
from annotation.design.size_estimation import estimate_study_size
from annotation.services.lifecycle import change_state
from evaluation.planning import compute_study_power
from evaluation.power.design import PowerDesign
from evaluation.power.sample_size import compute_design_power, compute_power
from evaluation.power.simulation import (
    DEFAULT_GUESS_POPULATION,
    DEFAULT_RATING_POPULATION,
    TrialLayout,
    VarianceComponents,
    fit_population,
)
from evaluation.report.analysis import analyze
from tests.assertions import assert_bad_input
from tests.evaluation.factories import make_answers
from tests.studies import AnnotatorClient, create_draft_study, load_test_dataset, make_records, write_study_file

pytestmark = pytest.mark.integration


def build_layout(design, items, per_item):
    return TrialLayout.from_slots(assign_trials(design, [DatasetShape(items, ("a", "b"))], per_item, None, 1), "ab")


def build_answers(layout, ratings):
    numbers = {"annotator": layout.annotators, "item": layout.items, "condition": layout.conditions}
    return pd.DataFrame(numbers | {"prediction": "x", "guess": "", "ease": ratings})


@pytest.mark.parametrize(("population", "mean"), [(DEFAULT_GUESS_POPULATION, 93), (DEFAULT_RATING_POPULATION, 5.5)])
def test_simulated_answers_have_requested_mean(population, mean):
    answers = population.with_mean(mean).simulate_answers(
        build_layout("between", 40, 20), [0, 0], 500, np.random.default_rng(1)
    )

    assert answers.mean() == pytest.approx(mean, rel=0.005)


@pytest.mark.parametrize("population", [DEFAULT_GUESS_POPULATION, DEFAULT_RATING_POPULATION])
def test_fit_population_recovers_variances(population):
    true_variances, layout = VarianceComponents(0.2, 0.1, 0.1, 0.2, 0.15), build_layout("within", 300, 200)
    answers = replace(population, variances=true_variances).simulate_answers(
        layout, [0, 0.2], 1, np.random.default_rng(1)
    )[0]

    assert astuple(fit_population(answers, layout, population).variances) == pytest.approx(
        astuple(true_variances), abs=0.05
    )


def test_report_detects_difference_at_predicted_power():
    needed = compute_power(1, measure="ease", design="between", items=20).needed
    layout = build_layout("between", 20, needed.annotators_per_item)
    runs = DEFAULT_RATING_POPULATION.simulate_answers(
        layout,
        [0, DEFAULT_RATING_POPULATION.solve_shift(DEFAULT_RATING_POPULATION.compute_mean() + 1)],
        60,
        np.random.default_rng(2),
    )

    report = analyze(pd.concat(build_answers(layout, run).assign(dataset=number) for number, run in enumerate(runs)))

    assert needed.power >= 0.8 and needed.hours == pytest.approx(needed.annotators * (20 * 20 + 240) / 3600, abs=0.05)
    p = report.contrasts.query("subset == 'all' and measure == 'ease'")["p_adjusted"]
    assert (p < 0.05).mean() == pytest.approx(needed.power, abs=0.12)


def test_stricter_options_need_more_annotators():
    def count_annotators(difference=1.2, **options):
        return compute_power(difference, measure="ease", items=20, **options).needed.annotators

    assert (
        5
        <= count_annotators()
        < min(
            count_annotators(0.9),
            count_annotators(design="between"),
            count_annotators(conditions=3),
            count_annotators(target=0.95),
        )
    )


def test_few_items_limit_power():
    result = compute_power(5, items=4, design="between")

    assert result.needed is None and "more items" in result.summary and result.curve["power"].max() < 0.3


def test_pretest_must_leave_test_trials():
    shapes = [DatasetShape(30, ("none", "tree"))]

    assert compute_design_power(PowerDesign("learn-then-test", shapes, pretest=2), 24).needed.trials_per_annotator == 30
    with assert_bad_input("pretest_too_long"):
        compute_design_power(PowerDesign("learn-then-test", shapes, pretest=30), 24)


def test_pilot_provides_baseline_and_trial_time():
    pilot = make_answers().assign(seconds=7)
    pilot["guess"] = pilot["guess"].mask(pilot["item"] > "001", pilot["prediction"])
    accuracy = 100 * (pilot["guess"] == pilot["prediction"]).mean()

    assumptions = " ".join(compute_power(30, items=20, pilot=pilot).assumptions)

    assert f"{accuracy:.3g}% against {accuracy - 30:.3g}%" in assumptions
    assert "a pilot of 216 answers by 6 annotators" in assumptions and "7 seconds" in assumptions


@pytest.mark.parametrize(
    ("options", "code", "params"),
    [
        ({"difference": 0}, "invalid_condition_means", {}),
        ({"difference": float("nan")}, "invalid_condition_means", {}),
        ({"baseline": 95}, "invalid_condition_means", {"high": 100}),
        ({"measure": "ease"}, "invalid_condition_means", {"high": 7}),
        ({"measure": "joy"}, "unknown_measure", {"measure": "joy"}),
        ({"design": "crossover"}, "unknown_design", {"design": "crossover"}),
        ({"target": 80}, "invalid_target", {"target": 80}),
        ({"conditions": 1}, "nothing_to_compare", {}),
        ({"seconds": 0}, "invalid_seconds", {}),
        ({"trials_per_annotator": 0}, "invalid_trial_count", {}),
        ({"pilot": make_answers(annotators=2)}, "insufficient_pilot", {}),
    ],
)
def test_compute_power_rejects_invalid_options(options, code, params):
    with assert_bad_input(code, **params):
        compute_power(**{"difference": 10} | options)


@pytest.mark.django_db
def test_compute_study_power_uses_design_and_pilot():
    load_test_dataset(make_records(16))
    study = create_draft_study(["none", "template"], design="between", annotators_per_item=6, attention_checks=1)
    before = compute_study_power(study, 20)
    change_state(study, "pilot")
    for _ in range(3):
        AnnotatorClient(study.code).answer_steps()

    assert (before.planned.annotators, before.planned.trials_per_annotator) == (12, 16)
    assert before.planned.hours == estimate_study_size(study).hours == round(12 * (240 + 17 * (9 / 4 + 10)) / 3600, 1)
    assert "no pilot" in " ".join(before.assumptions)
    assert "a pilot of 48 answers" in " ".join(compute_study_power(study, 30).assumptions)


def test_power_command_reads_study_file(tellwhy, tmp_path):
    study_path = write_study_file(tmp_path / "study.yaml", ["none", "bars"], {"sample": {"size": 30}})

    stdout = tellwhy("power", study_path, "--difference", 20, "--out", "power.json").stdout

    result = json.loads((tmp_path / "power.json").read_text())
    assert result["needed"] == compute_power(20, items=30).needed._asdict()
    assert stdout.startswith(f"{result['needed']['annotators']} annotators") and "there would be no test" in stdout


def test_power_page_shows_result_and_validation_error(live_server, client, page):
    load_test_dataset(make_records(24))
    study = create_draft_study(["none", "heatmap", "template"], annotators_per_item=3)
    url = f"{live_server.url}/studies/{study.pk}/power"
    client.force_login(User.objects.create_user("stranger"))
    assert client.get(url).status_code == 404
    client.force_login(User.objects.create_user("admin", is_staff=True))
    page.context.add_cookies(
        [{"name": name, "value": cookie.value, "url": url} for name, cookie in client.cookies.items()]
    )

    page.goto(f"{url}?measure=ease&difference=1.5")

    result = compute_study_power(study, 1.5, measure="ease")
    page.locator("tbody tr").first.wait_for()  # The loading page fetches the result.
    assert page.get_by_role("status").inner_text() == result.summary.replace("_per_", " per ")
    assert page.locator("tbody tr").count() == len(result.points) and page.locator("svg polyline").is_visible()
    page.get_by_label("Difference to detect").fill("9")
    page.get_by_role("button", name="Simulate").click()
    assert "above 1 and below 7" in page.locator("form.card").inner_text()
