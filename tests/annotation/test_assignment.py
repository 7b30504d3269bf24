from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.config import DatasetShape
from annotation.design.assignment import assign_trials, compute_trial_counts
from tests.assertions import assert_bad_input

shape_lists = st.lists(
    st.builds(DatasetShape, st.integers(1, 25), st.lists(st.sampled_from("abcde"), min_size=1, unique=True).map(tuple)),
    min_size=1,
    max_size=3,
)
design_strategies = {"shapes": shape_lists, "annotators_per_item": st.integers(1, 4), "seed": st.integers(0, 99)}
trial_limits = st.none() | st.integers(1, 60)


def compute_range(counts):
    return max(counts) - min(counts)


@pytest.mark.parametrize("design", ["latin-square", "between", "within"])
@given(max_trials=st.none() | st.integers(5, 60), **design_strategies)
def test_assign_trials_gives_each_item_its_annotators_in_each_condition(
    design, shapes, annotators_per_item, max_trials, seed
):
    sequences = assign_trials(design, shapes, annotators_per_item, max_trials, seed)

    assert Counter(trial for sequence in sequences for trial in sequence) == {
        (dataset, item, condition): annotators_per_item
        for dataset, shape in enumerate(shapes)
        for item in range(shape.item_count)
        for condition in shape.conditions
    }
    assert all(0 < len(sequence) == len(set(sequence)) <= (max_trials or len(sequence)) for sequence in sequences)
    assert sorted(map(len, sequences)) == sorted(compute_trial_counts(design, shapes, annotators_per_item, max_trials))
    assert sequences == assign_trials(design, shapes, annotators_per_item, max_trials, seed)


@given(max_trials=trial_limits, **design_strategies)
def test_latin_square_has_no_repeats_and_balances_conditions(shapes, annotators_per_item, max_trials, seed):
    sequences = assign_trials("latin-square", shapes, annotators_per_item, max_trials, seed)

    total = sum(map(len, sequences))
    assert len(sequences) == max(
        -(-total // (max_trials or total)), *(len(shape.conditions) * annotators_per_item for shape in shapes)
    )
    for sequence in sequences:
        assert len({(trial.dataset, trial.item) for trial in sequence}) == len(sequence)
        for dataset, shape in enumerate(shapes):
            condition_counts = Counter(trial.condition for trial in sequence if trial.dataset == dataset)
            assert compute_range([condition_counts[condition] for condition in shape.conditions]) <= 1


@given(max_trials=trial_limits, **design_strategies)
def test_between_assigns_one_condition_per_annotator_and_interleaves_arms(
    shapes, annotators_per_item, max_trials, seed
):
    sequences = assign_trials("between", shapes, annotators_per_item, max_trials, seed)

    arms = {condition for shape in shapes for condition in shape.conditions}
    assert all(len({trial.condition for trial in sequence}) == 1 for sequence in sequences)
    assert {sequence[0].condition for sequence in sequences[: len(arms)]} == arms
    for arm in arms:
        assert compute_range([len(sequence) for sequence in sequences if sequence[0].condition == arm]) <= 1


@given(max_trials=st.none() | st.integers(5, 60), **design_strategies)
def test_within_separates_repetitions_of_an_item(shapes, annotators_per_item, max_trials, seed):
    for sequence in assign_trials("within", shapes, annotators_per_item, max_trials, seed):
        for dataset, shape in enumerate(shapes):
            items = [trial.item for trial in sequence if trial.dataset == dataset]
            for item in set(items):
                indices = [index for index, other in enumerate(items) if other == item]
                assert len(indices) == len(shape.conditions)
                assert all(second - first > len(set(items)) // 2 for first, second in pairwise(indices))


def test_within_reproduces_paper_trial_counts():
    sequences = assign_trials(
        "within", [DatasetShape(80, tuple("abcd")), DatasetShape(120, tuple("acd"))], 5, 340, seed=1
    )

    assert [Counter(trial.dataset for trial in sequence) for sequence in sequences] == [{0: 160, 1: 180}] * 10


@pytest.mark.parametrize(
    ("items", "max_trials", "trial_counts"), [(80, 40, [40] * 8), (12, 8, [8] * 6), (80, 60, [56] * 2 + [52] * 4)]
)
def test_latin_square_balances_exactly_when_limit_is_divisible(items, max_trials, trial_counts):
    sequences = assign_trials("latin-square", [DatasetShape(items, tuple("abcd"))], 1, max_trials, seed=1)

    assert [len(sequence) for sequence in sequences] == trial_counts
    assert all(compute_range(Counter(trial.condition for trial in sequence).values()) == 0 for sequence in sequences)


def test_assign_trials_randomizes_condition_order():
    sequences = assign_trials("latin-square", [DatasetShape(40, tuple("abcd"))], 100, None, seed=1)

    for position in (0, 1, 20, 39):
        assert all(
            70 < count < 130 for count in Counter(sequence[position].condition for sequence in sequences).values()
        )
    repeats = sum(
        first.condition == second.condition for sequence in sequences for first, second in pairwise(sequence)
    ) / (400 * 39)
    assert repeats == pytest.approx(9 / 39, abs=0.02)


def test_compute_trial_counts_rejects_infeasible_and_oversized_designs():
    with assert_bad_input("too_few_trials_for_within", condition_count=3, trials_per_annotator=2):
        compute_trial_counts("within", [DatasetShape(5, tuple("abc"))], 1, 2)
    with assert_bad_input("too_many_trials", count=3_000_000):
        compute_trial_counts("latin-square", [DatasetShape(1_000_000, tuple("abc"))], 1, None)
