"""A design with the effects that it must detect: simulate it at any size, and describe the assumptions."""

from dataclasses import astuple, dataclass
from functools import cache
from math import inf
from typing import Self

from pandas import DataFrame

from annotation.design.assignment import assign_trials
from annotation.design.limits import MIN_ANNOTATORS
from annotation.task_types.measures import Measure
from corpus.exceptions import BadInput
from evaluation.power.design import PowerDesign
from evaluation.power.effects import Effect, PilotEstimate, build_effects, get_default_estimate
from evaluation.power.pilot import estimate_pilot_population, select_pilot_answers
from evaluation.power.results import CurvePoint, PowerAnalysis
from evaluation.power.simulated_tests import CURVE_BUDGET, SimulatedTest, SimulationBudget
from evaluation.statistics.estimators import ALPHA

MAX_TRIAL_SECONDS = 3600
MAX_PLANNED_TRIALS = 400_000  # A larger study is not simulated as planned.


@dataclass(frozen=True)
class PowerProblem:
    design: PowerDesign
    effects: list[Effect]
    target: float
    seed: int
    hourly_rate: float | None

    @classmethod
    def from_options(
        cls,
        design: PowerDesign,
        difference: float | None = None,
        *,
        measure: str | None = None,
        baseline: float | None = None,
        pilot: DataFrame | None = None,
        study_pilot: DataFrame | None = None,
        seconds: float | None = None,
        target: float = 0.8,
        seed: int = 1,
        hourly_rate: float | None = None,
    ) -> Self:
        """`difference` is relative to the mean `baseline`, in the units of `measure`. Either replaces the hypotheses.

        `measure` defaults to the task's first, and `difference` to the measure's own. `pilot` is an answers table.
        Without it, `study_pilot` is used for each dataset and measure that it has enough answers for.
        """
        if not 0 < target < 1:
            raise BadInput(f"`target` must be between 0 and 1, got {target:g}.", code="invalid_target", target=target)
        if seconds is not None and not 0 < seconds <= MAX_TRIAL_SECONDS:
            message = f"`seconds` must be above 0 and at most {MAX_TRIAL_SECONDS:,}, got {seconds:g}."
            raise BadInput(message, code="invalid_seconds", seconds=seconds)
        if hourly_rate is not None and not 0 < hourly_rate < inf:
            raise BadInput(f"`hourly_rate` must be above 0, got {hourly_rate:g}.", code="invalid_hourly_rate")
        if measure is not None or difference is not None:
            design = design._replace(hypotheses=())

        @cache
        def estimate_population(outcome: Measure, dataset_index: int) -> PilotEstimate:
            if pilot is not None:
                return estimate_pilot_population(pilot, outcome, design.task)
            if study_pilot is not None:
                answers = study_pilot[study_pilot["dataset"] == design.dataset_names[dataset_index]]
                if select_pilot_answers(answers, outcome) is not None:
                    return estimate_pilot_population(answers, outcome, design.task)
            return get_default_estimate(outcome)

        effects = build_effects(design, measure, difference, baseline, estimate_population)
        pilot_seconds = max(effect.estimate.median_seconds for effect in effects)
        seconds = seconds or pilot_seconds or design.duration_model.seconds_per_item
        design = design._replace(duration_model=design.duration_model._replace(seconds_per_item=seconds))
        return cls(design, effects, target, seed, hourly_rate)

    @property
    def goal(self) -> str:
        """The object of "to detect"."""
        if len(self.effects) > 1:
            return f"the least detectable of the {len(self.effects)} hypotheses"
        return self.effects[0].description

    def simulate_design(self, design: PowerDesign, budget: SimulationBudget = CURVE_BUDGET) -> CurvePoint:
        """`design` is a resized `self.design`."""
        per_item = design.annotators_per_item or 1
        slots = assign_trials(design.name, design.shapes, per_item, design.max_trials_per_annotator, self.seed)
        # Conditions are assigned alike, so effects that differ only in theirs have the same power.
        distinct = {(effect.dataset_index, effect.measure.name, effect.shift): effect for effect in self.effects}
        budget = budget._replace(answer_count=budget.answer_count // len(distinct))
        power, runs = min(
            SimulatedTest.from_slots(slots, design, effect, self.seed).simulate_power(effect, budget, self.seed)
            for effect in distinct.values()
        )
        trial_counts = [design.showing_count * len(slot) for slot in slots]
        if design.retest == "same":
            trial_counts = [min(count, 2 * design.pretest) for count in trial_counts]
        hours = design.duration_model.estimate_total_hours(trial_counts)
        cost = round(hours * self.hourly_rate, 2) if self.hourly_rate else None
        item_count = design.shapes[self.effects[0].dataset_index].item_count
        return CurvePoint(len(slots), per_item, max(trial_counts), hours, power, runs, item_count, cost)

    def simulate_planned_design(self) -> CurvePoint | None:
        if self.design.annotators_per_item and sum(self.design.count_trials()) <= MAX_PLANNED_TRIALS:
            return self.simulate_design(self.design)
        return None

    def describe_hours(self, point: CurvePoint) -> str:
        cost_clause = f", which cost {point.cost:,.2f} at {self.hourly_rate:g} an hour" if self.hourly_rate else ""
        return f"They need about {point.hours:,g} hours in all{cost_clause}."

    def build_analysis(
        self, points: list[CurvePoint], needed: CurvePoint | None, summary: str, size_sentence: str = ""
    ) -> PowerAnalysis:
        """Add the study as planned to `points` and to `summary`. `size_sentence` replaces the first assumption."""
        planned = self.simulate_planned_design()
        if planned and planned.runs:
            summary += f" As planned, with {planned.annotators:,} annotators, the chance is {planned.power:.0%}."
        elif planned:
            summary += (
                f" As planned, a condition has fewer than {MIN_ANNOTATORS} annotators, so there would be no test."
            )
        points = sorted({*points, *filter(None, (needed, planned))})
        assumptions = self.list_assumptions()
        assumptions[0] = size_sentence or assumptions[0]
        indices = {effect.dataset_index for effect in self.effects}
        datasets = [name for index, name in enumerate(self.design.dataset_names) if index in indices]
        return PowerAnalysis(points, needed, planned, self.target, summary, assumptions, datasets)

    def list_assumptions(self) -> list[str]:
        design, first = self.design, self.effects[0]
        shape = design.shapes[first.dataset_index]
        assigned = f"{len(shape.conditions)} {'pairs' if first.measure.is_preference else 'conditions'}"
        assumptions = [f"The design is {design.name}, with {shape.item_count:,} items and {assigned}."]
        for number, (hypothesis, effect) in enumerate(zip(design.hypotheses, self.effects, strict=False), 1):
            assumptions.append(f"H{number} is true of {hypothesis.b} and {hypothesis.a}: {effect.description}.")
        if not design.hypotheses:
            assumptions.append(f"Two conditions truly differ: {first.description}.")
        family = f"{round(ALPHA / first.alpha)} {'hypotheses' if design.hypotheses else 'pairs'}"
        adjustment = f", at the strictest step of Holm's adjustment for {family}" if first.alpha < ALPHA else ""
        assumptions.append(f"The test is the report's, two-sided at {ALPHA:.0%}{adjustment}.")
        has_several_measures = len({effect.measure.name for effect in self.effects}) > 1
        for effect in self.effects:
            prefix = f"For {effect.measure.name}: " if has_several_measures else ""
            assumptions.append(prefix + _describe_estimate(effect))
        assumptions.append(
            f"A trial takes {design.duration_model.seconds_per_item:.3g} seconds, and each annotator needs "
            f"{design.duration_model.estimate_minutes(0):.0f} minutes besides."
        )
        return list(dict.fromkeys(assumptions))


def _describe_estimate(effect: Effect) -> str:
    text = (
        f"{effect.estimate.source_description} Shares of the variance: "
        + "annotators {:.0%}, items {:.0%}, annotators' reactions to a condition {:.0%}, items' reactions {:.0%}, "
        "an annotator's own view of an item {:.0%}.".format(*astuple(effect.population.variances))
    )
    if effect.measure.is_conditional:
        text += (
            f" The measure applies to {effect.estimate.item_fraction:.0%} of the items, and to "
            f"{effect.estimate.trial_fraction:.0%} of their trials."
        )
    return text
