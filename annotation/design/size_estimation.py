"""Estimate the number of annotators and the working time that a design needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from django.db.models import QuerySet

from annotation.config import DatasetConfig, DatasetShape, StudyConfig
from annotation.design.assignment import WITHIN_SUBJECTS_DESIGNS, compute_trial_counts, restrict_to_condition
from annotation.design.duration_estimation import LENGTH_SAMPLE_SIZE, DurationModel
from annotation.design.item_pools import ItemPools
from annotation.design.item_selection import build_missing_fields_error, find_incomplete_ids
from annotation.design.limits import MIN_ANNOTATORS
from annotation.design.sampling import Candidate
from annotation.models import Item, Study
from corpus.exceptions import BadInput
from corpus.models import Dataset, StoredInstance
from verbalizers.services import find_missing_ids
from verbalizers.services.sets import get_imported_sets


@dataclass(frozen=True)
class StudySize:
    """The field names are the keys of the HTTP API's response."""

    items: int
    annotators: int
    fewest_trials: int
    most_trials: int
    minutes: int  # For an annotator with `most_trials`.
    hours: float  # Summed over all annotators.
    exact: bool  # False if the number of items is known only after sampling.
    untestable: str  # A warning if a condition has too few annotators for a significance test, else empty.


def estimate_config_shapes(config: StudyConfig) -> tuple[list[DatasetShape], DurationModel]:
    shapes, mean_word_counts = zip(
        *(_estimate_dataset_shape(config, dataset) for dataset in config.datasets), strict=True
    )
    return list(shapes), DurationModel.from_config(config, shapes, mean_word_counts)


def estimate_config_size(config: StudyConfig) -> StudySize:
    is_exact = all(dataset.sample.size for dataset in config.datasets)
    return _compute_size(config, *estimate_config_shapes(config), is_exact)


def estimate_study_size(study: Study) -> StudySize:
    return _compute_size(study.config, study.get_dataset_shapes(), DurationModel.from_study(study), is_exact=True)


def _estimate_dataset_shape(config: StudyConfig, dataset_config: DatasetConfig) -> tuple[DatasetShape, float]:
    """Return the shape and the mean word count, estimated from evenly spaced instances."""
    dataset, sample = Dataset.get_by_name(dataset_config.name), dataset_config.sample
    available_count = dataset.size - dataset_config.example_count
    if available_count < (sample.size or 1):
        raise BadInput(
            f"{dataset.name} has only {dataset.size:,} instances.",
            code="dataset_too_small",
            dataset=dataset.name,
            count=dataset.size,
        )
    pool_count, instances = _sample_trial_pool(dataset, dataset_config)
    word_counts = _list_usable_word_counts(config, dataset_config, dataset, instances)
    eligible_word_counts = [count for count in word_counts if sample.max_words is None or count <= sample.max_words]
    if not eligible_word_counts:
        raise BadInput(
            f"{dataset.name} seems to have no text of {sample.max_words} words or fewer.",
            code="no_text_within_max_words",
            dataset=dataset.name,
            max_words=sample.max_words,
        )
    eligible_count = round(pool_count * len(eligible_word_counts) / instances.count())
    if not sample.ids:
        eligible_count = max(1, eligible_count - _count_examples_from_pool(dataset_config))
    if pool_count <= LENGTH_SAMPLE_SIZE and eligible_count < (sample.size or 1):
        message = f"Only {eligible_count:,} instances of {dataset.name} can be trials of this study."
        raise BadInput(message, code="dataset_too_small", dataset=dataset.name, count=eligible_count)
    item_count = sample.size or eligible_count
    return config.get_shape(dataset_config, item_count), fmean(eligible_word_counts)


def _sample_trial_pool(dataset: Dataset, config: DatasetConfig) -> tuple[int, QuerySet[StoredInstance]]:
    """Return the number of instances that `ids`, `where` and `balance` allow, and evenly spaced ones of them."""
    if not config.sample.is_chosen:
        positions = range(0, dataset.size, max(1, dataset.size // LENGTH_SAMPLE_SIZE))
        return dataset.size, dataset.instances.filter(position__in=positions)
    rows = dataset.instances.order_by("position").values_list("pk", "prediction", "label")
    pool = ItemPools(dataset, config).filter_candidates((Candidate(*row) for row in rows), Item.Role.TRIAL)
    if not pool:
        message = f"No instance of {dataset.name} has the values that `where` and `balance` require."
        raise BadInput(message, code="no_matching_instances", role=Item.Role.TRIAL)
    step = max(1, len(pool) // LENGTH_SAMPLE_SIZE)
    return len(pool), dataset.instances.filter(pk__in=[candidate.id for candidate in pool[::step]])


def _count_examples_from_pool(config: DatasetConfig) -> int:
    """Examples that have their own `ids` or `where` are assumed to lie outside the sample's `where`."""
    if not config.sample.where:
        return config.example_count
    return sum(section.count for section in (config.practice, config.teaching) if not (section.ids or section.where))


def _list_usable_word_counts(
    config: StudyConfig, dataset_config: DatasetConfig, dataset: Dataset, instances: QuerySet[StoredInstance]
) -> list[int]:
    """The lengths of those `instances` that have the task's required fields and every imported explanation."""
    word_counts = dict(instances.values_list("pk", "length"))
    required_fields = config.get_required_fields(dataset_config)
    excluded_ids = find_incomplete_ids(instances, required_fields)
    if len(excluded_ids) == len(word_counts):
        raise build_missing_fields_error(dataset, required_fields)
    imported_sets = get_imported_sets(dataset)
    for condition in dataset_config.conditions:
        if condition.method in imported_sets:
            excluded_ids.update(find_missing_ids(imported_sets[condition.method], list(word_counts)))
    if len(excluded_ids) == len(word_counts):
        message = f"{dataset.name} seems to have no suitable instance that all of the study's imported sets cover."
        raise BadInput(message, code="no_imported_instances", dataset=dataset.name)
    return [count for pk, count in word_counts.items() if pk not in excluded_ids]


def _compute_size(
    config: StudyConfig, shapes: Sequence[DatasetShape], duration_model: DurationModel, is_exact: bool
) -> StudySize:
    assigned_counts = compute_trial_counts(
        config.design, shapes, config.annotators_per_item, config.max_assigned_trials
    )
    trial_counts = [count * config.showing_count for count in assigned_counts]
    return StudySize(
        items=sum(shape.item_count for shape in shapes),
        annotators=len(trial_counts),
        fewest_trials=min(trial_counts),
        most_trials=max(trial_counts),
        minutes=round(duration_model.estimate_minutes(max(trial_counts))),
        hours=duration_model.estimate_total_hours(trial_counts),
        exact=is_exact,
        untestable=_get_annotator_count_warning(config, shapes, len(trial_counts)),
    )


def _get_annotator_count_warning(config: StudyConfig, shapes: Sequence[DatasetShape], annotator_count: int) -> str:
    """Use an upper bound on each condition's annotators, because running the assignment would be too slow."""
    if config.annotators_per_item >= MIN_ANNOTATORS:
        return ""

    def count_max_annotators(shape: DatasetShape, condition: str) -> int:
        arm_size = annotator_count
        if config.design not in WITHIN_SUBJECTS_DESIGNS:
            arm = restrict_to_condition(shapes, condition)
            arm_size = len(
                compute_trial_counts(config.design, arm, config.annotators_per_item, config.max_assigned_trials)
            )
        return min(arm_size, shape.item_count * config.annotators_per_item)

    compared_shapes = [
        shape for shape in shapes if len(shape.conditions) > 1 or config.task_type.analysis.compares_pairs
    ]
    counts = [count_max_annotators(shape, condition) for shape in compared_shapes for condition in shape.conditions]
    if not counts or min(counts) >= MIN_ANNOTATORS:
        return ""
    return (
        f"A test needs {MIN_ANNOTATORS} annotators in each condition, and this design gives a condition only "
        f"{min(counts)}. To compare it with the others, the study needs more annotators per item."
    )
