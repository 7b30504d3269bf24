"""Tokens that do not spell out their text: stems, ranked lists, pieces and missing words."""

import json
import random

import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st

from corpus.readers.dataset_reader import make_instance, read_instances
from corpus.tokenization.atom_matching import WINDOW_SIZE
from tests.assertions import assert_bad_input
from tests.prerequisites import ROOT

CASES = ROOT / "tests/word_cases"


def get_word_scores(instance):
    return list(zip(instance.words, instance.scores.tolist(), strict=True))


def align_tokens(tokens, scores, text):
    return get_word_scores(make_instance({"tokens": tokens.split(), "scores": scores, "text": text, "prediction": "a"}))


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("stemmed-tokens.jsonl", [("film", 0.1), ("boring", 0.9), ("start", 0), ("finish", 0)]),
        ("words-by-weight.jsonl", [("slow", 0.19), ("awful", 0.38), ("ending", 0.1)]),
        ("albert-padding.jsonl", [("a", 0.1), ("great", 0.9), ("film", 0.2), (".", 0)]),
    ],
)
def test_case_file_scores_reach_their_words(file_name, expected):
    (instance,), _ = read_instances(CASES / file_name)
    assert (get_word_scores(instance), instance.second) == (expected, None)


def test_whitespace_token_does_not_join_words():
    (first, second), _ = read_instances(CASES / "whitespace-token.jsonl")
    assert (first.text, second.words) == ("What a bad film very dull too", ["Bad", "film", "very", "dull"])


@pytest.mark.parametrize(
    "tokens",
    [
        "<pad> <pad> [CLS] ▁a ▁film [SEP]",
        "[CLS] a film [SEP] <pad>",
        "[PAD] <s> a film </s> [PAD]",
        "<s> a film [SEP]",
        "[CLS] a film </s> </s>",
        "<s> a film <pad>",
        "<|endoftext|> a film",
    ],
)
def test_padding_is_dropped_for_any_markers(tokens):
    instance = make_instance({"tokens": tokens.split(), "scores": [1] * len(tokens.split()), "prediction": "a"})
    assert (instance.text, instance.second) == ("a film", None)


@pytest.mark.parametrize(
    ("tokens", "scores", "text", "expected"),
    [
        ("no", [1], "Nothing works, no.", [("no", 1)]),
        ("gener dai", [1, 2], "A generous day", [("generous", 1), ("day", 2)]),  # Porter's stems.
        ("on i on", [1, 2, 3], "One is on", [("One", 1), ("is", 2), ("on", 3)]),
        ("bored", [1], "Boring, so bored", [("bored", 1)]),
        ("dont un watch able", [1, 2, 3, 4], "I don't, it is unwatchable", [("don't", 1), ("unwatchable", 9)]),
        ("great fun", [4, 1], "A great film, great fun", [("great", 2), ("great", 2), ("fun", 1)]),
        ("dull Dull", [3, -2], "Dull and dull", [("Dull", -2), ("dull", 3)]),
        ("end bore", [1, 2], "A boring ending", [("boring", 2), ("ending", 1)]),
        ("a fine <br/> film", [50, 70, 1, 60], "A fine film", [("A", 50), ("fine", 70), ("film", 60)]),
        ("[UNK] ok un", [1, 2, 3], "☃ ok unwatchable", [("☃", 1), ("ok", 2), ("unwatchable", 3)]),
        ("▁मैं ने ▁देखा", [1, 2, 4], "मैंने देखा", [("मैंने", 3), ("देखा", 4)]),
    ],
)
def test_tokens_match_by_word_stem_or_pieces(tokens, scores, text, expected):
    assert align_tokens(tokens, scores, text) == expected


@pytest.mark.parametrize(
    ("tokens", "text", "missing_words"),
    [
        ("it be so good", "It was so good", ["be"]),
        ("a fine film but dull", "A fine film", ["dull", "but"]),
        ("review : a fine film", "A fine film", [":", "review"]),
        ("film <unk> start", "The film was zzyzx from start", ["<unk>"]),
    ],
)
def test_lost_attribution_is_rejected_with_its_words(tokens, text, missing_words):
    with assert_bad_input("unmatched_tokens", words=missing_words):
        align_tokens(tokens, list(range(1, len(tokens.split()) + 1)), text)


WORDS = ["boring", "universities", "agreed", "Happily", "dying", "film", "generously", "acting", "caresses", "Sky"]


@given(st.lists(st.sampled_from(WORDS), min_size=1, unique=True), st.sampled_from(["english", "porter"]), st.randoms())
def test_stems_in_any_order_reach_their_words(words, algorithm, rng):
    expected = [(word, float(score)) for score, word in enumerate(words, 1)]
    shuffled = rng.sample(expected, len(expected))
    stems = Stemmer.Stemmer(algorithm).stemWords([word.lower() for word, _ in shuffled])
    assert align_tokens(" ".join(stems), [score for _, score in shuffled], f"It {' was '.join(words)}.") == expected


def test_stems_are_matched_across_windows():
    rng = random.Random(1)
    words = [rng.choice(WORDS) for _ in range(3 * WINDOW_SIZE)]
    stems = Stemmer.Stemmer("english").stemWords([word.lower() for word in words])
    scores = [rng.random() for _ in words]
    assert align_tokens(" ".join(stems), scores, " the ".join(words)) == list(zip(words, scores, strict=True))


@pytest.mark.parametrize(
    ("language", "tokens", "text"),
    [("de", ["langweil", "haus"], "Langweilige Häuser"), ("no", ["kjed", "film"], "Kjedelige filmer")],
)
def test_meta_language_selects_stemmer(tmp_path, language, tokens, text):
    (tmp_path / "a.jsonl").write_text(json.dumps({"tokens": tokens, "scores": [1, 2], "text": text, "prediction": "a"}))
    (tmp_path / "a.meta.yaml").write_text(f"language: {language}")
    (instance,), _ = read_instances(tmp_path / "a.jsonl")
    assert get_word_scores(instance) == list(zip(text.split(), [1, 2], strict=True))


@pytest.mark.parametrize(
    ("tokens", "dropped_text", "kept_text"),
    [
        ("the film is good", "The film is bad, but ", "the film is good"),
        ("the film is good", "The film is bad and good, but ", "the film is good overall"),
        ("the un ##watch ##able film is [UNK] good", "The film is bad, but ", "the unwatchable film is ☃ good"),
    ],
)
def test_left_truncated_tokens_stay_in_the_kept_text(tokens, dropped_text, kept_text):
    scores = [1] * len(tokens.split())
    record = {"tokens": tokens.split(), "scores": scores, "text": dropped_text + kept_text, "prediction": "a"}
    assert make_instance(record).spans[0][0] == len(dropped_text)


@given(st.lists(st.sampled_from(WORDS), min_size=1), st.lists(st.sampled_from(WORDS), min_size=1))
def test_suffix_tokens_match_consecutive_words(dropped_words, kept_words):
    text = " ".join(dropped_words + kept_words)
    instance = make_instance({"tokens": kept_words, "scores": [1] * len(kept_words), "text": text, "prediction": "a"})
    assert text[instance.spans[0][0] : instance.spans[-1][1]] == " ".join(kept_words)
