from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from annotation.models import Annotator, Answer
from annotation.queries.answer_tables import build_answer_table
from annotation.queries.payments import build_payment_table
from annotation.queries.slots import SlotCounts, count_slots
from annotation.services.annotators import create_invitations
from annotation.services.lifecycle import change_state
from tests.studies import (
    AnnotatorClient,
    build_annotator_table,
    create_draft_study,
    create_open_study,
    load_test_dataset,
    make_records,
)

pytestmark = pytest.mark.django_db
PROLIFIC_IDS = {"prolific_pid": "pid1", "prolific_study": "study1", "prolific_session": "session1"}


@pytest.mark.django_db(transaction=True)
def test_concurrent_joins_fill_slots_exactly(live_server):
    load_test_dataset(make_records(6))
    study = create_open_study(["none", "heatmap", "template"], annotators_per_item=2)

    def complete_study(_):
        with httpx.Client(base_url=live_server.url, timeout=60) as http:
            annotator = AnnotatorClient(study.code, http)
            if annotator.token:
                annotator.answer_steps()
            return annotator.joined.status_code

    with ThreadPoolExecutor(20) as pool:
        assert Counter(pool.map(complete_study, range(20))) == {201: 6, 409: 14}
    assert build_answer_table(study).groupby(["item", "condition"]).size().tolist() == [2] * 18


def test_fetching_link_or_declining_consent_takes_no_slot(client):
    study = create_open_study()

    assert client.get(study.join_path).status_code == 200
    assert client.get(f"/api{study.join_path}").status_code == 405
    assert AnnotatorClient(study.code, consent=False).joined.status_code == 400
    assert AnnotatorClient("nonsense").joined.status_code == client.get("/join/nonsense").status_code == 404
    assert not Annotator.objects.exists()


def test_idle_slot_is_reassigned_and_answers_are_kept(advance_time):
    study = create_open_study(["heatmap"], idle_minutes=30)
    idle_annotator = AnnotatorClient(study.code)
    answered_steps = idle_annotator.answer_steps(3)
    advance_time(minutes=29)
    assert AnnotatorClient(study.code).joined.status_code == 409
    advance_time(minutes=2)
    assert count_slots(study) == SlotCounts(total=1, finished=0, working=0, idle=1, free=0)

    assert [step["html"] for step in AnnotatorClient(study.code).answer_steps()[:3]] == [
        step["html"] for step in answered_steps
    ]

    assert idle_annotator.submit_answer().json()["step"]["kind"] == "done"
    assert "your place went to someone else" in idle_annotator.step["html"]
    table = build_answer_table(study)
    assert table.groupby(["annotator", "excluded"]).size().to_dict() == {("A001", "unfinished"): 3, ("A002", ""): 8}


def test_idle_annotator_keeps_slot_while_others_are_free(advance_time):
    study = create_open_study(["heatmap"], annotators_per_item=2)
    idle_annotator = AnnotatorClient(study.code)
    advance_time(days=3)
    AnnotatorClient(study.code)

    assert len(idle_annotator.answer_steps()) == 10
    advance_time(days=3)
    assert [AnnotatorClient(study.code).joined.status_code for _ in range(2)] == [201, 409]
    assert list(build_annotator_table(study)["state"]) == ["finished", "replaced", "working"]


def test_join_with_same_key_is_idempotent():
    study = create_open_study(["heatmap"])

    assert AnnotatorClient(study.code, key="k" * 20).token == AnnotatorClient(study.code, key="k" * 20).token != ""


def test_invitation_takes_one_slot():
    study = create_open_study(invitation_only=True)
    (invitation,) = create_invitations(study, ["First guest", " "])
    first = AnnotatorClient(study.code, invitation=invitation.code)
    first.answer_steps(2)

    assert AnnotatorClient(study.code, invitation=invitation.code).step == first.step
    assert (
        AnnotatorClient(study.code).joined.status_code
        == AnnotatorClient(study.code, invitation="x").joined.status_code
        == 409
    )
    assert build_payment_table(study)[["annotator", "name"]].values.tolist() == [["A001", "First guest"]]


def test_prolific_id_takes_one_slot_and_requires_session_to_resume():
    study = create_open_study()
    first = AnnotatorClient(study.code, **PROLIFIC_IDS)

    assert AnnotatorClient(study.code, **PROLIFIC_IDS).token == first.token
    assert AnnotatorClient(study.code, prolific_pid="pid1").joined.status_code == 409
    assert AnnotatorClient(study.code, prolific_pid="{{%PROLIFIC_PID%}}").joined.status_code == 400


def test_completion_code_follows_last_answer_and_ids_stay_out_of_results(client):
    study = create_open_study(prolific={"completion_code": "C0DE", "screen_out_code": "0UT"})
    annotator = AnnotatorClient(study.code, **PROLIFIC_IDS)

    assert "C0DE" not in client.get(study.join_path).text + str(annotator.answer_steps())
    assert "https://app.prolific.com/submissions/complete?cc=C0DE" in annotator.step["html"]
    assert "0UT" not in annotator.step["html"]
    assert "pid1" not in build_answer_table(study).to_csv() + build_annotator_table(study).to_csv()
    assert build_payment_table(study).loc[0, "prolific_pid"] == "pid1"


def test_failed_check_screens_out_and_frees_slot():
    codes = {"completion_code": "C0DE", "screen_out_code": "0UT"}
    exclude = {"screen_out": True, "max_failed_checks": 0}
    study = create_open_study(["heatmap"], attention_checks=2, exclude=exclude, prolific=codes)
    annotator = AnnotatorClient(study.code, **PROLIFIC_IDS)
    while "attention" not in annotator.step["html"]:
        annotator.submit_answer()

    annotator.submit_answer(guess="dog" if "“cat”" in annotator.step["html"] else "cat")

    assert "cc=0UT" in annotator.step["html"] and "C0DE" not in annotator.step["html"]
    assert build_annotator_table(study).loc[0, "excluded"] == "failed attention checks"
    assert AnnotatorClient(study.code, prolific_pid="pid2").joined.status_code == 201


def test_pilot_takes_no_slot_and_is_separate_from_results():
    study = create_draft_study(["heatmap"])
    assert AnnotatorClient(study.code).joined.status_code == 409
    change_state(study, "pilot")
    pilot_code = study.code
    for _ in range(2):
        AnnotatorClient(pilot_code).answer_steps()

    change_state(study, "open")

    assert AnnotatorClient(pilot_code).joined.status_code == 404
    AnnotatorClient(study.code).answer_steps()
    assert (len(build_answer_table(study)), len(build_answer_table(study, pilot=True))) == (8, 16)


def test_pause_blocks_joins_and_accepts_answers(client):
    study = create_open_study()
    annotator = AnnotatorClient(study.code)
    change_state(study, "paused")

    assert "paused" in AnnotatorClient(study.code).joined.json()["detail"]
    assert "paused" in client.get(study.join_path).text
    assert len(annotator.answer_steps()) == Answer.objects.count() == 12
