"""Plan a stored study or a study file: its power, what it can detect, and applying a design to it.

Functions import pandas and SciPy on demand, to keep start-up fast.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from django.contrib.auth.models import User
from django.db import transaction

from annotation.config import StudyConfig
from annotation.design.duration_estimation import DurationModel
from annotation.design.item_limits import find_item_limit
from annotation.design.limits import ItemLimit
from annotation.design.size_estimation import estimate_config_shapes
from annotation.models import Study
from annotation.services import drafts, study_jobs
from corpus.exceptions import BadInput
from corpus.io.validation import validate_model
from corpus.models import Dataset
from evaluation.models import PilotLink
from evaluation.power.design import PowerDesign
from jobs.models import Job

if TYPE_CHECKING:
    from pandas import DataFrame

    from evaluation.power.results import PowerAnalysis
    from evaluation.power.sensitivity import Sensitivity

# A suggestion is made without sampling, so it leaves room for duplicates, practice items and unequal labels.
SUGGESTED_INSTANCE_FRACTION = 0.9


class DesignSize(NamedTuple):
    items: int
    annotators_per_item: int
    trials_per_annotator: int
    datasets: Sequence[str] = ()  # Those that get `items`. Empty: the first.


def build_study_design(study: Study, dataset: str | None = None) -> PowerDesign:
    return PowerDesign.from_config(study.config, study.get_dataset_shapes(), DurationModel.from_study(study), dataset)


def load_study_pilot(study: Study) -> DataFrame | None:
    """Return people's answers to the study's pilot or, if it has none, to that of the study it was resized from."""
    from annotation.queries.answer_tables import build_answer_table  # noqa: PLC0415  # Loads pandas.

    for source in (study, _get_linked_study(study)):
        if source and not source.simulated and source.config.task.name == study.config.task.name:
            answers = build_answer_table(source, pilot=True)
            if len(answers):
                return answers
    return None


def _get_linked_study(study: Study) -> Study | None:
    link = PilotLink.objects.filter(study=study).first()
    return link.piloted_study if link else None


def compute_study_power(
    study: Study, difference: float | None = None, dataset: str | None = None, **options: Any
) -> PowerAnalysis:
    """`options` are those of `compute_design_power`. `pilot` defaults to the study's own pilot, if large enough."""
    from evaluation.power.sample_size import compute_design_power  # noqa: PLC0415  # Loads pandas.

    limits = tuple(find_item_limit(study, dataset_config) for dataset_config in study.config.datasets)
    design = build_study_design(study, dataset)._replace(item_limits=limits)
    return compute_design_power(design, difference, study_pilot=load_study_pilot(study), **options)


def estimate_study_sensitivity(study: Study) -> list[Sensitivity]:
    from evaluation.power.sensitivity import estimate_sensitivity  # noqa: PLC0415  # Loads SciPy.

    return estimate_sensitivity(build_study_design(study))


def estimate_config_sensitivity(config: StudyConfig) -> list[Sensitivity]:
    from evaluation.power.sensitivity import estimate_sensitivity  # noqa: PLC0415  # Loads SciPy.

    return estimate_sensitivity(PowerDesign.from_config(config, *estimate_config_shapes(config)))


def suggest_design_size(config: StudyConfig) -> DesignSize | None:
    """Return a cheap size for `config` by the variance formula, or None if its datasets are too small for any."""
    from evaluation.power.sensitivity import suggest_design  # noqa: PLC0415  # Loads SciPy.

    unsized_config = config.model_copy(deep=True)
    for dataset in unsized_config.datasets:
        dataset.sample.size = None
    shapes, duration_model = estimate_config_shapes(unsized_config)
    limits = []
    for dataset, shape in zip(config.datasets, shapes, strict=True):
        step = len(Dataset.get_by_name(dataset.name).meta.classes) if dataset.sample.equal_labels else 1
        limits.append(ItemLimit(int(SUGGESTED_INSTANCE_FRACTION * shape.item_count), step))
    design = PowerDesign.from_config(config, *estimate_config_shapes(config))
    suggested = suggest_design(design._replace(item_limits=tuple(limits), duration_model=duration_model))
    if suggested is None:
        return None
    names = [hypothesis.dataset or "" for hypothesis in design.hypotheses] or design.dataset_names[:1]
    item_count = suggested.shapes[design.dataset_names.index(names[0])].item_count
    trial_count = suggested.showing_count * max(suggested.count_trials())
    return DesignSize(item_count, suggested.annotators_per_item or 1, trial_count, names)


def resize_source(source: dict[str, Any], size: DesignSize) -> dict[str, Any]:
    """Return a copy of the study file's data `source`, with `size`."""
    names = size.datasets or [source["datasets"][0]["name"]]
    if unknown_names := set(names) - {dataset["name"] for dataset in source["datasets"]}:
        name = min(unknown_names)
        raise BadInput(f"The study has no dataset {name!r}.", code="unknown_dataset", dataset=name)
    datasets = [dict(dataset) for dataset in source["datasets"]]
    for dataset in datasets:
        if dataset["name"] in names:
            dataset["sample"] = dataset.get("sample", {}) | {"size": size.items}
    counts = {"annotators_per_item": size.annotators_per_item, "trials_per_annotator": size.trials_per_annotator}
    return source | counts | {"datasets": datasets}


def apply_design(study: Study, size: DesignSize, name: str | None = None) -> Study:
    """Resize a draft or, given `name`, a new copy of `study`. Its explanations are computed separately."""
    config = _build_resized_config(study, size, name)
    draft = _get_or_copy_draft(study, name, study.owner)
    try:
        return drafts.update_draft(draft, config)
    except BaseException:
        if name:
            drafts.delete_study(draft)
        raise


def submit_design_job(
    study: Study, size: DesignSize, user: User, name: str | None = None, revision: str | None = None
) -> Job:
    """As `apply_design`, in a job. `revision` is that of the draft for which `size` was computed."""
    config = _build_resized_config(study, size, name)
    with transaction.atomic():
        draft = _get_or_copy_draft(study, name, user)
        return study_jobs.submit_save_job(config, user, draft, None if name else revision)


def _build_resized_config(study: Study, size: DesignSize, name: str | None) -> StudyConfig:
    if not name:
        drafts.require_draft(study)
    source = resize_source(study.config.model_dump(), size) | {"name": name or study.name}
    return validate_model(StudyConfig, source, "The design")


def _get_or_copy_draft(study: Study, name: str | None, owner: User | None) -> Study:
    if not name:
        return study
    copy = drafts.copy_study(study, name, owner)
    has_own_pilot = study.annotators.filter(pilot=True).exists()
    if piloted_study := study if has_own_pilot else _get_linked_study(study):
        PilotLink.objects.create(study=copy, piloted_study=piloted_study)
    return copy
