"""Which annotator slots are free, held or idle."""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from annotation.models import Annotator, AnnotatorSlot, Study

SLOT_HOLDING_STATES = [Annotator.State.WORKING, Annotator.State.FINISHED]


class SlotCounts(NamedTuple):
    total: int
    finished: int
    working: int
    idle: int
    free: int

    @property
    def is_full(self) -> bool:
        return self.total > 0 and self.free + self.idle == 0


def get_slot_holders(study: Study) -> QuerySet[Annotator]:
    return study.annotators.filter(state__in=SLOT_HOLDING_STATES, pilot=False, vacated=False)


def get_idle_annotators(study: Study) -> QuerySet[Annotator]:
    """Online annotators who hold an unfinished slot and have exceeded `idle_minutes`."""
    cutoff = timezone.now() - timedelta(minutes=study.config.idle_minutes)
    return get_slot_holders(study).filter(state=Annotator.State.WORKING, offline=False, last_active__lt=cutoff)


def get_free_slots(study: Study) -> QuerySet[AnnotatorSlot]:
    holders = Annotator.objects.filter(slot=OuterRef("pk"), state__in=SLOT_HOLDING_STATES, pilot=False, vacated=False)
    return study.slots.filter(~Exists(holders))


def count_slots(study: Study) -> SlotCounts:
    if study.state == Study.State.DRAFT:  # Any slots belong to an unfinished attempt to freeze it.
        return SlotCounts(0, 0, 0, 0, 0)
    holders = get_slot_holders(study)
    total, held, idle = study.slots.count(), holders.count(), get_idle_annotators(study).count()
    finished = holders.filter(state=Annotator.State.FINISHED).count()
    return SlotCounts(total, finished, working=held - finished - idle, idle=idle, free=total - held)
