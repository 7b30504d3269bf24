"""The study file's own questions and its closing questionnaire."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from annotation.config_sections.base import (
    ConfigSection,
    Name,
    NormalizedKeyword,
    Text,
    Wording,
    reject_duplicates,
    wrap_in_list,
)
from annotation.task_types.measures import MeasureRange
from corpus.exceptions import BadInput
from verbalizers.masking.replacement import PLACEHOLDER
from verbalizers.translation import mark_translatable

CHOICE_SEPARATOR = ";"  # Between the selected choices of a multiple-choice answer, in a table.
MAX_SLIDER_BOUND = 1_000_000
# `{column}` is a reference. `{{column}}` is its escaped form, and the mask in explanations stays text.
COLUMN_REFERENCE_PATTERN = re.compile(
    rf"\{{(?P<escaped>\{{\w+\}})\}}|(?!{re.escape(PLACEHOLDER)})\{{(?P<column>\w+)\}}"
)

type AnswerDomain = Sequence[str | int] | None  # None stands for the item's classes.
TriggerValues = Annotated[list[Name], BeforeValidator(wrap_in_list), Field(min_length=1)]


class RatingScaleConfig(ConfigSection):
    text: Wording
    low: Text
    high: Text


class QuestionConfig(ConfigSection):
    """One of the researcher's own."""

    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,49}$")]
    text: Wording
    type: Annotated[Literal["scale", "choice", "text", "slider", "multiple-choice"], NormalizedKeyword] = "text"
    required: bool = True
    choices: list[Name] = Field([], max_length=300)
    points: int = Field(5, ge=2, le=9)
    min: int = Field(0, ge=-MAX_SLIDER_BOUND)
    max: int = Field(100, le=MAX_SLIDER_BOUND)
    low: Text = mark_translatable("Strongly disagree")
    high: Text = mark_translatable("Strongly agree")
    eligible: list[Name] = Field([], max_length=300)  # The answers with which an annotator may go on. Empty: all.
    show_if: dict[str, TriggerValues] | None = None

    @property
    def answer_domain(self) -> Sequence[str | int]:
        """The values that an answer can have or contain. Empty for free text."""
        if self.type == "scale":
            return range(1, self.points + 1)
        if self.type == "slider":
            return range(self.min, self.max + 1)
        return self.choices

    @property
    def column_references(self) -> list[str]:
        return [match["column"] for match in COLUMN_REFERENCE_PATTERN.finditer(self.text) if match["column"]]

    @model_validator(mode="after")
    def _validate_type_options(self) -> Self:
        if (self.type in ("choice", "multiple-choice")) != bool(self.choices):
            raise PydanticCustomError(
                "choices_type_mismatch", "`choices` and `type: choice` or `type: multiple-choice` go together"
            )
        reject_duplicates("choice", self.choices)
        if self.type == "multiple-choice" and any(CHOICE_SEPARATOR in choice for choice in self.choices):
            message = f"exports separate selected choices by {CHOICE_SEPARATOR!r}, so no choice may contain it"
            raise BadInput(message, code="separator_in_choice")
        if self.type != "slider" and (self.min, self.max) != (0, 100):
            raise BadInput("`min` and `max` belong to `type: slider`", code="slider_type_required")
        if self.min >= self.max:
            raise BadInput(f"`min` ({self.min}) must be below `max` ({self.max})", code="empty_slider_range")
        if self.type == "slider":  # Its ends are labelled with its bounds by default.
            self.low = self.low if "low" in self.model_fields_set else str(self.min)
            self.high = self.high if "high" in self.model_fields_set else str(self.max)
        return self


def validate_show_if(questions: Sequence[QuestionConfig], task_domains: Mapping[str, AnswerDomain]) -> None:
    """`questions` share a screen, on which they follow the task's questions in `task_domains`."""
    domains = dict(task_domains)
    for question in questions:
        for name, values in (question.show_if or {}).items():
            if name not in domains:
                raise BadInput(
                    f"`show_if` of {question.name!r} names {name!r}, which is not an earlier question on its screen",
                    code="unknown_show_if_question",
                    question=question.name,
                )
            domain = domains[name]
            if domain is not None:
                require_possible_values(question.name, name, values, domain)
        domains[question.name] = question.answer_domain


def require_possible_values(question: str, trigger: str, values: Sequence[str], domain: Sequence[str | int]) -> None:
    if impossible_values := set(values).difference(map(str, domain)):
        raise BadInput(
            f"`show_if` of {question!r} has {min(impossible_values)!r}, which is not a choice of {trigger!r}",
            code="impossible_show_if_value",
            question=question,
        )


class CustomQuestionsConfig(ConfigSection):
    before: list[QuestionConfig] = Field([], max_length=100)
    during: list[QuestionConfig] = Field([], max_length=20)
    after: list[QuestionConfig] = Field([], max_length=100)

    @property
    def names(self) -> list[str]:
        return [question.name for question in self.before + self.during + self.after]

    @property
    def measure_ranges(self) -> dict[str, MeasureRange]:
        """The range of each question that is a measure, by the name of its column."""
        ranges: dict[str, MeasureRange] = {}
        for question in self.during:
            column = f"question_{question.name}".lower()
            if question.type == "scale":
                ranges[column] = (1, question.points)
            elif question.type == "slider":
                ranges[column] = (question.min, question.max)
            elif question.type == "choice" and len(question.choices) == 2:
                ranges[column] = (question.choices[0], question.choices[1])
        return ranges


class StatementConfig(ConfigSection):
    """Of the closing questionnaire, rated from 1 to 5 for each condition."""

    name: Name
    text: Wording
    about: Annotated[Literal["all", "verbalizations"], NormalizedKeyword] = "all"


DEFAULT_QUESTIONNAIRE = [
    StatementConfig(name="concise", text=mark_translatable("These explanations were concise and quick to take in.")),
    StatementConfig(name="not_complex", text=mark_translatable("They were not too complex.")),
    StatementConfig(
        name="consistent", text=mark_translatable("They were consistent and did not contradict themselves.")
    ),
    StatementConfig(name="reveal_errors", text=mark_translatable("They helped me notice when the model was wrong.")),
    StatementConfig(
        name="variety",
        text=mark_translatable("Varied sentences are, or would be, useful in them."),
        about="verbalizations",
    ),
    StatementConfig(
        name="numbers",
        text=mark_translatable("Numeric scores are, or would be, useful in them."),
        about="verbalizations",
    ),
    StatementConfig(
        name="associations",
        text=mark_translatable("Associations and context are, or would be, useful."),
        about="verbalizations",
    ),
    StatementConfig(
        name="summaries",
        text=mark_translatable("A summary of the text is, or would be, useful."),
        about="verbalizations",
    ),
]
