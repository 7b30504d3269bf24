"""The current code opens what release 1 stored. Only documented interfaces are used, so modules can be moved."""

import json
import re
import shutil
import socket
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import httpx
import openpyxl
import pytest

from tests.processes import wait_until
from tests.studies import build_default_values
from tests.upgrade.comparisons import (
    assert_export_preserved,
    assert_json_preserved,
    find_missing,
    read_csv_rows,
    read_html_rows,
)

TRIAL_COUNT = 8
# As release 1 stored them. Their files are not in the fixture.
UPLOAD_HANDLERS = {"corpus.store.run_load", "console.datasets.take_table"}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release_1")
    with tarfile.open(Path(__file__).parent / "release_1" / "fixture.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture(scope="module")
def manifest(release):
    return json.loads((release / "manifest.json").read_text())


@pytest.fixture
def llm_listener(manifest):
    """Bind the recorded endpoint, so that a cache miss reaches no other process, and fail on any connection."""

    def bind_port():
        with suppress(OSError):  # A concurrent test run may hold it.
            return socket.create_server(("127.0.0.1", manifest["llm_port"]))

    with wait_until(bind_port) as listener:
        yield
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def get_json(client, path):
    return client.get(f"/api/v1/{path}").raise_for_status().json()


def check_studies(client, manifest):
    for expected in manifest["studies"]:
        study = get_json(client, f"studies/{expected['id']}")
        for key in ("name", "state", "digest", "created", "opened", "closed"):
            assert study[key] == expected[key]
        assert (study["link"] or "").rpartition("/")[2] == (expected["link"] or "").rpartition("/")[2]
        assert_json_preserved(study["plan"], expected["plan"], "plan")


def check_exports(tellwhy, release, study_name, suffixes):
    names = [f"{study_name}.{suffix}" for suffix in suffixes]
    tellwhy("export", study_name, *(f"--out={tellwhy.home.parent / name}" for name in names))
    for name in names:
        actual, expected = tellwhy.home.parent / name, release / "expected" / name
        assert_export_preserved(actual.read_bytes(), expected.read_bytes(), name)


def check_audit(tellwhy, manifest):
    sign_in_path = re.search(r"/sign-in/\S+", tellwhy("user", "link", "ada").stdout)[0]
    with httpx.Client(base_url=tellwhy.url, timeout=60) as browser:
        browser.post(sign_in_path)
        html = browser.get("/datasets/1/audit").raise_for_status().text
    assert (expected_rows := read_html_rows(manifest["audit_html"]))
    assert not find_missing(read_html_rows(html), expected_rows)


def finish_midway_annotator(client, midway):
    headers = {"Authorization": f"Bearer {midway['token']}"}
    step = client.get("/api/step", headers=headers).raise_for_status().json()["step"]
    assert_json_preserved(step, midway["step"], "step")
    assert step["html"] == midway["step"]["html"]
    for _ in range(step["length"]):
        if step["kind"] != "done":
            body = {"step": step["id"], "values": build_default_values(step)}
            step = client.post("/api/answer", json=body, headers=headers).raise_for_status().json()["step"]
    assert step["kind"] == "done"


def fill_workbook(source, destination):
    workbook = openpyxl.load_workbook(source, rich_text=True)
    values = {"consent": "I agree", "guess": "dog", "field": "often", "comment": "None"}
    for _, answer, reference in workbook["Study"].iter_rows(min_row=2):
        if reference.value:
            answer.value = values.get(reference.value.split("/")[2], 3)
    workbook.save(destination)


def check_open_study_continues(tellwhy, client, release, manifest):
    finish_midway_annotator(client, manifest["midway"])
    fill_workbook(release / "workbook.xlsx", workbook_path := tellwhy.home.parent / "filled.xlsx")
    tellwhy("study", "collect", "open", workbook_path)
    study_id = next(study["id"] for study in manifest["studies"] if study["name"] == "open")
    rows = read_csv_rows(client.get(f"/api/v1/studies/{study_id}/answers.csv").raise_for_status().content)
    included = sorted(row["annotator"] for row in rows if not row["excluded"])
    assert included == sorted(["A001", "A003", "A004", "A005"] * TRIAL_COUNT)
    assert {row["guess"] for row in rows if row["annotator"] == "A005"} == {"dog"}


def retry_job(client, job_id):
    assert get_json(client, f"jobs/{job_id}")["state"] in ("failed", "cancelled")
    client.post(f"/api/v1/jobs/{job_id}/retry").raise_for_status()
    wait_until(lambda: get_json(client, f"jobs/{job_id}")["state"] != "running")
    return get_json(client, f"jobs/{job_id}")


def create_client(tellwhy, manifest):
    return httpx.Client(base_url=tellwhy.url, headers={"Authorization": f"Bearer {manifest['api_token']}"}, timeout=60)


@pytest.mark.parametrize("source", ["home", "backup-sqlite", "backup-postgresql"])
def test_stored_data_is_preserved_and_usable(request, tellwhy, release, manifest, llm_listener, source):
    if source == "home":
        shutil.copytree(release / "home", tellwhy.home)
        check_exports(tellwhy, release, "closed", ["csv", "json", "xlsx", "tex", "zip"])
    else:
        if source == "backup-postgresql":
            tellwhy.env["DATABASE_URL"] = request.getfixturevalue("postgres").create_database()
        tellwhy("restore", release / "backup.zip")
    tellwhy.serve()
    with create_client(tellwhy, manifest) as client:
        check_studies(client, manifest)
        for study in manifest["studies"]:
            if study["name"] != "draft":
                for endpoint, suffix in {"answers.csv": "csv", "report.json": "json"}.items():
                    response = client.get(f"/api/v1/studies/{study['id']}/{endpoint}").raise_for_status()
                    expected = release / "expected" / f"{study['name']}.{suffix}"
                    assert_export_preserved(response.content, expected.read_bytes(), expected.name)
        check_audit(tellwhy, manifest)
        check_open_study_continues(tellwhy, client, release, manifest)
        # This job failed with HTTP 401. The replies that it needs were cached afterwards.
        job = retry_job(client, manifest["jobs"]["verbalizers.store.compute"])
        assert job["state"] == "done", job["error"]
        assert [(row["done"], row["failed"]) for row in get_json(client, "datasets/2/explanations")["results"]] == [
            (8, 0)
        ]


def test_cancelled_jobs_of_every_handler_can_be_retried(tellwhy, release, manifest, llm_listener):
    shutil.copytree(release / "home", tellwhy.home)
    tellwhy.serve()
    assert len(manifest["jobs"]) == 11
    with create_client(tellwhy, manifest) as client:
        for handler, job_id in manifest["jobs"].items():
            job = retry_job(client, job_id)
            if handler in UPLOAD_HANDLERS:
                assert job["state"] == "failed" and re.search(r"pets\.jsonl|table\.csv", job["error"]), handler
            else:
                assert job["state"] == "done", (handler, job["error"])
        states = {study["name"]: study["state"] for study in get_json(client, "studies")["results"]}
        assert (states["draft"], states["built"]) == ("open", "draft")
        assert {dataset["name"] for dataset in get_json(client, "datasets")["results"]} == {"pets", "pets-llm"}


def test_supplement_gives_the_recorded_report(tellwhy, release, tmp_path):
    tellwhy("analyze", release / "expected" / "closed.zip", "--out", report_path := tmp_path / "report.json")
    with zipfile.ZipFile(release / "expected" / "closed.zip") as supplement:
        assert_export_preserved(report_path.read_bytes(), supplement.read("report.json"), "report.json")


def test_llm_explanations_come_from_the_cache(tellwhy, release, manifest, llm_listener, tmp_path):
    shutil.copytree(release / "home", tellwhy.home)
    options = manifest["llm_options"] | {"seed": 2, "timeout": 1, "retries": 0}
    arguments = [f"--option={key}={value}" for key, value in options.items()]
    output_path = tmp_path / "llm.jsonl"
    tellwhy("verbalize", release / "pets.jsonl", "--method", "llm", *arguments, "--yes", "--out", output_path)
    actual, expected = (
        [json.loads(line) for line in path.read_text().splitlines()]
        for path in (output_path, release / "expected" / "llm.jsonl")
    )
    assert_json_preserved(actual, expected, "llm.jsonl")
    assert [row["text"] for row in actual] == [row["text"] for row in expected]


@pytest.mark.parametrize(
    ("name", "expected", "extended", "changed"),
    [
        ("a.csv", b"x\n1\n", b"y,x\n0,0\n5,1\n", b"x\n2\n"),
        ("a.json", b'{"x": [{"y": 0.5}]}', b'{"x": [{}, {"y": 0.5, "z": 1}]}', b'{"x": [{"y": 0.51}]}'),
        ("a.tex", b"none & 50.0", b"none & 8 & 50.0", b"none & 50.1"),
    ],
)
def test_comparison_accepts_additions_and_rejects_changes(name, expected, extended, changed):
    assert_export_preserved(extended, expected, name)
    with pytest.raises(AssertionError):
        assert_export_preserved(changed, expected, name)
