"""Job handlers for studies. Their names and argument names are stored in the database."""

from typing import Any, TypedDict

from django.contrib.auth.models import User

from annotation.config import StudyConfig
from annotation.models import Study
from annotation.services.drafts import update_draft
from annotation.services.lifecycle import change_state
from annotation.services.replacement import replace_invalid_items
from annotation.services.study_jobs import compute_free_explanations, get_job_study, get_or_create_draft
from annotation.simulation.model_runner import run_model_rehearsal
from annotation.simulation.runner import simulate_copy
from jobs.queue import ProgressCallback
from jobs.registry import register_handler


class StudyJobResult(TypedDict):
    study: int  # The id of the study that the job created or changed.


@register_handler("study.save")
def save_study(
    progress: ProgressCallback, source: dict[str, Any], owner_id: int, study_id: int | None, revision: str | None = None
) -> StudyJobResult:
    config = StudyConfig.model_validate(source)
    if study_id:
        study = update_draft(get_job_study(study_id), config, revision)
    else:
        study = get_or_create_draft(config, User.objects.filter(pk=owner_id).first())
    compute_free_explanations(study)
    return {"study": study.pk}


@register_handler("study.freeze")
def freeze_study(progress: ProgressCallback, study_id: int, state: str) -> StudyJobResult:
    study = get_job_study(study_id)
    if study.state == Study.State.DRAFT:  # A retry must not undo a later state change.
        change_state(study, state, progress)
    return {"study": study_id}


@register_handler("study.replace_items")
def replace_items(progress: ProgressCallback, study_id: int) -> StudyJobResult:
    study = get_job_study(study_id)
    replace_invalid_items(study)
    compute_free_explanations(study)
    return {"study": study_id}


@register_handler("study.simulate")
def run_simulation(progress: ProgressCallback, study_id: int, owner_id: int) -> StudyJobResult:
    copy = simulate_copy(get_job_study(study_id), progress=progress, owner=User.objects.filter(pk=owner_id).first())
    return {"study": copy.pk}


@register_handler("study.simulate_with_model")
def run_model_simulation(progress: ProgressCallback, study_id: int) -> StudyJobResult:
    run_model_rehearsal(get_job_study(study_id), progress)
    return {"study": study_id}
