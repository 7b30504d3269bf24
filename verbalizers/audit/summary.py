"""Audit many explanations, and summarize each condition (Feldhus et al. 2023, Figures 4 to 6 and Table 3)."""

from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import median
from typing import TypedDict

import numpy as np

from corpus.instances import Instance, Meta
from corpus.io.column_roles import DEFAULT_OPTIONS, ReadOptions
from verbalizers.audit.checks import MAX_RANK, TextAudit, audit_text
from verbalizers.audit.heuristics import CONTENT_CATEGORIES
from verbalizers.importers.readers import ExplanationRow, RecordSource, read_explained_instances
from verbalizers.masking.quote_matching import QuoteStatus


class QuoteRecord(TypedDict):
    text: str
    status: QuoteStatus
    positions: list[int]
    found: str


class AuditRecord(TypedDict):
    """The public form of a `TextAudit`, as docs/audit.md describes it."""

    item: str
    condition: str
    quotes: list[QuoteRecord]
    coverage: float | None
    leaks: list[str]
    coverage_at: list[float] | None
    bound_at: list[float] | None
    positions: list[int]
    ranks: list[int]
    wrong_sign: list[str]
    length: int
    heuristic: dict[str, bool]
    flags: list[str]


class AuditSummary(TypedDict):
    """The counts and means of one condition, as docs/audit.md describes them."""

    condition: str
    explanations: int
    exact: int
    altered: int
    invented: int
    with_invented: int
    with_leak: int
    with_wrong_sign: int
    length: float
    cited: float
    coverage: float | None
    coverage_at: list[float] | None
    bound_at: list[float] | None
    cites_rank: list[float]
    median_rank: float | None
    heuristic: dict[str, float]


def audit_explanations(
    dataset: RecordSource,
    explanations: RecordSource,
    *,
    meta: Meta | None = None,
    scores: str | None = None,
    read_options: ReadOptions = DEFAULT_OPTIONS,
) -> list[AuditRecord]:
    """Check explanations against their saliency maps. Returns one record per explanation, in input order.

    `dataset` is a dataset file or its records. `explanations` is a file, a DataFrame or records with `item`,
    `condition` and `explanation`, or the output of `verbalize`. `meta` replaces the .meta.yaml file.
    `scores` names the attribution set. `read_options` has the columns and the encoding of `explanations`.
    """
    return list(audit_pairs(*read_explained_instances(dataset, explanations, meta, read_options), scores))


def audit_pairs(
    pairs: list[tuple[ExplanationRow, Instance]], meta: Meta, scores: str | None = None
) -> Iterator[AuditRecord]:
    for row, instance in pairs:
        yield build_audit_record(row.item, row.condition, audit_text(row.text, instance.select_scores(scores), meta))


def build_audit_record(item: str, condition: str, audit: TextAudit) -> AuditRecord:
    quotes = [
        QuoteRecord(text=quote.text, status=quote.status, positions=quote.positions, found=quote.source_text)
        for quote in audit.quotes
    ]
    return AuditRecord(
        item=item,
        condition=condition,
        quotes=quotes,
        coverage=audit.coverage,
        leaks=audit.leaks,
        coverage_at=audit.coverage_at,
        bound_at=audit.bound_at,
        positions=audit.positions,
        ranks=audit.ranks,
        wrong_sign=audit.wrong_sign,
        length=audit.length,
        heuristic=audit.heuristic,
        flags=audit.flags,
    )


def summarize_audit(records: Iterable[AuditRecord]) -> list[AuditSummary]:
    """One summary per condition in `records`, which come from `tellwhy.audit`."""
    accumulators: dict[str, AuditAccumulator] = {}
    for record in records:
        condition = record["condition"]
        if condition not in accumulators:
            accumulators[condition] = AuditAccumulator(condition)
        accumulators[condition].add_record(record)
    return [accumulator.build_summary() for accumulator in accumulators.values()]


class AuditAccumulator:
    """The running sums of one condition, so that its records need not be held in memory."""

    def __init__(self, condition: str) -> None:
        self.condition = condition
        self.totals: Counter[str] = Counter()
        self.status_counts: Counter[QuoteStatus] = Counter()
        self.category_counts: Counter[str] = Counter()
        self.rank_counts: Counter[int] = Counter()
        self.coverage_sum = 0.0
        self.coverage_at_sums = np.zeros(MAX_RANK)
        self.bound_at_sums = np.zeros(MAX_RANK)

    def add_record(self, record: AuditRecord) -> None:
        statuses = [quote["status"] for quote in record["quotes"]]
        self.status_counts.update(statuses)
        self.category_counts.update(name for name, is_present in record["heuristic"].items() if is_present)
        self.rank_counts.update(record["ranks"])
        self.totals.update(explanations=1, length=record["length"], cited=len(record["positions"]))
        if "invented" in statuses:
            self.totals["with_invented"] += 1
        if record["leaks"]:
            self.totals["with_leak"] += 1
        if record["wrong_sign"]:
            self.totals["with_wrong_sign"] += 1
        if record["coverage"] is not None:
            self.totals["with_coverage"] += 1
            self.coverage_sum += record["coverage"]
            self.coverage_at_sums += np.array(record["coverage_at"])
            self.bound_at_sums += np.array(record["bound_at"])

    def build_summary(self) -> AuditSummary:
        explanation_count = self.totals["explanations"]
        coverage_count = self.totals["with_coverage"]
        return AuditSummary(
            condition=self.condition,
            explanations=explanation_count,
            exact=self.status_counts["exact"],
            altered=self.status_counts["altered"],
            invented=self.status_counts["invented"],
            with_invented=self.totals["with_invented"],
            with_leak=self.totals["with_leak"],
            with_wrong_sign=self.totals["with_wrong_sign"],
            length=self.totals["length"] / explanation_count,
            cited=self.totals["cited"] / explanation_count,
            coverage=self.coverage_sum / coverage_count if coverage_count else None,
            coverage_at=(self.coverage_at_sums / coverage_count).tolist() if coverage_count else None,
            bound_at=(self.bound_at_sums / coverage_count).tolist() if coverage_count else None,
            cites_rank=[self.rank_counts[rank] / explanation_count for rank in range(1, MAX_RANK + 1)],
            median_rank=median(self.rank_counts.elements()) if self.rank_counts else None,
            heuristic={name: self.category_counts[name] / explanation_count for name in CONTENT_CATEGORIES},
        )
