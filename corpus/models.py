"""Stored datasets. Their instances are immutable: loading under an existing name creates a new dataset."""

from typing import Self

import numpy as np
from django.db import models

from corpus.exceptions import BadInput
from corpus.instances import Instance, require_score_set
from corpus.instances import Meta as DatasetMeta  # Avoids a clash with Django's inner `Meta` classes.


class Dataset(models.Model):
    class State(models.TextChoices):
        LOADING = "loading"
        READY = "ready"
        RETIRED = "retired"  # Replaced or deleted, but kept for the studies that use it.

    name = models.CharField(max_length=100)
    state = models.CharField(max_length=10, choices=State, default=State.LOADING)
    description = models.JSONField(default=dict)  # The fields of `Meta`.
    size = models.PositiveIntegerField(default=0)
    score_sets = models.JSONField(default=list)  # The names of its attribution sets, if any. The first is the default.
    has_scores = models.BooleanField(default=True)
    ticket = models.CharField(max_length=32, blank=True)  # The idempotency key of the job that loads it.
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=models.Q(state="ready"), name="one_dataset_a_name")
        ]

    @classmethod
    def get_by_name(cls, name: str) -> Self:
        ready_datasets = cls.objects.filter(state=cls.State.READY)
        if dataset := ready_datasets.filter(name=name).first():
            return dataset
        names = ", ".join(ready_datasets.order_by("name").values_list("name", flat=True))
        hint = f"There are: {names}." if names else "Load it first."
        raise BadInput(f"There is no dataset named {name!r}. {hint}", code="dataset_not_found", name=name)

    def get_score_set_index(self, name: str | None) -> int:
        """None selects the default attribution set, whose index is 0."""
        return self.score_sets.index(require_score_set(name, self.score_sets)) if name else 0

    @property
    def meta(self) -> DatasetMeta:
        return DatasetMeta(**self.description | {"classes": tuple(self.description["classes"])})


class StoredInstance(models.Model):
    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="instances", db_index=False)
    position = models.PositiveIntegerField()  # The zero-based index in the file.
    key = models.TextField()  # The `id` in the file.
    text = models.TextField()
    spans = models.BinaryField()
    scores = models.BinaryField()  # The default attribution set. Empty if the dataset has no scores.
    further_scores = models.BinaryField(null=True)  # The other sets of `Dataset.score_sets`, concatenated.
    length = models.PositiveIntegerField()  # In words.
    prediction = models.TextField()
    label = models.TextField(null=True)  # noqa: DJ001
    second = models.PositiveIntegerField(null=True)
    extra = models.JSONField(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["dataset", "position"], name="one_instance_a_position"),
            models.UniqueConstraint(fields=["dataset", "key"], name="one_instance_a_key"),
        ]

    @property
    def instance(self) -> Instance:
        return self.build_instance(0)

    def build_instance(self, score_set_index: int) -> Instance:
        spans = np.frombuffer(self.spans, "<i4").reshape(-1, 2)
        if score_set_index:
            scores = np.frombuffer(self.further_scores or b"", "<f8").reshape(-1, len(spans))[score_set_index - 1]
        else:
            scores = np.frombuffer(self.scores, "<f8") if self.scores else np.zeros(len(spans))
        return Instance(
            self.key,
            self.text,
            spans,
            scores,
            self.prediction,
            self.label,
            self.second,
            self.extra,
            has_scores=bool(self.scores),
        )
