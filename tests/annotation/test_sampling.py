from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.config_sections.items import SampleConfig
from annotation.design.sampling import Candidate, sample_candidates, sample_examples
from tests.assertions import assert_bad_input


def make_candidates(**labels):
    """Each keyword is a label, with its counts of right and wrong predictions."""
    pairs = [
        (prediction, label)
        for label, (right, wrong) in labels.items()
        for prediction in [label] * right + ["other"] * wrong
    ]
    return [Candidate(number, *pair) for number, pair in enumerate(pairs)]


def count_strata(candidates):
    return Counter(candidate.stratum for candidate in candidates)


def test_sample_candidates_reproduces_paper_imdb_strata():
    selected = sample_candidates(make_candidates(a=(500, 40), b=(300, 60)), SampleConfig(size=80, model_wrong=0.25))

    assert count_strata(selected) == {("a", False): 30, ("a", True): 10, ("b", False): 30, ("b", True): 10}


def test_label_with_few_right_predictions_supplies_wrong_ones():
    selected = sample_candidates(
        make_candidates(a=(50, 50), b=(2, 50)), SampleConfig(size=20, model_wrong=0.4, equal_labels=True)
    )

    assert count_strata(selected) == {("a", False): 10, ("b", False): 2, ("b", True): 8}


def test_labels_are_balanced_unless_disabled():
    candidates = make_candidates(a=(30, 2), b=(10, 3))

    assert Counter(candidate.label for candidate in sample_candidates(candidates, SampleConfig(size=30))) == {
        "a": 17,
        "b": 13,
    }
    assert sample_candidates(candidates, SampleConfig(size=30, equal_labels=False)) == candidates[:30]


def test_sample_without_size_is_largest_feasible():
    candidates = make_candidates(a=(30, 2), b=(10, 3))

    assert sample_candidates(candidates, SampleConfig()) == candidates
    assert Counter(candidate.label for candidate in sample_candidates(candidates, SampleConfig(equal_labels=True))) == {
        "a": 13,
        "b": 13,
    }
    assert len(sample_candidates(candidates, SampleConfig(model_wrong=0.25))) == 21


@pytest.mark.parametrize(
    ("sample", "code", "params"),
    [
        (SampleConfig(size=50), "too_few_instances", {"key": "size", "required": 50, "available": 45}),
        (
            SampleConfig(size=40, model_wrong=0.25),
            "too_few_instances",
            {"key": "model_wrong", "description": "wrong predictions", "required": 10, "available": 5},
        ),
        (
            SampleConfig(size=44, model_wrong=0),
            "too_few_instances",
            {"description": "right predictions", "required": 44, "available": 40},
        ),
        (
            SampleConfig(size=30, equal_labels=True),
            "too_few_instances",
            {"description": "instances labelled 'b'", "required": 15, "available": 13},
        ),
        (SampleConfig(size=11, equal_labels=True), "size_not_divisible", {"size": 11, "label_count": 2}),
        (
            SampleConfig(size=26, equal_labels=True, model_wrong=0),
            "too_few_instances",
            {"description": "right predictions among equal labels", "required": 26, "available": 23},
        ),
    ],
)
def test_infeasible_sample_reports_constraint_and_counts(sample, code, params):
    with assert_bad_input(code, **params):
        sample_candidates(make_candidates(a=(30, 2), b=(10, 3)), sample)


def test_label_constraints_require_labels():
    with assert_bad_input("labels_required", count=1):
        sample_candidates([Candidate(0, "a", None)], SampleConfig(model_wrong=0.5))


label_counts = st.tuples(st.integers(1, 12), st.integers(0, 12))


@given(a=label_counts, b=label_counts, c=label_counts, size=st.integers(1, 40), error_rate=st.floats(0, 1))
def test_sample_candidates_succeeds_whenever_feasible(a, b, c, size, error_rate):
    candidates, wrong_count = make_candidates(a=a, b=b, c=c), round(size * error_rate)
    sample = SampleConfig(size=size, model_wrong=error_rate)
    if wrong_count > a[1] + b[1] + c[1] or size - wrong_count > a[0] + b[0] + c[0]:
        with assert_bad_input("too_few_instances"):
            sample_candidates(candidates, sample)
    else:
        selected = sample_candidates(candidates, sample)
        assert (len(set(selected)), sum(candidate.stratum.is_misclassified for candidate in selected)) == (
            size,
            wrong_count,
        )


def test_sample_examples_alternates_predicted_classes():
    assert [candidate.prediction for candidate in sample_examples(make_candidates(a=(9, 0), b=(9, 0)), 4)] == [
        "a",
        "b",
        "a",
        "b",
    ]


@pytest.mark.parametrize(("counts", "outcome"), [((50, 0), "wrong"), ((0, 50), "right")])
def test_sample_without_size_does_not_round_error_rate_to_zero(counts, outcome):
    with assert_bad_input("too_few_instances", key="model_wrong", description=f"{outcome} predictions", available=0):
        sample_candidates(make_candidates(a=counts, b=counts), SampleConfig(model_wrong=0.25))
