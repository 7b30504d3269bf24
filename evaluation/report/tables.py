"""Adapt the schemas of a report's tables to a task, and build the tables."""

from collections.abc import Iterable
from typing import Any

from pandas import DataFrame

from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.measures import Measure
from evaluation.report.schema import ANSWERS_SCHEMA, TABLE_SCHEMAS, TableSchema

_TEXT_COLUMNS = {
    "dataset",
    "breakdown",
    "subset",
    "condition",
    "measure",
    "a",
    "b",
    "reason",
    "statistic",
    "strategy",
    "reference",
    "response",
    "test_reason",
    "verdict",
}
_TEXT_COLUMNS |= {
    "annotator",
    "state",
    "excluded",
    "item",
    "question",
    "statement",
    "when",
    "prediction",
    "label",
    "text",
    "explanation",
}
_INTEGER_COLUMNS = {
    "n",
    "annotators",
    "items",
    "units",
    "rating",
    "count",
    *(f"count_{value}" for value in range(1, 6)),
}


def describe_measure(measure: Measure) -> str:
    return measure.definition or f"{measure.topic} is rated from {measure.scale.low} to {measure.scale.high}."


def get_table_schema(name: str, analysis: TaskAnalysis) -> TableSchema:
    """Return the schema of the table `name`, or of "answers", with the columns and the wording of a task."""
    description, columns = ANSWERS_SCHEMA if name == "answers" else TABLE_SCHEMAS[name]
    columns = dict(columns)
    if name == "answers":
        columns |= analysis.columns
        columns |= {measure.name: describe_measure(measure) for measure in analysis.measures if measure.is_column}
    elif name == "annotators":
        columns = _add_annotator_measures(columns, analysis)
    elif name == "confusion":
        renamed = _get_confusion_columns(analysis)
        columns = {renamed.get(column, column): text for column, text in columns.items()}
    elif name == "baselines":
        columns["strategy"] += "".join(f" {baseline.name}: {baseline.label}." for baseline in analysis.baselines)
    elif "breakdown" in columns:
        columns["subset"] += "".join(f" {rule.name}: {rule.definition}." for rule in analysis.subsets)
        columns["measure"] += "".join(f" {measure.name}: {describe_measure(measure)}" for measure in analysis.measures)
    return TableSchema(description, columns)


def _add_annotator_measures(columns: dict[str, str], analysis: TaskAnalysis) -> dict[str, str]:
    """Insert the computed measures before `agreement`, and those that are answered directly before `excluded`."""
    extended = {}
    for column, text in columns.items():
        for measure in analysis.measures:
            if column == ("excluded" if measure.is_column else "agreement") and not measure.is_gain:
                extended[measure.name] = f"Their mean. {describe_measure(measure)}"
        extended[column] = text
    return extended


def _get_confusion_columns(analysis: TaskAnalysis) -> dict[str, str]:
    if not analysis.response_column:
        return {}
    return {"reference": analysis.reference_column, "response": analysis.response_column}


def describe_answer_columns(columns: Iterable[str], analysis: TaskAnalysis) -> dict[str, str]:
    descriptions = {}
    for column in columns:
        is_question = column.startswith("question_")
        descriptions[column] = (
            "The answer to one of the researcher's own questions." if is_question else "A further column of the data."
        )
    return descriptions | get_table_schema("answers", analysis).columns


def build_table(name: str, rows: Iterable[dict[str, Any]] | DataFrame, analysis: TaskAnalysis) -> DataFrame:
    """Build the table `name` with its schema's columns and dtypes. Missing text is "", a count 0 and a float NaN."""
    renamed = _get_confusion_columns(analysis) if name == "confusion" else {}
    columns = list(get_table_schema(name, analysis).columns)
    frame = DataFrame(rows).rename(columns=renamed).reindex(columns=columns).reset_index(drop=True)
    for column in frame:
        if name == "annotators" and column in (measure.name for measure in analysis.measures):
            frame[column] = frame[column].astype(float)
        elif column in _TEXT_COLUMNS or column in renamed.values() or (name, column) == ("own_questions", "value"):
            frame[column] = frame[column].astype(object).where(frame[column].notna(), "")
        elif column in _INTEGER_COLUMNS:
            frame[column] = frame[column].fillna(0).astype(int)
        else:
            frame[column] = frame[column].astype(float)
    return frame
