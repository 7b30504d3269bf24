"""From a file to a downloaded workbook, with the real command, server and browser."""

import json
import re
from random import Random
from statistics import mean

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from tellwhy import read_instances
from tests.prerequisites import ROOT
from tests.studies import (
    CONDITIONS,
    AnnotatorClient,
    extract_record_index,
    make_records,
    write_dataset,
    write_study_file,
)
from tests.tellwhy.installers import install_tool


def get_displayed_condition(page):
    for condition, selector in [("heatmap", ".shaded"), ("rationale", ".cited"), ("template", ".account")]:
        if page.locator(selector).count():
            return condition
    return "none"


def complete_study(page, link, annotator, submitted):
    """Answer in a way that differs by person, text and condition, and append each trial to `submitted`."""
    page.goto(link)
    page.get_by_role("button", name="I agree to take part").click()
    expect(page.get_by_role("heading", name="A worked example")).to_be_visible()
    for step in range(1, 13):
        expect(page.locator("#count")).to_have_text(f"Step {step} of 12")
        if 2 <= step <= 9:
            number, condition = (
                extract_record_index(page.locator(".passage").inner_text()),
                get_displayed_condition(page),
            )
            rank = CONDITIONS.index(condition)
            answer = {"guess": ["cat", "dog"][(number + ((number + annotator) % (rank + 2) == 0)) % 2]}
            if condition != "none":
                answer |= {
                    "helpfulness": (number + annotator) % 4 + rank,
                    "ease": 7 - (number * annotator) % (rank + 1),
                }
            if annotator == 0:
                for group, value in zip(page.locator("fieldset").all(), answer.values(), strict=True):
                    group.locator(f"[value='{value}']").check()
            else:
                page.keyboard.type("\n".join(str({"cat": 1, "dog": 2}.get(value, value)) for value in answer.values()))
            submitted.append(answer | {"annotator": annotator, "number": number, "condition": condition})
        elif step > 9:
            page.keyboard.type(
                "\n".join(str(CONDITIONS.index(get_displayed_condition(page)) + 1) * page.locator("fieldset").count())
            )
        page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Thank you")).to_be_visible()


def test_downloaded_workbook_matches_submitted_answers(tellwhy, browser, page, tmp_path):
    rows, submitted = list(make_records()), []
    tellwhy("load", write_dataset(tmp_path / "pets.jsonl", rows), "--name", "pets")
    tellwhy("study", "create", write_study_file(tmp_path / "study.yaml", annotators_per_item=2))
    tellwhy.serve()
    link = tellwhy("study", "open", "study").stdout.splitlines()[-1]
    for annotator in range(8):
        with browser.new_page() as tab:
            complete_study(tab, link, annotator, submitted)

    page.goto(re.search(r"\S+/sign-in/\w+", tellwhy.log.read_text())[0])
    page.get_by_role("link", name="Results").first.click()
    with page.expect_download(timeout=90_000) as download:
        page.get_by_role("link", name="Download workbook").click()
    download.value.save_as(tmp_path / "report.xlsx")

    sheets = pd.read_excel(tmp_path / "report.xlsx", sheet_name=None)
    cells = sheets["Subsets"].set_index(["subset", "condition", "measure"])["mean"]
    kappas = sheets["Agreement"].query("statistic == 'fleiss_kappa'").set_index("condition")["value"]
    for answer in submitted:
        answer["accuracy"] = 100 * (answer["guess"] == rows[answer["number"]]["prediction"])
    for condition in CONDITIONS:
        condition_answers = [answer for answer in submitted if answer["condition"] == condition]
        for subset, answers in [
            ("all", condition_answers),
            ("model-wrong", [answer for answer in condition_answers if answer["number"] > 5]),
        ]:
            for measure in ["accuracy"] if condition == "none" else ["accuracy", "helpfulness", "ease"]:
                annotators = {answer["annotator"] for answer in answers}
                expected = mean(
                    mean(row[measure] for row in answers if row["annotator"] == annotator) for annotator in annotators
                )
                assert cells[subset, condition, measure] == pytest.approx(expected)
        guesses = [
            [answer["guess"] for answer in condition_answers if answer["number"] == number] for number in range(8)
        ]
        assert kappas[condition] == pytest.approx(fleiss_kappa(aggregate_raters(guesses)[0]))
    summary = sheets["Summary"].set_index(sheets["Summary"].columns[1])
    assert list(summary.loc["All"].iloc[1:5]) == [cells["all", condition, "accuracy"] for condition in CONDITIONS]
    assert list(sheets["Questionnaire"].iloc[0][CONDITIONS[1:]]) == [2, 3, 4]
    assert len(sheets["Answers"]) == len(submitted) == 64


def test_commands_process_real_saliency_maps(tellwhy, reference, tmp_path):
    tellwhy("load", reference / "saliency" / "imdb-80.jsonl", "--name", "imdb")
    sample = {"size": 16, "max_words": 80, "min_coverage": 0.15, "model_wrong": 0.25}
    tellwhy("study", "create", write_study_file(tmp_path / "study.yaml", dataset={"name": "imdb", "sample": sample}))
    code = tellwhy("study", "open", "study").stdout.split("/join/")[-1].strip()
    tellwhy.serve()
    with httpx.Client(base_url=tellwhy.url) as http:
        for _ in range(4):
            AnnotatorClient(code, http).answer_steps()

    for suffix in ("csv", "json"):
        tellwhy("export", "study", "--out", f"out.{suffix}")

    answers, report = pd.read_csv(tmp_path / "out.csv"), json.loads((tmp_path / "out.json").read_text())
    items = answers.drop_duplicates("item")
    assert (len(answers), len(items), (items["label"] != items["prediction"]).sum()) == (64, 16, 4)
    assert not answers["text"].str.contains("##").any()
    accuracy = {
        cell["condition"]: cell["mean"]
        for cell in report["cells"]
        if (cell["subset"], cell["measure"]) == ("all", "accuracy")
    }
    assert accuracy == pytest.approx(
        dict.fromkeys(CONDITIONS, 100 * (items["prediction"] == answers["guess"][0]).mean())
    )


def remove_whitespace(text):
    return "".join(text.split()).lower()


def test_base_install_takes_real_saliency_maps_from_load_to_workbook(tellwhy, reference, browser, tmp_path):
    install_tool(tellwhy, ROOT)
    dataset_path = reference / "saliency" / "imdb-80.jsonl"
    predictions = {
        remove_whitespace(instance.text): instance.prediction for instance in read_instances(dataset_path)[0]
    }
    classes = sorted(set(predictions.values()))
    tellwhy("load", dataset_path, "--name", "imdb")
    tellwhy("load", reference / "saliency" / "imdb-20.thermostat.jsonl", "--name", "thermostat")
    dataset = {"name": "imdb", "sample": {"size": 8, "max_words": 80}}
    tellwhy("study", "create", write_study_file(tmp_path / "study.yaml", dataset=dataset, annotators_per_item=1))
    tellwhy.serve()
    link = tellwhy("study", "open", "study").stdout.splitlines()[-1]

    answers, rng = [], Random(0)
    for annotator in range(4):
        with browser.new_page() as tab:
            tab.goto(link)
            tab.get_by_role("button", name="I agree to take part").click()
            for step in range(1, 13):
                expect(tab.locator("#count")).to_have_text(f"Step {step} of 12")
                if 2 <= step <= 9:
                    guess, rating = rng.choice(classes), rng.randint(1, 7)
                    prediction = predictions[remove_whitespace(tab.locator(".passage").inner_text())]
                    answers.append((annotator, get_displayed_condition(tab), 100 * (guess == prediction), rating))
                    for group, value in zip(tab.locator("fieldset").all(), [guess, rating, rating], strict=False):
                        group.locator(f"[value='{value}']").check()
                elif step > 9:
                    tab.keyboard.type("\n".join("3" * tab.locator("fieldset").count()))
                tab.keyboard.press("Enter")
            expect(tab.get_by_role("heading", name="Thank you")).to_be_visible()
    tellwhy("export", "study", "--out", "report.xlsx")

    cells = pd.read_excel(tmp_path / "report.xlsx", "Subsets").set_index(["subset", "condition", "measure"])["mean"]
    table = pd.DataFrame(answers, columns=["annotator", "condition", "accuracy", "helpfulness"])
    expected = table.groupby(["condition", "annotator"]).mean().groupby("condition").mean()
    for condition in CONDITIONS:
        assert cells["all", condition, "accuracy"] == pytest.approx(expected.loc[condition, "accuracy"])
        if condition != "none":
            assert cells["all", condition, "helpfulness"] == pytest.approx(expected.loc[condition, "helpfulness"])
