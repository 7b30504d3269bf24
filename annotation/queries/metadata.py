"""Query the metadata that a report gives about its study's design."""

from annotation.config_sections.hypotheses import resolve_hypotheses
from annotation.models import Condition, Item, Screen, Study
from annotation.queries.changes import list_changes_after_opening
from annotation.study_metadata import ConditionMetadata, DatasetMetadata, StudyMetadata
from corpus.models import Dataset


def get_study_metadata(study: Study, pilot: bool = False) -> StudyMetadata:
    config = study.config
    all_conditions = list(study.conditions.select_related("dataset", "explanations"))
    datasets = []
    for dataset_config, shape in zip(config.datasets, study.get_dataset_shapes(), strict=True):
        conditions = [condition for condition in all_conditions if condition.dataset.name == dataset_config.name]
        datasets.append(
            DatasetMetadata(
                name=dataset_config.name,
                item_count=shape.item_count,
                classes=_get_offered_classes(study, conditions[0].dataset),
                conditions=[_get_condition_metadata(condition) for condition in conditions],
            )
        )
    return StudyMetadata(
        name=config.name,
        design=config.design,
        annotators_per_item=config.annotators_per_item,
        seed=config.seed,
        attention_checks=config.attention_checks,
        exclude=config.exclude,
        digest=study.digest,
        simulated=study.simulated,
        simulated_by=study.simulated_by,
        slot_count=study.slots.count(),
        replaced_item_count=study.items.filter(role=Item.Role.REPLACED).count(),
        datasets=datasets,
        task=config.task_type.name,
        questions={question.name: question.text for question in config.questions.during},
        hypotheses=resolve_hypotheses(config),
        changes=[] if pilot else list_changes_after_opening(study),
        pilot=pilot,
    )


def _get_condition_metadata(condition: Condition) -> ConditionMetadata:
    options = dict(sorted(condition.explanations.options.items()))  # PostgreSQL's jsonb does not preserve key order.
    return ConditionMetadata(
        name=condition.name,
        method=condition.explanations.method,
        options=options,
        scores=condition.explanations.score_set_name or None,
    )


def _get_offered_classes(study: Study, dataset: Dataset) -> list[str]:
    """Return the choices of the frozen screens, since the dataset's classes can change after a study opens."""
    if not study.config.task_type.analysis.response_columns or not study.digest:
        return list(dataset.meta.classes)
    screens = study.screens.filter(role=Screen.Role.TRIAL, item__dataset=dataset).order_by("pk")
    question_lists = [
        *screens.exclude(item__instance__extra__has_key="choices").values_list("questions", flat=True)[:1],
        *screens.filter(item__instance__extra__has_key="choices").values_list("questions", flat=True),
    ]
    return list(dict.fromkeys(choice["value"] for questions in question_lists for choice in questions[0]["choices"]))
