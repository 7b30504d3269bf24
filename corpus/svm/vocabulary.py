"""Read the vocabulary that maps a model's feature indices to words."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.io.text_files import read_text

# A file with one word per line, the words in feature order, or scikit-learn's word-to-column mapping.
VocabularySource = Path | str | Iterable[str] | Mapping[str, int] | None

NUMBERED_LINE = re.compile(r"\d+[\s,;:]+\S.*|.*\S[\s,;:]+\d+,?")
HEADINGS = {"word", "words", "term", "token", "feature", "vocab", "vocabulary"}


def read_vocabulary(source: VocabularySource, model: str, feature_count: int) -> list[str]:
    """Return at least `feature_count` words. Input that could misalign words and features is rejected."""
    if source is None:
        raise BadInput(
            f"{model} has only feature numbers. Give its vocabulary too: its words, in their order.",
            code="missing_vocabulary",
        )
    name, unit = "The vocabulary", "entry"
    if isinstance(source, Path | str):
        # Not splitlines(), which also breaks at characters that may be part of a word.
        name, unit, words = Path(source).name, "line", [line.strip() for line in read_text(source).rstrip().split("\n")]
        if 2 * sum(bool(NUMBERED_LINE.fullmatch(word)) for word in words) > len(words):
            raise BadInput(
                "the file has a number on each line. Give the words alone, in the order of the features.",
                code="numbered_vocabulary",
                location=Location(name),
            )
        if len(words) > feature_count and words[0].lower() in HEADINGS:
            raise BadInput(
                f"{words[0]!r} looks like a heading, which would shift every word by one feature. "
                f"Remove it or, if it is the first feature, remove the lines after line {feature_count:,}.",
                code="vocabulary_heading",
                location=Location(name, "line", 1),
            )
    else:
        words = [
            str(word) for word in (sorted(source, key=source.__getitem__) if isinstance(source, Mapping) else source)
        ]
    if len(words) < feature_count:
        raise BadInput(
            f"{name} is too short: it has {sum(map(bool, words)):,} words for {feature_count:,} features.",
            code="vocabulary_too_short",
            feature_count=feature_count,
        )
    first_numbers: dict[str, int] = {}
    errors = []
    for number, word in enumerate(words, 1):
        location = Location(name, unit, number)
        if not word:
            message = f"the word is empty. Each {unit} is the word of the feature with its number."
            errors.append(ErrorDetail(message, "empty_word", location))
        elif first_numbers.setdefault(word, number) != number:
            message = f"{word!r} is also {unit} {first_numbers[word]}."
            errors.append(ErrorDetail(message, "duplicate_word", location, {"first_number": first_numbers[word]}))
    if errors:
        raise BadInput(*errors)
    return words
