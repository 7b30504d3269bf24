from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.readers.dataset_reader import read_instances
from tests.verbalizers.factories import META, generate_instances, make_instance
from tests.verbalizers.reference_selection import ReferenceSelector
from verbalizers.registry import create_verbalizer

EXTRACTIVE_METHODS = ["rationale", "convolution", "span", "template", "concise"]
INSTANT_METHODS = ["none", "heatmap", "bars", "random", *EXTRACTIVE_METHODS]

search_options = st.fixed_dictionaries(
    {},
    optional={
        "window": st.integers(3, 7),
        "k": st.integers(1, 8),
        "metric": st.just("quantile"),
        "top_share": st.sampled_from([0.01, 0.3, 0.7, 1]),
        "deviations": st.sampled_from([0, 0.5, 1]),
        "q": st.sampled_from([0, 0.1, 0.5, 0.6, 1]),
    },
)


def explain_instance(method, instance, **options):
    return create_verbalizer(method, options).explain([instance], META)[0]


def assert_matches_reference(batch, method, options, select):
    for instance, explanation in zip(batch, create_verbalizer(method, options).explain(batch, META), strict=True):
        selector = ReferenceSelector(instance)
        positions = select(selector)
        assert explanation.details["positions"] == sorted(positions)
        assert explanation.coverage == pytest.approx(selector.compute_coverage(positions))
        if method != "rationale":
            assert explanation.quotes == [
                instance.phrase(phrase[0], phrase[-1]) for phrase in selector.group_phrases(positions)
            ]
        assert all(quote in instance.text and quote in explanation.text for quote in explanation.quotes)


@pytest.mark.parametrize("method", ["convolution", "span", "template"])
@given(batch=st.lists(generate_instances(), max_size=4), options=search_options)
def test_window_searches_match_reference(method, batch, options):
    assert_matches_reference(batch, method, options, lambda selector: selector.search_windows(method, **options))


@given(st.lists(generate_instances(10), max_size=4), st.integers(1, 8), st.integers(1, 4))
def test_concise_matches_reference(batch, words, phrases):
    assert_matches_reference(
        batch, "concise", {"words": words, "phrases": phrases}, lambda selector: selector.select_concise(words, phrases)
    )


@given(st.lists(generate_instances(), max_size=4), st.integers(1, 20))
def test_rationale_matches_reference(batch, k):
    assert_matches_reference(batch, "rationale", {"k": k}, lambda selector: selector.select_rationale(k))


def test_rationale_lists_words_by_descending_score():
    explanation = explain_instance("rationale", make_instance("a fine , fine film", [-1, 2, 1, 3, 0]))
    assert explanation.quotes == ["fine", "fine", ","]
    assert explanation.text == "“fine”, “fine”, “,”"


@pytest.mark.parametrize("method", EXTRACTIVE_METHODS)
def test_explanation_without_positive_scores_reports_no_support(method):
    explanation = explain_instance(method, make_instance("dull film", [-0.5, 0]))
    assert (explanation.text, explanation.quotes, explanation.coverage) == (
        "No word supports the prediction.",
        [],
        None,
    )


@pytest.mark.parametrize("method", EXTRACTIVE_METHODS)
@pytest.mark.parametrize("scores", [[-1e308, 5e-324], [-1e308, 1e308], [-1, 1e-20]])
def test_extreme_positive_scores_are_cited(method, scores):
    explanation = explain_instance(method, make_instance("dull film", scores))
    assert (explanation.quotes, explanation.coverage) == (["film"], 1)


def test_equal_scores_do_not_exceed_their_mean():
    """In floating point, (0.1 + 0.1 + 0.1) / 3 is above 0.1."""
    assert explain_instance("span", make_instance("a b c d e", [0.1] * 5)).quotes == ["a"]


def test_phrase_does_not_cross_pair_boundary():
    assert explain_instance("concise", make_instance("a b c d", [1, 1, 2, 2], second=2)).quotes == ["c d", "a b"]


@pytest.mark.parametrize("method", INSTANT_METHODS)
def test_explanation_is_independent_of_batch_and_prediction(method):
    rng = np.random.default_rng(1)
    lengths = rng.integers(1, 400, 300)
    batch = [
        make_instance([f"w{word}" for word in rng.integers(0, 99, length)], rng.normal(size=length))
        for length in lengths
    ]
    explanations = create_verbalizer(method).explain(batch, META)
    swapped_meta = replace(META, classes=META.classes[::-1])
    for instance, explanation in list(zip(batch, explanations, strict=True))[::15]:
        other = replace(instance, id="other", prediction="negative", label=None)
        assert create_verbalizer(method).explain([other], swapped_meta) == [explanation]


def test_shading_is_scaled_by_max_magnitude():
    instance = make_instance("a b c", [0.5, -2, 0])
    assert explain_instance("heatmap", instance).shading == explain_instance("bars", instance).shading == [0.25, -1, 0]
    assert explain_instance("heatmap", make_instance("a b", [0, 0])).shading == [0, 0]


def test_placebo_shuffles_heatmap_by_seed():
    instance = make_instance(list("abcdefghijkl"), range(-5, 7))
    heatmap, first, second = (
        explain_instance("heatmap", instance),
        explain_instance("random", instance),
        explain_instance("random", instance, seed=1),
    )
    assert sorted(first.shading) == sorted(second.shading) == heatmap.shading
    assert len({tuple(explanation.shading) for explanation in (heatmap, first, second)}) == 3


def test_coverage_on_reference_attributions(reference):
    batch, meta = read_instances(reference / "saliency" / "imdb-80.jsonl")
    template, concise = (create_verbalizer(method).explain(batch, meta) for method in ("template", "concise"))
    cited = [explanation.details["positions"] for explanation in template]
    assert round(np.mean([explanation.coverage for explanation in template]), 3) == 0.330
    assert round(np.mean([len(positions) for positions in cited]), 1) == 7.1
    assert (
        round(
            np.mean([instance.scores.argmax() in positions for instance, positions in zip(batch, cited, strict=True)]),
            2,
        )
        == 0.84
    )
    assert round(np.mean([explanation.coverage for explanation in concise]), 3) == 0.430
    assert_matches_reference(batch[:20], "template", {}, lambda selector: selector.search_windows("template"))
