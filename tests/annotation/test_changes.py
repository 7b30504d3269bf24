"""What the report lists as changed after opening."""

import pytest

from annotation.queries.changes import list_changes_after_opening
from annotation.services.annotators import describe_inclusion, exclude_annotator, include_annotator
from annotation.services.lifecycle import change_state
from tests.annotation.test_late_finishers import release_before_last_trial
from tests.studies import AnnotatorClient, create_draft_study, create_open_study

pytestmark = pytest.mark.django_db
OVERFILLED = "Counted for the same place, so that some items have more annotators than planned: A001 and A002."


def test_pauses_reopening_and_undone_exclusions_are_listed_without_those_of_the_pilot():
    study = create_draft_study(["heatmap"])
    for state in ("pilot", "paused", "closed", "open", "paused", "open", "paused", "closed", "open"):
        change_state(study, state)
    AnnotatorClient(study.code).answer_steps()
    exclude_annotator(study.annotators.get(), "Mistake")
    include_annotator(study.annotators.get())

    assert list_changes_after_opening(study) == [
        "Excluded by hand, which was later undone: A001.",
        "The study was paused 2 times.",
        "The study was closed and opened again 1 time.",
    ]


def test_including_late_finisher_of_taken_slot_reports_overfilled_slot():
    study = create_open_study(["heatmap"])
    client = release_before_last_trial(study)
    AnnotatorClient(study.code).answer_steps()
    client.answer_steps()
    assert list_changes_after_opening(study) == []

    include_annotator(study.annotators.first())

    assert OVERFILLED in describe_inclusion(study.annotators.first())
    assert OVERFILLED in list_changes_after_opening(study)


def test_counting_unfinished_annotators_reports_overfilled_slot():
    study = create_open_study(["heatmap"], exclude={"unfinished": False})
    release_before_last_trial(study, answered_count=3)
    AnnotatorClient(study.code).answer_steps()

    assert list_changes_after_opening(study) == [OVERFILLED]
