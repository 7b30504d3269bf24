"""Each annotator's answers to the study's `before` and `after` questions, including excluded annotators."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from annotation.models import Annotator, Answer, Screen, Study
from annotation.queries.answer_rows import format_answer_value
from annotation.queries.progress import AnnotatorProgress, build_annotator_rows

WHEN_BY_ROLE = {Screen.Role.PAGE.value: "before", Screen.Role.QUESTIONNAIRE.value: "after"}


class OwnAnswer(NamedTuple):
    when: str
    question: str  # The question's name.
    text: str
    value: str | int


class OwnAnswerRow(NamedTuple):
    annotator: Annotator
    progress: AnnotatorProgress
    answers: list[OwnAnswer]


def build_own_answer_rows(study: Study, annotators: Sequence[Annotator]) -> list[OwnAnswerRow]:
    answers = Answer.objects.filter(annotator__in=annotators, screen__role__in=WHEN_BY_ROLE, screen__condition="")
    rows = answers.order_by("position").values_list("annotator", "screen__role", "screen__questions", "values")
    answers_by_annotator: dict[int, list[OwnAnswer]] = defaultdict(list)
    for annotator_id, role, questions, values in rows:
        answers_by_annotator[annotator_id] += [
            OwnAnswer(
                WHEN_BY_ROLE[role], question["name"], question["text"], format_answer_value(values[question["name"]])
            )
            for question in questions
            if question["name"] in values
        ]
    return [
        OwnAnswerRow(row.annotator, row.progress, answers_by_annotator[row.annotator.pk])
        for row in build_annotator_rows(study, annotators)
    ]
