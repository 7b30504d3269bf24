"""A process is killed while a job is half done, and the job must still complete."""

import os
import signal
import sys
import threading
import time

import pytest

from tests.processes import get_child_pids, is_healthy, wait_until
from tests.tellwhy.seeding import INSTANCE_COUNT
from tests.verbalizers.chat_server import run_chat_server

on_postgresql = pytest.mark.parametrize("seeded_installation", ["postgresql"], indirect=True)


def start_blocking_job(installation, process_count):
    """Submit the job, and return the ids of the processes once `process_count` are blocked in a work unit."""
    code = (
        f"from tests.tellwhy.seeding import submit_blocking_job; submit_blocking_job({str(installation.directory)!r})"
    )
    assert installation.spawn([sys.executable, "-c", code], installation.env).wait() == 0
    wait_until(lambda: len(list(installation.directory.glob("blocked-*"))) >= process_count, 120)
    return [int(path.name.removeprefix("blocked-")) for path in installation.directory.glob("blocked-*")]


def wait_for_job_end(installation):
    """Unblock the work units, and return the job's final state and error."""
    (installation.directory / "go").touch()
    return wait_until(
        lambda: installation.execute_sql(
            "SELECT state, error FROM jobs_job WHERE title = 'Blocking' AND state != 'running'"
        ),
        120,
    )[0]


def assert_job_complete(installation):
    assert wait_for_job_end(installation) == ("done", "")
    assert installation.execute_sql(
        "SELECT COUNT(*), COUNT(DISTINCT instance_id) FROM verbalizers_storedexplanation e "
        "JOIN verbalizers_explanationset s ON s.id = set_id WHERE method = 'concise' AND error = ''"
    ) == [(INSTANCE_COUNT, INSTANCE_COUNT)]


@pytest.fixture
def worker(seeded_installation, redis):
    seeded_installation.env["REDIS_URL"] = redis.url
    seeded_installation.start("serve", "--port", seeded_installation.port)
    return seeded_installation.start("worker")


@on_postgresql
def test_job_survives_worker_kill(seeded_installation, worker):
    assert sorted(start_blocking_job(seeded_installation, 2)) == sorted(
        get_child_pids(worker.pid)
    )  # The job is shared among its processes.
    worker.kill()
    seeded_installation.start("worker")

    assert_job_complete(seeded_installation)
    assert seeded_installation.execute_sql("SELECT MAX(claims) FROM jobs_workunit")[0][0] > 1


@on_postgresql
def test_job_survives_redis_restart(seeded_installation, worker, redis):
    start_blocking_job(seeded_installation, 2)
    wait_until(lambda: redis.execute_command("LLEN", "tellwhy"))
    redis.stop()
    wait_until(lambda: "Waiting for Redis" in seeded_installation.log.read_text())
    redis.start()

    assert_job_complete(seeded_installation)


@on_postgresql
def test_job_survives_postgresql_restart(seeded_installation, worker, postgres):
    start_blocking_job(seeded_installation, 2)
    postgres.crash_server()
    try:
        (seeded_installation.directory / "go").touch()
        wait_until(lambda: "failed. OperationalError" in seeded_installation.log.read_text())
    finally:
        postgres.start()

    assert_job_complete(seeded_installation)
    wait_until(lambda: is_healthy(seeded_installation.url))


def test_job_survives_local_worker_and_server_kill(seeded_installation):
    server = seeded_installation.serve()
    worker_pids = start_blocking_job(seeded_installation, 2)
    assert set(worker_pids) <= set(get_child_pids(server.pid))
    os.kill(worker_pids[0], signal.SIGKILL)
    assert is_healthy(seeded_installation.url)
    server.kill()
    # The remaining worker releases its work unit, and that attempt does not count.
    wait_until(lambda: seeded_installation.execute_sql("SELECT 1 FROM jobs_workunit WHERE claims > 0 AND attempts = 0"))
    seeded_installation.serve()

    assert_job_complete(seeded_installation)


@on_postgresql
def test_permanently_failing_unit_fails_job(seeded_installation, worker):
    (seeded_installation.directory / "break").touch()
    start_blocking_job(seeded_installation, 1)

    assert wait_for_job_end(seeded_installation) == ("failed", "RuntimeError: This work unit always fails.")


def test_crashing_unit_fails_job_but_not_server(seeded_installation):
    (seeded_installation.directory / "die").touch()
    server = seeded_installation.serve()
    start_blocking_job(seeded_installation, 1)
    seeded_installation.execute_sql(
        "DELETE FROM jobs_workunit WHERE NOT done AND id > (SELECT MIN(id) FROM jobs_workunit WHERE NOT done)"
    )

    state, message = wait_for_job_end(seeded_installation)
    assert (state, server.poll()) == ("failed", None) and "interrupted 3 times" in message


def test_sigint_stops_paid_requests_of_foreground_job(seeded_installation):
    server, interrupted = seeded_installation.serve(), threading.Event()
    seeded_installation.env |= {"TELLWHY_JOB_LEASE_SECONDS": "30"}
    with run_chat_server() as model:
        model.answer = lambda request: interrupted.wait(60) and "The plot decides it."
        options = ["--endpoint", model.url, "--model", "tiny", "--option", "concurrency=2"]
        command = seeded_installation.start("verbalize", "--dataset", "pets", "--method", "llm", *options)
        wait_until(lambda: len(model.requests) == 2, 120)
        command.send_signal(signal.SIGINT)
        time.sleep(0.5)
        interrupted.set()
        assert command.wait(60) == 1
        assert seeded_installation.execute_sql("SELECT state FROM jobs_job ORDER BY id DESC LIMIT 1") == [
            ("cancelled",)
        ]
        time.sleep(0.5)

    assert (len(model.requests), get_child_pids(server.pid)) == (2, [])
    assert "Traceback" not in seeded_installation.log.read_text()
