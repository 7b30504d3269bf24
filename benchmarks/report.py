"""Measure the CPU time of a report in a warm process.

Usage: python benchmarks/report.py

The baseline is pandas' mean of per-annotator means for the same subsets, without intervals, tests or agreement.
"""

import time

import numpy as np
import pandas as pd

from evaluation.report.analysis import analyze

SIZES = {  # Annotators, items, conditions, classes, trials for each annotator; and the limit in seconds.
    "1,920 answers": (12, 160, 4, 2, 160, 1),
    "200,000 answers": (2000, 5000, 4, 4, 100, 10),
    "200,000 answers, 8 conditions, 20 classes": (5000, 25_000, 8, 20, 40, 10),
}


def simulate_answers(annotators, items, conditions, classes, trials):
    rng = np.random.default_rng(1)
    item = np.concatenate([rng.choice(items, trials, replace=False) for _ in range(annotators)])
    count, names = len(item), np.array([f"class {number}" for number in range(classes)])
    prediction = rng.integers(classes, size=items)

    def draw_class_offsets(zero_fraction, size):
        return np.where(rng.random(size) < zero_fraction, 0, rng.integers(classes, size=size))

    return pd.DataFrame(
        {
            "annotator": np.repeat([f"simulated-{number}" for number in range(annotators)], trials),
            "item": item.astype(str),
            "condition": rng.choice([f"method {number}" for number in range(conditions)], count),
            "prediction": names[prediction][item],
            "label": names[(prediction + draw_class_offsets(0.6, items)) % classes][item],
            "guess": names[(prediction[item] + draw_class_offsets(0.6, count)) % classes],
            "helpfulness": rng.integers(1, 8, count),
            "ease": rng.integers(1, 8, count),
            "coverage": rng.random(items)[item],
            "text": np.array(["word " * words for words in rng.integers(20, 120, items)], dtype=object)[item],
            "seconds": rng.lognormal(2.5, 0.5, count),
            "position": np.tile(np.arange(1, trials + 1), annotators),
            "excluded": np.repeat(rng.random(annotators) < 0.05, trials),
            "simulated": True,
        }
    )


def compute_pandas_means(answers):
    answers = answers.assign(accuracy=answers["guess"] == answers["prediction"])
    splits = [answers["simulated"], answers["coverage"] > 0.5, answers["label"] == answers["prediction"], "accuracy"]
    splits += ["label", "prediction", pd.qcut(answers["text"].str.len(), 3), pd.qcut(answers["position"], 3)]
    for split in splits:
        grouped = answers.groupby([split, "condition", "annotator"], observed=True)[["accuracy", "helpfulness", "ease"]]
        grouped.mean().groupby(level=[0, 1], observed=True).mean()


def measure_cpu_seconds(function, answers):
    start = time.process_time()
    function(answers)
    return time.process_time() - start


if __name__ == "__main__":
    analyze(simulate_answers(12, 20, 2, 2, 20))  # The first report imports statsmodels.
    for name, (*size, limit) in SIZES.items():
        answers = simulate_answers(*size)
        report_seconds, baseline_seconds = (
            measure_cpu_seconds(analyze, answers),
            measure_cpu_seconds(compute_pandas_means, answers),
        )
        print(
            f"{name}: {report_seconds:.2f} s of CPU (limit {limit} s), "
            f"{report_seconds / baseline_seconds:.1f} times the means alone"
        )
