"""Measure answer latency with many concurrent annotators, with and without background work.

    python benchmarks/crowd.py DATA.jsonl

300 annotators join concurrently, and then 700 more. Each of the 1,000 answers every 10 seconds: on an otherwise idle
server, while all of DATA is loaded, while a workbook is built, and with a million more answers stored. Any error aborts
the run. If DATABASE_URL names an empty database, it runs on PostgreSQL.
"""

import argparse
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from driving import (
    TELLWHY_COMMAND,
    create_workspace,
    format_latencies,
    measure_answer_latencies,
    measure_seconds,
    open_study,
    run_command,
    run_server,
    simulate_tellwhy_annotator,
)

ANNOTATOR_COUNT = 1000
CONCURRENT_JOINS = 300
ANSWER_INTERVAL_SECONDS = 10
# Copies each annotator's first trial answer to 1,000 positions beyond the end of their sequence.
INSERT_MILLION_ANSWERS_SCRIPT = '''
from tellwhy.server.bootstrap import initialize_django
initialize_django()
from django.db import connection
from annotation.models import Answer
connection.cursor().execute("""
    WITH RECURSIVE positions(n) AS (SELECT 1000 UNION ALL SELECT n + 1 FROM positions WHERE n < 1999)
    INSERT INTO annotation_answer (annotator_id, position, screen_id, "values", seconds, created)
    SELECT annotator_id, n, screen_id, "values", seconds, created FROM annotation_answer, positions
    WHERE position = 1""")
print(Answer.objects.count())
'''


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data_path = parser.parse_args().data

    with create_workspace(data_path) as directory:
        code, token = open_study(directory, trials=40)
        headers = {"Authorization": f"Bearer {token}"}
        with (
            run_server([*TELLWHY_COMMAND, "serve"], directory, f"/join/{code}") as (port, _),
            httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", headers=headers, timeout=600) as admin,
            ThreadPoolExecutor(CONCURRENT_JOINS) as pool,
            data_path.open("rb") as file,
        ):

            def wait_for_job(response: httpx.Response) -> None:
                if response.raise_for_status().status_code == 202:
                    while (job := admin.get(f"jobs/{response.json()['id']}").json())["state"] == "running":
                        time.sleep(0.25)
                    assert job["state"] == "done", job

            def measure_latency(
                name: str, workload: Callable[[], None] = lambda: time.sleep(2 * ANSWER_INTERVAL_SECONDS)
            ) -> None:
                latencies, duration = measure_answer_latencies(annotators, ANSWER_INTERVAL_SECONDS, workload)
                print(f"{name} ({duration:.1f} s, {len(latencies):,} answers): {format_latencies(latencies)}")

            annotators = [simulate_tellwhy_annotator(port, code) for _ in range(ANNOTATOR_COUNT)]
            join_seconds = measure_seconds(lambda: list(pool.map(next, annotators[:CONCURRENT_JOINS])))
            print(f"{CONCURRENT_JOINS} people joined in {join_seconds:.1f} s")
            list(pool.map(next, annotators[CONCURRENT_JOINS:]))
            measure_latency("by themselves")
            measure_latency(
                "during a load",
                lambda: wait_for_job(admin.post("datasets", data={"name": "all"}, files={"file": file})),
            )
            measure_latency("during a workbook", lambda: wait_for_job(admin.get("studies/1/report.xlsx")))
            answer_count = int(run_command(directory, sys.executable, "-c", INSERT_MILLION_ANSWERS_SCRIPT))
            measure_latency(f"with {answer_count:,} answers stored")


if __name__ == "__main__":
    main()
