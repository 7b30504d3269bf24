import pytest
from click.testing import CliRunner
from django.core import serializers

from annotation.models import ProlificSync
from annotation.prolific import sync
from annotation.prolific.mismatches import MismatchKind
from tellwhy.cli.main import main
from tests.annotation.prolific_server import API_TOKEN, STUDY_ID
from tests.assertions import assert_bad_input
from tests.console.clients import SignedInClient
from tests.studies import AnnotatorClient, create_open_study

pytestmark = pytest.mark.django_db


@pytest.fixture
def study():
    """It has four slots."""
    return create_open_study(prolific={"completion_code": "DONE", "study_id": STUDY_ID})


def fill_study(study, prolific):
    return [AnnotatorClient(study.code, **prolific.set_submission(number)) for number in range(4)]


@pytest.mark.parametrize("status", ["RETURNED", "TIMED-OUT"])
def test_newcomer_gets_slot_of_abandoned_submission_on_a_later_page(study, prolific, status):
    for number in range(100, 145):
        prolific.set_submission(number, "RETURNED")
    fill_study(study, prolific)
    assert prolific.requests == []
    assert AnnotatorClient(study.code, **prolific.set_submission(4)).joined.status_code == 409

    prolific.set_submission(2, status)

    assert AnnotatorClient(study.code, **prolific.set_submission(5)).joined.status_code == 201
    rows = list(study.annotators.values_list("state", "slot__number"))
    assert rows == [("working", 0), ("working", 1), ("replaced", 2), ("working", 3), ("working", 2)]
    assert [request["page"] for request in prolific.requests[-4:]] == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (401, "prolific_token_rejected"),
        (429, "prolific_rate_limited"),
        (500, "prolific_unavailable"),
        (200, "prolific_invalid_response"),
        (None, "prolific_timeout"),
    ],
)
def test_failing_prolific_blocks_nobody_and_leaks_no_token(study, prolific, monkeypatch, caplog, status, code):
    monkeypatch.setattr(sync, "JOIN_TIMEOUT_SECONDS", 0.2)
    prolific.forced_status = status
    if status is None:
        prolific.is_responsive.clear()
    annotators = fill_study(study, prolific)

    joins = [AnnotatorClient(study.code, **prolific.set_submission(number)).joined for number in (4, 5)]

    assert ([response.status_code for response in joins], len(prolific.requests)) == ([409, 409], 1)
    assert annotators[0].submit_answer().status_code == 200
    with assert_bad_input(code) as caught:
        sync.sync_submissions(study, 0.2)
    assert API_TOKEN not in serializers.serialize("json", ProlificSync.objects.all()) + caplog.text + str(caught.value)


def test_join_is_asked_to_retry_while_too_many_wait(study, prolific, monkeypatch):
    fill_study(study, prolific)
    monkeypatch.setattr(sync, "_waiting_joins", sync.threading.Semaphore(0))

    assert AnnotatorClient(study.code, **prolific.set_submission(4)).joined.status_code == 503


def test_mismatches_are_shown_in_console_api_and_command(study, prolific, monkeypatch):
    AnnotatorClient(study.code, **prolific.set_submission(0, "RETURNED")).answer_steps()
    AnnotatorClient(study.code, **prolific.set_submission(1, "AWAITING REVIEW"))
    AnnotatorClient(study.code, **prolific.set_submission(2) | {"prolific_session": "f" * 24})
    AnnotatorClient(study.code, prolific_pid="e" * 24)
    prolific.set_submission(4, "APPROVED")
    declined_id = prolific.set_submission(5, "RETURNED")["prolific_pid"]
    admin = SignedInClient("admin", admin=True)
    monkeypatch.setattr("tellwhy.server.bootstrap.initialize_django", lambda: None)

    page = admin.press_button(f"/studies/{study.pk}/prolific", referer=f"/studies/{study.pk}/annotators")
    body = admin.call_api("post", f"studies/{study.pk}/prolific").json()
    stdout = CliRunner().invoke(main, ["study", "prolific", study.name], catch_exceptions=False).stdout

    assert [(row["annotator"], row["problem"]) for row in body["mismatches"]] == [
        ("A001", MismatchKind.FINISHED_BUT_ABANDONED),
        ("A002", MismatchKind.COMPLETED_BUT_UNFINISHED),
        ("A003", MismatchKind.WRONG_SESSION),
        ("A004", MismatchKind.UNKNOWN_PARTICIPANT),
        ("", MismatchKind.NEVER_JOINED),
    ]
    assert all(row["problem"] in page.text and row["problem"] in stdout for row in body["mismatches"])
    assert study.annotators.get(number=1).state == "finished"
    assert declined_id not in serializers.serialize("json", ProlificSync.objects.all())
