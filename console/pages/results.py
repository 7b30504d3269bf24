"""A study's results pages (summary, breakdowns, details and individual answers) and downloads.

Report modules are imported on demand, so that the server starts without pandas.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls import path, re_path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from annotation.models import Study
from console import permissions
from console.job_redirects import redirect_to_job, render_loading_page
from console.report_downloads import build_answers_response, build_report_file_response, get_report_cache
from console.view_helpers import View, paginate_rows
from evaluation import services
from evaluation.cache import REPORT_FILENAME, ReportCache

if TYPE_CHECKING:
    from evaluation.report.analysis import Report

FIGURE_FILENAME_PATTERN = r"(?:means|differences|ratings|questionnaire)(?:\.narrow)?\.(?:svg|pdf|png)"

type ContextBuilder = Callable[[HttpRequest, Study, Report], dict[str, Any]]


def _redirect_to_report_job(request: HttpRequest, cache: ReportCache, name: str) -> HttpResponse:
    query = request.GET.copy()
    query["as_of"] = cache.key
    return redirect_to_job(
        cache.get_or_submit_job(name, permissions.get_request_user(request)), f"{request.path}?{query.urlencode()}"
    )


def results_page(template_name: str) -> Callable[[ContextBuilder], View]:
    """Turn a context builder into a view of `template_name`, which extends results_page.html."""

    def create_view(build_context: ContextBuilder) -> View:
        @require_safe
        @never_cache
        @wraps(build_context)
        def render_page(request: HttpRequest, pk: int) -> HttpResponse:
            return _render_results(request, get_report_cache(request, pk), template_name, build_context)

        return render_page

    return create_view


def _render_results(
    request: HttpRequest, cache: ReportCache, template_name: str, build_context: ContextBuilder
) -> HttpResponse:
    study = cache.study
    context = {"study": study, "pilot": cache.pilot, "has_pilot": study.annotators.filter(pilot=True).exists()}
    if cache.requires_job():
        return _redirect_to_report_job(request, cache, REPORT_FILENAME)
    if cache.answer_count and not cache.is_in_memory:
        loading_page = render_loading_page(request, study, "Working out the results")
        if loading_page:
            return loading_page
    report = cache.get_shared_report() if cache.answer_count else None
    if report is None or report.answers.empty:
        return render(request, "console/results_empty.html", context)
    from evaluation.report import findings, formatting  # noqa: PLC0415  # Loads pandas.

    latest_query = {"pilot": "1"} if cache.pilot else {}
    pinned_query = latest_query | {"as_of": cache.key}
    context |= {
        "report": report,
        "provenance_warning": formatting.get_provenance_warning(report),
        "sample_size": findings.describe_sample_size(report),
        "is_outdated": cache.is_outdated,
        "latest_query": urlencode(latest_query),
        "pinned_query": urlencode(pinned_query),
        # In a large study, links stay on this version, since a newer one would need another job.
        "link_query": urlencode(pinned_query if cache.is_large else latest_query),
    }
    return render(request, template_name, context | build_context(request, study, report))


@results_page("console/results_summary.html")
def show_summary(request: HttpRequest, study: Study, report: Report) -> dict[str, Any]:
    from evaluation.exporters import charts, detail_tables, summary_table, text_tables  # noqa: PLC0415  # Loads pandas.
    from evaluation.report import findings  # noqa: PLC0415  # Loads pandas.

    main_columns = report.analysis.response_columns or report.analysis.answer_columns
    other_columns = [name for name in report.analysis.answer_columns if name not in main_columns]
    leading_tables = [text_tables.build_preferences_table(report), text_tables.build_side_bias_table(report)]
    if any(baseline.is_rival for baseline in report.analysis.baselines):
        leading_tables.append(detail_tables.build_baselines_table(report))
    return {
        "hypotheses": text_tables.build_hypotheses_table(report),
        "leading_tables": leading_tables,
        "findings": findings.build_findings(report),
        "summary": summary_table.build_summary_table(report),
        "charts": charts.list_available_charts(report),
        "comparisons": text_tables.build_comparisons_table(report),
        "ordinal": text_tables.build_ordinal_table(report),
        "agreement": text_tables.build_agreement_table(report, main_columns),
        "rating_agreement": text_tables.build_agreement_table(report, other_columns),
        "questionnaire": text_tables.build_questionnaire_table(report),
        "exclusions": text_tables.build_exclusions_table(report),
        "excluded_comparisons": text_tables.build_excluded_comparisons_table(report),
    }


@results_page("console/results_breakdowns.html")
def show_breakdowns(request: HttpRequest, study: Study, report: Report) -> dict[str, Any]:
    from evaluation.exporters import summary_table, text_tables  # noqa: PLC0415  # Loads pandas.
    from evaluation.report import formatting  # noqa: PLC0415  # Loads pandas.

    names = {name: formatting.BREAKDOWN_LABELS.get(name, name) for name in report.cells["breakdown"].unique()}
    selected = request.GET.get("by", "")
    if selected not in names:
        selected = "prediction" if "prediction" in names else "paper"
    return {
        "breakdowns": names.items(),
        "selected_breakdown": selected,
        "summary": summary_table.build_summary_table(report, selected),
        "comparisons": text_tables.build_comparisons_table(report, selected),
        "preferences": text_tables.build_preferences_table(report, selected),
    }


@results_page("console/results_details.html")
def show_details(request: HttpRequest, study: Study, report: Report) -> dict[str, Any]:
    from evaluation.exporters import detail_tables  # noqa: PLC0415  # Loads pandas.

    table_builders = (
        detail_tables.build_timing_table,
        detail_tables.build_annotators_table,
        detail_tables.build_confusion_table,
        detail_tables.build_baselines_table,
        detail_tables.build_custom_questions_table,
    )
    hardest = [rows.to_dict("records") for _, rows in report.hardest.groupby(["dataset", "item"], sort=False)]
    return {"tables": [build_table(report) for build_table in table_builders], "hardest": hardest}


@results_page("console/results_answers.html")
def show_answers(request: HttpRequest, study: Study, report: Report) -> dict[str, Any]:
    from evaluation.readers.cells import convert_to_text  # noqa: PLC0415  # Loads pandas.
    from evaluation.report.answer_filters import AnswerFilter, filter_answers  # noqa: PLC0415  # Loads pandas.
    from evaluation.report.formatting import get_column_label, get_subset_label  # noqa: PLC0415  # Loads pandas.

    query = request.GET.dict()
    rows = filter_answers(
        report, AnswerFilter(**{field.name: query.get(field.name, "") for field in fields(AnswerFilter)})
    )
    page = paginate_rows(request, range(len(rows)))
    page_rows = rows.iloc[list(page)]
    question_columns = [name for name in rows.columns if name.startswith("question_")]
    page_rows = page_rows.assign(**{name: convert_to_text(page_rows[name]) for name in question_columns})
    analysis = report.analysis
    ratings = [measure for measure in analysis.numeric_measures if measure.name in rows and not measure.is_own]
    class_columns = [name for name in analysis.item_class_columns if name not in ("prediction", "label")]
    class_columns += [name for name in reversed(analysis.response_columns) if name in rows]
    records = page_rows.astype(object).where(page_rows.notna(), None).to_dict("records")
    for record in records:
        record["custom_answers"] = [
            (name.removeprefix("question_"), record[name]) for name in question_columns if record[name]
        ]
        record["ratings"] = [record.get(measure.name) for measure in ratings]
        record["classes"] = [(record[name], name == analysis.response_column) for name in class_columns]
    choices = {
        "dataset": {name: name for name in report.conditions},
        "condition": {name: name for name in report.cells["condition"]},
        "subset": {name: get_subset_label(report, name) for name in report.cells["subset"].unique()},
        "annotator": {name: name for name in report.annotators["annotator"]},
        "guess": {"right": "Right", "wrong": "Wrong"} if analysis.response_column else {},
    }
    filters = [(name, query.get(name), options.items()) for name, options in choices.items() if len(options) > 1]
    return {
        "page": page,
        "rows": records,
        "filters": filters,
        "screens": services.get_item_screens(study, rows),
        "class_headers": [get_column_label(report, name) for name in class_columns],
        "ratings": ratings,
    }


@require_safe
def download_answers(request: HttpRequest, pk: int) -> HttpResponseBase:
    return build_answers_response(request, pk)


@require_safe
@never_cache
def download_report_file(request: HttpRequest, pk: int, name: str) -> HttpResponseBase:
    cache = get_report_cache(request, pk)
    if cache.requires_job(name):
        return _redirect_to_report_job(request, cache, name)
    return build_report_file_response(request, cache, name)


urlpatterns = [
    path("studies/<int:pk>/results", show_summary, name="results"),
    path("studies/<int:pk>/results/breakdowns", show_breakdowns, name="results-breakdowns"),
    path("studies/<int:pk>/results/details", show_details, name="results-details"),
    path("studies/<int:pk>/results/answers", show_answers, name="results-answers"),
    path("studies/<int:pk>/results/answers.csv", download_answers, name="results-csv"),
    re_path(
        rf"^studies/(?P<pk>[0-9]+)/results/(?P<name>report\.(?:xlsx|json|tex|zip)|{FIGURE_FILENAME_PATTERN})$",
        download_report_file,
        name="results-file",
    ),
]
