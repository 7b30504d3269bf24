"""Convert, compare and sort the cell values of an answers table."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas import DataFrame, Series

from corpus.class_labels import get_class_key
from corpus.exceptions import Location
from corpus.io.tables import parse_float_column
from corpus.io.values import DASHES, NULL_VALUES
from corpus.tokenization.text_normalization import is_blank
from evaluation.readers.columns import CONTROL_CONDITION

# A spreadsheet writes booleans in the language of its user.
_LOCALIZED_BOOLEANS = """
    true/false yes/no wahr/falsch ja/nein vrai/faux oui/non verdadero/falso sí/no vero/falso verdadeiro/falso sim/não
    waar/onwaar ja/nee sant/falskt sand/falsk sann/usann tosi/epätosi prawda/fałsz pravda/nepravda igaz/hamis
    doğru/yanliş doğru/yanlış истина/ложь да/нет істина/хибність αληθεσ/ψευδεσ αληθέσ/ψευδέσ
"""
_BOOLEAN_PAIRS = [pair.split("/") for pair in _LOCALIZED_BOOLEANS.split()]
TRUE_VALUES = {"y", "t", "1", "x", *(true for true, _ in _BOOLEAN_PAIRS)}
FALSE_VALUES = {"n", "f", "0", "included", "include", "keep", "kept", "notexcluded"}
FALSE_VALUES |= {false for _, false in _BOOLEAN_PAIRS}


def fold_name(name: str) -> str:
    """Return a comparison key for anything but a class, such as a condition. Unlike a class key, it ignores spaces."""
    return get_class_key(name).replace(" ", "")


def get_class_keys(column: Series) -> Series:
    return map_distinct(column, get_class_key)


def fold_column(column: Series) -> Series:
    return map_distinct(column, fold_name)


def get_natural_sort_key(name: str) -> tuple[list[Any], str]:
    """Return a sort key that orders digit runs numerically, so that "top-5" precedes "top-10"."""
    parts = re.split(r"(\d{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def sort_conditions(conditions: Iterable[str]) -> list[str]:
    """Return the distinct `conditions` in natural order with the control first, independent of row order."""
    return sorted(set(conditions), key=lambda name: (name != CONTROL_CONDITION, get_natural_sort_key(name)))


def map_distinct(column: Series, function: Callable[[Any], Any]) -> Series:
    """Map `function` over `column`, calling it once per distinct value."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return Series(np.array([function(value) for value in distinct], dtype=object)[codes], column.index, dtype=object)


def convert_to_text(column: Series) -> Series:
    """Convert cells to stripped strings. A float such as 7.0, from an integer column with NaN, becomes "7"."""

    def convert_cell(value: Any) -> str:
        if pd.isna(value):
            return ""
        cell = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
        return "" if is_blank(cell) else cell

    return map_distinct(column, convert_cell)


def parse_exclusion_reasons(column: Series) -> Series:
    """Return each row's exclusion reason, or "" if it is included. A cell holds a reason or a boolean word."""

    def parse_cell(cell: str) -> str:
        word = fold_name(cell)
        if word in NULL_VALUES | FALSE_VALUES:
            return ""
        return "excluded" if word in TRUE_VALUES else cell

    return map_distinct(convert_to_text(column), parse_cell)


def get_row_location(index_label: Any) -> Location:
    """Return a row's location. `read_answers` indexes rows by (file name, row number)."""
    source, number = index_label if isinstance(index_label, tuple) else ("The table", index_label)
    return Location(source, "row", number)


def convert_to_numbers(frame: DataFrame, name: str) -> Series:
    """Return the column `name` as floats, with NaN for a blank, a dash or R's NA."""
    if pd.api.types.is_numeric_dtype(frame[name]):
        return frame[name].astype(float)
    return parse_float_column(frame[[name]].astype(object).replace(list(DASHES), ""), name)
