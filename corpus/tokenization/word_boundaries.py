"""Segment a text into words, in any script."""

import re

from icu4py.breakers import WordBreaker

from corpus.tokenization.text_normalization import Span

# ASCII punctuation other than an inner apostrophe always ends a word, whereas ICU would join "bad.The" and "plot:none".
_RUN = r"[^\s\x00-/:-@\[-^`{-\x7f]+"
_RUN_OR_SYMBOL_PATTERN = re.compile(rf"{_RUN}(?:'{_RUN})*|\S")
_WORD_CHARACTER_PATTERN = re.compile(r"\w")


def find_token_spans(text: str) -> list[Span]:
    """Return the spans of all words and symbols. ICU's word breaker segments each run that is not ASCII."""
    spans = []
    for match in _RUN_OR_SYMBOL_PATTERN.finditer(text):
        if match[0].isascii():
            spans.append(match.span())
            continue
        start = match.start()
        for segment in WordBreaker(match[0], "en"):  # `segments()` would return UTF-16 offsets.
            spans.append((start, start + len(segment)))
            start += len(segment)
    return spans


def find_word_spans(text: str) -> list[Span]:
    return [span for span in find_token_spans(text) if _WORD_CHARACTER_PATTERN.search(text, *span)]


def split_tokens(text: str) -> list[str]:
    if text.isascii():
        return _RUN_OR_SYMBOL_PATTERN.findall(text)
    return [text[start:end] for start, end in find_token_spans(text)]


def split_words(text: str) -> list[str]:
    return list(filter(_WORD_CHARACTER_PATTERN.search, split_tokens(text)))
