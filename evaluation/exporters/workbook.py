"""Write a report as an Excel workbook: a summary, native charts, every table, the answers, and a column reference."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path

from pandas import DataFrame

from corpus.io.excel import HEADER_STYLE, SheetWriter, WorkbookWriter, create_workbook
from evaluation.exploratory.tables import VIEW_SCHEMAS
from evaluation.exporters import text_tables
from evaluation.exporters.summary_table import SummaryTable, build_summary_table
from evaluation.exporters.workbook_charts import add_charts
from evaluation.report.analysis import Report
from evaluation.report.findings import build_findings, describe_sample_size
from evaluation.report.formatting import MISSING_TEXT, get_provenance_warning, get_report_title
from evaluation.report.schema import ANSWERS_SCHEMA, TABLE_SCHEMAS, TableSchema
from evaluation.report.tables import describe_answer_columns, get_table_schema

SHEET_NAMES = {
    "hypotheses": "Hypotheses",
    "preferences": "Preferences",
    "side_bias": "Side bias",
    "contrasts": "Comparisons",
    "agreement": "Agreement",
    "cells": "Subsets",
    "questionnaire": "Questionnaire counts",
    "annotators": "Annotators",
    "hardest": "Hardest items",
    "own_questions": "Own questions",
    "ordinal": "Ordinal comparisons",
    "cells_with_excluded": "Means with excluded",
    "contrasts_with_excluded": "Comparisons with excluded",
}
# Other tables get a sheet only if they have rows.
MANDATORY_TABLES = ("contrasts", "agreement", "cells", "annotators")
NUMBER_FORMATS = {"value": "0.000", "coverage": "0.000", "superiority": "0.000"}
NUMBER_FORMATS |= dict.fromkeys(("p", "p_adjusted", "p_shuffled"), '[<0.0001]"< 0.0001";0.0000')
NUMBER_FORMATS |= dict.fromkeys(
    ("df", "percent", "seconds", "median_seconds", "lower_quartile", "upper_quartile"), "0.0"
)
OWN_ANSWERS_SCHEMA = TableSchema(
    "Each annotator's answers to your own questions before and after the trials, whether or not they are excluded.",
    {
        "annotator": "The pseudonym.",
        "when": "Before or after the trials.",
        "question": "The question's name.",
        "text": "The question as it was asked.",
        "value": "The answer.",
        "excluded": "Why the annotator is left out of the results. Blank if they count.",
    },
)
MAX_PARAGRAPH_WIDTH = 150  # Characters in a line, at most.
MUTED_STYLE = {"font_color": "#56616B"}


def write_workbook(report: Report, path: Path, progress: Callable[[float], None] = lambda fraction: None) -> None:
    with create_workbook(path, get_provenance_warning(report)) as book:
        _write_summary_sheet(book, report)
        add_charts(book, report)
        column_reference = [("Summary", "", "Table 2 of Feldhus et al. (2023) for these answers, and what it shows.")]
        column_reference += [("Charts", "", "The main means and the ratings, each chart beside its figures.")]
        for name, frame, description, column_descriptions in _list_data_sheets(report):
            if frame is report.answers:
                sheet = book.write_table(name, frame, _get_number_formats(frame, raw=True), progress)
            else:
                sheet = book.write_table(name, frame, _get_number_formats(frame, raw=False), wrap=True)
            column_reference += [
                (sheet, "", description),
                *((sheet, column, column_descriptions.get(column, "")) for column in frame.columns),
            ]
        _write_columns_sheet(book, column_reference)


def _list_data_sheets(report: Report) -> Iterator[tuple[str, DataFrame, str, dict[str, str]]]:
    """Yield each sheet's name, data, description and column descriptions."""
    for name in dict.fromkeys([*SHEET_NAMES, *TABLE_SCHEMAS]):
        frame = report.tables[name]
        description, columns = get_table_schema(name, report.analysis)
        if name == "questionnaire" and len(frame):
            means = (
                text_tables.pivot_statement_means(report).rename_axis("statement").reset_index(allow_duplicates=True)
            )
            column_descriptions = dict.fromkeys(means.columns, "The mean agreement for this condition.")
            yield (
                "Questionnaire",
                means,
                description,
                column_descriptions | {"statement": columns["statement"]},
            )
        if len(frame) or name in MANDATORY_TABLES:
            yield SHEET_NAMES.get(name, name.capitalize()), frame, description, columns
    if len(report.own_answers):
        yield "Own answers", report.own_answers, OWN_ANSWERS_SCHEMA.description, OWN_ANSWERS_SCHEMA.columns
    for name, frame in report.views.items():
        view = VIEW_SCHEMAS.get(name, TableSchema("A further view of the answers.", {}))
        yield name, frame, view.description, view.columns
    yield (
        "Answers",
        report.answers,
        ANSWERS_SCHEMA.description,
        describe_answer_columns(report.answers.columns, report.analysis),
    )


def _get_number_formats(frame: DataFrame, raw: bool) -> dict[str, str]:
    """Return Excel number formats by column. Nullable counts have a float dtype but get no decimals."""
    count_columns = ("trials", "planned", "failed_checks")
    float_columns = frame.select_dtypes(float).columns
    return {
        name: NUMBER_FORMATS.get(name, "0.00")
        for name in float_columns
        if name in NUMBER_FORMATS or not (raw or name in count_columns)
    }


def _write_summary_sheet(book: WorkbookWriter, report: Report) -> None:
    sheet, summary = book.add_sheet("Summary"), build_summary_table(report)
    worksheet, row = sheet.page, sheet.top
    names = [
        name for block in summary.blocks for name in (block.label, *(summary_row.label for summary_row in block.rows))
    ]
    widths = [min(max(map(len, [*names, *(measure.topic for measure in report.measures.values())])), 40) + 1, 18]
    spans = dict(summary.column_groups)
    for measure, condition in summary.columns:
        heading_width = (len(measure.label) + 3) // spans[measure.label] + 1
        widths.append(max(min(len(condition), 18) + 4, 10, heading_width))
    if summary.shows_kappa:
        widths.append(12)
    for column, width in enumerate(widths):
        worksheet.set_column(column, column, width)
    worksheet.hide_gridlines(2)
    worksheet.set_row(row, 26)
    sheet.write_cell(row, 0, get_report_title(report), book.get_format(bold=True, font_size=15))
    sheet.write_cell(row + 1, 0, describe_sample_size(report), book.get_format(**MUTED_STYLE))
    worksheet.freeze_panes(row + 5, 0)
    row = _write_summary_table(sheet, summary, widths, row + 3) + 1

    last_column = sum(total_width <= MAX_PARAGRAPH_WIDTH for total_width in accumulate(widths[1:]))
    paragraphs = [(finding.topic, finding.text) for finding in build_findings(report)]
    notes = [*summary.notes, *report.notes]
    for label, text in paragraphs + [("" if index else "Notes", note) for index, note in enumerate(notes)]:
        sheet.fit_row_height(row, (label, widths[0]), (text, sum(widths[1 : last_column + 1])))
        sheet.write_cell(row, 0, label, book.get_format(bold=True, valign="top", text_wrap=True))
        sheet.write_merged_cells(row, 1, last_column, text, book.get_format(valign="top", text_wrap=True))
        row += 1


def _write_summary_table(sheet: SheetWriter, summary: SummaryTable, widths: list[int], row: int) -> int:
    """Write `summary` starting at `row`, and return the first row after it."""
    get_format, column, group_starts = sheet.book.get_format, 2, []
    header_style = HEADER_STYLE | {"border_color": "#FFFFFF"}
    sheet.write_merged_cells(row, 0, 1, "", get_format(**header_style))
    groups, headings = summary.column_groups, ["Dataset", "Subset", *(name for _, name in summary.columns)]
    if summary.shows_kappa:
        groups.append(("Agreement", 1))
        headings.append("Fleiss' κ")
    for heading, span in groups:
        sheet.write_merged_cells(
            row, column, column + span - 1, heading, get_format(**header_style, align="center", left=1)
        )
        group_starts.append(column)
        column += span
    sheet.fit_row_height(row + 1, *((heading, width - 3) for heading, width in zip(headings, widths, strict=True)))
    for column, heading in enumerate(headings):
        alignment = {
            "align": "right" if column > 1 else "left",
            "indent": int(column > 1),
            "left": int(column in group_starts),
        }
        sheet.write_cell(row + 1, column, heading, get_format(**header_style, **alignment))
    row += 2
    for block in summary.blocks:
        for index, summary_row in enumerate(block.rows):
            cell_style = {"border_color": "#87919A", "bottom": int(summary_row is block.rows[-1]), "bold": not index}
            sheet.write_cell(row, 0, "" if index else block.label, get_format(**cell_style))
            sheet.write_cell(row, 1, summary_row.label, get_format(**cell_style))
            values: list[float | str | None] = [
                cell.mean if cell and cell.n else MISSING_TEXT for cell in summary_row.cells
            ]
            kappa = block.kappa if block.has_kappa else MISSING_TEXT
            if summary.shows_kappa:
                values.append(None if index else kappa)
            for column, value in enumerate(values, 2):
                number_format = "0.000_0" if column == len(summary.columns) + 2 else "0.00_0"
                sheet.write_cell(
                    row,
                    column,
                    value,
                    get_format(**cell_style, num_format=number_format, align="right", left=int(column in group_starts)),
                )
            row += 1
    return row


def _write_columns_sheet(book: WorkbookWriter, rows: list[tuple[str, str, str]]) -> None:
    sheet = book.add_sheet("Columns")
    for column, (heading, width) in enumerate({"sheet": 28, "column": 22, "meaning": 110}.items()):
        sheet.page.set_column(column, column, width)
        sheet.write_cell(sheet.top, column, heading, book.get_format(**HEADER_STYLE))
    sheet.page.freeze_panes(sheet.top + 1, 0)
    for row, values in enumerate(rows, sheet.top + 1):
        sheet.fit_row_height(row, (values[2], 110))
        cell_style = {} if values[1] else {"bold": True, "bg_color": "#E6EFF4"}
        for column, value in enumerate(values):
            sheet.write_cell(row, column, value, book.get_format(text_wrap=True, valign="top", **cell_style))
