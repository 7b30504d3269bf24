"""Estimate each condition's mean and the differences between conditions, for a subset of one dataset's answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas import DataFrame

from annotation.design.limits import MIN_ANNOTATORS
from annotation.task_types.measures import Measure, Scale
from evaluation.readers.tasks import find_controls
from evaluation.statistics import estimators
from evaluation.statistics.encoding import list_conditions
from evaluation.statistics.estimators import Estimate, FloatValues, IntArray
from evaluation.statistics.rows import CellRow, ContrastRow, MeanStatistics, OrdinalRow, Significance
from evaluation.statistics.subsets import Subset

_RANK_SCALE = Scale(0, 1, 0.5)


class Cell(NamedTuple):
    """One measure in one condition and subset."""

    condition: str
    row_indices: IntArray
    estimate: Estimate | None  # None if there are no values.
    statistics: MeanStatistics


class ConditionComparer:
    """Holds one dataset's encoded answers as arrays. `measures` keeps those that the answers can be reported in."""

    def __init__(self, answers: DataFrame, measures: Sequence[Measure], conditions: list[str] | None = None) -> None:
        self.conditions = conditions or list_conditions(answers)
        self.controls = find_controls(answers)
        self.condition_ids = pd.Index(self.conditions).get_indexer(answers["condition"])
        self.annotator_ids = answers["_annotator"].to_numpy()
        self.item_ids = answers["_item"].to_numpy()
        self.is_pretest = answers["_pre"].to_numpy()
        self.is_paired_retest = "retest" in answers and bool((answers["retest"] == "same").any())
        self.measures: list[Measure] = []
        self.values: dict[str, FloatValues] = {}
        self.measured_conditions: dict[str, list[str]] = {}
        for measure in sorted(measures, key=lambda measure: measure.is_gain):
            if measure.is_computable(answers):
                self._add_measure(measure, answers)

    def _add_measure(self, measure: Measure, answers: DataFrame) -> None:
        if (measure.is_gain or measure.is_pretest) and not self.is_pretest.any():
            return
        values = measure.compute_values(answers).to_numpy(float)
        condition_ids = np.unique(self.condition_ids[~np.isnan(values)])
        if measure.is_gain:
            self.measured_conditions[measure.name] = self.conditions
        elif len(condition_ids) or not measure.is_optional:
            self.measured_conditions[measure.name] = [self.conditions[index] for index in condition_ids]
        else:
            return
        self.measures.append(measure)
        self.values[measure.name] = values

    def compare_means(self, subset: Subset) -> tuple[list[CellRow], list[ContrastRow]]:
        """Return the subset's rows of the tables `cells` and `contrasts`."""
        measures = [measure for measure in self.measures if subset.supports_measure(measure)]
        cells = {measure.name: self.compute_cells(subset, measure) for measure in measures}
        cell_rows = [
            CellRow(
                breakdown=subset.breakdown,
                subset=subset.name,
                condition=condition,
                measure=measure.name,
                **vars(cells[measure.name][condition].statistics),
            )
            for condition in self.conditions
            for measure in measures
        ]
        contrast_rows = []
        for measure in measures:
            pairs = self._generate_pairs(cells[measure.name], measure)
            contrast_rows += adjust_rows([_compute_contrast(a, b, measure, subset) for a, b in pairs])
        return cell_rows, contrast_rows

    def compare_ordinally(self, subset: Subset) -> Iterator[OrdinalRow]:
        for measure in self.measures:
            if measure.is_rating:
                pairs = self._generate_pairs(self.compute_cells(subset, measure), measure)
                yield from adjust_rows([self._compute_superiority(a, b, measure, subset) for a, b in pairs])

    def compute_cells(self, subset: Subset, measure: Measure) -> dict[str, Cell]:
        """Return the cell of each condition."""
        cells = {}
        for condition_id, condition in enumerate(self.conditions):
            indices = subset.row_indices[self.condition_ids[subset.row_indices] == condition_id]
            if measure.is_gain:
                cell = self._compute_gain_cell(condition, measure, indices)
            else:
                empty_reason = self._get_empty_reason(subset, measure, condition)
                values = self.values[measure.name]
                cell = self.compute_cell(condition, values, indices, measure.scale, empty_reason, measure.is_pretest)
            if subset.name == measure.zero_subset and cell.estimate:
                reason = "Every guess in this subset is wrong, by definition."
                cell = cell._replace(
                    statistics=replace(cell.statistics, low=0, high=0, pooled_low=0, pooled_high=0, reason=reason)
                )
            cells[condition] = cell
        return cells

    def compute_cell(
        self,
        condition: str,
        values: FloatValues,
        indices: IntArray,
        scale: Scale,
        empty_reason: str,
        pretest: bool = False,
    ) -> Cell:
        """Estimate the mean of `values` at `indices`, without NaN. `pretest` selects the phase."""
        indices = indices[(self.is_pretest[indices] == pretest) & ~np.isnan(values[indices])]
        if not len(indices):
            return Cell(condition, indices, None, MeanStatistics(reason=empty_reason))
        return _build_cell(
            condition, indices, *self._estimate_means(values[indices], indices, scale), values[indices].mean()
        )

    def _get_empty_reason(self, subset: Subset, measure: Measure, condition: str) -> str:
        if not measure.is_column:
            is_unmet = measure.is_conditional and len(subset.row_indices)
            return f"No trial meets the definition of {measure.noun}." if is_unmet else subset.empty_reason
        if condition in self.measured_conditions[measure.name]:
            return subset.empty_reason
        if measure.requires_explanation and condition in self.controls:
            return "Without an explanation there is nothing to rate."
        return "Nobody rated it."

    def _compute_gain_cell(self, condition: str, measure: Measure, indices: IntArray) -> Cell:
        values = self.values[measure.name]
        indices = indices[~np.isnan(values[indices])]
        # A paired retest keeps the items that an annotator answered twice, and any other the annotators in both phases.
        keys = self.annotator_ids[indices]
        if self.is_paired_retest:
            keys = keys << 32 | self.item_ids[indices]
        is_pretest = self.is_pretest[indices]
        indices = indices[np.isin(keys, np.intersect1d(keys[is_pretest], keys[~is_pretest]))]
        if not len(indices):
            reason = "No annotator has guesses both before and after learning."
            return Cell(condition, indices, None, MeanStatistics(reason=reason))
        before, after = indices[self.is_pretest[indices]], indices[~self.is_pretest[indices]]
        mean_before, pooled_before = self._estimate_means(values[before], before, measure.scale)
        mean_after, pooled_after = self._estimate_means(values[after], after, measure.scale)
        pooled_gain = values[after].mean() - values[before].mean()
        return _build_cell(condition, indices, mean_after - mean_before, pooled_after - pooled_before, pooled_gain)

    def _compute_superiority(self, a: Cell, b: Cell, measure: Measure, subset: Subset) -> OrdinalRow:
        """Estimate Brunner and Munzel's effect, with a standard error clustered on annotators and items."""
        from statsmodels.stats.nonparametric import rank_compare_2ordinal  # noqa: PLC0415  # Slow to load.

        reason = _get_untestable_reason(a, b, subset)
        row = OrdinalRow(measure=measure.name, a=a.condition, b=b.condition, reason=reason)
        if not (a.estimate and b.estimate):
            return row
        ratings_a, fractions_a = self._compute_rating_distribution(a, measure)
        ratings_b, fractions_b = self._compute_rating_distribution(b, measure)
        with np.errstate(all="ignore"):  # statsmodels' variance, which is unused, may be 0.
            superiority = rank_compare_2ordinal(fractions_a, fractions_b, ddof=0).prob1
        if reason:
            return replace(row, superiority=superiority)
        # A rating's influence value is its mid-rank among the other condition's ratings.
        ranks_in_a, ranks_in_b = (fractions.cumsum() - fractions / 2 for fractions in (fractions_a, fractions_b))
        mean_rank_a = self._estimate_mean(ranks_in_b[ratings_a], a.row_indices, _RANK_SCALE)
        mean_rank_b = self._estimate_mean(ranks_in_a[ratings_b], b.row_indices, _RANK_SCALE)
        effect = replace(mean_rank_a - mean_rank_b, value=superiority - 0.5)
        low, high = np.clip(np.add(effect.interval, 0.5), 0, 1)
        return replace(row, superiority=superiority, low=low, high=high, p=effect.p)

    def _compute_rating_distribution(self, cell: Cell, measure: Measure) -> tuple[IntArray, FloatValues]:
        """Return the cell's ratings, and the annotator-weighted fraction of each, counting from the lowest."""
        ratings = (self.values[measure.name][cell.row_indices] - measure.scale.low).astype(int)
        weights = estimators.compute_annotator_weights(self.annotator_ids[cell.row_indices])
        return ratings, np.bincount(ratings, weights, len(measure.scale.points))

    def _estimate_mean(self, values: FloatValues, indices: IntArray, scale: Scale) -> Estimate:
        return estimators.estimate_mean(values, self.annotator_ids[indices], self.item_ids[indices], scale)

    def _estimate_means(self, values: FloatValues, indices: IntArray, scale: Scale) -> tuple[Estimate, Estimate]:
        """Return the mean of the annotators' means and the pooled mean, which are one if all answered equally often."""
        estimate, annotators = self._estimate_mean(values, indices, scale), self.annotator_ids[indices]
        if np.bincount(annotators).max() * len(estimate.influence.annotators.ids) == len(indices):
            return estimate, estimate
        return estimate, estimators.estimate_mean(values, annotators, self.item_ids[indices], scale, pooled=True)

    def _generate_pairs(self, cells: dict[str, Cell], measure: Measure) -> Iterator[tuple[Cell, Cell]]:
        """Yield the cells (a, b) of each pair of conditions, where b is the earlier, such as a control."""
        if measure.is_preference:
            return
        for b, a in combinations(self.measured_conditions[measure.name], 2):
            yield cells[a], cells[b]


def _build_cell(condition: str, indices: IntArray, estimate: Estimate, pooled: Estimate, pooled_mean: float) -> Cell:
    """`pooled` gives the interval of `pooled_mean`, whose weighted sum would add floating-point error."""
    annotators, items = estimate.influence.annotators, estimate.influence.items
    has_interval = annotators.free_fraction > 0 and items.free_fraction > 0
    low, high = estimate.interval if has_interval else (np.nan, np.nan)
    pooled_low, pooled_high = pooled.interval if has_interval and pooled is not estimate else (low, high)
    statistics = MeanStatistics(
        mean=estimate.value,
        pooled_mean=pooled_mean,
        pooled_low=pooled_low,
        pooled_high=pooled_high,
        low=low,
        high=high,
        n=len(indices),
        annotators=len(annotators.ids),
        items=len(items.ids),
        reason="" if has_interval else "An interval needs two annotators and two items.",
    )
    return Cell(condition, indices, estimate, statistics)


def _compute_contrast(a: Cell, b: Cell, measure: Measure, subset: Subset) -> ContrastRow:
    row = ContrastRow(
        breakdown=subset.breakdown,
        subset=subset.name,
        measure=measure.name,
        a=a.condition,
        b=b.condition,
        difference=a.statistics.mean - b.statistics.mean,
        reason=_get_untestable_reason(a, b, subset),
    )
    if row.reason or not (a.estimate and b.estimate):
        return row
    difference = a.estimate - b.estimate
    low, high = difference.interval
    return replace(row, low=low, high=high, standard_error=difference.standard_error, df=difference.df, p=difference.p)


def _get_untestable_reason(a: Cell, b: Cell, subset: Subset) -> str:
    """Return why the two cells cannot be tested against each other, or "" if they can."""
    for cell in (a, b):
        if not cell.estimate:
            return f"{cell.condition} has no mean. {cell.statistics.reason}"
    if subset.untestable_reason:
        return subset.untestable_reason
    return _get_small_sample_reason(a) or _get_small_sample_reason(b)


def _get_small_sample_reason(cell: Cell) -> str:
    count = cell.statistics.annotators
    if count < MIN_ANNOTATORS:
        return f"A test needs {MIN_ANNOTATORS} annotators in each condition, and {cell.condition} has {count}."
    if np.isnan(cell.statistics.low):
        return f"A test needs two items in each condition, and {cell.condition} has one."
    return ""


def compute_test_against_zero(cell: Cell, untestable_reason: str = "") -> tuple[float, str]:
    """Return the p-value for a true mean of 0 and "", or NaN and why there is no test."""
    if not cell.estimate:
        return np.nan, cell.statistics.reason
    if reason := untestable_reason or _get_small_sample_reason(cell):
        return np.nan, reason
    return cell.estimate.p, ""


def adjust_rows[Row: Significance](rows: list[Row]) -> list[Row]:
    """Set `p_adjusted`, with `rows` as one family of tests."""
    adjusted = estimators.adjust_p_values(np.array([row.p for row in rows]))
    return [replace(row, p_adjusted=p_value) for row, p_value in zip(rows, adjusted, strict=True)]
