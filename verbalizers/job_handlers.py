"""The job handlers of this app. Their registered names and argument names are stored in the database."""

from pathlib import Path
from typing import TypedDict

from corpus.exceptions import BadInput
from corpus.models import Dataset
from jobs.queue import ProgressCallback
from jobs.registry import register_handler
from verbalizers.services import audits, imports, sets, trees


class ImportJobResult(TypedDict):
    dataset: int
    notes: list[str]


@register_handler("explanations.compute")
def run_compute_job(progress: ProgressCallback, set_id: int, instance_ids: list[int]) -> None:
    sets.compute_explanations(progress, set_id, instance_ids)


@register_handler("explanations.import")
def run_import_job(progress: ProgressCallback, dataset_id: int, path: str, replace: bool) -> ImportJobResult:
    results = imports.import_uploaded_table(
        _require_dataset(dataset_id), Path(path), replace=replace, progress=progress
    )
    return {"dataset": dataset_id, "notes": [str(result) for result in results]}


@register_handler("explanations.audit")
def run_audit_job(progress: ProgressCallback, dataset_id: int) -> None:
    audits.audit_dataset(_require_dataset(dataset_id), progress)


@register_handler("trees.fit")
def run_fit_job(progress: ProgressCallback, dataset_id: int) -> None:
    trees.load_forest(_require_dataset(dataset_id))


def _require_dataset(dataset_id: int) -> Dataset:
    dataset = Dataset.objects.filter(pk=dataset_id).first()
    if dataset is None:
        raise BadInput("The dataset has been deleted.", code="dataset_deleted", dataset_id=dataset_id)
    return dataset
