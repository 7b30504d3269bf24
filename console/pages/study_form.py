"""Design a study in a form, which also reads and writes the study file."""

from contextlib import suppress
from itertools import count
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from pydantic import ValidationError

from annotation.config import StudyConfig, read_study_config
from annotation.models import Study
from annotation.services import study_jobs
from annotation.services.drafts import require_draft
from console import permissions
from console.forms import field_errors, labels, schema_form, study_sizing, task_fields
from console.forms.error_messages import reword_for_form
from console.forms.schema_form import FormData, FormNode
from console.job_redirects import redirect_to_job
from console.study_downloads import build_study_file_response
from console.view_helpers import get_query_parameter
from corpus.exceptions import BadInput
from corpus.models import Dataset
from corpus.uploads import save_temporarily
from verbalizers.services.permissions import list_imported_set_names


@never_cache
def edit_study(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    draft = permissions.get_study_or_404(request, pk) if pk else None
    data, problems, validation_error, has_conflict = {}, [], None, False
    try:
        data = (
            schema_form.parse_form_data(StudyConfig, request.POST)
            if request.method == "POST"
            else _get_initial_data(request, draft)
        )
        if draft:
            require_draft(draft)
        if "size" in request.POST:
            return render(request, "console/parts/size.html", study_sizing.get_size_context(data))
        if file := request.FILES.get("file"):
            with save_temporarily(file) as file_path:
                config = read_study_config(file_path)
            data = config.model_dump()
            study_jobs.check_method_permissions(config, permissions.get_request_user(request))
        elif request.POST.get("preset") == "try-out":
            data = study_sizing.apply_try_out_size(data)
        elif "preset" in request.POST:
            data = study_sizing.apply_suggested_size(data)
        elif "download" in request.POST:
            return build_study_file_response(StudyConfig.model_validate(data))
        elif "save" in request.POST:
            return _save_study(request, StudyConfig.model_validate(data), draft)
        elif "previous_task" in request.POST:
            task_fields.switch_default_conditions(data, request.POST["previous_task"])
    except ValidationError as error:
        validation_error = error
    except BadInput as error:
        problems = reword_for_form(str(error)).splitlines()
        has_conflict = "stale_revision" in error.codes
    nodes = schema_form.build_form_nodes(StudyConfig, data)
    study_sizing.add_hypothesis_choices(nodes, data)
    task_fields.adapt_nodes_to_task(nodes)
    if validation_error:
        problems = field_errors.add_field_errors(nodes, validation_error)
    elif problems and "save" in request.POST:
        problems = _add_option_errors(nodes, data) or problems
    context = {
        "draft": draft,
        "sections": _group_into_sections(nodes),
        "problems": problems,
    } | study_sizing.get_size_context(data)
    context |= {
        "has_data": permissions.get_visible_datasets(request).exists(),
        "has_conflict": has_conflict,
        "revision": _get_form_revision(request, draft, data) if draft else "",
    }
    return render(request, "console/study_form.html", context)


def _save_study(request: HttpRequest, config: StudyConfig, draft: Study | None) -> HttpResponse:
    revision = request.POST.get("revision")
    if draft and request.POST["save"] == draft.revision:  # The value of the button that overwrites a conflicting save.
        revision = draft.revision
    job = study_jobs.submit_save_job(config, permissions.get_request_user(request), draft, revision)
    response = redirect_to_job(job, reverse("job-result", args=[job.pk]), f"{request.path}?job={job.pk}")
    if "X-Fetch" in request.headers:  # `fetch` cannot read the `Location` of a redirect.
        response.status_code = 202
    return response


def _get_form_revision(request: HttpRequest, draft: Study, data: FormData) -> str:
    """The revision from which `data` was edited. Data that equals the draft is based on its current revision."""
    with suppress(ValidationError):
        if StudyConfig.model_validate(data).model_dump() == draft.config.model_dump():
            return draft.revision
    return request.POST.get("revision") or _get_failed_job_arguments(request).get("revision") or draft.revision


def _get_failed_job_arguments(request: HttpRequest) -> dict[str, Any]:
    job_id = get_query_parameter(request, "job")[:18]
    if not job_id.isdecimal():
        return {}
    work_unit = permissions.get_job_or_404(request, int(job_id)).work_units.first()
    return work_unit.arguments if work_unit else {}


def _add_option_errors(nodes: list[FormNode], data: FormData) -> list[str]:
    messages = []
    for dataset_index, dataset in enumerate(data.get("datasets", [])):
        for condition_index, condition in enumerate(dataset["conditions"]):
            messages += field_errors.add_option_errors(
                nodes, condition, f"datasets.{dataset_index}.conditions.{condition_index}."
            )
    return list(dict.fromkeys(messages))


def _get_initial_data(request: HttpRequest, draft: Study | None) -> FormData:
    """The config of the failed job that the URL names, else the draft's, else a valid default."""
    if source := _get_failed_job_arguments(request).get("source"):
        return source
    if draft:
        return draft.source
    ready_datasets = Dataset.objects.filter(state=Dataset.State.READY).order_by("-pk")
    dataset = ready_datasets.filter(name=get_query_parameter(request, "dataset")).first() or ready_datasets.first()
    if dataset is None:
        return {}
    names = (f"{dataset.name[:80]} study {dataset_index}" for dataset_index in count(1))
    if dataset.has_scores:
        conditions = task_fields.build_default_conditions()
    else:
        conditions = task_fields.build_conditions(["none", *list_imported_set_names(dataset)])
    data = {
        "name": next(name for name in names if not Study.objects.filter(name=name).exists()),
        "datasets": [{"name": dataset.name, "conditions": conditions}],
    }
    with suppress(BadInput):  # For a dataset that is too small, the size panel says so.
        return study_sizing.apply_suggested_size(data)
    return data


def _group_into_sections(nodes: list[FormNode]) -> list[FormNode]:
    node_by_key = {node.name: node for node in nodes}
    sections = [
        FormNode(
            "section",
            title.replace(" ", "-"),
            "group",
            title,
            children=[node_by_key.pop(key) for key in keys],
            collapsed=index >= labels.EXPANDED_SECTION_COUNT,
        )
        for index, (title, keys) in enumerate(labels.SECTIONS.items())
    ]
    sections[-1].children += node_by_key.values()
    return sections


def download_study_file(request: HttpRequest, pk: int) -> HttpResponse:
    return build_study_file_response(permissions.get_study_or_404(request, pk).config)


urlpatterns = [
    path("studies/new", edit_study, name="study-new"),
    path("studies/<int:pk>/edit", edit_study, name="study-edit"),
    path("studies/<int:pk>/study.yaml", download_study_file, name="study-file"),
]
