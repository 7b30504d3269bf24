"""The audit page, which compares the stored explanation sets of a dataset."""

import math
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_http_methods

from console.job_redirects import redirect_to_job
from console.permissions import get_dataset_or_404, get_request_user
from corpus.models import Dataset
from verbalizers.audit.checks import MAX_RANK
from verbalizers.audit.heuristics import CONTENT_CATEGORIES
from verbalizers.audit.simulatability import group_by_condition
from verbalizers.models import ExplanationSet
from verbalizers.services.audits import DatasetAudit, SetAudit, get_latest_audit, get_textual_sets, submit_audit_job

# The plot area within the chart's viewBox of 420 by 250.
PLOT_LEFT, PLOT_RIGHT, PLOT_TOP, PLOT_BOTTOM = 44, 408, 12, 206
TICK_PERCENT = 20
SERIES_STYLE_COUNT = 8


class Series(NamedTuple):
    name: str
    css_class: str
    fractions: list[float]  # One per rank, from rank 1.


class Chart(NamedTuple):
    """Coordinates are strings, so that the template does not localize them."""

    x_ticks: list[str]
    y_ticks: list[tuple[str, int]]  # Each coordinate with its percentage.
    lines: list[tuple[Series, str]]  # Each series with the `points` of its polyline.


@require_http_methods(["GET", "HEAD", "POST"])
def show_audit(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = get_dataset_or_404(request, pk)
    if request.method == "POST":
        return redirect_to_job(submit_audit_job(dataset, get_request_user(request)), request.path)
    sets_by_label = get_textual_sets(dataset)
    context = {"dataset": dataset, "set_labels": list(sets_by_label)}
    if audit := get_latest_audit(dataset):
        context |= build_report_context(audit)
        context["sets"] = [
            add_link_targets(set_audit, dataset, sets_by_label.get(set_audit["condition"])) for set_audit in audit.sets
        ]
    return render(request, "console/audit.html", context)


def add_link_targets(set_audit: SetAudit, dataset: Dataset, explanation_set: ExplanationSet | None) -> dict[str, Any]:
    """Add `explanation_set`, which is None if it has been deleted, and the position of each flagged instance."""
    keys = [entry["item"] for entry in set_audit["worst"]]
    position_by_key = dict(dataset.instances.filter(key__in=keys).values_list("key", "position"))
    worst = [{**entry, "position": position_by_key[entry["item"]]} for entry in set_audit["worst"]]
    return {**set_audit, "explanation_set": explanation_set, "worst": worst}


def build_report_context(audit: DatasetAudit) -> dict[str, Any]:
    rank_series, coverage_series, bound_series = [], [], []
    for index, set_audit in enumerate(audit.sets):
        name = set_audit["condition"]
        css_class = f"series-{index % SERIES_STYLE_COUNT}"
        if set_audit["median_rank"] is not None:
            rank_series.append(Series(name, css_class, set_audit["cites_rank"]))
        if set_audit["coverage_at"] and set_audit["bound_at"]:
            coverage_series.append(Series(name, css_class, set_audit["coverage_at"]))
            bound_series.append(Series(f"The bound for {name}", f"{css_class} bound", set_audit["bound_at"]))
    # Sets that explain the same instances have the same bound, which is then drawn once.
    distinct_bounds = {tuple(round(fraction, 9) for fraction in series.fractions) for series in bound_series}
    if len(distinct_bounds) == 1:
        bound_series = [Series("The bound", "bound", bound_series[0].fractions)]
    return {
        "is_stale": audit.is_stale,
        "coverage_chart": build_chart(bound_series + coverage_series),
        "rank_chart": build_chart(rank_series),
        "content_headings": [category.heading for category in CONTENT_CATEGORIES.values()],
        "content_rows": [
            (set_audit["condition"], [set_audit["heuristic"][name] for name in CONTENT_CATEGORIES])
            for set_audit in audit.sets
        ],
        "simulation": group_by_condition(audit.simulation),
    }


def build_chart(all_series: list[Series]) -> Chart:
    x_ticks = [f"{PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * index / (MAX_RANK - 1):.1f}" for index in range(MAX_RANK)]
    max_fraction = max((max(series.fractions) for series in all_series), default=0)
    max_percent = TICK_PERCENT * max(1, math.ceil(100 / TICK_PERCENT * max_fraction))

    def format_y(percent: float) -> str:
        return f"{PLOT_BOTTOM - (PLOT_BOTTOM - PLOT_TOP) * percent / max_percent:.1f}"

    def format_points(series: Series) -> str:
        return " ".join(
            f"{x},{format_y(100 * fraction)}" for x, fraction in zip(x_ticks, series.fractions, strict=True)
        )

    return Chart(
        x_ticks=x_ticks,
        y_ticks=[(format_y(percent), percent) for percent in range(0, max_percent + 1, TICK_PERCENT)],
        lines=[(series, format_points(series)) for series in all_series],
    )


urlpatterns = [path("datasets/<int:pk>/audit", show_audit, name="audit")]
