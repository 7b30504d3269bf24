"""Approximate the power of the report's test from the variance of a difference, for many study sizes at once.

The model is that of `simulation`. Its latent correlations become covariances of answers, and the variance of a mean is
the sum of the covariances of all pairs of its answers.
"""

from collections.abc import Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import expi, ndtr, stdtrit

from annotation.design.assignment import WITHIN_SUBJECTS_DESIGNS
from annotation.design.limits import MIN_ANNOTATORS
from evaluation.power.design import PowerDesign
from evaluation.power.effects import Effect
from evaluation.power.simulation import Population
from evaluation.statistics.estimators import FloatValues


class StudySizes(NamedTuple):
    """Numbers, or arrays with an element for each candidate design."""

    items: Sequence[FloatValues]  # For each dataset.
    annotators_per_item: FloatValues
    trial_limit: FloatValues  # The most trials that are assigned to one annotator.


class Arm(NamedTuple):
    """A group of annotators who see the same conditions."""

    annotators: FloatValues
    trials: FloatValues  # Of all its annotators.


class GroupVariance(NamedTuple):
    """One group's part of the variance of an effect."""

    actual: FloatValues
    by_annotator: FloatValues  # Clustered on annotators alone. It is a lower bound of the report's estimate.
    annotator_count: FloatValues  # Those with a value in the group.


def compute_arm(design: PowerDesign, sizes: StudySizes, condition: str) -> Arm:
    """Return the arm that sees `condition`. In a within-subjects design, that is the whole study."""
    trials, min_annotators = 0, 0
    for shape, item_count in zip(design.shapes, sizes.items, strict=True):
        if design.name in WITHIN_SUBJECTS_DESIGNS:
            condition_count = len(shape.conditions)
        else:
            condition_count = shape.conditions.count(condition)
        trials = trials + item_count * condition_count * sizes.annotators_per_item
        viewer_count = sizes.annotators_per_item * (1 if design.name == "within" else condition_count)
        min_annotators = np.maximum(min_annotators, viewer_count)
    return Arm(np.maximum(np.ceil(trials / sizes.trial_limit), min_annotators), trials)


def approximate_power(design: PowerDesign, effect: Effect, sizes: StudySizes) -> FloatValues:
    """Return the power for `effect`, which is 0 where the report would have too few annotators for a test."""
    arm = compute_arm(design, sizes, effect.conditions[0])
    pretest_fraction = 0 if design.retest == "same" else np.minimum(design.pretest * arm.annotators / arm.trials, 0.999)
    # Each group of trials has a latent shift and a fraction of its condition's trials.
    groups = [(effect.shift, 1 - pretest_fraction)]
    if not effect.measure.is_preference:
        groups.append((0, 1 - pretest_fraction))
    if effect.measure.is_gain:
        groups += [(0, 1 if design.retest == "same" else pretest_fraction)] * 2

    parts = [_compute_group_variance(design, effect, sizes, arm, shift, fraction) for shift, fraction in groups]
    variance = sum(part.actual for part in parts)
    estimated_variance = np.maximum(variance, sum(part.by_annotator for part in parts))
    annotator_count = reduce(np.minimum, (part.annotator_count for part in parts))
    item_count = sizes.items[effect.dataset_index] * effect.estimate.item_fraction
    arm_count = 1 if design.name in WITHIN_SUBJECTS_DESIGNS or effect.measure.is_preference else 2
    df = np.maximum(np.rint(np.minimum(arm_count * (annotator_count - 1), item_count - 1)), 1)
    power = _compute_t_test_power(
        abs(effect.difference) / np.sqrt(variance), np.sqrt(estimated_variance / variance), df, effect.alpha
    )
    return np.where((np.rint(annotator_count) >= MIN_ANNOTATORS) & (item_count >= 2), power, 0)


def _compute_group_variance(
    design: PowerDesign, effect: Effect, sizes: StudySizes, arm: Arm, shift: float, phase_fraction: FloatValues
) -> GroupVariance:
    population, variances, measure = effect.population, effect.population.variances, effect.measure
    item_count = sizes.items[effect.dataset_index] * effect.estimate.item_fraction
    trial_fraction = phase_fraction * effect.estimate.trial_fraction
    answer_count = item_count * sizes.annotators_per_item * trial_fraction
    annotator_count, weight_inflation = _estimate_annotator_counts(effect, answer_count, arm.annotators)

    total = _compute_covariance(population, 1, shift, shift)
    annotator = _compute_covariance(population, variances.annotator + variances.annotator_by_condition, shift, shift)
    item = _compute_covariance(population, variances.item + variances.item_by_condition, shift, shift)
    shows_items_twice = design.name == "within" or (measure.is_gain and design.retest == "same")
    # What the groups share cancels in their difference.
    shared_annotator = shared_item = shared_pair = 0.0
    if not measure.is_preference:
        shared_item = _compute_covariance(population, variances.item, 0, effect.shift)
        if design.name in WITHIN_SUBJECTS_DESIGNS or measure.is_gain:
            shared_annotator = _compute_covariance(population, variances.annotator, 0, effect.shift)
        if shows_items_twice:
            correlation = variances.annotator + variances.item + variances.annotator_by_item
            shared_pair = _compute_covariance(population, correlation, 0, effect.shift) - shared_item - shared_annotator
        if measure.is_gain and not shift:  # Three groups of the four have no shift.
            shared_item = _compute_covariance(population, variances.item, 0, 0) * 2 / 3 + shared_item / 3
    independent = total * weight_inflation - annotator - shared_pair * trial_fraction
    by_annotator = (
        independent / answer_count + (annotator - shared_annotator * annotator_count / arm.annotators) / annotator_count
    )
    actual = by_annotator - item * trial_fraction / answer_count + (item - shared_item) / item_count
    if shows_items_twice:
        by_annotator = by_annotator - shared_item * trial_fraction / answer_count
    return GroupVariance(actual, by_annotator, annotator_count)


def _estimate_annotator_counts(
    effect: Effect, answer_count: FloatValues, arm_size: FloatValues
) -> tuple[FloatValues, FloatValues]:
    """Return the number of annotators with an answer, and the factor by which their unequal counts raise variance."""
    mean_count = answer_count / arm_size
    measured_fraction = effect.estimate.item_fraction * effect.estimate.trial_fraction
    if measured_fraction == 1:
        lower_count = np.maximum(np.floor(mean_count), 1)  # Counts differ by at most 1.
        remainder = np.maximum(mean_count - lower_count, 0)
        inflation = (lower_count + remainder) * ((1 - remainder) / lower_count + remainder / (lower_count + 1))
        return np.minimum(arm_size, answer_count), inflation
    # The counts are binomial. Their variance is `1 - measured_fraction` times that of Poisson counts.
    nonzero_fraction = 1 - (1 - measured_fraction) ** np.maximum(mean_count / measured_fraction, 1)
    annotator_count = np.minimum(arm_size * nonzero_fraction, answer_count)
    return annotator_count, 1 + (1 - measured_fraction) * (_compute_poisson_inflation(mean_count) - 1)


def _compute_poisson_inflation(mean_count: FloatValues) -> FloatValues:
    """Return E[n] E[1/n] for a Poisson count n, given n > 0."""
    rate = np.clip(mean_count, 1e-6, 500)  # `expi` overflows above 700.
    reciprocal_sum = np.exp(-rate) * (expi(rate) - np.euler_gamma - np.log(rate))
    return rate * reciprocal_sum / np.expm1(-rate) ** 2


@cache
def _get_quadrature() -> tuple[FloatValues, FloatValues]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(48)
    return nodes, weights / weights.sum()


def _compute_covariance(population: Population, correlation: float, shift: float, other_shift: float) -> float:
    """Return the covariance of two answers whose latent values have `correlation`. 1 gives an answer's variance."""
    step, thresholds = population.scale.step, population.thresholds
    if correlation == 1:
        exceedance = ndtr(shift - thresholds)
        return step**2 * (np.minimum.outer(exceedance, exceedance).sum() - exceedance.sum() ** 2)
    nodes, weights = _get_quadrature()
    latent = np.add.outer([shift, other_shift], np.sqrt(correlation) * nodes)
    first, second = step * ndtr(np.subtract.outer(latent, thresholds) / np.sqrt(1 - correlation)).sum(axis=-1)
    return (first * second) @ weights - (first @ weights) * (second @ weights)


def _compute_t_test_power(
    noncentrality: FloatValues, error_ratio: FloatValues, df: FloatValues, alpha: float
) -> FloatValues:
    """Use the normal approximation of the noncentral t (Abramowitz and Stegun, 26.7.10), which is fast on arrays.

    `error_ratio` is the estimated standard error divided by the actual one.
    """
    distinct_df, indices = np.unique(df, return_inverse=True)
    critical = stdtrit(distinct_df, 1 - alpha / 2)[indices] * error_ratio
    return ndtr((noncentrality - critical * (1 - 1 / (4 * df))) / np.sqrt(1 + critical**2 / (2 * df)))
