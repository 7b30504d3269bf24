"""Distinguish class names from null values in predictions, labels and guesses. Sets hold class keys."""

import re
from typing import NamedTuple

from corpus.io.values import NULL_VALUES, PROGRAM_NULL_VALUES

FORMULA_ERRORS = {"#ref!", "#value!", "#name?"}  # Spreadsheet error values.

_MIN_ITEMS_FOR_MISMATCH = 5  # With fewer items, all predictions can plausibly be wrong.
_CLASS_CODE_PATTERN = re.compile(r"(label_)?[+-]?\d+")


class ObservedClasses(NamedTuple):
    predicted: set[str]
    labelled: set[str]
    guessed: set[str]
    declared: set[str]  # Passed as `classes` or --class.

    def get_null_values(self, is_export: bool) -> frozenset[str]:
        """Return the words that denote a missing class. An export has some only if it was re-saved, such as by R."""
        used = self.predicted & self.guessed
        if is_export:
            return PROGRAM_NULL_VALUES - used - self.declared
        return NULL_VALUES - (used - PROGRAM_NULL_VALUES) - (self.labelled & {"none"}) - self.declared - {""}

    def has_label_encoding_mismatch(self, item_count: int) -> bool:
        """Return whether the labels appear to encode the predicted classes under other names, such as 0 and 1."""
        if not self.labelled or self.labelled & (self.predicted | self.declared):
            return False
        if all(map(_CLASS_CODE_PATTERN.fullmatch, self.labelled)) != all(
            map(_CLASS_CODE_PATTERN.fullmatch, self.predicted)
        ):
            return True
        both_guessed = self.guessed & self.predicted and self.guessed & self.labelled  # As in a study of false alarms.
        return item_count >= _MIN_ITEMS_FOR_MISMATCH and not both_guessed
