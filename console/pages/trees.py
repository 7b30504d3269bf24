"""A dataset's feature trees, and a study's results by theme. Each page fetches its mind map in a second request."""

from typing import TYPE_CHECKING, Any

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import path, re_path
from django.utils.text import slugify
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from annotation.models import Study
from console import permissions
from console.job_redirects import redirect_to_job
from console.pages.results import results_page
from console.report_downloads import get_report_cache
from console.view_helpers import mark_as_attachment
from corpus.exceptions import BadInput
from verbalizers.services.trees import build_mind_map_data, export_trees, needs_fit_job, submit_fit_job

if TYPE_CHECKING:
    from evaluation.report.analysis import Report

CONTENT_TYPES = {".json": "application/json", ".svg": "image/svg+xml", ".html": "text/html"}


@require_http_methods(["GET", "HEAD", "POST"])
def show_trees(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = permissions.get_dataset_or_404(request, pk)
    if request.method == "POST":
        job = submit_fit_job(dataset, permissions.get_request_user(request))
        return redirect_to_job(job, request.path, request.path)
    return render(request, "console/trees.html", {"dataset": dataset, "needs_job": needs_fit_job(dataset)})


@require_safe
def get_trees_map(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = permissions.get_dataset_or_404(request, pk)
    if needs_fit_job(dataset):
        return JsonResponse({"reason": "The trees have not been grown yet. Reload the page to grow them."})
    try:
        return JsonResponse(build_mind_map_data(dataset))
    except BadInput as error:
        return JsonResponse({"reason": f"{error} To see trees, load a dataset with more, and more varied, texts."})


@require_safe
def download_trees(request: HttpRequest, pk: int, suffix: str) -> HttpResponse:
    dataset = permissions.get_dataset_or_404(request, pk)
    if needs_fit_job(dataset):
        return redirect("trees", pk)
    try:
        content = export_trees(dataset, suffix)
    except BadInput as error:
        raise Http404(str(error)) from error
    file_name = f"{slugify(dataset.name, allow_unicode=True) or 'dataset'}-trees{suffix}"
    return mark_as_attachment(HttpResponse(content, f"{CONTENT_TYPES[suffix]}; charset=utf-8"), file_name)


@results_page("console/results_themes.html")
def show_themes(request: HttpRequest, study: Study, report: Report) -> dict[str, Any]:
    from evaluation.exploratory import tables  # noqa: PLC0415  # Loads pandas.

    views = report.to_dict()["views"]

    def select_rows(view: str, **filters: object) -> list[dict[str, Any]]:
        return [row for row in views.get(view, []) if filters.items() <= row.items()]

    return {
        "datasets": [
            {
                "model": model_row,
                "themes": [
                    theme
                    | {"cells": select_rows(tables.THEME_CELLS_VIEW, dataset=theme["dataset"], theme=theme["theme"])}
                    for theme in select_rows(tables.THEMES_VIEW, dataset=model_row["dataset"])
                ],
                "any_hard": bool(select_rows(tables.THEMES_VIEW, dataset=model_row["dataset"], hard=True)),
                "failures": select_rows(tables.ERROR_CLASSIFIER_VIEW, dataset=model_row["dataset"]),
            }
            for model_row in select_rows(tables.THEME_MODEL_VIEW)
        ]
    }


@require_safe
@never_cache
def get_themes_map(request: HttpRequest, pk: int) -> HttpResponse:
    from evaluation.exploratory import tables, theme_map  # noqa: PLC0415  # Loads pandas.

    report_cache, dataset_name = get_report_cache(request, pk), request.GET.get("dataset", "")
    if report_cache.requires_job():
        return JsonResponse({"reason": "The results have changed. Reload the page to see them."})
    report = report_cache.get_shared_report()
    if tables.THEMES_VIEW not in report.views or dataset_name not in set(report.views[tables.THEMES_VIEW]["dataset"]):
        return JsonResponse({"reason": "This dataset has no themes now. Reload the page to see why."})
    return JsonResponse(theme_map.build_theme_map(report_cache.study, report.answers, dataset_name))


urlpatterns = [
    path("datasets/<int:pk>/trees", show_trees, name="trees"),
    path("datasets/<int:pk>/trees/map", get_trees_map, name="trees-map"),
    re_path(r"^datasets/(?P<pk>[0-9]+)/trees/trees(?P<suffix>\.json|\.svg|\.html)$", download_trees, name="trees-file"),
    path("studies/<int:pk>/results/themes", show_themes, name="results-themes"),
    path("studies/<int:pk>/results/themes/map", get_themes_map, name="results-themes-map"),
]
