"""Studies, their frozen screens, annotators and answers."""

import hashlib
import secrets
from functools import cached_property
from typing import NamedTuple, Self

import orjson
from django.conf import settings
from django.db import models

from annotation.config import DatasetShape, StudyConfig
from annotation.config_sections.base import STORED_CONTEXT
from annotation.task_types.base import ScreenRole
from annotation.task_types.questions import AnswerValues
from corpus.exceptions import BadInput
from corpus.models import Dataset, StoredInstance
from jobs.models import Job
from verbalizers.models import ExplanationSet

# The `kind` that annotators are sent hides which trials are attention checks or belong to the pretest.
KIND_BY_ROLE = {
    "comprehension": "page",
    "second-attempt": "page",
    "feedback": "page",
    "teaching": "page",
    "pretest": "trial",
    "check": "trial",
    "initial": "trial",
    "trial-feedback": "page",
}


def generate_secret() -> str:
    return secrets.token_hex(16)


class Study(models.Model):
    class State(models.TextChoices):
        DRAFT = "draft"
        PILOT = "pilot"
        OPEN = "open"
        PAUSED = "paused"
        CLOSED = "closed"

    name = models.CharField(max_length=100, unique=True)
    source = models.JSONField()  # The study file, with every default filled in.
    state = models.CharField(max_length=10, choices=State, default=State.DRAFT)
    code = models.CharField(max_length=32, unique=True, default=generate_secret)
    simulated = models.BooleanField(default=False)  # Its annotators are simulated, and no person can join.
    # For a rehearsal by a language model: its request options, and the study that this one is a copy of.
    model_options = models.JSONField(default=dict)
    rehearsed_from = models.ForeignKey("self", models.SET_NULL, null=True, related_name="model_rehearsals")
    digest = models.CharField(max_length=64, blank=True)  # SHA-256 of the frozen screens and their sequences.
    freeze_token = models.CharField(max_length=32, blank=True)  # Identifies the latest attempt to freeze the draft.
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")  # Computes its explanations.
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="studies")
    shared_with = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="shared_studies", blank=True)
    created = models.DateTimeField(auto_now_add=True)
    opened = models.DateTimeField(null=True)
    closed = models.DateTimeField(null=True)
    pause_count = models.PositiveIntegerField(default=0)  # Since it opened.
    reopen_count = models.PositiveIntegerField(default=0)  # Transitions from closed to open, since it opened.

    @classmethod
    def get_by_name(cls, name: str) -> Self:
        if study := cls.objects.filter(name=name).first():
            return study
        names = ", ".join(cls.objects.order_by("name").values_list("name", flat=True))
        hint = f"There are: {names}." if names else "Create it first."
        raise BadInput(f"There is no study named {name!r}. {hint}", code="unknown_study", name=name)

    @cached_property
    def config(self) -> StudyConfig:
        return StudyConfig.model_validate(self.source, context=STORED_CONTEXT)

    @property
    def revision(self) -> str:
        """A hash of `source`, with which an update detects that it is based on an outdated version."""
        return hashlib.sha256(orjson.dumps(self.source, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]

    @property
    def simulated_by(self) -> str:
        """The name of the language model that gave the answers. Empty for any other study."""
        return self.model_options.get("model", "")

    @property
    def is_in_pilot_phase(self) -> bool:
        """True from the start of a pilot until the study opens, also while the pilot is paused or closed."""
        return self.state != Study.State.DRAFT and self.opened is None

    @property
    def join_path(self) -> str:
        return f"/join/{self.code}"

    @property
    def resume_path(self) -> str:
        """The token is in the URL fragment, so the server needs the study's code to translate the page."""
        return "/resume" if self.config.translator.is_default else f"/resume?study={self.code}"

    @property
    def shown_items(self) -> models.QuerySet[Item]:
        return self.items.exclude(role=Item.Role.REPLACED)

    @property
    def explained_items(self) -> models.QuerySet[Item]:
        """The items that need an explanation in every condition."""
        return self.shown_items if self.config.explains_trials else self.shown_items.exclude(role=Item.Role.TRIAL)

    def get_dataset_shapes(self) -> list[DatasetShape]:
        trials = self.items.filter(role=Item.Role.TRIAL)
        return [
            self.config.get_shape(dataset, trials.filter(dataset__name=dataset.name).count())
            for dataset in self.config.datasets
        ]


class Condition(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="conditions")
    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="+")
    name = models.CharField(max_length=100)
    explanations = models.ForeignKey(ExplanationSet, models.PROTECT, related_name="+")

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["study", "dataset", "name"], name="unique_condition_name")]


class Item(models.Model):
    class Role(models.TextChoices):
        TRIAL = "trial"
        PRACTICE = "practice"
        TEACHING = "teaching"
        REPLACED = "replaced"  # Removed from the study because an explanation was missing or leaked.

    study = models.ForeignKey(Study, models.CASCADE, related_name="items")
    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="+")
    instance = models.ForeignKey(StoredInstance, models.PROTECT, related_name="+")
    role = models.CharField(max_length=10, choices=Role)
    coverage = models.FloatField(null=True)  # Of the default `template` method, regardless of the study's conditions.

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["study", "instance"], name="unique_item_instance")]


class Screen(models.Model):
    """The frozen content of a step. Annotators are sent `kind`, `html` and `questions`, and nothing else."""

    Role = ScreenRole

    study = models.ForeignKey(Study, models.CASCADE, related_name="screens")
    role = models.CharField(max_length=15, choices=[(role.value, role.title()) for role in ScreenRole])
    html = models.TextField()
    questions = models.JSONField(default=list)
    item = models.ForeignKey(Item, models.CASCADE, null=True, related_name="+")
    condition = models.CharField(max_length=100, blank=True)
    explanation = models.TextField(blank=True)  # The explanation's text, for the report.
    other_condition = models.CharField(max_length=100, blank=True)  # In a pair, the one to the right of `condition`.
    other_explanation = models.TextField(blank=True)
    expected = models.TextField(blank=True)  # For an attention check, the correct answer to its first question.

    @property
    def kind(self) -> str:
        return KIND_BY_ROLE.get(self.role, self.role)

    def is_failed_check(self, values: AnswerValues) -> bool:
        return self.role == ScreenRole.CHECK and str(values.get(self.questions[0]["name"])) != self.expected


class AnnotatorSlot(models.Model):
    """The screen sequence that the design assigns to one annotator."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="slots", db_index=False)
    number = models.PositiveIntegerField()
    screens = models.JSONField()  # Screen ids, in order.
    trials_end = models.PositiveIntegerField()  # The position after the last trial.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "number"], name="unique_slot_number")]


class Invitation(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="invitations")
    code = models.CharField(max_length=32, unique=True, default=generate_secret)
    name = models.CharField(max_length=200)  # The invitee. Of the exported tables, only the payment table has it.

    @property
    def path(self) -> str:
        return f"{self.study.join_path}#invitation={self.code}"


class Annotator(models.Model):
    class State(models.TextChoices):
        WORKING = "working"
        FINISHED = "finished"  # Has answered every trial, and holds the slot unless it is `vacated`.
        REPLACED = "replaced"  # The slot was released, or reassigned after the idle timeout.
        LATE = "late"  # Has answered every trial, but the slot was reassigned before the last one arrived.
        SCREENED_OUT = "screened-out"  # For failed attention checks.
        INELIGIBLE = "ineligible"
        FAILED_COMPREHENSION = "failed-comprehension"
        WITHDRAWN = "withdrawn"

    study = models.ForeignKey(Study, models.PROTECT, related_name="annotators", db_index=False)
    number = models.PositiveIntegerField()
    slot = models.ForeignKey(AnnotatorSlot, models.PROTECT, related_name="annotators")
    token = models.CharField(max_length=32, unique=True, default=generate_secret)
    state = models.CharField(max_length=20, choices=State, default=State.WORKING)
    pilot = models.BooleanField(default=False)
    offline = models.BooleanField(default=False)  # Answers in a workbook, so is never idle.
    position = models.PositiveIntegerField(default=0)  # Of the current step in `slot.screens`.
    failed_checks = models.PositiveIntegerField(default=0)
    invitation = models.OneToOneField(Invitation, models.PROTECT, null=True, related_name="annotator")
    prolific_pid = models.CharField(max_length=100, blank=True)
    prolific_study = models.CharField(max_length=100, blank=True)
    prolific_session = models.CharField(max_length=100, blank=True)
    join_key = models.CharField(max_length=100, blank=True)  # Chosen by the client, to make joining idempotent.
    exclusion = models.TextField(blank=True)  # The researcher's reason for a manual exclusion.
    exclusion_undone = models.BooleanField(default=False)  # The researcher has undone a manual exclusion.
    included_late = models.BooleanField(default=False)  # The researcher counts this late annotator.
    vacated = models.BooleanField(default=False)  # An exclusion has freed the slot, without changing `state`.
    released = models.BooleanField(default=False)  # Replaced by the researcher or through Prolific, not by a timeout.
    counts_activity = models.BooleanField(default=False)  # Their consent page said that `ActivityCounts` are stored.
    # Whether a rule on their times or `ActivityCounts` can vacate the slot. It spares an answer the config's query.
    has_answer_rules = models.BooleanField(default=False)
    joined = models.DateTimeField(auto_now_add=True)
    last_active = models.DateTimeField()

    class Meta:
        ordering = ["number"]
        constraints = [
            models.UniqueConstraint(fields=["study", "number"], name="unique_annotator_number"),
            models.UniqueConstraint(
                fields=["slot"],
                condition=models.Q(state__in=["working", "finished"], pilot=False, vacated=False),
                name="unique_slot_holder",
            ),
            models.UniqueConstraint(
                fields=["study", "prolific_pid", "prolific_session"],
                condition=~models.Q(prolific_pid=""),
                name="unique_annotator_prolific_ids",
            ),
        ]

    @property
    def pseudonym(self) -> str:
        prefix = "simulated-" if self.study.simulated else "A"
        return f"{prefix}{self.number:03}"

    @property
    def path(self) -> str:
        """Resumes the study in any browser. Browsers keep a fragment out of requests, logs and referrers."""
        return f"/resume#{self.token}"


class ActivityCounts(NamedTuple):
    """Browser events that can indicate outsourced answers. The field names are also those of `Answer`."""

    copies: int = 0
    pastes: int = 0
    tab_departures: int = 0


class Answer(models.Model):
    annotator = models.ForeignKey(Annotator, models.PROTECT, related_name="answers", db_index=False)
    position = models.PositiveIntegerField()
    screen = models.ForeignKey(Screen, models.PROTECT, related_name="answers")
    values = models.JSONField()
    seconds = models.FloatField(null=True)
    # The step's `ActivityCounts`. Null where they are not counted.
    copies = models.PositiveIntegerField(null=True)
    pastes = models.PositiveIntegerField(null=True)
    tab_departures = models.PositiveIntegerField(null=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["annotator", "position"], name="unique_answer_position")]


class ProlificSync(models.Model):
    """The outcome of the latest attempt to read the study's submissions from Prolific."""

    study = models.OneToOneField(Study, models.CASCADE, related_name="+")
    synced = models.DateTimeField(null=True)  # The latest success, which `mismatches` is from.
    mismatches = models.JSONField(default=list)
    error = models.TextField(blank=True)
    retry_at = models.DateTimeField(null=True)  # After a failure, joins send no request until then.
