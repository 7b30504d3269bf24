"""The main workflow through the pages, in Chromium, against the real server."""

import re

import openpyxl
from playwright.sync_api import expect

from tests.processes import wait_until
from tests.studies import make_records, write_dataset


def click_element(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def complete_study(page):
    """Consent, and give the first answer to every question until the end."""
    click_element(page, "I agree to take part")
    page.locator("#count", has_text="Step 1 of").wait_for()
    for number in range(1, int(page.locator("#count").inner_text().split()[-1]) + 1):
        page.locator("#count", has_text=f"Step {number} of").wait_for()
        page.keyboard.type("\n".join("1" * page.locator("fieldset").count()))
        page.keyboard.press("Enter")
    page.get_by_role("heading", name="Thank you").wait_for()


def test_console_runs_study_from_upload_to_workbook(tellwhy, page, tmp_path):
    tellwhy.serve()
    page.set_default_timeout(90_000)
    page.goto(wait_until(lambda: re.search(r"http\S+/sign-in/\w+", tellwhy.log.read_text()))[0])
    click_element(page, "Upload a dataset", "link")
    page.get_by_label("Your file").set_input_files(write_dataset(tmp_path / "pets.jsonl", make_records(4)))
    click_element(page, "Upload and preview")
    expect(page.locator(".exhibit").first).to_contain_text("text0")
    click_element(page, "Load")

    click_element(page, "Design a study", "link")
    annotators = page.locator("#size dd").first
    expect(annotators).to_have_text("≈ 6")
    page.get_by_label("Annotators per item").fill("1")
    annotators.get_by_text("≈ 3").wait_for()
    page.get_by_label("Remove condition 1").click()
    annotators.get_by_text("≈ 2").wait_for()
    page.get_by_label("Method").last.select_option("concise")
    page.locator("[name='datasets.0.conditions.1.options.phrases']").wait_for(state="attached")
    click_element(page, "Create the draft")
    click_element(page, "Open the study")
    link = page.locator("#join a").inner_text()

    click_element(page, "Annotators", "link")
    annotator_page = page.context.browser.new_page()
    annotator_page.goto(link)
    complete_study(annotator_page)
    annotator_page.close()
    page.get_by_role("row", name=re.compile("A001 finished .*4 of 4")).wait_for()  # Without a reload.
    page.get_by_role("button", name="Manage A001").click()
    page.get_by_label("Reason").fill("late")
    page.get_by_role("button", name="Exclude from the results").click()
    expect(page.get_by_role("row", name="A001")).to_contain_text("No: by the researcher: late")
    click_element(page, "Undo")

    click_element(page, "Results", "link")
    with page.expect_download() as download:
        page.locator("a[href*='report.xlsx']").first.click()
    download.value.save_as(tmp_path / "report.xlsx")
    heading, *rows = openpyxl.load_workbook(tmp_path / "report.xlsx")["Answers"].values
    answers = [dict(zip(heading, row, strict=True)) for row in rows]
    assert sorted(answer["condition"] for answer in answers) == ["concise"] * 2 + ["heatmap"] * 2
    assert {answer["guess"] for answer in answers} == {"cat"}

    click_element(page, "API", "link")
    page.get_by_text("/api/v1/studies/size").wait_for()
