"""Each page and API call, on a server that has just started and keeps no report."""

import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import httpx
import yaml
from django.urls import get_resolver, resolve

from benchmarks.driving import TELLWHY_COMMAND, run_command, run_server
from benchmarks.sweep.commands import fill_workbook
from tellwhy.server.bootstrap import initialize_django

PAGES = """
/ /healthz /account /users /jobs /api/v1/docs /datasets /datasets/upload /studies/new
/datasets/1 /datasets/1?q=zebra&model=wrong /datasets/1/instances/7 /datasets/1/settings /datasets/1/explanations
/datasets/1/audit /datasets/1/trees /datasets/1/trees/map /datasets/1/trees/trees.svg
"""
STUDY_PAGES = """
/ /preview /recruiting /annotators /settings /power /study.yaml /payment.csv /invitations.csv
/results /results/means.svg /results/breakdowns /results/details /results/answers /results/answers?subset=model-wrong
/results/themes /results/themes/map?dataset=data /results/answers.csv /results/report.xlsx /results/report.zip
"""
API = "schema datasets datasets/1 datasets/1/instances datasets/1/instances/7 datasets/1/explanations studies jobs"
STUDY_API = "/ /items /annotators /invitations /study.yaml /payment.csv /answers.csv /report.json /report.tex"


class TimedAdminClient:
    """A signed-in admin. What waits for a job or fills a page later is timed to its first reply and to its end."""

    def __init__(self, http: httpx.Client) -> None:
        self.http, self.times, self.paths = http, {}, set()

    def send_request(self, method: str, path: str, note: str = "", **body: Any) -> httpx.Response:
        name = f"{method} {re.sub('(?<=/)[0-9a-f]{32,}|(?<=/)[0-9]+|(?<=upload/)[^/]+', '_', path)}{note}"
        self.paths.add(path.partition("?")[0])
        headers = {"X-CSRFToken": self.http.cookies.get("csrftoken", "")} | body.pop("headers", {})
        headers["Accept"] = "*/*" if path.startswith("/api/") else "text/html,*/*"
        start_time = time.perf_counter()
        response = self.http.request(method, path, headers=headers, **body)
        self.times[name] = time.perf_counter() - start_time
        assert not response.is_error, (name, response.text[:2000])
        if (final_response := self.wait_for_completion(response)) is not response:
            self.times[f"{name}, to the end of its progress bar or job"] = time.perf_counter() - start_time
        return final_response

    def wait_for_completion(self, response: httpx.Response) -> httpx.Response:
        if b'id="pending"' in response.content[:10_000]:
            return self.http.get(response.url).raise_for_status()
        if job := re.search(r"/jobs/(\d+)", response.headers.get("Location", "")):
            while (state := self.http.get(f"/api/v1/jobs/{job[1]}")).json()["state"] == "running":
                time.sleep(0.1)
            assert state.json()["state"] == "done", state.text
            if response.is_redirect:
                return self.http.get(response.headers["Location"], follow_redirects=True).raise_for_status()
            return self.http.get(next_url) if (next_url := response.json().get("then")) else state
        return response

    def get(self, path: str, note: str = "") -> httpx.Response:
        self.send_request("GET", path, note)
        return self.send_request("GET", path, f"{note}, again")

    def press_button(self, path: str, files: dict | None = None, **fields: Any) -> httpx.Response:
        return self.send_request("POST", path, data=fields, files=files)

    def call_api(self, method: str, path: str, /, files: dict | None = None, **fields: Any) -> Any:
        body = {"data": fields, "files": files} if files else {"json": fields}
        response = self.send_request(method, f"/api/v1/{path}", **body)
        return response.content and response.json()


def open_upload(name: str, field: str = "file") -> dict[str, BinaryIO]:
    return {field: Path(name).open("rb")}  # Given bytes, httpx takes quadratic time to send them.


def visit_pages(admin: TimedAdminClient) -> None:
    finished_id = next(study["id"] for study in admin.call_api("GET", "studies")["results"] if study["name"] == "done")
    for path in ("/datasets/1/audit", "/datasets/1/trees"):
        admin.press_button(path)
    for path in [
        *PAGES.split(),
        *(f"/studies/{finished_id}{path}".rstrip("/") for path in STUDY_PAGES.split()),
        *(f"/api/v1/{path}" for path in [*API.split(), "jobs/1", "users", "users/1", "users/me"]),
        *(f"/api/v1/studies/{finished_id}{path}".rstrip("/") for path in STUDY_API.split()),
        *("/jobs/1", "/jobs/1/result", "/sign-in", "/datasets/1/explanations/1/failures"),
    ]:
        admin.get(path)


def run_study(admin: TimedAdminClient) -> None:
    config = yaml.safe_load(Path("study.yaml").read_text()) | {"name": "new"}
    admin.call_api("POST", "studies/size", **config)
    study = f"studies/{admin.call_api('POST', 'studies', **config)['result']['study']}"
    admin.call_api("PUT", study, **config, attention_checks=1)
    for action in ("compute", "replace", "rehearse"):
        admin.call_api("POST", f"{study}/{action}")
    for path in (f"/{study}", f"/{study}/edit", f"/{study}/preview", f"/api/v1/{study}/items"):
        admin.get(path, " of a draft")
    admin.call_api("GET", f"{study}/faults")
    admin.call_api("GET", f"{study}/estimates")
    admin.call_api("DELETE", f"studies/{admin.call_api('POST', f'{study}/copy', name='copy')['id']}")
    admin.call_api("PUT", f"{study}/sharing", users=[])
    admin.call_api("POST", f"{study}/state", state="open")
    admin.call_api("POST", f"{study}/invitations", names=[f"Person {number}" for number in range(100)])
    admin.call_api("POST", f"{study}/workbooks", count=2)
    Path("filled.xlsx").write_bytes(admin.get(f"/api/v1/{study}/workbooks/1.xlsx").content)
    fill_workbook("filled.xlsx")
    admin.call_api("POST", f"{study}/workbooks/take-in", open_upload("filled.xlsx"))
    admin.get(f"/{study}/workbooks.zip")
    admin.call_api("PUT", f"{study}/annotators/1/exclusion", reason="late")
    admin.call_api("DELETE", f"{study}/annotators/1/exclusion")
    admin.call_api("POST", f"{study}/annotators/2/release")
    admin.call_api("POST", f"{study}/annotators/1/withdraw")
    press_buttons(admin, f"/{study}")

    admin.get(join := httpx.URL(admin.call_api("GET", study)["link"]).path)
    admin.get("/resume")
    joined = admin.send_request("POST", f"/api{join}", json={"consent": True}).json()
    token = {"Authorization": f"Bearer {joined['token']}"}
    admin.send_request("GET", "/api/step", headers=token)
    admin.send_request("POST", "/api/answer", headers=token, json={"step": joined["step"]["id"]})
    admin.send_request("POST", "/api/withdraw", headers=token)


def press_buttons(admin: TimedAdminClient, study: str) -> None:
    admin.press_button(f"{study}/share")
    admin.press_button(f"{study}/invite", names="Ada")
    admin.press_button(f"{study}/workbooks/hand-out", count=2)
    Path("filled.xlsx").write_bytes(admin.get(f"{study}/workbooks/3.xlsx").content)
    fill_workbook("filled.xlsx")
    admin.press_button(f"{study}/workbooks/take-in", open_upload("filled.xlsx", "files"))
    for action in ("3/exclude", "3/include", "4/release", "3/withdraw"):
        admin.press_button(f"{study}/annotators/{action}", reason="late")
    for state in ("paused", "open"):
        admin.press_button(f"{study}/state", state=state)
    copy = admin.press_button(f"{study}/settings", name="copy").headers["Location"]
    for action in ("compute", "replace", "delete"):
        admin.press_button(f"{copy}/{action}")


def manage_users_and_datasets(admin: TimedAdminClient) -> None:
    user = f"users/{admin.call_api('POST', 'users', name='grace')['id']}"
    admin.call_api("PUT", f"{user}/role", admin=True)
    admin.call_api("POST", f"{user}/link")
    admin.call_api("DELETE", user)
    admin.call_api("POST", "jobs/1/cancel")
    admin.call_api("POST", "jobs/1/retry")
    for path in ["users/2/link", "users/2/role", "users/2/remove", "jobs/1/cancel", "jobs/1/retry", "account/token"]:
        admin.press_button(f"/{path}")
    admin.press_button("/account/token/revoke")

    preview = admin.press_button("/datasets/upload", open_upload("data.jsonl")).headers["Location"]
    admin.get(preview)
    admin.press_button(f"{preview}/discard")
    admin.call_api("POST", "datasets/preview", open_upload("data.jsonl"))
    dataset = (
        f"datasets/{admin.call_api('POST', 'datasets', open_upload('data.jsonl'), name='more')['result']['dataset']}"
    )
    admin.call_api("PATCH", dataset, meta={"noun": "review"})
    explanation_set = admin.call_api("POST", f"{dataset}/explanations", method="rationale")
    admin.call_api("POST", f"{dataset}/explanations/{explanation_set['id']}/compute")
    admin.call_api("POST", f"{dataset}/explanations/import", open_upload("theirs.csv"))
    admin.call_api("DELETE", dataset)
    admin.press_button("/sign-out")


def find_untimed_routes(paths: set[str]) -> Iterator[str]:
    initialize_django()
    timed_names = {resolve(path).url_name for path in paths}
    return (name for name in get_resolver().reverse_dict if isinstance(name, str) and name not in timed_names)


def measure_timings() -> dict[str, float]:
    shutil.rmtree("home/reports")
    with (
        run_server([*TELLWHY_COMMAND, "serve"], Path.cwd(), "/healthz") as (port, seconds),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=3600) as http,
    ):
        admin = TimedAdminClient(http)
        admin.press_button(httpx.URL(run_command(Path.cwd(), *TELLWHY_COMMAND, "user", "link")).path)
        for scenario in (visit_pages, run_study, manage_users_and_datasets):
            scenario(admin)
    print("Routes not timed:", *sorted(find_untimed_routes(admin.paths)))
    return {"tellwhy serve": seconds} | admin.times
