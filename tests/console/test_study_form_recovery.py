"""The study form loses neither its entries nor another tab's save."""

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from annotation.models import Study
from tests.console.clients import run_jobs
from tests.studies import create_draft_study

pytestmark = pytest.mark.django_db(transaction=True)


def sign_in(page, client, live_server):
    client.force_login(client.user)
    page.context.add_cookies(
        [{"name": "sessionid", "value": client.cookies["sessionid"].value, "url": live_server.url}]
    )


def test_update_with_stale_if_match_is_rejected(admin):
    url = f"/api/v1/studies/{create_draft_study().pk}"
    study = admin.api_client.get(url).json()
    status_codes = []
    for title in ("First", "Second"):
        body, headers = study["plan"] | {"title": title}, {"If-Match": study["revision"]}
        status_codes.append(admin.api_client.put(url, body, "application/json", headers=headers).status_code)
        run_jobs()

    assert (status_codes, Study.objects.get().config.title) == ([202, 412], "First")


def test_older_tab_overwrites_newer_save_only_on_request(admin, page, live_server):
    study = create_draft_study()
    sign_in(page, admin, live_server)
    page.goto(f"{live_server.url}/studies/{study.pk}/edit")
    admin.submit_form(admin.get(f"/studies/{study.pk}/edit"), name="newer", save="")
    page.locator("#name").fill("older")

    page.get_by_role("button", name="Save the draft").click()

    expect(page.get_by_text("was saved elsewhere")).to_be_visible()
    assert Study.objects.get().name == "newer"
    page.get_by_role("button", name="Replace it with this version").click()
    page.wait_for_url("**/jobs/**")
    run_jobs()
    assert Study.objects.get().name == "older"


def test_entries_survive_back_dropped_connection_and_expired_sign_in(admin, page, live_server):
    create_draft_study()
    sign_in(page, admin, live_server)
    url, save_button = f"{live_server.url}/studies/new", page.get_by_role("button", name="Create the draft")

    def expect_entries():
        expect(page.locator("#name")).to_have_value("kept")
        expect(page.get_by_label("Method")).to_have_count(2)

    page.goto(url)
    page.locator("#name").fill("kept")
    page.get_by_label("Remove condition 1").click()
    expect_entries()
    page.goto(f"{live_server.url}/jobs")
    page.go_back()
    expect_entries()

    page.route(url, lambda route: route.abort())
    save_button.click()
    expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    page.unroute(url)
    Session.objects.all().delete()
    save_button.click()
    page.get_by_role("link", name="sign in again").click()
    page.wait_for_url("**/sign-in?next=/studies/new")
    sign_in(page, admin, live_server)
    page.goto(url)
    expect_entries()

    save_button.click()
    page.wait_for_url("**/jobs/**")
    run_jobs()
    assert len(Study.objects.get(name="kept").config.datasets[0].conditions) == 2
    page.goto(url)
    expect(page.get_by_label("Method")).to_have_count(3)
