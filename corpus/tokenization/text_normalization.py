"""Search a normalized text, and map the matches back to offsets in the original."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property

from corpus.tokenization.characters import CharacterLookup, to_code_points

Span = tuple[int, int]

# Invisible characters outside category Cf: the grapheme joiner, fillers, Khmer's inherent vowels and the
# variation selectors.
INVISIBLE_CHARACTER = re.compile(
    "[\u034f\u115f\u1160\u3164\uffa0\u17b4\u17b5\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)


class CharacterFold(dict[int, str]):
    """Applies `rule` to each character of a text, and caches the result by code point."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self.rule = rule
        self.lengths = CharacterLookup(lambda character: len(rule(character)))

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self.rule(chr(code)))

    def __call__(self, text: str) -> str:
        return text.translate(self)


@CharacterFold
def fold_compatibility(character: str) -> str:
    """Remove soft hyphens and zero-width characters, and apply NFKC to full-width, styled and ligated letters."""
    if unicodedata.category(character) == "Cf" or INVISIBLE_CHARACTER.match(character):
        return ""
    return unicodedata.normalize("NFKC", character)


def is_blank(text: str) -> bool:
    return not fold_compatibility(text).strip()


def normalize_name(name: str) -> str:
    """Apply NFKC and case folding, remove invisible characters, and collapse whitespace."""
    normalized = " ".join(unicodedata.normalize("NFKC", fold_compatibility(name)).casefold().split())
    # Fixed-width fields are padded with NUL, which is read as U+FFFD.
    return normalized.rstrip("\0\ufffd ") or normalized


class FoldedText:
    """A text with `fold` applied. All returned spans are offsets in `original`."""

    def __init__(self, original: str, fold: CharacterFold) -> None:
        self.original, self.fold, self.text = original, fold, fold(original)

    @cached_property
    def end_offsets(self) -> list[int]:
        """Each original character's end offset in the folded text."""
        return self.fold.lengths(to_code_points(self.original)).cumsum().tolist()

    def map_to_original(self, start: int, end: int) -> Iterator[Span]:
        """Yield the original span, unless `end` is within a decomposed character, such as after the "e" of "é"."""
        last = bisect_left(self.end_offsets, end)
        if self.end_offsets[last] == end:
            yield bisect_right(self.end_offsets, start), last + 1

    def find_spans(self, quote: str) -> Iterator[Span]:
        folded_quote = self.fold(quote)
        offset = self.text.find(folded_quote) if folded_quote else -1
        while offset >= 0:
            yield from self.map_to_original(offset, offset + len(folded_quote))
            offset = self.text.find(folded_quote, offset + 1)


def find_pattern_spans(pattern: re.Pattern[str], text: str) -> list[Span]:
    """Return the matches in `text` and in its compatibility folding. Overlapping matches are merged."""
    # Search both, because a zero-width space may be within a word or be the only separator of two words.
    spans = [match.span() for match in pattern.finditer(text)]
    if text.isascii() or (folded := FoldedText(text, fold_compatibility)).text == text:
        return spans
    spans += [span for match in pattern.finditer(folded.text) for span in folded.map_to_original(*match.span())]
    merged_spans: list[Span] = []
    for start, end in sorted(spans):
        if merged_spans and start < merged_spans[-1][1]:
            merged_spans[-1] = merged_spans[-1][0], max(end, merged_spans[-1][1])
        else:
            merged_spans.append((start, end))
    return merged_spans
