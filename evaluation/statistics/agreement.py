"""Inter-annotator agreement per unit, which is an item in one condition.

Each statistic is 1 - observed disagreement / expected disagreement. Both are means over answers, so each answer's
influence value has a closed form. That gives an interval clustered on items and annotators without resampling.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame, factorize

from annotation.task_types.measures import Measure
from evaluation.statistics.estimators import (
    ClusterInfluence,
    CrossedInfluence,
    FloatValues,
    IntArray,
    compute_wilson_interval,
)
from evaluation.statistics.rows import AgreementRow

NO_PAIRS_REASON = "No item has two annotators in one condition."
NO_VARIANCE_REASON = "Every answer is the same, so agreement by chance cannot be told from real agreement."
SINGLE_ITEM_REASON = "An interval needs two items with two annotators each."


class Disagreement(NamedTuple):
    """The terms of an agreement statistic, with one array element per answer, and the statistic's range."""

    observed: FloatValues  # The mean distance to the unit's other answers.
    expected: FloatValues  # The mean distance to a randomly drawn answer.
    weight: FloatValues
    low: int = -1
    high: int = 1


def compute_agreement_rows(
    answers: DataFrame, conditions: list[str], response_columns: Sequence[str], measures: Sequence[Measure]
) -> Iterator[AgreementRow]:
    """Yield the agreement on the responses and the directly answered `measures`, per condition and then for all."""
    values = {name: answers[name].mask(answers[name] == "") for name in response_columns if name in answers}
    values |= {measure.name: measure.compute_values(answers) for measure in measures if measure.is_column}
    nominal_names = {*response_columns, *(measure.name for measure in measures if measure.choices)}
    table = answers[["condition", "_unit", "_annotator", "_item"]].assign(**values)[~answers["_pre"]]
    groups = [(condition, table[table["condition"] == condition]) for condition in conditions]
    for condition, group in [*groups, ("all", table)]:
        for name in values:
            if name in response_columns[:1] or group[name].count():
                yield from compute_agreement(group, name, condition, is_nominal=name in nominal_names)


def compute_agreement(
    answers: DataFrame, measure: str, condition: str = "all", *, is_nominal: bool
) -> Iterator[AgreementRow]:
    """Yield each statistic for the column `measure`, in which NaN is no answer. `answers` is from `encode_answers`."""
    answered = answers[["_unit", "_annotator", "_item", measure]].dropna().drop_duplicates(["_unit", "_annotator"])
    units, annotators, items = (answered[name].to_numpy(np.int64) for name in ("_unit", "_annotator", "_item"))
    values = factorize(answered[measure], sort=True)[0]
    _, units, unit_sizes = np.unique(units, return_inverse=True, return_counts=True)
    is_paired = unit_sizes[units] > 1
    paired_unit_count = int(np.count_nonzero(unit_sizes > 1))
    for statistic, disagreement in _compute_disagreements(units, values, is_nominal).items():
        row = AgreementRow(condition=condition, measure=measure, statistic=statistic, units=paired_unit_count)
        if paired_unit_count:
            yield _estimate_statistic(row, disagreement, annotators, items, is_paired)
        else:
            yield replace(row, reason=NO_PAIRS_REASON)


@np.errstate(invalid="ignore", divide="ignore")  # The result is unused if no unit has two answers.
def _compute_disagreements(units: IntArray, values: IntArray, is_nominal: bool) -> dict[str, Disagreement]:
    """Kappa weights units equally, as in Gwet's generalization. Alpha weights paired answers equally."""
    unit_weights = 1 / np.bincount(units)[units]
    paired_weights = (unit_weights < 1).astype(float)
    mismatches = _compute_observed_disagreement(units, values)
    disagreements = {}
    if is_nominal:
        kappa_expected = _compute_expected_disagreement(values, unit_weights)
        disagreements["fleiss_kappa"] = Disagreement(mismatches, kappa_expected, unit_weights)
        observed, expected = mismatches, _compute_expected_disagreement(values, paired_weights)
    else:
        observed, expected = _compute_rank_distances(units, values, paired_weights)
    paired_count = paired_weights.sum()
    expected = expected * paired_count / (paired_count - 1)
    disagreements["krippendorff_alpha"] = Disagreement(observed, expected, paired_weights)
    disagreements["raw_agreement"] = Disagreement(mismatches, np.ones(len(units)), unit_weights, 0, 100)
    return disagreements


def _estimate_statistic(
    row: AgreementRow, disagreement: Disagreement, annotators: IntArray, items: IntArray, is_paired: NDArray[np.bool_]
) -> AgreementRow:
    """Return `row` with the statistic's value and interval."""
    observed, expected, weight, low, high = disagreement
    mean_expected = np.average(expected, weights=weight)
    if mean_expected < 1e-12:
        return replace(row, reason=NO_VARIANCE_REASON)
    ratio = np.average(observed[is_paired], weights=weight[is_paired]) / mean_expected
    value = high * (1 - ratio)
    observed_influence = (weight * (observed / mean_expected - ratio))[is_paired] / weight[is_paired].sum()
    expected_influence = (weight * 2 * ratio * (expected / mean_expected - 1))[is_paired] / weight.sum()
    by_item = ClusterInfluence.from_answers(items[is_paired], high * (observed_influence - expected_influence))
    if not by_item.df:
        return replace(row, value=value, reason=SINGLE_ITEM_REASON)
    # Each answer is in both directions of its pairs, so an annotator's influence is doubled. With few annotators,
    # each is part of the others' reference, which biases the variance down; the squared df ratio corrects that.
    crossed = CrossedInfluence.from_answers(
        annotators[is_paired], items[is_paired], high * (2 * observed_influence - expected_influence)
    )
    annotator_df = crossed.annotators.df
    annotator_variance = (
        max(crossed.annotators.variance - crossed.overlap, 0) * (annotator_df / max(annotator_df - 1, 1)) ** 2
    )
    max_variance, variance = (value - low) * (high - value), by_item.variance + annotator_variance
    effective_size = max_variance / variance if min(max_variance, variance) > 1e-12 else len(by_item.ids)
    lower, upper = compute_wilson_interval(value, effective_size, crossed.df, low, high)
    return replace(row, value=value, low=lower, high=upper)


def _compute_observed_disagreement(units: IntArray, values: IntArray) -> FloatValues:
    """Return, per answer, the fraction of the unit's other answers that differ from it."""
    _, value_indices, value_counts = np.unique(units << 32 | values, return_inverse=True, return_counts=True)
    unit_sizes = np.bincount(units)[units]
    return (unit_sizes - value_counts[value_indices]) / np.maximum(unit_sizes - 1, 1)


def _compute_expected_disagreement(values: IntArray, weight: FloatValues) -> FloatValues:
    """Return, per answer, the probability that a randomly drawn answer differs from it."""
    return 1 - np.bincount(values, weight)[values] / weight.sum()


def _compute_rank_distances(units: IntArray, values: IntArray, weight: FloatValues) -> tuple[FloatValues, FloatValues]:
    """Return, per answer, the mean squared mid-rank difference to its unit's other answers and to all answers."""
    counts = np.bincount(values, weight)
    ranks = ((counts.cumsum() - counts / 2) / counts.sum())[values]
    unit_sizes, rank_sums, squared_rank_sums = (np.bincount(units, ranks**power)[units] for power in range(3))
    observed = (unit_sizes * ranks**2 - 2 * ranks * rank_sums + squared_rank_sums) / np.maximum(unit_sizes - 1, 1)
    squared_deviations = (ranks - 0.5) ** 2  # Mid-ranks have a mean of one half.
    return observed.round(12), squared_deviations + squared_deviations @ weight / weight.sum()
