"""Check one explanation against its saliency map (Feldhus et al. 2023, sections 3.2 and 6.1)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpus.instances import Instance, Meta
from verbalizers.audit.heuristics import classify_content, detect_support_claims
from verbalizers.base import Explanation
from verbalizers.masking.class_patterns import get_class_pattern
from verbalizers.masking.quote_matching import (
    PLACEHOLDER_PATTERN,
    WORD_PATTERN,
    Occurrence,
    QuoteMatcher,
    QuoteStatus,
    find_quote_spans,
)
from verbalizers.masking.replacement import find_leaks, is_class_mention, mask_classes
from verbalizers.methods.score_matrix import compute_coverage

MAX_RANK = 10  # Cov+@k is measured for k from 1 to MAX_RANK.
# An explanation without quotes counts as a word list if at least this fraction of its words occurs in the text.
MIN_WORD_LIST_FRACTION = 0.8


class AuditedQuote(NamedTuple):
    text: str
    status: QuoteStatus
    positions: list[int]  # Of the cited words.
    source_text: str  # The cited words as the instance spells them.


@dataclass
class TextAudit:
    quotes: list[AuditedQuote]
    coverage: float | None  # None if no score is positive, as are `coverage_at` and `bound_at`.
    leaks: list[str]
    coverage_at: list[float] | None  # Cov+@k: the coverage of the cited words among the top k.
    bound_at: list[float] | None  # The upper bound of Cov+@k: the coverage of all the top k words.
    positions: list[int]  # Of the cited words.
    ranks: list[int]  # Of the cited words, ascending. The highest score has rank 1. Empty without scores.
    wrong_sign: list[str]  # Quotes that are presented as support, although their scores are negative.
    length: int  # In words.
    heuristic: dict[str, bool]  # By content category.

    @property
    def flags(self) -> list[str]:
        """One description per finding."""
        return [
            *(f"invented “{quote.text}”" for quote in self.quotes if quote.status == "invented"),
            *(f"leaks “{leak}”" for leak in dict.fromkeys(self.leaks)),
            *(f"offers “{quote}” as support, but it scores below 0" for quote in self.wrong_sign),
            *(f"altered “{quote.source_text}” to “{quote.text}”" for quote in self.quotes if quote.status == "altered"),
        ]


def audit_text(
    text: str, instance: Instance, meta: Meta, *, positions: Sequence[int] | None = None, may_leak: bool = True
) -> TextAudit:
    """Audit the explanation `text`. `positions` are the cited words if known; by default they are inferred."""
    matcher = QuoteMatcher(instance, get_class_pattern(instance, meta), meta.language)
    quote_spans = find_quote_spans(text)
    located_quotes: list[tuple[str, QuoteStatus]] = []
    candidates_by_quote = []
    wrong_sign = []
    for (start, end), claims_support in zip(quote_spans, detect_support_claims(text, quote_spans), strict=True):
        quote = text[start:end]
        status, candidates = matcher.locate_quote(quote)
        # A quoted class name is a leak, not a misquotation.
        if (status != "exact" or PLACEHOLDER_PATTERN.search(quote)) and is_class_mention(quote, instance, meta):
            continue
        located_quotes.append((quote, status))
        candidates_by_quote.append(candidates)
        if claims_support and candidates and all(_opposes_prediction(instance, each) for each in candidates):
            wrong_sign.append(quote)
    if not quote_spans:
        candidates_by_quote = _locate_listed_words(text, matcher)

    positive_scores = np.maximum(instance.scores, 0)
    occurrences = _choose_occurrences(candidates_by_quote, positive_scores)
    quotes = [
        AuditedQuote(quote, status, occurrence, instance.phrase(occurrence[0], occurrence[-1]) if occurrence else "")
        for (quote, status), occurrence in zip(located_quotes, occurrences, strict=False)  # A word list has no quotes.
    ]
    if positions is None:
        positions = [position for occurrence in occurrences for position in occurrence]
    is_cited = np.zeros(len(positive_scores), bool)
    is_cited[list(positions)] = True
    cited_positions = np.flatnonzero(is_cited).tolist()
    ranking = np.argsort(-instance.scores, kind="stable")
    total_score = positive_scores.sum()

    return TextAudit(
        quotes=quotes,
        coverage=compute_coverage(instance, cited_positions),
        leaks=find_leaks(text, instance, meta) if may_leak else [],
        coverage_at=_compute_coverage_curve(positive_scores * is_cited, ranking, total_score),
        bound_at=_compute_coverage_curve(positive_scores, ranking, total_score),
        positions=cited_positions,
        ranks=(np.flatnonzero(is_cited[ranking]) + 1).tolist() if instance.has_scores else [],
        wrong_sign=wrong_sign,
        length=len(text.split()),
        heuristic=classify_content(text, quote_spans),
    )


def build_audited_explanation(
    text: str, instance: Instance, meta: Meta, masked: bool = True
) -> tuple[Explanation, TextAudit]:
    """Convert free text to an explanation. The audit runs after masking, on what annotators will see."""
    displayed_text = mask_classes(text, instance, meta) if masked else text
    audit = audit_text(displayed_text, instance, meta)
    details = {"unmasked": text, "positions": audit.positions, "flags": audit.flags}
    return Explanation(displayed_text, [quote.text for quote in audit.quotes], audit.coverage, details=details), audit


def _compute_coverage_curve(scores: np.ndarray, ranking: np.ndarray, total_score: float) -> list[float] | None:
    """The sum of `scores` over the top k words as a fraction of `total_score`, for k from 1 to `MAX_RANK`."""
    if not total_score:
        return None
    sums = scores[ranking[:MAX_RANK]].cumsum().take(range(MAX_RANK), mode="clip")  # A short text repeats its last sum.
    return np.minimum(sums / total_score, 1).tolist()


def _opposes_prediction(instance: Instance, occurrence: Occurrence) -> bool:
    """Whether no score in `occurrence` is positive and at least one is negative."""
    if not occurrence:
        return False
    scores = instance.scores.take(occurrence).tolist()
    return max(scores) <= 0 and min(scores) < 0


def _locate_listed_words(text: str, matcher: QuoteMatcher) -> list[list[Occurrence]]:
    """The occurrences of each word, if `text` is an unquoted word list such as rationale extractors produce."""
    words = [word for word in re.split(r"[\s,;]+", PLACEHOLDER_PATTERN.sub(" ", text)) if word]
    candidates_by_word = [
        [matcher.get_word_positions(span) for span in matcher.find_exact(word) or matcher.find_normalized(word)]
        for word in words
    ]
    is_found = [
        bool(candidates)
        for word, candidates in zip(words, candidates_by_word, strict=True)
        if WORD_PATTERN.search(word)
    ]
    return candidates_by_word if is_found.count(True) >= MIN_WORD_LIST_FRACTION * len(is_found) else []


def _choose_occurrences(candidates_by_quote: list[list[Occurrence]], positive_scores: np.ndarray) -> list[Occurrence]:
    """Greedily choose the occurrence of each quote that adds most coverage, starting with the least ambiguous quote."""
    uncited_scores = positive_scores.copy()
    occurrences: list[Occurrence] = [[] for _ in candidates_by_quote]

    def compute_gain(occurrence: Occurrence) -> tuple[float, float]:
        return uncited_scores.take(occurrence).sum(), positive_scores.take(occurrence).sum()

    for index, candidates in sorted(enumerate(candidates_by_quote), key=lambda entry: len(entry[1])):
        if candidates:
            occurrences[index] = max(candidates, key=compute_gain) if len(candidates) > 1 else candidates[0]
            uncited_scores[occurrences[index]] = 0
    return occurrences
