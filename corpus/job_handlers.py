"""The job handlers for datasets. Their registered names and argument names are stored in the database."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from corpus import services
from corpus.attribution.options import ExplainOptions
from corpus.metadata import parse_meta
from corpus.models import Dataset
from jobs.queue import ProgressCallback
from jobs.registry import register_handler


@register_handler("dataset.load")
def run_load_job(
    progress: ProgressCallback,
    path: str,
    name: str,
    replace: bool,
    meta: dict[str, Any] | None,
    model: str | None,
    remove: bool,
    ticket: str,
    methods: Sequence[str] = (),
    counterfactuals: bool = False,
) -> dict[str, int]:
    parsed_meta = None if meta is None else parse_meta(meta, name)
    dataset = services.load_dataset_once(
        Path(path),
        name,
        ticket,
        replace=replace,
        meta=parsed_meta,
        model=model,
        explain_options=ExplainOptions(methods, counterfactuals),
        progress=progress,
    )
    if remove:
        Path(path).unlink(missing_ok=True)
    return {"dataset": dataset.pk}


@register_handler("dataset.delete")
def run_delete_job(progress: ProgressCallback, dataset_id: int) -> dict[str, list[str]]:
    if dataset := Dataset.objects.filter(pk=dataset_id).first():  # An earlier attempt may have deleted it.
        services.retire_dataset(dataset)
    return {"notes": ["The dataset is deleted. Studies that use it keep their items and answers."]}
