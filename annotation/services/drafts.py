"""Create, update, copy and delete studies, and compute a draft's explanations."""

import secrets
from collections.abc import Iterator
from itertools import batched

from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from annotation.config import DatasetShape, StudyConfig
from annotation.design.assignment import compute_trial_counts
from annotation.design.item_selection import select_items
from annotation.design.limits import MAX_STIMULI
from annotation.models import Answer, Condition, Item, Study
from annotation.services.question_checks import validate_questions
from corpus.exceptions import BadInput
from corpus.io.validation import validate_model
from corpus.models import Dataset
from jobs.models import Job
from jobs.queue import submit_job
from verbalizers.base import get_language_options
from verbalizers.models import ExplanationSet
from verbalizers.services import (
    build_work_units,
    estimate_cost,
    get_or_create_set,
    get_set_verbalizer,
)
from verbalizers.services.sets import get_imported_sets

DELETE_BATCH_SIZE = 500  # Rows per transaction.


def create_study(config: StudyConfig, owner: User | None = None) -> Study:
    """Sample the items and store a draft. Its explanations are computed separately, by `compute_explanations`."""
    datasets = [Dataset.get_by_name(dataset_config.name) for dataset_config in config.datasets]
    try:
        conditions, items = _sample_draft(config, datasets)
        with transaction.atomic():
            _lock_ready_datasets(datasets)
            return _save_draft(config, owner, conditions, items)
    except Exception:
        with transaction.atomic():  # Sampling fails in many ways if a dataset's instances are deleted meanwhile.
            _lock_ready_datasets(datasets)
        raise


def _lock_ready_datasets(datasets: list[Dataset]) -> None:
    for dataset in sorted(datasets, key=lambda dataset: dataset.pk):
        if not Dataset.objects.select_for_update().filter(pk=dataset.pk, state=Dataset.State.READY).exists():
            message = f"The dataset {dataset.name!r} was replaced or deleted while the study was created. Try again."
            raise BadInput(message, code="dataset_replaced", name=dataset.name)


def _sample_draft(config: StudyConfig, datasets: list[Dataset]) -> tuple[list[Condition], list[Item]]:
    conditions: list[Condition] = []
    items: list[Item] = []
    shapes = []
    for dataset_config, dataset in zip(config.datasets, datasets, strict=True):
        config.task_type.validate_dataset(dataset_config.name, dataset.meta)
        for condition in dataset_config.conditions:
            options = condition.options
            if condition.method not in get_imported_sets(dataset):
                options = get_language_options(condition.method, config.language) | options
            explanation_set = get_or_create_set(dataset, condition.method, options, condition.scores)
            conditions.append(Condition(dataset=dataset, name=condition.name, explanations=explanation_set))
        explanation_sets = [condition.explanations for condition in conditions if condition.dataset == dataset]
        dataset_items = select_items(
            dataset, dataset_config, config.seed, items, config.get_required_fields(dataset_config), explanation_sets
        )
        items += dataset_items
        shapes.append(config.get_shape(dataset_config, sum(item.role == Item.Role.TRIAL for item in dataset_items)))
    validate_design(config, shapes)
    validate_questions(config, conditions, items)
    return conditions, items


def validate_design(config: StudyConfig, shapes: list[DatasetShape]) -> None:
    stimulus_count = sum(shape.stimulus_count for shape in shapes)
    if stimulus_count > MAX_STIMULI:
        raise BadInput(
            f"Items times conditions is {stimulus_count:,}, and the limit is {MAX_STIMULI:,}. "
            "Set or lower `sample.size`.",
            code="too_many_stimuli",
            count=stimulus_count,
            limit=MAX_STIMULI,
        )
    trial_counts = compute_trial_counts(config.design, shapes, config.annotators_per_item, config.max_assigned_trials)
    if config.retest == "same":
        item_count = sum(shape.item_count for shape in shapes)
        if config.pretest > item_count:
            message = f"`pretest` takes {config.pretest} trials, but the study has only {item_count} items."
            raise BadInput(message, code="pretest_too_long", pretest=config.pretest, trial_count=item_count)
    elif config.pretest >= min(trial_counts):
        raise BadInput(
            f"`pretest` takes {config.pretest} trials, but some annotators have only {min(trial_counts)} in all.",
            code="pretest_too_long",
            pretest=config.pretest,
            trial_count=min(trial_counts),
        )


def require_unused_name(name: str, draft: Study | None = None) -> None:
    """`draft` may keep its own name."""
    if Study.objects.filter(name=name).first() not in (None, draft):
        raise BadInput(
            f"There is already a study named {name!r}. Choose another name.", code="duplicate_study_name", name=name
        )


def require_draft(study: Study) -> None:
    if study.state != Study.State.DRAFT:
        raise BadInput(
            f"{study.name!r} is frozen, since annotators may have seen it. Copy it to a new draft.",
            code="study_frozen",
            name=study.name,
        )


def require_current_revision(study: Study, config: StudyConfig, revision: str | None) -> None:
    """Reject `config` if it was edited from a `revision` that a later save has replaced. None skips the check."""
    stored, submitted = study.config.model_dump(), config.model_dump()
    changed_keys = [key for key in stored if stored[key] != submitted[key]]
    if revision not in (None, study.revision) and changed_keys:
        raise BadInput(
            f"{study.name!r} was saved elsewhere while you were editing it, so your version is not saved. "
            f"These settings differ: {', '.join(changed_keys)}.",
            code="stale_revision",
            keys=changed_keys,
        )


def _save_draft(config: StudyConfig, owner: User | None, conditions: list[Condition], items: list[Item]) -> Study:
    """Insert `conditions` and `items` as new rows, even if they were loaded from another study."""
    try:
        with transaction.atomic():
            study = Study.objects.create(name=config.name, source=config.model_dump(), owner=owner)
            rows: list[Condition | Item] = [*conditions, *items]
            for row in rows:
                row.pk, row.study = None, study
            Condition.objects.bulk_create(conditions)
            Item.objects.bulk_create(items)
    except IntegrityError:
        require_unused_name(config.name)
        raise
    return study


def update_draft(study: Study, config: StudyConfig, revision: str | None = None) -> Study:
    """The draft keeps its id and its sharing. Its items are resampled only if what sampling depends on has changed."""
    resampled = None  # A temporary study that holds the new items and conditions.
    if _get_sampling_inputs(config) == _get_sampling_inputs(study.config):
        conditions = list(study.conditions.select_related("dataset", "explanations"))
        for condition in conditions:
            config.task_type.validate_dataset(condition.dataset.name, condition.dataset.meta)
        shapes = zip(config.datasets, study.get_dataset_shapes(), strict=True)
        validate_design(config, [config.get_shape(dataset, shape.item_count) for dataset, shape in shapes])
        validate_questions(config, conditions, study.shown_items)
    else:
        resampled = create_study(config.model_copy(update={"name": f"{config.name[:80]} {secrets.token_hex(8)}"}))
    try:
        with transaction.atomic():
            study = Study.objects.select_for_update().get(pk=study.pk)
            require_draft(study)
            require_current_revision(study, config, revision)
            if resampled:
                study.items.all().delete()
                study.conditions.all().delete()
                resampled.items.update(study=study)
                resampled.conditions.update(study=study)
                study.job = None
            study.name, study.source = config.name, config.model_dump()
            study.save()
    finally:
        if resampled:
            resampled.delete()
    return study


def _get_sampling_inputs(config: StudyConfig) -> tuple[object, ...]:
    return (
        config.datasets,
        config.seed,
        config.language,
        [config.get_required_fields(dataset) for dataset in config.datasets],
    )


def _get_required_instance_ids(study: Study) -> dict[ExplanationSet, list[int]]:
    """For each explanation set of the study, the ids of the instances that it must explain."""
    explanation_sets = {condition.explanations for condition in study.conditions.select_related("explanations")}
    instance_ids = study.explained_items.values_list("instance", flat=True)
    return {
        explanation_set: list(instance_ids.filter(dataset=explanation_set.dataset_id))
        for explanation_set in sorted(explanation_sets, key=_get_compute_order)
    }


def _get_compute_order(explanation_set: ExplanationSet) -> tuple[bool, int]:
    """Sets that need a server come last, because their failure ends the job."""
    return not get_set_verbalizer(explanation_set).self_contained(), explanation_set.pk


def estimate_llm_costs(study: Study) -> list[str]:
    """One sentence for each explanation set for which `compute_explanations` would send requests."""
    estimates = (estimate_cost(*requirement) for requirement in _get_required_instance_ids(study).items())
    return [estimate for estimate in estimates if estimate]


def find_running_job(study: Study) -> Job | None:
    """The job that is computing the study's explanations, if any."""
    return Job.objects.filter(pk=study.job.pk, state=Job.State.RUNNING).first() if study.job else None


def compute_explanations(study: Study) -> Job:
    """Submit a job for a draft's missing explanations, or return the job that is already running."""
    require_draft(study)
    if study.job is None or not find_running_job(study):
        work_units = []
        model_names = set()
        for explanation_set, instance_ids in _get_required_instance_ids(study).items():
            work_units += build_work_units(explanation_set, instance_ids)
            if model_name := explanation_set.options.get("model"):
                model_names.add(str(model_name))
        title = f"Computing explanations for {study.name}"
        if model_names:
            title += f" with {', '.join(sorted(model_names))}"
        study.job = submit_job(title, work_units, owner=study.owner)
        study.save(update_fields=["job"])
    return study.job


def copy_study(study: Study, name: str, owner: User | None = None) -> Study:
    """Create a draft with the same config, items and explanations."""
    config = validate_model(StudyConfig, study.source | {"name": name}, "The copy")
    return _save_draft(config, owner, list(study.conditions.all()), list(study.items.all()))


def has_human_annotators(study: Study) -> bool:
    return not study.simulated and study.annotators.exists()


def delete_study(study: Study) -> None:
    """Delete a study that no person has joined or been given a workbook for.

    It first reverts to a draft, so that its screens can be deleted in short transactions and an interruption leaves
    it consistent.
    """
    with transaction.atomic():
        # The update locks the row, so a concurrent join has either committed or will find a draft.
        Study.objects.filter(pk=study.pk).update(state=Study.State.DRAFT, digest="", freeze_token="")
        if has_human_annotators(study):
            raise BadInput(
                f"People have joined {study.name!r} or hold its workbooks, so it cannot be deleted. Close it instead.",
                code="study_has_annotators",
                name=study.name,
            )
        Answer.objects.filter(annotator__study=study).delete()
        study.annotators.all().delete()
    for batch in iter_frozen_batches(study):
        batch.delete()
    study.delete()


def iter_frozen_batches(study: Study) -> Iterator[QuerySet]:
    """Yield the study's slots and screens in batches that are small enough to delete in one transaction."""
    for rows in (study.slots.all(), study.screens.all()):
        for ids in batched(list(rows.values_list("pk", flat=True)), DELETE_BATCH_SIZE, strict=False):
            yield rows.model.objects.filter(pk__in=ids).only("pk")
