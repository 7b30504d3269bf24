"""Validation messages for the study form, which shows labels where the study file has keys."""

import re

from console.forms.labels import LABELS
from corpus.exceptions import ErrorDetail

INTEGER_MESSAGE = "Write a whole number, such as 3."
NUMBER_MESSAGE = "Write a number, such as 2 or 0.5."
# Templates by error code, formatted with the error's params. Any other error keeps its own message.
MESSAGES_BY_CODE = {
    "missing": "This is needed.",
    "string_too_short": "This is needed.",
    "too_short": "Add at least one.",
    "too_long": "There can be at most {max_length}.",
    "string_too_long": "Write at most {max_length} characters.",
    "string_pattern_mismatch": "Write one line of plain text.",
    "int_parsing": INTEGER_MESSAGE,
    "int_parsing_size": INTEGER_MESSAGE,
    "int_from_float": INTEGER_MESSAGE,
    "float_parsing": NUMBER_MESSAGE,
    "finite_number": NUMBER_MESSAGE,
    "greater_than": "This must be more than {gt}.",
    "greater_than_equal": "This must be at least {ge}.",
    "less_than": "This must be less than {lt}.",
    "less_than_equal": "This must be at most {le}.",
    "choices_type_mismatch": "A question has “Choices” if its type is choice, and only then.",
    "learn_then_test_required": "“Pre-test trials” and “Teaching items” belong to the design “Learn then test”.",
    "screen_out_code_required": "Ending the study at once for failed checks needs “Code for failed checks”.",
    "count_activity_required": "A limit on copies, pastes or tab departures needs them to be counted.",
}
MESSAGES_BY_PATTERN = {
    "^[A-Za-z][A-Za-z0-9_]{0,49}$": "Start with a letter, and write up to 50 letters, digits and _, without spaces.",
    "^[A-Za-z0-9_-]{1,50}$": "Write up to 50 letters, digits, - and _, without spaces.",
}
QUOTED_LABELS = {key: f"“{label.text}”" for labels in LABELS.values() for key, label in labels.items() if label.text}
KEY_MARKUP = re.compile(r"`(?:\w+\.)?(\w+)`")


def reword_for_form(message: str) -> str:
    """Render the study keys that `message` marks with backticks as their labels."""
    return KEY_MARKUP.sub(lambda match: QUOTED_LABELS.get(match[1], match[0]), message)


def get_field_message(error: ErrorDetail) -> str:
    """A sentence to show beside the error's field."""
    if message := MESSAGES_BY_PATTERN.get(error.params.get("pattern", "")):
        return message
    if template := MESSAGES_BY_CODE.get(error.code):
        return template.format_map({name: str(value).removesuffix(".0") for name, value in error.params.items()})
    message = reword_for_form(error.message)
    return message[:1].upper() + message[1:]


def get_labelled_message(error: ErrorDetail) -> str:
    """The field's message, prefixed with its label. `name` gets no prefix, since several sections have that key."""
    key = str(error.location.keys[-1]) if error.location and error.location.keys else ""
    if key in QUOTED_LABELS and key != "name":
        return f"{QUOTED_LABELS[key]}: {get_field_message(error)}"
    return get_field_message(error)
