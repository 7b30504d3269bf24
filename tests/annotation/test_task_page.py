"""The tasks' screens and the own questions, in Chromium."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from annotation.models import Answer
from tests.annotation.task_studies import OWN_QUESTIONS, make_task_records
from tests.studies import create_open_study, load_test_dataset

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def open_first_trial(page, live_server):
    def open_trial(conditions, **settings):
        load_test_dataset(make_task_records())
        page.goto(live_server.url + create_open_study(conditions, **settings).join_path)
        page.get_by_role("button", name="I agree to take part").click()
        expect_step(page, 1)
        page.keyboard.press("Enter")
        expect_step(page, 2)

    return open_trial


def expect_step(page, number):
    expect(page.locator("#count")).to_contain_text(f"Step {number} of")


def test_slider_multiple_choice_and_show_if(page, open_first_trial):
    open_first_trial(["heatmap"], task="rating", ratings=[], questions={"during": OWN_QUESTIONS})
    follow_up, slider = page.get_by_role("textbox", name="What else?"), page.get_by_role("slider")
    expect(follow_up).to_be_hidden()
    page.get_by_role("checkbox", name="Text").check()
    page.get_by_role("button", name="Continue").click()
    expect(page.locator(".slider .problem")).to_have_text("Please answer this question.")
    expect(slider).to_have_attribute("aria-valuetext", "No answer yet")

    page.keyboard.type("73")
    page.get_by_role("checkbox", name="Other").check()
    follow_up.fill("Luck")
    page.reload()
    expect(slider).to_have_value("73")
    expect(follow_up).to_have_value("Luck")
    assert Axe().run(page).violations_count == 0
    page.get_by_role("checkbox", name="Other").uncheck()
    page.get_by_role("button", name="Continue").click()
    expect_step(page, 3)

    page.keyboard.type("0\n32\nHunch")
    page.get_by_role("button", name="Continue").click()
    expect_step(page, 4)
    slider.click()  # On the midpoint, which does not move it.
    page.get_by_role("checkbox", name="Text").check()
    page.keyboard.press("Enter")
    expect_step(page, 5)

    assert list(Answer.objects.order_by("position").values_list("values", flat=True))[1:] == [
        {"sure": 73, "aids": ["Text"]},
        {"sure": 0, "aids": ["Colours", "Other"], "other": "Hunch"},
        {"sure": 50, "aids": ["Text"]},
    ]


def test_pair_is_side_by_side_and_stacks_on_phone(page, open_first_trial):
    open_first_trial(["heatmap", "template"], task="comparison")

    first, second = (section.bounding_box() for section in page.locator(".pair section").all())
    assert first["y"] == second["y"] and first["x"] + first["width"] <= second["x"]
    assert Axe().run(page).violations_count == 0
    page.set_viewport_size({"width": 390, "height": 800})
    first, second = (section.bounding_box() for section in page.locator(".pair section").all())
    assert first["x"] == second["x"] and first["y"] + first["height"] <= second["y"]
    page.keyboard.type("1\n")
    expect_step(page, 3)
    assert Answer.objects.get(position=1).values == {"preference": 2}
