"""Stream the rows of a CSV file, a TSV file or a workbook as strings."""

import csv
import io
import marshal
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from corpus.exceptions import BadInput, Location
from corpus.io.text_files import MAX_LINE_LENGTH, TextFile, iter_lines
from corpus.io.values import replace_nul

HEAD_ROW_COUNT = 50
HEAD_CHARACTER_COUNT = 2**19
DELIMITERS = "\t;,|"
WORKBOOK_FORMAT = "Excel"
DOS_END_OF_FILE = "\x1a"

NumberedRow = tuple[int, list[str]]  # The row number that a spreadsheet shows, and the cells.

csv.field_size_limit(MAX_LINE_LENGTH)


@dataclass
class SheetReader:
    """One candidate parse of a file: a worksheet of a workbook, or text split at one delimiter."""

    format: str  # CSV, TSV or `WORKBOOK_FORMAT`.
    head: list[NumberedRow]  # The first non-blank rows.
    iter_rows: Callable[[], Iterator[NumberedRow]]
    estimated_row_count: int

    @property
    def regularity(self) -> float:
        """The fraction of `head` that has the most common cell count, or 0 if that count is 1."""
        ((cell_count, row_count),) = Counter(len(cells) for _, cells in self.head).most_common(1)
        return row_count / len(self.head) if cell_count > 1 else 0.0


def skip_blank_rows(rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    return (row for row in rows if any(map(str.strip, row[1])))


def open_delimited_sheets(file: TextFile) -> Iterator[SheetReader]:
    """Yield one reader for each of `DELIMITERS`."""
    with file.open(newline="") as stream:
        prefix = stream.read(HEAD_CHARACTER_COUNT)
    lines = list(islice(io.StringIO(prefix, newline=""), 20 * HEAD_ROW_COUNT))
    for delimiter in DELIMITERS:
        # A space after a delimiter is padding only if the header has one too. Otherwise it may belong to a token.
        header_line = next((line for line in lines if delimiter in line), "")
        is_padded = f"{delimiter} " in header_line
        head: list[NumberedRow] = []
        with suppress(csv.Error):  # Keep the rows before the error.
            rows = parse_delimited_lines(lines, delimiter, is_padded, strict=False)
            head.extend(islice(skip_blank_rows(enumerate(rows, 1)), HEAD_ROW_COUNT))
        iter_rows = partial(iter_delimited_rows, file, delimiter, is_padded)
        yield SheetReader("TSV" if delimiter == "\t" else "CSV", head, iter_rows, file.line_count)


def iter_delimited_rows(file: TextFile, delimiter: str, is_padded: bool) -> Iterator[NumberedRow]:
    row_number = 0
    with file.open(newline="") as stream:
        lines = (replace_nul(line) for line in iter_lines(stream, file.path.name) if line != DOS_END_OF_FILE)
        if is_padded:  # The csv module rejects spaces after a closing quote.
            lines = (re.sub(rf'" +(?=[{delimiter}\r\n])', '"', line) for line in lines)
        try:
            for row_number, cells in enumerate(parse_delimited_lines(lines, delimiter, is_padded, strict=True), 1):
                if any(map(str.strip, cells)):
                    yield row_number, cells
        except csv.Error as error:
            raise BadInput(
                f"a cell's quotation marks do not pair up ({error}). "
                "Put the whole cell in quotes, and double each quote inside it.",
                code="unbalanced_quotes",
                location=Location(file.path.name, "row", row_number + 1),
            ) from None


def parse_delimited_lines(lines: Iterable[str], delimiter: str, is_padded: bool, strict: bool) -> Iterator[list[str]]:
    if delimiter == "\t":
        return parse_tsv_lines(lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=strict)


def parse_tsv_lines(source: Iterable[str]) -> Iterator[list[str]]:
    """Parse quoted TSV, which spreadsheets write, and unquoted TSV, in which a quote is an ordinary character."""
    lines = iter(source)
    lookahead = ""
    expected_tab_count = 0  # That of the last row with several cells.
    while line := lookahead or next(lines, ""):
        lookahead = ""
        cells = line.rstrip("\r\n").split("\t")
        if '"' in line:
            tab_count = len(cells) - 1
            try:
                quoted_cells = _parse_quoted_tsv_row([line])
                # The quotes are literal if only the unquoted parse gives the expected number of cells.
                if not len(quoted_cells) <= expected_tab_count == tab_count:
                    cells = quoted_cells
            except csv.Error as error:
                # An unclosed quote is literal, or starts a multi-line cell. csv.Error has no code for this case.
                if "end of data" in str(error) and (next_line := next(lines, "")):
                    matches_next_row = 0 < tab_count == next_line.count("\t")
                    matches_previous_row = 0 < tab_count == expected_tab_count and not cells[-1].startswith('"')
                    if matches_next_row or matches_previous_row:
                        lookahead = next_line
                    else:
                        cells = _parse_quoted_tsv_row(chain([line, next_line], lines))
        if len(cells) > 1:
            expected_tab_count = len(cells) - 1
        yield cells


def _parse_quoted_tsv_row(lines: Iterable[str]) -> list[str]:
    return next(csv.reader(lines, delimiter="\t", strict=True))


def open_worksheets(path: Path) -> Iterator[SheetReader]:
    """Yield one reader for each visible worksheet."""
    from corpus.io import workbook_process  # noqa: PLC0415  # Loads calamine.

    command = [sys.executable, "-P", workbook_process.__file__, str(path)]
    result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    if result.returncode == workbook_process.INVALID_WORKBOOK_STATUS:
        raise BadInput(
            f"this workbook cannot be read ({result.stderr.decode(errors='replace')[:200]}). "
            "Save the table again, without a password, as .xlsx or CSV.",
            code="invalid_workbook",
            location=Location(path.name),
        )
    if result.returncode:
        raise BadInput(
            "this workbook is corrupt, or needs far more memory or time than its size justifies, as when a cell is far "
            "from the others. Copy the table to a new workbook, or save it as CSV.",
            code="workbook_too_large",
            location=Location(path.name),
        )
    for rows in marshal.loads(result.stdout):
        if rows:
            yield SheetReader(WORKBOOK_FORMAT, rows[:HEAD_ROW_COUNT], partial(iter, rows), rows[-1][0])
