"""Assign slots to annotators, who join online or answer in a workbook."""

from collections.abc import Callable
from typing import NamedTuple

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from annotation.models import Annotator, AnnotatorSlot, Invitation, Study
from annotation.prolific.sync import get_unverified_pseudonyms, is_sync_enabled, sync_for_newcomer
from annotation.queries.raw_sql import write_transaction
from annotation.queries.slots import count_slots, get_free_slots, get_idle_annotators
from annotation.slot_claims import lock_study, reconcile_slot
from corpus.exceptions import BadInput
from verbalizers.translation import mark_translatable, translate

NOT_JOINABLE_MESSAGES = {
    "draft": mark_translatable("This study has not opened yet."),
    "paused": mark_translatable("This study is paused. Please try again later."),
    "closed": mark_translatable("This study has closed. Thank you for your interest."),
}
PAUSED_WITHOUT_RETRY_MESSAGE = mark_translatable("This study is paused.")  # A returned submission cannot be retried.
FULL_MESSAGE = mark_translatable("This study is full. Thank you for your interest.")
INVITATION_REQUIRED_MESSAGE = mark_translatable(
    "This study needs a personal invitation. Please open the whole link that you were sent."
)
PROLIFIC_ID_REQUIRED_MESSAGE = mark_translatable(
    "This study needs your Prolific ID. Please open it through Prolific, or enter the ID."
)
ALREADY_JOINED_MESSAGE = mark_translatable(
    "You have already joined this study. "
    "To go on or to withdraw, open your link from Prolific, your personal link or your first browser."
)
RETURN_SUBMISSION_MESSAGE = mark_translatable("Please return your submission on Prolific.")


class ParticipationError(Exception):
    """The study cannot accept this annotator or this answer. The message is shown to the annotator."""


class StudyFullError(ParticipationError):
    """No slot is free or idle."""


class SessionConflictError(ParticipationError):
    """The Prolific id has joined with another submission id. Only Prolific knows which is the right one."""


class JoinRequest(NamedTuple):
    """The identifiers that a client sends when joining. Each may be empty."""

    key: str = ""
    invitation: str = ""
    prolific_pid: str = ""
    prolific_study: str = ""
    prolific_session: str = ""


def find_joinable_study(code: str) -> Study | None:
    return Study.objects.filter(code=code, simulated=False).first()


def check_admission(study: Study, request: JoinRequest) -> Annotator | None:
    """Raise as `join_study` would, but take no slot. Return the annotator if `request` identifies one."""
    return _retry_after_sync(_check_admission, study, request)


def join_study(study: Study, request: JoinRequest) -> Annotator:
    """Create an annotator, or return the existing one if `request` identifies someone who has joined before."""
    return _retry_after_sync(_enroll_annotator, study, request)


def _retry_after_sync[T](attempt: Callable[[Study, JoinRequest], T], study: Study, request: JoinRequest) -> T:
    try:
        return attempt(study, request)
    except StudyFullError, SessionConflictError:
        if not is_sync_enabled(study):
            raise
    sync_for_newcomer(study)
    return attempt(study, request)


def _check_admission(study: Study, request: JoinRequest) -> Annotator | None:
    annotator = _find_annotator_or_require_open(study, request, _find_invitation(study, request))
    if annotator is None and study.state != Study.State.PILOT and count_slots(study).is_full:
        raise StudyFullError(_format_refusal(FULL_MESSAGE, study, request))
    return annotator


def _find_annotator_or_require_open(
    study: Study, request: JoinRequest, invitation: Invitation | None
) -> Annotator | None:
    if invitation is None and (request.invitation or study.config.invitation_only):
        raise ParticipationError(_format_refusal(INVITATION_REQUIRED_MESSAGE, study, request))
    if annotator := _find_returning_annotator(study, request, invitation):
        return annotator
    if study.state in NOT_JOINABLE_MESSAGES:
        raise ParticipationError(_format_refusal(NOT_JOINABLE_MESSAGES[study.state], study, request))
    return None


def _format_refusal(message: str, study: Study, request: JoinRequest) -> str:
    is_from_prolific = request.prolific_pid or (study.config.prolific and not request.invitation)
    if not is_from_prolific:
        return translate(message)
    if message == NOT_JOINABLE_MESSAGES["paused"]:
        message = PAUSED_WITHOUT_RETRY_MESSAGE
    return f"{translate(message)} {translate(RETURN_SUBMISSION_MESSAGE)}"


@write_transaction()
def _enroll_annotator(study: Study, request: JoinRequest) -> Annotator:
    study = lock_study(study)
    invitation = _find_invitation(study, request)
    if annotator := _find_annotator_or_require_open(study, request, invitation):
        return annotator
    number = _get_next_annotator_number(study)
    is_pilot = study.state == Study.State.PILOT
    if study.config.prolific and not (request.prolific_pid or invitation or is_pilot):
        raise ParticipationError(translate(PROLIFIC_ID_REQUIRED_MESSAGE))
    # Pilot annotators cycle through the slots without holding them.
    slot = study.slots.get(number=(number - 1) % study.slots.count()) if is_pilot else _acquire_slot(study)
    if slot is None:
        raise StudyFullError(_format_refusal(FULL_MESSAGE, study, request))
    return Annotator.objects.create(
        study=study,
        number=number,
        slot=slot,
        pilot=is_pilot,
        invitation=invitation,
        prolific_pid=request.prolific_pid,
        prolific_study=request.prolific_study,
        prolific_session=request.prolific_session,
        join_key=request.key,
        counts_activity=study.config.count_activity,
        has_answer_rules=study.config.exclude.has_answer_rules,
        last_active=timezone.now(),
    )


@write_transaction()
def decline_study(study: Study, request: JoinRequest) -> Annotator | None:
    """Undo a join that has no answers, such as one whose response was lost. Return the annotator if they remain."""
    study = lock_study(study)
    annotator = _find_returning_annotator(study, request, _find_invitation(study, request))
    if annotator is None:
        return None
    annotator = study.annotators.select_for_update().get(pk=annotator.pk)
    if annotator.position > 0 or annotator.answers.exists():
        return annotator
    annotator.delete()
    reconcile_slot(study, annotator.slot_id)
    return None


def get_late_finisher_state(annotator: Annotator) -> Annotator.State:
    """The state of a replaced annotator who has answered every trial. Save it in the same transaction."""
    study = lock_study(annotator.study)
    if annotator.pilot or get_free_slots(study).filter(pk=annotator.slot_id).exists():
        return Annotator.State.FINISHED
    return Annotator.State.LATE


@transaction.atomic
def allocate_offline_slots(study: Study, count: int | None = None) -> list[Annotator]:
    """Create offline annotators for `count` free slots, or for all of them."""
    study = lock_study(study)
    if study.state != Study.State.OPEN or study.simulated:
        raise BadInput(f"{study.name!r} is {study.state}. Open it first.", code="study_not_open", state=study.state)
    if obstacle := study.config.offline_obstacle:
        raise BadInput(
            f"A workbook cannot enforce the order of this study's screens: {obstacle}. Run it in the browser.",
            code="offline_not_supported",
            task=study.config.task.name,
        )
    free_slot_ids = list(get_free_slots(study).order_by("number").values_list("pk", flat=True))
    count = count or len(free_slot_ids)
    if not 0 < count <= len(free_slot_ids):
        raise BadInput(
            f"{study.name!r} has {len(free_slot_ids)} free places.",
            code="too_few_free_slots",
            available=len(free_slot_ids),
        )
    return Annotator.objects.bulk_create(
        Annotator(study=study, number=number, slot_id=slot_id, offline=True, last_active=timezone.now())
        for number, slot_id in enumerate(free_slot_ids[:count], start=_get_next_annotator_number(study))
    )


def _find_invitation(study: Study, request: JoinRequest) -> Invitation | None:
    return study.invitations.filter(code=request.invitation).first() if request.invitation else None


def _get_next_annotator_number(study: Study) -> int:
    return (study.annotators.aggregate(last=Max("number"))["last"] or 0) + 1


def _find_returning_annotator(study: Study, request: JoinRequest, invitation: Invitation | None) -> Annotator | None:
    if invitation and (annotator := study.annotators.filter(invitation=invitation).first()):
        return annotator
    if request.key and (annotator := study.annotators.filter(join_key=request.key).first()):
        return annotator
    return _find_prolific_annotator(study, request) if request.prolific_pid else None


def _find_prolific_annotator(study: Study, request: JoinRequest) -> Annotator | None:
    """A participant id is not secret, so it takes the submission id to resume, or to keep the id's owner out."""
    same_id_annotators = list(study.annotators.filter(prolific_pid__iexact=request.prolific_pid))
    if same_id_annotators and not request.prolific_session:
        raise ParticipationError(translate(ALREADY_JOINED_MESSAGE))
    for annotator in same_id_annotators:
        if annotator.prolific_session.lower() == request.prolific_session.lower():
            return annotator
    rival_pseudonyms = {annotator.pseudonym for annotator in same_id_annotators if annotator.prolific_session}
    if rival_pseudonyms and rival_pseudonyms - get_unverified_pseudonyms(study):
        raise SessionConflictError(translate(ALREADY_JOINED_MESSAGE))
    return None


def _acquire_slot(study: Study) -> AnnotatorSlot | None:
    """Return the first free slot. If there is none, replace the annotator who has been idle longest."""
    if slot := get_free_slots(study).order_by("number").first():
        return slot
    for annotator in get_idle_annotators(study).order_by("last_active"):
        still_idle = get_idle_annotators(study).filter(pk=annotator.pk)  # An answer may have arrived concurrently.
        if still_idle.update(state=Annotator.State.REPLACED):
            reconcile_slot(study, annotator.slot_id)
            if get_free_slots(study).filter(pk=annotator.slot_id).exists():
                return annotator.slot
    return None
