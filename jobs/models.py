"""A job consists of work units. The process that holds a work unit's lease runs it."""

from django.conf import settings
from django.db import models
from django.db.models import F, Sum


class Job(models.Model):
    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    title = models.TextField()
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True)
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING, db_index=True)
    error = models.TextField(blank=True)
    error_codes = models.JSONField(default=list)  # The codes of the validation errors that failed the job.
    result = models.JSONField(null=True)  # The return value of the last work unit.
    created = models.DateTimeField(auto_now_add=True)
    ended = models.DateTimeField(null=True)
    kept_until = models.DateTimeField(null=True)  # Reserved for a command, whose environment it needs.

    @property
    def progress(self) -> float:
        """The fraction of the work that is done, from 0 to 1."""
        sizes = self.work_units.aggregate(completed=Sum(F("size") * F("progress")), total=Sum("size"))
        return sizes["completed"] / sizes["total"] if sizes["total"] else 1.0


class WorkUnit(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="work_units")
    stage = models.PositiveSmallIntegerField(default=0)  # Runs once all earlier stages are done.
    handler = models.TextField()
    arguments = models.JSONField()
    size = models.PositiveIntegerField(default=1)  # Its weight in the job's progress.
    progress = models.FloatField(default=0)
    done = models.BooleanField(default=False)
    claims = models.PositiveIntegerField(default=0)  # A fencing token: each claim increments it.
    attempts = models.PositiveIntegerField(default=0)  # Claims since the job was last started.
    leased_until = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["job", "stage"], condition=models.Q(done=False), name="pending_work_units")]
