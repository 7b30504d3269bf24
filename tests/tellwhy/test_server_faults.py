"""Annotators answer on a real server while processes are killed and disks fill up."""

import random
import time

import httpx
import pytest

from tests import prerequisites, studies
from tests.processes import wait_until
from tests.tellwhy.crowd import Crowd, read_stored_answers

resource = pytest.importorskip("resource")
both_databases = pytest.mark.parametrize("seeded_installation", ["sqlite", "postgresql"], indirect=True)
KILL_COUNT = 20


def limit_file_size(pid, size):
    """To the process, the disk is full for any file beyond this size."""
    prerequisites.require_resource(hasattr(resource, "prlimit"), "Linux")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@both_databases
def test_acknowledged_answers_survive_server_kills_exactly_once(seeded_installation, seed_data):
    rng, server = random.Random(1), seeded_installation.serve()
    with Crowd(seeded_installation, seed_data.code) as crowd:
        for _ in range(KILL_COUNT):
            crowd.wait_for_answers(12)
            time.sleep(rng.uniform(0, 0.03))
            server.kill()
            server.wait()
            acknowledged = crowd.acknowledged.copy()
            assert acknowledged.items() <= read_stored_answers(seeded_installation).items()
            server = seeded_installation.start("serve", "--port", seeded_installation.port)
        crowd.wait_for_answers(12)

    print(f"{len(crowd.acknowledged)} answers")
    assert read_stored_answers(seeded_installation) == crowd.acknowledged
    assert seeded_installation.execute_sql("SELECT COUNT(*) FROM annotation_annotator WHERE join_key != ''") == [
        (len({token for token, _ in crowd.acknowledged}),)
    ]
    assert crowd.statuses == {200, 201} and "Traceback" not in seeded_installation.log.read_text()


def test_full_disk_causes_no_false_acknowledgement_on_sqlite(seeded_installation, seed_data):
    server = seeded_installation.serve()
    with Crowd(seeded_installation, seed_data.code) as crowd:
        crowd.wait_for_answers(8)
        limit_file_size(server.pid, (seeded_installation.home / "tellwhy.sqlite3-wal").stat().st_size + 50_000)
        wait_until(lambda: 503 in crowd.statuses)
        time.sleep(0.3)
        acknowledged = crowd.acknowledged.copy()
        assert acknowledged.items() <= read_stored_answers(seeded_installation).items()
        limit_file_size(server.pid, resource.RLIM_INFINITY)
        crowd.wait_for_answers(8)  # Without a restart.

    assert read_stored_answers(seeded_installation) == crowd.acknowledged and seeded_installation.execute_sql(
        "PRAGMA integrity_check"
    ) == [("ok",)]
    assert "Storage failed at /api/answer" in seeded_installation.log.read_text()


@pytest.mark.parametrize("seeded_installation", ["postgresql"], indirect=True)
@pytest.mark.parametrize("fault", ["crash", "full disk"])
def test_postgresql_failure_loses_no_answer(seeded_installation, seed_data, postgres, fault):
    seeded_installation.serve()
    with Crowd(seeded_installation, seed_data.code) as crowd:
        crowd.wait_for_answers(8)
        try:
            if fault == "crash":
                postgres.crash_server()
            else:
                postgres.fill_disk()
            wait_until(lambda: 503 in crowd.statuses)
            wait_until(lambda: httpx.get(f"{seeded_installation.url}/healthz").status_code == 503)
        finally:
            postgres.restart()
        crowd.wait_for_answers(8)

    assert (
        read_stored_answers(seeded_installation) == crowd.acknowledged
        and "Traceback" not in seeded_installation.log.read_text()
    )


def test_commands_report_full_disk_and_clean_up(seeded_installation):
    data = studies.write_dataset(seeded_installation.directory / "more.jsonl", studies.make_records(5000))
    original_command, seeded_installation.command = (
        seeded_installation.command,
        [prerequisites.require_program("prlimit"), "--fsize=200000", *seeded_installation.command],
    )

    assert "room on the disk" in seeded_installation("load", data, "--name", "more", ok=False).stderr
    assert "Cannot copy the database" in seeded_installation("backup", "backup.zip", ok=False).stderr

    assert not list(seeded_installation.directory.glob("*backup.zip")) and not list(
        seeded_installation.home.glob("tmp*")
    )
    seeded_installation.command = original_command
    assert "5,000 instances" in seeded_installation("load", data, "--name", "more").stdout


@both_databases
def test_annotators_get_no_errors_during_load_and_report(seeded_installation, seed_data):
    long_records = (
        row | {"tokens": row["tokens"] * 25, "scores": row["scores"] * 25} for row in studies.make_records(8000)
    )
    data = studies.write_dataset(seeded_installation.directory / "long.jsonl", long_records)
    seeded_installation.serve()
    headers = {"Authorization": f"Bearer {seed_data.token}"}
    with (
        Crowd(seeded_installation, seed_data.code, retry_errors=False) as crowd,
        httpx.Client(base_url=f"{seeded_installation.url}/api/v1", headers=headers, timeout=120) as admin,
    ):
        job = admin.post("datasets", data={"name": "long"}, files={"file": (data.name, data.read_bytes())}).json()
        before = len(crowd.acknowledged)
        wait_until(lambda: admin.get(f"jobs/{job['id']}").json()["state"] != "running", 180)
        during_load = len(crowd.acknowledged) - before
        ((study,),) = seeded_installation.execute_sql("SELECT id FROM annotation_study WHERE name = 'study'")
        assert admin.get(f"studies/{study}/report.json").json()["cells"]
        during_report = len(crowd.acknowledged) - before - during_load

    print(f"{during_load} answers during the load, {during_report} during the report")
    assert seeded_installation.execute_sql(
        "SELECT size FROM corpus_dataset WHERE name = 'long' AND state = 'ready'"
    ) == [(8000,)]
    assert min(during_load, during_report) > 0 and read_stored_answers(seeded_installation) == crowd.acknowledged


def test_next_command_deletes_dataset_that_a_killed_replace_retired(seeded_installation):
    path = studies.write_dataset(seeded_installation.directory / "unused.jsonl", studies.make_records())
    seeded_installation("load", path, "--name", "unused")
    seeded_installation.execute_sql("UPDATE corpus_dataset SET state = 'retired'")

    seeded_installation("study", "status")

    assert seeded_installation.execute_sql("SELECT name FROM corpus_dataset") == [("pets",)]  # Its studies keep it.
