"""Choose the writing direction of a text."""

import unicodedata
from collections import Counter
from typing import Literal


def detect_direction(text: str) -> Literal["auto", "ltr", "rtl"]:
    """Return the HTML `dir` of most letters, or "auto" if none is right-to-left.

    "auto" follows only the first letter, which is wrong for an Arabic text that starts with a Latin user name.
    """
    if text.isascii():
        return "auto"
    counts = Counter(map(unicodedata.bidirectional, text))
    right_to_left_count = counts["R"] + counts["AL"]
    if not right_to_left_count:
        return "auto"
    return "rtl" if right_to_left_count >= counts["L"] else "ltr"
