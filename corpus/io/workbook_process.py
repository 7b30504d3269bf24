"""Parse a workbook (xlsx, xls, ods) in a child process with memory and CPU limits.

A few kilobytes can describe a sheet of gigabytes, and calamine aborts its process if an allocation fails. The script
takes a path, and writes the non-blank rows of each visible worksheet to standard output with `marshal`.
"""

import marshal
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

BASE_MEMORY_BYTES = 256 * 2**20
MEMORY_PER_FILE_BYTE = 300
BASE_CPU_SECONDS = 5
FILE_BYTES_PER_CPU_SECOND = 100_000
INVALID_WORKBOOK_STATUS = 3
MAX_EXACT_INTEGER = 1e15  # Spreadsheets keep 15 digits.


def limit_resources(file_size: int) -> None:
    if sys.platform != "win32":
        import resource  # noqa: PLC0415  # Unavailable on Windows.

        limits = {
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_CPU: BASE_CPU_SECONDS + file_size // FILE_BYTES_PER_CPU_SECOND,
        }
        if sys.platform == "linux":  # macOS does not enforce it.
            limits[resource.RLIMIT_AS] = BASE_MEMORY_BYTES + MEMORY_PER_FILE_BYTE * file_size
        for kind, limit in limits.items():
            current_limit, _ = resource.getrlimit(kind)
            if current_limit == resource.RLIM_INFINITY or limit < current_limit:
                resource.setrlimit(kind, (limit, limit))


def format_cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < MAX_EXACT_INTEGER else f"{value:.15G}"
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return value.value if isinstance(value, CellError) else str(value)


def read_rows(sheet: CalamineSheet) -> list[tuple[int, list[str]]]:
    if sheet.start is None:
        return []
    left_padding = [""] * sheet.start[1]
    rows = []
    value_rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for row_number, values in enumerate(value_rows, 1):
        if values.count("") < len(values):
            cells = [sys.intern(format_cell(value)) for value in values]  # An item's text repeats in every answer.
            while cells and not cells[-1]:
                cells.pop()
            if any(map(str.strip, cells)):
                rows.append((row_number, left_padding + cells))
    return rows


def main(path: Path) -> None:
    limit_resources(path.stat().st_size)
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)  # Detects the format from the content.
        sheets = [
            read_rows(workbook.get_sheet_by_name(sheet.name, load_merged_cells=False))
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
    except CalamineError as error:
        sys.stderr.write(str(error))
        sys.exit(INVALID_WORKBOOK_STATUS)
    sys.stdout.buffer.write(marshal.dumps(sheets))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
