"""Quick statements about a design from the variance formula and the default variances, for the study form."""

from typing import NamedTuple

from scipy.optimize import brentq

from corpus.exceptions import BadInput
from evaluation.power.candidates import CandidateGrid
from evaluation.power.design import PowerDesign
from evaluation.power.effects import Effect, build_effects
from evaluation.power.formula import StudySizes, approximate_power

TARGET_POWER = 0.8
SUGGESTION_POWER = 0.83  # The formula is up to 3 points above the simulation.
DIFFERENCE_FACTORS = (1, 1.5, 2)  # Of the measure's default difference.
MAX_SUGGESTED_HOURS = 30
MAX_SCALE_FRACTION = 0.98  # Of the distance from the baseline to the end of the scale.


class Sensitivity(NamedTuple):
    """The field names are the keys of the HTTP API's response."""

    measure: str
    difference: float | None  # The smallest with `TARGET_POWER`. None if no difference within the scale has that.
    is_sufficient: bool  # Whether it detects the hypothesis, or else twice the measure's default difference.
    text: str


def estimate_sensitivity(design: PowerDesign) -> list[Sensitivity]:
    """Return an entry for each hypothesis, or else for the task's first measure. Empty if nothing can be compared."""
    try:
        effects = build_effects(design)
    except BadInput:
        return []
    entries = []
    for number, effect in enumerate(effects, 1):
        smallest = _find_smallest_effect(design, effect)
        text = _describe_smallest_effect(effect, smallest)
        difference = float(f"{abs(smallest.difference):.3g}") if smallest else None
        if design.hypotheses:
            is_sufficient = _approximate_planned_power(design, effect) >= TARGET_POWER - 0.01
            expected = f"{abs(effect.difference):.3g}{effect.measure.difference_unit}"
            verdict = "suffices" if is_sufficient else "is too small"
            text = f"H{number}: {text} The study {verdict} for the expected {expected}."
        else:
            is_sufficient = difference is not None and difference <= DIFFERENCE_FACTORS[-1] * abs(effect.difference)
        entries.append(Sensitivity(effect.measure.name, difference, is_sufficient, text))
    return entries


def suggest_design(design: PowerDesign) -> PowerDesign | None:
    """Return the cheapest design for the hypotheses or, without any, for the smallest affordable round difference."""
    effects = build_effects(design)
    if design.hypotheses:
        candidate = CandidateGrid(design, effects).find_cheapest(SUGGESTION_POWER)
        return candidate.design if candidate else None
    for factor in DIFFERENCE_FACTORS:
        scaled_effects = build_effects(design, difference=factor * abs(effects[0].difference))
        candidate = CandidateGrid(design, scaled_effects).find_cheapest(SUGGESTION_POWER)
        if candidate and (candidate.hours <= MAX_SUGGESTED_HOURS or factor == DIFFERENCE_FACTORS[-1]):
            return candidate.design
    return None


def _approximate_planned_power(design: PowerDesign, effect: Effect) -> float:
    item_counts = [shape.item_count for shape in design.shapes]
    trial_limit = design.max_trials_per_annotator or sum(shape.stimulus_count for shape in design.shapes)
    sizes = StudySizes(item_counts, design.annotators_per_item or 1, trial_limit)
    return float(approximate_power(design, effect, sizes))


def _find_smallest_effect(design: PowerDesign, effect: Effect) -> Effect | None:
    """Search in the direction of `effect`."""
    population = effect.population
    baseline = population.compute_mean()
    scale_end = population.scale.high if effect.shift > 0 else population.scale.low
    max_shift = population.solve_shift(baseline + MAX_SCALE_FRACTION * (scale_end - baseline))

    def compute_excess_power(shift: float) -> float:
        return _approximate_planned_power(design, effect._replace(shift=shift)) - TARGET_POWER

    if compute_excess_power(max_shift) < 0:
        return None
    return effect._replace(shift=brentq(compute_excess_power, 0, max_shift, xtol=1e-4))


def _describe_smallest_effect(effect: Effect, smallest: Effect | None) -> str:
    measure = effect.measure
    if smallest is None:
        change = "increase" if effect.shift > 0 else "decrease"
        return f"This design is unlikely to detect any {change} in {measure.noun}, so it suits only a try-out."
    size = f"{abs(smallest.difference):.2g}{measure.difference_unit}"
    return (
        f"The smallest difference that this design can detect is about {size} "
        f"({smallest.description}, at {TARGET_POWER:.0%} power)."
    )
