"""Summarize the closing questionnaire and the study's custom questions."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from pandas import DataFrame

from annotation.task_types.measures import LIKERT_SCALE
from corpus.exceptions import BadInput, ErrorDetail, Location
from evaluation.readers.cells import (
    convert_to_numbers,
    convert_to_text,
    get_natural_sort_key,
    parse_exclusion_reasons,
    sort_conditions,
)
from evaluation.statistics import estimators
from evaluation.statistics.encoding import list_conditions
from evaluation.statistics.rows import CustomAnswerRow, StatementRow

_RESPONSE_KEY_COLUMNS = ("annotator", "condition", "question", "dataset", "phase", "position")


def normalize_questionnaire(questionnaire: DataFrame | None) -> tuple[DataFrame | None, list[str]]:
    """Return the included, deduplicated responses with numeric values, and notes on the dropped duplicates."""
    if questionnaire is None or questionnaire.empty:
        return None, []
    responses = _select_included_rows(questionnaire, "questionnaire", ["annotator", "condition", "question", "value"])
    responses = responses.assign(value=convert_to_numbers(responses, "value")).dropna(subset="value")
    out_of_range = responses[~responses["value"].isin(LIKERT_SCALE.points)]
    _reject_rows(out_of_range, "value_out_of_range", "`value` must be an integer from 1 to 5, got {value:g}.")

    key_columns = [name for name in _RESPONSE_KEY_COLUMNS if name in responses]
    distinct = responses.drop_duplicates([*key_columns, "value"])
    template = "{annotator} has another answer to {question} in {condition}. Remove one, or give each its position."
    _reject_rows(distinct[distinct.duplicated(key_columns)], "conflicting_answers", template)
    if duplicate_count := len(responses) - len(distinct):
        return distinct, [f"Rows of the questionnaire left out because they repeat another: {duplicate_count:,}."]
    return distinct, []


def _reject_rows(rows: DataFrame, code: str, template: str) -> None:
    """Raise an error for each of `rows`. `template` is formatted with the row's cells."""
    errors = [
        ErrorDetail(template.format_map(cells), code, Location("The questionnaire", "row", number))
        for number, cells in rows.iterrows()
    ]
    if errors:
        raise BadInput(*errors)


def summarize_statements(responses: DataFrame | None) -> Iterator[StatementRow]:
    """Yield a row per statement and condition. `responses` is from `normalize_questionnaire`."""
    if responses is None:
        return
    for question, question_rows in responses.groupby("question", sort=False):
        statement = question_rows["statement"].iloc[0] if "statement" in question_rows else question
        for condition in sort_conditions(question_rows["condition"]):
            rows = question_rows[question_rows["condition"] == condition]
            annotators, values = pd.factorize(rows["annotator"])[0], rows["value"].to_numpy()
            estimate = estimators.estimate_mean(values, annotators, annotators, LIKERT_SCALE)
            low, high = estimate.interval if estimate.df else (np.nan, np.nan)
            yield StatementRow(
                question=question,
                statement=statement,
                condition=condition,
                mean=estimate.value,
                low=low,
                high=high,
                n=len(rows),
                reason="" if estimate.df else "An interval needs two annotators.",
                **{f"count_{point}": int(np.count_nonzero(values == point)) for point in LIKERT_SCALE.points},
            )


def count_custom_answers(answers: DataFrame, page_answers: DataFrame | None) -> Iterator[CustomAnswerRow]:
    """Count the values of the questions asked with each trial (`answers`) and outside the trials (`page_answers`)."""
    for column in answers.filter(regex="^question_"):
        by_condition = dict(list(answers[column].groupby(answers["condition"])))
        name = column.removeprefix("question_")
        for condition in list_conditions(answers):
            yield from _count_values(by_condition[condition], "during", name, "", condition)
    if page_answers is not None and len(page_answers):
        included = _select_included_rows(page_answers, "own answers", ["when", "question", "text", "value"])
        for (when, question, text), values in included.groupby(["when", "question", "text"], sort=False)["value"]:
            yield from _count_values(values, when, question, text, "")


def _count_values(values: pd.Series, when: str, question: str, text: str, condition: str) -> Iterator[CustomAnswerRow]:
    counts = convert_to_text(values).value_counts().drop("", errors="ignore")
    total = counts.sum()
    for value, count in sorted(counts.items(), key=lambda pair: get_natural_sort_key(pair[0])):
        yield CustomAnswerRow(
            when=when,
            question=question,
            text=text,
            condition=condition,
            value=value,
            count=count,
            percent=100 * count / total,
        )


def _select_included_rows(table: DataFrame, table_name: str, required_columns: list[str]) -> DataFrame:
    if missing := [column for column in required_columns if column not in table]:
        raise BadInput(
            f"The table of the {table_name} has no column {', '.join(missing)}.",
            code="missing_columns",
            columns=missing,
        )
    return table[parse_exclusion_reasons(table["excluded"]) == ""] if "excluded" in table else table
