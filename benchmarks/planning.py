"""Compare the paid hours of the cheapest design with those of others that detect 75% against 85% in 4 conditions.

    python benchmarks/planning.py

The cheapest design's power is checked with a seed that the search did not use. A missed target ends in a non-zero exit.
"""

import sys
import time

from annotation.config import DatasetShape
from evaluation.power.design import PowerDesign
from evaluation.power.problem import PowerProblem
from evaluation.power.sample_size import compute_power
from evaluation.power.simulated_tests import SimulationBudget

CONDITIONS = ("none", "heatmap", "rationale", "template")
DIFFERENCE, TARGET_POWER, MAX_HOURS, MAX_SECONDS = 10, 0.8, 14.5, 10
FRESH_SEED = 20230712
CHECK_BUDGET = SimulationBudget(answer_count=50_000_000, max_runs=20_000)


def main() -> None:
    start = time.process_time()
    cheapest = compute_power(DIFFERENCE, conditions=len(CONDITIONS), items=2000, optimize=True).needed
    seconds = time.process_time() - start
    paper = compute_power(DIFFERENCE, conditions=len(CONDITIONS), items=80, design="within", trials_per_annotator=320)
    small = compute_power(DIFFERENCE, conditions=len(CONDITIONS), items=40)
    if not (cheapest and paper.needed and small.needed):
        sys.exit("A design does not reach the target power.")
    design = PowerDesign(
        "latin-square",
        [DatasetShape(cheapest.items, CONDITIONS)],
        max_trials_per_annotator=cheapest.trials_per_annotator,
        annotators_per_item=cheapest.annotators_per_item,
    )
    checked = PowerProblem.from_options(design, DIFFERENCE, seed=FRESH_SEED).simulate_design(design, CHECK_BUDGET)

    print("| Design | Items | Annotators | Trials each | Hours | Of the paper's | Power |\n" + "|---" * 7 + "|")
    for name, point in (("Few items", small.needed), ("The paper's", paper.needed), ("The cheapest", checked)):
        sizes = f"{point.items} | {point.annotators:,} | {point.trials_per_annotator} | {point.hours:g}"
        print(f"| {name} | {sizes} | {point.hours / paper.needed.hours:.2f} | {point.power:.1%} |")
    print(f"The search took {seconds:.1f} CPU seconds. Its design was checked in {checked.runs:,} runs.")
    if checked.hours > MAX_HOURS or checked.power < TARGET_POWER or seconds > MAX_SECONDS:
        sys.exit(f"The targets are {MAX_HOURS} hours, a power of {TARGET_POWER:.0%} and {MAX_SECONDS} seconds.")


if __name__ == "__main__":
    main()
