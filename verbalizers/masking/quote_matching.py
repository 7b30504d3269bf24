"""Extract the quotes of an explanation, and locate them in the explained text."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from corpus.instances import Instance
from corpus.tokenization.stemming import stem_words
from corpus.tokenization.text_normalization import CharacterFold, FoldedText, Span, fold_compatibility

QuoteStatus = Literal["exact", "altered", "invented"]
Occurrence = list[int]  # The positions of the words that a quote may refer to.

# Thai, Japanese and Chinese put no space between words, so a word may end at any of their characters.
UNSPACED_SCRIPTS = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
LETTER = rf"(?:[^\W_{UNSPACED_SCRIPTS}]|[\u0300-\u036f\u0900-\u0963])"
WORD_PATTERN = re.compile(rf"{LETTER}+|[{UNSPACED_SCRIPTS}]")
COMPOUND_PATTERN = re.compile(rf"{LETTER}+(?:['’‐‑-]{LETTER}+)*")
HANGUL = "\uac00-\ud7a3"
# A letter that makes an adjacent mark an apostrophe. Arabic prefixes and Korean particles touch a quotation mark.
_LETTER_BEFORE = rf"(?![\u0600-\u06ff{HANGUL}]){LETTER}"
_LETTER_AFTER = rf"(?![{HANGUL}]){LETTER}"
# Vowel signs, tone marks and voicing marks distinguish words, unlike accents.
_SIGNIFICANT_MARK_PATTERN = re.compile("[\u0900-\u109f\u1780-\u17ff\u3099\u309a]")
_KOREAN_PARTICLE_PATTERN = re.compile("(?:은|는|이|가|을|를|의|에|에서|도|만|과|와|로|으로|이다|입니다)$")
# Our own placeholder, and those that occur in imported explanations.
PLACEHOLDER_PATTERN = re.compile(
    r"\{+(?i:placeholder|label|class)\}+|[\[<](?i:placeholder|mask|label|class|redacted)[\]>]|_{3,}"
)
ELLIPSIS_PATTERN = re.compile(r"\[?(?:\.{3}|…)\]?")
MIN_RESPELLED_LENGTH = 7  # Shorter words that differ by one letter are usually different words: "good" and "god".
MAX_QUOTE_LENGTH = 1000

_QUOTE_BODY = rf"(?:(?!\n\s*\n).){{1,{MAX_QUOTE_LENGTH}}}?"
_QUOTATION_MARK_PAIRS = [
    ("“", "”"),
    ("„", "“”"),
    ("”", "”"),
    ("«", "»"),
    ("»", "«»"),
    ("‹", "›"),
    ("›", "‹"),
    "「」",
    "『』",
    "＂＂",
]
_QUOTE_FORMS = [
    rf'(?<!{_LETTER_BEFORE})["“]({_QUOTE_BODY})["”](?!{_LETTER_AFTER})',
    *(rf"{opening}({_QUOTE_BODY})[{closing}]" for opening, closing in _QUOTATION_MARK_PAIRS),
    rf"``({_QUOTE_BODY})(?:''|``)",
    rf"(?<!{LETTER})`([^`\n]+)`",
    # An apostrophe is not a quotation mark if it has a letter on its outer side or abbreviates a decade:
    # "the '80s and the actors' names".
    rf"(?<!{_LETTER_BEFORE})(?:['‘‚](?!\d0s [^'’]*s['’] )"
    rf"((?:(?!\s['‘]{LETTER})[^\n]){{1,{MAX_QUOTE_LENGTH}}}?)['’‘])"
    rf"(?!{_LETTER_AFTER})",
]
# The lookahead skips positions without punctuation, for speed.
_QUOTE_PATTERN = re.compile(rf"(?=[^\w\s])(?:{'|'.join(_QUOTE_FORMS)})", re.DOTALL)
_ASCII_PUNCTUATION = str.maketrans(dict.fromkeys('‘’‚´`"“”„', "'") | dict.fromkeys("‐‑–—−", "-"))


def find_quote_spans(explanation: str) -> list[Span]:
    """The span of each quote, without its quotation marks and surrounding whitespace."""
    spans = []
    for match in _QUOTE_PATTERN.finditer(explanation):
        start, end = match.span(match.lastindex or 0)
        content = explanation[start:end]
        if content.strip():
            spans.append((end - len(content.lstrip()), start + len(content.rstrip())))
    return spans


@CharacterFold
def _fold_whitespace(character: str) -> str:
    if character.isspace():
        return ""
    return unicodedata.normalize("NFKD", fold_compatibility(character.translate(_ASCII_PUNCTUATION)))


@CharacterFold
def _fold_to_alphanumeric(character: str) -> str:
    parts = _fold_whitespace(character).casefold().replace("ı", "i")  # The Turkish ı is I in uppercase.
    return "".join(part for part in parts if part.isalnum() or _is_significant_mark(part))


def _is_significant_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M" and bool(_SIGNIFICANT_MARK_PATTERN.match(character))


def _normalize_word(word: str) -> str:
    return _fold_to_alphanumeric(word) or word


class Token(NamedTuple):
    normalized: str
    start: int
    end: int


class QuoteMatcher:
    """Locates quotes in the text of one instance."""

    def __init__(self, instance: Instance, class_pattern: re.Pattern[str], language: str | None = None) -> None:
        self.text = instance.text
        self.language = language
        self.class_pattern = class_pattern  # A placeholder in a quote matches any class mention in the text.
        self.word_starts, self.word_ends = instance.spans.T.tolist()
        self.token_cache: dict[re.Pattern[str], list[Token]] = {}

    def locate_quote(self, quote: str) -> tuple[QuoteStatus, list[Occurrence]]:
        """The status of `quote`, and its possible occurrences in the text."""
        if spans := self.find_exact(quote):
            return "exact", [self.get_word_positions(span) for span in spans]
        if spans := self.find_altered(quote):
            return "altered", [self.get_word_positions(span) for span in spans]
        parts = [part for part in ELLIPSIS_PATTERN.split(quote) if WORD_PATTERN.search(part)]
        if len(parts) > 1 and (occurrence := self.find_elided(parts)):
            return "altered", [occurrence]
        return "invented", []

    def find_exact(self, quote: str) -> list[Span]:
        """The matches of `quote`, ignoring whitespace, typography and punctuation at its edges."""
        words = list(WORD_PATTERN.finditer(quote))
        start, end = (words[0].start(), words[-1].end()) if words else (0, len(quote))
        # Try with the edge punctuation first, because punctuation has scores too.
        for variant in dict.fromkeys([quote, quote[:end], quote[start:], quote[start:end]]):
            if spans := self.filter_whole_words(self.text_without_whitespace.find_spans(variant)):
                return spans
        return []

    def find_normalized(self, quote: str) -> list[Span]:
        """The matches of `quote`, ignoring case, accents and all punctuation."""
        return self.filter_whole_words(self.alphanumeric_text.find_spans(quote))

    def find_altered(self, quote: str) -> list[Span]:
        if not PLACEHOLDER_PATTERN.search(quote) and (spans := self.find_normalized(quote)):
            return spans
        return self.find_fuzzy(quote, WORD_PATTERN) or self.find_fuzzy(quote, COMPOUND_PATTERN)

    def find_fuzzy(self, quote: str, token_pattern: re.Pattern[str]) -> list[Span]:
        """The token sequences that match `quote` token by token, allowing inflections and respellings."""
        quote_tokens: list[str | None] = []  # None is a placeholder.
        for index, part in enumerate(PLACEHOLDER_PATTERN.split(quote)):
            if index:
                quote_tokens.append(None)
            quote_tokens += map(_normalize_word, token_pattern.findall(part))
        if not any(quote_tokens):
            return []
        text_tokens = self.tokenize_text(token_pattern)
        last_index = len(quote_tokens) - 1

        def matches_token(index: int, token: Token) -> bool:
            expected = quote_tokens[index]
            if expected is None:
                return bool(self.class_pattern.match(self.text, token.start))
            return is_spelling_variant(expected, token.normalized, self.language)

        return [
            (text_tokens[offset].start, text_tokens[offset + last_index].end)
            for offset in range(len(text_tokens) - last_index)
            if all(matches_token(index, text_tokens[offset + index]) for index in range(len(quote_tokens)))
        ]

    def find_elided(self, parts: list[str]) -> Occurrence:
        """Match the `parts` of a quote with ellipses in order. Empty if one of them is not found."""
        positions = []
        offset = 0
        for part in parts:
            span = next((span for span in self.find_altered(part) if span[0] >= offset), None)
            if span is None:
                return []
            positions += self.get_word_positions(span)
            offset = span[1]
        return positions

    def tokenize_text(self, token_pattern: re.Pattern[str]) -> list[Token]:
        if token_pattern not in self.token_cache:
            self.token_cache[token_pattern] = [
                Token(_normalize_word(match[0]), *match.span()) for match in token_pattern.finditer(self.text)
            ]
        return self.token_cache[token_pattern]

    def filter_whole_words(self, spans: Iterator[Span]) -> list[Span]:
        return [span for span in spans if not any(map(self.is_inside_word, span))]

    def is_inside_word(self, offset: int) -> bool:
        """Whether `offset` is between two letters, and none of the instance's words starts there."""
        match = WORD_PATTERN.match(self.text, offset - 1, offset + 1) if offset else None
        if match is None or match.end() <= offset:
            return False
        return bisect_left(self.word_starts, offset) == bisect_right(self.word_starts, offset)

    def get_word_positions(self, span: Span) -> Occurrence:
        return list(range(bisect_right(self.word_ends, span[0]), bisect_left(self.word_starts, span[1])))

    @cached_property
    def text_without_whitespace(self) -> FoldedText:
        return FoldedText(self.text, _fold_whitespace)

    @cached_property
    def alphanumeric_text(self) -> FoldedText:
        return FoldedText(self.text, _fold_to_alphanumeric)


def is_spelling_variant(first: str, second: str, language: str | None) -> bool:
    """Whether two normalized words have the same stem, or are long and one edit apart. 1985 and 1995 are neither."""
    if first == second or _get_stem(first, language) == _get_stem(second, language):
        return True
    is_long = max(len(first), len(second)) >= MIN_RESPELLED_LENGTH
    if not is_long or first[0] != second[0] or abs(len(first) - len(second)) > 1 or not (first + second).isalpha():
        return False
    from rapidfuzz.distance import OSA  # noqa: PLC0415  # Slow to load.

    # Normalization decomposes a Korean syllable into letters, which would make a short word seem long.
    composed_length = len(unicodedata.normalize("NFC", max(first, second, key=len)))
    return composed_length >= MIN_RESPELLED_LENGTH and OSA.distance(first, second) <= 1


@lru_cache(2**16)
def _get_stem(word: str, language: str | None) -> str:
    composed_word = unicodedata.normalize("NFC", word)
    return stem_words([_KOREAN_PARTICLE_PATTERN.sub("", composed_word) or composed_word], language)[0]
