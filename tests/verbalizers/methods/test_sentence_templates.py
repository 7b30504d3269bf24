import re
from dataclasses import replace

import pytest

from corpus.instances import Meta
from tests.assertions import assert_bad_input
from tests.verbalizers.factories import META, make_instance
from verbalizers.registry import create_verbalizer

ONE_QUOTE = make_instance("xx yy", [1, -1])
TWO_QUOTES = make_instance("xx yy zz", [2, -1, 1])
MANY_QUOTES = make_instance("xx qq yy zz qq ww qq ! qq vv", [9, -1, 4, 4, -1, 3, -1, 2, -1, 1])


def generate_texts(instance, meta=META, count=150):
    verbalizers = (create_verbalizer("concise", {"seed": seed, "phrases": 5}) for seed in range(count))
    return {verbalizer.explain([instance], meta)[0].text for verbalizer in verbalizers}


def make_single_template_meta(sentence):
    """Metadata whose class names exclude every opening template except `sentence`."""
    return Meta(classes=("most", "strongest", "all"), wording={"sentences": [sentence]})


def test_sentences_vary_and_agree_in_number():
    texts = generate_texts(ONE_QUOTE) | generate_texts(TWO_QUOTES) | generate_texts(MANY_QUOTES)
    assert len(texts) > 250
    assert all(re.fullmatch(r"([A-Z][^.{}]+\. ?){1,2}", text) and "  " not in text for text in texts)
    for sentence in (part for text in texts for part in text.split(". ")):
        verbs = {"is", "gives", "adds", "comes"} if sentence.count("“") > 1 else {"are", "give", "add", "come"}
        assert not verbs & set(sentence.split()), sentence


@pytest.mark.parametrize(
    ("words", "expected_subject"),
    [
        ("fine", "The word “fine”"),
        ("fine film", "The phrase “fine film”"),
        ("!", "The punctuation mark “!”"),
        ("! ?", "The sequence “! ?”"),
        ("10", "The number “10”"),
        ("🎬", "The symbol “🎬”"),
        ('a " b', 'The phrase «a " b»'),
    ],
)
def test_quote_is_labelled_by_type(words, expected_subject):
    instance = make_instance(words, [1] * len(words.split()))
    assert generate_texts(instance, make_single_template_meta("{quotes} {wins|win}."), 1) == {
        f"{expected_subject} wins."
    }


def test_quotes_are_deduplicated_and_sorted_by_importance():
    meta = make_single_template_meta("{quotes} {wins|win}.")
    assert {"The words “xx” and “zz” win.", "The two words “xx” and “zz” win."} < generate_texts(TWO_QUOTES, meta)
    follow_up = "The phrase “yy zz”, the words “ww” and “vv”, and the punctuation mark “!” counted as well."
    assert f"The word “xx” wins. {follow_up}" in generate_texts(MANY_QUOTES, meta)
    assert generate_texts(make_instance("xx yy xx", [1, -1, 1]), meta) == {"The word “xx” wins."}


def test_dataset_wording_extends_defaults():
    wording = {"prediction": ["the star rating"], "sentences": ["The {noun} turns on {quotes}."]}
    texts = generate_texts(ONE_QUOTE, replace(META, wording=wording))
    assert "The film review turns on the word “xx”." in texts
    assert any("the star rating" in text for text in texts)
    assert any("the prediction" in text for text in texts)


def test_dataset_wording_with_class_mention_is_dropped():
    wording = {"important": ["Positive", "upbeat"], "sentences": ["{quotes} {shows|show} negativity."]}
    meta = replace(META, noun="positive review", synonyms={"positive": ["upbeat"]}, wording=wording)
    assert not re.search("positiv|negativ|upbeat", " ".join(generate_texts(ONE_QUOTE, meta)), re.IGNORECASE)


@pytest.mark.parametrize(
    "classes",
    [("relevant", "irrelevant"), ("yes", "no"), ("word", "phrase"), ("two", "three"), ("supports", "refutes"),
     ("the", "and"), ("model", "classifier", "text")],
)  # fmt: skip
def test_default_wording_with_class_mention_is_dropped(classes):
    for instance in (ONE_QUOTE, TWO_QUOTES, MANY_QUOTES, make_instance("xx", [-1])):
        for text in generate_texts(instance, Meta(classes=classes), 40):
            assert not set(classes) & set(re.findall(r"\w+", text.lower()))
            assert text and ("“xx”" in text) == (instance.scores[0] > 0)


def test_braces_in_text_and_noun_are_literal():
    meta = replace(make_single_template_meta("{quotes} in this {noun}."), noun="{x} note")
    assert generate_texts(make_instance("{noun}", [1]), meta, 1) == {"The word “{noun}” in this {x} note."}


@pytest.mark.parametrize(
    ("wording", "code"),
    [
        ({"verbs": ["x"]}, "unknown_wording_key"),
        ({"sentences": ["It matters."]}, "quotes_field_required"),
        ({"sentences": ["{quotes} mean {label}."]}, "invalid_template_field"),
        ({"follow_ups": ["{quotes} {too."]}, "invalid_template_field"),
        ({"important": ["{quotes}"]}, "invalid_wording_word"),
    ],
)
def test_invalid_wording_is_rejected(wording, code):
    with assert_bad_input(code):
        generate_texts(ONE_QUOTE, Meta(wording=wording), 1)
