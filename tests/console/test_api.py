import json

import pytest
import yaml

from tests.console.clients import build_upload, run_jobs
from tests.studies import AnnotatorClient, create_open_study, load_test_dataset, make_records, make_study_source


def test_api_runs_study_from_upload_to_report(admin):
    data = "".join(json.dumps(row) + "\n" for row in make_records())
    preview = admin.call_api("post", "datasets/preview", {"file": build_upload("pets.jsonl", data)}, None).json()
    assert preview["classes"] == ["cat", "dog"] and preview["instances"][0]["words"][0] == "text0"
    loaded = admin.call_api("post", "datasets", {"file": build_upload("pets.jsonl", data), "name": "pets"}, None).json()
    dataset = f"datasets/{loaded['result']['dataset']}"
    assert admin.call_api("patch", dataset, {"meta": {"noun": "note"}}).json()["meta"] == {
        "classes": ["cat", "dog"],
        "noun": "note",
    }
    assert admin.call_api("get", f"{dataset}/instances/0").json()["explanations"][0]["name"] == "heatmap"

    assert admin.call_api("post", "studies/size", make_study_source()).json()["annotators"] == 4
    job = admin.call_api("post", "studies", yaml.dump(make_study_source()), "application/yaml").json()
    study = f"studies/{job['result']['study']}"
    assert admin.call_api("get", f"{study}/faults").json()["count"] == 0
    assert (
        list(admin.call_api("get", f"{study}/items").json()["results"][0]["shown"])
        == make_study_source()["datasets"][0]["conditions"]
    )
    assert admin.call_api("post", f"{study}/state", {"state": "open"}).json()["state"] == "done"
    invited = admin.call_api("post", f"{study}/invitations", {"names": ["guest"]}).json()["invitations"]
    link = admin.call_api("get", study).json()["link"]
    assert invited[0]["link"].startswith(link) and invited[0]["state"] is None
    for _ in range(2):
        AnnotatorClient(link.rsplit("/")[-1]).answer_steps()

    admin.call_api("put", f"{study}/annotators/2/exclusion", {"reason": "A friend"})
    annotators = admin.call_api("get", f"{study}/annotators").json()["results"]
    assert [(row["trials"], row["excluded"]) for row in annotators] == [(8, ""), (8, "by the researcher: A friend")]
    cells = json.loads(admin.call_api("get", f"{study}/report.json").getvalue())["cells"]
    assert sum(cell["n"] for cell in cells if (cell["subset"], cell["measure"]) == ("all", "accuracy")) == 8
    assert len(admin.call_api("get", f"{study}/answers.csv").getvalue().splitlines()) == 17


def test_large_report_starts_job(admin, monkeypatch):
    monkeypatch.setattr("evaluation.cache.LARGE_STUDY_THRESHOLD", 1)
    AnnotatorClient((study := create_open_study()).code).answer_steps()
    started = admin.api_client.get(f"/api/v1/studies/{study.pk}/report.json")
    assert started.status_code == 202
    run_jobs()
    assert json.loads(admin.api_client.get(started.json()["then"]).getvalue())["cells"]


def test_lists_are_paginated(researcher):
    first = researcher.call_api("get", f"datasets/{load_test_dataset(make_records(130)).pk}/instances").json()
    second = researcher.api_client.get(first["next"]).json()
    assert [row["position"] for row in first["results"] + second["results"]] == list(range(130))


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (make_study_source(sede=1), "sede: there is no such setting"),
        (make_study_source(["heatmpa"]), "no method named 'heatmpa'"),
        (make_study_source(dataset={"name": "other"}), "no dataset named 'other'"),
        ([], "must be a set of"),
    ],
)
def test_bad_input_response_lists_problems(researcher, body, problem):
    load_test_dataset()
    response = researcher.call_api("post", "studies", json.dumps(body))
    assert response.status_code == 400 and problem in response.json()["problems"][0]
