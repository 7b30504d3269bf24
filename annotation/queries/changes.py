"""List the departures from a study's plan since it opened."""

from collections import defaultdict

from django.db.models import Count

from annotation.models import Annotator, Study
from annotation.queries.progress import build_annotator_rows
from annotation.queries.slots import count_slots
from corpus.pluralization import format_count


def list_changes_after_opening(study: Study) -> list[str]:
    """Return sentences that name annotators by pseudonym and hold no typed text, so that they can be published."""
    annotators = study.annotators.filter(pilot=False)
    annotators_by_change = {
        "Excluded by hand": annotators.exclude(exclusion=""),
        "Excluded by hand, which was later undone": annotators.filter(exclusion="", exclusion_undone=True),
        "Counted by hand, although they finished after their place was released": annotators.filter(included_late=True),
        "Withdrew, so that their answers were erased": annotators.filter(state=Annotator.State.WITHDRAWN),
    }
    changes = []
    for change, affected in annotators_by_change.items():
        if pseudonyms := [annotator.pseudonym for annotator in affected]:
            changes.append(f"{change}: {', '.join(pseudonyms)}.")
    if overfilled_slots := find_overfilled_slots(study):
        changes.append(describe_overfilled_slots(overfilled_slots))
    if study.pause_count:
        changes.append(f"The study was paused {format_count(study.pause_count, 'time')}.")
    if study.reopen_count:
        changes.append(f"The study was closed and opened again {format_count(study.reopen_count, 'time')}.")
    if study.state == Study.State.CLOSED and study.opened:
        counts = count_slots(study)
        if counts.finished < counts.total:
            changes.append(f"The study was closed with {counts.finished:,} of its {counts.total:,} places finished.")
    return changes


def find_overfilled_slots(study: Study) -> list[list[str]]:
    """Return the pseudonyms of each slot in which the trials of several annotators count.

    That happens if the researcher includes a late finisher, or if `exclude.unfinished` is false.
    """
    annotators = study.annotators.filter(pilot=False)
    reused_slots = annotators.order_by().values("slot").annotate(count=Count("pk")).filter(count__gt=1).values("slot")
    claimants = list(annotators.filter(slot__in=reused_slots).select_related("slot"))
    if not claimants:
        return []
    pseudonyms_by_slot = defaultdict(list)
    for row in build_annotator_rows(study, claimants):
        if row.progress.trials and not row.progress.excluded:
            pseudonyms_by_slot[row.annotator.slot_id].append(row.progress.annotator)
    return [pseudonyms for pseudonyms in pseudonyms_by_slot.values() if len(pseudonyms) > 1]


def describe_overfilled_slots(overfilled_slots: list[list[str]]) -> str:
    groups = "; ".join(" and ".join(pseudonyms) for pseudonyms in overfilled_slots)
    return f"Counted for the same place, so that some items have more annotators than planned: {groups}."
