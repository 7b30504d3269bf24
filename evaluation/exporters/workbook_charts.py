"""The workbook's sheet of native charts. Each chart references the cells beside it, so it is editable in Excel."""

from typing import Any

from pandas import DataFrame
from xlsxwriter.utility import xl_range_abs

from annotation.task_types.measures import MAX_RATING_POINTS, Measure
from corpus.io.excel import HEADER_STYLE, SheetWriter, WorkbookWriter, replace_illegal_xml_characters
from evaluation.exporters.charts import ACCENT_COLOR, LINE_COLOR, get_diverging_palette
from evaluation.report.analysis import Report
from evaluation.report.formatting import get_dataset_label, get_provenance_warning

ROW_HEIGHT_PIXELS = 20  # Pixels.
CHART_COLUMN = MAX_RATING_POINTS + 2  # The charts' column.
FONT = {"size": 10, "color": "#1C2329"}


def add_charts(book: WorkbookWriter, report: Report) -> None:
    sheet = book.add_sheet("Charts")
    sheet.page.hide_gridlines(2)
    sheet.page.set_portrait()
    sheet.page.set_column(0, 0, 22)
    sheet.page.set_column(1, CHART_COLUMN - 2, 9)
    sheet.page.set_column(CHART_COLUMN - 1, CHART_COLUMN - 1, 3)
    warning = get_provenance_warning(report).partition(":")[0]
    for table, add_chart in (
        (report.cells.query("subset == 'all' and n > 0"), _add_means_chart),
        (report.ratings, _add_ratings_chart),
    ):
        for (dataset, name), rows in table.groupby(["dataset", "measure"], sort=False):
            measure = report.measures[name]
            heading = ", ".join(filter(None, [measure.label, get_dataset_label(report, dataset)]))
            add_chart(sheet, f"{heading}. {warning}" if warning else heading, measure, rows)
    if report.cells["n"].sum() == 0:
        sheet.write_cell(sheet.top, 0, "There are no answers to draw.")


def _add_means_chart(sheet: SheetWriter, heading: str, measure: Measure, cells: DataFrame) -> None:
    frame = cells[["condition", "mean", "low", "high"]]
    frame = frame.assign(below=cells["mean"] - cells["low"], above=cells["high"] - cells["mean"])
    ranges = _write_chart_data(sheet, heading, "Means with 95% intervals", frame, "0.00")
    chart = sheet.book.file.add_chart({"type": "column"})
    error_bars = {"type": "custom", "line": {"color": ACCENT_COLOR}}
    error_bars |= {"minus_values": ranges[4], "plus_values": ranges[5]}
    error_bars |= {"minus_data": list(frame["below"].fillna(0)), "plus_data": list(frame["above"].fillna(0))}
    chart.add_series(
        _build_series(frame, ranges, 1) | {"fill": {"color": "#8FC0E6"}, "gap": 70, "y_error_bars": error_bars}
    )
    scale = {} if measure.is_signed else {"min": measure.scale.low, "max": measure.scale.high}
    chart.set_x_axis({"num_font": FONT, "label_position": "low"})
    chart.set_y_axis(_build_value_axis("General") | scale)
    chart.set_legend({"none": True})
    _insert_chart(sheet, chart, heading, len(frame))


def _add_ratings_chart(sheet: SheetWriter, heading: str, measure: Measure, ratings: DataFrame) -> None:
    percentages = ratings.pivot(index="condition", columns="rating", values="percent").loc[
        ratings["condition"].unique()
    ]
    frame = percentages.rename(columns=str).reset_index()
    ranges = _write_chart_data(sheet, heading, "The percentage of each rating", frame, "0.0")
    chart = sheet.book.file.add_chart({"type": "bar", "subtype": "percent_stacked"})
    for point, color in enumerate(get_diverging_palette(len(measure.scale.points)), 1):
        chart.add_series(_build_series(frame, ranges, point) | {"fill": {"color": color}, "gap": 50})
    chart.set_y_axis({"num_font": FONT, "reverse": True, "crossing": "max"})
    chart.set_x_axis(_build_value_axis("0%"))
    chart.set_legend({"position": "bottom", "font": FONT})
    _insert_chart(sheet, chart, heading, len(frame))


def _write_chart_data(
    sheet: SheetWriter, heading: str, description: str, frame: DataFrame, number_format: str
) -> list[str]:
    """Write a chart's data, and return the cell range of each column."""
    get_format, row = sheet.book.get_format, sheet.top + 1
    sheet.write_cell(row, 0, heading, get_format(bold=True))
    sheet.write_cell(row + 1, 0, description, get_format(font_color="#56616B"))
    for column, name in enumerate(frame.columns):
        sheet.write_cell(row + 2, column, name, get_format(**HEADER_STYLE, align="right" if column else "left"))
    for data_row, values in enumerate(frame.itertuples(index=False), row + 3):
        for column, value in enumerate(values):
            sheet.write_cell(data_row, column, value, get_format(num_format=number_format) if column else None)
    bounds = [(row + 3, column, row + 2 + len(frame), column) for column in range(len(frame.columns))]
    return [f"={sheet.name}!{xl_range_abs(*column_bounds)}" for column_bounds in bounds]


def _build_series(frame: DataFrame, ranges: list[str], column: int) -> dict[str, Any]:
    """Include cached values in the series, because file previews do not evaluate cell references."""
    return {
        "name": frame.columns[column],
        "categories": ranges[0],
        "categories_data": [replace_illegal_xml_characters(name) for name in frame["condition"]],
        "values": ranges[column],
        "values_data": list(frame.iloc[:, column]),
    }


def _build_value_axis(number_format: str) -> dict[str, Any]:
    gridlines = {"visible": True, "line": {"color": LINE_COLOR}}
    return {"num_font": FONT, "num_format": number_format, "major_gridlines": gridlines, "line": {"none": True}}


def _insert_chart(sheet: SheetWriter, chart: Any, heading: str, condition_count: int) -> None:
    rows = max(14, condition_count + 3)
    # XlsxWriter parses a title such as Sheet1!A1 as a reference, so reference the heading's cell instead.
    cell = {"name": [sheet.name, sheet.top + 1, 0], "data": [replace_illegal_xml_characters(heading)]}
    chart.set_title(cell | {"name_font": FONT | {"size": 11, "bold": True}})
    chart.set_chartarea({"border": {"color": LINE_COLOR}})
    chart.set_size({"width": max(560, 40 * condition_count), "height": ROW_HEIGHT_PIXELS * rows})
    sheet.page.insert_chart(
        sheet.top + 1, CHART_COLUMN, chart, {"description": replace_illegal_xml_characters(heading)}
    )
    sheet.top += rows + 1
