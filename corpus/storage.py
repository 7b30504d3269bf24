"""Insert and delete a dataset's instances in short transactions, so that annotators' answers are not blocked."""

import json
from typing import Any

from django.db import connection, models, transaction

from corpus.instances import Instance
from corpus.models import Dataset, StoredInstance
from corpus.readers.dataset_reader import DatasetReader
from jobs.queue import ProgressCallback

TRANSACTION_CHARACTERS = 1_000_000
TRANSACTION_INSTANCES = 5000
DELETE_BATCH_SIZE = 900  # Below SQLite's lowest limit on query parameters.
INSTANCE_COLUMNS = (
    *("dataset_id", "position", "key", "text", "spans", "scores", "further_scores"),
    *("length", "prediction", "label", "second", "extra"),
)


def write_instances(dataset: Dataset, reader: DatasetReader, progress: ProgressCallback) -> None:
    """Insert all instances of `reader`, and update `dataset`'s size and attribution sets without saving it."""
    pending: list[Instance] = []
    for batch in reader.iter_batches():
        pending += batch
        character_count = sum(len(instance.text) for instance in pending)
        if len(pending) >= TRANSACTION_INSTANCES or character_count > TRANSACTION_CHARACTERS:
            _insert_instances(dataset, pending)
            pending = []
        progress(reader.progress_fraction)
    _insert_instances(dataset, pending)
    dataset.score_sets, dataset.has_scores = reader.score_sets, reader.has_scores


def _insert_instances(dataset: Dataset, instances: list[Instance]) -> None:
    # Raw SQL, because creating a model object for each row would take longer than the rest of the load.
    table = connection.ops.quote_name(StoredInstance._meta.db_table)
    columns = ", ".join(map(connection.ops.quote_name, INSTANCE_COLUMNS))
    placeholders = ", ".join(["%s"] * len(INSTANCE_COLUMNS))
    rows = [_build_row(dataset.pk, position, instance) for position, instance in enumerate(instances, dataset.size)]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", rows)
    dataset.size += len(rows)


def _build_row(dataset_id: int, position: int, instance: Instance) -> tuple[Any, ...]:
    """Return the values in the order of `INSTANCE_COLUMNS`."""
    return (
        dataset_id,
        position,
        instance.id,
        instance.text,
        instance.spans.tobytes(),
        instance.scores.tobytes() if instance.has_scores else b"",
        _pack_further_scores(instance),
        len(instance.scores),
        instance.prediction,
        instance.label,
        instance.second,
        json.dumps(instance.extra, default=str) if instance.extra else "{}",
    )


def _pack_further_scores(instance: Instance) -> bytes | None:
    if not instance.score_sets:
        return None
    _, *further_sets = instance.score_sets.values()
    return b"".join(scores.tobytes() for scores in further_sets)


def delete_unless_referenced(dataset: Dataset) -> None:
    """Delete `dataset` and its instances, unless a row references it through a protected foreign key."""
    referencing_querysets = [
        relation.related_model._default_manager.filter(**{relation.field.name: dataset})
        for relation in Dataset._meta.get_fields(include_hidden=True)
        if isinstance(relation, models.ManyToOneRel) and relation.on_delete is models.PROTECT
    ]
    while True:
        with transaction.atomic():
            if any(queryset.exists() for queryset in referencing_querysets):
                return
            instance_ids = list(dataset.instances.values_list("pk", flat=True)[:DELETE_BATCH_SIZE])
            if not instance_ids:
                Dataset.objects.filter(pk=dataset.pk).delete()
                return
            StoredInstance.objects.filter(pk__in=instance_ids).only("pk").delete()
