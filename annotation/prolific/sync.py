"""Free the slots of abandoned submissions, and store how a study's annotators compare with Prolific's list."""

import threading
from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from annotation.models import Annotator, ProlificSync, Study
from annotation.prolific.client import fetch_submissions, get_api_token
from annotation.prolific.mismatches import ABANDONED_STATUSES, Mismatch, MismatchKind, SubmissionIndex, find_mismatches
from annotation.slot_claims import release_working_annotator
from corpus.exceptions import BadInput

RESEARCHER_TIMEOUT_SECONDS = 20
JOIN_TIMEOUT_SECONDS = 4
FAILURE_BACKOFF_SECONDS = 30
# Joins may occupy this many of the server's threads while they wait for Prolific. The others stay free for answers.
MAX_WAITING_JOINS = 3

_waiting_joins = threading.BoundedSemaphore(MAX_WAITING_JOINS)
_locks_by_study: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)


class SyncBusyError(Exception):
    """Too many joins are waiting for Prolific. The client should try again shortly."""


def get_prolific_study_id(study: Study) -> str | None:
    return study.config.prolific.study_id if study.config.prolific else None


def is_sync_enabled(study: Study) -> bool:
    return bool(get_prolific_study_id(study) and get_api_token())


def get_last_sync(study: Study) -> ProlificSync | None:
    return ProlificSync.objects.filter(study=study).first()


def list_mismatches(sync: ProlificSync | None) -> list[Mismatch]:
    return [Mismatch(*row) for row in sync.mismatches] if sync else []


def get_unverified_pseudonyms(study: Study) -> set[str]:
    """The annotators whose ids belonged to no submission at the latest sync."""
    kinds = (MismatchKind.UNKNOWN_PARTICIPANT, MismatchKind.WRONG_SESSION, MismatchKind.TYPED_DUPLICATE)
    return {mismatch.annotator for mismatch in list_mismatches(get_last_sync(study)) if mismatch.problem in kinds}


def sync_submissions(study: Study, timeout_seconds: float = RESEARCHER_TIMEOUT_SECONDS) -> ProlificSync:
    """Raise `BadInput` if Prolific cannot be read. The error is also stored, for the console."""
    study_id = get_prolific_study_id(study)
    if not study_id:
        raise BadInput(f"{study.name!r} has no `prolific.study_id`.", code="prolific_study_id_missing")
    if not get_api_token():
        raise BadInput("Set PROLIFIC_API_TOKEN to read Prolific's submissions.", code="prolific_token_missing")
    # Read before the request, since its response may not yet list someone who joins during it.
    annotators = list(study.annotators.exclude(prolific_pid=""))
    try:
        index = SubmissionIndex(fetch_submissions(study_id, timeout_seconds))
    except BadInput as error:
        backoff_seconds = max(FAILURE_BACKOFF_SECONDS, error.errors[0].params.get("retry_after", 0))
        retry_at = timezone.now() + timedelta(seconds=backoff_seconds)
        ProlificSync.objects.update_or_create(study=study, defaults={"error": str(error), "retry_at": retry_at})
        raise
    mismatches = find_mismatches(annotators, index)
    with transaction.atomic():
        for annotator in annotators:
            submission = index.find_submission(annotator)
            if annotator.state == Annotator.State.WORKING and submission and submission.status in ABANDONED_STATUSES:
                release_working_annotator(annotator)
        fields = {"synced": timezone.now(), "error": "", "retry_at": None, "mismatches": mismatches}
        return ProlificSync.objects.update_or_create(study=study, defaults=fields)[0]


def sync_for_newcomer(study: Study) -> None:
    """Free abandoned slots of a full study. If Prolific fails, nothing changes. Call it outside a transaction."""
    arrival_time = timezone.now()
    if not _waiting_joins.acquire(blocking=False):
        raise SyncBusyError
    try:
        with _locks_by_study[study.pk]:
            last_sync = get_last_sync(study)
            is_backing_off = last_sync and last_sync.retry_at and last_sync.retry_at > arrival_time
            if not is_backing_off:
                sync_submissions(study, JOIN_TIMEOUT_SECONDS)
    except BadInput:
        pass  # It is stored, and the console shows it.
    finally:
        _waiting_joins.release()
