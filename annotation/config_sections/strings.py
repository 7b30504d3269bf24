"""The study file's `strings`, which replace single messages."""

from difflib import get_close_matches
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from annotation.config_sections.base import STORED_CONTEXT, Text
from corpus.exceptions import BadInput
from verbalizers.translation import FIELD_PATTERN, load_message_sources

# The sentences of explanations are stored in explanation sets, so a study cannot replace them.
SENTENCE_SOURCES = ["verbalizers/methods/sentence_templates.py", "verbalizers/methods/translated_sentences.py"]


def _validate_strings(strings: dict[str, str], info: ValidationInfo) -> dict[str, str]:
    if info.context != STORED_CONTEXT:
        for message, text in strings.items():
            _require_overridable_message(message)
            _require_same_fields(message, text)
    return strings


def _require_overridable_message(message: str) -> None:
    sources = load_message_sources()
    if message not in sources:
        hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(message[:500], sources, n=1))
        raise BadInput(
            f"{message!r} is not one of Tellwhy's English texts.{hint}", code="unknown_string", string=message
        )
    if set(sources[message]).issubset(SENTENCE_SOURCES):
        raise BadInput(
            f"{message!r} is part of explanations, which studies share. Add sentences with the dataset's `wording`",
            code="string_not_overridable",
            string=message,
        )


def _require_same_fields(message: str, text: str) -> None:
    fields = sorted(FIELD_PATTERN.findall(message))
    has_stray_braces = not set("{}").isdisjoint(FIELD_PATTERN.sub("", text))
    if sorted(FIELD_PATTERN.findall(text)) != fields or has_stray_braces:
        expected = ", ".join(f"{{{name}}}" for name in fields) or "none"
        raise BadInput(
            f"the text for {message!r} must have the same placeholders ({expected}) and no other braces",
            code="string_placeholder_mismatch",
            string=message,
        )


Strings = Annotated[dict[Text, Text], AfterValidator(_validate_strings)]
