"""Decide which condition of a pair is on the left in each trial."""

import random
from collections import defaultdict
from collections.abc import Hashable, Sequence

from annotation.design.assignment import TrialAssignment

type TrialKey = tuple[int, int]  # The index of a slot, and of a trial in it.


def choose_swapped_trials(slots: Sequence[Sequence[TrialAssignment]], seed: int) -> set[TrialKey]:
    """Return the trials that show their pair in reverse order.

    For each pair, the two orders differ by at most one trial: in total, for each annotator and for each item.
    """
    rng = random.Random(seed)
    keys_by_pair: dict[tuple[int, str], list[TrialKey]] = defaultdict(list)
    for slot_index, trials in enumerate(slots):
        for trial_index, trial in enumerate(trials):
            keys_by_pair[trial.dataset, trial.condition].append((slot_index, trial_index))
    swapped: set[TrialKey] = set()
    for keys in keys_by_pair.values():
        rng.shuffle(keys)
        by_annotator = _match_within_groups(keys, [slot_index for slot_index, _ in keys])
        by_item = _match_within_groups(keys, [slots[slot_index][index].item for slot_index, index in keys])
        swapped |= _split_partners(keys, [by_annotator, by_item], rng)
    return swapped


def _match_within_groups(keys: list[TrialKey], groups: Sequence[Hashable]) -> dict[TrialKey, TrialKey]:
    """Give each key a partner from its group. The keys that remain are matched across groups."""
    partners: dict[TrialKey, TrialKey] = {}
    unmatched: dict[Hashable, TrialKey] = {}
    pairs = []
    for key, group in zip(keys, groups, strict=True):
        if group in unmatched:
            pairs.append((unmatched.pop(group), key))
        else:
            unmatched[group] = key
    remaining = list(unmatched.values())
    for first, second in [*pairs, *zip(remaining[::2], remaining[1::2], strict=False)]:
        partners[first], partners[second] = second, first
    return partners


def _split_partners(
    keys: list[TrialKey], matchings: list[dict[TrialKey, TrialKey]], rng: random.Random
) -> set[TrialKey]:
    """Return one key of every two partners. This is possible because a union of two matchings has no odd cycle."""
    is_swapped: dict[TrialKey, bool] = {}
    for start in keys:
        stack = [(start, rng.random() < 0.5)]
        while stack:
            key, value = stack.pop()
            if key not in is_swapped:
                is_swapped[key] = value
                stack += [(matching[key], not value) for matching in matchings if key in matching]
    return {key for key in keys if is_swapped[key]}
