"""Translate what annotators read. A message's id is its English text, and `locale/` has the gettext catalogs."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, reduce
from pathlib import Path
from typing import Literal

import polib

Language = Literal["en", "de", "es", "fr", "pt", "ru", "zh", "ja", "ko", "ar", "hi"]
LANGUAGE_NAMES: dict[Language, str] = {
    "en": "English",
    "de": "German",
    "es": "Spanish",
    "fr": "French",
    "pt": "Portuguese",
    "ru": "Russian",
    "zh": "Simplified Chinese",
    "ja": "Japanese",
    "ko": "Korean",
    "ar": "Arabic",
    "hi": "Hindi",
}
LOCALE_DIRECTORY = Path(__file__).with_name("locale")
TEMPLATE_PATH = LOCALE_DIRECTORY / "messages.pot"
FIELD_PATTERN = re.compile(r"\{(\w+)\}")


@cache
def load_catalog(language: Language) -> dict[str, str]:
    if language == "en":
        return {}
    catalog = polib.pofile(str(LOCALE_DIRECTORY / f"{language}.po"))
    return {entry.msgid: entry.msgstr for entry in catalog.translated_entries()}


@cache
def load_message_sources() -> dict[str, list[str]]:
    """Every message, with the paths of the files that use it."""
    return {entry.msgid: [path for path, _ in entry.occurrences] for entry in polib.pofile(str(TEMPLATE_PATH))}


@dataclass(frozen=True)
class Translator:
    language: Language = "en"
    overrides: Mapping[str, str] = field(default_factory=dict)  # By message. They take precedence over the catalog.

    @property
    def direction(self) -> str:
        return "rtl" if self.language == "ar" else "ltr"

    @property
    def is_default(self) -> bool:
        return self.language == "en" and not self.overrides

    def get_text(self, message: str) -> str:
        """A text that is not a message, such as a researcher's own, is returned unchanged."""
        return self.overrides.get(message) or load_catalog(self.language).get(message, message)


ENGLISH = Translator()
_translator_factory: ContextVar[Callable[[], Translator]] = ContextVar("translator_factory", default=lambda: ENGLISH)


@contextmanager
def use_translator(factory: Callable[[], Translator]) -> Iterator[None]:
    """`factory` is called only when a message is translated, so a request without messages loads no study config."""
    token = _translator_factory.set(factory)
    try:
        yield
    finally:
        _translator_factory.reset(token)


def get_translator() -> Translator:
    return _translator_factory.get()()


def mark_translatable(message: str) -> str:
    """Mark `message` for extraction. It is translated where it is used."""
    return message


def translate(message: str, /, **values: object) -> str:
    """The plain text of `message` in the active language, with `values` in its fields."""
    return fill_fields(get_translator().get_text(message), values)


def fill_fields(text: str, values: Mapping[str, object]) -> str:
    """Unlike `str.format`, it evaluates no attribute or format specification, so `text` may be a user's."""
    return FIELD_PATTERN.sub(lambda match: str(values.get(match[1], match[0])), text) if values else text


def join_list(pattern: str, items: Sequence[str]) -> str:
    """Join `items` by `pattern`, which has the fields `first` and `second`."""
    return reduce(lambda first, second: fill_fields(pattern, {"first": first, "second": second}), items)
