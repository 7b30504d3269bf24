"""What every response has in common: explained errors, compression and caching."""

import gzip
import os
import re

import pytest
from django.test import Client

from tellwhy.server.static_files import compute_static_version
from tests.prerequisites import ROOT

pytestmark = pytest.mark.django_db


def test_disallowed_host_response_names_setting(client, settings):
    response = client.get("/sign-in", headers={"Host": "192.168.1.20:8000"})
    assert (response.status_code, "TELLWHY_URL=http://192.168.1.20:8000" in response.text) == (400, True)

    settings.PUBLIC_URL = "https://study.example.org"
    assert "open https://study.example.org" in client.get("/api/step", headers={"Host": "<b>"}).json()["detail"]


@pytest.mark.parametrize(
    ("origin", "advice"), [("https://lab.example.org", "set TELLWHY_URL"), ("http://testserver", "reload")]
)
def test_csrf_failure_gives_advice(origin, advice):
    response = Client(enforce_csrf_checks=True).post("/sign-in", headers={"Origin": origin})

    assert (response.status_code, advice in response.text) == (403, True)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/api/nothing", "{}", 404),
        ("/api/step", "{}", 405),
        ("/api/v1/docs", "{}", 405),
        ("/api/v1/studies", "{", 400),
        ("/api/v1/studies", "[" * 100_000, 400),
        ("/api/v1/studies", " " * 3_000_000, 413),
    ],
    ids=lambda value: str(value)[:16],
)
def test_api_errors_are_json(admin_client, path, body, status):
    response = admin_client.post(path, body, "application/json")

    assert (response.status_code, bool(response.json()["detail"])) == (status, True)


def test_api_server_error_is_json(monkeypatch):
    monkeypatch.setattr("annotation.api.find_joinable_study", lambda code: 1 / 0)
    response = Client(raise_request_exception=False).post("/api/join/code")

    assert (response.status_code, response.json()) == (500, {"detail": "Internal Server Error."})


def test_bad_request_and_not_found_use_own_templates(client):
    assert "cannot be read" in client.post("/sign-in", "broken", "multipart/form-data; boundary=").text
    assert "nothing here" in client.get("/nothing").text


def test_static_files_are_compressed_and_immutable(client):
    url = re.search(r'href="([^"]+tellwhy\.css)"', client.get("/sign-in").text)[1]
    response = client.get(url, headers={"Accept-Encoding": "gzip"})

    assert gzip.decompress(response.getvalue()) == (ROOT / "tellwhy/static/tellwhy/tellwhy.css").read_bytes()
    assert "immutable" in response["Cache-Control"] and "Accept-Encoding" in response["Vary"]


def test_static_version_changes_with_file(tmp_path, monkeypatch):
    (script := tmp_path / "some_app/static/page.js").parent.mkdir(parents=True)
    (tmp_path / "some_app/__init__.py").touch()
    script.write_text("old")
    os.utime(script, (0, 0))
    monkeypatch.syspath_prepend(tmp_path)
    first, again = compute_static_version(["some_app"]), compute_static_version(["some_app"])

    script.write_text("new")

    assert first == again != compute_static_version(["some_app"])
