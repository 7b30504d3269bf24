"""A researcher's operations on annotators: invitations, exclusions and releasing slots."""

from collections import Counter
from collections.abc import Iterable

from django.db import transaction

from annotation.models import Annotator, Invitation, Study
from annotation.queries.changes import describe_overfilled_slots, find_overfilled_slots
from annotation.queries.progress import ExclusionCode, build_annotator_rows
from annotation.queries.slots import get_free_slots
from annotation.services.enrollment import get_late_finisher_state
from annotation.slot_claims import lock_study, reconcile_slot, release_working_annotator
from corpus.exceptions import BadInput

MAX_INVITATIONS = 10_000
MAX_NAME_LENGTH = 200
MAX_LISTED_NAMES = 10


def create_invitations(study: Study, names: Iterable[str]) -> list[Invitation]:
    """Create a personal link for each non-blank name. A link takes a slot only when its holder consents."""
    if study.state == Study.State.DRAFT or study.simulated:
        raise BadInput(
            "People can be invited once a study is open, and never to a simulated one.",
            code="study_not_joinable",
            state=study.state,
        )
    stripped_names = [name.strip() for name in names if name.strip()]
    has_invalid_name = any(len(name) > MAX_NAME_LENGTH or not name.isprintable() for name in stripped_names)
    if len(stripped_names) > MAX_INVITATIONS or has_invalid_name:
        raise BadInput(
            f"Invite at most {MAX_INVITATIONS:,} people at once, "
            f"each by one line of up to {MAX_NAME_LENGTH} characters.",
            code="invalid_invitation_names",
        )
    return Invitation.objects.bulk_create(Invitation(study=study, name=name) for name in stripped_names)


def get_invitation_warnings(study: Study, invitations: Iterable[Invitation]) -> list[str]:
    """Return what the researcher should know before sending the newly created `invitations`."""
    warnings = []
    if duplicate_names := _find_duplicate_names(study, invitations):
        listed_names = ", ".join(duplicate_names[:MAX_LISTED_NAMES])
        if len(duplicate_names) > MAX_LISTED_NAMES:
            listed_names += f" and {len(duplicate_names) - MAX_LISTED_NAMES:,} more"
        warnings.append(f"Invited more than once: {listed_names}. Each link is good for a place of its own.")
    if study.is_in_pilot_phase:
        warnings.append("These links are for the pilot, and stop working when the study opens.")
    if study.state not in (Study.State.OPEN, Study.State.PILOT):
        warnings.append(f"The study is {study.state}, so these links work only once you open it again.")
    return warnings


def _find_duplicate_names(study: Study, invitations: Iterable[Invitation]) -> list[str]:
    valid_invitations = study.invitations.all()
    if not study.is_in_pilot_phase:
        valid_invitations = valid_invitations.exclude(annotator__pilot=True)
    name_counts = Counter(name.casefold() for name in valid_invitations.values_list("name", flat=True))
    names = {invitation.name.casefold(): invitation.name for invitation in invitations}
    return [name for folded_name, name in names.items() if name_counts[folded_name] > 1]


def get_annotator_by_pseudonym(study: Study, pseudonym: str) -> Annotator:
    for annotator in study.annotators.all():
        if annotator.pseudonym.casefold() == pseudonym.strip().casefold():
            return annotator
    raise BadInput(f"{study.name!r} has no annotator {pseudonym!r}.", code="unknown_annotator", pseudonym=pseudonym)


def exclude_annotator(annotator: Annotator, reason: str) -> None:
    if not reason.strip():
        raise BadInput("An exclusion needs a reason.", code="exclusion_reason_required")
    _save_exclusion(annotator, reason.strip())


@transaction.atomic
def _save_exclusion(annotator: Annotator, reason: str) -> None:
    lock_study(annotator.study)
    if not reason:
        Annotator.objects.filter(pk=annotator.pk).exclude(exclusion="").update(exclusion_undone=True)
    annotator.exclusion = reason
    annotator.save(update_fields=["exclusion"])
    reconcile_slot(annotator.study, annotator.slot_id)
    annotator.refresh_from_db()


def include_annotator(annotator: Annotator) -> None:
    """Undo `exclude_annotator`, or else count a late finisher. The study's automatic exclusion rules still apply."""
    (row,) = build_annotator_rows(annotator.study, [annotator])
    if row.is_excluded_as_late:
        with transaction.atomic():
            unchanged = Annotator.objects.filter(pk=annotator.pk, state=annotator.state)
            unchanged.update(state=get_late_finisher_state(annotator), included_late=True)
            reconcile_slot(annotator.study, annotator.slot_id)
        annotator.refresh_from_db()
    else:
        _save_exclusion(annotator, "")


def describe_exclusion(annotator: Annotator) -> str:
    description = f"{annotator.pseudonym} is left out of the results. Their answers are kept."
    if get_free_slots(annotator.study).filter(pk=annotator.slot_id).exists() and not annotator.pilot:
        description += " Their place is free for someone else."
    return description


def describe_inclusion(annotator: Annotator) -> str:
    (row,) = build_annotator_rows(annotator.study, [annotator])
    if row.progress.exclusion_code is ExclusionCode.SURPLUS:
        return (
            f"{annotator.pseudonym} is still left out of the results, because someone else has taken their place. "
            "They count again if that person is excluded or does not finish."
        )
    if row.progress.excluded:
        return f"{annotator.pseudonym} is still left out of the results: {row.progress.excluded}."
    description = f"{annotator.pseudonym} is not excluded now."
    for pseudonyms in find_overfilled_slots(annotator.study):
        if annotator.pseudonym in pseudonyms:
            description += f" {describe_overfilled_slots([pseudonyms])}"
    return description


def release_slot(annotator: Annotator) -> None:
    """Free the slot of a working annotator. Their answers are kept."""
    if not release_working_annotator(annotator):
        raise BadInput(
            f"{annotator.pseudonym} is not working on the study, so there is no place to free.",
            code="annotator_not_working",
            pseudonym=annotator.pseudonym,
        )
    annotator.refresh_from_db()
