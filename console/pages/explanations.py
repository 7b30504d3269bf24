"""The explanation sets of a dataset: list them, compute one, or import a table."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_safe

from annotation.config import ConditionConfig
from console import permissions
from console.forms import field_errors, schema_form
from console.job_redirects import redirect_to_job
from console.view_helpers import paginate_rows, wrap_button_view
from corpus.exceptions import BadInput
from corpus.io.text_files import COMMON_ENCODINGS
from corpus.models import Dataset
from jobs.models import Job
from verbalizers.importers.readers import COLUMNS
from verbalizers.registry import list_method_names
from verbalizers.services import imports, sets

COLUMN_HELP = "Only if your table names it otherwise: its header, or its number from 1."


class ImportForm(forms.Form):
    file = forms.FileField(
        label="Table", help_text="CSV, TSV or Excel, with the columns item, condition and explanation."
    )
    replace = forms.BooleanField(required=False, label="Replace sets of the same name, instead of adding to them")
    item = forms.CharField(required=False, label="Item column", help_text=COLUMN_HELP)
    condition = forms.CharField(required=False, label="Condition column")
    explanation = forms.CharField(required=False, label="Explanation column")
    encoding = forms.ChoiceField(
        required=False,
        choices=[("", "UTF-8 or UTF-16"), *((name, f"{region} ({name})") for name, region in COMMON_ENCODINGS.items())],
    )

    def get_read_settings(self) -> dict[str, Any]:
        columns = {role: self.cleaned_data[role] for role in COLUMNS if self.cleaned_data[role]}
        return {"columns": columns, "encoding": self.cleaned_data["encoding"] or None}


def _redirect_to_job(job: Job, dataset: Dataset) -> HttpResponse:
    return_url = reverse("explanations", args=[dataset.pk])
    return redirect_to_job(job, return_url, return_url)


def list_explanation_sets(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = permissions.get_dataset_or_404(request, pk)
    form_data: schema_form.FormData = {"method": "template"}
    context = {"dataset": dataset, "form": ImportForm()}
    error_messages = []
    if request.method == "POST":
        permissions.require_admin(request)
        try:
            form_data = schema_form.parse_form_data(ConditionConfig, request.POST)
            if "save" in request.POST:
                explanation_set = sets.get_or_create_set(
                    dataset, form_data.get("method", ""), form_data.get("options", {}), form_data.get("scores")
                )
                estimate = sets.estimate_cost(explanation_set)
                if not estimate:
                    job = sets.submit_compute_job(explanation_set, permissions.get_request_user(request))
                    return _redirect_to_job(job, dataset)
                context |= {"estimate": estimate, "estimated_set": explanation_set}
        except BadInput as error:
            error_messages = error.problems
    *select_nodes, options_node = _build_method_nodes(form_data, dataset)
    if error_messages:
        context["problems"] = field_errors.add_option_errors([options_node], form_data) or error_messages
    context["nodes"] = [*select_nodes, options_node] if options_node.children else select_nodes
    context["sets"] = [
        (explanation_set, sets.get_non_default_options(explanation_set))
        for explanation_set in sets.list_sets_with_counts(dataset).exclude(method="none")
    ]
    return render(request, "console/explanations.html", context)


def _build_method_nodes(form_data: schema_form.FormData, dataset: Dataset) -> list[schema_form.FormNode]:
    """The study form's fields for a condition, without its name and without the methods that compute nothing."""
    method_node, *scores_nodes, options_node = schema_form.build_form_nodes(ConditionConfig, form_data, dataset=dataset)
    options_node.label = "Options"
    options_node.children = options_node.children[1:]
    computable_methods = set(list_method_names()) - {"none"}
    method_node.choices = {name: label for name, label in method_node.choices.items() if name in computable_methods}
    return [method_node, *scores_nodes, options_node]


@require_safe
def list_failures(request: HttpRequest, pk: int, set_id: int) -> HttpResponse:
    dataset = permissions.get_dataset_or_404(request, pk)
    explanation_set = get_object_or_404(dataset.explanation_sets, pk=set_id)
    failures = explanation_set.explanations.exclude(error="").order_by("instance__position")
    page = paginate_rows(request, failures.values("instance__position", "instance__key", "error"))
    context = {"dataset": dataset, "set": explanation_set, "page": page}
    return render(request, "console/explanation_failures.html", context)


@wrap_button_view
def compute_explanation_set(request: HttpRequest, pk: int, set_id: int) -> HttpResponse:
    permissions.require_admin(request)
    dataset = permissions.get_dataset_or_404(request, pk)
    explanation_set = get_object_or_404(dataset.explanation_sets, pk=set_id)
    return _redirect_to_job(sets.submit_compute_job(explanation_set, permissions.get_request_user(request)), dataset)


@wrap_button_view
def delete_explanation_set(request: HttpRequest, pk: int, set_id: int) -> HttpResponse:
    permissions.require_admin(request)
    dataset = permissions.get_dataset_or_404(request, pk)
    explanation_set = get_object_or_404(dataset.explanation_sets, pk=set_id)
    sets.delete_set(explanation_set)
    messages.success(request, f"The set {explanation_set.name} is deleted.")
    return redirect("explanations", pk)


@wrap_button_view
def import_explanation_table(request: HttpRequest, pk: int) -> HttpResponse:
    permissions.require_admin(request)
    dataset = permissions.get_dataset_or_404(request, pk)
    form = ImportForm(request.POST, request.FILES)
    if not form.is_valid():
        raise BadInput(*(str(error) for errors in form.errors.values() for error in errors), code="invalid_upload")
    file, replace = form.cleaned_data["file"], form.cleaned_data["replace"]
    job = imports.submit_import_job(
        dataset, file, replace, permissions.get_request_user(request), form.get_read_settings()
    )
    return _redirect_to_job(job, dataset)


urlpatterns = [
    path("datasets/<int:pk>/explanations", list_explanation_sets, name="explanations"),
    path("datasets/<int:pk>/explanations/<int:set_id>/failures", list_failures, name="explanations-failures"),
    path("datasets/<int:pk>/explanations/<int:set_id>/compute", compute_explanation_set, name="explanations-compute"),
    path("datasets/<int:pk>/explanations/<int:set_id>/delete", delete_explanation_set, name="explanations-delete"),
    path("datasets/<int:pk>/explanations/import", import_explanation_table, name="explanations-import"),
]
