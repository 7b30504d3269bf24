import io
import re
from html import unescape

import openpyxl
import pandas as pd
import pytest

from annotation.services import annotators
from annotation.services.lifecycle import change_state
from annotation.simulation.runner import simulate_copy
from console.accounts import add_user
from evaluation import cache
from jobs.models import Job
from jobs.runner import run_job
from tests.studies import (
    AnnotatorClient,
    create_draft_study,
    create_open_study,
    extract_record_index,
    load_test_dataset,
    make_records,
)

pytestmark = pytest.mark.django_db

CONDITIONS = ["none", "heatmap"]
PAGES = ["", "/breakdowns", "/details", "/answers"]


@pytest.fixture
def get_results(admin_client):
    return lambda study, path="", **query: admin_client.get(f"/studies/{study.pk}/results{path}", query)


def extract_text(response):
    assert response.status_code == 200
    return " ".join(unescape(re.sub("<[^>]+>", " ", response.text)).split())


def answer_with_true_labels(study):
    """The model is wrong about two items of the eight."""
    annotator = AnnotatorClient(study.code)
    while annotator.answer_steps(until="trial") is not None and annotator.step["kind"] == "trial":
        annotator.submit_answer(guess=["cat", "dog"][extract_record_index(annotator.step["html"]) % 2])


def test_browser_reads_results_filters_answers_and_downloads(live_server, page, admin_client, transactional_db):
    study = create_open_study(CONDITIONS)
    for _ in range(2):
        answer_with_true_labels(study)
    page.context.add_cookies([{"name": "sessionid", "value": admin_client.session.session_key, "url": live_server.url}])
    page.set_viewport_size({"width": 390, "height": 800})

    page.goto(f"{live_server.url}/studies/{study.pk}/results")
    page.locator("main:has(.chart)").wait_for()
    page.locator(".chart").first.locator("progress").wait_for(state="detached")
    assert "16 answers from 2 annotators on 8 items" in page.inner_text("main")
    assert page.locator("tr.main td a").all_inner_texts() == ["75.00", "75.00", "1.00", "1.00"]
    assert page.locator(".chart img").first.evaluate("image => image.naturalWidth") > 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    with page.expect_download() as download:
        page.get_by_role("link", name="Download workbook").click()
    page.locator("#busy[hidden]").wait_for(state="attached")
    summary = openpyxl.load_workbook(io.BytesIO(download.value.path().read_bytes()))["Summary"]
    assert [cell.value for cell in summary[6][:6]] == ["pets", "All", 75, 75, 1, 1]

    page.locator("tr.main td a").nth(1).click()
    page.get_by_role("heading", name="8 answers").wait_for()
    page.get_by_label("Guess").select_option("wrong")
    page.get_by_role("button", name="Show").click()
    page.get_by_role("heading", name="2 answers").wait_for()
    page.get_by_role("link", name="secret-6").click()
    page.get_by_role("heading", name="What was shown").wait_for()
    assert page.locator(".exhibit").count() == 2


def test_slow_page_sends_loading_page_to_browser(admin_client, monkeypatch):
    monkeypatch.setattr("console.pages.studies.MAX_ITEMS_WITHOUT_LOADING_PAGE", 7)
    study, unopened = create_open_study(CONDITIONS), create_draft_study(CONDITIONS, name="other")
    AnnotatorClient(study.code).answer_steps()
    expected_content = {
        f"{study.pk}/results": "8 answers",
        f"{study.pk}/power": "chance",
        f"{unopened.pk}": "Ready to open",
    }

    for path, content in expected_content.items():
        loading_page = admin_client.get(f"/studies/{path}", headers={"Accept": "text/html,*/*"}).text
        assert 'id="pending"' in loading_page and content not in loading_page
        assert content in extract_text(admin_client.get(f"/studies/{path}"))

    assert "8 answers" in extract_text(
        admin_client.get(f"/studies/{study.pk}/results", headers={"Accept": "text/html"})
    )


def test_results_require_study_permission(client):
    study = create_open_study(CONDITIONS)
    paths = [f"/studies/{study.pk}/results{path}" for path in [*PAGES, "/answers.csv", "/report.xlsx", "/means.svg"]]

    assert {client.get(path).status_code for path in paths} == {302}
    client.force_login(add_user("stranger"))
    assert {client.get(path).status_code for path in paths} == {404}


def test_empty_page_gives_next_step_and_pilot_is_opt_in(get_results):
    study = create_draft_study(CONDITIONS)
    assert "There are no answers yet. Go to the overview to open the study." in extract_text(get_results(study))
    assert get_results(study, "/means.svg").status_code == 404
    change_state(study, "pilot")
    AnnotatorClient(study.code).answer_steps()

    assert "apart from the pilot's" in extract_text(get_results(study))
    assert all("Pilot answers" in extract_text(get_results(study, path, pilot=1)) for path in PAGES)
    assert get_results(study, "/answers.csv", pilot=1).filename == "study-pilot-answers.csv"
    assert [
        len(pd.read_csv(io.BytesIO(get_results(study, "/answers.csv", pilot=pilot).getvalue()))) for pilot in (0, 1)
    ] == [
        0,
        8,
    ]


def test_simulated_study_is_marked_and_names_are_escaped(get_results):
    load_test_dataset(make_records(classes=("<b>cat</b>", "dog & co")))
    study = simulate_copy(create_draft_study([{"name": "<i>x</i>", "method": "heatmap"}, "none"]), 'Été "1"/<u>')

    for path in PAGES:
        response = get_results(study, path)
        assert response.text.count("<caption>Simulated answers") == response.text.count("<table") > 0
        assert not re.search("<[biu]>", response.text)
    download = get_results(study, "/report.tex")
    assert download["Content-Disposition"] == "attachment; filename*=utf-8''%C3%A9t%C3%A9-1u-simulated-report.tex"
    assert b"Simulated answers" in download.getvalue()


def test_results_show_means_with_and_without_exclusions(get_results):
    study = create_open_study(CONDITIONS)
    answer_with_true_labels(study)
    AnnotatorClient(study.code).answer_steps()
    assert "16 answers" in extract_text(get_results(study))
    annotators.exclude_annotator(study.annotators.last(), "clicked through")

    page = extract_text(get_results(study))
    assert "8 answers from 1 annotator on 8 items, not counting 8 excluded answers" in page
    assert re.search(r"Accuracy none \d+\.00 4 \d+\.\d0 8", page)
    for excluded, count in {"": 8, "only": 8, "with": 16}.items():
        assert f" {count} answers " in extract_text(get_results(study, "/answers", excluded=excluded))
    assert "No answer fits" in extract_text(get_results(study, "/answers", item="elsewhere", page="x"))


@pytest.mark.django_db(transaction=True)  # A job renews its lease from another thread.
def test_large_report_job_is_not_restarted_by_new_answers(get_results, admin_client, monkeypatch):
    monkeypatch.setattr(cache, "LARGE_STUDY_THRESHOLD", 5)
    study = create_open_study(CONDITIONS)
    AnnotatorClient(study.code).answer_steps()
    assert get_results(study, "/answers.csv").status_code == 200

    job_url = get_results(study).url
    assert get_results(study).url == job_url
    run_job(Job.objects.latest("pk"))
    AnnotatorClient(study.code).answer_steps()

    page = extract_text(admin_client.get(job_url, follow=True))
    assert "More answers have come in" in page and "8 answers from 1 annotator" in page
    job_url = get_results(study, "/report.xlsx").url
    run_job(Job.objects.latest("pk"))
    assert (
        openpyxl.load_workbook(io.BytesIO(admin_client.get(job_url, follow=True).getvalue()))["Answers"].max_row == 17
    )
    assert "16 answers from 2 annotators" in extract_text(get_results(study))


def test_report_is_job_under_high_load(get_results, monkeypatch):
    monkeypatch.setattr(cache, "HIGH_LOAD_ANNOTATOR_COUNT", 2)
    study = create_open_study(CONDITIONS, annotators_per_item=2)
    AnnotatorClient(study.code).answer_steps()
    AnnotatorClient(study.code).answer_steps(2)
    assert get_results(study).status_code == 200

    AnnotatorClient(study.code).answer_steps(2)

    assert get_results(study).url.startswith("/jobs/")


def test_learn_then_test_shows_gain_and_answers_are_paginated(get_results):
    load_test_dataset(make_records(24))
    study = simulate_copy(
        create_draft_study(CONDITIONS, {"teaching": 4}, design="learn-then-test", pretest=8, annotators_per_item=2)
    )

    assert "Gain from learning (points)" in extract_text(get_results(study))
    assert "51–80 of 80" in extract_text(get_results(study, "/answers", page=2))
    assert "48 answers" in extract_text(get_results(study, "/answers", subset="all"))
