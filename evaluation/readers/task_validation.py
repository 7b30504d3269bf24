"""The rules that a task and its measures impose on the columns and rows of an answers table."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pandas import DataFrame, Series

from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.measures import Measure
from corpus.exceptions import BadInput, Location
from evaluation.readers.cells import get_row_location
from evaluation.readers.columns import REQUIRED_COLUMNS


class RowRule(NamedTuple):
    is_invalid: Series
    code: str
    template: str  # Formatted with an invalid row's cells and `params`.
    params: dict[str, Any]


def add_required_columns(table: DataFrame, analysis: TaskAnalysis) -> DataFrame:
    """Add the required columns that an empty `table` lacks. Raises `BadInput` if a table with rows lacks any."""
    missing = [name for name in (*REQUIRED_COLUMNS, *analysis.required_columns) if name not in table]
    if not missing and not set(analysis.answer_columns) & set(table.columns):
        missing = list(analysis.answer_columns)
    if missing and len(table):
        raise BadInput(
            f"there is no column {', '.join(missing)}, which the task {analysis.name} needs. Its columns are: "
            f"{', '.join(table.columns[:30])}. Map the columns, join `--predictions`, or name another `--task` or a "
            "`--measure`.",
            code="missing_columns",
            location=Location(get_row_location(table.index[0]).source),
            columns=missing,
        )
    return table.reindex(columns=[*table.columns, *missing])


def list_task_rules(answers: DataFrame, analysis: TaskAnalysis) -> Iterator[RowRule]:
    for measure in analysis.measures:
        if measure.is_column and measure.name in answers:
            yield _build_range_rule(answers[measure.name], measure)
    if not analysis.compares_pairs:
        return
    condition, other = answers["condition"], answers["other_condition"]
    yield RowRule(condition == other, "same_conditions", "{condition} is compared with itself.", {})
    if (left := answers.get("left_condition")) is not None:
        template = "left_condition is {left_condition!r}, which is neither {condition} nor {other_condition}."
        yield RowRule((left != "") & (left != condition) & (left != other), "invalid_left_condition", template, {})


def _build_range_rule(values: Series, measure: Measure) -> RowRule:
    params = {"column": measure.name, "value": values}
    if measure.choices:
        template = "{column} must be {choices}, got {value!r}."
        params["choices"] = " or ".join(measure.choices)
        return RowRule(~values.isin(["", *measure.choices]), "invalid_choice", template, params)
    low, high, _ = measure.scale
    if measure.is_own:
        template = f"{{column}} must be from {low:g} to {high:g}, got {{value:g}}."
        return RowRule(values.notna() & ~values.between(low, high), "measure_out_of_range", template, params)
    template = f"{measure.name} must be an integer from {low} to {high}, got {{{measure.name}:g}}."
    return RowRule(values.notna() & ~values.isin(measure.scale.points), "invalid_rating", template, {})
