"""Stream the records of a JSON or JSON lines file."""

import json
import re
from collections.abc import Iterator
from typing import Any

import orjson

from corpus.exceptions import BadInput, Location
from corpus.io.text_files import BLOCK_SIZE, MAX_LINE_LENGTH, TextFile, iter_lines

MAX_INSTANCES = 2_000_000
RECORD_SEPARATOR = re.compile(r"[\s,\[\]\x1a]*")
JSON_FORMAT = "JSON"
JSON_LINES_FORMAT = "JSON lines"

# Pairs of a line, row or record number and a record. A record that cannot be parsed is replaced by its BadInput.
NumberedRecords = Iterator[tuple[int, Any]]


def build_instance_limit_error(file_name: str) -> BadInput:
    return BadInput(
        f"there are more lines or instances than the limit of {MAX_INSTANCES:,}. Split the file, or take a sample.",
        code="too_many_instances",
        location=Location(file_name),
        limit=MAX_INSTANCES,
    )


def require_object(record: Any) -> dict[str, Any]:
    """Return an entry of `NumberedRecords` if it is a record, and raise it if it is a parse error."""
    if isinstance(record, dict):
        return record
    if isinstance(record, BadInput):
        raise record
    raise BadInput("this is not a JSON object.", code="not_an_object")


def parse_json(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return _parse_nonstandard_json(text)


def _parse_nonstandard_json(text: str) -> Any:
    """Accept the NaN and lone surrogates that Python's json module writes. Surrogates become question marks."""
    try:
        value = json.loads(text.strip("\ufeff"))
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except json.JSONDecodeError:
        raise
    except RecursionError, ValueError:
        raise json.JSONDecodeError("Too deeply nested, or too long a number", text, 0) from None


def detect_json_format(file: TextFile) -> str | None:
    """Return `JSON_FORMAT`, `JSON_LINES_FORMAT`, or None if the file is neither."""
    with file.open() as stream:
        prefix = stream.read(BLOCK_SIZE).lstrip()
    first_line, _, later_lines = prefix.partition("\n")
    starts_with_object = prefix.startswith("{")
    is_array = re.match(r"\[\s*[{\]]", prefix)
    is_single_object = starts_with_object and not later_lines.lstrip().startswith("{")
    is_indented = first_line.strip() == "{"
    if is_array or is_indented or (is_single_object and ".jsonl" not in file.path.name):
        return JSON_FORMAT
    if starts_with_object or ".json" in file.path.suffix:
        return JSON_LINES_FORMAT
    return None


def iter_json_lines(file: TextFile) -> NumberedRecords:
    if file.line_count > MAX_INSTANCES:
        raise build_instance_limit_error(file.path.name)
    with file.open() as stream:
        for line_number, line in enumerate(iter_lines(stream, file.path.name), 1):
            try:
                yield line_number, parse_json(line)
            except json.JSONDecodeError as error:
                if line.strip().strip("\x1a\ufeff"):  # Blank lines are skipped.
                    message = f"this is not valid JSON ({error.msg}, at character {error.pos + 1})."
                    yield line_number, BadInput(message, code="invalid_json")


def iter_json_document(file: TextFile) -> NumberedRecords:
    """Incrementally parse an array of records, or concatenated records with any whitespace between them."""
    decoder = json.JSONDecoder()
    buffer = ""
    offset = 0  # In `buffer`.
    line_number = 1  # Of the start of `buffer`.
    record_count = 0
    array_depth = 0
    with file.open() as stream:
        while True:
            separator = RECORD_SEPARATOR.match(buffer, offset)[0]  # type: ignore[index]
            offset += len(separator)
            array_depth += separator.count("[") - separator.count("]")
            try:
                value, end = decoder.raw_decode(buffer, offset)
                if buffer.find("\\ud", offset, end) >= 0:  # It may contain a lone surrogate.
                    value = parse_json(buffer[offset:end])
            except (ValueError, RecursionError) as error:
                unparsed_length = len(buffer) - offset
                if unparsed_length < MAX_LINE_LENGTH and (block := stream.read(max(BLOCK_SIZE, unparsed_length))):
                    line_number += buffer.count("\n", 0, offset)
                    buffer, offset = buffer[offset:] + block, 0
                    continue
                if unparsed_length == 0 and array_depth == 0:
                    return
                line_number += buffer.count("\n", 0, getattr(error, "pos", offset))
                location = Location(file.path.name, "line", line_number)
                raise _build_syntax_error(error, unparsed_length, location) from None
            offset = end
            for record in [value] if array_depth else unwrap_records(value):
                record_count += 1
                yield record_count, record


def _build_syntax_error(error: Exception, unparsed_length: int, location: Location) -> BadInput:
    reason = "it ends too early" if unparsed_length == 0 else getattr(error, "msg", "too deeply nested")
    if unparsed_length >= MAX_LINE_LENGTH:
        reason += f", or one object is longer than the limit of {MAX_LINE_LENGTH:,} characters"
    return BadInput(f"this is not valid JSON ({reason}).", code="invalid_json", location=location, reason=reason)


def unwrap_records(value: Any) -> list[Any]:
    """Return the records of a wrapper object such as `{"data": [records]}` or of columns, or else `[value]`."""
    if _is_column_oriented(value):
        row_keys = next(iter(value.values()))
        return [{name: column[row_key] for name, column in value.items()} for row_key in row_keys]
    if isinstance(value, dict) and not value.keys() & {"tokens", "text", "input_ids"}:
        record_lists = [child for child in value.values() if _is_record_list(child)]
        if len(record_lists) == 1:
            return record_lists[0]
    return [value]


def _is_column_oriented(value: Any) -> bool:
    """Whether `value` is `{column: {row number: cell}}`, which pandas' `to_json` writes by default."""
    if not (isinstance(value, dict) and value and all(isinstance(column, dict) for column in value.values())):
        return False
    row_keys = next(iter(value.values())).keys()
    return all(map(str.isdecimal, row_keys)) and all(column.keys() == row_keys for column in value.values())


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], dict)
