"""Normalize scalar values and nested containers that come from user-supplied files."""

import math
import re
from collections.abc import Callable
from typing import Any

from corpus.exceptions import BadInput

# The spellings of a missing value, in lower case. All readers share them.
DASHES = frozenset({"-", "–", "—"})
PROGRAM_NULL_VALUES = frozenset({"na", "n/a", "#n/a", "nan", "null", "<na>", "#nv", "#n/d"})  # R, pandas, Excel.
NULL_VALUES = frozenset({"", "none", *DASHES, *PROGRAM_NULL_VALUES})
NUMBER_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+(1[1-9]|[2-9]\d)")  # Excel abbreviates numbers of 12 or more digits.


def check_id_not_rounded(value: str) -> None:
    if "E+" in value and ROUNDED_ID.fullmatch(value):
        raise BadInput(
            f"Excel has rounded the id {value}, so different ids may have become equal. "
            "Use the original file, or import that column into Excel as text.",
            code="rounded_id",
            id=value,
        )


def strip_decimal_suffix(name: str) -> str:
    """Convert "7.0" and "7,0" to "7". pandas writes an integer column as floats if it has a missing value."""
    return name[:-2] if name.endswith((".0", ",0")) and name[:-2].isdecimal() else name


def replace_nul(text: str) -> str:
    """PostgreSQL cannot store NUL."""
    return text.replace("\0", "\ufffd")


def sanitize_for_storage(value: Any, sanitize_text: Callable[[str], str] = replace_nul) -> Any:
    """Recursively apply `sanitize_text` to strings, and replace NaN and infinity, which JSON lacks, with None."""
    if isinstance(value, str):
        return sanitize_text(value)
    if isinstance(value, dict):
        return {
            sanitize_for_storage(key, sanitize_text): sanitize_for_storage(child, sanitize_text)
            for key, child in value.items()
        }
    if isinstance(value, list):
        return [sanitize_for_storage(child, sanitize_text) for child in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
