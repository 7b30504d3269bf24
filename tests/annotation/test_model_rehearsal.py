"""A mock language model takes a study."""

import json
import re

import pytest
from click.testing import CliRunner

from annotation.models import Answer, Study
from annotation.simulation import model_runner
from annotation.simulation.prompts import convert_html_to_text
from evaluation.exporters.text_tables import build_model_comparison_table
from evaluation.report.formatting import get_provenance_warning
from evaluation.services import get_study_report
from jobs.runner import run_job
from tellwhy import analyze, read_answers
from tellwhy.cli.main import main
from tests.annotation.task_studies import make_task_records
from tests.annotation.test_crowd_rules import FLUENCY, GOAL
from tests.console.clients import SignedInClient
from tests.studies import AnnotatorClient, create_draft_study, create_open_study, load_test_dataset, make_records
from tests.verbalizers.chat_server import make_error, run_chat_server

pytestmark = pytest.mark.django_db
CONDITIONS = ["none", "heatmap"]


def answer_as_cat(request):
    keys = re.findall(r'"(\w+)"', request["messages"][0]["content"].rpartition("in this form:")[2])
    return f"Here you are: {json.dumps({key: 'Cat' if key == 'guess' else 3 for key in keys})}"


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("TELLWHY_HOME", str(tmp_path))
    with run_chat_server() as chat_server:
        chat_server.answer = answer_as_cat
        yield chat_server


def rehearse_study(study, server, **options):
    chat = model_runner.parse_model_options({"endpoint": server.url, "model": "tiny", **options})
    copy, job = model_runner.submit_model_rehearsal(study, chat)
    run_job(job)
    return Study.objects.get(pk=copy.pk), job, model_runner.estimate_model_cost(study, chat)


def test_heatmap_is_read_as_its_screen_reader_list():
    html = '<p>A <span>b</span></p><ul aria-hidden="true"><li><ul></ul>x</li></ul><div class="visually-hidden">c</div>'

    assert convert_html_to_text(html) == "A b\nc"


def test_model_answers_every_step_blind_and_a_second_run_is_free(server):
    study = create_draft_study(CONDITIONS)
    chat = model_runner.parse_model_options({"endpoint": server.url, "model": "tiny"})
    assert "send 18 requests" in model_runner.estimate_model_cost(study, chat) and not server.requests

    copy, job, remaining_cost = rehearse_study(study, server)

    assert (job.state, copy.state, copy.simulated, len(server.requests), remaining_cost) == (
        "done",
        "closed",
        True,
        18,
        "",
    )
    guesses = Answer.objects.filter(screen__role="trial").values_list("values__guess", "seconds")
    assert list(guesses) == [("cat", None)] * 16
    prompts = " ".join(request["messages"][0]["content"] for request in server.requests)
    assert "Strength" in prompts and not re.search("secret-|heatmap|<span", prompts)
    assert rehearse_study(study, server)[0] != copy and len(server.requests) == 18


def answer_with_first_choices(request):
    step = request["messages"][0]["content"].rpartition("The current step is:")[2]
    choices = re.findall(r'Question (\w+):.*?of: ("[^"]*"|-?\d+)', step)
    return json.dumps({name: json.loads(value) for name, value in choices})


@pytest.mark.parametrize(
    ("settings", "request_count", "state"),
    [
        ({"task": "decision"}, 16, "finished"),
        ({"task": "comparison"}, 4, "finished"),
        ({"task": {"name": "counterfactual", "feedback": "prediction"}}, 8, "finished"),
        ({"questions": {"before": [FLUENCY | {"eligible": ["no"]}]}}, 10, "finished"),
        ({"comprehension": [GOAL | {"correct": "truth"}]}, 10, "finished"),
        ({"comprehension": [GOAL]}, 4, "failed-comprehension"),
    ],
)
def test_model_takes_every_task_and_screening_and_a_second_run_is_free(server, settings, request_count, state):
    load_test_dataset(make_task_records(4))
    server.answer = answer_with_first_choices
    study = create_draft_study(["heatmap", "template"], questionnaire=[], **settings)

    copy, job, remaining_cost = rehearse_study(study, server)

    assert (job.state, len(server.requests), remaining_cost) == ("done", request_count, "")
    assert set(get_study_report(copy).annotators["state"]) == {state}


def test_missing_initial_decision_does_not_stop_rehearsal(server):
    server.script = ["No idea."] * 3
    server.answer = answer_with_first_choices

    copy, job, remaining_cost = rehearse_study(create_draft_study(["heatmap"], task="decision"), server)

    assert (job.state, remaining_cost) == ("done", "")
    answers = get_study_report(copy).answers
    assert list(answers["initial_decision"].isin(["cat", "dog"])) == [False] + [True] * 7


def test_invalid_reply_is_asked_for_again_and_then_missing(server):
    server.script = ["A cat.", '{"guess": "bird"}', "No idea.", '{"guess": "bird"}']

    copy, _, _ = rehearse_study(create_draft_study(["none"]), server, concurrency=1)

    answers = Answer.objects.filter(annotator__study=copy, screen__role="trial").order_by("pk")
    assert [answer.values for answer in answers[:2]] == [{}, {"guess": "cat"}]
    assert "Choose one of: cat, dog" in server.requests[2]["messages"][-1]["content"]


def test_failed_rehearsal_resumes_in_the_same_copy(server):
    study = create_draft_study(CONDITIONS)
    server.answer = lambda request: (
        answer_as_cat(request) if len(server.requests) <= 5 else make_error(402, "No credit")
    )
    copy, job, _ = rehearse_study(study, server, concurrency=1)
    assert (job.state, job.error_codes) == ("failed", ["llm_no_credit"])

    server.answer = answer_as_cat

    assert rehearse_study(study, server)[0] == copy
    assert (len(server.requests), Answer.objects.filter(screen__role="trial").count()) == (19, 16)


def test_console_shows_cost_first_and_sets_model_beside_people(server, tmp_path):
    admin, researcher = SignedInClient("admin", admin=True), SignedInClient("researcher")
    study = create_open_study(CONDITIONS)
    study.shared_with.add(researcher.user)
    for _ in range(2):
        AnnotatorClient(study.code).answer_steps()
    url, choice = f"/studies/{study.pk}/rehearse/model", {"endpoint": server.url, "model": "tiny"}
    assert "Only an admin" in researcher.press_button(url, choice).text
    assert "18 requests" in admin.press_button(url, choice).text and not server.requests

    page = admin.press_button(url, choice | {"confirmed": f"{server.url} tiny"})

    warning = "Simulated answers of the language model tiny"
    assert warning in page.text
    (copy,) = study.model_rehearsals.all()
    (tmp_path / "answers.csv").write_bytes(admin.get(f"/studies/{copy.pk}/results/answers.csv").getvalue())
    assert warning in get_provenance_warning(analyze(read_answers(tmp_path / "answers.csv")))
    ((_, table),) = admin.get(f"/studies/{study.pk}/results/models").context["tables"]
    cat_fraction = sum(record["prediction"] == "cat" for record in make_records()) / 8
    model_means = [row[table.headers.index("Model (simulated)")] for row in table.rows]
    assert sum(map(float, model_means[:2])) / 2 == 100 * cat_fraction and model_means[2:] == ["3.00"] * 2
    assert "nothing will be sent" in researcher.press_button(url, choice).text


def test_preferences_of_model_and_people_are_compared(server):
    study = create_open_study(["heatmap", "template"], task="comparison", annotators_per_item=2)
    for _ in range(2):
        client = AnnotatorClient(study.code)
        client.answer_steps(until="trial")
        while client.step["kind"] == "trial":
            is_heatmap_left = "Strength" in client.step["html"].partition("Explanation B")[0]
            client.submit_answer(preference=2 if is_heatmap_left else -2)
    server.answer = lambda request: '{"preference": 0}'
    copy, _, _ = rehearse_study(study, server)

    table = build_model_comparison_table(get_study_report(study), get_study_report(copy))

    (row,) = (dict(zip(table.headers, cells, strict=True)) for cells in table.rows)
    assert (row["Condition"], row["People"], row["Model (simulated)"]) == ("template vs heatmap", "−2.00", "0.00")


def test_results_explain_failed_comprehension_check(server):
    admin = SignedInClient("admin", admin=True)
    study = create_open_study(CONDITIONS, comprehension=[GOAL | {"correct": "truth"}])
    AnnotatorClient(study.code).answer_steps()
    server.answer = lambda request: '{"goal": "prediction"}'

    copy, _, _ = rehearse_study(study, server)

    assert "fails the comprehension check" in admin.get(f"/studies/{copy.pk}/results").text
    assert "no results to compare" in admin.get(f"/studies/{study.pk}/results/models").text


def test_command_and_api_rehearse_with_model(server, monkeypatch):
    monkeypatch.setattr("tellwhy.server.bootstrap.initialize_django", lambda: None)
    study, admin = create_draft_study(["none"]), SignedInClient("admin", admin=True)
    body = {"endpoint": server.url, "model": "large", "options": {"temperature": 1}}

    result = CliRunner().invoke(main, ["study", "rehearse", study.name, "--endpoint", server.url, "--model", "tiny"])
    estimate = admin.call_api("post", f"studies/{study.pk}/rehearse/model/estimate", body).json()["estimate"]
    job = admin.call_api("post", f"studies/{study.pk}/rehearse/model", body).json()

    assert "8 requests to tiny" in result.stderr and "closed, simulated by tiny" in result.stdout
    assert "8 requests to large" in estimate and server.requests[-1]["temperature"] == 1
    assert admin.call_api("get", f"studies/{job['result']['study']}").json()["simulated_by"] == "large"
