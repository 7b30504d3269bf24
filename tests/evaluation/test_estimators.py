from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from annotation.config import DatasetShape
from annotation.design.assignment import assign_trials
from annotation.task_types.measures import PERCENT_SCALE, RATING_SCALE
from evaluation.power.simulation import (
    DEFAULT_GUESS_POPULATION,
    DEFAULT_RATING_POPULATION,
    TrialLayout,
    VarianceComponents,
)
from evaluation.statistics.estimators import (
    adjust_p_values,
    compute_wilson_interval,
    estimate_mean,
)


def estimate_table_mean(table, first_annotator_id=0):
    """The mean of a table of annotators by items."""
    annotators, items = np.indices(table.shape).reshape(2, -1)
    return estimate_mean(table.ravel(), annotators + first_annotator_id, items, RATING_SCALE)


def estimate_from_annotator_means(means, items=10, first_annotator_id=0):
    return estimate_table_mean(np.repeat(np.array(means)[:, None], items, axis=1), first_annotator_id)


def test_estimate_mean_weights_annotators_equally():
    estimate = estimate_mean(np.array([1.0, 1, 1, 7]), np.array([0, 0, 0, 1]), np.arange(4), RATING_SCALE)

    assert estimate.value == pytest.approx(4)


def test_complete_table_has_two_way_anova_variance():
    rng = np.random.default_rng(1)
    table = 4 + rng.normal(size=(8, 1)) + rng.normal(size=(1, 15)) + rng.normal(size=(8, 15))
    rows, columns = table.mean(axis=1, keepdims=True), table.mean(axis=0, keepdims=True)
    residual = np.square(table - rows - columns + table.mean()).sum() / (7 * 14)

    estimate = estimate_table_mean(table)

    assert estimate.standard_error**2 == pytest.approx(rows.var(ddof=1) / 8 + columns.var(ddof=1) / 15 - residual / 120)
    assert estimate.df == 7


def test_annotator_only_variance_matches_paired_and_welch_tests():
    a, b = [2.0, 5, 3, 6, 4, 7], [1.0, 3, 3, 2, 4, 3]

    paired, independent = (
        estimate_from_annotator_means(a) - estimate_from_annotator_means(b),
        estimate_from_annotator_means(a, 30) - estimate_from_annotator_means(b[:5], 30, first_annotator_id=6),
    )

    for actual, expected in (
        (paired, stats.ttest_rel(a, b)),
        (independent, stats.ttest_ind(a, b[:5], equal_var=False)),
    ):
        assert (actual.p, actual.df) == pytest.approx((expected.pvalue, expected.df))
        assert actual.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_item_only_variance_matches_paired_test_on_items():
    a, b = np.array([2.0, 5, 3, 6]), np.array([1.0, 3, 3, 2])

    difference = estimate_table_mean(np.tile(a, (200, 1))) - estimate_table_mean(np.tile(b, (200, 1)))

    assert difference.p == pytest.approx(stats.ttest_rel(a, b).pvalue)


def test_wilson_interval_matches_statsmodels():
    assert compute_wilson_interval(93, 100, 1e9, 0, 100) == pytest.approx(
        100 * np.array(proportion_confint(93, 100, method="wilson"))
    )


def test_perfect_accuracy_has_nonzero_interval():
    annotators, items = np.indices((6, 20)).reshape(2, -1)
    perfect = estimate_mean(np.full(120, 100.0), annotators, items, PERCENT_SCALE)

    low, high = perfect.interval
    # Wilson's lower limit at 100% is n / (n + t²), with prior correlations of 0.25 for 6 annotators and 20 items.
    effective_size = 1 / (1 / 120 + 0.25 / 6 + 0.25 / 20)
    assert low == pytest.approx(100 * effective_size / (effective_size + stats.t.ppf(0.975, 5) ** 2))
    assert high == perfect.value == 100
    assert (perfect - perfect).p == 1 and (perfect - perfect).interval[0] < -1


@given(st.lists(st.floats(0, 1) | st.just(np.nan), max_size=8))
def test_adjust_p_values_follows_holm_definition(p):
    p = np.array(p)
    tested = ~np.isnan(p)
    ranked = np.sort(p[tested])

    adjusted = adjust_p_values(p)

    assert np.isnan(adjusted[~tested]).all()
    for raw, value in zip(p[tested], adjusted[tested], strict=True):
        assert value == min(max((len(ranked) - rank) * one for rank, one in enumerate(ranked) if one <= raw), 1)


def test_adjust_p_values_matches_statsmodels():
    p = np.array([0.01, 0.04, 0.03, 0.005, 0.6])

    assert adjust_p_values(p) == pytest.approx(multipletests(p, method="holm")[1])


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(1, 7)), min_size=2, max_size=40))
def test_interval_contains_mean_and_stays_on_scale(rows):
    annotators, items, ratings = np.array([*rows, (7, 7, 7)]).T

    for values, scale in ((ratings * 1.0, RATING_SCALE), ((ratings > 2) * 100.0, PERCENT_SCALE)):
        estimate = estimate_mean(values, annotators, items, scale)
        low, high = estimate.interval
        assert scale.low <= low <= estimate.value <= high <= scale.high and low < high


def test_batched_runs_match_single_runs():
    layout = TrialLayout.from_slots(assign_trials("latin-square", [DatasetShape(12, ("a", "b"))], 3, None, 1), "ab")
    answers = DEFAULT_GUESS_POPULATION.simulate_answers(layout, [0, 0.5], 4, np.random.default_rng(1))

    def compute_statistics(values):
        a, b = (
            estimate_mean(values[..., mask], layout.annotators[mask], layout.items[mask], PERCENT_SCALE)
            for mask in (layout.conditions == 0, layout.conditions == 1)
        )
        return [(a - b).p, *(a - b).interval, *a.interval]

    assert np.transpose(compute_statistics(answers)) == pytest.approx(
        np.array([compute_statistics(run) for run in answers])
    )


@pytest.mark.parametrize("design", ["latin-square", "within", "between"])
@pytest.mark.parametrize(
    "population", [DEFAULT_RATING_POPULATION, DEFAULT_GUESS_POPULATION.with_mean(93)], ids=["ratings", "guesses"]
)
def test_calibration_with_high_item_variance(design, population):
    """A corner of benchmarks/calibration.py, with items as unlike as those of the paper's study."""
    population = replace(population, variances=VarianceComponents(0.02, 0.53, 0.02, 0.12, 0.1))
    layout = TrialLayout.from_slots(assign_trials(design, [DatasetShape(20, ("a", "b"))], 10, None, 1), "ab")

    ((a, b),) = population.simulate_estimates(layout, [0, 0], 2000, np.random.default_rng(1))

    low, high = a.interval
    assert np.mean((a - b).p < 0.05) <= 0.07
    assert np.mean((low <= population.compute_mean()) & (population.compute_mean() <= high)) >= 0.92
