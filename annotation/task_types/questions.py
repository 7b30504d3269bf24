"""Questions in the format that is frozen in a screen and sent to annotators."""

from collections.abc import Iterable
from typing import NamedTuple, NotRequired, TypedDict

type AnswerValue = str | int | list[str]  # A list answers a multiple-choice question.
type AnswerValues = dict[str, AnswerValue]  # By question name.


RATING_POINTS = 7


class RatingWording(NamedTuple):
    text: str
    low: str
    high: str


class Choice(TypedDict):
    value: str | int
    text: str


class QuestionSpec(TypedDict):
    """The order of the keys is part of a study's digest."""

    name: str
    text: str
    type: str
    required: bool
    choices: list[Choice]
    low: NotRequired[str]  # The labels of a scale's endpoints.
    high: NotRequired[str]
    min: NotRequired[int]  # A slider's bounds.
    max: NotRequired[int]
    show_if: NotRequired[dict[str, list[str]]]  # It is asked if each of these questions has one of its values.


def build_choice_question(name: str, text: str, values: Iterable[str | int], required: bool = True) -> QuestionSpec:
    choices = [Choice(value=value, text=str(value)) for value in values]
    return QuestionSpec(name=name, text=text, type="choice", required=required, choices=choices)


def build_scale_question(name: str, text: str, points: int, low: str, high: str, required: bool = True) -> QuestionSpec:
    """A rating from 1 to `points`."""
    question = build_choice_question(name, text, range(1, points + 1), required)
    question["type"] = "scale"
    question["low"] = low
    question["high"] = high
    return question
