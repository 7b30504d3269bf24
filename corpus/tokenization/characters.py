"""Convert texts to arrays of code points, and classify the characters."""

import sys
import unicodedata
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

CodePoints = NDArray[np.unsignedinteger]

# UNSPACED is a letter of a script without spaces. A COMBINING character belongs to the one before it.
SPACE, LETTER, DIGIT, UNSPACED, COMBINING, SYMBOL = range(6)
MAX_COMBINING_MARKS = 3  # Per letter: Devanagari may have a nukta, a vowel sign and a nasal sign.
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC", "FULLWIDTH", "THAI", "LAO", "KHMER", "MYANMAR")


def to_code_points(text: str) -> CodePoints:
    if text.isascii():
        return np.frombuffer(bytearray(text, "ascii"), np.uint8)
    return np.frombuffer(bytearray(text, "utf-32-le", "replace"), "<u4")


def from_code_points(codes: CodePoints) -> str:
    return str(codes.data, "ascii" if codes.itemsize == 1 else "utf-32-le")


class CharacterLookup:
    """A vectorized, lazily filled cache of `rule`, which maps a character to an integer from 0 to 127."""

    def __init__(self, rule: Callable[[str], int]) -> None:
        self.rule = rule
        self.table = np.full(sys.maxunicode + 1, -1, np.int8)

    def __call__(self, codes: CodePoints) -> NDArray[np.int8]:
        values = self.table.take(codes)
        if values.min(initial=0) < 0:
            for code in set(codes[values < 0].tolist()):
                self.table[code] = self.rule(chr(code))
            values = self.table.take(codes)
        return values


def classify_character(character: str) -> int:
    if character.isspace() or character == "\0":
        return SPACE
    name = unicodedata.name(character, "")
    if unicodedata.category(character)[0] == "M" or name.startswith(("ZERO WIDTH JOINER", "EMOJI MODIFIER")):
        return COMBINING
    if name.startswith(UNSPACED_SCRIPTS) or "\u3000" < character < "\u3040":
        return UNSPACED
    return DIGIT if character.isdigit() else LETTER if character.isalpha() or character == "\ufffd" else SYMBOL


classify_characters = CharacterLookup(classify_character)


def is_alphanumeric(kinds: NDArray[np.int8]) -> NDArray[np.bool_]:
    return (kinds == LETTER) | (kinds == DIGIT)


def continues_word(codes: CodePoints, starts: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Whether the character at each offset in `starts` is in the same word as the preceding character."""
    previous = codes[starts - 1]
    before, after = classify_characters(previous), classify_characters(codes[starts])
    base_kinds = before  # Of the last character before any combining marks.
    for distance in range(2, 2 + MAX_COMBINING_MARKS):
        is_mark = base_kinds == COMBINING
        if not is_mark.any():
            break
        base_kinds = np.where(is_mark, classify_characters(codes.take(starts - distance, mode="clip")), base_kinds)
    in_word = is_alphanumeric(before) | (base_kinds == LETTER)
    return in_word & is_alphanumeric(after) | (before != SPACE) & (after == COMBINING) | (previous == 0x200D)
