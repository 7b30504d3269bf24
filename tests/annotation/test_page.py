"""The annotator's page, in Chromium."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from annotation.models import Annotator, Answer
from annotation.queries.answer_tables import build_answer_table, build_report_tables
from annotation.services.annotators import create_invitations, release_slot
from tests.studies import CONDITIONS, AnnotatorClient, create_open_study, load_test_dataset, make_records

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def open_study_page(page, live_server):
    def open_page(study, suffix=""):
        page.goto(live_server.url + study.join_path + suffix)
        page.get_by_role("button", name="I agree to take part").click()
        expect_step(page, 1)

    return open_page


def expect_step(page, number):
    expect(page.locator("#count")).to_contain_text(f"Step {number} of")


def fill_answers(page):
    page.keyboard.type("\n".join("2" * page.locator("fieldset").count()))


def get_checked_values(page):
    return [radio.input_value() for radio in page.locator(":checked").all()]


def answer_steps(page, first, last):
    for number in range(first, last):
        fill_answers(page)
        page.keyboard.press("Enter")
        expect_step(page, number + 1)


def test_keyboard_completes_study_with_one_request_per_step(page, live_server):
    study = create_open_study()
    page.goto(live_server.url + study.join_path)
    expect(page.locator("#consent")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_step(page, 1)
    requests = []
    page.on("request", lambda request: requests.append(request.url.removeprefix(live_server.url)))

    answer_steps(page, 1, 13)

    expect(page.get_by_role("heading", name="Thank you")).to_be_focused()
    assert requests == ["/api/answer"] * 12
    table = build_answer_table(study)
    assert (set(table["guess"]), set(table["ease"].dropna()), len(table)) == ({"dog"}, {2}, 8)


def test_reload_and_personal_link_resume_at_same_step(page, browser, open_study_page):
    open_study_page(create_open_study(["heatmap"]))
    answer_steps(page, 1, 5)
    screen_html = page.locator("#screen").inner_html()
    page.keyboard.type("1\n6")

    page.reload()

    expect_step(page, 5)
    assert get_checked_values(page) == ["cat", "6"]
    with browser.new_page() as other_page:
        other_page.goto(page.locator("#link").get_attribute("href"))
        expect_step(other_page, 5)
        assert page.locator("#screen").inner_html() == other_page.locator("#screen").inner_html() == screen_html
    assert Annotator.objects.count() == 1


@pytest.mark.parametrize("failure", ["unreachable", "reply lost", "error"])
def test_failed_answer_is_retried_and_stored_once(page, open_study_page, failure):
    study = create_open_study(["heatmap"])
    open_study_page(study)
    answer_steps(page, 1, 2)
    failure_handlers = {
        "unreachable": lambda route: route.abort(),
        "reply lost": lambda route: (route.fetch(), route.abort()),
        "error": lambda route: route.fulfill(status=502),
    }
    page.route("**/api/answer", failure_handlers[failure])

    page.keyboard.type("1\n7\n6\n")

    expect(page.locator("#message")).to_contain_text("Your answer is kept")
    page.unroute("**/api/answer")
    expect_step(page, 3)
    expect(page.locator("#message")).to_be_hidden()
    assert build_answer_table(study)[["guess", "helpfulness", "ease"]].values.tolist() == [["cat", 7, 6]]


def test_completion_code_is_withheld_until_last_answer_is_stored(page, open_study_page):
    open_study_page(
        create_open_study(["none"], prolific={"completion_code": "C0DE"}), "?PROLIFIC_PID=p1&STUDY_ID=s1&SESSION_ID=x1"
    )
    answer_steps(page, 1, 9)
    page.route("**/api/answer", lambda route: route.abort())
    page.keyboard.type("1\n")
    expect(page.locator("#message")).to_be_visible()
    page.reload()
    expect(page.locator("#message")).to_contain_text("Your answer is kept")
    assert "C0DE" not in page.content()

    page.unroute("**/api/answer")

    expect(page.get_by_text("Your completion code is C0DE")).to_be_visible()
    assert (Answer.objects.count(), Annotator.objects.get().prolific_session) == (9, "x1")


def test_missing_prolific_id_is_requested(page, live_server):
    study = create_open_study(prolific={"completion_code": "C0DE"})
    page.goto(live_server.url + study.join_path + "?PROLIFIC_PID={{%PROLIFIC_PID%}}")
    expect(page.get_by_label("Your Prolific ID")).to_have_attribute("required", "")
    page.get_by_label("Your Prolific ID").fill(" p7 ")
    page.keyboard.press("Enter")

    expect_step(page, 1)
    assert Annotator.objects.get().prolific_pid == "p7"


def test_validation_error_preserves_text_answer(page, open_study_page):
    questions = [{"name": "comment", "text": "Tell us"}, {"name": "querySelector", "text": "Mood", "type": "scale"}]
    study, comment = create_open_study(questions={"before": questions}), "1 long\ncomment " * 200
    open_study_page(study)
    page.get_by_role("textbox").fill(comment)

    page.get_by_role("button", name="Continue").click()

    expect(page.get_by_role("group", name="Mood")).to_contain_text("Please answer this question.")
    page.keyboard.type("4\n")
    expect_step(page, 2)
    assert list(build_report_tables(study)["own_answers"]["value"]) == [comment, 4]


def test_stale_tab_does_not_answer_next_step(page, open_study_page):
    study = create_open_study(["heatmap"])
    open_study_page(study)
    answer_steps(page, 1, 2)
    stale_page = page.context.new_page()
    stale_page.goto(page.url)
    stale_page.get_by_role("button", name="Yes, that was me").click()
    expect_step(stale_page, 2)
    answer_steps(page, 2, 3)

    stale_page.keyboard.type("1\n7\n7\n")

    expect_step(stale_page, 3)
    expect(stale_page.locator("#message")).to_contain_text("this one was not stored")
    assert stale_page.locator(":checked").count() == 0
    assert build_answer_table(study)[["guess", "ease"]].values.tolist() == [["dog", 2]]


def test_replaced_annotator_receives_final_page(page, open_study_page, advance_time):
    study = create_open_study(["heatmap"])
    open_study_page(study)
    answer_steps(page, 1, 4)
    advance_time(hours=2)
    AnnotatorClient(study.code)

    page.reload()
    page.get_by_role("button", name="Yes, that was me").click()

    expect(page.get_by_text("The answers that you gave are saved")).to_be_visible()
    assert len(build_answer_table(study)) == 2


def test_trial_duration_excludes_hidden_time(page, open_study_page, advance_time):
    page.clock.install()
    study = create_open_study(["none"])
    open_study_page(study)
    answer_steps(page, 1, 2)
    # Headless Chromium never hides a tab, so dispatch the event manually.
    set_hidden_script = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    for hidden, seconds in [(False, 100), (True, 1000), (False, 200)]:
        page.evaluate(set_hidden_script, hidden)
        page.clock.fast_forward(seconds * 1000)
    advance_time(seconds=1300)

    answer_steps(page, 2, 3)

    assert 300 <= build_answer_table(study).loc[0, "seconds"] < 400


def test_consent_can_be_declined_and_invitee_can_withdraw(page, live_server, open_study_page):
    study = create_open_study(prolific={"completion_code": "C0DE"})
    page.goto(live_server.url + study.join_path)
    page.get_by_role("button", name="I do not agree").click()
    expect(page.get_by_text("Nothing from this visit has been stored")).to_be_visible()
    assert not Annotator.objects.exists()

    open_study_page(study, "#invitation=" + create_invitations(study, ["Guest"])[0].code)
    answer_steps(page, 1, 4)
    page.get_by_text("Withdraw from the study").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Withdraw and erase").click()

    expect(page.get_by_text("Your answers have been erased")).to_be_visible()
    assert not Answer.objects.exists()
    page.reload()
    expect(page.get_by_text("Your answers have been erased")).to_be_visible()
    expect(page.get_by_text("Withdraw from the study")).to_be_hidden()


def test_full_study_and_invalid_link_show_messages(page, live_server):
    study = create_open_study(["heatmap"])
    AnnotatorClient(study.code)
    page.goto(live_server.url + study.join_path)
    expect(page.locator("#refusal")).to_contain_text("This study is full")

    page.goto(live_server.url + "/resume#abc")
    expect(page.locator("#message")).to_contain_text("does not belong to any study")


def test_markup_in_texts_and_class_names_is_escaped(page, open_study_page):
    tokens = ["<img src=x onerror=alert(1)>", "<!--", "<br />", "</p>"]
    load_test_dataset(
        [row | {"tokens": [row["id"], *tokens], "scores": [1] * 5} for row in make_records(2, ["<b>cat", "<i>dog"])]
    )
    open_study_page(create_open_study(["template"]))
    answer_steps(page, 1, 2)

    assert all(token in page.locator(".passage").inner_text() for token in tokens)
    expect(page.get_by_role("radio", name="<b>cat")).to_be_attached()
    assert page.locator("main img, main b, main i").count() == 0


def test_text_direction_and_wrapping_on_narrow_viewport(page, open_study_page):
    texts = [["الفيلم", "رائع", "جدا", "!"], list("这部电影非常好看") * 12]
    load_test_dataset(
        [row | {"tokens": text, "scores": [1] * len(text)} for row, text in zip(make_records(2), texts, strict=True)]
    )
    page.set_viewport_size({"width": 320, "height": 640})
    open_study_page(create_open_study(["heatmap"]))
    directions = {}
    for number in (1, 2):
        answer_steps(page, number, number + 1)
        passage = page.locator(".passage")
        directions[passage.inner_text()[:8]] = passage.evaluate("element => getComputedStyle(element).direction")
        assert page.evaluate("document.documentElement.scrollWidth") == 320

    assert directions == {"الفيلم ر": "rtl", "这部电影非常好看": "ltr"}


def test_every_screen_kind_is_accessible_and_fits_narrow_viewport(page, live_server):
    load_test_dataset(make_records(6))
    questions = {"after": [{"name": "note", "text": "Well?", "required": False}]}
    study = create_open_study(
        [*CONDITIONS, "bars"], dataset={"practice": 1}, questions=questions, questionnaire=[{"name": "a", "text": "A"}]
    )
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(live_server.url + study.join_path)

    def assert_accessible():
        results = Axe().run(page)
        assert results.violations_count == 0, results.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    assert_accessible()
    page.get_by_role("button", name="I agree to take part").click()
    expect_step(page, 1)
    for number in range(1, len(study.slots.first().screens) + 1):
        fill_answers(page)
        assert_accessible()
        assert page.locator("#keys").is_visible() != page.get_by_role("textbox").is_visible()
        page.get_by_role("button", name="Continue").press("Enter")
        expect_step(page, number + 1)
    assert_accessible()


def test_digit_key_selects_by_value_and_follows_a_click_to_the_next_question(page, open_study_page):
    load_test_dataset(make_records(2, ["0", "1"]))
    study = create_open_study(["heatmap"])
    open_study_page(study)
    answer_steps(page, 1, 2)

    page.get_by_role("radio", name="0", exact=True).click()
    page.keyboard.type("1")
    assert get_checked_values(page) == ["0", "1"]
    page.mouse.click(2, 2)  # The margin.
    page.keyboard.type("7\n")
    expect_step(page, 3)
    page.keyboard.type("0")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    page.keyboard.type("\n4\n3\n")
    expect_step(page, 4)

    assert build_answer_table(study)[["guess", "helpfulness", "ease"]].values.tolist() == [["0", 1, 7], ["1", 4, 3]]


def test_second_digit_corrects_guess_and_arrow_keys_scroll(page, open_study_page):
    page.set_viewport_size({"width": 390, "height": 400})
    open_study_page(create_open_study(["heatmap"]))
    answer_steps(page, 1, 2)

    page.keyboard.type("12")
    assert get_checked_values(page) == ["dog"]
    for focus_question in (
        lambda: None,
        lambda: page.keyboard.press("Enter"),
        page.get_by_role("radio", name="dog").click,
    ):
        focus_question()
        page.evaluate("scrollTo(0, 0)")
        # The compositor handles the key, and has the new scroll position only after a frame.
        page.evaluate("new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#count")).not_to_be_in_viewport(ratio=1)
        assert get_checked_values(page) == ["dog"]


def test_second_tap_on_continue_selects_nothing_on_next_trial(page, open_study_page):
    page.clock.install()
    open_study_page(create_open_study(["none"]))
    answer_steps(page, 1, 2)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.keyboard.type("1")
    box = page.get_by_role("button", name="Continue").bounding_box()
    tap = (box["x"] + 20, box["y"] + 20)
    page.mouse.click(*tap)
    expect_step(page, 3)
    # A longer text moves the choices to where the button was.
    offset = box["y"] - page.locator(".choices label").first.bounding_box()["y"]
    page.locator("#questions").evaluate("(element, offset) => element.style.translate = `0 ${offset}px`", offset)

    page.mouse.click(*tap)
    assert get_checked_values(page) == []

    page.clock.run_for(1000)
    page.mouse.click(*tap)
    assert get_checked_values(page) == ["cat"]


def test_pending_last_trial_is_sent_after_slot_was_released(page, open_study_page):
    study = create_open_study(["none"])
    open_study_page(study)
    answer_steps(page, 1, 9)
    page.route("**/api/answer", lambda route: route.abort())
    page.keyboard.type("1\n")
    expect(page.locator("#message")).to_be_visible()
    link = page.locator("#link").get_attribute("href")
    page.goto("about:blank")
    page.unroute("**/api/answer")
    release_slot(study.annotators.get())

    page.goto(link)

    expect(page.get_by_text("You have finished the study")).to_be_visible()
    assert list(build_answer_table(study)["excluded"]) == [""] * 8


def test_declining_in_another_browser_offers_withdrawal(page, live_server):
    study = create_open_study()
    (invitation,) = create_invitations(study, ["Guest"])
    page.goto(live_server.url + invitation.path)
    expect(page.locator("#consent")).to_be_visible()
    AnnotatorClient(study.code, invitation=invitation.code).answer_steps(3)

    page.get_by_role("button", name="I do not agree").press("Enter")

    expect(page.get_by_role("heading", name="You have already taken part")).to_be_visible()
    assert Answer.objects.count() == 3
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Withdraw and erase").click()
    expect(page.get_by_text("Your answers have been erased")).to_be_visible()
    assert not Answer.objects.exists()


@pytest.mark.parametrize("is_committed", [False, True])
def test_declining_cancels_pending_join(page, live_server, is_committed):
    study = create_open_study()
    page.clock.install()
    page.goto(live_server.url + study.join_path)
    page.route(f"**/api{study.join_path}", lambda route: (is_committed and route.fetch(), route.abort()))
    page.get_by_role("button", name="I agree to take part").click()
    expect(page.locator("#message")).to_contain_text("cannot reach")
    assert Annotator.objects.exists() == is_committed

    page.get_by_role("button", name="I do not agree").click()

    expect(page.get_by_text("Nothing from this visit has been stored")).to_be_visible()
    requests = []
    page.on("request", requests.append)
    page.clock.run_for(20_000)
    expect(page.locator("#message")).to_be_hidden()
    assert (requests, Annotator.objects.count()) == ([], 0)


def test_second_person_on_shared_computer_gets_own_slot(page, open_study_page):
    study = create_open_study()
    open_study_page(study)
    answer_steps(page, 1, 3)

    for button in ("I do not agree", "I agree to take part"):
        page.goto(page.url)
        expect(page.get_by_role("heading", name="Was that you?")).to_be_visible()
        expect(page.get_by_text("Withdraw from the study")).to_be_hidden()
        page.get_by_role("button", name="No, I am someone else").press("Enter")
        page.get_by_role("button", name=button).press("Enter")
        expect(page.locator("#declined:visible, #step:visible")).to_be_visible()

    answer_steps(page, 1, 2)
    assert list(study.annotators.values_list("position", flat=True)) == [2, 1]


def test_page_ahead_of_restored_backup_returns_to_server_step(page, open_study_page):
    open_study_page(create_open_study(["none"]))
    answer_steps(page, 1, 3)
    Answer.objects.filter(position=1).delete()
    Annotator.objects.update(position=1)

    page.keyboard.type("1\n")

    expect_step(page, 2)
