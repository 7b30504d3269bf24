"""Submit, cancel and retry jobs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.models import Job, WorkUnit

if TYPE_CHECKING:
    from django.contrib.auth.models import User

type ProgressCallback = Callable[[float], None]

_foreground_jobs: ContextVar[set[Job] | None] = ContextVar("foreground_jobs", default=None)


def ignore_progress(fraction: float) -> None:
    """The default `ProgressCallback`."""


def scale_progress(progress: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """A callback for one step, which maps the step's range of 0 to 1 onto `start` to `end`."""
    return lambda fraction: progress(start + fraction * (end - start))


def build_work_unit(handler: str, *, size: int = 1, **arguments: Any) -> WorkUnit:
    """An unsaved call of the handler registered as `handler`. `arguments` must be JSON-serializable."""
    return WorkUnit(handler=handler, arguments=arguments, size=size)


@transaction.atomic
def submit_job(title: str, *stages: Sequence[WorkUnit], owner: User | None = None) -> Job:
    """Store a job. The work units of a stage may run in parallel, once all earlier stages are done."""
    job = Job.objects.create(title=title, owner=owner)
    if _foreground_jobs.get() is not None:
        reserve_job(job)
    for stage_index, work_units in enumerate(stages):
        for work_unit in work_units:
            work_unit.job, work_unit.stage = job, stage_index
        WorkUnit.objects.bulk_create(work_units)
    if not any(stages):
        end_job(job, Job.State.DONE)
    return job


def get_lease_expiry(fraction: float = 1) -> datetime:
    return timezone.now() + timedelta(seconds=settings.JOB_LEASE_SECONDS * fraction)


def reserve_job(job: Job) -> None:
    """Prevent the server's local workers from claiming `job` for the duration of one lease."""
    if (foreground_jobs := _foreground_jobs.get()) is not None:
        foreground_jobs.add(job)
    expires_soon = Q(kept_until=None) | Q(kept_until__lt=get_lease_expiry(0.75))
    Job.objects.filter(expires_soon, pk=job.pk).update(kept_until=get_lease_expiry())


@contextmanager
def track_foreground_jobs() -> Iterator[None]:
    """On Ctrl-C, cancel the jobs that a command has submitted or awaited, so that they send no more paid requests."""
    jobs: set[Job] = set()
    reset_token = _foreground_jobs.set(jobs)
    try:
        yield
    except KeyboardInterrupt:
        _end_running_jobs(Job.objects.filter(pk__in=[job.pk for job in jobs]), Job.State.CANCELLED)
        raise
    finally:
        _foreground_jobs.reset(reset_token)


def _end_running_jobs(jobs: QuerySet[Job], state: Job.State, **fields: Any) -> None:
    jobs.filter(state=Job.State.RUNNING).update(state=state, ended=timezone.now(), **fields)


def end_job(job: Job, state: Job.State, **fields: Any) -> None:
    _end_running_jobs(Job.objects.filter(pk=job.pk), state, **fields)
    job.refresh_from_db()


def cancel_job(job: Job) -> None:
    end_job(job, Job.State.CANCELLED)


@transaction.atomic
def retry_job(job: Job) -> None:
    """Resume a failed or cancelled job. Completed work units are not run again."""
    stopped_jobs = Job.objects.filter(pk=job.pk, state__in=[Job.State.FAILED, Job.State.CANCELLED])
    stopped_jobs.update(state=Job.State.RUNNING, error="", error_codes=[], ended=None, kept_until=None)
    pending_count = job.work_units.filter(done=False).update(attempts=0)
    if not pending_count:
        end_job(job, Job.State.DONE)
    job.refresh_from_db()
