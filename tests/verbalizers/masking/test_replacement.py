import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.instances import Meta
from tests.verbalizers.factories import SENTIMENT_META, make_scored_instance
from verbalizers.masking.replacement import find_leaks, mask_classes

NEWS = Meta(("World", "Sports", "Business", "Sci/Tech"), {"Business": ["finance", "the economy"], "World": ["global"]})
SPAM = Meta(("spam", "not_spam"))
STARS = Meta(("1 star", "2 stars", "5 stars"))
GRADES = Meta(("very negative", "negative", "neutral", "positive", "very positive"))
TEXT = "A positive surprise, and big business is positive."


def mask_with_hash(text, meta):
    return mask_classes(text, make_scored_instance(TEXT, meta.classes[0]), meta).replace("{placeholder}", "#")


@pytest.mark.parametrize(
    ("meta", "text", "expected"),
    [
        (SENTIMENT_META, "It said 'Positive sentiment', not NEGATIVE.", "It said '#', not #."),
        (SENTIMENT_META, "Positivity, negatively, positives, non-negative.", "#, #, #, #."),
        (SENTIMENT_META, "Positive scores and _negative_ ones.", "# scores and _#_ ones."),
        (SENTIMENT_META, "The sentiment of its position negates a deposit.", None),
        (SENTIMENT_META, 'It cites "positive surprise".', None),
        (SENTIMENT_META, 'It cites "positive" and “positive.”', 'It cites "#" and “#.”'),
        (SENTIMENT_META, 'It is "a positive", a "positive shock".', 'It is "a #", a "# shock".'),
        (SENTIMENT_META, "It is positive. Positive words, and positive ones.", "It is #. # words, and # ones."),
        (Meta(("İyi", "négatif")), "İyi; ne\u0301gatif", "#; #"),
        (
            Meta(("positiv", "negativ")),
            "Wegen der positiven Wörter an dieser Position",
            "Wegen der # Wörter an dieser Position",
        ),
        (Meta(("positivo", "negativo")), "palabras positivas", "palabras #"),
        (Meta(("положительный", "отрицательный")), "с положительными словами", "с # словами"),
        (NEWS, "Sci/Tech: science and technology, scientific, high-tech.", "#: #, #, high-#."),
        (NEWS, "A sport; sporting; businesses. Worldwide.", "A #; #; #. #."),
        (NEWS, "Financial news on the economy, globally.", "# news on #, #."),
        (NEWS, "A busy transport technique with scissors.", None),
        (SPAM, "It is not spam, or it is non-spam, but not short.", "It is #, or it is #, but not short."),
        (STARS, "One star or 5 stars, for one word (0.5).", "# or #, for one word (0.5)."),
        (GRADES, "It is very positive, and very short.", "It is #, and very short."),
        (Meta(("LABEL_0", "LABEL_1")), "The label is LABEL_1, class 0.", "The label is #, class #."),
        (Meta(("0", "1")), "Class 1, for a score of 0.1 in 10 words.", "Class #, for a score of 0.1 in 10 words."),
        (Meta(("neg", "pos")), "A possible positive post.", "A possible # post."),
        (Meta(("IT", "happiness")), "It is IT; it is happy.", "It is #; it is #."),
        (Meta(("real", "fake")), "Really faked.", "Really #."),
        (Meta(("entailment", "contradiction")), "It entails; it is contradictory.", "It #; it is #."),
        (Meta(("正面", "负面")), "这是正面的评论", "这是#的评论"),
        (Meta(("C++", ":)")), "In C++, then :)", "In #, then #"),
        (SENTIMENT_META, "So posi\xadtive\xadly, ne\u200bga\u2060tive, p\ufe0fo\u034fsitive.", "So #, #, #."),
        (SENTIMENT_META, "So Ｐｏｓｉｔｉｖｅ, 𝐧𝐞𝐠𝐚𝐭𝐢𝐯𝐞, ⓟⓞⓢⓘⓣⓘⓥⓔ… ｏｋ", "So #, #, #… ｏｋ"),
        (SENTIMENT_META, "It is\u200bpositive, positive™, no de\xadposit.", "It is\u200b#, #™, no de\xadposit."),
        (SENTIMENT_META, 'It cites "posi\xadtive" and "ａ positive".', 'It cites "#" and "ａ #".'),
        (SENTIMENT_META, 'It cites "posi\xadtive surprise".', None),
        (NEWS, "A ﬁnancial story of science\u200b and technology.", "A # story of #."),
        (NEWS, "ａｎ sport, an\u200b \ufeffsport", "ａ #, a\u200b \ufeff#"),
        (Meta(("Enter\xadtainment", "ＳｃｉＴｅｃｈ")), "Enter entertainment or science.", "Enter # or #."),
        (Meta(("ポジティブ", "ネガティブ")), "ﾎﾟｼﾞﾃｨﾌﾞなホテル", "#なホテル"),
    ],
)
def test_mask_classes_replaces_only_class_mentions(meta, text, expected):
    assert mask_with_hash(text, meta) == (expected or text)


@pytest.mark.parametrize("template", ["It is {} {} story.", "It is {} “{}” story.", "It is {} **{}** story."])
def test_placeholder_and_article_are_independent_of_class(template):
    meta = Meta(("Entertainment", "Sci/Tech"))
    mentions = [("an", "entertainment"), ("a", "Sci/Tech"), ("a", "science and technology")]
    assert {mask_with_hash(template.format(*mention), meta) for mention in mentions} == {template.format("a", "#")}


def test_find_leaks_matches_masking():
    text = "An {placeholder} tone, a {placeholder} word, 'positive sentiment', 'positive surprise', Negatively."
    assert find_leaks(text, make_scored_instance(TEXT), SENTIMENT_META) == [
        "An {placeholder}",
        "positive sentiment",
        "Negatively",
    ]


FRAGMENTS = ["positive", "Negative", " sentiment", "surprise", "{placeholder}", "an ", "A ", " ", '"', "'", "ly", ", "]
FRAGMENTS += ["\xad", "\u200b", "ｐositive", "ａｎ "]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_masked_text_has_no_leak_for_any_prediction(text):
    first_masked, second_masked = (
        mask_classes(text, make_scored_instance(TEXT, prediction), SENTIMENT_META)
        for prediction in SENTIMENT_META.classes
    )
    assert first_masked == second_masked
    assert not find_leaks(first_masked, make_scored_instance(TEXT), SENTIMENT_META)
    assert (first_masked == text) == (not find_leaks(text, make_scored_instance(TEXT), SENTIMENT_META))


@given(
    st.lists(
        st.text(st.sampled_from("abINİßé映1-/.(+ _\xadＡﬁ½"), min_size=1).map(str.strip).filter(bool),
        min_size=2,
        max_size=3,
    )
)
def test_literal_class_name_is_always_detected(names):
    for name in names:
        assert find_leaks(f"We say: {name}", make_scored_instance("Text", names[0]), Meta(tuple(names)))


GERMAN = Meta(("negativ", "positiv"), {"positiv": ["sehr gut"]}, language="de")
LETTERS = Meta(("A", "B", "C", "D"))


@pytest.mark.parametrize(
    ("meta", "text", "expected"),
    [
        (GERMAN, "Wegen der positiven Wörter, nichts Negatives.", "Wegen der # Wörter, nichts #."),
        (GERMAN, "Die positivsten, ein sehr guter Film, gute Position.", "Die #, ein # Film, gute Position."),
        (Meta(("положительный", "плохой"), language="ru"), "Положительных и плохие слова", "# и # слова"),
        (Meta(("économie", "négatif"), language="fr-CA"), "L'économie et des notes négatives", "L'# et des notes #"),
        (Meta(("إيجابي", "سلبي"), language="ar"), "الكلمات الإيجابية والسلبية", "الكلمات # #"),
        (Meta(("긍정", "부정"), language="ko"), "긍정적인 단어와 부정을", "# 단어와 #"),
        (LETTERS, "A strong cue is a word. A “dull” one, I'd say.", None),
        (LETTERS, "A is likely, not B. It picks A given (d).", "# is likely, not #. It picks # given (#)."),
        (LETTERS, "Class A fits, as does 'A'. So: A.", "Class # fits, as does '#'. So: #."),
        (Meta(("a", "b")), "It is a word for a, not b.", "It is a word for #, not #."),
    ],
)
def test_mask_classes_handles_other_languages_and_letter_classes(meta, text, expected):
    assert mask_with_hash(text, meta) == (expected or text)
