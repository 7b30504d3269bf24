"""Snowball stems for the meta file's `language`."""

import re
from collections.abc import Iterable
from functools import cache

import Stemmer

DEFAULT_LANGUAGE = "en"
LANGUAGE_TAG_PATTERN = re.compile(r"[a-z]{2,3}(?:[-_][a-z0-9]{2,8})*", re.IGNORECASE)
ALGORITHM_ALIASES = {"nb": "no", "nn": "no"}


def is_valid_language(language: str) -> bool:
    """Whether `language` is a BCP 47 tag, such as `pt-BR`, or the English name of a language with a stemmer."""
    return bool(LANGUAGE_TAG_PATTERN.fullmatch(language)) or language.lower() in Stemmer.algorithms()


def is_english(language: str | None) -> bool:
    return find_algorithm(language) in ("en", "eng", "english")


@cache
def find_algorithm(language: str | None) -> str | None:
    """Return the name of the Snowball algorithm, or None for a language that has none, such as Thai."""
    primary_subtag = re.split("[-_]", (language or DEFAULT_LANGUAGE).lower())[0]
    algorithm = ALGORITHM_ALIASES.get(primary_subtag, primary_subtag)
    try:
        Stemmer.Stemmer(algorithm)
    except KeyError:
        return None
    return algorithm


def stem_words(words: Iterable[str], language: str | None) -> list[str]:
    """Return the stem of each lowercased word. Without an algorithm for `language`, the words are only lowercased."""
    lowercase_words = [word.lower() for word in words]
    algorithm = find_algorithm(language)
    if algorithm is None:
        return lowercase_words
    return Stemmer.Stemmer(algorithm, 0).stemWords(lowercase_words)  # An instance is not thread-safe.
