"""What keeps a paid annotator from being stranded, in Chromium."""

import pytest
from playwright.sync_api import expect

from annotation.models import ActivityCounts, Answer
from annotation.services.lifecycle import change_state
from tests.studies import AnnotatorClient, create_open_study, load_test_dataset, make_records

pytestmark = pytest.mark.django_db(transaction=True)


def test_refusal_precedes_consent_and_own_link_resumes(page, live_server):
    study = create_open_study(["heatmap"], prolific={"completion_code": "DONE"})
    AnnotatorClient(study.code, prolific_pid="p1", prolific_session="s1").answer_steps(2)

    page.goto(f"{live_server.url}{study.join_path}?PROLIFIC_PID=p2&SESSION_ID=s2")

    expect(page.locator("#refusal")).to_contain_text(
        "is full. Thank you for your interest. Please return your submission"
    )
    expect(page.get_by_role("button", name="I agree to take part")).to_be_hidden()
    change_state(study, "paused")
    page.goto(f"{live_server.url}{study.join_path}?PROLIFIC_PID=P1&SESSION_ID=s1")
    expect(page.locator("#count")).to_contain_text("Step 3 of")


def test_steps_offer_instructions_and_clearing_and_count_activity(page, live_server):
    load_test_dataset(make_records(classes=("Wirtschaftswissenschaften und Politik", "dog")))
    optional = {"name": "sure", "text": "Sure?", "type": "choice", "choices": ["yes", "no"], "required": False}
    comprehension = [{"text": "Which?", "choices": ["this", "that"], "correct": "this"}]
    study = create_open_study(
        ["none"], instructions="Be thorough.", comprehension=comprehension, questions={"during": [optional]}
    )
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(live_server.url + study.join_path)
    page.get_by_role("button", name="I agree to take part").press("Enter")
    page.get_by_role("button", name="Continue").press("Enter")
    expect(page.locator("#count")).to_contain_text("Step 2 of")
    page.keyboard.type("1\n")
    expect(page.locator("#count")).to_contain_text("Step 4 of")
    expect(page.locator("#message")).to_be_hidden()

    page.get_by_text("Read the instructions again").click()
    expect(page.get_by_text("Be thorough.")).to_be_visible()
    count_first_word_lines = """element => {
        const range = new Range();
        range.setStart(element.firstChild, 0);
        range.setEnd(element.firstChild, element.textContent.indexOf(" "));
        return range.getClientRects().length;
    }"""
    assert page.locator("#questions bdi", has_text="Wirtschaft").evaluate(count_first_word_lines) == 1
    page.get_by_label("dog").check()
    page.get_by_label("yes").check()
    page.get_by_role("button", name="Clear this answer").click()
    page.keyboard.press("Control+a")
    page.keyboard.press("Control+c")
    page.evaluate("for (const type of ['blur', 'focus', 'blur', 'focus']) dispatchEvent(new Event(type))")
    page.reload()
    expect(page.get_by_label("dog")).to_be_checked()
    page.keyboard.press("Control+v")
    pending_routes = []
    page.route("**/api/answer", lambda route: pending_routes.append(route))
    page.get_by_role("button", name="Continue").press("Enter")
    expect(page.get_by_text("Saving")).to_be_visible()
    pending_routes[0].continue_()

    expect(page.get_by_text("Saving")).to_be_hidden()
    assert Answer.objects.values_list("values", *ActivityCounts._fields).get(position=3) == ({"guess": "dog"}, 1, 1, 2)
