"""Find the number of annotators that a design needs, by applying the report's test to simulations of growing size."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from math import comb
from typing import Any

from annotation.config import DatasetShape
from annotation.task_types.measures import MeasureRange, make_own_measure
from annotation.task_types.registry import BUILT_IN_ANALYSES
from corpus.exceptions import BadInput
from evaluation.power.candidates import DEFAULT_MAX_MINUTES, CandidateGrid
from evaluation.power.design import DESIGN_NAMES, PowerDesign
from evaluation.power.measures import select_power_measure
from evaluation.power.optimization import find_cheapest_design
from evaluation.power.problem import PowerProblem
from evaluation.power.results import CurvePoint, PowerAnalysis
from evaluation.readers.tasks import validate_ranges

LONG_SESSION_TRIALS = 1000  # Trials.
MAX_ANNOTATORS, MAX_TRIALS = 1000, 50_000  # The curve ends at its first tested point beyond either.
MAX_CONDITIONS = 50
DEFAULT_ITEM_COUNT = 80
MAX_HINT_HOURS_RATIO = 0.8  # A design with more items is mentioned if it takes at most this fraction of the hours.


def compute_power(
    difference: float | None = None,
    *,
    design: str = "latin-square",
    items: int | None = None,
    conditions: int = 2,
    trials_per_annotator: int | None = None,
    pretest: int = 0,
    retest: str = "new",
    measure: str | None = None,
    measure_range: MeasureRange | None = None,
    **options: Any,
) -> PowerAnalysis:
    """Find the annotators needed to detect `difference` between two conditions.

    `measure` is any task's or, with `measure_range`, one's own. `options` are the other keyword parameters of
    `compute_design_power`: baseline, pilot, seconds, target, seed, hourly_rate, optimize and max_minutes. `items`
    defaults to 80. With `optimize`, it and `trials_per_annotator` are upper limits, and `items` defaults to 2,000.
    """
    if design not in DESIGN_NAMES:
        message = f"`design` must be one of {', '.join(DESIGN_NAMES)}, got {design!r}."
        raise BadInput(message, code="unknown_design", design=design)
    if conditions > MAX_CONDITIONS:
        message = f"`conditions` must be at most {MAX_CONDITIONS}, got {conditions}."
        raise BadInput(message, code="too_many_conditions", conditions=conditions)
    if trials_per_annotator is not None and trials_per_annotator < 1:
        message = f"`trials_per_annotator` must be at least 1, got {trials_per_annotator}."
        raise BadInput(message, code="invalid_trial_count", trials_per_annotator=trials_per_annotator)
    if pretest < 0 or retest not in ("new", "same") or (pretest and design != "learn-then-test"):
        message = "`pretest` is a number of trials and `retest` is new or same, in the design learn-then-test."
        raise BadInput(message, code="invalid_pretest", pretest=pretest, retest=retest)
    power_design = PowerDesign(design, [], 0, trials_per_annotator, pretest, retest=retest)
    if measure and measure_range:
        ((measure, measure_range),) = validate_ranges({measure: measure_range}).items()
        power_design = power_design._replace(measures={measure: make_own_measure(measure, measure_range)})
    outcome = select_power_measure(power_design.measures, measure)
    tasks = [name for name, analysis in BUILT_IN_ANALYSES.items() if outcome in analysis.measures]
    assigned_count = comb(max(conditions, 0), 2) if outcome.is_preference else conditions
    shape = DatasetShape(DEFAULT_ITEM_COUNT if items is None else items, tuple(map(str, range(assigned_count))))
    power_design = power_design._replace(shapes=[shape], task=tasks[0] if len(tasks) == 1 else None)
    if options.get("optimize"):
        options["items"] = items
    return compute_design_power(power_design, difference, measure=measure, **options)


def compute_design_power(
    design: PowerDesign,
    difference: float | None = None,
    *,
    optimize: bool = False,
    items: int | None = None,
    max_minutes: float | None = None,
    **options: Any,
) -> PowerAnalysis:
    """Find the annotators per item that `design` needs or, with `optimize`, the cheapest design.

    That has at most `items` items and `max_minutes` for each annotator. `options` are those of
    `PowerProblem.from_options`.
    """
    if not optimize and (items is not None or max_minutes is not None):
        name = "max_minutes" if items is None else "items"
        raise BadInput(f"`{name}` limits the search of `optimize`, which is off.", code="optimize_required", name=name)
    problem = PowerProblem.from_options(design if items is None else design.limit_items(items), difference, **options)
    if optimize:
        return find_cheapest_design(problem, DEFAULT_MAX_MINUTES if max_minutes is None else max_minutes)

    @cache
    def simulate_point(per_item: int) -> CurvePoint:
        return problem.simulate_design(problem.design._replace(annotators_per_item=per_item))

    curve, needed = _search_sample_size(simulate_point, problem.target)
    analysis = problem.build_analysis(curve, needed, _format_summary(problem, curve[-1], needed))
    analysis.summary += _format_item_hint(problem, curve[0].items, needed)
    return analysis


def _search_sample_size(
    simulate_point: Callable[[int], CurvePoint], target: float
) -> tuple[list[CurvePoint], CurvePoint | None]:
    """Return points at geometrically growing annotators per item, and the smallest point that reaches `target`."""

    def is_sufficient_size(size: int) -> bool:
        return simulate_point(size).power >= target

    sizes = [1]
    while not _is_last_curve_point(simulate_point(sizes[-1]), target):
        sizes.append(max(sizes[-1] + 1, round(sizes[-1] * 1.5)))
    curve = [simulate_point(size) for size in sizes]
    upper = next(filter(is_sufficient_size, sizes), None)
    if upper is None:
        return curve, None
    lower = max((size for size in sizes if size < upper), default=0)
    return curve, simulate_point(bisect_left(range(upper), True, lower + 1, key=is_sufficient_size))


def _is_last_curve_point(point: CurvePoint, target: float) -> bool:
    is_at_size_limit = point.annotators >= MAX_ANNOTATORS or point.annotators * point.trials_per_annotator >= MAX_TRIALS
    return point.power >= (1 + target) / 2 or (is_at_size_limit and point.runs > 0)


def _format_summary(problem: PowerProblem, last: CurvePoint, needed: CurvePoint | None) -> str:
    if needed:
        return (
            f"{needed.annotators:,} annotators (annotators_per_item: {needed.annotators_per_item}) give a chance of "
            f"{needed.power:.0%} to detect {problem.goal}. {problem.describe_hours(needed)}"
        )
    if last.trials_per_annotator > LONG_SESSION_TRIALS:
        return (
            f"Each annotator would have {last.trials_per_annotator:,} trials, so too few annotators can be "
            "simulated to reach the target. Set trials_per_annotator, or take a smaller sample."
        )
    return (
        f"With {last.annotators:,} annotators, the most that were simulated, the chance to detect {problem.goal} "
        f"is {last.power:.0%}, short of {problem.target:.0%}. Where the curve is flat, it takes more items, fewer "
        "conditions or a larger difference."
    )


def _format_item_hint(problem: PowerProblem, item_count: int, needed: CurvePoint | None) -> str:
    """Return a sentence if the formula finds a design with more items that is much cheaper than `needed`."""
    duration_model = problem.design.duration_model
    trial_count = problem.design.showing_count * max(problem.design.count_trials())
    # Allow sessions as long as the current ones, which may exceed the default limit.
    max_minutes = max(DEFAULT_MAX_MINUTES, duration_model.estimate_minutes(trial_count))
    candidate = CandidateGrid(problem.design, problem.effects, max_minutes).find_cheapest(problem.target)
    if candidate is None or (needed and candidate.hours > MAX_HINT_HOURS_RATIO * needed.hours):
        return ""
    cheaper_item_count = candidate.design.shapes[problem.effects[0].dataset_index].item_count
    if cheaper_item_count <= item_count:
        return ""
    return (
        f" More items would be cheaper than more annotators: about {cheaper_item_count:,} items need about "
        f"{candidate.hours:,.0f} hours. `--optimize` finds that design."
    )
