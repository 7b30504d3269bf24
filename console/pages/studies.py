"""The list of studies, and a study's overview, preview, state changes and settings."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.cache import never_cache

from annotation.design.size_estimation import estimate_study_size
from annotation.models import Annotator, Item, Study
from annotation.queries.progress import count_included_finishers
from annotation.queries.slots import count_slots
from annotation.screens.previews import render_introduction, render_item_previews
from annotation.services import drafts, sharing, study_jobs
from annotation.services.lifecycle import get_next_states
from annotation.services.validation import IssueCode, find_explanation_issues
from console import permissions
from console.job_redirects import redirect_to_job, render_loading_page
from console.view_helpers import add_errors_to_form, bind_form, get_query_parameter, paginate_rows, wrap_button_view
from evaluation.planning import estimate_study_sensitivity
from jobs.models import Job

MAX_ITEMS_WITHOUT_LOADING_PAGE = 200  # Validating the explanations of more items causes a noticeable delay.


def list_studies(request: HttpRequest) -> HttpResponse:
    page = paginate_rows(request, permissions.get_visible_studies(request), 20)
    context = {
        "page": page,
        "rows": [(study, count_slots(study)) for study in page],
        "has_datasets": permissions.get_visible_datasets(request).exists(),
    }
    return render(request, "console/home.html", context)


@never_cache
def show_study(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    context: dict[str, Any] = {
        "study": study,
        "size": estimate_study_size(study),
        "sensitivity": estimate_study_sensitivity(study) if study.state == Study.State.DRAFT else [],
        "next_states": get_next_states(study),
        "conditions": study.conditions.select_related("dataset", "explanations"),
        "replaced_count": study.items.filter(role=Item.Role.REPLACED).count(),
    }
    if study.state != Study.State.DRAFT:
        context |= _get_progress_context(study)
    elif study.job and study.job.state == Job.State.RUNNING:
        context["is_computing"] = True
    else:
        is_slow = study.items.count() > MAX_ITEMS_WITHOUT_LOADING_PAGE
        if is_slow and (loading_page := render_loading_page(request, study, "Checking the explanations")):
            return loading_page
        context |= _get_issue_context(study)
    return render(request, "console/study.html", context)


def _get_progress_context(study: Study) -> dict[str, Any]:
    pilot_annotators = study.annotators.filter(pilot=True)
    return {
        "slot_counts": count_slots(study),
        "included_count": count_included_finishers(study),
        "pilot_count": pilot_annotators.count(),
        "finished_pilot_count": pilot_annotators.filter(state=Annotator.State.FINISHED).count(),
    }


def _get_issue_context(study: Study) -> dict[str, Any]:
    issues = find_explanation_issues(study)
    has_computable_issues = any(issue.is_computable for issue in issues)
    # After a replacement, the new items await their explanations although the study's last job has ended.
    is_pending = study.job is None or (not study.job.error and all(issue.is_pending for issue in issues))
    return {
        "issues": issues,
        "awaits_computation": has_computable_issues and is_pending,
        "estimates": drafts.estimate_llm_costs(study),
        "has_computable_issues": has_computable_issues,
        "import_dataset": next((issue.item.dataset for issue in issues if issue.code == IssueCode.NOT_IMPORTED), None),
    }


def show_preview(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    items = study.shown_items.select_related("instance", "dataset")
    if item_key := get_query_parameter(request, "item"):
        items = items.filter(instance__key=item_key)
    page = paginate_rows(request, items, 5)
    context = {"study": study, "page": page, "previews": render_item_previews(study, list(page))}
    if not item_key and not page.has_previous():
        context |= render_introduction(study)._asdict()
    with study.config.use_language():  # For the consent text. The console has no translatable messages of its own.
        return render(request, "console/preview.html", context)


def _redirect_to_study_job(job: Job, study: Study) -> HttpResponse:
    return redirect_to_job(job, reverse("job-result", args=[job.pk]), reverse("study", args=[study.pk]))


@wrap_button_view
def change_state(request: HttpRequest, pk: int) -> HttpResponse | None:
    study = permissions.get_study_or_404(request, pk)
    job = study_jobs.request_state_change(study, request.POST.get("state", ""), permissions.get_request_user(request))
    return _redirect_to_study_job(job, study) if job else None


@wrap_button_view
def compute_explanations(request: HttpRequest, pk: int) -> None:
    drafts.compute_explanations(permissions.get_study_or_404(request, pk))


@wrap_button_view
def replace_items(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    job = study_jobs.submit_replacement_job(study, permissions.get_request_user(request))
    return _redirect_to_study_job(job, study)


@wrap_button_view
def simulate_study(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    job = study_jobs.submit_simulation_job(study, permissions.get_request_user(request))
    return _redirect_to_study_job(job, study)


class CopyStudyForm(forms.Form):
    name = forms.CharField(label="Name of the copy", max_length=100)


def show_settings(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    form = bind_form(request, CopyStudyForm, initial={"name": f"{study.name[:90]} copy"})
    if form.is_valid():
        with add_errors_to_form(form):
            copy = drafts.copy_study(study, form.cleaned_data["name"], permissions.get_request_user(request))
            return redirect("study", copy.pk)
    context = {
        "study": study,
        "form": form,
        "has_annotators": drafts.has_human_annotators(study),
        "is_owner": permissions.is_study_owner(request, study),
        "other_users": User.objects.filter(is_staff=False).exclude(studies=study).order_by("username"),
        "shared_users": study.shared_with.order_by("username"),
    }
    return render(request, "console/study_settings.html", context)


@wrap_button_view
def share_study(request: HttpRequest, pk: int) -> str:
    study = permissions.get_study_or_404(request, pk)
    permissions.require_owner(request, study)
    sharing.share_study(study, request.POST.getlist("users"))
    return "Sharing is saved."


@wrap_button_view
def delete_study(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    permissions.require_owner(request, study)
    drafts.delete_study(study)
    messages.success(request, f"{study.name} is deleted.")
    return redirect("home")


urlpatterns = [
    path("", list_studies, name="home"),
    path("studies/<int:pk>", show_study, name="study"),
    path("studies/<int:pk>/preview", show_preview, name="preview"),
    path("studies/<int:pk>/state", change_state, name="study-state"),
    path("studies/<int:pk>/compute", compute_explanations, name="study-compute"),
    path("studies/<int:pk>/replace", replace_items, name="study-replace"),
    path("studies/<int:pk>/rehearse", simulate_study, name="study-rehearse"),
    path("studies/<int:pk>/settings", show_settings, name="study-settings"),
    path("studies/<int:pk>/share", share_study, name="study-share"),
    path("studies/<int:pk>/delete", delete_study, name="study-delete"),
]
