"""Who may join or resume, as told before the consent text."""

import pytest
from django.test import Client

from annotation.models import Annotator
from annotation.prolific import sync
from annotation.prolific.mismatches import MismatchKind
from annotation.prolific.payment_files import build_approval_file
from annotation.services.annotators import create_invitations, release_slot
from annotation.services.lifecycle import change_state
from tests.annotation.prolific_server import STUDY_ID
from tests.assertions import assert_bad_input
from tests.studies import AnnotatorClient, create_draft_study, create_open_study

pytestmark = pytest.mark.django_db
PROLIFIC = {"completion_code": "DONE", "study_id": STUDY_ID}
OWNER_IDS = {"prolific_pid": "abc1", "prolific_session": "def1"}


def check_admission(study, **identifiers):
    return Client().post(f"/api{study.join_path}/check", identifiers, "application/json")


@pytest.mark.parametrize(
    ("state", "expected"), [("open", "is full"), ("paused", "is paused"), ("closed", "has closed")]
)
def test_newcomer_is_refused_and_member_resumes(state, expected):
    study = create_open_study(["heatmap"], prolific=PROLIFIC)
    assert check_admission(study, **OWNER_IDS).json() == {"token": None}
    assert not Annotator.objects.exists()
    member = AnnotatorClient(study.code, **OWNER_IDS)
    member.answer_steps()
    change_state(study, state)

    refusal = check_admission(study, prolific_pid="other")

    assert refusal.status_code == 409
    assert expected in refusal.json()["detail"] and "return your submission" in refusal.json()["detail"]
    assert "try again" not in refusal.json()["detail"]
    assert check_admission(study, prolific_pid="ABC1", prolific_session="DEF1").json() == {"token": member.token}
    assert "cc=DONE" in member.send_request("step").json()["step"]["html"]


def test_invitation_only_study_refuses_the_open_link():
    study = create_open_study(invitation_only=True)
    (invitation,) = create_invitations(study, ["Guest"])

    assert check_admission(study).status_code == 409
    assert check_admission(study, invitation=invitation.code).status_code == 200


def test_check_frees_a_returned_slot(prolific, monkeypatch):
    study = create_open_study(["heatmap"], prolific=PROLIFIC)
    AnnotatorClient(study.code, **prolific.set_submission(0))
    assert check_admission(study, **prolific.set_submission(1)).status_code == 409

    prolific.set_submission(0, "RETURNED")

    with monkeypatch.context() as patch:
        patch.setattr(sync._waiting_joins, "acquire", lambda blocking: False)
        assert check_admission(study, **prolific.set_submission(1)).status_code == 503
    assert check_admission(study, **prolific.set_submission(1)).status_code == 200


def test_prolific_study_needs_an_id_or_an_invitation():
    study = create_open_study(prolific=PROLIFIC)
    (invitation,) = create_invitations(study, ["Guest"])

    assert AnnotatorClient(study.code).joined.status_code == 409
    assert AnnotatorClient(study.code, invitation=invitation.code).joined.status_code == 201


def test_typed_id_neither_locks_out_nor_resumes_its_owner():
    study = create_open_study(prolific=PROLIFIC)
    typist = AnnotatorClient(study.code, prolific_pid="ABC1")
    typist.answer_steps()

    owner = AnnotatorClient(study.code, **OWNER_IDS)

    assert owner.token not in ("", typist.token)
    assert AnnotatorClient(study.code, prolific_pid="Abc1").joined.status_code == 409
    assert AnnotatorClient(study.code, prolific_pid="Abc1", prolific_session="other").joined.status_code == 409
    assert build_approval_file(study) == ""
    owner.answer_steps()
    assert build_approval_file(study) == "abc1\n"


@pytest.mark.parametrize(("session", "kind"), [("", MismatchKind.TYPED_DUPLICATE), ("x", MismatchKind.WRONG_SESSION)])
def test_prolific_tells_the_owner_of_an_id_from_its_other_user(prolific, session, kind):
    study = create_open_study(prolific=PROLIFIC)
    owner_ids = prolific.set_submission(0)
    AnnotatorClient(study.code, **owner_ids | {"prolific_session": session})

    assert AnnotatorClient(study.code, **owner_ids).joined.status_code == 201

    mismatches = sync.list_mismatches(sync.sync_submissions(study))
    assert [(mismatch.annotator, mismatch.problem) for mismatch in mismatches] == [("A001", kind)]


@pytest.mark.parametrize("interruption", ["paused", "closed"])
def test_pilot_resumes_and_its_invitations_end_with_it(interruption):
    study = create_draft_study(["heatmap"])
    change_state(study, "pilot")
    pilot_code, (invitation,) = study.code, create_invitations(study, ["Guest"])
    change_state(study, interruption)
    assert AnnotatorClient(pilot_code).joined.status_code == 409

    change_state(study, "pilot")

    assert AnnotatorClient(pilot_code).token == Annotator.objects.get(pilot=True).token
    change_state(study, interruption)
    change_state(study, "open")
    assert AnnotatorClient(pilot_code).joined.status_code == 404
    assert AnnotatorClient(study.code, invitation=invitation.code).joined.status_code == 409
    change_state(study, interruption)
    with assert_bad_input("invalid_state_transition"):
        change_state(study, "pilot")


def test_released_annotator_is_not_told_of_a_replacement():
    study = create_open_study()
    annotator = AnnotatorClient(study.code)

    release_slot(study.annotators.get())

    assert "has been released" in annotator.send_request("step").json()["step"]["html"]
