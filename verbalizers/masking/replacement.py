"""Mask the class names in an explanation, so that it does not reveal the prediction."""

import re

from corpus.instances import Instance, Meta
from corpus.tokenization.text_normalization import Span, find_pattern_spans, fold_compatibility
from verbalizers.masking.class_patterns import get_class_pattern
from verbalizers.masking.quote_matching import LETTER, PLACEHOLDER_PATTERN, WORD_PATTERN, QuoteMatcher, find_quote_spans

PLACEHOLDER = "{placeholder}"
# "An" would reveal that the masked word starts with a vowel. Quotation marks or emphasis may follow the article.
AN_BEFORE_PLACEHOLDER_PATTERN = re.compile(
    rf"[aA](?<!{LETTER}.)[nN]\s[\s\"'“‘„«»‹›`*_(\[]{{0,8}}(?:{PLACEHOLDER_PATTERN.pattern})"
)


def mask_classes(text: str, instance: Instance, meta: Meta) -> str:
    """Replace each class mention in `text` with `PLACEHOLDER`, except within exact quotes of the instance."""
    # Repeat, because a replacement can make a quote inexact, which ends the exemption of the mentions in it.
    while replacements := _find_replacements(text, instance, meta):
        for (start, end), replacement in reversed(replacements):
            text = text[:start] + replacement + text[end:]
    return text


def find_leaks(text: str, instance: Instance, meta: Meta) -> list[str]:
    """The substrings of `text` that masking would replace, in order."""
    return [text[start:end] for (start, end), _ in _find_replacements(text, instance, meta)]


def is_class_mention(quote: str, instance: Instance, meta: Meta) -> bool:
    """Whether `quote` consists only of class names, placeholders and filler words, as "{placeholder} sentiment"."""
    quote = fold_compatibility(quote)
    remainder, mention_count = get_class_pattern(instance, meta, quote).subn(" ", PLACEHOLDER_PATTERN.sub(" ", quote))
    if not mention_count and not PLACEHOLDER_PATTERN.search(quote):
        return False
    class_words = WORD_PATTERN.findall(fold_compatibility(" ".join(meta.classes)).casefold())
    filler_words = {"a", "an", "the", "sentiment", *class_words}
    return filler_words.issuperset(WORD_PATTERN.findall(remainder.casefold()))


def _find_replacements(text: str, instance: Instance, meta: Meta) -> list[tuple[Span, str]]:
    class_pattern = get_class_pattern(instance, meta, text)
    placeholders = [match.span() for match in PLACEHOLDER_PATTERN.finditer(text)]
    mentions = [
        mention
        for mention in find_pattern_spans(class_pattern, text)
        if not any(_is_overlapping(mention, placeholder) for placeholder in placeholders)
    ]
    if mentions:
        matcher = QuoteMatcher(instance, class_pattern)
        exact_quotes = [
            (start, end)
            for start, end in find_quote_spans(text)
            if any(_is_within(mention, (start, end)) for mention in mentions)
            and matcher.find_exact(text[start:end])
            and not is_class_mention(text[start:end], instance, meta)
        ]
        mentions = [mention for mention in mentions if not any(_is_within(mention, quote) for quote in exact_quotes)]
    articles = [
        ((start, end), _replace_an_with_a(text[start:end]))
        for start, end in find_pattern_spans(AN_BEFORE_PLACEHOLDER_PATTERN, text)
    ]
    return sorted([(mention, PLACEHOLDER) for mention in mentions] + articles)


def _is_overlapping(first: Span, second: Span) -> bool:
    return first[0] < second[1] and second[0] < first[1]


def _is_within(inner: Span, outer: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _replace_an_with_a(phrase: str) -> str:
    letter_n = next(letter for letter in phrase if fold_compatibility(letter) in ("n", "N"))
    return phrase.replace(letter_n, "", 1)
