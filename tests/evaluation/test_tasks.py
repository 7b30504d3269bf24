"""The measures of each task, against plain loops, and their exports."""

from collections import defaultdict
from statistics import fmean

import numpy as np
import pandas as pd
import pytest

from evaluation.exporters import charts, latex
from evaluation.exporters.registry import write_report
from evaluation.exporters.supplement import read_supplement
from evaluation.power.sample_size import compute_power
from evaluation.readers.answers import read_answers
from evaluation.report.analysis import analyze
from evaluation.report.findings import build_findings
from evaluation.report.methods_section import build_methods_paragraph
from tests.assertions import assert_bad_input
from tests.evaluation.factories import assert_reports_equal, get_row, make_answers, make_task_answers

pytestmark = pytest.mark.integration

# Each measure as (value, given), from the decision, the initial decision, the prediction and the label.
DECISION_MEASURES = {
    "decision_accuracy": lambda d, i, p, label: (d == label, True),
    "initial_accuracy": lambda d, i, p, label: (i == label, True),
    "decision_gain": lambda d, i, p, label: (int(d == label) - int(i == label), True),
    "model_agreement": lambda d, i, p, label: (d == p, True),
    "over_reliance": lambda d, i, p, label: (d == p, p != label),
    "under_reliance": lambda d, i, p, label: (d != p, p == label),
    "switch_rate": lambda d, i, p, label: (d == p, i != p),
    "rair": lambda d, i, p, label: (d == p, i != p == label),
    "rsr": lambda d, i, p, label: (d == label, i == label != p),
}


def get_main_cell(report, condition, measure, subset="all"):
    return get_row(report.cells, subset=subset, condition=condition, measure=measure)


def get_finding(report, topic):
    return next(finding.text for finding in build_findings(report) if finding.topic == topic)


@pytest.mark.parametrize("seed", [1, 2])
def test_decision_measures_equal_plain_loops(seed):
    answers = make_task_answers("decision", seed).sample(frac=0.5, random_state=seed)
    report = analyze(answers)

    for name, evaluate in DECISION_MEASURES.items():
        for condition, rows in answers.groupby("condition"):
            values = defaultdict(list)
            for row in rows.itertuples():
                value, is_given = evaluate(row.decision, row.initial_decision, row.prediction, row.label)
                if is_given:
                    values[row.annotator].append(100 * value)
            pooled = [value for annotator_values in values.values() for value in annotator_values]
            cell = get_main_cell(report, condition, name)
            expected = [fmean(map(fmean, values.values())), fmean(pooled), len(values), len(pooled)]
            assert cell[["mean", "pooled_mean", "annotators", "n"]].tolist() == pytest.approx(expected), name
    assert "accuracy" not in set(report.cells["measure"])


def test_decision_findings_compare_with_model_and_person_alone():
    answers = make_task_answers("decision")
    report = analyze(answers.assign(decision=answers["label"]).query("condition == 'heatmap'"))
    model = get_row(report.baselines, condition="heatmap", strategy="model-alone")
    person = get_row(report.baselines, condition="heatmap", strategy="person-alone")

    assert (model["mean"], model["difference"]) == pytest.approx((75, 25))
    assert person["mean"] == pytest.approx(get_main_cell(report, "heatmap", "initial_accuracy")["mean"])
    finding = get_finding(report, "Decision accuracy")
    assert "The model alone would have scored 75.0%." in finding
    assert "People clearly beat the model alone" in finding and "People clearly beat the person alone" in finding


def test_decision_table_needs_no_initial_decision():
    report = analyze(make_task_answers("decision").drop(columns=["initial_decision", "task"]), task="decision")

    names = {"decision_accuracy", "model_agreement", "over_reliance", "under_reliance"}
    assert set(report.cells["measure"]) == names | {"question_sure", "question_trust"}


def test_preferences_equal_plain_loops_whichever_way_round():
    answers = make_task_answers("comparison").sample(frac=0.8, random_state=1)
    rows = analyze(answers).preferences.query("subset == 'all'")

    assert rows[["a", "b"]].values.tolist() == [["heatmap", "none"], ["template", "heatmap"], ["template", "none"]]
    for pair in rows.itertuples():
        values = defaultdict(list)
        for row in answers.itertuples():
            if {row.condition, row.other_condition} == {pair.a, pair.b}:
                values[row.annotator].append(row.preference if row.condition == pair.a else -row.preference)
        pooled = np.concatenate(list(values.values()))
        percentages = [100 * fmean(mask) for mask in (pooled > 0, pooled == 0, pooled < 0)]
        expected = [fmean(map(fmean, values.values())), *percentages, len(pooled)]
        assert [pair.mean, pair.win, pair.tie, pair.loss, pair.n] == pytest.approx(expected)


def test_side_bias_is_separate_from_preference():
    answers = make_task_answers("comparison")
    always_left = np.where(answers["left_condition"] == answers["condition"], 1, -1)
    by_name = np.where(answers["condition"] > answers["other_condition"], 2, -2)

    biased, unbiased = (analyze(answers.assign(preference=values)) for values in (always_left, by_name))

    assert biased.side_bias["mean"].item() == pytest.approx(1)
    assert unbiased.side_bias["mean"].item() == pytest.approx(0)
    assert get_finding(biased, "Side").startswith("People clearly leaned towards the left.")
    assert "none to heatmap" in get_finding(unbiased, "Preference")


def test_counterfactual_accuracy_has_subsets_and_baseline():
    answers = make_task_answers("counterfactual")
    report = analyze(answers.assign(guess=answers["prediction"]))

    means = [get_main_cell(report, "heatmap", "accuracy", name)["mean"] for name in ("all", "flipped", "unchanged")]
    assert means == pytest.approx([75, 0, 100])
    baseline = get_row(report.baselines, condition="heatmap")
    assert (baseline["strategy"], baseline["mean"], baseline["difference"]) == ("shown-prediction", 75, 0)


def test_own_questions_are_measures_split_by_correctness():
    answers = make_task_answers("simulation")
    report, rows = analyze(answers), answers[answers["condition"] == "heatmap"]
    is_right = rows["guess"] == rows["prediction"]

    for subset, selected in {"all": rows, "answer: right": rows[is_right], "answer: wrong": rows[~is_right]}.items():
        expected = selected.groupby("annotator")["question_sure"].mean().mean()
        assert get_main_cell(report, "heatmap", "question_sure", subset)["mean"] == pytest.approx(expected)
    expected = 100 * (rows["question_trust"] == "yes").mean()
    assert get_main_cell(report, "heatmap", "question_trust")["mean"] == pytest.approx(expected)
    assert {"question_sure", "question_trust"} <= set(report.agreement["measure"])


def test_table_with_measure_needs_no_guess(tellwhy, tmp_path):
    answers = make_answers()[["annotator", "item", "condition", "seconds"]].rename(columns={"seconds": "Weight"})
    answers.to_csv(tmp_path / "in.csv", index=False)

    tellwhy("analyze", tmp_path / "in.csv", "--measure", "weight=0:30", "--out", tmp_path / "out.csv")

    report = analyze(read_answers(tmp_path / "out.csv"))
    assert set(report.cells["measure"]) == {"weight"}
    expected = answers.query("condition == 'none'")["Weight"].mean()
    assert get_main_cell(report, "none", "weight")["mean"] == pytest.approx(expected)


def test_importance_ratings_give_published_means(reference):
    report = analyze(read_answers(reference / "ratings/answers.csv"), measures={"importance": (1, 7)})

    cells = report.cells.query("subset == 'all'")
    assert cells["measure"].tolist() == ["importance"] * 3
    assert cells["mean"].round(4).tolist() == [3.5859, 3.7567, 4.3547]


@pytest.mark.parametrize(
    ("task", "columns", "options", "code"),
    [
        ("decision", {}, {"task": "rating"}, "conflicting_task"),
        ("decision", {}, {"task": "ranking"}, "unknown_task"),
        ("decision", {"label": ""}, {}, "blank_label"),
        ("decision", {"decision": "fish"}, {}, "unknown_decision"),
        ("comparison", {"preference": 3}, {}, "invalid_rating"),
        ("comparison", {"left_condition": "bars"}, {}, "invalid_left_condition"),
        ("rating", {"question_trust": "maybe"}, {}, "invalid_choice"),
        ("rating", {}, {"measures": {"seconds": (0, 5)}}, "measure_out_of_range"),
        ("rating", {}, {"measures": {"seconds": (5, 0)}}, "invalid_measure_range"),
        ("rating", {}, {"measures": {"weight": (0, 5)}}, "unknown_measure_column"),
        ("rating", {}, {"measures": {"item": (0, 50)}}, "reserved_measure_column"),
    ],
)
def test_invalid_task_table_is_rejected(task, columns, options, code):
    with assert_bad_input(code):
        analyze(make_task_answers(task).assign(**columns), **options)


def test_unrelated_task_column_is_kept():
    report = analyze(make_answers().assign(task="sentiment"), by=["task"])

    assert get_main_cell(report, "none", "accuracy", "task: sentiment")["n"] == 72


@pytest.mark.parametrize("task", ["decision", "rating", "comparison", "counterfactual"])
def test_exports_give_the_same_report(task, tmp_path):
    report = analyze(make_task_answers(task))
    for suffix in ("csv", "xlsx", "zip"):
        write_report(report, tmp_path / f"out.{suffix}")

    for suffix in ("csv", "xlsx"):
        assert_reports_equal(analyze(read_answers(tmp_path / f"out.{suffix}")), report)
    assert_reports_equal(analyze(**read_supplement(tmp_path / "out.zip")), report)
    assert report.analysis.procedure in build_methods_paragraph(report)
    assert ("initial decision" in build_methods_paragraph(report)) == (task == "decision")
    assert report.analysis.summary_title in latex.render_document(report)
    assert "means" in charts.list_available_charts(report)


def test_paired_retest_uses_only_repeated_items():
    post = make_answers(conditions=("heatmap",)).assign(phase="post", retest="same")
    pre = post[post["item"] < "006"].assign(phase="pre", guess="cat")
    report = analyze(pd.concat([pre, post], ignore_index=True))

    repeated = post[post["item"] < "006"]
    expected = 100 * (repeated["guess"] == repeated["prediction"]).mean() - 50
    assert get_main_cell(report, "heatmap", "gain")[["mean", "items"]].tolist() == pytest.approx([expected, 6])
    assert get_main_cell(report, "heatmap", "pretest_accuracy")["mean"] == pytest.approx(50)
    assert "It was 50.0% in heatmap." in build_methods_paragraph(report)


def test_distant_pooled_mean_gets_interval_and_note():
    answers = make_answers(conditions=("heatmap",)).query("annotator == 'A0' or item < '002'")
    report = analyze(answers.assign(ease=np.where(answers["annotator"] == "A0", 7, 1)))

    cell = get_main_cell(report, "heatmap", "ease")
    assert (cell["mean"], cell["pooled_mean"]) == pytest.approx((2, 94 / 22))
    assert cell["pooled_low"] < cell["pooled_mean"] < cell["pooled_high"] != cell["high"]
    assert any("ease is 2.00 of 7" in note and "4.27" in note for note in report.notes)


@pytest.mark.parametrize(
    "options",
    [
        {"measure": "preference", "difference": 0.8},
        {"measure": "over_reliance", "baseline": 15, "difference": 60},
        {"measure": "sure", "measure_range": (0, 100), "difference": 20},
        {
            "measure": "gain",
            "design": "learn-then-test",
            "pretest": 20,
            "retest": "same",
            "baseline": 50,
            "difference": 35,
        },
    ],
)
def test_power_sizes_any_measure(options):
    large_effect = compute_power(items=40, **options)
    small_effect = compute_power(items=40, **options | {"difference": options["difference"] * 0.7})

    assert large_effect.needed.power >= 0.8
    assert small_effect.needed.annotators > large_effect.needed.annotators
