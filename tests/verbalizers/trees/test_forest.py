import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from corpus.readers.dataset_reader import read_instances
from corpus.svm.model import Svm
from tests.assertions import assert_bad_input
from tests.svms import NEWS_PATH, write_model
from verbalizers.masking.replacement import find_leaks
from verbalizers.registry import create_verbalizer
from verbalizers.rendering import render_explanation
from verbalizers.trees import forest as forests
from verbalizers.trees.branches import assign_branches, partition_tree
from verbalizers.trees.construction import Tree, build_trees
from verbalizers.trees.examples import find_examples
from verbalizers.trees.forest import Forest
from verbalizers.trees.mindmap import build_feature_trees

NO_WORDS_TEXT = "This text has no word that the model usually reacts to."


@pytest.mark.parametrize("similarity", ["bounded", "paper"])
def test_trees_match_worked_examples(reference, similarity):
    trees = build_feature_trees(reference / "svm/wine.model", reference / "svm/wine.words", similarity=similarity)
    assert json.loads(trees.to_json()) == json.loads((reference / f"svm/wine.{similarity}.json").read_text())


def build_reference_tree(vectors, sign, top, bounded):
    """The paper's formulas in exact arithmetic, evaluated pair by pair."""

    def compute_cooccurrence(u, v, transform):
        return sum(
            transform(coefficient) * (counts[u] * document_frequencies[u] + counts[v] * document_frequencies[v]) / 2
            for coefficient, counts in vectors
            if counts[u] and counts[v]
        )

    def compute_similarity(u, v, transform=abs if bounded else Fraction):
        denominator = (
            compute_cooccurrence(u, u, transform)
            + compute_cooccurrence(v, v, transform)
            - compute_cooccurrence(u, v, transform)
        )
        return compute_cooccurrence(u, v, transform) / denominator if denominator else 0

    document_frequencies = [sum(counts[word] > 0 for _, counts in vectors) for word in range(6)]
    word_scores = [
        sum(coefficient * counts[word] for coefficient, counts in vectors) * document_frequencies[word]
        for word in range(6)
    ]
    ranked = sorted(
        (word for word in range(6) if sign * word_scores[word] > 0), key=lambda word: -abs(word_scores[word])
    )[:top]
    parents = [
        max(ranked[:rank], key=lambda u: max(compute_similarity(u, v), 0), default=None)
        for rank, v in enumerate(ranked)
    ]
    return [
        (str(word), None, None)
        if parent is None
        else (str(word), str(parent), pytest.approx(compute_similarity(parent, word), abs=1e-6))
        for word, parent in zip(ranked, parents, strict=True)
    ]


TENTHS = st.integers(-4, 4).filter(bool).map(lambda tenths: Fraction(tenths, 10))
COUNTS = st.lists(st.integers(0, 2), min_size=6, max_size=6)


@given(st.lists(st.tuples(TENTHS, COUNTS), min_size=1, max_size=7), st.integers(1, 6), st.booleans())
def test_trees_match_reference_with_ties_and_cancellation(vectors, top, bounded):
    svm = Svm("012345", csr_array([tf for _, tf in vectors], dtype=float), np.array([float(c) for c, _ in vectors]), 0)
    for tree, sign in zip(build_trees(svm, top, "bounded" if bounded else "paper"), (1, -1), strict=True):
        actual = [(word["word"], word["parent"], word["similarity"]) for word in tree.to_records()]
        assert actual == build_reference_tree(vectors, sign, top, bounded)


def test_examples_come_from_comments_vectors_or_texts(tmp_path):
    mind_map = build_feature_trees(*write_model(tmp_path))
    svm, (positive, negative) = mind_map.classifier.machines[0], mind_map.pairs[0]
    assert find_examples(svm, positive)[1] == ["A ", "warm", ", ", "warm", " ", "café", "."]
    assert find_examples(replace(svm, texts=()), negative)[1] == ["A support vector: ", "cold", ", ", "damp", ""]
    texts = ["Cold.", "Damp.", "Damp air! Dampness. " + "So very " * 90 + "cold" + " it was" * 90, "Lukewarm"]
    root_example, child_example = find_examples(svm, negative, texts)
    assert (root_example, child_example[1::2]) == (["", "Cold", "."], ["Damp", "cold"])
    assert len("".join(child_example)) < 260
    assert find_examples(svm, positive, texts) == [[], []]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 5)), min_size=1, max_size=30), st.integers(1, 6))
def test_partition_covers_tree_with_connected_parts(words, count):
    parents = np.array([parent % rank if rank else -1 for rank, (parent, _) in enumerate(words)])
    masses = np.array([mass for _, mass in words], float)
    parts = partition_tree(Tree("", parents, [""] * len(words), masses, masses, parents, masses), masses, count)
    assert len(parts) <= count and sorted(np.concatenate(parts)) == list(range(len(words)))
    assert all(len(set(parents[part]) - set(part)) == 1 for part in parts)


def test_star_is_partitioned_evenly():
    parents, masses = np.array([-1] + [0] * 39), np.ones(40)
    parts = partition_tree(Tree("", parents, [""] * 40, masses, masses, parents, masses), masses, 4)
    assert [len(part) for part in parts] == [10] * 4


@pytest.fixture(scope="module")
def news():
    return read_instances(NEWS_PATH)


def assert_balanced_branches(forest, texts):
    branches, branch_indices = assign_branches(forest, texts)
    sizes = np.bincount(branch_indices[branch_indices >= 0])
    assert 4 <= len(branches) <= 12 and sizes.max() < 2 * sizes.mean() and np.mean(branch_indices < 0) < 0.1


@pytest.mark.parametrize("size", [40, 160])
def test_news_branches_are_balanced(news, size):
    assert_balanced_branches(
        Forest.fit((instance.text, instance.prediction) for instance in news[0]),
        [instance.text for instance in news[0][:size]],
    )


def test_reference_sentence_branches_are_balanced(reference):
    lines = [
        line for path in sorted((reference / "sentences").iterdir()) for line in path.read_text().split("\n") if line
    ]
    rows = [line.rsplit("\t", 1) for line in lines]
    forest = Forest.fit(rows)
    assert_balanced_branches(forest, [text for text, _ in rows])
    assert_balanced_branches(forest, [text for text, _ in rows[::30]])


@pytest.mark.parametrize(("limit", "value", "texts"), [("MAX_TEXTS", 100, 100), ("MAX_CHARACTERS", 10_000, 79)])
def test_large_dataset_is_sampled_across_classes(news, monkeypatch, limit, value, texts):
    monkeypatch.setattr(forests, limit, value)
    forest = Forest.fit(
        (instance.text, instance.prediction) for instance in sorted(news[0], key=lambda instance: instance.prediction)
    )
    assert (len(forest.training.texts), len(forest.trees)) == (pytest.approx(texts, abs=5), 4)


def test_cached_and_fresh_text_strengths_are_equal(news):
    forest, texts = (
        Forest.fit((instance.text, instance.prediction) for instance in news[0]),
        [instance.text for instance in news[0]],
    )
    assert np.array_equal(
        forest.compute_strengths(texts).toarray(), forest.compute_strengths([*texts, "A new bank"]).toarray()[:-1]
    )


def fit_and_explain(instances, meta, **options):
    method = create_verbalizer("tree", options).fit(lambda: instances, meta)
    return method, method.explain(instances, meta)


@pytest.mark.parametrize("classes", [("world", "sport"), ("world", "sport", "business", "science")])
def test_tree_method_is_invariant_to_class_names(news, classes):
    instances, meta = [instance for instance in news[0] if instance.prediction in classes], news[1]
    swap = dict(zip(classes, classes[::-1], strict=True))
    swapped = [
        replace(instance, prediction=swap[instance.prediction], label=None, scores=-instance.scores)
        for instance in instances
    ]

    def render_pages(source_instances, meta):
        method, explanations = fit_and_explain(source_instances, meta)
        return [
            render_explanation(instance, explanation, method.kind).encode()
            for instance, explanation in zip(source_instances, explanations, strict=True)
        ]

    assert render_pages(instances, meta) == render_pages(swapped, replace(meta, classes=meta.classes[::-1]))


def test_tree_method_cites_strongest_words_with_neighbours():
    rows = [("Goal! The coach, the goal", "sport"), ("goal coach referee sport", "sport"), ("referee sport", "sport")]
    rows += [("bank loan", "money"), ("bank loan referee", "money"), ("bank rates", "money"), ("Nothing here", "money")]
    records = [{"tokens": text.split(), "scores": [1] * len(text.split()), "prediction": name} for text, name in rows]
    instances, meta = read_instances(records)
    method, explanations = fit_and_explain(instances, meta, words=2, neighbours=1)
    assert explanations[0].text == "The model usually reacts to “Goal” (coach); “coach” (goal)."
    assert explanations[0].quotes == ["Goal", "coach"]
    cited = [word.strip("!,").lower() in ("goal", "coach") for word in instances[0].words]
    assert explanations[0].coverage == pytest.approx(instances[0].scores @ cited / instances[0].scores.sum())
    assert (explanations[-1].text, explanations[-1].coverage) == (NO_WORDS_TEXT, 0)
    assert not any("sport" in explanation.text for explanation in explanations)
    assert method.explain(instances[3:4], meta) == explanations[3:4]


def test_tree_method_reveals_neither_class_nor_method(news):
    method, explanations = fit_and_explain(*news)
    for instance, explanation in zip(news[0], explanations, strict=True):
        assert not find_leaks(explanation.text, instance, news[1])
        assert all(quote in instance.text for quote in explanation.quotes)
    page = (render_explanation(news[0][0], explanations[0], method.kind) + method.guide + NO_WORDS_TEXT).lower()
    assert "tree" not in page and "svm" not in page
    with assert_bad_input("not_fitted"):
        create_verbalizer("tree").explain(*news)
