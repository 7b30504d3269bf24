"""Time Tellwhy and Potato on the same study in one run, by wall-clock time, and print their ratios. Needs Chromium.

    python benchmarks/peers.py DATA.jsonl VENV/bin/potato [--seconds 10]

Each has its default server and store. The client shares the machine with them.
"""

import argparse
import json
import shutil
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple
from uuid import uuid4

from driving import (
    POTATO_API_KEY,
    TELLWHY_COMMAND,
    HttpSession,
    create_workspace,
    insert_potato_answers,
    measure_answer_latencies,
    measure_seconds,
    open_study,
    run_command,
    run_server,
    set_up_potato,
    simulate_potato_annotator,
    simulate_tellwhy_annotator,
)
from playwright.sync_api import Page, sync_playwright

ANNOTATOR_COUNT = 20
CLICK_COUNT = 15
EXPORTED_ANSWER_COUNT = 5150  # Answers.
# Measures the time from a click on the button to the end of the first frame that shows another text, across page loads.
PAINT_TIMER_SCRIPT = """([button, text]) => {
  const getVisibleText = () =>
    [...document.querySelectorAll(text)].find((element) => element.checkVisibility())?.textContent;
  addEventListener("click", ({ target }) => {
    if (!target.closest(button)) return;
    sessionStorage.click = JSON.stringify({ at: Date.now(), previousText: getVisibleText() });
  }, true);
  (function pollFrame() {
    const click = JSON.parse(sessionStorage.click ?? "null");
    if (click && getVisibleText() && getVisibleText() !== click.previousText) {
      delete sessionStorage.click;
      setTimeout(() => (sessionStorage.paintMs = Date.now() - click.at));
    }
    requestAnimationFrame(pollFrame);
  })();
}"""


class Measurements(NamedTuple):
    answers_per_second: float
    paint_ms: float
    page_kilobytes: float
    load_seconds: float
    export_seconds: float
    restart_seconds: float


# For each field of `Measurements`: its label, and the target speedup over Potato.
TARGETS = [
    (f"Answers a second, {ANNOTATOR_COUNT} annotators", 20),
    ("Click to painted trial, ms", 5),
    ("Loading the first trial, kB", 15),
    ("Loading all of DATA, s", 4),
    (f"{EXPORTED_ANSWER_COUNT:,} answers as CSV, s", 2),
    ("Restart to first page, s", 2),
]


def measure_throughput(annotators: list[Iterator[None]], seconds: float) -> float:
    for annotator in annotators:
        next(annotator)
    latencies, duration = measure_answer_latencies(annotators, 0, lambda: time.sleep(seconds))
    print(f"{len(latencies):,} answers in {duration:.0f} s")
    return len(latencies) / duration


def measure_export(
    export: Callable[[], str], count_answers: Callable[[str], int], add_answers: Callable[[int], object]
) -> float:
    """Add answers up to `EXPORTED_ANSWER_COUNT`, and return the median seconds of three exports."""
    while (stored_count := count_answers(export())) < EXPORTED_ANSWER_COUNT:
        add_answers(EXPORTED_ANSWER_COUNT - stored_count)
    print(f"{stored_count:,} answers exported")
    return median(measure_seconds(export) for _ in range(3))


def measure_in_browser(
    open_first_trial: Callable[[Page], None], choice_selectors: list[str], button_selector: str, text_selector: str
) -> tuple[float, float]:
    """Return the median click-to-paint milliseconds, and the kilobytes received up to the first trial."""
    with sync_playwright() as playwright:
        loopback_only_flag = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[loopback_only_flag]
        ).new_page()
        page.add_init_script(f"({PAINT_TIMER_SCRIPT})({json.dumps([button_selector, text_selector])})")
        network, response_sizes = page.context.new_cdp_session(page), []
        network.send("Network.enable")
        network.on("Network.loadingFinished", lambda event: response_sizes.append(event["encodedDataLength"]))
        open_first_trial(page)
        page.wait_for_timeout(1000)
        page_size, latencies = sum(response_sizes), []
        for _ in range(CLICK_COUNT):
            page.evaluate("delete sessionStorage.paintMs")
            for choice in choice_selectors:
                page.locator(choice).first.dispatch_event("click")
            page.wait_for_timeout(700)  # Potato saves half a second after a choice, and would do so at the click.
            page.click(button_selector)
            latencies.append(page.wait_for_function("() => Number(sessionStorage.paintMs)", polling=200).json_value())
            page.wait_for_load_state()
    return median(latencies), page_size / 1000


def benchmark_tellwhy(data: Path, directory: Path, seconds: float) -> Measurements:
    code, token = open_study(directory, trials=500)
    load_seconds = measure_seconds(
        lambda: run_command(directory, *TELLWHY_COMMAND, "load", data.absolute(), "--name", "all")
    )
    with run_server([*TELLWHY_COMMAND, "serve"], directory, f"/join/{code}") as (port, restart_seconds):

        def open_first_trial(page: Page) -> None:
            page.goto(f"http://127.0.0.1:{port}/join/{code}")
            page.get_by_role("button", name="I agree").click()
            page.get_by_role("heading", name="Instructions").wait_for()
            page.wait_for_timeout(700)  # An immediate second click at the same position is ignored as a double tap.
            page.get_by_role("button", name="Continue").click()

        choice_selectors = [f"[name={name}]" for name in ("guess", "helpfulness", "ease")]
        paint_ms, page_size = measure_in_browser(open_first_trial, choice_selectors, "#actions button", ".passage")
        throughput = measure_throughput(
            [simulate_tellwhy_annotator(port, code) for _ in range(ANNOTATOR_COUNT)], seconds
        )
        admin, extra_annotator = HttpSession(port), simulate_tellwhy_annotator(port, code)
        admin.headers["Authorization"] = f"Bearer {token}"
        export = measure_export(
            lambda: admin.send_request("/api/v1/studies/1/answers.csv"),
            lambda table: table.count("\r\n") - 1,
            lambda missing: list(islice(extra_annotator, missing)),
        )
    return Measurements(throughput, paint_ms, page_size, load_seconds, export, restart_seconds)


def benchmark_potato(command: Path, data: Path, directory: Path, seconds: float) -> Measurements:
    start_command = set_up_potato(command, directory, directory / "items.jsonl")
    with run_server(start_command, directory, "/"):
        pass  # The first start initializes Potato's directory, which Tellwhy's commands have already done.
    with run_server(start_command, directory, "/") as (port, restart_seconds):

        def open_first_trial(page: Page) -> None:
            account = {"email": uuid4().hex, "pass": "password", "action": "signup"}
            page.request.post(f"http://127.0.0.1:{port}/register", form=account)
            page.goto(f"http://127.0.0.1:{port}/annotate")

        choice_selectors = [f"input[schema={name}]" for name in ("guess", "helpful", "ease")]
        paint_ms, page_size = measure_in_browser(open_first_trial, choice_selectors, "#next-btn", "#text-content")
        throughput = measure_throughput([simulate_potato_annotator(port) for _ in range(ANNOTATOR_COUNT)], seconds)
        admin = HttpSession(port)
        admin.headers["X-API-Key"] = POTATO_API_KEY
        export = measure_export(
            lambda: admin.send_request("/admin/api/export", {"format": "csv"}),
            lambda reply: json.loads(reply)["stats"]["num_records"],
            lambda missing: insert_potato_answers(port, missing),
        )
    with run_server(set_up_potato(command, directory, data), directory, "/") as (
        _,
        load_seconds,
    ):  # It loads at every start.
        return Measurements(throughput, paint_ms, page_size, load_seconds, export, restart_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("potato", type=Path)
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()

    with create_workspace(arguments.data) as directory:
        tellwhy_results = benchmark_tellwhy(arguments.data, directory, arguments.seconds)
        potato_results = benchmark_potato(arguments.potato, arguments.data, directory, arguments.seconds)
    print(f"{'':34} {'Tellwhy':>8} {'Potato':>8} {'better':>7} {'target':>7}")
    for field, (name, target), tellwhy_value, potato_value in zip(
        Measurements._fields, TARGETS, tellwhy_results, potato_results, strict=True
    ):
        ratio = tellwhy_value / potato_value if field == "answers_per_second" else potato_value / tellwhy_value
        suffix = "  missed" if ratio < target else ""
        print(f"{name:34} {tellwhy_value:8.2f} {potato_value:8.2f} {ratio:7.1f} {target:7}{suffix}")


if __name__ == "__main__":
    main()
