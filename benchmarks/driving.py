"""Start Tellwhy and Potato on the same study, and simulate their annotators. Requires Linux.

The study shows heatmaps of a dataset's first 5,000 instances, and asks for a guess and two ratings.
"""

import gzip
import html
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any
from uuid import uuid4

ITEM_COUNT = 5000
POTATO_API_KEY = uuid4().hex
POTATO_ANSWER = {"guess:positive": "positive", "helpful:5": "5", "ease:5": "5"}
TELLWHY_COMMAND = [sys.executable, "-m", "tellwhy"]
CREATE_TOKEN_SCRIPT = """
from tellwhy.server.bootstrap import initialize_django
initialize_django()
from console.accounts import create_token, get_or_create_first_admin
print(create_token(get_or_create_first_admin()))
"""


class HttpSession:
    """A single keep-alive connection with minimal overhead, because the client shares its CPUs with the server."""

    def __init__(self, port: int) -> None:
        self.connection = HTTPConnection("127.0.0.1", port, timeout=300)
        self.headers = {"Accept-Encoding": "gzip"}
        self.last_used = time.monotonic()

    def send_request(self, path: str, body: dict | str | None = None) -> str:
        if time.monotonic() > self.last_used + 20:  # The server may have closed the idle connection.
            self.connection.close()
        self.last_used = time.monotonic()
        content_type = "application/json" if isinstance(body, dict) else "application/x-www-form-urlencoded"
        content = json.dumps(body) if isinstance(body, dict) else body
        self.connection.request("POST" if body else "GET", path, content, self.headers | {"Content-Type": content_type})
        response = self.connection.getresponse()
        data = response.read()
        if response.status >= 400:
            raise RuntimeError(f"{path}: {response.status} {data[:200]!r}")
        if cookie := response.getheader("Set-Cookie"):
            self.headers["Cookie"] = cookie.partition(";")[0]
        return (gzip.decompress(data) if response.getheader("Content-Encoding") == "gzip" else data).decode()


def simulate_tellwhy_annotator(port: int, code: str) -> Iterator[None]:
    """The first `next` joins the study, and each later one submits an answer."""
    session = HttpSession(port)
    while True:
        joined = json.loads(session.send_request(f"/api/join/{code}", {"consent": True}))
        step, session.headers["Authorization"] = joined["step"], f"Bearer {joined['token']}"
        while step["kind"] != "done":
            yield
            values = {question["name"]: question["choices"][0]["value"] for question in step["questions"]}
            step = json.loads(session.send_request("/api/answer", {"step": step["id"], "values": values}))["step"]


def register_potato_account(port: int) -> HttpSession:
    session = HttpSession(port)
    session.send_request("/register", f"email={uuid4().hex}&pass=password&action=signup")
    return session


def simulate_potato_annotator(port: int) -> Iterator[None]:
    session = register_potato_account(port)
    while instance_match := re.search(r'id="instance_id"[^>]*value="([^"]+)"', session.send_request("/annotate")):
        yield
        session.send_request("/updateinstance", {"instance_id": instance_match[1], "annotations": POTATO_ANSWER})
        session.send_request("/annotate", {"action": "next_instance", "instance_id": instance_match[1]})


def insert_potato_answers(port: int, answer_count: int) -> None:
    """Store `answer_count` answers as fast as possible, without navigating between instances."""
    for batch_start in range(0, answer_count, 100):
        session = register_potato_account(port)
        session.send_request("/annotate")
        for index in range(batch_start, min(batch_start + 100, answer_count)):
            session.send_request(
                "/updateinstance", {"instance_id": f"i{index % ITEM_COUNT}", "annotations": POTATO_ANSWER}
            )


def measure_answer_latencies(
    annotators: list[Iterator[None]], interval: float, workload: Callable[[], Any]
) -> tuple[list[float], float]:
    """Answer every `interval` seconds during `workload`. Return the sorted latencies and the total duration."""
    latencies, stop_event = [], threading.Event()

    def run_annotator(index: int) -> None:
        delay = interval * index / len(annotators)
        while not stop_event.wait(delay):
            latencies.append(measure_seconds(lambda: next(annotators[index])))
            delay = interval

    with ThreadPoolExecutor(len(annotators)) as pool:
        results, start_time = pool.map(run_annotator, range(len(annotators))), time.perf_counter()
        try:
            workload()
        finally:
            stop_event.set()
        list(results)
    return sorted(latencies), time.perf_counter() - start_time


def format_latencies(latencies: list[float]) -> str:
    p95 = latencies[int(len(latencies) * 0.95)]
    return f"median {median(latencies) * 1e3:.0f} ms, p95 {p95 * 1e3:.0f} ms, slowest {latencies[-1] * 1e3:.0f} ms"


@contextmanager
def create_workspace(data: Path) -> Iterator[Path]:
    """Yield a temporary directory with its own `TELLWHY_HOME`, and the study's items in items.jsonl."""
    with tempfile.TemporaryDirectory() as name, data.open("rb") as lines:
        directory = Path(name)
        os.environ |= {"TELLWHY_HOME": str(directory / "home"), "TELLWHY_URL": "", "PYTHONDONTWRITEBYTECODE": ""}
        (directory / "items.jsonl").write_bytes(b"".join(islice(lines, ITEM_COUNT)))
        yield directory


def measure_seconds(work: Callable[[], Any]) -> float:
    start_time = time.perf_counter()
    work()
    return time.perf_counter() - start_time


@contextmanager
def run_server(command: list[str], directory: Path, ready_path: str) -> Iterator[tuple[int, float]]:
    """Yield the port, and the seconds from the start until `ready_path` responded."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    start_time = time.perf_counter()
    address = ["--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(
        [*command, *address], cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    HttpSession(port).send_request(ready_path)
                    break
                time.sleep(0.02)
            yield port, time.perf_counter() - start_time
        finally:
            process.kill()


def run_command(directory: Path, *command: str | Path) -> str:
    """Return the last word of the command's standard output, or an empty string."""
    words = subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout.split()
    return words[-1] if words else ""


def open_study(directory: Path, trials: int) -> tuple[str, str]:
    """Return the study's join code and an admin's API token."""
    datasets = [{"name": "items", "conditions": ["heatmap"]}]
    study_config = {"name": "timed", "annotators_per_item": 10, "trials_per_annotator": trials, "datasets": datasets}
    (directory / "study.yaml").write_text(json.dumps(study_config))
    run_command(directory, *TELLWHY_COMMAND, "load", "items.jsonl", "--name", "items")
    run_command(directory, *TELLWHY_COMMAND, "study", "create", "study.yaml")
    join_url = run_command(directory, *TELLWHY_COMMAND, "study", "open", "timed")
    return join_url.split("/")[-1], run_command(directory, sys.executable, "-c", CREATE_TOKEN_SCRIPT)


def set_up_potato(command: Path, directory: Path, data: Path) -> list[str]:
    """Write Potato's data and config, and return its start command."""
    with data.open() as items, (directory / "potato.jsonl").open("w") as output_file:
        for item in map(json.loads, items):
            words = (
                f'<span style="background: rgba(240, 148, 40, {min(abs(score), 1):.2f})">{html.escape(token)}</span>'
                for token, score in zip(item["tokens"], item["scores"], strict=True)
            )
            print(json.dumps({"id": f"i{item['id']}", "text": " ".join(words)}), file=output_file)
    scale = {"annotation_type": "likert", "description": "Rate it", "size": 7, "min_label": "Low", "max_label": "High"}
    guess = {"annotation_type": "radio", "name": "guess", "description": "Guess", "labels": ["negative", "positive"]}
    config = {
        "annotation_task_name": "timed",
        "task_dir": ".",
        "output_annotation_dir": "potato-output",
        "data_files": ["potato.jsonl"],
        "item_properties": {"id_key": "id", "text_key": "text"},
        "user_config": {"allow_all_users": True},
        "host": "127.0.0.1",
        "admin_api_key": POTATO_API_KEY,
        "annotation_schemes": [guess, scale | {"name": "helpful"}, scale | {"name": "ease"}],
    }
    (directory / "potato.yaml").write_text(json.dumps(config))
    return [str(command.absolute()), "start", "potato.yaml"]
