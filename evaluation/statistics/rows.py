"""The rows of a report's tables. Field names are the column names, which evaluation/report/schema.py describes.

An undefined number is NaN, and `reason` says why. The report adds the column `dataset`.
"""

from dataclasses import dataclass
from math import nan


@dataclass(frozen=True, kw_only=True)
class MeanStatistics:
    mean: float = nan
    pooled_mean: float = nan
    pooled_low: float = nan
    pooled_high: float = nan
    low: float = nan
    high: float = nan
    n: int = 0
    annotators: int = 0
    items: int = 0
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class CellRow(MeanStatistics):
    breakdown: str
    subset: str
    condition: str
    measure: str


@dataclass(frozen=True, kw_only=True)
class Significance:
    p: float = nan
    p_adjusted: float = nan


@dataclass(frozen=True, kw_only=True)
class BaselineRow(MeanStatistics, Significance):
    condition: str
    strategy: str
    difference: float
    difference_low: float
    difference_high: float
    test_reason: str


@dataclass(frozen=True, kw_only=True)
class PreferenceRow(MeanStatistics, Significance):
    subset: str
    a: str
    b: str
    win: float = nan
    tie: float = nan
    loss: float = nan
    standard_error: float = nan
    df: float = nan


@dataclass(frozen=True, kw_only=True)
class SideBiasRow(MeanStatistics):
    p: float


@dataclass(frozen=True, kw_only=True)
class PairRow(Significance):
    """A comparison of the conditions `a` and `b`."""

    measure: str
    a: str
    b: str
    low: float = nan
    high: float = nan
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class ContrastRow(PairRow):
    breakdown: str
    subset: str
    difference: float = nan
    standard_error: float = nan
    df: float = nan


@dataclass(frozen=True, kw_only=True)
class HypothesisRow(ContrastRow):
    dataset: str
    expected: float
    verdict: str = "undecided"


@dataclass(frozen=True, kw_only=True)
class OrdinalRow(PairRow):
    superiority: float = nan


@dataclass(frozen=True, kw_only=True)
class AgreementRow:
    condition: str
    measure: str
    statistic: str
    units: int
    value: float = nan
    low: float = nan
    high: float = nan
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class RatingCountRow:
    condition: str
    measure: str
    rating: int
    count: int
    percent: float


@dataclass(frozen=True, kw_only=True)
class ConfusionRow:
    condition: str
    reference: str  # The report names these two after the task's columns.
    response: str
    count: int
    percent: float


@dataclass(frozen=True, kw_only=True)
class TimingRow:
    condition: str
    median_seconds: float
    lower_quartile: float
    upper_quartile: float
    n: int


@dataclass(frozen=True, kw_only=True)
class HardestItemRow:
    item: str
    item_accuracy: float
    condition: str
    accuracy: float
    n: int
    prediction: str | None
    label: str | None
    text: str | None
    explanation: str | None


@dataclass(frozen=True, kw_only=True)
class StatementRow:
    question: str
    statement: str
    condition: str
    mean: float
    low: float = nan
    high: float = nan
    n: int
    count_1: int
    count_2: int
    count_3: int
    count_4: int
    count_5: int
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class CustomAnswerRow:
    when: str
    question: str
    text: str
    condition: str
    value: str
    count: int
    percent: float
