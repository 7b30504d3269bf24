"""Means and their differences, with standard errors for crossed annotators and items. See docs/statistics.md.

The last axis of a value array indexes answers. A simulation adds a first axis for its runs, and so uses the same
code as a report.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from annotation.task_types.measures import PERCENT_SCALE, Scale

IntArray = NDArray[np.int64]
FloatValues = Any  # An array of floats, or one float.

ALPHA = 0.05
# Prior intraclass correlations of guesses by annotator and by item, and the prior's weight in minority outcomes.
PRIOR_ANNOTATOR_CORRELATION, PRIOR_ITEM_CORRELATION, PRIOR_WEIGHT = 0.25, 0.25, 20


def sum_by_id(ids: IntArray, values: FloatValues) -> tuple[IntArray, FloatValues]:
    """Return the sorted distinct `ids` and the sum of `values` for each."""
    order = np.argsort(ids, kind="stable")
    starts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    return ids[order[starts]], np.add.reduceat(values[..., order], starts, axis=-1)


def compute_satterthwaite_df(components: list[tuple[FloatValues, float]]) -> FloatValues:
    """Return the degrees of freedom of a sum of variances, given as (variance, df) pairs."""
    epsilon = 1e-30  # If every variance is 0, the components get equal weight.
    denominator = sum((variance + epsilon) ** 2 / (df or epsilon) for variance, df in components)
    return sum(variance + epsilon for variance, _ in components) ** 2 / denominator


@dataclass(frozen=True)
class ClusterInfluence:
    """The influence of each cluster (an annotator, an item, or a pair of both) on an estimate."""

    ids: IntArray
    values: FloatValues
    df: FloatValues
    free_fraction: float  # The degrees of freedom per cluster: (n - 1) / n.

    @classmethod
    def from_answers(cls, ids: IntArray, influences: FloatValues) -> ClusterInfluence:
        ids, influences = sum_by_id(ids, influences)
        free_fraction = 1 - 1 / len(ids)
        return cls(ids, influences / np.sqrt(free_fraction or 1), len(ids) - 1, free_fraction)

    @cached_property
    def variance(self) -> FloatValues:
        return np.vecdot(self.values, self.values)

    @cached_property
    def sort_order(self) -> IntArray:
        return np.argsort(self.ids, kind="stable")

    def __sub__(self, other: ClusterInfluence) -> ClusterInfluence:
        """Shared clusters give the paired t test's degrees of freedom, and separate ones Welch's."""
        match_indices = self.sort_order.take(self.ids.searchsorted(other.ids, sorter=self.sort_order), mode="clip")
        is_shared = self.ids[match_indices] == other.ids
        is_unmatched = np.ones(len(self.ids), bool)
        is_unmatched[match_indices[is_shared]] = False
        free_fraction = min(self.free_fraction, other.free_fraction)
        strata = [
            (self.values[..., is_unmatched], self.free_fraction),
            (self.values[..., match_indices[is_shared]] - other.values[..., is_shared], free_fraction),
            (-other.values[..., ~is_shared], other.free_fraction),
        ]
        df = compute_satterthwaite_df(
            [(np.vecdot(values, values), values.shape[-1] * fraction) for values, fraction in strata if values.size]
        )
        ids = np.concatenate([self.ids[is_unmatched], other.ids[is_shared], other.ids[~is_shared]])
        return ClusterInfluence(ids, np.concatenate([values for values, _ in strata], axis=-1), df, free_fraction)


@dataclass(frozen=True)
class CrossedInfluence:
    """Influence values clustered by annotator, by item, and by annotator-item pair."""

    annotators: ClusterInfluence
    items: ClusterInfluence
    pairs: ClusterInfluence
    hidden_variance: FloatValues  # Pair variance that neither clustering captures when annotators share items.

    @classmethod
    def from_answers(cls, annotators: IntArray, items: IntArray, influences: FloatValues) -> CrossedInfluence:
        clusters = [
            ClusterInfluence.from_answers(ids, influences) for ids in (annotators, items, annotators << 32 | items)
        ]
        return cls(clusters[0], clusters[1], clusters[2], _estimate_hidden_variance(*clusters))

    def __sub__(self, other: CrossedInfluence) -> CrossedInfluence:
        annotators, items, pairs = (
            self.annotators - other.annotators,
            self.items - other.items,
            self.pairs - other.pairs,
        )
        shared_fraction = (len(self.annotators.ids) + len(other.annotators.ids)) / len(annotators.ids) - 1
        hidden_variance = shared_fraction * _estimate_hidden_variance(annotators, items, pairs) + (
            1 - shared_fraction
        ) * (self.hidden_variance + other.hidden_variance)
        return CrossedInfluence(annotators, items, pairs, hidden_variance)

    @property
    def overlap(self) -> FloatValues:
        """The variance that clustering on annotators and clustering on items both count."""
        return np.maximum(self.pairs.variance - self.hidden_variance, 0)

    @property
    def variance(self) -> FloatValues:
        """Clustered both ways (Cameron, Gelbach and Miller 2011), and at least as large as by either way alone."""
        annotators, items = self.annotators.variance, self.items.variance
        return annotators + items - np.minimum(self.overlap, np.minimum(annotators, items))

    @property
    def df(self) -> FloatValues:
        return np.minimum(self.annotators.df, self.items.df)


def _estimate_hidden_variance(
    annotators: ClusterInfluence, items: ClusterInfluence, pairs: ClusterInfluence
) -> FloatValues:
    """Return the correction that gives a complete annotator-by-item table the variance of a two-way ANOVA."""
    annotator_df, item_df = len(annotators.ids) - 1, len(items.ids) - 1
    return (annotator_df * (annotators.variance - pairs.variance) + item_df * (items.variance - pairs.variance)).clip(
        0
    ) / max(annotator_df * item_df, 1)


@dataclass(frozen=True)
class Estimate:
    """A mean, or a difference of estimates."""

    value: FloatValues
    scale: Scale
    influence: CrossedInfluence
    min_variance: FloatValues

    def __sub__(self, other: Estimate) -> Estimate:
        min_variance = self.min_variance + other.min_variance
        return Estimate(
            self.value - other.value, self.scale.difference_scale, self.influence - other.influence, min_variance
        )

    @cached_property
    def standard_error(self) -> FloatValues:
        return np.sqrt(np.maximum(self.influence.variance, self.min_variance))

    @property
    def df(self) -> FloatValues:
        return self.influence.df

    @property
    def p(self) -> FloatValues:
        """The two-sided p-value for a true value of 0."""
        return 2 * stdtr(self.df, -np.abs(self.value) / self.standard_error)

    @property
    def interval(self) -> tuple[FloatValues, FloatValues]:
        margin = stdtrit(self.df, 1 - ALPHA / 2) * self.standard_error
        return np.maximum(self.value - margin, self.scale.low), np.minimum(self.value + margin, self.scale.high)


@dataclass(frozen=True)
class MeanEstimate(Estimate):
    effective_size: float  # Kish's effective sample size.

    def __sub__(self, other: Estimate) -> Estimate:
        difference = super().__sub__(other)
        if self.scale != PERCENT_SCALE or not isinstance(other, MeanEstimate):
            return difference
        return PercentageDifference(**vars(difference), means=(self, other))

    @property
    def interval(self) -> tuple[FloatValues, FloatValues]:
        if self.scale != PERCENT_SCALE:
            return super().interval
        influence, proportion = self.influence, self.value / 100
        observed_variance = np.maximum(
            influence.variance / 100**2 / (proportion * (1 - proportion) + 1e-300), 1 / self.effective_size
        )
        # Few minority outcomes say little about clustering, so raise the relative variance towards the prior.
        prior_variance = (
            1 / self.effective_size
            + PRIOR_ANNOTATOR_CORRELATION / len(influence.annotators.ids)
            + PRIOR_ITEM_CORRELATION / len(influence.items.ids)
        )
        prior_weight = PRIOR_WEIGHT / (PRIOR_WEIGHT + self.effective_size * np.minimum(proportion, 1 - proportion))
        return compute_wilson_interval(
            self.value,
            1 / (observed_variance + prior_weight * np.maximum(prior_variance - observed_variance, 0)),
            self.df,
            0,
            100,
        )


@dataclass(frozen=True)
class PercentageDifference(Estimate):
    means: tuple[MeanEstimate, MeanEstimate]

    @property
    def interval(self) -> tuple[FloatValues, FloatValues]:
        """Widen the side away from 0 by the skew of the means' intervals, so that the interval still agrees with `p`.

        Near 0% and 100%, a study that underestimates the difference also underestimates its variance.
        """
        margin = stdtrit(self.df, 1 - ALPHA / 2) * self.standard_error
        skews = [sum(mean.interval) / 2 - mean.value for mean in self.means]
        far_margin = np.hypot(margin, np.hypot(*skews))
        low = self.value - np.where(self.value > 0, margin, far_margin)
        high = self.value + np.where(self.value < 0, margin, far_margin)
        return np.maximum(low, self.scale.low), np.minimum(high, self.scale.high)


def compute_annotator_weights(annotators: IntArray) -> FloatValues:
    """Return a weight per answer. The weights sum to 1, and each annotator's weights have the same sum."""
    _, annotator_indices, counts = np.unique(annotators, return_inverse=True, return_counts=True)
    return 1 / (len(counts) * counts[annotator_indices])


def estimate_mean(
    values: FloatValues, annotators: IntArray, items: IntArray, scale: Scale, pooled: bool = False
) -> MeanEstimate:
    """Return the mean of per-annotator means or, if `pooled`, that of all answers.

    `annotators` and `items` are non-negative ids. `values` has no NaN.
    """
    weights = np.full(len(annotators), 1 / len(annotators)) if pooled else compute_annotator_weights(annotators)
    # Clip, so that floating-point error does not change the mean of identical values.
    value = np.clip(values @ weights, values.min(axis=-1), values.max(axis=-1))
    influences = weights * (values - value[..., None])
    effective_size = 1 / (weights @ weights)
    # The variance floor for identical values is that of a single value differing by `scale.step`.
    return MeanEstimate(
        value,
        scale,
        CrossedInfluence.from_answers(annotators, items, influences),
        (scale.step / effective_size) ** 2,
        effective_size,
    )


def compute_wilson_interval(
    value: FloatValues, effective_size: FloatValues, df: FloatValues, low: float, high: float
) -> tuple[FloatValues, FloatValues]:
    """Return Wilson's score interval for a `value` between `low` and `high`."""
    span = high - low
    proportion = np.clip((value - low) / span, 0, 1)
    variance, t_squared_per_answer = proportion * (1 - proportion), stdtrit(df, 1 - ALPHA / 2) ** 2 / effective_size
    centre, margin = (
        proportion + t_squared_per_answer / 2,
        np.sqrt(t_squared_per_answer * variance + t_squared_per_answer**2 / 4),
    )
    lower, upper = (
        low + span * np.clip((centre + sign * margin) / (1 + t_squared_per_answer), 0, 1) for sign in (-1, 1)
    )
    return np.minimum(lower, value), np.maximum(upper, value)


def adjust_p_values(p_values: FloatValues) -> FloatValues:
    """Apply Holm's adjustment. NaN stays NaN and does not count as a test.

    statsmodels' `multipletests` runs a full garbage collection per call, which is too slow for one call per subset
    and measure.
    """
    test_count = np.count_nonzero(~np.isnan(p_values))
    order, adjusted = np.argsort(p_values)[:test_count], np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(test_count, 0, -1)), 1)
    return adjusted
