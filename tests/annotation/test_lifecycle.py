from dataclasses import replace

import pytest

from annotation.models import Study
from annotation.queries.answer_tables import build_stimulus_table
from annotation.queries.metadata import get_study_metadata
from annotation.queries.slots import count_slots
from annotation.services import lifecycle
from annotation.services.drafts import copy_study
from annotation.services.lifecycle import change_state
from corpus.exceptions import BadInput
from corpus.services import update_meta
from tests.assertions import assert_bad_input
from tests.studies import (
    AnnotatorClient,
    create_draft_study,
    create_open_study,
)

pytestmark = pytest.mark.django_db


def test_copy_freezes_to_same_digest():
    study = create_open_study()
    copy = copy_study(study, "again")
    assert (copy.state, copy.config.name, copy.annotators.count()) == ("draft", "again", 0)

    change_state(copy, "open")

    assert copy.digest == study.digest != create_open_study(name="other", seed=2).digest
    with assert_bad_input("invalid_state_transition", current="open", requested="pilot"):
        change_state(copy, "pilot")


@pytest.mark.parametrize("event", ["interrupted", "opened", "edited"])
def test_batched_freeze_takes_effect_only_when_complete(monkeypatch, event):
    study, original_save_screens = create_draft_study(), lifecycle._save_screens

    def save_screens_then_interfere(*arguments):
        original_save_screens(*arguments)
        monkeypatch.setattr(lifecycle, "_save_screens", original_save_screens)
        if event == "interrupted":
            raise BadInput("Interrupted.", code="interrupted")
        if event == "opened":
            change_state(Study.objects.get(), "open")
        else:
            Study.objects.update(source=study.source | {"guess": "Which is it?"})

    monkeypatch.setattr(lifecycle, "SCREEN_BATCH_SIZE", 5)
    monkeypatch.setattr(lifecycle, "_save_screens", save_screens_then_interfere)
    with assert_bad_input("interrupted" if event == "interrupted" else "concurrent_modification"):
        change_state(study, "open")

    study = Study.objects.get()
    assert study.state == ("open" if event == "opened" else "draft")
    change_state(study, "open")
    assert (
        len(build_stimulus_table(study)),
        study.slots.count(),
        len(AnnotatorClient(study.code).answer_steps()),
    ) == (32, 4, 12)


def test_metadata_reports_frozen_classes():
    study, draft = create_open_study(), create_draft_study(name="later")
    dataset = study.conditions.first().dataset
    update_meta(dataset, replace(dataset.meta, classes=("cat", "dog", "bird")))

    assert get_study_metadata(study).datasets[0].classes == ["cat", "dog"]
    assert get_study_metadata(draft).datasets[0].classes == ["cat", "dog", "bird"]


def test_slots_are_saved_in_batches_and_interruption_leaves_a_draft(monkeypatch):
    study, build_slot = create_draft_study(annotators_per_item=3), lifecycle._build_slot

    def build_slot_or_fail(study, number, sequence):
        if number == 11:
            raise BadInput("Interrupted.", code="interrupted")
        return build_slot(study, number, sequence)

    monkeypatch.setattr(lifecycle, "SLOT_BATCH_SIZE", 5)
    with monkeypatch.context() as patch, assert_bad_input("interrupted"):
        patch.setattr(lifecycle, "_build_slot", build_slot_or_fail)
        change_state(study, "open")
    assert (Study.objects.get().state, study.slots.count(), count_slots(study).total) == ("draft", 10, 0)

    change_state(study, "open")

    assert (study.slots.count(), len(AnnotatorClient(study.code).answer_steps())) == (12, 12)
