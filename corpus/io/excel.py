"""Write Excel workbooks without formula injection or truncation.

Rows stream to disk, so memory use is constant, and each sheet must be filled from top to bottom.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.format import Format

from corpus.exceptions import BadInput

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767  # Excel counts UTF-16 units, so an emoji is two.
MAX_SHEET_NAME_LENGTH = 31
MAX_ROW_HEIGHT = 409
MAX_COLUMN_WIDTH = 60

HEADER_STYLE = {"bold": True, "font_color": "#FFFFFF", "bg_color": "#1D4E6B", "text_wrap": True, "valign": "vcenter"}
BANNER_STYLE = {"bold": True, "font_color": "#7A4B00", "bg_color": "#FDF1D8"}

ILLEGAL_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def replace_illegal_xml_characters(text: str) -> str:
    """Replace the characters that XML forbids. A control character becomes its Unicode symbol, such as ␛."""
    if text.isprintable():
        return text
    return ILLEGAL_XML_CHARACTERS.sub(lambda match: chr(0x2400 + ord(match[0])) if match[0] < " " else "\ufffd", text)


def truncate_utf16(text: str, count: int) -> str:
    """Return the longest prefix that fits in `count` UTF-16 units."""
    return text[:count].encode("utf-16-le")[: 2 * count].decode("utf-16-le", "ignore")


def make_unique_sheet_name(preferred_name: str, existing_names: Sequence[str]) -> str:
    """Return a valid sheet name that differs case-insensitively from `existing_names`."""
    stem = " ".join(re.sub(r"[\[\]:*?/\\]", " ", replace_illegal_xml_characters(preferred_name)).split())
    used = {"history", *(name.lower() for name in existing_names)}  # Excel reserves "History".
    suffixes = ["", *(f" ({number})" for number in range(2, len(used) + 2))]
    names = (
        (truncate_utf16(stem, MAX_SHEET_NAME_LENGTH - len(suffix)).strip("' ") or "Sheet") + suffix
        for suffix in suffixes
    )
    return next(name for name in names if name.lower() not in used)


class ColumnLayout(NamedTuple):
    heading: str
    width: int
    numeric: bool


def _compute_column_layout(heading: Any, values: pd.Series) -> ColumnLayout:
    sample, numeric = values.iloc[:: len(values) // 500 + 1], values.dtype.kind in "iuf"
    longest = 7 if values.dtype.kind == "f" else max((len(str(value)) for value in sample), default=0)
    return ColumnLayout(
        str(heading), min(MAX_COLUMN_WIDTH, max(longest + 2 + 2 * numeric, len(str(heading)) + 5)), numeric
    )


def _pad_number_format(number_format: str | None, column: ColumnLayout) -> str:
    """Right-pad numbers to align them with their heading, which is indented for the filter button."""
    return ";".join(part + "_W_0" * column.numeric for part in (number_format or "General").split(";"))


class SheetWriter:
    """Cells go through `write_cell`. `page` is XlsxWriter's worksheet, for widths, charts, validation and the like."""

    def __init__(self, book: WorkbookWriter, name: str) -> None:
        self.book = book
        self.name = make_unique_sheet_name(name, list(book.file.sheetnames))
        self.page = book.file.add_worksheet(self.name)
        self.page.set_landscape()
        self.page.fit_to_pages(1, 0)
        self.page.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})  # An id such as 007 is intentionally text.
        self.top = 0  # The first free row.
        if book.banner:
            self.page.set_row(0, None, book.get_format(**BANNER_STYLE))
            self.write_cell(0, 0, book.banner, book.get_format(**BANNER_STYLE))
            self.top = 1

    def write_cell(self, row: int, column: int, value: Any, style: Format | None = None) -> None:
        """Write a number as a number, a missing value as a blank, and anything else as text, never as a formula."""
        if isinstance(value, str) and value:
            self.page.write_string(row, column, self.book.fit_cell_text(replace_illegal_xml_characters(value)), style)
        elif isinstance(value, bool | np.bool_):
            self.page.write_boolean(row, column, bool(value), style)
        elif isinstance(value, float | int | np.number) and math.isfinite(value):
            self.page.write_number(row, column, value, style)
        elif isinstance(value, str) or pd.isna(value) is True:
            self.page.write_blank(row, column, None, style)
        else:
            self.write_cell(row, column, str(value), style)

    def fit_row_height(self, row: int, *cells: tuple[str, float]) -> None:
        """Set the height for (text, column width) pairs that wrap. Not every spreadsheet program autofits rows."""
        lines = max(sum(int(len(line) // width) + 1 for line in text.split("\n")) for text, width in cells)
        self.page.set_row(row, min(15 * lines + 2, MAX_ROW_HEIGHT))

    def write_merged_cells(self, row: int, first: int, last: int, value: Any, style: Format) -> None:
        if last > first:
            self.page.merge_range(row, first, row, last, "", style)
        self.write_cell(row, first, value, style)


class WorkbookWriter:
    def __init__(self, file: Workbook, banner: str) -> None:
        self.file = file
        self.banner = banner
        self.styles: dict[tuple, Format] = {}
        self.long_texts: dict[str, int] = {}

    def get_format(self, **properties: Any) -> Format:
        key = tuple(sorted(properties.items()))
        if key not in self.styles:
            self.styles[key] = self.file.add_format(properties)
        return self.styles[key]

    def add_sheet(self, name: str) -> SheetWriter:
        return SheetWriter(self, name)

    def fit_cell_text(self, text: str) -> str:
        """Truncate a text over `MAX_CELL_LENGTH`, and append a reference to its full copy on the last sheet."""
        if len(text) <= MAX_CELL_LENGTH // 2 or truncate_utf16(text, MAX_CELL_LENGTH) == text:
            return text
        number = self.long_texts.setdefault(text, len(self.long_texts) + 1)
        return f"{text[:1000]}… [whole on the sheet “Long texts”, as text {number}]"

    def write_table(
        self,
        name: str,
        frame: pd.DataFrame,
        formats: Mapping[str, str] = {},
        progress: Callable[[float], None] = lambda fraction: None,
        wrap: bool = False,
    ) -> str:
        """Write a frame under a frozen header with filters. Rows beyond `MAX_ROWS` continue on another sheet.

        `formats` has Excel's number formats by column. With `wrap`, a row is as high as its long texts need.
        Returns the name that the first sheet was given.
        """
        if len(frame.columns) > MAX_COLUMNS:
            raise BadInput(
                f"{name} has {len(frame.columns):,} columns, and Excel holds {MAX_COLUMNS:,}. Use .csv.",
                code="too_many_columns",
                limit=MAX_COLUMNS,
            )
        # LibreOffice would show these as 1 and 0.
        formats = dict.fromkeys(frame.select_dtypes(bool).columns, '"TRUE";"TRUE";"FALSE"') | dict(formats)
        columns = [_compute_column_layout(heading, values) for heading, values in frame.items()]
        wrapped = [index for index, column in enumerate(columns) if wrap and column.width == MAX_COLUMN_WIDTH]
        styles = [
            self.get_format(
                valign="top", text_wrap=index in wrapped, num_format=_pad_number_format(formats.get(key), column)
            )
            if wrap or column.numeric or key in formats
            else None
            for index, (key, column) in enumerate(zip(frame.columns, columns, strict=True))
        ]
        rows_per_sheet, first = MAX_ROWS - 1 - bool(self.banner), len(self.file.sheetnames)
        for start in range(0, max(len(frame), 1), rows_per_sheet):
            sheet, part = self.add_sheet(name), frame.iloc[start : start + rows_per_sheet]
            self._write_header(sheet, columns, len(part))
            for row, values in enumerate(part.itertuples(index=False, name=None), sheet.top + 1):
                if wrapped:
                    sheet.fit_row_height(row, *((str(values[index]), MAX_COLUMN_WIDTH) for index in wrapped))
                for index, value in enumerate(values):
                    sheet.write_cell(row, index, value, styles[index])
                if row % 1000 == 0:
                    progress(min((start + row) / len(frame), 1))
        return list(self.file.sheetnames)[first]

    def _write_header(self, sheet: SheetWriter, columns: list[ColumnLayout], rows: int) -> None:
        for index, column in enumerate(columns):
            sheet.page.set_column(index, index, column.width)
            alignment = {"align": "right", "indent": 2} if column.numeric else {}
            sheet.write_cell(sheet.top, index, column.heading, self.get_format(**HEADER_STYLE, **alignment))
        sheet.page.freeze_panes(sheet.top + 1, 0)
        sheet.page.repeat_rows(0, sheet.top)
        if columns:
            sheet.page.autofilter(sheet.top, 0, sheet.top + rows, len(columns) - 1)

    def _write_long_texts(self) -> None:
        size = MAX_CELL_LENGTH // 2
        parts = [
            (number, start // size + 1, text[start : start + size])
            for text, number in self.long_texts.items()
            for start in range(0, len(text), size)
        ]
        if parts:
            self.write_table("Long texts", pd.DataFrame(parts, columns=["text", "part", "content"]))


@contextmanager
def create_workbook(target: Path | BinaryIO, banner: str = "") -> Iterator[WorkbookWriter]:
    """Yield an empty workbook, and save it unless the block raises. `banner` is the first row of each sheet."""
    with TemporaryDirectory(prefix="tellwhy-") as temporary_directory:
        options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
        book = WorkbookWriter(Workbook(target, options), banner)
        yield book
        book._write_long_texts()
        try:
            book.file.close()
        except FileCreateError as error:
            raise OSError(str(error)) from error
