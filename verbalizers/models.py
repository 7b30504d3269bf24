"""Stored explanations and audits."""

import json
from dataclasses import fields
from pathlib import Path
from shutil import rmtree
from typing import Any, Self

import orjson
from django.conf import settings
from django.db import models
from django.dispatch import receiver

from corpus.models import Dataset, StoredInstance
from verbalizers.base import Explanation

IMPORTED_METHOD = "imported"
FOREST_FILE_NAME = "forest-2.npz"  # Increment the number when word segmentation changes, so that caches are refitted.


class NumericJSONField(models.JSONField):
    """A `JSONField` that uses orjson, which is much faster for floats. Migrations see a plain `JSONField`."""

    class Encoder(json.JSONEncoder):
        def encode(self, value: Any) -> str:
            return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()

    class Decoder(json.JSONDecoder):
        def decode(self, text: str, *_: Any) -> Any:
            return orjson.loads(text)

    def __init__(self, *, null: bool) -> None:
        super().__init__(null=null, encoder=self.Encoder, decoder=self.Decoder)

    def deconstruct(self) -> Any:
        return self.name, "django.db.models.JSONField", [], {"null": self.null}


class ExplanationSet(models.Model):
    """The explanations of one method, with one choice of options, for one dataset."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="explanation_sets")
    method = models.CharField(max_length=100)
    options = models.JSONField(default=dict)  # Includes the defaults.
    scores = models.CharField(max_length=100, blank=True, default="")  # The attribution set. Blank: the default.
    fingerprint = models.CharField(max_length=64)  # A hash of everything that the explanations depend on.
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "fingerprint"], name="one_set_a_fingerprint")]

    @property
    def is_imported(self) -> bool:
        return self.method == IMPORTED_METHOD

    @property
    def score_set_name(self) -> str:
        """The attribution set that it explains. Empty if the dataset names none, or if the method reads none."""
        if self.is_imported or self.method == "none":
            return ""
        return self.scores or next(iter(self.dataset.score_sets), "")

    @property
    def name(self) -> str:
        """The value of `method` that selects this set in a study's condition."""
        return self.options["name"] if self.is_imported else self.method


class StoredExplanation(models.Model):
    set = models.ForeignKey(ExplanationSet, models.CASCADE, related_name="explanations", db_index=False)
    instance = models.ForeignKey(StoredInstance, models.CASCADE, related_name="explanations")
    text = models.TextField(blank=True)
    quotes = models.JSONField(default=list)
    coverage = models.FloatField(null=True)
    shading = NumericJSONField(null=True)
    details = models.JSONField(default=dict)
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["set", "instance"], name="one_explanation_an_instance")]

    @classmethod
    def from_explanation(cls, explanation_set: ExplanationSet, instance_id: int, explanation: Explanation) -> Self:
        values = {field.name: getattr(explanation, field.name) for field in fields(explanation)}
        return cls(set_id=explanation_set.pk, instance_id=instance_id, **values)

    @property
    def explanation(self) -> Explanation:
        return Explanation(self.text, self.quotes, self.coverage, self.shading, self.details, self.error)


class StoredAudit(models.Model):
    """The latest audit of a dataset's explanations."""

    dataset = models.OneToOneField(Dataset, models.CASCADE, related_name="audit")
    fingerprint = models.CharField(max_length=64)  # A hash of the audit's inputs, to detect that it is stale.
    sets = models.JSONField()  # A list of `SetAudit`.
    simulation = models.JSONField()  # A list of `SimulationResult`.


def get_forest_path(dataset: Dataset) -> Path:
    """The cache file of the dataset's Themes SVM. The creation time guards against a reused primary key."""
    return settings.HOME / "trees" / f"{dataset.pk}-{dataset.created:%Y%m%d%H%M%S%f}" / FOREST_FILE_NAME


@receiver(models.signals.post_delete, sender=Dataset)
def delete_cached_forest(instance: Dataset, **_: Any) -> None:
    rmtree(get_forest_path(instance).parent, ignore_errors=True)
