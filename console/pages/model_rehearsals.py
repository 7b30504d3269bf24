"""Rehearse a study with a language model, and set the model's results beside the people's."""

from typing import TYPE_CHECKING, Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path, reverse

from annotation.models import Study
from annotation.simulation import model_runner
from console import permissions
from console.job_redirects import redirect_to_job
from console.pages.results import results_page
from console.view_helpers import add_errors_to_form, bind_form
from evaluation.cache import ReportCache

if TYPE_CHECKING:
    from evaluation.report.analysis import Report


class ModelForm(forms.Form):
    endpoint = forms.CharField(help_text="The server's address, usually ending in /v1.")
    model = forms.CharField(help_text="Its name on that server.")


def rehearse_with_model(request: HttpRequest, pk: int) -> HttpResponse:
    study, user = permissions.get_study_or_404(request, pk), permissions.get_request_user(request)
    allowed_models = model_runner.list_allowed_models(study)
    form = bind_form(request, ModelForm, initial=allowed_models[0]._asdict() if allowed_models else {})
    context: dict[str, Any] = {"study": study, "form": form, "allowed_models": allowed_models}
    if form.is_valid():
        with add_errors_to_form(form):
            chat = model_runner.parse_model_options({name: form.cleaned_data[name] for name in ("endpoint", "model")})
            model_runner.check_model_permission(study, chat, user)
            choice = f"{chat.endpoint} {chat.model}"
            if request.POST.get("confirmed") == choice:  # The user has seen the cost of this very choice.
                copy, job = model_runner.submit_model_rehearsal(study, chat, owner=user)
                return redirect_to_job(job, reverse("results", args=[copy.pk]))
            context |= {"choice": choice, "cost": model_runner.estimate_model_cost(study, chat)}
    return render(request, "console/model_rehearsal.html", context)


@results_page("console/results_models.html")
def compare_with_models(request: HttpRequest, study: Study, report: Report) -> dict[str, Any]:
    from evaluation.exporters import text_tables  # noqa: PLC0415  # Loads pandas.

    copies = permissions.get_visible_studies(request).filter(rehearsed_from=study, state=Study.State.CLOSED)
    reports = {copy: ReportCache(copy).get_shared_report() for copy in copies}
    return {"tables": [(copy, text_tables.build_model_comparison_table(report, reports[copy])) for copy in copies]}


urlpatterns = [
    path("studies/<int:pk>/rehearse/model", rehearse_with_model, name="study-rehearse-model"),
    path("studies/<int:pk>/results/models", compare_with_models, name="results-models"),
]
