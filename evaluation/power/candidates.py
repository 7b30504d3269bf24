"""Rank a grid of designs by their paid hours, with the power that the variance formula gives each."""

from collections.abc import Sequence
from math import lcm
from typing import NamedTuple

import numpy as np

from annotation.design.assignment import WITHIN_SUBJECTS_DESIGNS
from corpus.exceptions import BadInput
from evaluation.power.design import PowerDesign
from evaluation.power.effects import Effect
from evaluation.power.formula import StudySizes, approximate_power, compute_arm
from evaluation.statistics.estimators import FloatValues, IntArray

DEFAULT_MAX_MINUTES = 30
MIN_ANNOTATORS_PER_ITEM = 2  # Agreement is undefined with fewer.
MAX_ANNOTATORS_PER_ITEM = 200
MAX_SEARCHED_TRIALS = 100_000  # A larger design takes too long to simulate.


class Candidate(NamedTuple):
    design: PowerDesign
    hours: float
    power: float  # By the formula.


class CandidateGrid:
    """Varies the items of the datasets that `effects` are about, the annotators per item and the trials of each."""

    def __init__(self, design: PowerDesign, effects: Sequence[Effect], max_minutes: float = DEFAULT_MAX_MINUTES):
        self.design = design
        self.dataset_indices = sorted({effect.dataset_index for effect in effects})
        limits = [design.get_item_limit(index) for index in self.dataset_indices]
        self.max_items = min(limit.max_count for limit in limits)
        item_step = lcm(*(limit.step for limit in limits))
        axes = (
            _list_multiples(item_step, min(self.max_items, MAX_SEARCHED_TRIALS // 4), 160),
            _list_multiples(1, MAX_ANNOTATORS_PER_ITEM, 30, MIN_ANNOTATORS_PER_ITEM),
            self._list_trial_limits(max_minutes),
        )
        columns = [axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")]
        hours = self._estimate_hours(self._build_sizes(*columns))
        order = np.argsort(hours, kind="stable")[: np.isfinite(hours).sum()]
        self.columns, self.hours = [column[order] for column in columns], hours[order]
        sizes = self._build_sizes(*self.columns)
        self.powers = np.min([approximate_power(design, effect, sizes) for effect in effects], axis=0)

    def find_cheapest(self, min_power: float) -> Candidate | None:
        indices = np.flatnonzero(self.powers >= min_power)
        return self._build_candidate(int(indices[0])) if len(indices) else None

    @property
    def max_power(self) -> float:
        return float(self.powers.max(initial=0))

    def _build_candidate(self, index: int) -> Candidate:
        item_count, annotators_per_item, trial_limit = (int(column[index]) for column in self.columns)
        shapes = list(self.design.shapes)
        for dataset_index in self.dataset_indices:
            shapes[dataset_index] = shapes[dataset_index]._replace(item_count=item_count)
        design = self.design._replace(
            shapes=shapes, annotators_per_item=annotators_per_item, max_trials_per_annotator=trial_limit
        )
        return Candidate(design, float(self.hours[index]), float(self.powers[index]))

    def _build_sizes(self, items: IntArray, annotators_per_item: IntArray, trial_limits: IntArray) -> StudySizes:
        item_counts = [
            items if index in self.dataset_indices else shape.item_count
            for index, shape in enumerate(self.design.shapes)
        ]
        return StudySizes(item_counts, annotators_per_item, trial_limits)

    def _list_trial_limits(self, max_minutes: float) -> IntArray:
        """Return multiples of the number of conditions where possible, which balance each annotator's conditions."""
        design, duration_model = self.design, self.design.duration_model
        trial_seconds = 60 * (max_minutes - duration_model.estimate_minutes(0))
        max_trials = min(int(trial_seconds / duration_model.seconds_per_item + 1e-9), MAX_SEARCHED_TRIALS)
        if design.annotators_per_item is None and design.max_trials_per_annotator:  # Given as an option.
            max_trials = min(max_trials, design.max_trials_per_annotator * design.showing_count)
        condition_count = max(len(shape.conditions) for shape in design.shapes)
        min_trials = condition_count if design.name == "within" else design.pretest + 1
        if design.retest == "same":
            min_trials = 2 * design.pretest
        if max_trials < min_trials:
            minutes = duration_model.estimate_minutes(min_trials)
            message = f"The shortest session takes {minutes:.1f} minutes, but `max_minutes` is {max_minutes:g}."
            raise BadInput(message, code="max_minutes_too_low", max_minutes=max_minutes)
        if design.retest == "same":
            return np.array([design.pretest])
        is_balanced = design.name in WITHIN_SUBJECTS_DESIGNS and condition_count <= max_trials
        return _list_multiples(condition_count if is_balanced else 1, max_trials, 30, min_trials)

    def _estimate_hours(self, sizes: StudySizes) -> FloatValues:
        """Return infinity for a design that cannot be assigned or simulated."""
        design = self.design
        conditions = list(dict.fromkeys(name for shape in design.shapes for name in shape.conditions))
        arm_conditions = conditions[:1] if design.name in WITHIN_SUBJECTS_DESIGNS else conditions
        annotator_count: FloatValues = 0
        trial_count: FloatValues = 0
        is_valid = np.ones(len(sizes.trial_limit), bool)
        for condition in arm_conditions:
            arm = compute_arm(design, sizes, condition)
            annotator_count, trial_count = annotator_count + arm.annotators, trial_count + arm.trials
            if design.retest == "same":
                is_valid &= sum(sizes.items) >= design.pretest
            else:
                is_valid &= arm.trials // arm.annotators > design.pretest
        mean_minutes = design.duration_model.estimate_minutes(design.showing_count * trial_count / annotator_count)
        return np.where(is_valid & (trial_count <= MAX_SEARCHED_TRIALS), annotator_count * mean_minutes / 60, np.inf)


def _list_multiples(step: int, maximum: int, max_count: int, minimum: int = 2) -> IntArray:
    """Return up to `max_count` multiples of `step` between `minimum` and `maximum`, spaced geometrically."""
    first, last = -(-minimum // step), maximum // step
    if last - first < max_count:
        return step * np.arange(first, last + 1)
    return step * np.unique(np.rint(np.geomspace(first, last, max_count)).astype(int))
