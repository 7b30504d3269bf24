"""Operations whose duration grows with the study's size. Requests submit them as jobs for `job_handlers` to run."""

from django.contrib.auth.models import User

from annotation.config import StudyConfig
from annotation.models import Study
from annotation.services import drafts, lifecycle
from corpus.exceptions import BadInput
from corpus.models import Dataset
from jobs.models import Job
from jobs.queue import build_work_unit, submit_job
from verbalizers.services.permissions import check_method_permission


def check_method_permissions(config: StudyConfig, user: User) -> None:
    for dataset_config in config.datasets:
        dataset = Dataset.get_by_name(dataset_config.name)
        for condition in dataset_config.conditions:
            check_method_permission(user, dataset, condition.method, condition.options)


def submit_save_job(config: StudyConfig, user: User, draft: Study | None = None, revision: str | None = None) -> Job:
    """Create a draft or update `draft`. Its explanations are then computed, unless that would cost money.

    `revision` is that of the version from which `config` was edited, and defaults to the current one.
    """
    check_method_permissions(config, user)
    if draft:
        drafts.require_draft(draft)
        drafts.require_current_revision(draft, config, revision)
        revision = draft.revision
    drafts.require_unused_name(config.name, draft)
    work_unit = build_work_unit(
        "study.save",
        source=config.model_dump(),
        owner_id=user.pk,
        study_id=draft.pk if draft else None,
        revision=revision,
    )
    return submit_job(f"Sampling items for {config.name}", [work_unit], owner=user)


def request_state_change(study: Study, state: str, user: User) -> Job | None:
    """Return a job if the transition freezes a draft, which builds every screen. Apply any other one immediately."""
    if study.state == Study.State.DRAFT and state in lifecycle.STATE_TRANSITIONS[study.state]:
        work_unit = build_work_unit("study.freeze", study_id=study.pk, state=state)
        return submit_job(f"Freezing {study.name}", [work_unit], owner=user)
    lifecycle.change_state(study, state)
    return None


def submit_replacement_job(study: Study, user: User) -> Job:
    drafts.require_draft(study)
    work_unit = build_work_unit("study.replace_items", study_id=study.pk)
    return submit_job(f"Replacing items of {study.name}", [work_unit], owner=user)


def submit_simulation_job(study: Study, user: User) -> Job:
    work_unit = build_work_unit("study.simulate", study_id=study.pk, owner_id=user.pk)
    return submit_job(f"Rehearsing {study.name} with simulated annotators", [work_unit], owner=user)


def get_job_study(study_id: int) -> Study:
    """Load the study of a job, which may have been deleted since the job was submitted."""
    if study := Study.objects.filter(pk=study_id).first():
        return study
    raise BadInput("The study has been deleted.", code="study_deleted")


def get_or_create_draft(config: StudyConfig, owner: User | None) -> Study:
    """A retried job finds the draft that its earlier attempt created."""
    existing = Study.objects.filter(name=config.name, source=config.model_dump(), owner=owner).first()
    return existing or drafts.create_study(config, owner)


def compute_free_explanations(study: Study) -> None:
    """Start computing, unless that would send requests to a language model, whose cost a user must confirm first."""
    if study.state == Study.State.DRAFT and not drafts.estimate_llm_costs(study):
        drafts.compute_explanations(study)
