"""The true differences that a study is sized for. The study form imports this module without loading pandas."""

from collections.abc import Callable
from math import comb
from typing import NamedTuple

from annotation.task_types.measures import PERCENT_SCALE, Measure
from corpus.exceptions import BadInput
from evaluation.power.design import PowerDesign
from evaluation.power.measures import select_power_measure
from evaluation.power.simulation import Population, build_default_population
from evaluation.statistics.estimators import ALPHA


class PilotEstimate(NamedTuple):
    population: Population
    median_seconds: float  # Per trial, or 0 if unknown.
    source_description: str
    item_fraction: float  # As in `Measure`.
    trial_fraction: float


class Effect(NamedTuple):
    """A true difference between two conditions or, for a preference, between one pair and 0."""

    measure: Measure
    dataset_index: int
    conditions: tuple[str, ...]  # The baseline, then the condition with the effect.
    estimate: PilotEstimate
    population: Population  # With the baseline's mean.
    shift: float  # The effect on the latent scale.
    alpha: float  # At the strictest step of Holm's adjustment.

    @property
    def difference(self) -> float:
        return float(self.population.compute_mean(self.shift) - self.population.compute_mean())

    @property
    def description(self) -> str:
        unit = "%" if self.measure.scale == PERCENT_SCALE else ""
        baseline, mean = (f"{round(self.population.compute_mean(shift), 6):z.3g}{unit}" for shift in (0, self.shift))
        if self.measure.is_gain:
            return f"a gain from {baseline} to {mean} against no gain"
        return f"{self.measure.noun} of {baseline} against {mean}"


type PopulationEstimator = Callable[[Measure, int], PilotEstimate]  # Takes a measure and a dataset's index.


def get_default_estimate(measure: Measure, dataset_index: int = 0) -> PilotEstimate:
    description = "There is no pilot, so the variances are defaults."
    return PilotEstimate(
        build_default_population(measure), 0, description, measure.item_fraction, measure.trial_fraction
    )


def build_effects(
    design: PowerDesign,
    measure: str | None = None,
    difference: float | None = None,
    baseline: float | None = None,
    estimate_population: PopulationEstimator = get_default_estimate,
) -> list[Effect]:
    """Return an effect for each hypothesis or, if `design` has none, one between any two of its conditions."""
    if not design.hypotheses:
        outcome = select_power_measure(design.measures, measure)
        conditions = _get_comparable_conditions(design, outcome)
        pair_count = len(conditions) if outcome.is_preference else comb(len(conditions), 2)
        estimate = estimate_population(outcome, design.dataset_index)
        if difference is None:
            difference = outcome.default_difference or 0
        means = _resolve_condition_means(outcome, estimate.population, baseline, difference)
        return [Effect(outcome, design.dataset_index, tuple(conditions[:2]), estimate, *means, ALPHA / pair_count)]

    if baseline is not None and len({hypothesis.measure for hypothesis in design.hypotheses}) > 1:
        message = "The hypotheses are about several measures, so `baseline` needs a `measure`."
        raise BadInput(message, code="ambiguous_baseline")
    effects = []
    alpha = ALPHA / len(design.hypotheses)
    for hypothesis in design.hypotheses:
        outcome, index = design.measures[hypothesis.measure], design.dataset_names.index(hypothesis.dataset or "")
        estimate = estimate_population(outcome, index)
        means = _resolve_condition_means(outcome, estimate.population, baseline, hypothesis.difference)
        # Every pair is assigned equally often, so the first stands for any.
        names = design.shapes[index].conditions[:1] if outcome.is_preference else (hypothesis.b, hypothesis.a)
        effects.append(Effect(outcome, index, names, estimate, *means, alpha))
    return effects


def _get_comparable_conditions(design: PowerDesign, measure: Measure) -> list[str]:
    """Return the conditions in which `measure` has values. Raises `BadInput` if the design allows no comparison."""
    if measure.requires_explanation and design.name == "learn-then-test":
        raise BadInput("A learn-then-test study has no ratings.", code="measure_not_collected", measure=measure.name)
    if (measure.is_gain or design.retest == "same") and not design.pretest:
        message = "The gain from learning needs the design learn-then-test, with a `pretest`."
        raise BadInput(message, code="measure_not_collected", measure=measure.name)
    shape = design.shapes[design.dataset_index]
    conditions = [name for name in shape.conditions if name not in design.controls or not measure.requires_explanation]
    if len(conditions) < (1 if measure.is_preference else 2) or shape.item_count < 2:
        message = f"A comparison needs two items, and two conditions in which {measure.name} is measured."
        raise BadInput(message, code="nothing_to_compare", measure=measure.name)
    if design.retest != "same" and design.pretest >= max(design.count_trials()):
        message = f"`pretest` takes {design.pretest} trials, which leaves none for the test."
        raise BadInput(message, code="pretest_too_long", pretest=design.pretest)
    return conditions


def _resolve_condition_means(
    measure: Measure, population: Population, baseline: float | None, difference: float
) -> tuple[Population, float]:
    """Return the population with the baseline mean, and the latent shift of the other condition."""
    if measure.is_preference:
        if baseline:
            raise BadInput("A preference is compared with 0, so leave out `baseline`.", code="baseline_not_applicable")
        baseline = 0
    low, high, _ = population.scale
    baseline_mean = population.compute_mean() if baseline is None else baseline
    other_mean = baseline_mean + difference
    if baseline is None and not low < other_mean < high:  # Subtract `difference` if adding it exceeds the scale.
        other_mean = baseline_mean - difference
    if not (difference and low < baseline_mean < high and low < other_mean < high):
        subject = f"A baseline of {baseline_mean:.3g} and a difference of {difference:g}"
        raise BadInput(
            f"{subject} must give two different means, both above {low} and below {high}.",
            code="invalid_condition_means",
            low=low,
            high=high,
        )
    population = population.with_mean(baseline_mean)
    return population, population.solve_shift(other_mean)
