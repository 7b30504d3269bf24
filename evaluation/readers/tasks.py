"""Determine the task, the own measures and the control conditions of an answers table from its columns."""

import math
from collections.abc import Mapping
from dataclasses import replace

import orjson
import pandas as pd
from pandas import DataFrame
from pydantic import RootModel

from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.measures import MeasureRange, make_own_measure
from annotation.task_types.registry import (
    DEFAULT_TASK_NAME,
    MEASURES_ONLY_TASK_NAME,
    get_task_analysis,
    list_analysis_names,
)
from corpus.exceptions import BadInput
from corpus.io.column_roles import normalize_column_name
from corpus.io.validation import validate_model
from evaluation.readers.cells import convert_to_text

CONTROL_METHOD = "none"
METHOD_COLUMNS = {"condition": "explanation_method", "other_condition": "other_explanation_method"}
_NON_NUMERIC_COLUMNS = {
    "annotator",
    "item",
    "dataset",
    "phase",
    "excluded",
    "simulated",
    "simulated_by",
    "task",
    "text",
    "explanation",
}
_MeasureRanges = RootModel[dict[str, tuple[float, float] | tuple[str, str]]]


def declare_task(table: DataFrame, task: str | None, measures: Mapping[str, MeasureRange]) -> DataFrame:
    """Return `table` with `task` and `measures` in its columns `task` and `own_measures`, as an export has them."""
    headers = {name: normalize_column_name(str(name)) for name in table.columns}
    table = table.rename(columns={old: new for old, new in headers.items() if new in ("task", "own_measures")})
    if task:
        get_task_analysis(task)
        stated_task = _read_task_name(table)
        if stated_task and stated_task != task:
            message = f"The column `task` says {stated_task!r}, so `task` cannot be {task!r}."
            raise BadInput(message, code="conflicting_task", task=task)
        if not stated_task:  # An unrelated column of that name becomes a breakdown.
            table = table.rename(columns={"task": "data_task"}).assign(task=task)
    if measures:
        ranges = _read_measure_ranges(table) | validate_ranges(measures)
        table = table.assign(own_measures=orjson.dumps(ranges).decode())
    return table


def resolve_analysis(answers: DataFrame, default_task: str = DEFAULT_TASK_NAME) -> TaskAnalysis:
    """Return the analysis of the task of `answers`, with its own measures. Its column names must be normalized."""
    ranges, name = _read_measure_ranges(answers), _read_task_name(answers)
    analysis = get_task_analysis(name or default_task)
    if ranges and not name and not set(analysis.required_columns).issubset(answers):
        analysis = get_task_analysis(MEASURES_ONLY_TASK_NAME)
    reserved = {*_NON_NUMERIC_COLUMNS, *METHOD_COLUMNS, *analysis.columns, *analysis.item_class_columns}
    reserved |= {*analysis.required_columns, *(["correct"] if analysis.response_column else [])}
    measures = {measure.name: measure for measure in analysis.measures}
    for column, value_range in ranges.items():
        if column in reserved:
            message = f"The column {column!r} has a fixed meaning, so it cannot be a measure. Rename it."
            raise BadInput(message, code="reserved_measure_column", column=column)
        if column not in answers:
            message = f"The measure {column!r} is no column of the answers. They have: {', '.join(answers.columns)}."
            raise BadInput(message, code="unknown_measure_column", column=column)
        numbers = pd.to_numeric(answers[column], errors="coerce").dropna()
        measures[column] = make_own_measure(column, value_range, is_integer=bool((numbers % 1 == 0).all()))
    return replace(analysis, measures=tuple(measures.values()))


def find_controls(answers: DataFrame) -> set[str]:
    """Return the conditions without an explanation. Where a row gives no method, its condition's name stands in."""
    controls = set()
    for condition_column, method_column in METHOD_COLUMNS.items():
        if condition_column in answers:
            rows = answers.reindex(columns=[condition_column, method_column]).drop_duplicates()
            methods = convert_to_text(rows[method_column])
            is_control = methods.mask(methods == "", rows[condition_column]) == CONTROL_METHOD
            controls.update(rows.loc[is_control, condition_column])
    return controls


def _read_distinct_texts(table: DataFrame, column: str) -> set[str]:
    return set(convert_to_text(table[column].drop_duplicates())) - {""} if column in table else set()


def _read_task_name(table: DataFrame) -> str | None:
    """Return None if there is no column `task`, or if it holds something else, such as the topic of each item."""
    names = {name.lower() for name in _read_distinct_texts(table, "task")}
    if not names or not names.issubset(list_analysis_names()):
        return None
    if len(names) > 1:
        message = f"The answers are of several tasks ({', '.join(sorted(names))}). Analyse each by itself."
        raise BadInput(message, code="multiple_tasks", tasks=sorted(names))
    return names.pop()


def _read_measure_ranges(table: DataFrame) -> dict[str, MeasureRange]:
    ranges: dict[str, MeasureRange] = {}
    for text in sorted(_read_distinct_texts(table, "own_measures")):
        try:
            declared = validate_ranges(orjson.loads(text))
        except orjson.JSONDecodeError as error:
            raise BadInput(f"The column `own_measures` is not JSON ({error}).", code="invalid_own_measures") from None
        for column, value_range in declared.items():
            if ranges.setdefault(column, value_range) != value_range:
                message = f"The column `own_measures` gives {column} two ranges. Analyse each study by itself."
                raise BadInput(message, code="conflicting_measure_range", column=column)
    return ranges


def validate_ranges(measures: Mapping[str, MeasureRange]) -> dict[str, MeasureRange]:
    ranges = validate_model(_MeasureRanges, measures, "measures").root
    for column, (low, high) in ranges.items():
        if isinstance(low, float) and isinstance(high, float) and not -math.inf < low < high < math.inf:
            message = f"The range of {column} must be finite and run from low to high, got {low:g} to {high:g}."
            raise BadInput(message, code="invalid_measure_range", column=column)
    return {normalize_column_name(column): value_range for column, value_range in ranges.items()}
