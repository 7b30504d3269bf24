"""The queries that every answer executes. They are raw SQL because the ORM's overhead exceeds their execution time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC
from typing import Any

import orjson
from django.db import connection, transaction

from annotation.models import ActivityCounts, Annotator, AnnotatorSlot, Screen, Study
from annotation.task_types.questions import AnswerValues

ANNOTATOR_FIELDS = [
    "id",
    "study_id",
    "number",
    "slot_id",
    "state",
    "position",
    "failed_checks",
    "counts_activity",
    "has_answer_rules",
    "last_active",
]
ANNOTATOR_QUERY = f"""
    SELECT {", ".join(f"annotator.{field}" for field in ANNOTATOR_FIELDS)}, study.state, slot.screens, slot.trials_end
    FROM annotation_annotator annotator
    JOIN annotation_study study ON study.id = annotator.study_id
    JOIN annotation_annotatorslot slot ON slot.id = annotator.slot_id
    WHERE annotator.token = %s AND NOT annotator.offline"""

_write_lock = threading.Lock()


@contextmanager
def write_transaction() -> Iterator[None]:
    """An outermost transaction. On SQLite it holds `_write_lock`, because busy-handler backoff starves writers."""
    lock = _write_lock if connection.vendor == "sqlite" else nullcontext()
    with lock, transaction.atomic():
        yield


def _fetch_row(query: str, parameter: str | int) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(query, [parameter])
        return cursor.fetchone()


def find_annotator(token: str) -> Annotator | None:
    """Load the fields of the annotator, study and slot that an answer needs. All other fields are deferred."""
    row = _fetch_row(ANNOTATOR_QUERY, token)
    if row is None:
        return None
    *values, last_active, study_state, screen_ids, trials_end = row
    annotator = Annotator.from_db("default", ANNOTATOR_FIELDS, [*values, last_active.replace(tzinfo=UTC)])
    annotator.study = Study.from_db("default", ["id", "state"], [annotator.study_id, study_state])
    annotator.slot = AnnotatorSlot.from_db(
        "default", ["id", "screens", "trials_end"], [annotator.slot_id, orjson.loads(screen_ids), trials_end]
    )
    return annotator


def get_current_screen(annotator: Annotator) -> Screen:
    screen_id = annotator.slot.screens[annotator.position]
    role, html, questions, expected = _fetch_row(
        "SELECT role, html, questions, expected FROM annotation_screen WHERE id = %s", screen_id
    )
    fields = ["id", "role", "html", "questions", "expected"]
    return Screen.from_db("default", fields, [screen_id, role, html, orjson.loads(questions), expected])


def save_progress(annotator: Annotator, expected_position: int, expected_state: str) -> bool:
    """Compare-and-swap: save only if the stored row has the expected position and state. Return whether it did."""
    last_active = connection.ops.adapt_datetimefield_value(annotator.last_active)
    new_values: list[Any] = [annotator.position, str(annotator.state), annotator.failed_checks, last_active]
    with connection.cursor() as cursor:
        cursor.execute(
            """UPDATE annotation_annotator SET position = %s, state = %s, failed_checks = %s, last_active = %s
            WHERE id = %s AND position = %s AND state = %s""",
            [*new_values, annotator.pk, expected_position, expected_state],
        )
        return cursor.rowcount == 1


def insert_answer(
    annotator: Annotator,
    position: int,
    screen: Screen,
    values: AnswerValues,
    seconds: float | None,
    activity: ActivityCounts,
) -> None:
    """Do nothing if the annotator already has an answer at `position`."""
    counts = activity if annotator.counts_activity else [None] * len(activity)
    created = connection.ops.adapt_datetimefield_value(annotator.last_active)
    with connection.cursor() as cursor:
        cursor.execute(
            """INSERT INTO annotation_answer
            (annotator_id, position, screen_id, "values", seconds, created, copies, pastes, tab_departures)
            VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT (annotator_id, position) DO NOTHING""",
            [
                annotator.pk,
                position,
                screen.pk,
                connection.ops.adapt_json_value(values, None),
                seconds,
                created,
                *counts,
            ],
        )
