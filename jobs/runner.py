"""Run jobs: in a command's own process, in child processes of the server, or on Celery workers."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from django.conf import settings
from django.db import InterfaceError, OperationalError, close_old_connections, connection

from jobs.leases import Lease, claim_unit, get_leased_units, has_claimable_unit, run_next_unit
from jobs.models import Job
from jobs.queue import ProgressCallback, ignore_progress, reserve_job

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
RETRY_SECONDS = 1
UNCLAIMED_WARNING_SECONDS = 15
RECONNECT_TIMEOUT_SECONDS = 60  # How long a command retries an unreachable PostgreSQL.
IDLE_TIMEOUT_SECONDS = 900  # An idle local worker exits, which frees the models that it has loaded.
MAX_WORKER_COUNT = 3
WORKER_SCRIPT = "import django; django.setup(); from jobs.runner import LocalWorker; LocalWorker().run_forever()"


def run_job(job: Job, progress: ProgressCallback = ignore_progress) -> Job:
    """Block until `job` has ended in any state. Without a broker, its work units run in this process."""

    def renew_reservation() -> None:
        reserve_job(job)
        progress(job.progress)

    start_time = last_contact_time = time.monotonic()
    has_warned = False
    while job.state == Job.State.RUNNING:
        try:
            renew_reservation()
            if settings.REDIS_URL:
                _wake_celery_workers(job)
                is_overdue = time.monotonic() > start_time + UNCLAIMED_WARNING_SECONDS
                if is_overdue and not has_warned and not job.work_units.filter(claims__gt=0).exists():
                    logger.warning("No worker has claimed this job yet. Is `tellwhy worker` running?")
                    has_warned = True
                time.sleep(POLL_SECONDS)
            elif not run_next_unit(job, renew_reservation):
                time.sleep(POLL_SECONDS)
            job.refresh_from_db()
            last_contact_time = time.monotonic()
        except OperationalError, InterfaceError:
            if connection.vendor == "sqlite" or time.monotonic() > last_contact_time + RECONNECT_TIMEOUT_SECONDS:
                raise
            connection.close()
            time.sleep(RETRY_SECONDS)
    return job


def start_job_supervisor() -> None:
    """Start a daemon thread that dispatches new and abandoned jobs to workers."""
    dispatch = _wake_celery_workers if settings.REDIS_URL else LocalWorkerPool().scale_workers
    threading.Thread(target=_poll_forever, args=[dispatch], name="jobs", daemon=True).start()


def _poll_forever(callback: Callable[[], bool | None]) -> None:
    """Call `callback` in a loop that survives exceptions. If it returns True, the next call follows immediately."""
    while True:
        try:
            close_old_connections()
            if callback():
                continue
        except Exception as error:
            logger.warning("Cannot run jobs: %s", error, exc_info=not isinstance(error, OperationalError))
            time.sleep(RETRY_SECONDS)
        time.sleep(POLL_SECONDS)


def _wake_celery_workers(job: Job | None = None) -> None:
    if has_claimable_unit(job):
        from jobs.celery import wake_worker  # noqa: PLC0415  # Loads Celery.

        if not wake_worker():
            time.sleep(RETRY_SECONDS)


class LocalWorkerPool:
    """Child processes, so that a job neither holds the server's GIL nor crashes the server."""

    def __init__(self) -> None:
        self.processes: list[subprocess.Popen] = []

    def scale_workers(self) -> None:
        """Start a worker if a work unit can be claimed while all workers are busy."""
        self.processes = [process for process in self.processes if process.poll() is None]
        if has_claimable_unit() and len(self.processes) < min(MAX_WORKER_COUNT, get_leased_units().count() + 1):
            # A separate process group keeps SIGINT from the worker. It exits when the server's end of the pipe closes.
            command = [sys.executable, "-P", "-c", WORKER_SCRIPT]
            self.processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0))
            time.sleep(RETRY_SECONDS)


class LocalWorker:
    def __init__(self) -> None:
        self.lease: Lease | None = None
        self.last_busy_time = time.monotonic()

    def run_forever(self) -> None:
        if hasattr(os, "nice"):
            os.nice(5)  # Annotators' requests have priority.
        threading.Thread(target=self._exit_with_server, daemon=True).start()
        _poll_forever(self._run_next_unit)

    def _run_next_unit(self) -> bool:
        self.lease = claim_unit() if has_claimable_unit() else None
        if self.lease:
            self.lease.run_unit()
            self.last_busy_time = time.monotonic()
        elif time.monotonic() > self.last_busy_time + IDLE_TIMEOUT_SECONDS:
            sys.exit()
        return self.lease is not None

    def _exit_with_server(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        try:
            if lease := self.lease:
                lease.release_unit()
        finally:
            os._exit(0)
