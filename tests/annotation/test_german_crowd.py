"""A German Prolific study from its opening to its payment files, in Chromium."""

import re
from collections import Counter
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from annotation.prolific.payment_files import build_approval_file, build_bonus_file
from annotation.queries.answer_tables import build_report_tables
from annotation.services.lifecycle import change_state
from tests.annotation.prolific_server import STUDY_ID, run_prolific_server
from tests.annotation.task_studies import strip_tags
from tests.studies import AnnotatorClient, create_open_study, extract_record_index, load_test_dataset, make_records

pytestmark = pytest.mark.django_db(transaction=True)

RECORDS = list(make_records(4))
SETTINGS = {
    "language": "de",
    "ratings": [],
    "questionnaire": [],
    "attention_checks": 2,
    "exclude": {"screen_out": True},
    "bonus": {"per_correct": 0.05, "currency": "EUR"},
    "prolific": {
        "completion_code": "FERTIG",
        "screen_out_code": "AUS",
        "failed_check_code": "TEST",
        "study_id": STUDY_ID,
    },
    "questions": {
        "before": [
            {"name": "adult", "text": "Volljährig?", "type": "choice", "choices": ["ja", "nein"], "eligible": ["ja"]}
        ]
    },
}


def choose_guess(text, passes_checks=True):
    """The prediction in a trial, and the requested class or the other one in an attention check."""
    if match := re.search("bei der ersten Frage „(cat|dog)“", text):
        return match[1] if passes_checks else {"cat": "dog", "dog": "cat"}[match[1]]
    return RECORDS[extract_record_index(text)]["prediction"]


def test_study_ends_with_planned_sample_and_correct_payments(page, live_server, monkeypatch):
    load_test_dataset(RECORDS)
    study = create_open_study(["heatmap", "template"], **SETTINGS)  # It has two slots.

    def open_link(ids):
        query = {"PROLIFIC_PID": ids["prolific_pid"], "STUDY_ID": STUDY_ID, "SESSION_ID": ids["prolific_session"]}
        page.goto(f"{live_server.url}{study.join_path}?{urlencode(query)}")

    def submit_step(number, choice=None):
        expect(page.locator("#count")).to_have_text(f"Schritt {number} von 8")
        if number > 2:
            choice = choose_guess(page.locator(".passage").inner_text())
        if choice:
            page.get_by_role("radio", name=choice).press("Space")
        page.get_by_role("button", name="Weiter").press("Enter")

    with run_prolific_server() as prolific:
        for name, value in prolific.environment.items():
            monkeypatch.setenv(name, value)

        open_link(prolific.set_submission(0))
        expect(page.get_by_text("Bonus von 0.05 EUR")).to_be_visible()
        page.get_by_role("button", name="Ich stimme der Teilnahme zu").press("Enter")
        submit_step(1, "nein")
        expect(page.get_by_text("Ihr Code für Prolific lautet AUS")).to_be_visible()

        failed_checker = AnnotatorClient(study.code, **prolific.set_submission(1))
        failed_checker.answer_steps(until="trial")
        while failed_checker.step["kind"] != "done":
            failed_checker.submit_answer(guess=choose_guess(strip_tags(failed_checker.step["html"]), False))
        assert "Ihr Code für Prolific lautet TEST" in strip_tags(failed_checker.step["html"])

        AnnotatorClient(study.code, **prolific.set_submission(2)).answer_steps(3)
        http_ids = prolific.set_submission(3)
        http_annotator = AnnotatorClient(study.code, **http_ids)
        prolific.set_submission(2, "RETURNED")

        browser_ids = prolific.set_submission(4)
        open_link(browser_ids)
        page.get_by_role("button", name="Ich stimme der Teilnahme zu").press("Enter")
        submit_step(1, "ja")
        submit_step(2)
        expect(page.locator("#count")).to_have_text("Schritt 3 von 8")

        change_state(study, "paused")
        open_link(prolific.set_submission(5))
        expect(page.locator("#refusal")).to_contain_text("Diese Studie ist unterbrochen.")
        page.goto(f"{live_server.url}/resume#{study.annotators.get(prolific_pid=browser_ids['prolific_pid']).token}")
        for number in range(3, 9):
            submit_step(number)
        expect(page.get_by_text("Ihr Abschlusscode lautet FERTIG")).to_be_visible()
        expect(page.locator("html")).to_have_attribute("lang", "de")

        change_state(study, "open")
        http_annotator.answer_steps(until="trial")
        while http_annotator.step["kind"] != "done":
            text = strip_tags(http_annotator.step["html"])
            http_annotator.submit_answer(guess=choose_guess(text) if "Aufmerksamkeitstest" in text else "cat")

    answers = build_report_tables(study)["answers"].query("excluded == ''")
    cell_counts = Counter(zip(answers["item"], answers["condition"], strict=True))
    assert list(cell_counts.values()) == [1] * 8
    assert build_approval_file(study) == f"{http_ids['prolific_pid']}\n{browser_ids['prolific_pid']}\n"
    assert build_bonus_file(study) == f"{http_ids['prolific_pid']},0.10\n{browser_ids['prolific_pid']},0.20\n"
