"""Serve an annotator's current step, and store or erase their answers."""

from collections.abc import Mapping
from typing import Any, TypedDict

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone
from django.utils.html import format_html

from annotation.models import ActivityCounts, Annotator, Screen, Study
from annotation.queries import raw_sql
from annotation.screens.builders import PREVIOUS_ANSWER_HTML
from annotation.screens.final_page import COMPLETE_STATES, render_final_page
from annotation.screens.questions import InvalidAnswerError, validate_answer_values
from annotation.screens.screening import has_passed_comprehension, is_eligible
from annotation.services.enrollment import ParticipationError, get_late_finisher_state
from annotation.slot_claims import lock_study, reconcile_slot
from annotation.task_types.questions import AnswerValues, QuestionSpec
from verbalizers.translation import translate

State = Annotator.State
ENDED_STATES = (State.WITHDRAWN, State.SCREENED_OUT, State.INELIGIBLE, State.FAILED_COMPREHENSION)
NO_ACTIVITY = ActivityCounts()

# Sent with `study` after a withdrawal, so that caches can drop their copies of the answers.
answers_erased = Signal()


class Step(TypedDict):
    """The allow-list of everything that an annotator is sent."""

    id: str
    kind: str
    html: str
    questions: list[QuestionSpec]
    position: int
    length: int


def _format_step_id(annotator: Annotator, position: int) -> str:
    return f"{annotator.number}-{position}"


def _is_at_end(annotator: Annotator) -> bool:
    return annotator.position == len(annotator.slot.screens)


def build_current_step(annotator: Annotator) -> Step:
    is_active = annotator.state in (State.WORKING, *COMPLETE_STATES) and annotator.study.state != Study.State.CLOSED
    if is_active and not _is_at_end(annotator):
        screen = raw_sql.get_current_screen(annotator)
        kind, html, questions = screen.kind, _insert_previous_answer(annotator, screen.html), screen.questions
    else:
        kind, html, questions = "done", render_final_page(annotator), []
    return Step(
        id=_format_step_id(annotator, annotator.position),
        kind=kind,
        html=html,
        questions=questions,
        position=annotator.position,
        length=len(annotator.slot.screens),
    )


def _insert_previous_answer(annotator: Annotator, html: str) -> str:
    if PREVIOUS_ANSWER_HTML not in html:
        return html
    answers = annotator.answers.filter(position=annotator.position - 1)
    for values, questions in answers.values_list("values", "screen__questions"):
        html = fill_previous_answer(html, questions, values)
    return html


def fill_previous_answer(html: str, questions: list[QuestionSpec], values: AnswerValues) -> str:
    """`questions` and `values` are those of the preceding step. A language model's `values` can be empty."""
    if not (questions and values):
        return html
    return html.replace(PREVIOUS_ANSWER_HTML, format_html("<bdi>{}</bdi>", values.get(questions[0]["name"])))


def get_instructions(annotator: Annotator) -> str:
    """The HTML of the annotator's instructions, which only the `before` questions can precede."""
    screen_ids = annotator.slot.screens[:2]
    screens = Screen.objects.in_bulk(screen_ids)
    return next(screens[screen_id].html for screen_id in screen_ids if not screens[screen_id].questions)


def submit_answer(
    annotator: Annotator,
    step_id: str,
    values: Mapping[str, Any],
    seconds: float | None = None,
    activity: ActivityCounts = NO_ACTIVITY,
) -> bool:
    """Commit an answer to the current step and advance. An answer to an earlier step is ignored.

    Return False if that earlier step has a different answer, which means that `values` is not a retry.
    `seconds` is the client's measurement. It is capped at the time that has elapsed on the server.
    """
    if step_id != _format_step_id(annotator, annotator.position):
        for position in reversed(range(annotator.position)):
            if step_id == _format_step_id(annotator, position):
                return _matches_stored_answer(annotator, position, values)
        raise InvalidAnswerError({"step": translate("This is not your current step.")})
    if _is_at_end(annotator):
        return True
    if annotator.state in ENDED_STATES or annotator.study.state == Study.State.CLOSED:
        raise ParticipationError(translate("This answer was not stored, because the study has ended."))
    elapsed_seconds = (timezone.now() - annotator.last_active).total_seconds()
    duration = elapsed_seconds if seconds is None else min(seconds, elapsed_seconds)
    screen = raw_sql.get_current_screen(annotator)
    validated_values = validate_answer_values(screen.questions, values)
    if _record_answer(annotator, screen, validated_values, round(duration, 3), activity):
        return True
    try:
        annotator.refresh_from_db()
    except Annotator.DoesNotExist:
        raise ParticipationError(
            translate("This answer was not stored, because you declined in another window.")
        ) from None
    return submit_answer(annotator, step_id, validated_values, seconds, activity)


def submit_simulated_answer(annotator: Annotator, values: AnswerValues) -> None:
    """Store a language model's validated answer to the current step. It has no duration, and may be empty."""
    if not _record_answer(annotator, raw_sql.get_current_screen(annotator), values, None):
        raise ParticipationError("Another process is answering for this simulated annotator.")


def _matches_stored_answer(annotator: Annotator, position: int, values: Mapping[str, Any]) -> bool:
    answer = annotator.answers.select_related("screen").filter(position=position).first()
    if answer is None:  # It was erased by a withdrawal.
        return True
    try:
        return validate_answer_values(answer.screen.questions, values) == answer.values
    except InvalidAnswerError:
        return False


@raw_sql.write_transaction()
def _record_answer(
    annotator: Annotator,
    screen: Screen,
    values: AnswerValues,
    seconds: float | None,
    activity: ActivityCounts = NO_ACTIVITY,
) -> bool:
    """Store `values` and advance the annotator. Return False if a concurrent request changed the annotator first."""
    position, state = annotator.position, annotator.state
    annotator.last_active = timezone.now()
    # A replaced annotator's pending answer is stored, but they advance only if it completes their trials.
    if state != State.REPLACED:
        _advance_annotator(annotator, screen, values)
    elif position + 1 == annotator.slot.trials_end:
        annotator.position += 1
        annotator.state = get_late_finisher_state(annotator)
    may_change_slot = _may_change_slot(annotator, state, activity)
    if may_change_slot:
        lock_study(annotator.study)  # Before the annotator's row, in the same order as a join.
    if not raw_sql.save_progress(annotator, position, state):
        return False
    raw_sql.insert_answer(annotator, position, screen, values, seconds, activity)
    if may_change_slot:
        reconcile_slot(annotator.study, annotator.slot_id)
    return True


def _may_change_slot(annotator: Annotator, previous_state: str, activity: ActivityCounts) -> bool:
    """Whether an answer can free the slot or get its finisher excluded. Only such an answer costs further queries."""
    if annotator.state == State.FINISHED and previous_state == State.WORKING:
        return annotator.failed_checks > 0 or annotator.has_answer_rules
    if annotator.state == State.FINISHED and previous_state == State.FINISHED:
        return annotator.has_answer_rules and any(activity)
    return annotator.state != previous_state


def _advance_annotator(annotator: Annotator, screen: Screen, values: AnswerValues) -> None:
    annotator.position += 1
    study = annotator.study  # Its config costs a query, so only the rare screens below load it.
    if screen.is_failed_check(values):
        annotator.failed_checks += 1
        if study.config.exclude.is_screened_out(annotator.failed_checks):
            annotator.state = State.SCREENED_OUT
    elif screen.role == Screen.Role.PAGE and values and not (is_eligible(study.config, values) or study.simulated):
        annotator.state = State.INELIGIBLE
    elif screen.role == Screen.Role.COMPREHENSION and has_passed_comprehension(study.config, values):
        annotator.position += 1  # Skip the second attempt.
    elif screen.role == Screen.Role.SECOND_ATTEMPT and not has_passed_comprehension(study.config, values):
        annotator.state = State.FAILED_COMPREHENSION
    if annotator.position == annotator.slot.trials_end:
        annotator.state = State.FINISHED


def withdraw_annotator(annotator: Annotator) -> None:
    """Erase the annotator's answers and free their slot."""
    with transaction.atomic():
        lock_study(annotator.study)
        annotator.state, annotator.failed_checks = State.WITHDRAWN, 0
        annotator.save(update_fields=["state", "failed_checks"])
        annotator.answers.all().delete()
        reconcile_slot(annotator.study, annotator.slot_id)
    answers_erased.send(Annotator, study=annotator.study)
