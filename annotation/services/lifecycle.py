"""A study's state transitions. Leaving the draft state freezes its screens."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched

import orjson
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from annotation.config import StudyConfig
from annotation.models import AnnotatorSlot, Invitation, Screen, Study, generate_secret
from annotation.screens.sequences import ScreenSequenceBuilder
from annotation.services.drafts import iter_frozen_batches
from annotation.services.validation import require_valid_explanations
from corpus.exceptions import BadInput
from corpus.io.validation import validate_model
from jobs.queue import ProgressCallback, ignore_progress

State = Study.State
SCREEN_BATCH_SIZE = 200  # Screens per transaction.
SLOT_BATCH_SIZE = 200

STATE_TRANSITIONS: dict[str, list[str]] = {
    State.DRAFT: [State.PILOT, State.OPEN],
    State.PILOT: [State.OPEN, State.PAUSED, State.CLOSED],
    State.OPEN: [State.PAUSED, State.CLOSED],
    State.PAUSED: [State.OPEN, State.CLOSED],
    State.CLOSED: [State.OPEN],
}


def get_next_states(study: Study) -> list[str]:
    """A paused or closed pilot can also be resumed."""
    if study.is_in_pilot_phase and study.state != State.PILOT:
        return [State.PILOT, *STATE_TRANSITIONS[study.state]]
    return STATE_TRANSITIONS[study.state]


def change_state(study: Study, state: str, progress: ProgressCallback = ignore_progress) -> None:
    if state == study.state:
        return
    if state not in get_next_states(study):
        raise BadInput(
            f"{study.name!r} is {study.state}, so it can only become {' or '.join(get_next_states(study))}.",
            code="invalid_state_transition",
            current=study.state,
            requested=state,
        )
    digest = _freeze_study(study, progress) if study.state == State.DRAFT else study.digest
    with _lock_unmodified_study(study):
        if state == State.OPEN and study.is_in_pilot_phase:
            _invalidate_pilot_links(study)
        _count_interruption(study, state)
        if state == State.OPEN and study.opened is None:
            study.opened = timezone.now()
        study.closed = timezone.now() if state == State.CLOSED else None
        study.state, study.digest = state, digest
        study.save(update_fields=["state", "digest", "code", "opened", "closed"])


def _count_interruption(study: Study, new_state: str) -> None:
    """Count the pauses and reopenings that the report lists. Those of a pilot are omitted."""
    opened_study = Study.objects.filter(pk=study.pk, opened__isnull=False)
    if new_state == State.PAUSED:
        opened_study.update(pause_count=F("pause_count") + 1)
    elif study.state == State.CLOSED:
        opened_study.update(reopen_count=F("reopen_count") + 1)
    study.refresh_from_db(fields=["pause_count", "reopen_count"])


def _invalidate_pilot_links(study: Study) -> None:
    study.code = generate_secret()
    unused_invitations = list(study.invitations.filter(annotator__isnull=True))
    for invitation in unused_invitations:
        invitation.code = generate_secret()
    Invitation.objects.bulk_update(unused_invitations, ["code"], batch_size=SLOT_BATCH_SIZE)


@contextmanager
def _lock_unmodified_study(study: Study) -> Iterator[None]:
    """A transaction that locks the study's row, and fails if it has changed since it was loaded."""
    with transaction.atomic():
        stored = (
            Study.objects.select_for_update().filter(pk=study.pk).values_list("state", "source", "freeze_token").first()
        )
        if stored != (study.state, study.source, study.freeze_token):
            raise BadInput(
                f"Someone else has just changed {study.name!r}. Look at it again.",
                code="concurrent_modification",
                name=study.name,
            )
        yield


def _freeze_study(study: Study, progress: ProgressCallback) -> str:
    """Save the screens and the slots, and return the digest of everything that annotators will be sent.

    Both are saved in batches while they are built, so that answers to other studies do not wait for the write lock.
    """
    validate_model(StudyConfig, study.source, study.name)  # A stored draft may predate a validation rule.
    require_valid_explanations(study)
    _start_freeze_attempt(study)
    digest = hashlib.sha256()
    sequences: list[list[Screen]] = []
    unsaved_screens: list[Screen] = []
    screen_indices: dict[int, int] = {}  # By `id(screen)`, in order of first appearance.
    stimulus_count = sum(shape.stimulus_count for shape in study.get_dataset_shapes())
    for sequence in ScreenSequenceBuilder(study):
        sequences.append(sequence)
        for screen in sequence:
            if id(screen) in screen_indices:
                continue
            screen_indices[id(screen)] = len(screen_indices)
            digest.update(orjson.dumps([screen.kind, screen.html, screen.questions]))
            screen.study = study
            unsaved_screens.append(screen)
            if len(unsaved_screens) == SCREEN_BATCH_SIZE:
                _save_screens(study, unsaved_screens)
                unsaved_screens = []
                progress(min(len(screen_indices) / stimulus_count, 1))
    _save_screens(study, unsaved_screens)
    digest.update(orjson.dumps([[screen_indices[id(screen)] for screen in sequence] for sequence in sequences]))
    _save_slots(study, sequences)
    return digest.hexdigest()


def _start_freeze_attempt(study: Study) -> None:
    """Make any concurrent attempt fail at its next batch, and delete the rows of earlier attempts."""
    study.freeze_token = generate_secret()
    Study.objects.filter(pk=study.pk, state=State.DRAFT).update(freeze_token=study.freeze_token)
    for batch in iter_frozen_batches(study):
        with _lock_unmodified_study(study):
            batch.delete()


def _save_screens(study: Study, screens: list[Screen]) -> None:
    with _lock_unmodified_study(study):
        Screen.objects.bulk_create(screens)
    for screen in screens:
        screen.html = ""  # Release it: the HTML dominates the memory use of a large study.


def _build_slot(study: Study, number: int, sequence: list[Screen]) -> AnnotatorSlot:
    last_trial_index = max(index for index, screen in enumerate(sequence) if screen.role == Screen.Role.TRIAL)
    screen_ids = [screen.pk for screen in sequence]
    return AnnotatorSlot(study=study, number=number, screens=screen_ids, trials_end=last_trial_index + 1)


def _save_slots(study: Study, sequences: list[list[Screen]]) -> None:
    for batch in batched(enumerate(sequences), SLOT_BATCH_SIZE, strict=False):
        slots = [_build_slot(study, number, sequence) for number, sequence in batch]
        with _lock_unmodified_study(study):
            AnnotatorSlot.objects.bulk_create(slots)
