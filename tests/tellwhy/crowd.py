"""Concurrent scripted annotators that record which answers the server acknowledged."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from tests.processes import wait_until


class Crowd:
    """With `retry_errors`, each retries a transport error or a 503, as the page does. Without, any error fails."""

    def __init__(self, tellwhy, code, size=4, retry_errors=True):
        self.tellwhy, self.code, self.size, self.retry_errors = tellwhy, code, size, retry_errors
        self.acknowledged, self.statuses = {}, set()
        self.stop_event, self.abort_event = threading.Event(), threading.Event()

    def __enter__(self):
        self.pool = ThreadPoolExecutor(self.size)
        self.futures = [self.pool.submit(self.run_annotator, seed) for seed in range(self.size)]
        return self

    def __exit__(self, exception_type, *_):
        self.stop_event.set()
        if exception_type:
            self.abort_event.set()
        self.pool.shutdown()
        if not exception_type:
            for future in self.futures:
                future.result()

    def wait_for_answers(self, answer_count):
        target_count = len(self.acknowledged) + answer_count
        wait_until(lambda: len(self.acknowledged) >= target_count or any(future.done() for future in self.futures))
        for future in self.futures:
            assert not future.done(), future.exception()

    def send_request(self, http, path, body=None):
        """Return the response body, and whether the request was retried."""
        deadline, was_retried = time.monotonic() + 120, False
        while time.monotonic() < deadline and not self.abort_event.is_set():
            with suppress(*[httpx.TransportError] * self.retry_errors):
                response = http.request("POST" if body else "GET", f"/api/{path}", json=body)
                self.statuses.add(response.status_code)
                if response.status_code != 503 or not self.retry_errors:
                    return response.raise_for_status().json(), was_retried
            was_retried = True
            time.sleep(0.05)
        raise AssertionError("The server did not recover.")

    def run_annotator(self, seed):
        rng, step = random.Random(seed), {"kind": "done"}
        with httpx.Client(base_url=self.tellwhy.url, timeout=60, verify=False) as http:
            while not self.stop_event.is_set():
                if step["kind"] == "done":
                    join_reply, _ = self.send_request(
                        http, f"join/{self.code}", {"consent": True, "key": rng.randbytes(16).hex()}
                    )
                    token, step = join_reply["token"], join_reply["step"]
                    http.headers["Authorization"] = f"Bearer {token}"
                values = {
                    question["name"]: rng.choice(question["choices"])["value"]
                    for question in step["questions"]
                    if question["choices"]
                }
                reply, was_retried = self.send_request(http, "answer", {"step": step["id"], "values": values})
                self.acknowledged[token, step["position"]] = values
                assert reply["step"]["position"] == step["position"] + 1
                step = reply["step"]
                if was_retried:  # As after a reload of the page.
                    assert self.send_request(http, "step")[0]["step"] == step
                time.sleep(0.02 if self.retry_errors else 0.2)  # 0.2 s leaves CPU for a concurrent job.


def read_stored_answers(tellwhy):
    """The answers of real studies by token and position. Asserts that none is duplicated."""
    rows = tellwhy.execute_sql(
        'SELECT token, a.position, "values" FROM annotation_answer a '
        "JOIN annotation_annotator p ON p.id = annotator_id JOIN annotation_study s ON s.id = study_id "
        "WHERE NOT simulated"
    )
    answers = {
        (token, position): json.loads(values) if isinstance(values, str) else values for token, position, values in rows
    }
    assert len(answers) == len(rows)
    return answers
