"""Eligibility, comprehension, debriefing, endings, activity counts and payment."""

import pytest
from click.testing import CliRunner

from annotation.config import StudyConfig
from annotation.models import ActivityCounts, Answer
from annotation.queries.answer_tables import build_answer_table
from annotation.queries.payments import build_payment_table
from annotation.queries.slots import count_slots
from annotation.services.annotators import exclude_annotator
from annotation.simulation.runner import simulate_copy
from corpus.io.validation import validate_model
from tellwhy.cli.main import main
from tests.assertions import assert_bad_input
from tests.console.clients import SignedInClient
from tests.studies import (
    AnnotatorClient,
    build_annotator_table,
    build_default_values,
    create_open_study,
    extract_record_index,
    make_records,
    make_study_source,
)

pytestmark = pytest.mark.django_db
CODES = {"completion_code": "DONE", "failed_check_code": "FAIL", "screen_out_code": "OUT", "no_consent_code": "NOPE"}
FLUENCY = {"name": "fluent", "text": "Fluent?", "type": "choice", "choices": ["yes", "no"], "eligible": ["yes"]}
GOAL = {"name": "goal", "text": "What do you guess?", "choices": ["truth", "prediction"], "correct": "prediction"}
BONUS = {"per_correct": 0.025, "currency": "gbp"}


def submit_with_activity(client, **counts):
    client.send_request("answer", {"step": client.step["id"], "values": build_default_values(client.step), **counts})


def fail_next_check(client):
    while "attention" not in client.step["html"]:
        client.submit_answer()
    client.submit_answer(guess="dog" if "“cat”" in client.step["html"] else "cat")


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"questions": {"before": [FLUENCY | {"eligible": ["maybe"]}]}}, "answer_not_a_choice"),
        ({"questions": {"before": [FLUENCY | {"required": False}]}}, "eligible_type_mismatch"),
        ({"questions": {"after": [FLUENCY]}}, "eligible_not_before"),
        ({"comprehension": [GOAL | {"correct": "label"}]}, "answer_not_a_choice"),
        ({"exclude": {"max_pastes": 0}, "count_activity": False}, "count_activity_required"),
        ({"task": "rating", "bonus": BONUS}, "bonus_without_correct_answer"),
    ],
)
def test_contradictory_settings_are_refused(settings, code):
    with assert_bad_input(code):
        validate_model(StudyConfig, make_study_source(**settings), "study.yaml")


def test_ineligible_annotator_ends_at_once_and_never_counts():
    study = create_open_study(["none"], questions={"before": [FLUENCY]}, prolific=CODES, exclude={"unfinished": False})
    client = AnnotatorClient(study.code, prolific_pid="first")
    assert "eligible" not in str(client.step)

    client.submit_answer(fluent="no")

    assert "cc=OUT" in client.step["html"]
    assert client.submit_answer().status_code == 409
    AnnotatorClient(study.code, prolific_pid="second").answer_steps()
    assert list(build_annotator_table(study)["excluded"]) == ["not eligible", ""]


@pytest.mark.parametrize(
    ("attempts", "expected_kind"),
    [(["prediction"], "trial"), (["truth", "prediction"], "trial"), (["truth"] * 2, "done")],
)
def test_comprehension_allows_two_attempts_despite_retried_requests(attempts, expected_kind):
    study = create_open_study(["none"], comprehension=[GOAL], prolific=CODES)
    client = AnnotatorClient(study.code, prolific_pid="first")
    (instructions,) = client.answer_steps(1)

    for answer in attempts:
        body = {"step": client.step["id"], "values": {"goal": answer}}
        assert client.send_request("answer", body).json() == client.send_request("answer", body).json()

    has_failed = expected_kind == "done"
    assert client.step["kind"] == expected_kind
    assert ("return your submission" in client.step["html"]) == bool(count_slots(study).free) == has_failed
    session = client.http.get("/api/session", headers={"Authorization": f"Bearer {client.token}"}).json()
    assert session["instructions"] == instructions["html"]


def test_simulated_annotators_pass_the_screening():
    study = create_open_study(["none"], annotators_per_item=6, questions={"before": [FLUENCY]}, comprehension=[GOAL])

    answers = Answer.objects.filter(annotator__study=simulate_copy(study), position__in=[0, 2, 3])

    assert [answer.values for answer in answers.order_by("position")] == [{"fluent": "yes"}] * 6 + [
        {"goal": "prediction"}
    ] * 6


def test_second_failed_check_ends_the_study_with_its_own_code():
    study = create_open_study(
        ["none"], attention_checks=2, exclude={"screen_out": True}, prolific=CODES, debriefing="The *real* aim."
    )
    once = AnnotatorClient(study.code, prolific_pid="once")
    fail_next_check(once)
    assert "real" not in str(once.answer_steps())
    twice = AnnotatorClient(study.code, prolific_pid="twice")

    fail_next_check(twice)
    fail_next_check(twice)

    assert "cc=DONE" in once.step["html"] and "cc=FAIL" in twice.step["html"]
    assert "The <em>real</em> aim." in once.step["html"] and "<em>real</em>" in twice.step["html"]
    assert list(build_annotator_table(study)["excluded"]) == ["failed attention checks"] * 2
    assert "cc=NOPE" in twice.send_request("withdraw", {}).json()["step"]["html"]


def test_activity_is_stored_by_step_excludes_and_is_erased(client, django_assert_num_queries):
    study = create_open_study(["heatmap"], consent="Our own text.", exclude={"max_pastes": 1})
    annotator = AnnotatorClient(study.code)
    annotator.answer_steps(1)
    with django_assert_num_queries(7):  # As for an answer without counts.
        submit_with_activity(annotator, copies=2, pastes=1, tab_departures=3)
    annotator.answer_steps(until="questionnaire")
    assert count_slots(study).free == 0

    submit_with_activity(annotator, pastes=1)

    assert "we count how often you copy" in client.get(study.join_path).text
    assert build_answer_table(study)[list(ActivityCounts._fields)].values.tolist()[:2] == [[2, 1, 3], [0, 0, 0]]
    (row,) = (
        SignedInClient("admin", admin=True).api_client.get(f"/api/v1/studies/{study.pk}/annotators").json()["results"]
    )
    assert (row["copies"], row["pastes"], row["tab_departures"]) == (2, 2, 3)
    assert (row["excluded"], count_slots(study).free) == ("too many copies, pastes or tab departures", 1)
    annotator.send_request("withdraw", {})
    assert build_annotator_table(study).loc[0, list(ActivityCounts._fields)].tolist() == [0, 0, 0]


def test_switched_off_activity_is_neither_announced_nor_stored(client):
    study = create_open_study(count_activity=False)

    submit_with_activity(AnnotatorClient(study.code), copies=2)

    assert Answer.objects.get().copies is None
    assert "we count" not in client.get(study.join_path).text


@pytest.mark.parametrize(
    ("task", "question", "key"), [("simulation", "guess", "prediction"), ("decision", "decision", "label")]
)
def test_payment_files_are_right_for_each_person(tmp_path, task, question, key):
    study = create_open_study(["heatmap"], task=task, annotators_per_item=4, prolific=CODES, bonus=BONUS)
    correct_values = [record[key] for record in make_records()]
    for participant_id, correct_count in {"All": 8, "some": 5, "none": 0}.items():
        client = AnnotatorClient(study.code, prolific_pid=participant_id)
        while client.step["kind"] != "done":
            values = {}
            if question in build_default_values(client.step):
                index = extract_record_index(client.step["html"])
                (wrong_value,) = {"cat", "dog"} - {correct_values[index]}
                values[question] = correct_values[index] if index < correct_count else wrong_value
            client.submit_answer(**values)
    AnnotatorClient(study.code, prolific_pid="unfinished")
    exclude_annotator(study.annotators.first(), "no reason not to pay")

    table = build_payment_table(study)[["state", "trials", "correct", "bonus", "currency"]]
    assert table.to_csv(index=False, header=False).split() == [
        *("finished,8,8,0.20,GBP", "finished,8,5,0.13,GBP", "finished,8,0,0.00,GBP", "working,0,0,0.00,GBP")
    ]
    admin, path = SignedInClient("admin", admin=True), tmp_path / "list.csv"
    for name, expected in {"approvals": b"all\nsome\nnone\n", "bonuses": b"all,0.20\nsome,0.13\n"}.items():
        CliRunner().invoke(main, ["study", "payments", "study", f"--format=prolific-{name}", f"--out={path}"])
        assert path.read_bytes() == expected
        url = f"/studies/{study.pk}/prolific-{name}.csv"
        assert admin.get(url).content == admin.api_client.get(f"/api/v1{url}").content == expected
