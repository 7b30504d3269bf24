"""Load, search, update and delete stored datasets. Pages, API calls, commands and job handlers all call these."""

import secrets
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.core.files.uploadedfile import UploadedFile
from django.db import IntegrityError, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from corpus import storage, uploads
from corpus.attribution.options import DEFAULT_EXPLAIN_OPTIONS, ExplainOptions
from corpus.attribution.pipeline import explain_file, validate_explain_options
from corpus.exceptions import BadInput
from corpus.instances import Meta
from corpus.metadata import parse_meta, read_meta, read_meta_file, serialize_meta, write_meta
from corpus.models import Dataset, StoredInstance
from corpus.readers.dataset_reader import open_dataset, open_records
from corpus.search import build_search_filter
from jobs.models import Job
from jobs.queue import ProgressCallback, build_work_unit, ignore_progress, submit_job

if TYPE_CHECKING:
    from django.contrib.auth.models import User

MAX_DATASET_NAME_LENGTH = 100
LOAD_TIMEOUT = timedelta(hours=6)  # After this, the process of an unfinished load is presumed dead.

# Raises BadInput for an invalid `Meta.wording`. Callers pass it in, because the templates belong to `verbalizers`.
type WordingValidator = Callable[[dict[str, list[str]]], None]


def validate_dataset_name(name: str, replace: bool = False) -> str:
    """Return the stripped name. Unless `replace` is set, no ready dataset may have it."""
    name = name.strip()
    if not 0 < len(name) <= MAX_DATASET_NAME_LENGTH or not name.isprintable():
        raise BadInput(
            f"A dataset's name must be one line of 1 to {MAX_DATASET_NAME_LENGTH} characters.",
            code="invalid_dataset_name",
            limit=MAX_DATASET_NAME_LENGTH,
        )
    if not replace and Dataset.objects.filter(name=name, state=Dataset.State.READY).exists():
        raise BadInput(
            f"There is already a dataset named {name!r}. Choose another name, or the replace option.",
            code="dataset_exists",
            name=name,
        )
    return name


def load_dataset(
    path: Path | str,
    name: str,
    *,
    replace: bool = False,
    meta: Meta | None = None,
    model: str | None = None,
    explain_options: ExplainOptions = DEFAULT_EXPLAIN_OPTIONS,
    ticket: str = "",
    progress: ProgressCallback = ignore_progress,
) -> Dataset:
    """Store a file's instances or, with `model`, explain its plain texts and store the result.

    The instances are written in short transactions, and the dataset stays hidden until all of them are stored.
    """
    name = validate_dataset_name(name, replace)
    if model:
        explained = explain_file(Path(path), model, meta=meta, options=explain_options, progress=progress)
        reader = open_records(explained.records, explained.meta, Path(path).name)
    else:
        reader = open_dataset(path, meta)
    delete_abandoned_datasets()
    dataset = Dataset.objects.create(name=name, ticket=ticket)
    try:
        storage.write_instances(dataset, reader, ignore_progress if model else progress)
        replaced_datasets = _publish_dataset(dataset, reader.meta, replace)
    except BaseException:
        retire_dataset(dataset)
        raise
    for replaced in replaced_datasets:
        retire_dataset(replaced)
    return dataset


def delete_abandoned_datasets() -> None:
    """Finish what a killed process left: unfinished loads, and retired datasets that no study uses."""
    is_unfinished = Q(state=Dataset.State.LOADING, created__lt=timezone.now() - LOAD_TIMEOUT)
    for dataset in Dataset.objects.filter(is_unfinished | Q(state=Dataset.State.RETIRED)):
        retire_dataset(dataset)


def _publish_dataset(dataset: Dataset, meta: Meta, replace: bool) -> list[Dataset]:
    """Mark `dataset` as ready, and return the datasets that it replaces."""
    try:
        with transaction.atomic():
            validate_dataset_name(dataset.name, replace)
            same_name = Dataset.objects.filter(name=dataset.name, state=Dataset.State.READY)
            replaced_datasets = list(same_name) if replace else []
            same_name.filter(pk__in=[replaced.pk for replaced in replaced_datasets]).update(state=Dataset.State.RETIRED)
            dataset.state = Dataset.State.READY
            dataset.description = meta.to_dict()
            dataset.save(force_update=True)
    except IntegrityError:
        raise BadInput(
            f"Another dataset named {dataset.name!r} was loaded at the same time.",
            code="dataset_exists",
            name=dataset.name,
        ) from None
    return replaced_datasets


def load_dataset_once(
    path: Path,
    name: str,
    ticket: str,
    *,
    replace: bool,
    meta: Meta | None,
    model: str | None,
    explain_options: ExplainOptions = DEFAULT_EXPLAIN_OPTIONS,
    progress: ProgressCallback,
) -> Dataset:
    """An idempotent `load_dataset`: an interrupted attempt with this `ticket` is discarded, a finished one reused."""
    previous_attempts = Dataset.objects.filter(ticket=ticket)
    for incomplete in previous_attempts.filter(state=Dataset.State.LOADING):
        retire_dataset(incomplete)
    if dataset := previous_attempts.filter(state=Dataset.State.READY).first():
        return dataset
    uploads.require_upload(path)
    return load_dataset(
        path,
        name,
        replace=replace,
        meta=meta,
        model=model,
        explain_options=explain_options,
        ticket=ticket,
        progress=progress,
    )


def submit_load_job(
    path: Path | str,
    name: str,
    *,
    replace: bool = False,
    meta: Meta | None = None,
    model: str | None = None,
    explain_options: ExplainOptions = DEFAULT_EXPLAIN_OPTIONS,
    remove: bool = False,
    owner: User | None = None,
) -> Job:
    """Run `load_dataset` as a job with the result {"dataset": pk}. With `remove`, the file is deleted on success."""
    name = validate_dataset_name(name, replace)
    validate_explain_options(model, explain_options)
    work_unit = build_work_unit(
        "dataset.load",
        size=1,
        path=str(Path(path).resolve()),
        name=name,
        ticket=secrets.token_hex(16),
        replace=replace,
        meta=None if meta is None else serialize_meta(meta),
        model=model or None,
        methods=list(explain_options.methods),
        counterfactuals=explain_options.counterfactuals,
        remove=remove,
    )
    title = f"Explaining {name} with {model}" if model else f"Loading {name}"
    return submit_job(title, [work_unit], owner=owner)


def store_dataset_upload(
    file: UploadedFile, meta_file: UploadedFile | None = None, *, validate_wording: WordingValidator
) -> Path:
    """Store an uploaded dataset file, with the validated content of `meta_file` as its meta file."""
    meta = None
    if meta_file:
        with uploads.save_temporarily(meta_file) as meta_path:
            meta = read_meta_file(meta_path)
        validate_wording(meta.wording)
    path = uploads.store_upload(file)
    if meta:
        write_meta(path, meta)
    return path


def update_meta_file(path: Path, changes: dict[str, Any], vocabulary: UploadedFile | None = None) -> None:
    """Override keys of the meta file of the upload at `path`. `vocabulary` is stored and set as its `tokenizer`."""
    if vocabulary:
        directory = path.with_name(f"{path.name}.tokenizer")
        directory.mkdir(exist_ok=True)
        vocabulary_path = uploads.save_upload(vocabulary, directory)
        changes = changes | {"tokenizer": f"{directory.name}/{vocabulary_path.name}"}
    write_meta(path, parse_meta(serialize_meta(read_meta(path)) | changes, "The description"))


def search_instances(
    dataset: Dataset, q: str = "", prediction: str = "", label: str = "", model: str = ""
) -> QuerySet[StoredInstance]:
    """`q` is words of the text in any order, or an id. `model` is "right" or "wrong". Empty filters are ignored."""
    instances = dataset.instances.order_by("position")
    if q.strip():
        instances = instances.filter(build_search_filter("text", q) | Q(key=q))
    if prediction:
        instances = instances.filter(prediction=prediction)
    if label:
        instances = instances.filter(label=label)
    if model:
        is_correct = Q(label=F("prediction"))
        instances = instances.filter(is_correct if model == "right" else ~is_correct, label__isnull=False)
    return instances


def apply_meta_changes(dataset: Dataset, changes: dict[str, Any], *, validate_wording: WordingValidator) -> None:
    """`changes` has keys of the meta file. Omitted keys keep their values."""
    meta = parse_meta(serialize_meta(dataset.meta) | changes, "The settings")
    validate_wording(meta.wording)
    update_meta(dataset, meta)


def update_meta(dataset: Dataset, meta: Meta) -> None:
    """Classes can be reordered and added, but one that an instance has cannot be removed or renamed."""
    meta = parse_meta(serialize_meta(meta), f"The description of {dataset.name}")
    if removed_classes := set(dataset.meta.classes) - set(meta.classes):
        class_pairs = dataset.instances.values_list("prediction", "label").distinct()
        used_classes = {name for pair in class_pairs for name in pair}
        if required_classes := sorted(removed_classes & used_classes):
            message = (
                f"The classes must include {', '.join(required_classes)}, which the instances of {dataset.name} have."
            )
            if all(name.isdecimal() for name in required_classes):
                message += " To give numbered classes names, load the file again and list the names from class 0 on."
            raise BadInput(message, code="class_in_use", classes=required_classes)
    dataset.description = meta.to_dict()
    dataset.save(update_fields=["description"])


def retire_dataset(dataset: Dataset) -> None:
    """Release the dataset's name, and delete the dataset unless a study uses it."""
    Dataset.objects.filter(pk=dataset.pk).update(state=Dataset.State.RETIRED)
    dataset.state = Dataset.State.RETIRED
    storage.delete_unless_referenced(dataset)


def submit_delete_job(dataset: Dataset, owner: User) -> Job:
    work_unit = build_work_unit("dataset.delete", dataset_id=dataset.pk)
    return submit_job(f"Deleting {dataset.name}", [work_unit], owner=owner)
