"""Open a file as a table or records, read it into a DataFrame, and write CSV that reads back unchanged."""

import codecs
import json
import math
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.io import json_readers
from corpus.io.atomic_files import replace_file_atomically
from corpus.io.column_roles import DEFAULT_OPTIONS, ReadOptions, Roles, build_column_error, build_roles, name_columns
from corpus.io.csv_escaping import escape_cell, unescape_cell
from corpus.io.record_files import RecordFile, open_parquet
from corpus.io.row_tables import Table
from corpus.io.table_readers import open_delimited_sheets, open_worksheets
from corpus.io.text_files import TextFile, open_decompressed
from corpus.io.values import NULL_VALUES, NUMBER_PATTERN, replace_nul

if TYPE_CHECKING:
    import pandas as pd

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Zip (xlsx, ods) and OLE (xls).
PARQUET_MAGIC = b"PAR1"
PICKLE_MAGIC = re.compile(rb"\x80[\x02-\x05]")
THOUSANDS_PATTERN = re.compile(r"-?[1-9]\d{0,2},\d{3}")

type DataFile = Table | RecordFile


def open_data_file(path: Path, roles: Roles, options: ReadOptions = DEFAULT_OPTIONS) -> DataFile:
    """Detect the format from the content. Errors in the columns' roles are raised on first access to `columns`."""
    with open_decompressed(path) as stream:
        magic = stream.read(4)
    if magic in WORKBOOK_MAGIC:
        return Table(path.name, open_worksheets(path), roles, options)
    if magic == PARQUET_MAGIC:
        return open_parquet(path, roles, options.columns)
    if PICKLE_MAGIC.match(magic):
        message = "this is a pickle file, which can execute code when it is opened. Save it as Parquet, JSON or CSV."
        raise BadInput(message, code="unsupported_format", location=Location(path.name))
    text_file = TextFile(path, options.encoding)
    json_format = json_readers.detect_json_format(text_file)
    if json_format is None:
        return Table(path.name, open_delimited_sheets(text_file), roles, options)
    if json_format == json_readers.JSON_FORMAT:
        records = json_readers.iter_json_document(text_file)
        return RecordFile(Location(path.name, "record"), json_format, records, roles, options.columns)
    records = json_readers.iter_json_lines(text_file)
    file = RecordFile(Location(path.name, "line"), json_format, records, roles, options.columns)
    file.estimated_size = text_file.line_count
    return file


def require_columns(file: DataFile, required: Sequence[str]) -> None:
    errors = [
        build_column_error(f"there is no column {role!r}.", "missing_column", role, file.header, file.header_location)
        for role in required
        if role not in file.columns
    ]
    if errors:
        raise BadInput(*errors)


def read_table(
    path: Path | str, required: Sequence[str] = (), roles: Roles | None = None, options: ReadOptions = DEFAULT_OPTIONS
) -> pd.DataFrame:
    """Read all cells as stripped strings, indexed by row number. `roles` defaults to those in `required`.

    `attrs["name"]` is the file name, and `attrs["headers"]` maps each column name to its original header.
    """
    import pandas as pd  # noqa: PLC0415  # Datasets are read without pandas.

    file = open_data_file(Path(path), roles or build_roles(*required), options)
    require_columns(file, required)
    if isinstance(file, Table):
        unescape = cache(unescape_cell)
        rows = {row_number: list(map(unescape, cells)) for row_number, cells in file.iter_rows()}
        frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=file.columns, dtype=str)
        original_headers = list(map(unescape_cell, file.header))
    else:
        records = {number: _format_record(file, number, record) for number, record in file.iter_records()}
        frame = pd.DataFrame(list(records.values()), index=list(records), dtype=str).fillna("")
        original_headers = [*file.header, *frame.columns[len(file.header) :]]
        frame.columns = pd.Index(name_columns(list(frame.columns), {}))
    headers = dict(zip(frame.columns, original_headers, strict=True))
    blank_columns = [name for name, header in headers.items() if not header and frame[name].eq("").all()]
    frame = frame.drop(columns=[name for name in blank_columns if name not in file.roles])
    frame.attrs = {"name": file.name, "headers": headers}
    return frame


def _format_record(file: RecordFile, number: int, record: Any) -> dict[str, str]:
    try:
        return {key: _format_json_value(value) for key, value in json_readers.require_object(record).items()}
    except BadInput as error:
        raise BadInput(*error.locate_errors(Location(file.name, file.unit, number))) from None


def _format_json_value(value: Any) -> str:
    if value is None or value != value:  # NaN is the only value that differs from itself.
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return replace_nul(str(value)).strip()


def parse_number(cell: str) -> float:
    """Parse a finite number with a decimal point or comma. Returns NaN for `NULL_VALUES`."""
    cell = cell.strip().replace("−", "-")
    if NUMBER_PATTERN.fullmatch(cell):
        value = float(cell.replace(",", "."))
        if math.isfinite(value):
            return value
    if cell.lower() in NULL_VALUES:
        return math.nan
    raise BadInput(f"{cell[:40]!r} is not a number.", code="invalid_number", value=cell[:40])


def parse_float_column(frame: pd.DataFrame, column: str) -> pd.Series:
    """Convert a column of a `read_table` frame to floats, with NaN for missing values."""
    cells = frame[column].fillna("").astype(str)
    distinct_cells = cells.unique().tolist()
    has_decimal_points = any("." in cell for cell in distinct_cells)
    values: dict[str, float] = {}
    errors: dict[str, ErrorDetail] = {}
    for cell in distinct_cells:
        if has_decimal_points and THOUSANDS_PATTERN.fullmatch(cell):
            message = f"the comma in {cell!r} may be a decimal or a thousands separator. Write the number without it."
            errors[cell] = ErrorDetail(message, "ambiguous_number", params={"value": cell})
            continue
        try:
            values[cell] = parse_number(cell)
        except BadInput as error:
            errors[cell] = error.errors[0]
    if errors:
        source = frame.attrs.get("name", "The table")
        located_errors = [
            errors[cell].add_location(Location(source, "row", row_number, (f"column {column}",)))
            for row_number, cell in cells[cells.isin(list(errors))].items()
        ]
        raise BadInput(*located_errors)
    return cells.map(values).astype(float)


def _format_csv_cell(value: Any) -> str:
    if value is None:
        return ""
    text = str(value)
    if isinstance(value, int | float):
        return text
    if not NUMBER_PATTERN.fullmatch(text):
        text = escape_cell(text)
    if any(character in text for character in ',"\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text


def write_csv(frame: pd.DataFrame, target: Path | str | IO[bytes]) -> None:
    """Write UTF-8 with a byte order mark for Excel, and escape text that a spreadsheet would evaluate as a formula.

    Each distinct value is formatted once. The csv module rescans an item's text for every answer, and is several
    times slower.
    """
    if isinstance(target, Path | str):
        with replace_file_atomically(target) as temporary_path, temporary_path.open("wb") as file:
            write_csv(frame, file)
        return
    format_cell = lru_cache(None, typed=True)(_format_csv_cell)
    columns = [map(format_cell, [name, *cells.to_numpy(object, na_value=None)]) for name, cells in frame.items()]
    target.write(codecs.BOM_UTF8)
    target.writelines(f"{','.join(row)}\r\n".encode() for row in zip(*columns, strict=True))
