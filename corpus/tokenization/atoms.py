"""Fold texts for alignment, and split them into atoms: runs of letters and digits, and single symbols."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np

from corpus.tokenization.characters import (
    SPACE,
    CharacterLookup,
    CodePoints,
    classify_character,
    continues_word,
    to_code_points,
)
from corpus.tokenization.detokenization import IndexArray

UNKNOWN_TOKEN = re.compile(r"\[UNK\]|<unk>|\ufffd", re.IGNORECASE)
ASCII_PUNCTUATION = str.maketrans("‘’‚`´“”„‐‑–—", "'''''\"\"\"----")


class FoldingTable(dict[int, str]):
    """A `str.translate` table that removes case, accents, whitespace and control characters."""

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code).translate(ASCII_PUNCTUATION)).casefold()
        kept = (
            part
            for part in parts
            if classify_character(part) != SPACE and unicodedata.category(part) not in ("Mn", "Cc", "Cf")
        )
        self[code] = "".join(kept)
        return self[code]


FOLDING_TABLE = FoldingTable()
get_folded_widths = CharacterLookup(lambda character: len(FOLDING_TABLE[ord(character)]))


def compute_folded_offsets(codes: CodePoints) -> IndexArray:
    """Return each character's offset in the folded text, followed by the folded text's length."""
    folded_offsets = np.zeros(len(codes) + 1, np.intp)
    np.cumsum(get_folded_widths(codes), out=folded_offsets[1:])
    return folded_offsets


class Atoms:
    """The atoms of `text`. Comparing atoms instead of characters keeps "art" from matching within "start"."""

    def __init__(self, text: str, forced_starts: Iterable[int] = ()) -> None:
        codes = to_code_points(UNKNOWN_TOKEN.sub(lambda match: "x" * len(match[0]), text) + " ")
        is_visible = get_folded_widths(codes) > 0
        is_start = ~continues_word(codes, np.arange(len(codes)))
        is_start[[0, *forced_starts]] = True
        # A start that folds to nothing, such as a space, passes on to the next visible character.
        visible_offsets = np.flatnonzero(is_visible)
        starts = visible_offsets[np.diff(np.cumsum(is_start)[visible_offsets], prepend=0) > 0]
        self.text = text
        self.folded_offsets = compute_folded_offsets(to_code_points(text))
        self.starts: list[int] = starts.tolist()  # In `text`.
        self.edges: list[int] = self.folded_offsets[[*self.starts, len(text)]].tolist()  # In the folded text.
        folded_text = text.translate(FOLDING_TABLE)
        self.folded = [folded_text[start:end] for start, end in pairwise(self.edges)]

    def __len__(self) -> int:
        return len(self.folded)

    @cached_property
    def spellings(self) -> list[str]:
        """Each atom with its case and accents."""
        return [self.text[start:end].strip() for start, end in pairwise([*self.starts, len(self.text)])]

    def follows_space(self, index: int) -> bool:
        return self.text[self.starts[index] - 1].isspace()
