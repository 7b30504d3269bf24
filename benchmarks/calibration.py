"""Measure the false-positive rate and interval coverage of the report's statistics in simulated studies.

Usage: python benchmarks/calibration.py [--runs 2000] [--seed 1] [--variances 0.15 0.2 0.12 0.12 0.05]

Exits with status 1 if a limit is exceeded. docs/statistics.md has the method and the results.
"""

import argparse
import math
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from annotation.config import DatasetShape
from annotation.design.assignment import assign_trials
from annotation.design.limits import MIN_ANNOTATORS
from annotation.task_types import comparison, decision, simulation
from evaluation.power.simulation import (
    DEFAULT_GUESS_POPULATION,
    DEFAULT_RATING_POPULATION,
    TrialLayout,
    VarianceComponents,
    build_default_population,
)
from evaluation.statistics.agreement import compute_agreement
from evaluation.statistics.comparisons import ConditionComparer
from evaluation.statistics.encoding import encode_answers
from evaluation.statistics.estimators import ALPHA
from evaluation.statistics.subsets import build_full_subset

DESIGNS = ("latin-square", "within", "between")
POPULATIONS = {
    "ratings": DEFAULT_RATING_POPULATION,
    "guesses at 75%": DEFAULT_GUESS_POPULATION.with_mean(75),
    "guesses at 93%": DEFAULT_GUESS_POPULATION.with_mean(93),
}
TASK_MEASURES = [
    measure for task in (decision, comparison) for measure in task.ANALYSIS.measures if not measure.requires_explanation
]
(GAIN,) = (measure for measure in simulation.ANALYSIS.measures if measure.is_gain)
SELECTION_COUNT = 10  # Draws of the trials that meet a conditional measure, which share a scenario's runs.
# The interaction variances are larger than those in the IMDb study of Feldhus et al. (2023).
VARIANCES = (0.15, 0.2, 0.12, 0.12, 0.05)
MAX_FALSE_POSITIVE_PERCENT, MIN_COVERAGE_PERCENT, MAX_POWER_LOSS = 7, 92, 10


def build_layout(design, annotators, items, seed):
    """Return a layout with exactly `annotators` annotators per condition. An odd count truncates a Latin square."""
    per_item = math.ceil(annotators / 2) if design == "latin-square" else annotators
    slots = assign_trials(design, [DatasetShape(items, ("a", "b"))], per_item, None, seed)
    return TrialLayout.from_slots(slots if design == "between" else slots[:annotators], ("a", "b"))


def contains_value(interval, truth):
    return (interval[0] <= truth) & (truth <= interval[1])


def simulate_mean_tests(population, layout, runs, rng):
    """Return percentages over `runs` studies without a difference and as many with one of 2.5 standard errors."""

    def simulate(true_mean):
        batches = []
        for a, b in population.simulate_estimates(layout, [population.solve_shift(true_mean), 0], runs, rng):
            difference = a - b
            covered = contains_value(b.interval, baseline), contains_value(difference.interval, true_mean - baseline)
            batches.append([difference.value, difference.p < ALPHA, *covered])
        return np.concatenate(batches, axis=1)

    baseline = population.compute_mean()
    values, false_positives, mean_covered, _ = simulate(baseline)
    values, detected, _, difference_covered = simulate(baseline - 2.5 * values.std())
    return {
        "false positives": 100 * false_positives.mean(),
        "mean covered": 100 * mean_covered.mean(),
        "difference covered": 100 * difference_covered.mean(),
        "power": 100 * detected.mean(),
        "ideal power": 100 * np.mean(np.abs(values) > 1.96 * values.std()),
    }


def simulate_task_measure(measure, variances, layout, runs, rng):
    """Return percentages for a decision or preference measure, over the runs in which the report gives each figure.

    A signed measure is also tested against 0, as a preference, a side bias and the lead over a baseline are.
    """
    population = replace(build_default_population(measure), variances=variances)
    low, high, _ = measure.scale
    baseline, outcomes = population.compute_mean(), defaultdict(list)
    other_mean = baseline - (high - low) * (0.05 if measure.is_signed else 0.1)
    shifts = [0, population.solve_shift(other_mean)]
    batch_runs = runs // SELECTION_COUNT
    for _ in range(SELECTION_COUNT):
        trials = layout.select_trials(measure.item_fraction, measure.trial_fraction, rng)
        annotator_count, item_count = (
            min(len(set(ids[trials.conditions == index])) for index in (0, 1)) for ids in trials[:2]
        )
        if min(annotator_count, item_count) < 2:
            continue
        is_tested = annotator_count >= MIN_ANNOTATORS
        for a, b in population.simulate_estimates(trials, [0, 0], batch_runs, rng):
            outcomes["mean covered"] += [contains_value(a.interval, baseline), contains_value(b.interval, baseline)]
            if is_tested:
                outcomes["false positives"].append((a - b).p < ALPHA)
        if is_tested:
            for a, b in population.simulate_estimates(trials, shifts, batch_runs, rng):
                outcomes["difference covered"].append(contains_value((b - a).interval, other_mean - baseline))
        if measure.is_signed:
            for a, _ in population.with_mean(0).simulate_estimates(trials, [0, 0], batch_runs, rng):
                outcomes["false positives against 0"].append(a.p < ALPHA)
    return {name: 100 * np.concatenate(batches).mean() for name, batches in outcomes.items()}


def simulate_secondary_statistics(variances, design, annotators, items, runs, rng):
    """Return error rates for the ordinal test, the gain from learning and the agreement intervals."""
    guesses, ratings = (
        replace(population, variances=variances)
        for population in (POPULATIONS["guesses at 75%"], DEFAULT_RATING_POPULATION)
    )

    def build_trial_table(trials):
        frame = pd.DataFrame({"annotator": trials.annotators, "item": trials.items, "dataset": "", "guess": "-"})
        return encode_answers(
            frame.assign(condition=np.array(["a", "b"])[trials.conditions]), simulation.ANALYSIS
        ).sort_index()

    def add_answers(frame, trials):
        correct = guesses.simulate_answers(trials, [0, 0], 1, rng)[0] / 100
        # The model predicts each of two classes for half of the items.
        return frame.assign(
            prediction=frame["_item"] % 2,
            guess=(frame["_item"] + 1 - correct) % 2,
            ease=ratings.simulate_answers(trials, [0, 0], 1, rng)[0],
        )

    def estimate_agreement(frame):
        condition_rows = frame[frame["condition"] == "a"]
        return [next(compute_agreement(condition_rows, name, is_nominal=name == "guess")) for name in ("guess", "ease")]

    large_layout = build_layout("between", 10, 400, 1)
    frame = build_trial_table(large_layout)
    true_agreement = np.mean(
        [[row.value for row in estimate_agreement(add_answers(frame, large_layout))] for _ in range(300)], axis=0
    )
    trials = build_layout(design, annotators, items, 1)
    frame, outcomes = build_trial_table(trials), []
    for _ in range(runs):
        answers = add_answers(frame, trials)
        full_subset = build_full_subset(answers)
        ordinal = next(ConditionComparer(answers, simulation.ANALYSIS.measures).compare_ordinally(full_subset))
        gain_cells = ConditionComparer(answers.assign(_pre=answers["_item"] < items // 2), [GAIN]).compute_cells(
            full_subset, GAIN
        )
        gain_a, gain_b = (cell.estimate for cell in gain_cells.values())
        kappa, alpha = (
            contains_value((row.low, row.high), true_value)
            for row, true_value in zip(estimate_agreement(answers), true_agreement, strict=True)
        )
        outcomes.append(
            [ordinal.p < ALPHA, (gain_a - gain_b).p < ALPHA, contains_value(gain_a.interval, 0), kappa, alpha]
        )
    names = ["ordinal false positives", "gain false positives", "gain covered", "kappa covered", "alpha covered"]
    return dict(zip(names, 100 * np.mean(outcomes, axis=0), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--variances", type=float, nargs=5, default=VARIANCES, help="as in simulation.VarianceComponents"
    )
    parser.add_argument("--further", action="store_true", help="the ordinal test, gain and agreement instead (slower)")
    parser.add_argument("--tasks", action="store_true", help="the measures of decisions and preferences instead")
    options = parser.parse_args()
    rng, variances = np.random.default_rng(options.seed), VarianceComponents(*options.variances)

    rows = []
    for design, annotators, items in product(DESIGNS, (5, 10, 40), (20, 80)):
        size = {"design": design, "annotators": annotators, "items": items}
        print(*size.values(), file=sys.stderr)
        if options.further:
            rows.append(size | simulate_secondary_statistics(variances, design, annotators, items, options.runs, rng))
            continue
        trials = build_layout(design, annotators, items, options.seed)
        if options.tasks:
            for measure in TASK_MEASURES:
                rates = simulate_task_measure(measure, variances, trials, options.runs, rng)
                rows.append(size | {"measure": measure.name} | rates)
            continue
        for name, population in POPULATIONS.items():
            population = replace(population, variances=variances)
            rows.append(size | {"measure": name} | simulate_mean_tests(population, trials, options.runs, rng))
    results = pd.DataFrame(rows)
    print(results.to_string(index=False, float_format="{:.1f}".format))

    max_false_positives, min_coverage = (
        results.filter(like="false").max(axis=None),
        results.filter(like="covered").min(axis=None),
    )
    print(f"\nMost false positives: {max_false_positives:.1f}% (limit {MAX_FALSE_POSITIVE_PERCENT}%)")
    print(f"Least coverage: {min_coverage:.1f}% (limit {MIN_COVERAGE_PERCENT}%)")
    power_loss = 0
    if not (options.further or options.tasks):
        largest_designs = results.query("annotators == 40 and items == 80")
        power_loss = (largest_designs["ideal power"] - largest_designs["power"]).max()
        print(f"Most power lost with 40 annotators and 80 items: {power_loss:.1f} points (limit {MAX_POWER_LOSS})")
    sys.exit(
        bool(
            max_false_positives > MAX_FALSE_POSITIVE_PERCENT
            or min_coverage < MIN_COVERAGE_PERCENT
            or power_loss > MAX_POWER_LOSS
        )
    )


if __name__ == "__main__":
    main()
