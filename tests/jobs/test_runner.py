from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from corpus.exceptions import BadInput
from jobs import leases
from jobs.leases import claim_unit, run_next_unit
from jobs.models import Job
from jobs.queue import build_work_unit, cancel_job, retry_job, submit_job, track_foreground_jobs
from jobs.registry import register_handler
from jobs.runner import run_job
from tests.processes import wait_until

pytestmark = pytest.mark.django_db(transaction=True)
calls = []


@pytest.fixture(autouse=True)
def reset_calls_and_shorten_heartbeat(monkeypatch):
    calls.clear()
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.02)


@register_handler("test.record_value")
def record_value(progress, value):
    calls.append(value)
    return value


@register_handler("test.raise_error")
def raise_error(progress, failure_count, permanent=False):
    calls.append("attempt")
    if len(calls) <= failure_count:
        raise ValueError("Row 3 is wrong.") if permanent else ConnectionError("gone")


@register_handler("test.wait_for_cancel")
def wait_for_cancel(progress):
    wait_until(lambda: progress(0.5) or Job.objects.get().progress == 0.5)
    cancel_job(Job.objects.get())
    wait_until(lambda: progress(0.5))


def test_concurrent_runners_run_stages_in_order_and_each_unit_once():
    job = submit_job(
        "Count",
        [build_work_unit("test.record_value", value=number) for number in range(30)],
        [build_work_unit("test.record_value", value="last")],
    )

    def run_in_thread(_):
        run_job(Job.objects.get())
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_in_thread, range(4)))

    job.refresh_from_db()
    assert (sorted(calls[:-1]), calls[-1]) == (list(range(30)), "last")
    assert (job.state, job.result, job.progress) == ("done", "last", 1)


def test_progress_is_weighted_by_size_and_empty_job_is_done():
    job = submit_job(
        "Count",
        [build_work_unit("test.record_value", size=3, value=1), build_work_unit("test.record_value", size=1, value=2)],
    )
    run_next_unit()

    assert (job.progress, submit_job("Nothing", []).state) == (0.75, "done")


def test_run_job_retries_transient_error():
    assert (run_job(submit_job("Flaky", [build_work_unit("test.raise_error", failure_count=2)])).state, len(calls)) == (
        "done",
        3,
    )


@pytest.mark.parametrize(
    ("permanent", "message", "attempts"), [(True, "Row 3 is wrong.", 1), (False, "ConnectionError: gone", 3)]
)
def test_failed_job_stores_message_and_can_be_retried(permanent, message, attempts):
    job = run_job(
        submit_job(
            "Broken",
            [build_work_unit("test.raise_error", failure_count=attempts, permanent=permanent)],
            [build_work_unit("test.record_value", value="after")],
        )
    )
    assert (job.state, job.error, len(calls)) == ("failed", message, attempts)

    retry_job(job)

    assert (run_job(job).state, job.error, calls[-1]) == ("done", "", "after")


def test_unit_is_reclaimed_only_after_lease_expiry():
    job = submit_job("Orphan", [build_work_unit("test.record_value", value=1)])
    job.work_units.update(claims=1, attempts=1, leased_until=timezone.now() + timedelta(minutes=1))
    assert not run_next_unit()

    job.work_units.update(leased_until=timezone.now())

    assert (run_job(job).state, calls) == ("done", [1])


def test_job_fails_after_max_attempts():
    job = submit_job("Greedy", [build_work_unit("test.record_value", value=1)])
    job.work_units.update(claims=3, attempts=3, leased_until=timezone.now())

    assert (run_job(job).state, calls) == ("failed", [])
    assert "interrupted 3 times" in job.error


def test_running_unit_reports_progress_and_stops_on_cancel():
    job = run_job(
        submit_job(
            "Long", [build_work_unit("test.wait_for_cancel"), build_work_unit("test.record_value", value=1, size=0)]
        )
    )

    assert (job.state, calls, job.work_units.filter(done=True).count()) == ("cancelled", [], 0)


def test_run_job_reports_progress_during_unit():
    run_job(submit_job("Long", [build_work_unit("test.wait_for_progress_callback")]), calls.append)

    assert 0.5 in calls


@register_handler("test.wait_for_progress_callback")
def wait_for_progress_callback(progress):
    wait_until(lambda: progress(0.5) or 0.5 in calls)


def test_foreground_job_is_reserved_until_reservation_expires():
    with track_foreground_jobs():
        job = submit_job("Mine", [build_work_unit("test.record_value", value=1)])
    assert not run_next_unit()

    Job.objects.update(kept_until=timezone.now())

    assert run_next_unit() and run_job(job).state == "done"


def test_keyboard_interrupt_cancels_only_foreground_jobs():
    awaited, other = (
        submit_job("Followed", [build_work_unit("test.raise_keyboard_interrupt")]),
        submit_job("Other", [build_work_unit("test.record_value", value=1)]),
    )
    with pytest.raises(KeyboardInterrupt), track_foreground_jobs():
        submit_job("Not yet awaited", [build_work_unit("test.record_value", value=1)])
        run_job(awaited)

    assert list(Job.objects.exclude(state="cancelled")) == [other]


@register_handler("test.raise_keyboard_interrupt")
def raise_keyboard_interrupt(progress):
    raise KeyboardInterrupt


def test_release_unit_does_not_count_attempt():
    job = submit_job("Patient", [build_work_unit("test.record_value", value=1)])
    for _ in range(5):
        claim_unit().release_unit()

    assert (run_job(job).state, calls) == ("done", [1])


def test_error_message_is_sanitized_for_storage():
    assert run_job(submit_job("Odd", [build_work_unit("test.raise_unstorable_message")])).error == "ab?"


@register_handler("test.raise_unstorable_message")
def raise_unstorable_message(progress):
    raise ValueError("a\0b\ud800")


@register_handler("test.raise_bad_input")
def raise_bad_input(progress):
    raise BadInput("The file is empty.", code="empty_file")


def test_failed_job_stores_error_codes():
    assert run_job(submit_job("Empty", [build_work_unit("test.raise_bad_input")])).error_codes == ["empty_file"]


def test_unregistered_handler_fails_job():
    job = run_job(submit_job("Unknown", [build_work_unit("os.system")]))

    assert (job.state, job.error) == ("failed", "No job handler is registered as 'os.system'.")
