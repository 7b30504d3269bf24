"""Find the inflected forms of a phrase in a text, by their Snowball stems."""

import re
from collections.abc import Iterable
from unicodedata import normalize

from corpus.tokenization.stemming import stem_words
from corpus.tokenization.text_normalization import fold_compatibility
from corpus.tokenization.word_boundaries import find_word_spans, split_words

MIN_EMBEDDED_STEM_LENGTH = 6  # A stem this long also matches within a longer one: "positivste", "hochpositiv".
ARABIC_CONJUNCTION_PATTERN = re.compile("^[وف](?=...)")  # Written as a prefix, which Snowball may keep.


def _normalize_text(text: str) -> str:
    return normalize("NFC", fold_compatibility(text)).replace("_", " ")


class InflectionFinder:
    def __init__(self, text: str, language: str | None) -> None:
        self.language = language
        self.text = re.sub(r"(?<=\w)['’](?=\w)", " ", _normalize_text(text))  # Separates elisions: l'économie.
        self.spans = find_word_spans(self.text)
        words = [self.text[start:end] for start, end in self.spans]
        unprefixed_words = [ARABIC_CONJUNCTION_PATTERN.sub("", word) for word in words]
        self.stems = list(zip(stem_words(words, language), stem_words(unprefixed_words, language), strict=True))

    def find_forms(self, phrases: Iterable[str]) -> list[str]:
        """The distinct word sequences of the text that have the same stems as one of `phrases`, sorted."""
        forms = set()
        for phrase in phrases:
            # Abbreviations, numbers and symbols are not inflected.
            if len(phrase) <= 2 or not any(map(str.isalpha, phrase)):
                continue
            phrase_stems = stem_words(split_words(_normalize_text(phrase)), self.language)
            for start in range(len(self.spans) - len(phrase_stems) + 1):
                if all(self._has_stem(start + offset, stem) for offset, stem in enumerate(phrase_stems)):
                    forms.add(self.text[self.spans[start][0] : self.spans[start + len(phrase_stems) - 1][1]].lower())
        return sorted(forms)

    def _has_stem(self, word_index: int, stem: str) -> bool:
        word_stems = self.stems[word_index]
        return stem in word_stems or (len(stem) >= MIN_EMBEDDED_STEM_LENGTH and stem in word_stems[0])
