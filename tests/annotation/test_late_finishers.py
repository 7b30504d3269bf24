"""A last trial that arrives after the annotator's slot was released."""

import pytest

from annotation.queries.slots import count_slots
from annotation.services.annotators import include_annotator, release_slot
from evaluation.services import get_study_report
from tests.studies import AnnotatorClient, build_annotator_table, create_open_study

pytestmark = pytest.mark.django_db


def release_before_last_trial(study, answered_count=8):
    client = AnnotatorClient(study.code, prolific_pid="first")
    client.answer_steps(answered_count)
    release_slot(study.annotators.get())
    return client


def test_last_trial_counts_while_slot_is_free():
    study = create_open_study(["heatmap"])

    release_before_last_trial(study).answer_steps()

    assert build_annotator_table(study)[["state", "excluded"]].values.tolist() == [["finished", ""]]
    assert AnnotatorClient(study.code).joined.status_code == 409


def test_late_finisher_gets_code_and_counts_once_included():
    study = create_open_study(["heatmap"], prolific={"completion_code": "C0DE"})
    client = release_before_last_trial(study)
    AnnotatorClient(study.code, prolific_pid="second").answer_steps()

    assert [step["kind"] for step in client.answer_steps()] == ["trial", "questionnaire"]
    assert "C0DE" in client.step["html"]
    assert list(get_study_report(study).annotators["excluded"]) == ["finished after the place was released", ""]

    include_annotator(study.annotators.first())

    assert set(get_study_report(study).answers["excluded"]) == {""}
    assert count_slots(study).finished == 1


def test_annotator_with_missing_trials_cannot_be_included():
    study = create_open_study(["heatmap"])
    release_before_last_trial(study, answered_count=7).answer_steps()

    include_annotator(study.annotators.get())

    assert list(build_annotator_table(study)["excluded"]) == ["unfinished"]
