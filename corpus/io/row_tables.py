"""Find the header of a delimited file or a workbook, and stream the rows below it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.io.column_roles import ReadOptions, Roles, is_column_number, name_columns, normalize_column_name
from corpus.io.csv_escaping import unescape_cell
from corpus.io.table_readers import WORKBOOK_FORMAT, NumberedRow, SheetReader
from corpus.io.values import NUMBER_PATTERN

MAX_ERRORS = 1000
MAX_HEADER_LENGTH = 500
MAX_RECURRENCE_ROWS = 10_000  # Searched for a cell of the first row.
CATEGORICAL_ROLES = ("label", "prediction", "guess", "condition", "annotator")


class Table:
    """The columns and rows of a file. The header is the early row that names the most `roles`."""

    unit = "row"

    def __init__(self, name: str, sheets: Iterable[SheetReader], roles: Roles, options: ReadOptions) -> None:
        self.name, self.roles, self.stated_columns = name, roles, options.columns
        self.is_header_stated = options.header is not None
        self._roles_by_name = {alias: role for role, aliases in roles.items() for alias in aliases}
        self._roles_by_name |= {role: role for role in roles}
        for role, reference in options.columns.items():
            if reference and not is_column_number(reference):
                self._roles_by_name[normalize_column_name(reference)] = role
        sheets = [sheet for sheet in sheets if sheet.head]
        if not sheets:
            raise BadInput("the file is empty.", code="empty_file", location=Location(name))
        self.sheet = max(sheets, key=self._score_sheet)
        self.format, self.estimated_size = self.sheet.format, self.sheet.estimated_row_count
        self.header_row, self.header = self._find_header(self.sheet)
        if self.format == WORKBOOK_FORMAT and sum(self._find_header(sheet)[1] == self.header for sheet in sheets) > 1:
            message = "the workbook has several tabs with the same columns. Save each as a separate file."
            raise BadInput(message, code="ambiguous_worksheet", location=Location(name))
        self.header_location = Location(name, "row", self.header_row)
        self.has_header = not self._is_header_data() if options.header is None else options.header
        # Without a header, `header` is the first data row, which identifies the columns in messages.
        self.last_header_row = self._find_last_header_row() if self.has_header else 0

    @cached_property
    def columns(self) -> list[str]:
        try:
            if self.has_header:
                self._require_certain_header()
                return name_columns(self.header, self.roles, self.stated_columns)
            return name_columns([""] * len(self.header), self.roles, self.stated_columns)
        except BadInput as error:
            raise BadInput(*error.locate_errors(self.header_location)) from None

    def get_location(self, row_number: int) -> Location:
        return Location(self.name, "row", row_number)

    def sample_column(self, index: int) -> list[str]:
        """Return the column's cells in the first rows below the header."""
        return [cells[index] for number, cells in self.sheet.head if number > self.last_header_row and cells[index:]]

    def iter_records(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's non-blank cells by column name."""
        for row_number, cells in self.iter_rows():
            values = map(unescape_cell, cells)
            yield row_number, {name: value for name, value in zip(self.columns, values, strict=True) if value}

    def iter_rows(self) -> Iterator[NumberedRow]:
        """Yield the rows below the header, with one raw cell per column. Overlong rows raise `BadInput` at the end."""
        column_count = len(self.columns)
        repeated_header = self.header if self.has_header else None  # As in concatenated files.
        errors = []
        for row_number, cells in self.sheet.iter_rows():
            if row_number <= self.last_header_row or cells == repeated_header:
                continue
            if len(cells) == column_count:
                yield row_number, cells
            elif self.format == WORKBOOK_FORMAT or not any(map(str.strip, cells[column_count:])):
                yield row_number, (cells + [""] * column_count)[:column_count]
            else:
                message = (
                    f"there are {len(cells)} cells for {column_count} columns. "
                    "Put quotes around a cell that contains the delimiter."
                )
                params = {"cell_count": len(cells), "column_count": column_count}
                errors.append(ErrorDetail(message, "too_many_cells", self.get_location(row_number), params))
                if len(errors) == MAX_ERRORS:
                    break
        if errors:
            raise BadInput(*errors)

    def count_roles(self, cells: list[str]) -> int:
        names = (normalize_column_name(cell) for cell in cells if len(cell) < MAX_HEADER_LENGTH)
        return len({self._roles_by_name[name] for name in names if name in self._roles_by_name})

    def _find_header(self, sheet: SheetReader) -> NumberedRow:
        filled_counts = {number: sum(bool(cell.strip()) for cell in cells) for number, cells in sheet.head}
        title_threshold = max(filled_counts.values()) * 2 / 3  # A title above the header fills fewer cells.
        wide_rows = {number for number, count in filled_counts.items() if count > title_threshold}
        best_row = max(sheet.head, key=lambda row: (self.count_roles(row[1]), row[0] in wide_rows))
        first_wide_row = next(row for row in sheet.head if row[0] in wide_rows)
        # A single known name in a later row is more likely a value than a header.
        if self.count_roles(best_row[1]) < 2 and first_wide_row[0] < best_row[0]:
            return first_wide_row
        return best_row

    def _score_sheet(self, sheet: SheetReader) -> tuple[int, float]:
        """Rank by the number of roles, then delimited parses by their regularity."""
        _, header = self._find_header(sheet)
        regularity = sheet.regularity if sheet.format != WORKBOOK_FORMAT and len(header) > 1 else 0.0
        return self.count_roles(header), regularity

    def _find_last_header_row(self) -> int:
        """Qualtrics writes the questions' texts below the header and, in CSV files, their import ids below those."""
        last_row = self.header_row
        for number, cells in [row for row in self.sheet.head if row[0] > self.header_row][:2]:
            has_question_texts = ("ResponseId", "Response ID") in zip(self.header, cells, strict=False)
            if has_question_texts or any(cell.startswith('{"ImportId"') for cell in cells):
                last_row = number
        return last_row

    def _get_numbered_class_columns(self) -> list[int]:
        references = (self.stated_columns.get(role, "") for role in CATEGORICAL_ROLES)
        return [int(reference) - 1 for reference in references if is_column_number(reference)]

    def _is_header_data(self) -> bool:
        """Whether the presumed header is a data row: a class in it is a number, or recurs in its column."""
        indices = [index for index in self._get_numbered_class_columns() if 0 <= index < len(self.header)]
        if not self.roles or (self.count_roles(self.header) and not indices):
            return False
        if [cell for cell in self.header if cell] == [str(index) for index in range(sum(map(bool, self.header)))]:
            return False  # pandas numbers unnamed columns.
        first_cells = {(index, self.header[index].strip().casefold()) for index in indices or range(len(self.header))}
        if any(NUMBER_PATTERN.fullmatch(cell) for _, cell in first_cells):
            return True
        with suppress(BadInput):  # `iter_rows` reports it.
            for _, cells in islice(self.sheet.iter_rows(), MAX_RECURRENCE_ROWS):
                later_cells = {(index, cell.strip().casefold()) for index, cell in enumerate(cells) if cell.strip()}
                if cells != self.header and first_cells & later_cells:
                    return True
        return False

    def _require_certain_header(self) -> None:
        has_numbers = any(map(is_column_number, self.stated_columns.values()))
        has_evidence = self.count_roles(self.header) or self._get_numbered_class_columns()
        if has_numbers and not has_evidence and not self.is_header_stated:
            message = "this row may be a header or data. Add --header or --no-header, or set `header` in the meta file."
            raise BadInput(message, code="ambiguous_header_row")
