"""Keyword heuristics for the part of an English explanation that is outside its quotes."""

import re
from itertools import pairwise
from typing import NamedTuple

from corpus.tokenization.text_normalization import Span


class ContentCategory(NamedTuple):
    heading: str
    pattern: str


# The rows of Table 3 in Feldhus et al. (2023), who counted them manually.
CONTENT_CATEGORIES = {
    "saliency": ContentCategory(
        "Speaks of scores or importance", r"\bscor(?:e|ing)|importan|salien|influential|attribut(?:ed|ion)"
    ),
    "sign_confused": ContentCategory(
        "Gives negative scores as the reason",
        r"(?:because|due to)(?:(?!positive|while|whereas)[^.]){0,100}\bnegative(?: importance| saliency)? scores?",
    ),
    "suspects_error": ContentCategory(
        "Suspects a wrong prediction",
        r"unclear why|misclassif|mistaken|may have missed|should have been|"
        r"(?:incorrect|wrong|erroneous)(?:ly)? (?:predict|classif|label)|prediction (?:\w+ ){1,3}(?:incorrect|wrong)",
    ),
    "associations": ContentCategory(
        "Draws associations",
        r"(?:are|is|ly|often) (?:associated with|related to)|connot|evok|"
        r"(?:these|those) (?:words|terms|phrases) (?:all )?(?:suggest|indicate|convey|imply)",
    ),
    "summary": ContentCategory(
        "Sums up the text", r"\b(?:reviewer|author|writer)(?:['’]s)? \w|\b(?:is about|discusses|describes)\b"
    ),
}
_CONTENT_PATTERNS = {name: re.compile(category.pattern) for name, category in CONTENT_CATEGORIES.items()}

CLAUSE_END_PATTERN = re.compile(r"[.!?;](?:\s|$)|\n\s*(?:[-*•]|\d+[.)])\s|\n\n|\b(?:but|while|whereas|however|yet)\b")
SUPPORT_PATTERN = re.compile(
    r"support|\bhigh|importan|salien|because|contribut|influen|\bkey\b|reli(?:ed|es)|in favou?r"
)
# Masking also hides the sign of "negative scores", so a placeholder before "scores" also cancels a claim.
NEGATION_PATTERN = re.compile(
    r"against|negative|\blow|\bless\b|least|\bnot?\b|n['’]t\b|despite|though|outweigh|detract|oppos|contradict|"
    r"\}(?: importance| saliency)? scores?|\bscores?\b.{0,200}\b(?:are|is|were|was) (?:\w+ )?\{|\(\s*[-−]\d"
)


def blank_out_quotes(text: str, quote_spans: list[Span]) -> str:
    """`text` in lower case, with spaces in place of the quotes. Character offsets are preserved."""
    lowercase_text = text.replace("İ", "i").lower()  # İ is the only letter whose lower case is longer.
    parts = []
    offset = 0
    for start, end in quote_spans:
        # A full stop inside the closing quotation mark still ends the sentence.
        ends_sentence = text[end - 1] == "." and text[end + 1 : end + 3].strip()[:1].isupper()
        filler = ". " if ends_sentence else ""
        parts += [lowercase_text[offset:start], filler[: end - start].rjust(end - start)]
        offset = end
    return "".join(parts) + lowercase_text[offset:]


def detect_support_claims(text: str, quote_spans: list[Span]) -> list[bool]:
    """For each quote, whether its clause presents it as support for the prediction."""
    unquoted_text = blank_out_quotes(text, quote_spans)
    clause_ends = [match.end() for match in CLAUSE_END_PATTERN.finditer(unquoted_text)]
    claims: list[bool] = []
    for start, end in pairwise([0, *clause_ends, len(unquoted_text)]):
        mentions_support = bool(SUPPORT_PATTERN.search(unquoted_text, start, end))
        claims_support = mentions_support and not NEGATION_PATTERN.search(unquoted_text, start, end)
        while len(claims) < len(quote_spans) and quote_spans[len(claims)][0] < end:
            claims.append(claims_support)
    return claims


def classify_content(text: str, quote_spans: list[Span]) -> dict[str, bool]:
    """For each of `CONTENT_CATEGORIES`, whether `text` matches it outside the quotes."""
    unquoted_text = blank_out_quotes(text, quote_spans)
    return {name: bool(pattern.search(unquoted_text)) for name, pattern in _CONTENT_PATTERNS.items()}
