"""Keep each slot with at most one annotator whose answers count, as exclusions are made and undone."""

from django.db import transaction

from annotation.models import Annotator, Study
from annotation.queries.progress import find_disqualified_ids
from corpus.exceptions import BadInput

State = Annotator.State


def lock_study(study: Study) -> Study:
    """Reload the study with a row lock, which serializes the assignment of its slots."""
    if locked_study := Study.objects.select_for_update(no_key=True).filter(pk=study.pk).first():
        return locked_study
    raise BadInput("The study has been deleted.", code="study_deleted")


@transaction.atomic
def reconcile_slot(study: Study, slot_id: int) -> None:
    """Apply `exclude.replace`. Call it after anything that frees the slot or changes whether a claimant counts.

    An excluded holder vacates the slot. A free slot goes to a claimant who counts: one whose exclusion was undone,
    or a late finisher. A holder who counts is never displaced.
    """
    study = lock_study(study)
    if study.simulated or not study.config.exclude.replace:
        return
    states = [State.WORKING, State.FINISHED, State.LATE]
    claimants = list(study.annotators.filter(slot=slot_id, state__in=states, pilot=False))
    # The rules judge a complete set of trials. A working annotator is excluded only by the researcher.
    finishers = [claimant for claimant in claimants if claimant.state != State.WORKING]
    disqualified_ids = find_disqualified_ids(study, finishers)
    workers = [claimant for claimant in claimants if claimant.state == State.WORKING and not claimant.exclusion]
    candidates = [finisher for finisher in finishers if finisher.pk not in disqualified_ids] + workers

    holder = next((claimant for claimant in claimants if claimant.state != State.LATE and not claimant.vacated), None)
    if holder in candidates:
        return
    if holder:
        study.annotators.filter(pk=holder.pk).update(vacated=True)
    if candidates:
        new_holder = study.annotators.filter(pk=candidates[0].pk)
        new_holder.update(vacated=False)
        new_holder.filter(state=State.LATE).update(state=State.FINISHED)


@transaction.atomic
def release_working_annotator(annotator: Annotator) -> bool:
    """Free the annotator's slot. Return False if they are not working, as when their last trial has just arrived."""
    lock_study(annotator.study)
    working = Annotator.objects.filter(pk=annotator.pk, state=State.WORKING)
    if not working.update(state=State.REPLACED, released=True):
        return False
    reconcile_slot(annotator.study, annotator.slot_id)
    return True
