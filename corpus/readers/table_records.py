"""Convert a table with one row per instance, or one row per token, to records in the dataset format."""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import orjson

from corpus.class_labels import get_class_key
from corpus.exceptions import BadInput, Location
from corpus.io.csv_escaping import unescape_cell
from corpus.io.json_readers import NumberedRecords
from corpus.io.row_tables import Table
from corpus.io.table_readers import NumberedRow
from corpus.io.tables import parse_number, require_columns
from corpus.io.values import NUMBER_PATTERN, strip_decimal_suffix
from corpus.readers.record_fields import CLASS_KEYS, MAX_TOKENS, RECORD_KEYS, Record

# The first of these that a table has orders an instance's rows.
POSITION_COLUMNS = ("position", "token_position", "word_position", "token_index", "word_index", "token_idx", "word_idx")
# These do so only if they hold different integers. They may also be the instance's number, or a part of speech.
AMBIGUOUS_POSITION_COLUMNS = ("token_pos", "word_pos", "pos", "index")
PANDAS_INDEX_COLUMN = "column_1"  # The name that `Table` gives to a first column without a header.
QUOTED_STRING = re.compile(r"""('[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*")""")
QUOTED_LIST_START = re.compile(r"""\[\s*["'\]]|\(["']|[\[(]np\.str_\(""")
MIN_SUSPICIOUS_ROWS = 5  # This many consecutive single-token instances indicate a wrong `id` column.


def has_row_per_token(table: Table) -> bool:
    """Whether most of the first non-blank `scores` cells hold a single number."""
    cells = [cell.strip() for cell in table.sample_column(table.columns.index("scores")) if cell.strip()]
    number_count = sum(1 for cell in cells if NUMBER_PATTERN.fullmatch(cell))
    return 2 * number_count > len(cells)


def check_id_column(table: Table) -> None:
    """In a table with one row per token, `id` must identify the instance and not the token."""
    require_columns(table, ["id"])
    ids = table.sample_column(table.columns.index("id"))
    if len(set(ids)) == len(ids) >= MIN_SUSPICIOUS_ROWS:
        header = table.header[table.columns.index("id")]
        raise BadInput(
            f"each row has one score and a different `{header}`, so each text would be one token. "
            "Choose the column that all the tokens of a text share, with `--column id=NAME_OR_NUMBER`.",
            code="id_per_token",
            location=Location(table.name),
            column=header,
        )


def iter_instance_rows(table: Table) -> NumberedRecords:
    for row_number, cells in table.iter_records():
        record: Record = cells
        record.pop(PANDAS_INDEX_COLUMN, None)
        try:
            if "scores" in record:
                record["scores"] = parse_score_list(record["scores"])
            if "tokens" in record:
                record["tokens"] = parse_token_list(record["tokens"], record.get("scores"))
            yield row_number, record
        except BadInput as error:
            yield row_number, error


def parse_token_list(cell: str, scores: Any) -> list[Any]:
    """Parse a JSON, Python or NumPy list or tuple of strings, or whitespace-separated tokens."""
    if not QUOTED_LIST_START.match(cell) or not cell.endswith(("]", ")")):
        is_bracketed = cell[0] + cell[-1] in ("[]", "()") and not cell[1].isspace()
        entries = cell[1:-1].split(", ")
        is_unquoted_list = is_bracketed and isinstance(scores, list) and len(entries) == len(scores) > 1
        return entries if is_unquoted_list else re.split(r"[ \t\r\n]+", cell)
    with suppress(ValueError):
        return orjson.loads(cell)
    parts = QUOTED_STRING.split(cell[1:-1])
    separators, literals = parts[::2], parts[1::2]
    if not "".join(separators).replace("np.str_(", "").strip("), \r\n"):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(literal) if "\\" in literal else literal[1:-1] for literal in literals]
    raise BadInput("`tokens` starts as a list, but is not a complete list of quoted strings.", code="invalid_tokens")


def parse_score_list(cell: str) -> Any:
    """Parse numbers with or without brackets, or a JSON object of attribution sets.

    Commas are decimal commas if the numbers have another separator.
    """
    if cell[0] in "[{":
        with suppress(ValueError):
            return orjson.loads(cell)
    if cell[0] in "[(" or cell[0].isalpha():
        cell = re.sub(r"(?:np\.float\d+|tensor|array)\(|[\[\]()]", " ", cell)
    parts = cell.replace(";", " ").replace("|", " ").replace(", ", " ").replace(",\n", " ").split()
    if len(parts) == 1 and ("." in cell or cell.count(",") > 1):
        parts = parts[0].split(",")
    try:
        return list(map(float, parts))
    except ValueError:
        return parts  # `pack_scores` parses or rejects each string.


def iter_token_rows(table: Table) -> NumberedRecords:
    """Yield one record per group of rows, numbered by the group's first row."""
    for rows in group_rows_by_id(table):
        first_row_number, _ = rows[0]
        try:
            yield first_row_number, merge_token_rows(table, rows)
        except BadInput as error:
            yield first_row_number, error


def group_rows_by_id(table: Table) -> Iterator[list[NumberedRow]]:
    """Group consecutive rows by `id`. A blank id, as below a merged cell, continues the group."""
    id_index = table.columns.index("id")
    current_id = ""
    rows: list[NumberedRow] = []
    for row in table.iter_rows():
        id_cell = row[1][id_index]
        if id_cell != current_id:  # Most cells equal the current id, and need no normalization.
            row_id = strip_decimal_suffix(id_cell.strip())
            if row_id and row_id != current_id:
                if rows:
                    yield rows
                current_id, rows = row_id, []
        if len(rows) <= MAX_TOKENS:  # One row over the limit is enough for the record to be rejected.
            rows.append(row)
    if rows:
        yield rows


def merge_token_rows(table: Table, rows: list[NumberedRow]) -> Record:
    """Build the record of one instance. Further columns are kept if they are constant within it."""
    _check_no_total_row(table, rows)
    position_column = _find_position_column(table, rows)
    if position_column:
        rows = _sort_by_position(table, rows, position_column)
    cells_by_column = dict(zip(table.columns, zip(*(cells for _, cells in rows), strict=True), strict=True))
    # Whitespace in a token is significant, so unescaped tokens are not stripped.
    tokens = [unescape_cell(cell) if cell[:1] == "'" else cell for cell in cells_by_column["tokens"]]
    record: Record = {"tokens": tokens, "scores": _parse_column(table, rows, "scores")}
    for name, cells in cells_by_column.items():
        if name in ("tokens", "scores", PANDAS_INDEX_COLUMN, position_column):
            continue
        values = set(map(unescape_cell, set(cells))) - {""}
        get_key = get_class_key if name in CLASS_KEYS else str.casefold
        if len({get_key(strip_decimal_suffix(value)) for value in values}) == 1:
            record[name] = unescape_cell(next(filter(str.strip, cells)))
        elif values and name in RECORD_KEYS:
            raise BadInput(f"the rows of this instance differ in `{name}`.", code="inconsistent_rows", column=name)
        elif has_repeated_tokens(tokens, cells, len(values)):
            raise BadInput(
                f"this instance's tokens occur once for each `{name}`. Keep the rows of one explanation, or remove "
                "that column if the text does repeat itself. Several attribution sets need a row for each instance.",
                code="repeated_tokens",
                column=name,
            )
    return record


def _find_position_column(table: Table, rows: list[NumberedRow]) -> str | None:
    for name in POSITION_COLUMNS:
        if name in table.columns:
            return name
    for name in AMBIGUOUS_POSITION_COLUMNS:
        if name in table.columns:
            index = table.columns.index(name)
            values = {strip_decimal_suffix(cells[index].strip()) for _, cells in rows}
            if all(map(str.isdecimal, values)) and (len(values) == len(rows) or name == "index") and len(values) > 1:
                return name
    return None


def _check_no_total_row(table: Table, rows: list[NumberedRow]) -> None:
    """A blank id continues an instance, but below rows that repeat their id, a token "Total" is a sum."""
    id_index, token_index = table.columns.index("id"), table.columns.index("tokens")
    row_number, cells = rows[-1]
    is_labelled_total = cells[token_index].strip(": ").lower() in ("total", "sum") and not cells[id_index].strip()
    if is_labelled_total and len(rows) > 2 and rows[-2][1][id_index].strip():
        message = "this row may be a sum of the scores. Delete it or, if it is a token, fill in its id."
        raise BadInput(message, code="ambiguous_summary_row", location=table.get_location(row_number))


def _sort_by_position(table: Table, rows: list[NumberedRow], column: str) -> list[NumberedRow]:
    positions = _parse_column(table, rows, column)
    if len(set(positions)) < len(rows):
        raise BadInput(f"two tokens of this instance have the same {column}.", code="duplicate_position", column=column)
    return [row for _, row in sorted(zip(positions, rows, strict=True))]


def _parse_column(table: Table, rows: list[NumberedRow], column: str) -> list[float]:
    """Parse a column in which every cell must be a finite number."""
    index = table.columns.index(column)
    with suppress(ValueError):  # The fast path, for well-formed cells.
        values = [float(cells[index].replace(",", ".")) for _, cells in rows]
        if math.isfinite(sum(values)):
            return values
    values = []
    for row_number, cells in rows:
        location = Location(table.name, "row", row_number, (f"column {column}",))
        try:
            value = parse_number(unescape_cell(cells[index]))
        except BadInput as error:
            raise BadInput(*error.locate_errors(location)) from None
        if math.isnan(value):
            raise BadInput("the number is missing.", code="missing_number", location=location)
        values.append(value)
    return values


def has_repeated_tokens(tokens: list[str], cells: Sequence[str], value_count: int) -> bool:
    """Whether each of the `value_count` values in `cells` has the same tokens, as two methods or classes would."""
    if not 1 < value_count < len(tokens) or len(tokens) % value_count:
        return False
    tokens_by_value = defaultdict(list)
    for cell, token in zip(cells, tokens, strict=True):
        tokens_by_value[cell].append(token)
    return len(set(map(tuple, tokens_by_value.values()))) == 1 and len(set(tokens)) > 1
