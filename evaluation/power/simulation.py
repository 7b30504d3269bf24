"""Simulate answers from a latent-variable model, for power analysis and calibration.

Each answer has a standard normal latent value: the sum of random effects for the annotator, the item, their
interactions with the condition and with each other, and noise. A condition shifts the latent value, and thresholds
turn it into a guess or a rating.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from annotation.design.assignment import TrialAssignment
from annotation.task_types.measures import PERCENT_SCALE, RATING_SCALE, Measure, Scale
from evaluation.statistics import estimators
from evaluation.statistics.estimators import (
    FloatValues,
    IntArray,
    MeanEstimate,
)

MAX_BATCH_ANSWERS = 2_000_000  # Answers in memory at once.
MAX_SCALE_STEPS = 10  # A finer scale is simulated in this many steps.


class TrialLayout(NamedTuple):
    """The annotator, item and condition of each trial, numbered from 0."""

    annotators: IntArray
    items: IntArray
    conditions: IntArray

    @classmethod
    def from_slots(
        cls, slots: Sequence[Sequence[TrialAssignment]], conditions: Sequence[str], dataset: int = 0
    ) -> Self:
        rows = [
            (annotator, trial.item, conditions.index(trial.condition))
            for annotator, slot in enumerate(slots)
            for trial in slot
            if trial.dataset == dataset and trial.condition in conditions
        ]
        return cls(*np.array(rows, dtype=np.int64).reshape(-1, 3).T.copy())

    def select_trials(self, item_fraction: float, trial_fraction: float, rng: Generator) -> Self:
        """Keep `item_fraction` of the items and `trial_fraction` of their trials, for a conditional measure."""
        item_ids = np.unique(self.items)
        kept_items = rng.permutation(item_ids)[: round(item_fraction * len(item_ids))]
        is_kept = np.isin(self.items, kept_items) & (rng.random(len(self.items)) < trial_fraction)
        return type(self)(*(ids[is_kept] for ids in self))

    def compute_group_ids(self) -> list[IntArray]:
        """Return, per variance component, each trial's group id. Trials in a group share that random effect."""
        annotators, items, conditions = self
        pairs = [annotators << 32 | conditions, items << 32 | conditions, annotators << 32 | items]
        return [np.unique(ids, return_inverse=True)[1] for ids in (annotators, items, *pairs)]


@dataclass(frozen=True)
class VarianceComponents:
    """Fractions of the latent variance. The remainder is noise."""

    annotator: float
    item: float
    annotator_by_condition: float
    item_by_condition: float
    annotator_by_item: float


@dataclass(frozen=True)
class Population:
    scale: Scale
    probabilities: tuple[float, ...]  # Of each scale point in the baseline condition, in ascending order.
    variances: VarianceComponents

    @property
    def thresholds(self) -> FloatValues:
        return ndtri(np.clip(np.cumsum(self.probabilities)[:-1], 1e-9, 1 - 1e-9))

    def compute_mean(self, shift: FloatValues = 0.0) -> FloatValues:
        """Return the true mean of a condition whose latent effect is `shift`."""
        return self.scale.low + self.scale.step * ndtr(np.subtract.outer(shift, self.thresholds)).sum(axis=-1)

    def solve_shift(self, mean: float) -> float:
        """Return the latent effect for which the true mean is `mean`."""
        return brentq(lambda shift: self.compute_mean(shift) - mean, -20, 20)

    def with_mean(self, mean: float) -> Self:
        """Return a copy whose baseline condition has the true mean `mean`."""
        cumulative = ndtr(self.thresholds - self.solve_shift(mean))
        return replace(self, probabilities=tuple(np.diff(cumulative, prepend=0, append=1).tolist()))

    def simulate_answers(self, layout: TrialLayout, shifts: Sequence[float], runs: int, rng: Generator) -> FloatValues:
        """Return an array of shape (runs, trials). Each run draws new annotators and items."""
        variances = astuple(self.variances)
        latent = rng.standard_normal((runs, len(layout.items))) * np.sqrt(1 - sum(variances))
        for variance, group in zip(variances, layout.compute_group_ids(), strict=True):
            latent += (rng.standard_normal((runs, group.max() + 1)) * np.sqrt(variance))[:, group]
        latent += np.asarray(shifts)[layout.conditions]
        levels = np.zeros(latent.shape, np.uint8)
        for threshold in self.thresholds:
            levels += latent > threshold
        return self.scale.low + float(self.scale.step) * levels

    def simulate_estimates(
        self, layout: TrialLayout, shifts: Sequence[float], runs: int, rng: Generator
    ) -> Iterator[list[MeanEstimate]]:
        """Yield the report's estimate of each condition's mean, for one batch of runs at a time."""
        batch_size = max(MAX_BATCH_ANSWERS // len(layout.items), 1)
        for start in range(0, runs, batch_size):
            answers = self.simulate_answers(layout, shifts, min(batch_size, runs - start), rng)
            condition_masks = (layout.conditions == index for index in range(len(shifts)))
            yield [
                estimators.estimate_mean(answers[:, mask], layout.annotators[mask], layout.items[mask], self.scale)
                for mask in condition_masks
            ]


def fit_population(values: FloatValues, layout: TrialLayout, default: Population) -> Population:
    """Fit a population to `values` by the method of moments.

    Each variance component follows from the covariance of answers that share an annotator, an item, or either within
    a condition. `default` supplies the components for which `layout` has no such pairs.
    """
    scale = default.scale
    levels = np.rint((values - scale.low) / scale.step).astype(int)
    probabilities = np.bincount(levels, minlength=len(default.probabilities)) / len(levels)
    population = replace(default, probabilities=tuple(probabilities.tolist()))
    residuals = values - (np.bincount(layout.conditions, values) / np.bincount(layout.conditions))[layout.conditions]

    def sum_pair_products(group: IntArray) -> FloatValues:
        """The sum of products over pairs of answers within a group, and the number of pairs."""
        sizes = np.bincount(group)
        return np.array([np.square(np.bincount(group, residuals)).sum() - residuals @ residuals, sizes @ (sizes - 1)])

    same_annotator, same_item, same_annotator_and_condition, same_item_and_condition, same_annotator_and_item = map(
        sum_pair_products, layout.compute_group_ids()
    )
    pair_sums = [
        same_annotator - same_annotator_and_condition - same_annotator_and_item,
        same_item - same_item_and_condition - same_annotator_and_item,
        same_annotator_and_condition,
        same_item_and_condition,
        same_annotator_and_item,
    ]
    # Unrelated answers are independent, so their covariance estimates the bias from subtracting the means.
    total = np.array([-(residuals @ residuals), len(values) * (len(values) - 1)])
    unrelated = total - same_annotator - same_item + same_annotator_and_item
    offset = unrelated[0] / max(unrelated[1], 1)

    nodes, node_weights = np.polynomial.hermite_e.hermegauss(80)
    correlation_grid = np.linspace(0, 0.95, 96)
    exceedance = ndtr(
        (np.outer(np.sqrt(correlation_grid), nodes)[..., None] - population.thresholds)
        / np.sqrt(1 - correlation_grid)[:, None, None]
    )
    expected = scale.step * exceedance.sum(axis=-1)
    covariances = np.square(expected - expected[0, 0]) @ node_weights / node_weights.sum()
    correlations = [
        np.interp(total / pair_count - offset, covariances, correlation_grid) if pair_count else np.nan
        for total, pair_count in pair_sums
    ]

    defaults = default.variances
    annotator, annotator_by_condition = _split_variance(
        correlations[0], correlations[2], defaults.annotator, defaults.annotator_by_condition
    )
    item, item_by_condition = _split_variance(
        correlations[1], correlations[3], defaults.item, defaults.item_by_condition
    )
    annotator_by_item = (
        defaults.annotator_by_item if np.isnan(correlations[4]) else max(correlations[4] - annotator - item, 0)
    )
    components = np.array([annotator, item, annotator_by_condition, item_by_condition, annotator_by_item])
    return replace(population, variances=VarianceComponents(*(components / max(components.sum() / 0.95, 1)).tolist()))


def _split_variance(
    across: float, within: float, default_main: float, default_interaction: float
) -> tuple[float, float]:
    """Return the main and interaction variances, from the correlations `across` and `within` conditions."""
    if np.isnan(within):
        return (default_main if np.isnan(across) else across), default_interaction
    if np.isnan(across):
        across = within * default_main / (default_main + default_interaction)
    return min(across, within), max(within - across, 0)


# Rounded estimates from the IMDb answers of Feldhus et al. (2023), with slightly larger annotator variances.
DEFAULT_GUESS_POPULATION = Population(PERCENT_SCALE, (0.25, 0.75), VarianceComponents(0.05, 0.45, 0.03, 0.12, 0.1))
DEFAULT_RATING_POPULATION = Population(
    RATING_SCALE, (0.08, 0.08, 0.12, 0.14, 0.2, 0.2, 0.18), VarianceComponents(0.08, 0.2, 0.06, 0.12, 0.04)
)


def build_default_population(measure: Measure) -> Population:
    """Return the population to assume without a pilot: that of guesses for percentages, and otherwise of ratings."""
    low, high, step = measure.scale
    default = DEFAULT_GUESS_POPULATION if step == PERCENT_SCALE.step else DEFAULT_RATING_POPULATION
    if measure.default_probabilities:
        return Population(measure.scale, measure.default_probabilities, default.variances)
    if measure.scale == default.scale:
        return default
    step_count = min(round((high - low) / step), MAX_SCALE_STEPS)
    cumulative = np.cumsum([0, *default.probabilities])
    stretched = np.interp(np.linspace(0, 1, step_count + 2), np.linspace(0, 1, len(cumulative)), cumulative)
    scale = Scale(low, high, (high - low) / step_count)
    return Population(scale, tuple(np.diff(stretched).tolist()), default.variances)
