"""Stored answers as plain rows, and as one row per trial."""

import json
from functools import cache
from typing import NamedTuple

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from annotation.config_sections.questions import CHOICE_SEPARATOR
from annotation.models import ActivityCounts, Answer
from annotation.task_types.base import ScreenRole
from annotation.task_types.questions import AnswerValue

TRIAL_ROLES = [ScreenRole.PRETEST, ScreenRole.TRIAL]  # Those of the screens that complete a trial.


class AnswerRow(NamedTuple):
    annotator_id: int
    screen_id: int
    screen_role: str
    answer_values: dict[str, str | int]
    seconds: float | None
    copies: int | None
    pastes: int | None
    tab_departures: int | None


def format_answer_value(value: AnswerValue) -> str | int:
    """The value as one cell of a table."""
    return f"{CHOICE_SEPARATOR} ".join(value) if isinstance(value, list) else value


def cast_to_text(field: str) -> Cast:
    """Select a JSON field unparsed, so that a value that many rows share is parsed only once."""
    return Cast(field, TextField())


def query_answer_rows(answers: QuerySet[Answer], roles: list[ScreenRole]) -> list[AnswerRow]:
    """The `answers` to screens of `roles`, by annotator and in order."""

    @cache
    def parse_values(values_json: str) -> dict[str, str | int]:
        return {name: format_answer_value(value) for name, value in json.loads(values_json).items()}

    ordered = answers.filter(screen__role__in=roles).order_by("annotator", "position")
    rows = ordered.values_list(
        "annotator", "screen", "screen__role", cast_to_text("values"), "seconds", *ActivityCounts._fields
    )
    return [
        AnswerRow(annotator_id, screen_id, role, parse_values(values), *numbers)
        for annotator_id, screen_id, role, values, *numbers in rows
    ]


def query_trial_answers(answers: QuerySet[Answer]) -> list[AnswerRow]:
    """One row for each completed trial. A trial of two screens has the values and the totals of both."""
    trials = []
    initial_rows: dict[int, AnswerRow] = {}  # By annotator.
    for row in query_answer_rows(answers, [*TRIAL_ROLES, ScreenRole.INITIAL]):
        if row.screen_role == ScreenRole.INITIAL:
            initial_rows[row.annotator_id] = row
        elif initial := initial_rows.pop(row.annotator_id, None):
            seconds = round((initial.seconds or 0) + (row.seconds or 0), 3)
            counted_fields = ActivityCounts._fields if row.copies is not None else ()
            totals = {field: getattr(initial, field) + getattr(row, field) for field in counted_fields}
            trials.append(
                row._replace(answer_values=initial.answer_values | row.answer_values, seconds=seconds, **totals)
            )
        else:
            trials.append(row)
    return trials
