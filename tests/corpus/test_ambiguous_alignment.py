"""A token that fits two words between the same neighbours is never given to one of them by guessing."""

from tellwhy import read_instances
from tests.assertions import assert_bad_input

TEXT = "A film that is boring and bored the film crew"


def read_instance(tokens, scores):
    return read_instances([{"text": TEXT, "tokens": tokens, "scores": scores, "prediction": "a"}])[0][0]


def test_ambiguous_token_of_a_sequence_is_refused():
    with assert_bad_input("unmatched_tokens", words=["bore"]):
        read_instance(["film", "bore", "film", "crew"], [1, 8, 2, 4])


def test_sequence_with_both_occurrences_is_unambiguous():
    instance = read_instance(["film", "bore", "bore", "film", "crew"], [1, 8, 3, 2, 4])

    assert list(zip(instance.words, instance.scores, strict=True))[1:3] == [("boring", 8), ("bored", 3)]


def test_word_of_a_bag_shares_its_score_among_its_occurrences():
    instance = read_instance(["that", "bore", "crew"], [1, 8, 4])

    assert dict(zip(instance.words, instance.scores, strict=True)) == {"that": 1, "boring": 4, "bored": 4, "crew": 4}
