"""Remove the summary rows, such as a total or a mean, that a spreadsheet has below its answers."""

import re

from pandas import DataFrame

from corpus.exceptions import BadInput, Location

_SUMMARY_LABEL = re.compile(
    r"(grand |sub)?totals?|sum|mean|average|avg|median|sd|std|summe|gesamt|mittelwert|moyenne|totale|итого|合计|合計",
    re.IGNORECASE,
)


def drop_summary_rows(table: DataFrame) -> DataFrame:
    """Drop the trailing rows that start with a summary label and leave a column blank that all answers fill.

    Raises `BadInput` for such a row that fills every column, because it could also be an answer.
    """
    answer_count = len(table)
    while answer_count > 1 and _find_summary_label(table, answer_count - 1):
        answer_count -= 1
    if answer_count == len(table):
        return table
    answers = table.iloc[:answer_count]
    is_always_filled = answers.ne("").all()
    for index in range(answer_count, len(table)):
        if table.iloc[index][is_always_filled].ne("").all():
            label = _find_summary_label(table, index)
            raise BadInput(
                f"this row starts with {label!r}, so it may be a summary of the answers. "
                "Delete it or, if it is an answer, move it above another row.",
                code="ambiguous_summary_row",
                location=Location(table.attrs["name"], "row", table.index[index]),
                label=label,
            )
    return answers


def _find_summary_label(table: DataFrame, index: int) -> str | None:
    """Return the row's first non-blank cell if it is a summary label. One that recurs is a name, as of a condition."""
    for column, cell in table.iloc[index].items():
        if cell:
            is_label = _SUMMARY_LABEL.fullmatch(cell.rstrip(":. ")) and table[column].eq(cell).sum() == 1
            return cell if is_label else None
    return None
