"""Compare exports with recorded ones.

A later release may add columns, keys, sheets and rows, reword sentences, and recalibrate the intervals.
"""

import csv
import io
import json
import math
import re
import zipfile
from pathlib import PurePath

import openpyxl

NUMBER = re.compile(r"-?\d*\.?\d+")
INTERVAL_COLUMNS = {"low", "high", "below", "above"}
INTERVAL_TEXT = re.compile(r"(\$-\$|−)?[\d.]+ to (\$-\$|−)?[\d.]+")


def is_sentence(value):
    return isinstance(value, str) and len(value.split()) >= 5


def contains_value(actual, expected):
    """Whether `actual` has every key of a dict, every element of a list in order, or an equal scalar."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            key in actual and contains_value(actual[key], value) for key, value in expected.items()
        )
    if isinstance(expected, list):
        return isinstance(actual, list) and not find_missing(actual, expected)
    if isinstance(expected, float) and isinstance(actual, int | float):
        return math.isclose(actual, expected, rel_tol=1e-6, abs_tol=1e-9)
    return isinstance(actual, str) if is_sentence(expected) else actual == expected


def find_missing(actual, expected):
    """The first element of `expected` that breaks its being a subsequence of `actual`, as a list; else []."""
    remaining = iter(actual)
    for element in expected:
        if not is_sentence(element) and not any(contains_value(candidate, element) for candidate in remaining):
            return [element]
    return []


def assert_json_preserved(actual, expected, path):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path} lacks the key {key!r}"
            assert_json_preserved(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert not (missing := find_missing(actual, expected)), f"{path} lacks {missing}"
    else:
        assert contains_value(actual, expected), f"{path} is {actual!r}, expected {expected!r}"


def remove_intervals(value):
    if isinstance(value, list):
        return [remove_intervals(element) for element in value]
    if not isinstance(value, dict):
        return value
    return {key: remove_intervals(element) for key, element in value.items() if key not in INTERVAL_COLUMNS}


def read_csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def read_sheets(content):
    """The rows of each sheet, without empty cells, sentences and the intervals."""
    sheets = {}
    for sheet in openpyxl.load_workbook(io.BytesIO(content)):
        sheets[sheet.title], interval_indices = [], set()
        column_count = 2 if sheet.title == "Columns" else None  # Its third column is wording.
        for row in sheet.iter_rows(max_col=column_count, values_only=True):
            if "condition" in row or "measure" in row:  # A header.
                interval_indices = {index for index, cell in enumerate(row) if cell in INTERVAL_COLUMNS}
            cells = [cell for index, cell in enumerate(row) if index not in interval_indices]
            if cells := [cell for cell in cells if cell is not None and not is_sentence(cell)]:
                sheets[sheet.title].append(cells)
    return sheets


def read_latex_rows(content):
    lines = [INTERVAL_TEXT.sub("", line) for line in content.decode().splitlines() if " & " in line]
    return [[cell.strip() for cell in line.removesuffix("\\\\").split(" & ")] for line in lines]


def read_html_rows(html):
    """The numbers in each table row that has any, without intervals."""
    html = INTERVAL_TEXT.sub("", html)
    rows = (NUMBER.findall(re.sub(r"<[^>]+>", " ", row)) for row in re.findall(r"(?s)<tr.*?</tr>", html))
    return [row for row in rows if row]


def assert_export_preserved(actual, expected, name):
    """`actual` and `expected` are the bytes of an export, whose format is the suffix of `name`."""
    match PurePath(name).suffix:
        case ".csv":
            actual_rows = iter(read_csv_rows(actual))
            for row in read_csv_rows(expected):
                assert any(row.items() <= candidate.items() for candidate in actual_rows), f"{name} lacks {row}"
        case ".json":
            assert_json_preserved(json.loads(actual), remove_intervals(json.loads(expected)), name)
        case ".xlsx":
            assert_json_preserved(read_sheets(actual), read_sheets(expected), name)
        case ".tex":
            assert_json_preserved(read_latex_rows(actual), read_latex_rows(expected), name)
        case ".zip":
            with zipfile.ZipFile(io.BytesIO(actual)) as current, zipfile.ZipFile(io.BytesIO(expected)) as recorded:
                for member in recorded.namelist():
                    assert_export_preserved(current.read(member), recorded.read(member), f"{name}/{member}")
        case _:
            assert actual, f"{name} is empty"
