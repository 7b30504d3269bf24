"""Find the design with the fewest paid hours: search with the variance formula, and confirm by simulation."""

from math import sqrt

from scipy.special import ndtr, ndtri

from corpus.exceptions import BadInput
from evaluation.power.candidates import MIN_ANNOTATORS_PER_ITEM, CandidateGrid
from evaluation.power.problem import PowerProblem
from evaluation.power.results import CurvePoint, PowerAnalysis
from evaluation.power.simulated_tests import SimulationBudget

CONFIRMATION_BUDGET = SimulationBudget(answer_count=5_000_000, max_runs=6000)
MAX_ATTEMPTS = 6
MAX_SESSION_MINUTES = 1440
CONFIDENCE_Z = 1.645  # A design is confirmed if the one-sided 95% bound of its simulated power reaches the target.
TOLERANCE = 0.012  # A confirmed design whose power is this close to the required one ends the search.


def find_cheapest_design(problem: PowerProblem, max_minutes: float) -> PowerAnalysis:
    if not 0 < max_minutes <= MAX_SESSION_MINUTES:
        message = f"`max_minutes` must be above 0 and at most {MAX_SESSION_MINUTES:,}, got {max_minutes:g}."
        raise BadInput(message, code="invalid_max_minutes", max_minutes=max_minutes)
    grid = CandidateGrid(problem.design, problem.effects, max_minutes)
    needed = _confirm_cheapest_candidate(problem, grid)
    if needed:
        summary = (
            f"The cheapest design has {needed.items:,} items, {needed.annotators_per_item} annotators per item and up "
            f"to {needed.trials_per_annotator:,} trials per annotator. Its {needed.annotators:,} annotators give a "
            f"chance of {needed.power:.0%} to detect {problem.goal}. {problem.describe_hours(needed)}"
        )
    else:
        summary = (
            f"No design with up to {grid.max_items:,} items was found to have a chance of {problem.target:.0%} to "
            f"detect {problem.goal}. It takes more items, fewer comparisons or a larger difference."
        )
    size_sentence = (
        f"The design is {problem.design.name}, with at most {grid.max_items:,} items, at least "
        f"{MIN_ANNOTATORS_PER_ITEM} annotators per item and at most {max_minutes:g} minutes for each annotator."
    )
    return problem.build_analysis([], needed, summary, size_sentence)


def _confirm_cheapest_candidate(problem: PowerProblem, grid: CandidateGrid) -> CurvePoint | None:
    """After each simulation, correct the power that is required of the formula by its error on the probit scale."""
    target = problem.target
    confirmed: list[CurvePoint] = []
    formula_target, rejected_power, simulated_powers = target, 0.0, set()
    for _ in range(MAX_ATTEMPTS):
        candidate = grid.find_cheapest(min(formula_target, grid.max_power))
        if candidate is None or candidate.power < target / 2 or candidate.power in simulated_powers:
            break
        simulated_powers.add(candidate.power)
        point = problem.simulate_design(candidate.design, CONFIRMATION_BUDGET)
        required_power = target + CONFIDENCE_Z * sqrt(target * (1 - target) / max(point.runs, 1))
        required_power = min(required_power, (1 + target) / 2)
        if point.power >= required_power:
            confirmed.append(point)
            if point.power <= required_power + TOLERANCE:
                break
        else:
            rejected_power = candidate.power
        error = _compute_probit(point.power) - _compute_probit(candidate.power)
        formula_target = max(ndtr(_compute_probit(required_power + TOLERANCE / 2) - error), rejected_power + 1e-9)
    return min(confirmed, key=lambda point: point.hours, default=None)


def _compute_probit(power: float) -> float:
    return ndtri(min(max(power, 0.3), 0.9999))
