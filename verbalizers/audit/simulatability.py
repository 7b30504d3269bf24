"""Measure how well a second model recovers the prediction from an explanation (Feldhus et al. 2023, appendix B)."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypedDict

import numpy as np

from corpus.exceptions import BadInput
from corpus.instances import Meta
from corpus.io.column_roles import DEFAULT_OPTIONS, ReadOptions
from verbalizers.audit.simulators import LinearSimulator, Simulator, Split, T5Simulator
from verbalizers.importers.readers import RecordSource, read_explained_instances
from verbalizers.masking.replacement import mask_classes

# For each value of `reads`, the fields of `SimulationCase` that the simulator receives.
INPUT_FIELDS = {"explanation": ("explanation",), "text+explanation": ("explanation", "text"), "text": ("text",)}
DEFAULT_FOLD_COUNT = 5


class SimulationCase(NamedTuple):
    text: str
    explanation: str
    prediction: str


class SimulationResult(TypedDict):
    """The result for one condition and one input. Accuracies are in percent, and None if there is a `reason`."""

    condition: str
    reads: str
    accuracy: float | None
    low: float | None
    high: float | None
    majority: float
    n: int
    simulator: str
    reason: str | None  # Why the condition was skipped.


def measure_simulatability(
    dataset: RecordSource,
    explanations: RecordSource,
    *,
    meta: Meta | None = None,
    read_options: ReadOptions = DEFAULT_OPTIONS,
    masked: bool = True,
    progress: Callable[[float], None] = lambda fraction: None,
    **settings: Any,
) -> list[SimulationResult]:
    """The cross-validated accuracy, in percent, for each condition and each input of the simulator.

    `dataset`, `explanations` and `meta` are as for `tellwhy.audit`. `masked` masks the class names first, as a study
    does. `settings` are `folds`, `seed` and, to fine-tune a T5 in place of the linear model, `model` and `epochs`.
    """
    pairs, meta = read_explained_instances(dataset, explanations, meta, read_options)
    cases_by_condition = defaultdict(list)
    for row, instance in pairs:
        explanation = mask_classes(row.text, instance, meta) if masked else row.text
        cases_by_condition[row.condition].append(SimulationCase(instance.text, explanation, instance.prediction))
    return simulate_conditions(cases_by_condition, progress, **settings)


def simulate_conditions(
    cases_by_condition: Mapping[str, Sequence[SimulationCase]],
    progress: Callable[[float], None],
    *,
    folds: int = DEFAULT_FOLD_COUNT,
    seed: int = 0,
    model: str | None = None,
    epochs: int = 3,
) -> list[SimulationResult]:
    for name, value, minimum in [("folds", folds, 2), ("epochs", epochs, 1), ("seed", seed, 0)]:
        if value < minimum:
            message = f"`{name}` must be at least {minimum}, got {value}."
            raise BadInput(message, code="out_of_range", name=name, value=value, minimum=minimum)
    simulator: Simulator = T5Simulator(model, epochs, seed) if model else LinearSimulator()
    result_count = len(cases_by_condition) * len(INPUT_FIELDS)
    results: list[SimulationResult] = []
    correct_counts: dict[tuple[Any, ...], int] = {}  # Conditions with the same items share the text-only run.
    for condition, unsorted_cases in cases_by_condition.items():
        cases = sorted(unsorted_cases)  # Makes the result independent of the row order.
        classes, targets = np.unique([case.prediction for case in cases], return_inverse=True)
        splits = split_into_folds(cases, folds, seed)
        skip_reason = get_skip_reason(cases, folds)
        for input_name, field_names in INPUT_FIELDS.items():
            accuracy = low = high = None
            if not skip_reason:
                fields = {name: [getattr(case, name) for case in cases] for name in field_names}
                cache_key = (input_name, targets.tobytes(), *map(tuple, fields.values()))
                if cache_key not in correct_counts:
                    correct_counts[cache_key] = 0
                    for fold, predictions in enumerate(simulator(fields, targets, classes.tolist(), splits)):
                        correct_counts[cache_key] += int((predictions == targets[splits[fold].test]).sum())
                        progress((len(results) + (fold + 1) / folds) / result_count)
                accuracy, low, high = estimate_accuracy(correct_counts[cache_key], len(cases))
            results.append(
                SimulationResult(
                    condition=condition,
                    reads=input_name,
                    accuracy=accuracy,
                    low=low,
                    high=high,
                    majority=100 * np.bincount(targets).max().item() / len(cases),
                    n=len(cases),
                    simulator=model or "linear",
                    reason=skip_reason,
                )
            )
    return results


def group_by_condition(results: list[SimulationResult]) -> list[tuple[str, list[SimulationResult]]]:
    return [(condition, list(group)) for condition, group in groupby(results, lambda result: result["condition"])]


def get_skip_reason(cases: Sequence[SimulationCase], fold_count: int) -> str | None:
    prediction_by_text = {case.text: case.prediction for case in cases}
    class_sizes = Counter(prediction_by_text.values()).values()
    if sum(1 for size in class_sizes if size >= fold_count) < 2:
        return f"{fold_count} folds need two predicted classes with {fold_count} different texts each."
    return None


def split_into_folds(cases: Sequence[SimulationCase], fold_count: int, seed: int) -> list[Split]:
    """Folds that are stratified by prediction and grouped by text, so that no test text occurs in training.

    The assignment is round-robin. Scikit-learn's `StratifiedGroupKFold` would give other accuracies for a `seed`.
    """
    prediction_by_text = {case.text: case.prediction for case in cases}
    texts = list(prediction_by_text)
    shuffled_texts = [texts[index] for index in np.random.default_rng(seed).permutation(len(texts))]
    shuffled_texts.sort(key=prediction_by_text.__getitem__)
    fold_by_text = {text: index % fold_count for index, text in enumerate(shuffled_texts)}
    case_folds = np.array([fold_by_text[case.text] for case in cases])
    return [Split(np.flatnonzero(case_folds != fold), np.flatnonzero(case_folds == fold)) for fold in range(fold_count)]


def estimate_accuracy(correct_count: int, total_count: int) -> tuple[float, float, float]:
    """The accuracy and the bounds of its 95% Wilson interval, in percent."""
    from scipy.stats import binomtest  # noqa: PLC0415  # Slow to load.

    interval = binomtest(correct_count, total_count).proportion_ci(method="wilson")
    return 100 * correct_count / total_count, 100 * float(interval.low), 100 * float(interval.high)
