"""Reconstruct the spacing of tokens that have no whitespace information.

The rules are heuristic: `well - made` is joined, and so is a dash that was typed as a hyphen.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corpus.tokenization.characters import DIGIT, LETTER, SYMBOL, UNSPACED, CharacterLookup, CodePoints, is_alphanumeric

IndexArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]

OTHER, CLOSING, OPENING, CONNECTOR, QUOTE, APOSTROPHE, ANGLE_BRACKET = range(7)
PUNCTUATION_ROLES = {
    **dict.fromkeys(".,;:!?%)]}>”»…°،؟।", CLOSING),
    **dict.fromkeys("([{“„‘«$£€¥#¿¡", OPENING),
    **dict.fromkeys("-/_@‐–—", CONNECTOR),
    **dict.fromkeys("'’`´", APOSTROPHE),
    '"': QUOTE,
    "<": ANGLE_BRACKET,
}
CONTRACTION_SUFFIXES = ("s", "t", "d", "m", "re", "ve", "ll", "am", "all")  # After an apostrophe.
ELISION_PREFIXES = ("o", "d", "l", "j", "c", "qu")  # Before an apostrophe.
get_punctuation_roles = CharacterLookup(lambda character: PUNCTUATION_ROLES.get(character, OTHER))


@dataclass
class SpacingRules:
    """Vectorized spacing rules for the words of a batch. No rule crosses a text boundary."""

    codes: CodePoints
    starts: IndexArray
    ends: IndexArray
    first_kinds: NDArray[np.int8]  # The character class of each word's first character.
    last_kinds: NDArray[np.int8]  # The character class of each word's last character.
    first_word_indices: IndexArray  # The index of each text's first word.

    def find_attached_words(self) -> BoolArray:
        """For each word, whether it follows the one before without a space."""
        self.is_attached = np.zeros(len(self.starts) + 1, bool)
        self.is_text_start = self.is_attached.copy()
        self.is_text_start[self.first_word_indices] = self.is_text_start[-1] = True
        if self.codes.itemsize > 1:
            self.is_attached[1:-1] = (self.first_kinds[1:] == UNSPACED) & (self.last_kinds[:-1] == UNSPACED)
        symbols = np.flatnonzero(self.first_kinds == SYMBOL)
        roles = get_punctuation_roles(self._get_first_code_points(symbols))
        multi_character_indices = np.flatnonzero(self.ends[symbols] - self.starts[symbols] > 1)
        self._attach_treebank_suffixes(symbols[multi_character_indices[roles[multi_character_indices] == APOSTROPHE]])
        # `...` and `?!` are closing punctuation. Other multi-character tokens, such as [UNK] and :), are words.
        last_roles = get_punctuation_roles(self.codes[self.ends[symbols[multi_character_indices]] - 1])
        roles[
            multi_character_indices[
                (roles[multi_character_indices] != CLOSING)
                | (last_roles != CLOSING)
                | (self._get_first_code_points(symbols[multi_character_indices]) == ord(":"))
            ]
        ] = OTHER
        closing = symbols[roles == CLOSING]
        self.is_attached[closing] = self.is_attached[symbols[roles == OPENING] + 1] = True
        self._attach_number_parts(self._filter_interior(closing))
        self._attach_connectors(symbols[roles == CONNECTOR])
        self._attach_html_tags(self._filter_interior(symbols[roles == ANGLE_BRACKET]))
        self._attach_quotes(symbols[roles == QUOTE])
        self._attach_apostrophes(symbols[roles == APOSTROPHE])
        return self.is_attached[:-1]

    def _get_first_code_points(self, words: IndexArray) -> CodePoints:
        return self.codes[self.starts[words]]

    def _filter_interior(self, words: IndexArray) -> IndexArray:
        """Keep the word indices that are neither first nor last in their text."""
        return words[~self.is_text_start[words] & ~self.is_text_start[words + 1]]

    def _filter_between_words(self, marks: IndexArray) -> IndexArray:
        marks = self._filter_interior(marks)
        return marks[is_alphanumeric(self.last_kinds[marks - 1]) & is_alphanumeric(self.first_kinds[marks + 1])]

    def _match_literals(self, starts: IndexArray, ends: IndexArray, *words: str) -> BoolArray:
        """Whether each span equals one of the lowercase ASCII `words`, ignoring case."""
        matches, lengths = np.zeros(len(starts), bool), ends - starts
        if not len(starts):
            return matches
        letters = [self.codes.take(starts + index, mode="clip") | 32 for index in range(max(map(len, words)))]
        for word in words:
            is_equal = lengths == len(word)
            for letter, expected in zip(letters, word, strict=False):
                is_equal &= letter == ord(expected)
            matches |= is_equal
        return matches

    def _attach_treebank_suffixes(self, words: IndexArray) -> None:
        """Attach Penn Treebank contraction tokens: we 've, do n't."""
        self.is_attached[
            words[self._match_literals(self.starts[words] + 1, self.ends[words], *CONTRACTION_SUFFIXES)]
        ] = True
        before = np.flatnonzero(self.codes[1:] == ord("'"))
        words = np.searchsorted(self.starts, before[self.codes[before] | 32 == ord("n")], "right") - 1
        self.is_attached[words[self._match_literals(self.starts[words], self.ends[words], "n't")]] = True

    def _attach_number_parts(self, marks: IndexArray) -> None:
        """Join 3.5, 1,000 and 10:30, but not a sentence that ends in a year."""
        marks = marks[(self.last_kinds[marks - 1] == DIGIT) & (self.first_kinds[marks + 1] == DIGIT)]
        separator, (integer_length, fraction_length) = (
            self._get_first_code_points(marks),
            (self.ends[side] - self.starts[side] for side in (marks - 1, marks + 1)),
        )
        is_internal = (
            (separator == ord("."))
            | (separator == ord(",")) & (fraction_length == 3)
            | (separator == ord(":")) & (fraction_length == 2)
        )
        self.is_attached[marks[is_internal & (integer_length <= 3)] + 1] = True

    def _attach_connectors(self, marks: IndexArray) -> None:
        """Join well-made, and/or, and --."""
        is_internal = self._filter_between_words(marks)
        self.is_attached[is_internal] = self.is_attached[is_internal + 1] = self.is_attached[
            marks[1:][np.diff(marks) == 1]
        ] = True

    def _attach_html_tags(self, brackets: IndexArray) -> None:
        """Join <br /> and </i>."""
        closing = self._get_first_code_points(brackets + 1) == ord("/")
        self.is_attached[brackets[closing | (self.first_kinds[brackets + 1] == LETTER)] + 1] = self.is_attached[
            brackets[closing] + 2
        ] = True

    def _classify_quote_marks(self, marks: IndexArray) -> tuple[BoolArray, BoolArray]:
        """Whether each mark has an even index among the marks of its text, and whether it is the last one."""
        texts, index = np.searchsorted(self.first_word_indices, marks, "right"), np.arange(len(marks))
        return (index - np.searchsorted(texts, texts)) % 2 == 0, np.searchsorted(texts, texts, "right") == index + 1

    def _attach_quotes(self, marks: IndexArray) -> None:
        is_opening, _ = self._classify_quote_marks(marks)
        self.is_attached[marks + is_opening] = True

    def _attach_apostrophes(self, marks: IndexArray) -> None:
        """Attach contractions (don't, o'clock) and possessives (actors'). Other marks are quotation marks."""
        is_internal = self._filter_between_words(marks)
        has_suffix = self._match_literals(
            self.starts[is_internal + 1], self.ends[is_internal + 1], *CONTRACTION_SUFFIXES
        )
        is_internal = is_internal[
            has_suffix
            | self._match_literals(self.starts[is_internal - 1], self.ends[is_internal - 1], *ELISION_PREFIXES)
        ]
        self.is_attached[is_internal] = self.is_attached[is_internal + 1] = True
        is_curly = self._get_first_code_points(marks) == ord("’")
        self.is_attached[marks[is_curly]] = True
        marks = np.setdiff1d(marks[~is_curly], is_internal, assume_unique=True)
        is_opening, is_last = self._classify_quote_marks(marks)
        is_possessive = (
            is_last
            & ~self.is_text_start[marks]
            & self._match_literals(self.ends[marks - 1] - 1, self.ends[marks - 1], "s", "n")
        )
        self.is_attached[marks + (is_opening & ~is_possessive)] = True
