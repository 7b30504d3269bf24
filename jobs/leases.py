"""Claim a work unit, renew its lease, run it and store the outcome."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import Error, OperationalError, connection, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from jobs.cancellation import LeaseLost, current_stop_event
from jobs.models import Job, WorkUnit
from jobs.queue import end_job, get_lease_expiry
from jobs.registry import get_handler

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
HEARTBEAT_SECONDS = 1.0


def get_claimable_units(job: Job | None = None) -> QuerySet[WorkUnit]:
    now = timezone.now()
    pending_in_earlier_stage = WorkUnit.objects.filter(job=OuterRef("job"), stage__lt=OuterRef("stage"), done=False)
    work_units = WorkUnit.objects.filter(~Exists(pending_in_earlier_stage), done=False, job__state=Job.State.RUNNING)
    work_units = work_units.filter(Q(leased_until=None) | Q(leased_until__lt=now))
    if job:
        return work_units.filter(job=job)
    if settings.REDIS_URL:
        return work_units
    return work_units.filter(Q(job__kept_until=None) | Q(job__kept_until__lt=now))


def has_claimable_unit(job: Job | None = None) -> bool:
    """This is polled many times a second, so the cheaper query runs first."""
    return Job.objects.filter(state=Job.State.RUNNING).exists() and get_claimable_units(job).exists()


def get_leased_units() -> QuerySet[WorkUnit]:
    return WorkUnit.objects.filter(done=False, leased_until__gte=timezone.now())


def claim_unit(job: Job | None = None) -> Lease | None:
    # The newest job goes first, so that a short job does not queue behind a long one.
    while work_unit := get_claimable_units(job).select_related("job").order_by("-job", "pk").first():
        unclaimed = WorkUnit.objects.filter(pk=work_unit.pk, claims=work_unit.claims, done=False)
        if unclaimed.update(claims=F("claims") + 1, attempts=F("attempts") + 1, leased_until=get_lease_expiry()):
            return Lease(work_unit)
    return None


def run_next_unit(job: Job | None = None, on_heartbeat: Callable[[], None] = lambda: None) -> bool:
    """Run one work unit of `job`, or of any job. Return False if none can be claimed."""
    if lease := claim_unit(job):
        lease.run_unit(on_heartbeat)
    return lease is not None


class Lease:
    """One attempt at a work unit. A thread renews the lease, so it expires only when this process has died."""

    def __init__(self, work_unit: WorkUnit) -> None:
        self.work_unit = work_unit
        self.attempt = work_unit.attempts + 1
        # Matches the row only while no other process has claimed it.
        self.leased_row = WorkUnit.objects.filter(pk=work_unit.pk, claims=work_unit.claims + 1, done=False)
        self.fraction_done = 0.0
        self.stop_event = threading.Event()

    def run_unit(self, on_heartbeat: Callable[[], None] = lambda: None) -> None:
        retry_at = None
        try:
            self._store_result(self._call_handler(on_heartbeat))
        except LeaseLost:
            pass
        except ValueError as error:
            self._fail_job(str(error), getattr(error, "codes", []))
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            is_bug = not isinstance(error, OSError | OperationalError)
            job_id = self.work_unit.job_id
            logger.warning("Attempt %d at job %d failed. %s", self.attempt, job_id, message, exc_info=is_bug)
            if self.attempt >= MAX_ATTEMPTS:
                self._fail_job(message)
            else:
                retry_at = timezone.now() + timedelta(seconds=HEARTBEAT_SECONDS * self.attempt)
        finally:
            self.leased_row.update(leased_until=retry_at)

    def release_unit(self) -> None:
        """For a graceful shutdown: the attempt does not count, and the work unit can be claimed immediately."""
        counted = self.leased_row.filter(attempts__gt=0)
        counted.update(claims=F("claims") + 1, attempts=F("attempts") - 1, leased_until=None)

    def _call_handler(self, on_heartbeat: Callable[[], None]) -> Any:
        if self.attempt > MAX_ATTEMPTS:
            raise ValueError(
                f"This job was interrupted {MAX_ATTEMPTS} times. The machine may lack memory or disk space."
            )
        heartbeat_thread = threading.Thread(target=self._send_heartbeats, args=[on_heartbeat], daemon=True)
        heartbeat_thread.start()
        try:
            with current_stop_event.set(self.stop_event):
                return get_handler(self.work_unit.handler)(self._report_progress, **self.work_unit.arguments)
        finally:
            self.stop_event.set()
            heartbeat_thread.join()

    def _report_progress(self, fraction: float) -> None:
        if self.stop_event.is_set():
            raise LeaseLost
        self.fraction_done = fraction

    def _send_heartbeats(self, on_heartbeat: Callable[[], None]) -> None:
        while not self.stop_event.wait(min(HEARTBEAT_SECONDS, settings.JOB_LEASE_SECONDS / 4)):
            try:
                running = self.leased_row.filter(job__in=Job.objects.filter(state=Job.State.RUNNING))
                if not running.update(leased_until=get_lease_expiry(), progress=self.fraction_done):
                    self.stop_event.set()
                on_heartbeat()
            except Error:
                logger.warning("Could not renew a lease of job %d", self.work_unit.job_id)
                with suppress(Error):
                    connection.close()
        connection.close()

    @transaction.atomic
    def _store_result(self, result: Any) -> None:
        # The row lock serializes work units that finish concurrently, so the last one sees the others as done.
        job = Job.objects.select_for_update().get(pk=self.work_unit.job_id)
        if self.leased_row.update(done=True, progress=1) and not job.work_units.filter(done=False).exists():
            end_job(job, Job.State.DONE, result=result)

    def _fail_job(self, message: str, codes: Sequence[str] = ()) -> None:
        if self.leased_row.exists():
            # `message` may quote a user's file, and PostgreSQL rejects NUL and lone surrogates.
            sanitized = message.replace("\0", "").encode(errors="replace").decode()
            end_job(self.work_unit.job, Job.State.FAILED, error=sanitized, error_codes=list(codes))
