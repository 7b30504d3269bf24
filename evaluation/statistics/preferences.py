"""The tables of a task that compares pairs of conditions. Each function takes answers from `encode_answers`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pandas import DataFrame

from annotation.task_types.measures import Measure
from evaluation.statistics.comparisons import ConditionComparer, adjust_rows, compute_test_against_zero
from evaluation.statistics.rows import ContrastRow, PreferenceRow, SideBiasRow
from evaluation.statistics.subsets import Subset


def compute_preferences(
    comparer: ConditionComparer, measure: Measure, subset: Subset, pairs: DataFrame
) -> list[PreferenceRow]:
    """Return a row for each pair. `pairs` has the columns `_a` and `_b`, and is indexed by the pair's name."""
    rows = []
    for name, cell in comparer.compute_cells(subset, measure).items():
        p, reason = compute_test_against_zero(cell, subset.untestable_reason)
        statistics = replace(cell.statistics, reason=reason)
        row = PreferenceRow(subset=subset.name, a=pairs["_a"][name], b=pairs["_b"][name], p=p, **vars(statistics))
        if cell.estimate:
            values = comparer.values[measure.name][cell.row_indices]
            win, tie, loss = (100 * np.mean(np.sign(values) == sign) for sign in (1, 0, -1))
            row = replace(row, win=win, tie=tie, loss=loss)
        if cell.estimate and not reason:
            row = replace(row, standard_error=cell.estimate.standard_error, df=cell.estimate.df)
        rows.append(row)
    return adjust_rows(rows)


def convert_to_contrast(row: PreferenceRow, measure_name: str) -> ContrastRow:
    """A pair's mean preference is the difference between its conditions."""
    shared = {name: getattr(row, name) for name in ("subset", "a", "b", "low", "high", "standard_error", "df", "p")}
    return ContrastRow(breakdown="paper", measure=measure_name, difference=row.mean, reason=row.reason, **shared)


def compute_side_bias(answers: DataFrame, comparer: ConditionComparer, measure: Measure) -> Iterator[SideBiasRow]:
    """Yield the mean preference for the left side, net of each pair's own preference.

    That is estimated by the midpoint of the pair's means on both sides, so a pair with only one side is left out.
    """
    if "left_condition" not in answers:
        return
    sides = answers["left_condition"]
    signs = np.select([sides == answers["_a"], sides == answers["_b"]], [1, -1], np.nan)
    preferences = measure.compute_values(answers)
    means_by_side = [
        preferences.where(signs == sign).groupby(answers["condition"]).transform("mean") for sign in (1, -1)
    ]
    values = signs * (preferences - sum(means_by_side) / 2).to_numpy(float)
    reason = "No pair was shown both ways round."
    cell = comparer.compute_cell("all", values, np.arange(len(answers)), measure.scale, reason)
    p, reason = compute_test_against_zero(cell)
    yield SideBiasRow(p=p, **vars(replace(cell.statistics, reason=reason)))
