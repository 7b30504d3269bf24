"""Measure the speed of building feature trees, and how often the exploratory views detect a planted hard theme.

    python benchmarks/trees.py speed
    python benchmarks/trees.py planted [--runs 200] [--seed 1]

Each exits with 1 if a limit is missed. docs/feature-trees.md has the method and the rates.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from annotation.design.assignment import DatasetShape, assign_trials
from corpus.readers.dataset_reader import read_instances
from corpus.svm.features import count_vocabulary_words
from corpus.svm.model_readers import read_svm
from evaluation.exploratory.error_classifier import fit_error_classifiers
from evaluation.exploratory.themes import find_themes
from evaluation.power.simulation import DEFAULT_GUESS_POPULATION, TrialLayout
from verbalizers.trees.construction import build_trees
from verbalizers.trees.forest import Forest
from verbalizers.trees.mindmap import build_feature_trees

VECTOR_COUNT, VOCABULARY_SIZE, WORDS_PER_TEXT, TREE_SIZE, MAX_SECONDS = 50_000, 30_000, 200, 300, 2
NEWS_PATH = Path(__file__).parent.parent / "fixtures" / "news.jsonl"
CONDITIONS = ("none", "heatmap", "rationale", "template")
BASELINE_ACCURACY, MIN_DETECTION_RATE, MAX_FALSE_POSITIVE_RATE = 85, 80, 7


class Scenario(NamedTuple):
    design: str
    item_count: int
    annotators_per_item: int
    planted_accuracy: int  # In percent.
    has_limit: bool = True  # Whether the detection or false positive rate must meet its limit.


SCENARIOS = [
    Scenario("latin-square", 160, 3, 40, True),
    Scenario("between", 160, 3, 40, True),
    Scenario("latin-square", 160, 3, 55, False),
    Scenario("latin-square", 80, 2, 40, False),
    Scenario("latin-square", 160, 3, BASELINE_ACCURACY, True),
    Scenario("between", 160, 3, BASELINE_ACCURACY, True),
    Scenario("within", 80, 2, BASELINE_ACCURACY, True),
    Scenario("latin-square", 40, 1, BASELINE_ACCURACY, True),
]


def measure_cpu_time(function):
    start = time.process_time()
    return function(), time.process_time() - start


def write_model(path):
    """Write an SVM-light model whose vectors are as long as film reviews, with Zipf-distributed words."""
    rng = np.random.default_rng(1)
    word_weights = 1 / np.arange(1, VOCABULARY_SIZE + 1)
    with path.open("w") as file:
        file.write(
            f"SVM-light Version V6.02\n0\n3\n1\n1\n1\nempty\n{VOCABULARY_SIZE}\n{VECTOR_COUNT}\n{VECTOR_COUNT + 1}\n0\n"
        )
        for words in rng.choice(VOCABULARY_SIZE, (VECTOR_COUNT, WORDS_PER_TEXT), p=word_weights / word_weights.sum()):
            pairs = zip(*(part.tolist() for part in np.unique(words + 1, return_counts=True)), strict=True)
            file.write(f"{rng.uniform(-1, 1):.6f} {' '.join(f'{word}:{count}' for word, count in pairs)} #\n")


def compute_cooccurrence_in_loops(svm, trees, row_count):
    """The baseline: the co-occurrence formula in Python loops, over the first `row_count` support vectors."""
    frequencies = np.bincount(svm.vectors.indices).tolist()
    for tree in trees:
        tree_features, cooccurrences = set(tree.features.tolist()), defaultdict(float)
        for row in range(row_count):
            span = slice(*svm.vectors.indptr[row : row + 2])
            values = zip(svm.vectors.indices[span].tolist(), svm.vectors.data[span].tolist(), strict=True)
            weighted_counts = [(word, count * frequencies[word]) for word, count in values if word in tree_features]
            coefficient = abs(float(svm.coefficients[row]))
            for (u, first), (v, second) in combinations(weighted_counts, 2):
                cooccurrences[u, v] += coefficient * (first + second) / 2


def run_speed_benchmark():
    vocabulary = [f"word{index}" for index in range(VOCABULARY_SIZE)]
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory) / "large.model"
        write_model(model_path)
        model, parse_seconds = measure_cpu_time(lambda: read_svm(model_path, vocabulary))
    mind_map, build_seconds = measure_cpu_time(lambda: build_feature_trees(model, top=TREE_SIZE))
    svm = model.machines[0]
    sample_size = VECTOR_COUNT // 10
    _, sample_seconds = measure_cpu_time(lambda: compute_cooccurrence_in_loops(svm, mind_map.pairs[0], sample_size))
    speedup = sample_seconds * VECTOR_COUNT / sample_size / build_seconds
    render_seconds = {suffix: measure_cpu_time(partial(mind_map.render, suffix))[1] for suffix in (".svg", ".html")}
    print(f"{VECTOR_COUNT:,} support vectors of {svm.vectors.nnz / VECTOR_COUNT:.0f} words each, in CPU seconds")
    print(
        f"parsing {parse_seconds:.2f}; two trees of {TREE_SIZE} words {build_seconds:.2f}, {speedup:.0f} x plain loops"
    )
    print("; ".join(f"{suffix} {seconds:.2f}" for suffix, seconds in render_seconds.items()))
    return build_seconds < MAX_SECONDS


def load_news():
    """The demo's news items, and the Themes SVM of their predictions."""
    instances = read_instances(NEWS_PATH)[0]
    items = pd.DataFrame([(instance.id, instance.text, instance.prediction, instance.label) for instance in instances])
    items.columns = ["item", "text", "prediction", "label"]
    return items, Forest.fit(zip(items["text"], items["prediction"], strict=True))


def simulate_answers(dataset, scenario, seed):
    """Simulate answers in which the items of one random true label have the planted accuracy."""
    rng = np.random.default_rng(seed)
    items = dataset.sample(scenario.item_count, random_state=rng).reset_index(drop=True)
    items["planted"] = items["label"] == rng.choice(sorted(set(items["label"])))
    layout = TrialLayout.from_slots(
        assign_trials(
            scenario.design, [DatasetShape(scenario.item_count, CONDITIONS)], scenario.annotators_per_item, None, seed
        ),
        CONDITIONS,
    )
    effects = np.linspace(-0.15, 0.15, len(CONDITIONS))
    baseline_answers, planted_answers = (
        DEFAULT_GUESS_POPULATION.simulate_answers(
            layout, effects + DEFAULT_GUESS_POPULATION.solve_shift(mean), 1, np.random.default_rng([seed, 1])
        )[0]
        for mean in (BASELINE_ACCURACY, scenario.planted_accuracy)
    )
    answers = items.iloc[layout.items].reset_index(drop=True)
    correct = np.where(answers["planted"], planted_answers, baseline_answers) / 100
    conditions = np.array(CONDITIONS)[layout.conditions]
    return answers.assign(annotator=layout.annotators, condition=conditions, correct=correct, excluded="")


def evaluate_views(answers, forest):
    """Whether each view reports a finding, and whether that finding is the planted topic."""
    items = answers.drop_duplicates("item").set_index("item")
    themes = [theme for theme in find_themes(answers, forest) if theme.is_hard]
    machines = [failures.svm for failures in fit_error_classifiers(answers) if failures.svm]
    root_word_counts = (
        count_vocabulary_words(items["text"], build_trees(svm, 10)[0].words).sum(axis=1) for svm in machines
    )
    return {
        "themes claim": bool(themes),
        "failures claim": bool(machines),
        "either claims": bool(themes or machines),
        "themes find": any(items.loc[theme.items, "planted"].mean() > 0.5 for theme in themes),
        "failures find": any(np.average(items["planted"], weights=counts) > 0.5 for counts in root_word_counts),
    }


def compute_rates(dataset, forest, scenario, seeds):
    return (
        100 * pd.DataFrame(evaluate_views(simulate_answers(dataset, scenario, seed), forest) for seed in seeds).mean()
    )


def run_detection_benchmark(runs, seed):
    dataset, forest = load_news()
    meets_limits = True
    print(f"Simulated answers, {BASELINE_ACCURACY}% right apart from the planted topic. Percent of {runs} runs:")
    for index, scenario in enumerate(SCENARIOS):
        first_seed = (seed * len(SCENARIOS) + index) * runs
        rates = compute_rates(dataset, forest, scenario, range(first_seed, first_seed + runs))
        if scenario.planted_accuracy != BASELINE_ACCURACY:
            rates = rates.filter(like="find")
            is_within_limit = rates.min() >= MIN_DETECTION_RATE
        else:
            rates = rates.filter(like="claim")
            is_within_limit = rates.max() <= MAX_FALSE_POSITIVE_RATE
        if scenario.has_limit and not is_within_limit:
            meets_limits = False
        print(*scenario[:-1], "|", ", ".join(f"{name} {rate:.1f}" for name, rate in rates.items()), flush=True)
    return meets_limits


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["speed", "planted"])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.part == "speed":
        passed = run_speed_benchmark()
    else:
        passed = run_detection_benchmark(arguments.runs, arguments.seed)
    sys.exit(0 if passed else 1)
