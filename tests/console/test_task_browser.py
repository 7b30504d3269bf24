"""Each task from the form to the downloaded workbook, in Chromium, against one real server."""

import re
from collections import defaultdict
from statistics import fmean

import httpx
import openpyxl
import pytest
from playwright.sync_api import expect

from tests.console.test_browser import click_element
from tests.processes import wait_until
from tests.studies import AnnotatorClient, make_records, write_dataset

RECORDS = [
    record | {"counterfactual": {"text": f"text{index} edited", "prediction": "dog" if index < 5 else "cat"}}
    for index, record in enumerate(make_records())
]
QUESTIONS_BY_TASK = {
    "simulation": "reveal what the model predicts",
    "decision": "better decisions",
    "rating": "think of each explanation",
    "comparison": "people prefer",
    "counterfactual": "what an edit does",
}
# The value of one trial, from its record and its answers. None leaves the trial out.
MEASURES_BY_TASK = {
    "simulation": {"accuracy": lambda record, values: 100 * (values["guess"] == record["prediction"])},
    "decision": {
        "decision_accuracy": lambda record, values: 100 * (values["decision"] == record["label"]),
        "initial_accuracy": lambda record, values: 100 * (values["initial_decision"] == record["label"]),
        "switch_rate": lambda record, values: (
            None
            if values["initial_decision"] == record["prediction"]
            else 100 * (values["decision"] == record["prediction"])
        ),
    },
    "rating": {
        "helpfulness": lambda record, values: values["helpfulness"],
        "ease": lambda record, values: values["ease"],
    },
    # Positive if the template is preferred.
    "comparison": {"preference": lambda record, values: values["preference"] * (-1 if values["has_heatmap"] else 1)},
    "counterfactual": {
        "accuracy": lambda record, values: 100 * (values["guess"] == record["counterfactual"]["prediction"])
    },
}


def design_study(page, server_url, task):
    """Return the link of an open study that compares `heatmap` with `template`, with four trials an annotator."""
    page.goto(f"{server_url}/studies/new")
    page.get_by_label(QUESTIONS_BY_TASK[task]).check()
    expect(page.locator("[name=previous_task]")).to_have_value(task)
    expect(page.get_by_label("Initial decision before the advice")).to_be_visible(visible=task == "decision")
    page.get_by_label("Remove condition 2" if task in ("rating", "comparison") else "Remove condition 1").click()
    expect(page.get_by_label("Method")).to_have_count(2)
    page.locator("[name='datasets.0.sample.size']").fill("8")
    page.get_by_label("Annotators per item").fill("2" if task == "comparison" else "1")
    page.get_by_label("Maximum trials per annotator").fill("4")
    click_element(page, "Create the draft")
    click_element(page, "Open the study")
    return page.locator("#join a").inner_text()


def choose_indices(step, step_index, annotator_index):
    """The index of a choice for each question, which varies with the annotator, the step and the question."""
    offset = annotator_index * (step_index + 1) + step_index // 3
    return [(offset + index) % len(question["choices"]) for index, question in enumerate(step["questions"])]


def get_values(step, indices):
    pairs = zip(step["questions"], indices, strict=True)
    return {question["name"]: question["choices"][index]["value"] for question, index in pairs}


def answer_in_browser(page, link):
    """Return each step with its answers. The page is reloaded after the first answer to a trial."""
    page.goto(link)
    with page.expect_response("**/api/join/*") as response:
        click_element(page, "I agree to take part")
    step, answered_steps = response.value.json()["step"], []
    while step["kind"] != "done":
        page.locator("#count", has_text=f"Step {len(answered_steps) + 1} of").wait_for()
        indices = choose_indices(step, len(answered_steps), 0)
        page.keyboard.type("\n".join(str(index + 1) for index in indices))
        with page.expect_response("**/api/answer") as response:
            page.keyboard.press("Enter")
        answered_steps.append((step, get_values(step, indices)))
        step = response.value.json()["step"]
        if len(answered_steps) == 2:
            page.reload()
    page.get_by_role("heading", name="Thank you").wait_for()
    return answered_steps


def answer_over_http(http, link, annotator_index):
    client, answered_steps = AnnotatorClient(link.split("/")[-1], http), []
    while client.step["kind"] != "done":
        values = get_values(client.step, choose_indices(client.step, len(answered_steps), annotator_index))
        answered_steps.append((client.step, values))
        assert client.submit_answer(**values).status_code == 200
    return answered_steps


def collect_trials(answered_steps):
    """Return each trial's record and answers. `has_heatmap` is true if its first explanation is a heatmap."""
    values_by_index = defaultdict(dict)
    for step, values in answered_steps:
        if step["kind"] == "trial":
            first_explanation = step["html"].split('class="exhibit')[1]
            index = int(re.search(r"text(\d)", step["html"])[1])
            values_by_index[index] |= values | {"has_heatmap": 'class="account' not in first_explanation}
    return [(RECORDS[index], values) for index, values in values_by_index.items()]


def compute_mean(trials_by_annotator, compute_value, has_heatmap):
    """The mean of the annotators' means. `has_heatmap` lists the values of that key which count."""
    annotator_means = []
    for trials in trials_by_annotator:
        values = [compute_value(record, answers) for record, answers in trials if answers["has_heatmap"] in has_heatmap]
        if defined_values := [value for value in values if value is not None]:
            annotator_means.append(fmean(defined_values))
    return fmean(annotator_means)


def download_workbook(page, path):
    click_element(page, "Results", "link")
    with page.expect_download() as download:
        click_element(page, "Download workbook", "link")
    download.value.save_as(path)
    return openpyxl.load_workbook(path)


def read_means(sheet):
    """The rows of `sheet` that are about all answers."""
    header, *rows = [row for row in sheet.values if sum(cell is not None for cell in row) > 3]
    records = [dict(zip(header, row, strict=True)) for row in rows]
    return [record for record in records if record["subset"] == "all"]


def test_each_task_runs_from_form_to_workbook(tellwhy, page, tmp_path):
    tellwhy("load", write_dataset(tmp_path / "pets.jsonl", RECORDS), "--name", "pets")
    tellwhy.serve()
    page.set_default_timeout(60_000)
    page.goto(wait_until(lambda: re.search(r"http\S+/sign-in/\w+", tellwhy.log.read_text()))[0])
    page.get_by_role("link", name="Design a study").first.wait_for()
    annotator_page = page.context.new_page()

    for task, measures in MEASURES_BY_TASK.items():
        link = design_study(page, tellwhy.url, task)
        answered_steps = [answer_in_browser(annotator_page, link)]
        with httpx.Client(base_url=tellwhy.url) as http:
            answered_steps += [answer_over_http(http, link, index) for index in range(1, 4)]
        trials = [collect_trials(steps) for steps in answered_steps]
        assert [len(annotator_trials) for annotator_trials in trials] == [4] * 4
        workbook = download_workbook(page, tmp_path / f"{task}.xlsx")

        if task == "comparison":
            (row,) = read_means(workbook["Preferences"])
            assert (row["a"], row["b"], row["n"]) == ("template", "heatmap", 16)
            assert row["mean"] == pytest.approx(compute_mean(trials, measures["preference"], (True, False)))
            continue
        means = {(row["measure"], row["condition"]): row["mean"] for row in read_means(workbook["Subsets"])}
        for measure, compute_value in measures.items():
            for condition in ("heatmap", "template"):
                expected_mean = compute_mean(trials, compute_value, [condition == "heatmap"])
                assert means[measure, condition] == pytest.approx(expected_mean), (task, measure, condition)
