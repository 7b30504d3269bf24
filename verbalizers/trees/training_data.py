"""Read the texts that `tellwhy tree` trains an SVM on or takes its examples from."""

from pathlib import Path
from typing import NamedTuple

from corpus.attribution.pipeline import resolve_labels
from corpus.class_labels import ClassResolver
from corpus.exceptions import BadInput
from corpus.instances import PAIR_SEPARATOR
from corpus.io.column_roles import DEFAULT_OPTIONS, ReadOptions
from corpus.metadata import read_meta
from corpus.readers.dataset_reader import open_dataset
from corpus.readers.plain_texts import read_texts
from corpus.readers.sources import has_attributions, open_dataset_file


class TextRow(NamedTuple):
    text: str
    label: str | None
    prediction: str | None


class TrainingData(NamedTuple):
    target: str  # "prediction" or "label".
    texts: list[str]
    classes: list[str]  # One per text.
    skipped_count: int  # Texts without a value for `target`.


def read_text_rows(path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> list[TextRow]:
    """Read a dataset with scores, or else plain texts with optional labels."""
    meta = read_meta(path, options)
    if has_attributions(open_dataset_file(path, meta)):
        return [
            TextRow(instance.text, instance.label, instance.prediction)
            for batch in open_dataset(path, meta).iter_batches()
            for instance in batch
        ]
    records, meta = read_texts(path, meta)
    resolve_labels(records, ClassResolver(meta), path.name)
    return [
        TextRow(PAIR_SEPARATOR.join(filter(None, [record["text"], record.get("text_pair")])), record["label"], None)
        for record in records
    ]


def select_training_data(rows: list[TextRow], target: str | None) -> TrainingData:
    """Select the rows with a value for `target`. It defaults to the prediction if there is one, else to the label."""
    if target is None:
        target = "prediction" if rows[0].prediction else "label"
    usable_rows = [row for row in rows if getattr(row, target)]
    if not usable_rows:
        raise BadInput(f"None of the texts has a {target} to train on.", code="no_training_targets", target=target)
    return TrainingData(
        target=target,
        texts=[row.text for row in usable_rows],
        classes=[getattr(row, target) for row in usable_rows],
        skipped_count=len(rows) - len(usable_rows),
    )
