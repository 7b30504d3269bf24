"""The questions that do not belong to a task, and the validation of submitted answers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from annotation.config_sections.base import wrap_in_list
from annotation.config_sections.questions import COLUMN_REFERENCE_PATTERN, QuestionConfig, StatementConfig
from annotation.config_sections.task import is_hidden_column
from annotation.task_types.base import TaskType, format_confidence
from annotation.task_types.questions import (
    AnswerValue,
    AnswerValues,
    QuestionSpec,
    build_choice_question,
    build_scale_question,
)
from corpus.instances import Instance
from verbalizers.base import ExplanationKind
from verbalizers.translation import mark_translatable, translate

MAX_TEXT_LENGTH = 20_000
MAX_ECHOED_NAME_LENGTH = 100
CONSENT_GIVEN = mark_translatable("I agree")
CONSENT_REFUSED = mark_translatable("I do not agree")

UNKNOWN_QUESTION_MESSAGE = mark_translatable("This step has no such question.")
UNANSWERED_MESSAGE = mark_translatable("Please answer this question.")
NOT_ASKED_MESSAGE = mark_translatable("Your other answers skip this question, so leave it blank.")
CHOICE_MESSAGE = mark_translatable("Choose one of: {choices}.")
MULTIPLE_CHOICE_MESSAGE = mark_translatable("Give a list with any of: {choices}.")
SLIDER_MESSAGE = mark_translatable("Give a whole number from {min} to {max}.")
TEXT_MESSAGE = mark_translatable("Write a text of at most {limit} characters.")


class InvalidAnswerError(ValueError):
    """`messages` maps question names to messages for the annotator."""

    def __init__(self, messages: dict[str, str]) -> None:
        super().__init__(messages)
        self.messages = messages


def translate_question(question: QuestionSpec) -> QuestionSpec:
    """Translate the default wording. Choices are left unchanged, because they may be a dataset's classes."""
    translated = question.copy()
    translated["text"] = translate(question["text"])
    if "low" in question:
        translated.update({"low": translate(question["low"]), "high": translate(question["high"])})
    return translated


def build_consent_question() -> QuestionSpec:
    question = build_choice_question(
        "consent", translate("Do you agree to take part?"), [CONSENT_GIVEN, CONSENT_REFUSED]
    )
    for choice in question["choices"]:
        choice["text"] = translate(choice["text"])
    return question


def build_custom_question(config: QuestionConfig, column_values: Mapping[str, str] | None = None) -> QuestionSpec:
    """`column_values` fills in the `{column}` references of a question about an item."""
    text = config.text if column_values is None else _fill_column_references(config.text, column_values)
    if config.type == "scale":
        question = build_scale_question(
            config.name, text, config.points, translate(config.low), translate(config.high), config.required
        )
    else:
        question = build_choice_question(config.name, text, config.choices, config.required)
        question["type"] = config.type
    if config.type == "slider":
        question.update({"low": config.low, "high": config.high, "min": config.min, "max": config.max})
    if config.show_if:
        question["show_if"] = dict(sorted(config.show_if.items()))  # PostgreSQL's jsonb does not preserve key order.
    return question


def _fill_column_references(text: str, column_values: Mapping[str, str]) -> str:
    return COLUMN_REFERENCE_PATTERN.sub(
        lambda match: match["escaped"] or column_values.get(match["column"], match[0]), text
    )


def get_column_values(instance: Instance, task: TaskType) -> dict[str, str]:
    """The values that a question's text may refer to: the instance's scalar columns, except those that `task` hides."""
    values = instance.extra | {"text": instance.text, "prediction": instance.prediction, "label": instance.label}
    if instance.confidence is not None:
        values["confidence"] = format_confidence(instance.confidence)
    return {
        column: str(value)
        for column, value in values.items()
        if isinstance(value, str | int | float) and not is_hidden_column(column, task)
    }


def build_questionnaire_questions(statements: Iterable[StatementConfig], kind: ExplanationKind) -> list[QuestionSpec]:
    return [
        translate_question(
            build_scale_question(statement.name, statement.text, 5, "Strongly disagree", "Strongly agree")
        )
        for statement in statements
        if statement.about == "all" or kind == "verbalization"
    ]


def is_question_asked(question: QuestionSpec, values: AnswerValues) -> bool:
    """Whether `values`, the answers to the earlier questions of its screen, meet the question's `show_if`."""
    for name, trigger_values in question.get("show_if", {}).items():
        answers = wrap_in_list(values.get(name, []))
        if not any(str(answer) in trigger_values for answer in answers):
            return False
    return True


def validate_answer_values(questions: Sequence[QuestionSpec], values: Mapping[str, Any]) -> AnswerValues:
    """Return `values` in their stored form, without blank ones, or raise `InvalidAnswerError`."""
    question_names = {question["name"] for question in questions}
    messages = {
        _escape_name(name): translate(UNKNOWN_QUESTION_MESSAGE) for name in values if name not in question_names
    }
    validated: AnswerValues = {}
    for question in questions:
        name = question["name"]
        value = values.get(name)
        is_asked = is_question_asked(question, validated)
        if value is None or value == [] or (isinstance(value, str) and not value.strip()):
            if question["required"] and is_asked:
                messages[name] = translate(UNANSWERED_MESSAGE)
        elif not is_asked:
            messages[name] = translate(NOT_ASKED_MESSAGE)
        else:
            try:
                validated[name] = _parse_value(question, value)
            except ValueError as error:
                messages[name] = str(error)
    if messages:
        raise InvalidAnswerError(messages)
    return validated


def _parse_value(question: QuestionSpec, value: Any) -> AnswerValue:
    """Raise `ValueError` with a message for the annotator if `value` does not answer `question`."""
    choices = {str(choice["value"]): choice["value"] for choice in question["choices"]}
    text = str(value) if type(value) in (str, int) else ""
    if question["type"] == "multiple-choice":
        if not isinstance(value, list) or not all(isinstance(item, str) and item in choices for item in value):
            raise ValueError(translate(MULTIPLE_CHOICE_MESSAGE, choices=", ".join(choices)))
        return [choice for choice in choices if choice in value]
    if question["type"] == "slider":
        if not re.fullmatch(r"-?[0-9]{1,9}", text) or not question["min"] <= int(text) <= question["max"]:
            raise ValueError(translate(SLIDER_MESSAGE, min=question["min"], max=question["max"]))
        return int(text)
    if choices:
        if text not in choices:
            raise ValueError(translate(CHOICE_MESSAGE, choices=", ".join(choices)))
        return choices[text]
    if not isinstance(value, str) or len(value) > MAX_TEXT_LENGTH:
        raise ValueError(translate(TEXT_MESSAGE, limit=f"{MAX_TEXT_LENGTH:,}"))
    # PostgreSQL cannot store NUL or lone surrogates. Replace them instead of rejecting the answer.
    return value.replace("\x00", "\ufffd").encode(errors="replace").decode()


def _escape_name(name: str) -> str:
    """Make a client-supplied key safe to return in a JSON response."""
    return ascii(name)[1:-1][:MAX_ECHOED_NAME_LENGTH]
