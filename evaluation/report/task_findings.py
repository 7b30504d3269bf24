"""Sentences about baselines, preferences and agreement. Each function takes one dataset's rows of a table."""

import math
from collections.abc import Iterator

from pandas import DataFrame

from annotation.task_types.analysis import Baseline, TaskAnalysis
from annotation.task_types.measures import Measure
from evaluation.report.formatting import capitalize_first, format_interval, format_list, format_number
from evaluation.statistics.estimators import ALPHA

MAX_LISTED_NAMES = 4  # Per sentence. The tables list all conditions.


def describe_baseline(baseline: Baseline, rows: DataFrame) -> Iterator[str]:
    rows = rows[rows["strategy"] == baseline.name].dropna(subset="mean")
    if rows.empty or not baseline.is_reported:
        return
    bounds = dict.fromkeys(f"{format_number(bound, 1)}%" for bound in (rows["mean"].min(), rows["mean"].max()))
    yield f"{capitalize_first(baseline.label)} would have scored {' to '.join(bounds)}."
    if not baseline.is_rival:
        return
    tested = rows.dropna(subset="p_adjusted")
    is_significant, is_positive = tested["p_adjusted"] < ALPHA, tested["difference"] > 0
    for opening, selected in (
        ("People clearly beat", tested[is_significant & is_positive]),
        ("People did clearly worse than", tested[is_significant & ~is_positive]),
        ("The answers cannot tell whether people beat", tested[~is_significant]),
    ):
        changes = [
            f"{row.condition} ({format_number(row.difference, 1, signed=True)} points)" for row in selected.itertuples()
        ]
        if changes:
            yield f"{opening} {baseline.label} with {format_list(changes, MAX_LISTED_NAMES)}."


def describe_preferences(rows: DataFrame) -> list[str]:
    """Return the sentences about the rows of `Report.preferences`. The first is the verdict."""
    rows = rows.dropna(subset="mean").sort_values("mean", key=abs, ascending=False)
    tested = rows.dropna(subset="p_adjusted")
    significant = tested[tested["p_adjusted"] < ALPHA]
    leads = [f"{row.a} to {row.b}" if row.mean > 0 else f"{row.b} to {row.a}" for row in significant.itertuples()]
    if leads:
        sentences = [f"People clearly preferred {format_list(leads, MAX_LISTED_NAMES)}."]
        if len(significant) < len(tested):
            sentences.append("The answers cannot tell the other tested pairs apart.")
    elif len(tested):
        sentences = ["The answers cannot tell which explanation people prefer."]
    else:
        sentences = ["No preference can be tested."]
    for row in rows.head(MAX_LISTED_NAMES).itertuples():
        win, tie, loss = (format_number(percent, 0) for percent in (row.win, row.tie, row.loss))
        sentences.append(
            f"Against {row.b}, {row.a} won {win}%, tied {tie}% and lost {loss}% of the answers, for a mean of "
            f"{format_number(row.mean, signed=True)}{_describe_interval(row.low, row.high)}."
        )
    return [*sentences, *rows["reason"].drop(tested.index)[:1]]


def describe_side_bias(rows: DataFrame) -> list[str]:
    (row,) = rows.itertuples()
    if math.isnan(row.p):
        return ["A bias towards a side cannot be tested.", row.reason]
    side = "left" if row.mean > 0 else "right"
    verdict = f"People clearly leaned towards the {side}." if row.p < ALPHA else "No side was clearly favoured."
    mean = format_number(row.mean, signed=True)
    return [verdict, f"The mean preference for the left was {mean}{_describe_interval(row.low, row.high)}."]


def describe_agreement(rows: DataFrame, analysis: TaskAnalysis, measures: list[Measure]) -> list[str]:
    """Describe the agreement on the task's response or, if it has none, on the first of `measures`."""
    name = analysis.response_column or measures[0].name
    noun = analysis.response_column or f"answer on {measures[0].noun}"
    rows = rows[(rows["condition"] == "all") & (rows["measure"] == name)].set_index("statistic")
    if rows.empty:
        return ["Agreement cannot be measured."]
    raw_agreement = rows.loc["raw_agreement"]
    if math.isnan(raw_agreement["value"]):
        return ["Agreement cannot be measured.", raw_agreement["reason"]]
    percent = format_number(raw_agreement["value"], 1)
    verdict = f"Two annotators who saw the same thing gave the same {noun} {percent}% of the time."
    if "fleiss_kappa" in rows.index:
        label, row = "Fleiss' κ", rows.loc["fleiss_kappa"]
    else:
        label, row = "Krippendorff's α", rows.loc["krippendorff_alpha"]
    if math.isnan(row["value"]):
        return [verdict, f"{label} is undefined. {row['reason']}"]
    return [verdict, f"{label} is {format_number(row['value'], 3)}{_describe_interval(row['low'], row['high'])}."]


def _describe_interval(low: float, high: float) -> str:
    return "" if math.isnan(low) else f" (95% interval {format_interval(low, high)})"
