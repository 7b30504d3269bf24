import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.exceptions import BadInput
from corpus.readers.dataset_reader import make_instance, read_instances
from tests.assertions import assert_bad_input


def build_record(tokens, **fields):
    """Scores are powers of two, so a word's score identifies its tokens."""
    tokens = tokens.split(" ") if isinstance(tokens, str) else tokens
    return {"tokens": tokens, "scores": [2.0**index for index in range(len(tokens))], "prediction": "a"} | fields


def get_word_scores(tokens, **fields):
    instance = make_instance(build_record(tokens, **fields))
    return list(zip(instance.words, instance.scores.tolist(), strict=True))


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ("[CLS] un ##watch ##able ! [SEP] [PAD] [PAD]", [("unwatchable", 14), ("!", 16)]),
        ("Ġcaf Ã©", [("café", 3)]),
        ("<s> Ġcaf Ã © Ġn ice . </s> <pad>", [("café", 14), ("nice", 48), (".", 64)]),
        ("I Ġdon 't ĠðŁ ĺ Ģ <|endoftext|>", [("I", 1), ("don't", 6), ("😀", 56)]),
        ("a Ċ Ġ Ġb", [("a", 1), ("b", 14)]),
        ("å¥ ½ çľ ĭ", [("好", 3), ("看", 12)]),
        ("▁un believ able", [("unbelievable", 7)]),
        ("▁ 5 ▁stars ▁ <0xE2> <0x98> <0x85> </s>", [("5", 3), ("stars", 4), ("★", 120)]),
        ("<pad> ▁go od <sep> <cls>", [("good", 6)]),
        ("un@@ believ@@ able film", [("unbelievable", 7), ("film", 8)]),
        ("<s> un believ able</w> film</w> </s>", [("unbelievable", 14), ("film", 16)]),
        (["", "Un", "watch", "able ", "film", ".", ""], [("Unwatchable", 14), ("film", 16), (".", 32)]),
        (["good", "\xa0", "film", "", "\n"], [("good", 1), ("film", 30)]),
        ("[CLS] Ġ ##or ##ġ [SEP]", [("Ġorġ", 14)]),
        ("a nice cafÃ© there", [("a", 1), ("nice", 2), ("cafÃ©", 4), ("there", 8)]),
        ("##ing ## ### #1", [("ing", 1), ("##", 2), ("###", 4), ("#1", 8)]),
        ("[CLS] a [UNK] [SEP]", [("a", 2), ("[UNK]", 4)]),
        (["a\0b", "c"], [("a\ufffdb", 1), ("c", 2)]),
    ],
)
def test_subwords_are_merged_and_scores_summed(tokens, expected):
    assert get_word_scores(tokens) == expected


@pytest.mark.parametrize(
    ("tokens", "words"),
    [
        (["[CLS]", "<s>", "<!--", "<br />", "</s>", "[SEP]"], ["<s>", "<!--", "<br />", "</s>"]),
        (["<s>", "<!--", "<br />"], ["<s>", "<!--", "<br />"]),
        (["very", "<s>", "bad", "</s>"], ["very", "<s>", "bad", "</s>"]),
        (["<s>", "bad", "</s>"], ["bad"]),
    ],
)
def test_markup_is_kept_unless_it_is_a_special_token(tokens, words):
    assert make_instance(build_record(tokens)).words == words


def test_special_tokens_are_dropped_regardless_of_score():
    assert get_word_scores("[CLS] the end [SEP]", scores=[9, 0, 1, 9]) == [("the", 0), ("end", 1)]


def test_text_without_markers_uses_file_style():
    instances, _ = read_instances([build_record("<s> Un watch able </s>"), build_record("<s> So Ġgood </s>")])
    assert [instance.text for instance in instances] == ["Unwatchable", "So good"]


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ("i don ' t , they ' re well - made .", "i don't, they're well-made."),
        ('he said " no , never " ( twice ) ! !', 'he said "no, never" (twice)!!'),
        ("a ' classic ' , it ' s not", "a 'classic', it's not"),
        ("the actors ' work in the 80 ' s", "the actors' work in the 80's"),
        ("“ fine ” , isn ’ t it ?", "“fine”, isn’t it?"),
        (
            "3 . 5 / 10 , $ 1 , 000 , 50 % at 10 : 30 in 1999 . 2 fields",
            "3.5/10, $1,000, 50% at 10:30 in 1999. 2 fields",
        ),
        ("wait . . . < br / > no - - yes", "wait... <br /> no -- yes"),
        ("it does n't , we 've seen ... :) :(", "it doesn't, we've seen... :) :("),
        ("这 部 电 影 ， 很 好 。 ok", "这部电影，很好。 ok"),
        ("정말 좋은 영화", "정말 좋은 영화"),
        ("( ' )", "(')"),
    ],
)
def test_detokenization_attaches_punctuation(tokens, text):
    instance = make_instance(build_record(tokens))
    assert (instance.text, instance.words) == (text, tokens.split())


@pytest.mark.parametrize(
    ("tokens", "text", "expected"),
    [
        ("[CLS] cafe bad [SEP]", "Café\xa0BAD", [("Café", 2), ("BAD", 4)]),
        ("cafe !", "Cafe\u0301!", [("Cafe\u0301", 1), ("!", 2)]),
        ("[CLS] [UNK] good [UNK] . [SEP]", "😀😀 good ❤️.", [("😀😀", 2), ("good", 4), ("❤️", 8), (".", 16)]),
        ("[CLS] [UNK] [UNK] ok [SEP]", "👍🏽 ☃ ok", [("👍🏽", 2), ("☃", 4), ("ok", 8)]),
        ("[CLS] [UNK] [UNK] ok [SEP]", "😀😀 wow☃ ok", [("😀😀", 2), ("wow☃", 4), ("ok", 8)]),
        ("Ġorġ jara film", "Ġorġ jara film", [("Ġorġ", 1), ("jara", 2), ("film", 4)]),
        ("good film", "😀 good film", [("good", 1), ("film", 2)]),
        ("strasse istanbul fine", "Straße İstanbul ﬁne", [("Straße", 1), ("İstanbul", 2), ("ﬁne", 4)]),
        ("▁so . . . ▁bad", "so… bad", [("so", 1), ("…", 14), ("bad", 16)]),
        ("<s> An un watch able film </s>", "An unwatchable film", [("An", 2), ("unwatchable", 28), ("film", 32)]),
        ("[CLS] the first [SEP]", "The first, the first again", [("The", 2), ("first", 4)]),
        ("art good", "The start of art is good", [("art", 1), ("good", 2)]),
        ("so good", "so\u200b\r\n go\xadod", [("so", 1), ("go\xadod", 2)]),
    ],
)
def test_words_are_aligned_with_original_text(tokens, text, expected):
    assert make_instance(build_record(tokens, text=text)).text == text
    assert get_word_scores(tokens, text=text) == expected


def test_batch_alignment_is_independent_per_text():
    cases = [
        ("[UNK] ok", "☃ OK"),
        ("lost words", "The Lost word"),
        ("cafe", " Cafe\u0301"),
        ("a b", "a b"),
        ("un done", "Undone"),
    ]
    instances, _ = read_instances([build_record(tokens, text=text) for tokens, text in cases])
    assert [(instance.words, instance.scores.tolist()) for instance in instances] == [
        (["☃", "OK"], [1, 2]),
        (["Lost", "word"], [1, 2]),
        (["Cafe\u0301"], [1]),
        (["a", "b"], [1, 2]),
        (["Undone"], [3]),
    ]


def test_mismatched_text_is_rejected():
    with assert_bad_input("text_mismatch", number=1):
        make_instance(build_record("a dull and slow film", text="What wonderful acting"))


@pytest.mark.parametrize(
    "fields",
    [
        {"text": ["It rains.", "It's wet"]},
        {"text": "It rains.", "text_pair": "It's wet"},
        {"text": "It rains. It's wet"},
        {"text": "It rains. [SEP] It's wet"},
    ],
)
def test_text_pair_is_aligned(fields):
    instance = make_instance(build_record("[CLS] it rains . [SEP] it ' s wet [SEP]", **fields))
    assert (instance.text, instance.second) == ("It rains.\n\nIt's wet", 3)
    assert instance.words == ["It", "rains", ".", "It", "'", "s", "wet"]


def test_text_pair_without_original_text():
    instance = make_instance(build_record("<s> It Ġra ins </s> </s> Wet </s>"))
    assert (instance.text, instance.second, instance.scores.tolist()) == ("It rains\n\nWet", 2, [2, 12, 64])


TOKENS = st.sampled_from([*"'\".,-()<>/#$s3好", "a", "don", "t", "n't", "##s", "##é", "##", "é", "..."])


@given(st.lists(st.lists(TOKENS, min_size=1, max_size=12), min_size=1, max_size=6))
def test_batch_merging_matches_reference_loop(texts):
    for tokens, instance in zip(texts, read_instances(map(build_record, texts))[0], strict=True):
        words = []
        for index, token in enumerate(tokens):
            if token[:2] == "##" != token and words:
                words[-1] = (words[-1][0] + token[2:], words[-1][1] + 2**index)
            else:
                words.append((token.removeprefix("##") or token, 2**index))
        assert list(zip(instance.words, instance.scores, strict=True)) == words
        assert instance.text == make_instance(build_record(tokens)).text


ADVERSARIAL_TOKENS = st.text("aB é\u0301😀\u200d'.#Ġ▁Ã©\n\0[]<>@", max_size=4) | st.sampled_from(
    ["[SEP]", "</s>", "[UNK]", "<0xE2>"]
)


@given(st.lists(ADVERSARIAL_TOKENS, max_size=10), st.booleans())
def test_arbitrary_tokens_give_ordered_spans_or_error(tokens, with_text):
    try:
        instance = make_instance(build_record(tokens, text=" ".join(tokens) if with_text else None))
    except BadInput:
        return
    edges = instance.spans.ravel().tolist()
    assert edges == sorted(edges) and edges[0] >= 0 and edges[-1] <= len(instance.text)
    assert all(word and word == word.strip() for word in instance.words) and "\0" not in instance.text
    assert len(instance.scores) == len(instance.spans) and math.isfinite(instance.scores.sum())
