"""Compare a study's annotators with its submissions on Prolific."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from annotation.models import Annotator
from annotation.prolific.client import Submission

# Prolific sends a replacement for these.
ABANDONED_STATUSES = {"RETURNED", "TIMED-OUT", "REJECTED", "SCREENED OUT"}
COMPLETED_STATUSES = {"AWAITING REVIEW", "APPROVED", "PARTIALLY APPROVED"}


class MismatchKind(StrEnum):
    UNKNOWN_PARTICIPANT = "Joined here, but has no submission on Prolific"
    WRONG_SESSION = "Joined here with a submission id that is not theirs"
    TYPED_DUPLICATE = "Typed a participant id whose owner has joined through their own link"
    FINISHED_BUT_ABANDONED = "Finished here, but the submission is not completed on Prolific"
    COMPLETED_BUT_UNFINISHED = "Completed on Prolific, but has not finished here"
    NEVER_JOINED = "Completed on Prolific, but never joined here"


class Mismatch(NamedTuple):
    annotator: str  # The pseudonym. Empty for someone who never joined.
    prolific_pid: str
    status: str  # On Prolific. Empty if there is no submission.
    problem: str


class SubmissionIndex:
    def __init__(self, submissions: Iterable[Submission]) -> None:
        self.by_participant = {submission.participant_id: submission for submission in submissions}

    def find_submission(self, annotator: Annotator) -> Submission | None:
        return self.by_participant.get(annotator.prolific_pid.lower())


def find_mismatches(annotators: Sequence[Annotator], index: SubmissionIndex) -> list[Mismatch]:
    mismatches = []
    session_ids = {annotator.prolific_session.lower() for annotator in annotators}
    for annotator in annotators:
        submission = index.find_submission(annotator)
        if kind := _classify_mismatch(annotator, submission, session_ids):
            status = submission.status if submission else ""
            mismatches.append(Mismatch(annotator.pseudonym, annotator.prolific_pid, status, kind))
    joined_ids = {annotator.prolific_pid.lower() for annotator in annotators}
    for participant_id, submission in index.by_participant.items():
        if participant_id not in joined_ids and submission.status in COMPLETED_STATUSES:
            mismatches.append(Mismatch("", participant_id, submission.status, MismatchKind.NEVER_JOINED))
    return mismatches


def _classify_mismatch(
    annotator: Annotator, submission: Submission | None, session_ids: set[str]
) -> MismatchKind | None:
    if submission is None:
        return None if annotator.pilot else MismatchKind.UNKNOWN_PARTICIPANT  # A pilot has its own study there.
    if annotator.prolific_session and annotator.prolific_session.lower() != submission.id:
        return MismatchKind.WRONG_SESSION
    if not annotator.prolific_session and submission.id in session_ids:
        return MismatchKind.TYPED_DUPLICATE
    if annotator.state == Annotator.State.FINISHED and submission.status in ABANDONED_STATUSES:
        return MismatchKind.FINISHED_BUT_ABANDONED
    is_unfinished = annotator.state in (Annotator.State.WORKING, Annotator.State.REPLACED)
    if is_unfinished and submission.status in COMPLETED_STATUSES:
        return MismatchKind.COMPLETED_BUT_UNFINISHED
    return None
