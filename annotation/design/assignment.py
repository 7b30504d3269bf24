"""Assign items and conditions to annotators, and order each annotator's trials.

In every design, each item gets exactly `annotators_per_item` annotators in each of its conditions. This module has no
access to predictions or labels, so the order of trials cannot leak them.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from annotation.config import DatasetShape
from annotation.design.limits import MAX_TRIALS
from corpus.exceptions import BadInput

WITHIN_SUBJECTS_DESIGNS = ("latin-square", "within")

type IntArray = NDArray[np.int64]
type Arm = Sequence[DatasetShape]  # The datasets and conditions that one group of annotators sees.


class TrialAssignment(NamedTuple):
    dataset: int  # An index into the study's datasets.
    item: int  # An index into that dataset's trial items.
    condition: str


class _TrialArrays(NamedTuple):
    """One dataset's trials, as parallel arrays of indices."""

    annotators: IntArray
    items: IntArray
    conditions: IntArray
    sort_keys: NDArray[np.float64]  # From 0 to 1. They order an annotator's trials across datasets.


def assign_trials(
    design: str, shapes: Sequence[DatasetShape], annotators_per_item: int, max_trials: int | None, seed: int
) -> list[list[TrialAssignment]]:
    """Return each annotator's trials in order. No annotator gets more than `max_trials`."""
    rng = np.random.default_rng(seed)
    item_orders = [rng.permutation(shape.item_count) for shape in shapes]
    sequences_by_arm = []
    for arm in _build_arms(design, shapes, annotators_per_item):
        item_counts = _allocate_item_counts(design, arm, annotators_per_item, max_trials)
        sequences_by_arm.append(_assign_arm(design, arm, item_counts, item_orders, rng))
    # Interleave the arms, so that a study that stops early is still balanced.
    sequences = []
    for block in zip_longest(*sequences_by_arm):
        sequences += [block[index] for index in rng.permutation(len(block)) if block[index]]
    return sequences


def compute_trial_counts(
    design: str, shapes: Sequence[DatasetShape], annotators_per_item: int, max_trials: int | None
) -> list[int]:
    """Return the number of trials for each annotator that the design needs."""
    trial_counts = []
    for arm in _build_arms(design, shapes, annotators_per_item):
        item_counts = _allocate_item_counts(design, arm, annotators_per_item, max_trials)
        trial_counts += (item_counts @ _count_repeats(design, arm)).tolist()
    return trial_counts


def restrict_to_condition(shapes: Sequence[DatasetShape], condition: str) -> Arm:
    """Return the between-subjects arm of `condition`. A dataset that lacks it gets no conditions."""
    return [DatasetShape(shape.item_count, (condition,) if condition in shape.conditions else ()) for shape in shapes]


def _build_arms(design: str, shapes: Sequence[DatasetShape], annotators_per_item: int) -> list[Arm]:
    trial_count = annotators_per_item * sum(shape.stimulus_count for shape in shapes)
    if trial_count > MAX_TRIALS:
        raise BadInput(
            f"The study would have {trial_count:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Set or lower `sample.size`.",
            code="too_many_trials",
            count=trial_count,
            limit=MAX_TRIALS,
        )
    if design in WITHIN_SUBJECTS_DESIGNS:
        return [shapes]
    conditions = dict.fromkeys(condition for shape in shapes for condition in shape.conditions)
    return [restrict_to_condition(shapes, condition) for condition in conditions]


def _assign_arm(
    design: str, arm: Arm, item_counts: IntArray, item_orders: Sequence[IntArray], rng: Generator
) -> list[list[TrialAssignment]]:
    assign = _assign_all_conditions_per_item if design == "within" else _assign_one_condition_per_item
    keyed_sequences: list[list[tuple[float, TrialAssignment]]] = [[] for _ in item_counts]
    for dataset_index, shape in enumerate(arm):
        if not shape.conditions:
            continue
        trials = assign(item_counts[:, dataset_index], shape, rng)
        condition_names = [shape.conditions[index] for index in rng.permutation(len(shape.conditions))]
        items = item_orders[dataset_index][trials.items].tolist()
        rows = zip(trials.annotators, items, trials.conditions, trials.sort_keys.tolist(), strict=True)
        for annotator, item, condition, sort_key in rows:
            trial = TrialAssignment(dataset_index, item, condition_names[condition])
            keyed_sequences[annotator].append((sort_key, trial))
    return [[trial for _, trial in sorted(sequence)] for sequence in keyed_sequences]


def _count_repeats(design: str, arm: Arm) -> IntArray:
    """For each dataset, how often an annotator sees each assigned item."""
    return np.array([len(shape.conditions) if design == "within" else 1 for shape in arm])


def _allocate_item_counts(design: str, arm: Arm, annotators_per_item: int, max_trials: int | None) -> IntArray:
    """Return the number of items by annotator (row) and dataset (column), for the fewest annotators possible."""
    dataset_sizes = np.array([shape.item_count for shape in arm])
    condition_counts = np.array([len(shape.conditions) for shape in arm])
    repeats = _count_repeats(design, arm)
    required_counts = dataset_sizes * condition_counts * annotators_per_item // repeats
    trial_limit = max_trials or int(dataset_sizes @ repeats)
    if trial_limit < repeats.max():
        raise BadInput(
            f"A within design shows a text {repeats.max()} times, but `trials_per_annotator` is {trial_limit}.",
            code="too_few_trials_for_within",
            condition_count=int(repeats.max()),
            trials_per_annotator=trial_limit,
        )

    def distribute_items(annotator_count: int, block_sizes: IntArray) -> IntArray:
        """Distribute whole blocks of items evenly. Remaining blocks go to the annotators with the fewest trials."""
        item_counts = np.zeros((annotator_count, len(arm)), dtype=np.int64)
        for dataset in np.argsort(-block_sizes * repeats, kind="stable"):
            block_size = block_sizes[dataset]
            blocks_per_annotator, remainder = divmod(required_counts[dataset] // block_size, annotator_count)
            item_counts[:, dataset] = blocks_per_annotator * block_size
            least_loaded = np.argsort(item_counts @ repeats, kind="stable")[:remainder]
            item_counts[least_loaded, dataset] += block_size
        return item_counts

    def is_feasible(item_counts: IntArray) -> bool:
        return bool((item_counts <= dataset_sizes).all() and (item_counts @ repeats).max() <= trial_limit)

    unit_blocks = np.ones_like(dataset_sizes)
    annotator_count = bisect_left(
        range(required_counts.sum() + 1),
        True,
        lo=1,
        key=lambda count: is_feasible(distribute_items(count, unit_blocks)),
    )
    # Prefer blocks of one item per condition, which balance each annotator's conditions exactly.
    balanced_counts = distribute_items(annotator_count, np.maximum(condition_counts // repeats, 1))
    if is_feasible(balanced_counts) and balanced_counts.any(axis=1).all():
        return balanced_counts
    return distribute_items(annotator_count, unit_blocks)


def _assign_one_condition_per_item(item_counts: IntArray, shape: DatasetShape, rng: Generator) -> _TrialArrays:
    """Give annotators consecutive ranges of the cyclic item list. Each item is seen once, at a random position.

    With k conditions, partition each annotator's trials, and each item's, into groups of k. Trials are then the edges
    of a k-regular bipartite graph on the groups, which decomposes into k perfect matchings (König's theorem): one for
    each condition. Incomplete groups are padded with dummy edges.
    """
    degree, trial_count = len(shape.conditions), int(item_counts.sum())
    trial_indices = np.arange(trial_count)
    annotators = np.repeat(np.arange(len(item_counts)), item_counts)
    items = trial_indices % shape.item_count

    first_trial_indices = item_counts.cumsum() - item_counts
    ranks = np.empty_like(trial_indices)  # A random permutation of each annotator's trials.
    ranks[np.lexsort((rng.random(trial_count), annotators))] = trial_indices - first_trial_indices[annotators]
    group_counts = (item_counts + degree - 1) // degree
    first_group_indices = group_counts.cumsum() - group_counts
    annotator_groups = first_group_indices[annotators] + ranks // degree
    item_groups = items + trial_indices // (shape.item_count * degree) * shape.item_count

    dummy_annotator_groups = np.repeat(np.arange(group_counts.sum()), degree - np.bincount(annotator_groups))
    dummy_item_groups = (trial_count + np.arange(len(dummy_annotator_groups))) // degree
    matchings = _decompose_into_matchings(
        np.append(annotator_groups, dummy_annotator_groups), np.append(item_groups, dummy_item_groups), degree
    )
    return _TrialArrays(annotators, items, matchings[:trial_count], rng.random(trial_count))


def _decompose_into_matchings(left: IntArray, right: IntArray, degree: int) -> IntArray:
    """For each edge (`left[i]`, `right[i]`) of a regular bipartite multigraph, the index of its perfect matching."""
    from scipy.sparse import csr_array  # noqa: PLC0415  # Loads SciPy.
    from scipy.sparse.csgraph import maximum_bipartite_matching  # noqa: PLC0415  # Loads SciPy.

    matching_indices = np.zeros_like(left)  # The edges that remain at the end form matching 0.
    for matching_index in range(1, degree):
        remaining = np.flatnonzero(matching_indices == 0)
        graph = csr_array((np.ones(len(remaining)), (left[remaining], right[remaining])))
        partners = maximum_bipartite_matching(graph, "column")
        matched = remaining[partners[left[remaining]] == right[remaining]]
        _, first_parallel_edges = np.unique(left[matched], return_index=True)
        matching_indices[matched[first_parallel_edges]] = matching_index
    return matching_indices


def _assign_all_conditions_per_item(item_counts: IntArray, shape: DatasetShape, rng: Generator) -> _TrialArrays:
    """Show each annotator's items in one round per condition, with the conditions balanced within each round.

    An item stays in the same half of every round, so at least half a round separates its repetitions.
    """
    condition_count = len(shape.conditions)
    annotator_trials = []
    for annotator, (end, item_count) in enumerate(zip(item_counts.cumsum(), item_counts, strict=True)):
        trial_count = item_count * condition_count
        items = rng.permutation(np.arange(end - item_count, end) % shape.item_count)
        halves = np.array_split(np.arange(item_count), 2)
        item_indices = np.concatenate([rng.permutation(half) for _ in range(condition_count) for half in halves])
        trial_indices = np.arange(trial_count)
        round_indices = trial_indices // max(item_count, 1)
        annotator_trials.append(
            _TrialArrays(
                annotators=np.full(trial_count, annotator),
                items=items[item_indices],
                conditions=(item_indices + round_indices) % condition_count,
                sort_keys=(trial_indices + rng.random(trial_count)) / trial_count,
            )
        )
    return _TrialArrays(*(np.concatenate(arrays) for arrays in zip(*annotator_trials, strict=True)))
