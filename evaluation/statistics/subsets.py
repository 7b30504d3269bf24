"""The subsets of one dataset's answers that a report analyzes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas import DataFrame, Series

from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.measures import Measure
from corpus.exceptions import BadInput
from corpus.io.column_roles import normalize_column_name
from evaluation.readers.cells import convert_to_text, get_natural_sort_key, map_distinct
from evaluation.statistics.estimators import (
    IntArray,
)

MAX_AUTOMATIC_BREAKDOWN_VALUES = 12  # A `data_` column with at most this many values is a breakdown by default.
MAX_BREAKDOWN_VALUES = 200

# Conditioning on an outcome biases the comparison of conditions.
OUTCOME_SUBSET_REASON = "There is no test in a subset that is defined by the answers themselves."


class Subset(NamedTuple):
    breakdown: str
    name: str
    row_indices: IntArray  # Positional indices into the dataset's answers.
    empty_reason: str = "No answer is in this subset."
    untestable_reason: str = ""  # Why conditions cannot be compared in it.
    supports_gain: bool = True  # Whether its pre-test and post-test trials are comparable.
    is_for_own_measures: bool = False  # Whether it leaves out the task's measures.

    def supports_measure(self, measure: Measure) -> bool:
        if self.is_for_own_measures:
            return measure.is_own
        return self.supports_gain or not (measure.is_gain or measure.is_pretest)

    def mark_as_outcome(self) -> Subset:
        return self._replace(untestable_reason=OUTCOME_SUBSET_REASON, supports_gain=False)


def build_full_subset(answers: DataFrame) -> Subset:
    return Subset("paper", "all", np.arange(len(answers)), "No answer has this measure.")


def resolve_breakdown_columns(answers: DataFrame, by: Sequence[str]) -> list[str]:
    """Return the column for each name in `by`. Names are case-insensitive, and an unambiguous prefix is optional."""
    columns = [name for name in answers.columns if not name.startswith("_")]
    resolved, missing = [], []
    for requested in by:
        name = normalize_column_name(requested)
        matches = [name] if name in columns else [key for key in (f"data_{name}", f"question_{name}") if key in columns]
        if len(matches) > 1:
            message = f"`by` names {requested!r}, which may be {' or '.join(matches)}. Give the full name."
            raise BadInput(message, code="ambiguous_breakdown_column", columns=matches)
        if matches:
            resolved += matches
        else:
            missing.append(requested)
    if missing:
        raise BadInput(
            f"`by` names the unknown column {', '.join(map(repr, missing))}. The columns are: {', '.join(columns)}.",
            code="unknown_breakdown_column",
            columns=missing,
        )
    return resolved


def generate_subsets(answers: DataFrame, analysis: TaskAnalysis, by: Sequence[str] = ()) -> Iterator[Subset]:
    """Yield the main subsets, then the breakdowns. `by` is from `resolve_breakdown_columns`."""
    yield build_full_subset(answers)
    lists_empty_subsets = bool(analysis.response_column)  # As Table 2 of Feldhus et al. (2023) always has its rows.
    if (is_high_coverage := _get_high_coverage_mask(answers)) is not None:
        yield Subset("paper", "high-coverage", _find_row_indices(is_high_coverage))
    elif lists_empty_subsets:
        yield Subset("paper", "high-coverage", _find_row_indices(False), "The answers have no coverage.")
    predictions, labels = (answers.get(name, Series("", answers.index)) for name in ("prediction", "label"))
    has_label = (labels != "") & (predictions != "")
    if has_label.any() or lists_empty_subsets:
        reason = "No answer is about a wrong prediction." if has_label.any() else "The answers have no true labels."
        yield Subset("paper", "model-wrong", _find_row_indices(has_label & (predictions != labels)), reason)
    for rule in analysis.subsets:
        subset = Subset("paper", rule.name, _find_row_indices(rule.select_rows(answers)), rule.empty_reason)
        yield subset.mark_as_outcome() if rule.is_outcome else subset

    if analysis.response_column and any(measure.is_own for measure in analysis.measures):
        for name, value in (("right", 1), ("wrong", 0)):
            indices = _find_row_indices(answers["correct"] == value)
            yield Subset("answer", f"answer: {name}", indices, is_for_own_measures=True).mark_as_outcome()
    if has_label.any():
        yield Subset("model-right", "model-right", _find_row_indices(has_label & (predictions == labels)))
    yield from _split_by_value("label", labels)
    yield from _split_by_value("prediction", predictions)
    yield from _split_by_tertile("length", _get_word_counts(answers), answers["_item"], " words")
    if "position" in answers:
        positions = answers["position"].where(~answers["_pre"])
        yield from (
            subset._replace(supports_gain=False) for subset in _split_by_tertile("position", positions, positions)
        )
    for column in dict.fromkeys([*by, *(name for name in answers.columns if name.startswith("data_"))]):
        if column not in ("label", "prediction", "position"):
            is_outcome = column in ("correct", "seconds", *analysis.answer_columns) or column.startswith("question_")
            for subset in _split_by_column(answers, column, is_requested=column in by):
                yield subset.mark_as_outcome() if is_outcome else subset


def _find_row_indices(mask: Series | bool) -> IntArray:
    return np.flatnonzero(mask)


def _get_high_coverage_mask(answers: DataFrame) -> Series | None:
    if "high_coverage" in answers:
        return answers["high_coverage"]
    if "coverage" not in answers or answers["coverage"].isna().all():
        return None
    # If `coverage` differs between conditions, that of the method "template" defines the subset.
    methods = answers.get("explanation_method", answers["condition"])
    template_coverage = answers["coverage"].where(methods == "template").groupby(answers["_item"]).mean()
    item_coverage = template_coverage.fillna(answers.groupby("_item")["coverage"].mean())
    return answers["_item"].map(item_coverage) > item_coverage.mean() + 1e-12


def _get_word_counts(answers: DataFrame) -> Series:
    word_counts = answers.get("words", Series(np.nan, answers.index))
    if word_counts.isna().all() and "text" in answers:
        word_counts = map_distinct(answers["text"], lambda text: len(text.split()) or np.nan).astype(float)
    return word_counts.groupby(answers["_item"]).transform("max")  # A row of an image condition may have no text.


def _split_by_column(answers: DataFrame, column: str, is_requested: bool) -> Iterator[Subset]:
    name, values = column.removeprefix("data_"), convert_to_text(answers[column])
    name = column if name in ("paper", "answer", "label", "prediction", "length", "position") else name
    distinct = set(values.unique()) - {""}
    has_many_values = len(distinct) > MAX_AUTOMATIC_BREAKDOWN_VALUES
    if has_many_values and not is_requested:
        return
    if has_many_values and column not in ("annotator", "item") and _are_all_numeric(distinct):
        subsets = _split_by_tertile(name, pd.to_numeric(values.where(values != "")), answers["_item"])
    elif len(distinct) > MAX_BREAKDOWN_VALUES:
        raise BadInput(
            f"{column} has {len(distinct):,} different values, and a breakdown can have {MAX_BREAKDOWN_VALUES}.",
            code="too_many_breakdown_values",
            column=column,
            limit=MAX_BREAKDOWN_VALUES,
        )
    else:
        subsets = _split_by_value(name, values) if is_requested or len(distinct) > 1 else iter(())
    yield from subsets


def _are_all_numeric(values: set[str]) -> bool:
    return bool(np.isfinite(pd.to_numeric(Series(list(values)), errors="coerce")).all())


def _split_by_value(breakdown: str, values: Series) -> Iterator[Subset]:
    groups = values.groupby(values).indices
    return (
        Subset(breakdown, f"{breakdown}: {name}", groups[name])
        for name in sorted(groups, key=get_natural_sort_key)
        if name
    )


def _split_by_tertile(breakdown: str, values: Series, units: Series, suffix: str = "") -> Iterator[Subset]:
    """Split at the tertiles of `values`, counting each of `units` once. Tied values stay in one subset."""
    distinct = DataFrame({"unit": units, "value": values}).dropna().drop_duplicates()["value"]
    if distinct.nunique() > 1:
        tertiles = np.searchsorted(np.quantile(distinct, [1 / 3, 2 / 3], method="lower"), values)
        for tertile in np.unique(tertiles[values.notna()]):
            indices = _find_row_indices((tertiles == tertile) & values.notna())
            bounds = dict.fromkeys(
                f"{bound:.10g}" for bound in (values.iloc[indices].min(), values.iloc[indices].max())
            )
            yield Subset(breakdown, f"{breakdown}: {' to '.join(bounds)}{suffix}", indices)
