"""Apply the report's test of a measure to simulated runs of one study size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from annotation.design.assignment import TrialAssignment
from annotation.design.limits import MIN_ANNOTATORS
from evaluation.power.design import PowerDesign
from evaluation.power.effects import Effect
from evaluation.power.simulation import TrialLayout
from evaluation.statistics.estimators import Estimate, MeanEstimate

MIN_RUNS = 200


class SimulationBudget(NamedTuple):
    answer_count: int  # Over all runs, so that a large design gets fewer runs.
    max_runs: int


CURVE_BUDGET = SimulationBudget(answer_count=3_000_000, max_runs=1000)


class SimulatedTest(NamedTuple):
    """The last group of trials in `layout` has the effect, and the others have the baseline mean."""

    layout: TrialLayout  # Its `conditions` number the groups.
    group_count: int  # 1 for a preference, 2 for two conditions, and 4 for their pre-tests and tests.

    @classmethod
    def from_slots(
        cls,
        slots: Sequence[Sequence[TrialAssignment]],
        design: PowerDesign,
        effect: Effect,
        seed: int,
    ) -> SimulatedTest:
        measure, pilot = effect.measure, effect.estimate
        conditions = effect.conditions[: 1 if measure.is_preference else 2]
        pretest_slots = [slot[: design.pretest] for slot in slots]
        test_slots = pretest_slots if design.retest == "same" else [slot[design.pretest :] for slot in slots]
        test = TrialLayout.from_slots(test_slots, conditions, effect.dataset_index)
        if not measure.is_gain:
            # With the assignment's `seed`, the kept items would be exactly those of the first annotators.
            rng = np.random.default_rng([seed, 1])
            return cls(test.select_trials(pilot.item_fraction, pilot.trial_fraction, rng), len(conditions))
        pretest = TrialLayout.from_slots(pretest_slots, conditions, effect.dataset_index)
        test = test._replace(conditions=test.conditions + 2)
        return cls(TrialLayout(*map(np.concatenate, zip(pretest, test, strict=True))), 4)

    def simulate_power(self, effect: Effect, budget: SimulationBudget, seed: int) -> tuple[float, int]:
        """Return the fraction of runs that are significant in the true direction, and the number of runs."""
        layout = self.layout
        for group in range(self.group_count):
            mask = layout.conditions == group
            if len(set(layout.annotators[mask])) < MIN_ANNOTATORS or len(set(layout.items[mask])) < 2:
                return 0.0, 0  # The report would not test it.
        runs = min(max(budget.answer_count // len(layout.items), MIN_RUNS), budget.max_runs)
        shifts = [*[0] * (self.group_count - 1), effect.shift]
        significant_count = 0
        for means in effect.population.simulate_estimates(layout, shifts, runs, np.random.default_rng(seed)):
            estimate = _compute_effect(means)
            significant_count += int(np.sum((estimate.p < effect.alpha) & (estimate.value * effect.shift > 0)))
        return significant_count / runs, runs


def _compute_effect(means: list[MeanEstimate]) -> Estimate:
    match means:
        case [before_a, before_b, after_a, after_b]:
            return (after_b - before_b) - (after_a - before_a)
        case [a, b]:
            return b - a
        case _:
            return means[0]
