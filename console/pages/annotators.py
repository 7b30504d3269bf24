"""A running study's annotators: their progress, exclusions, withdrawals, invitations and the payment table."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from annotation.models import Annotator
from annotation.prolific import sync
from annotation.queries.own_answers import build_own_answer_rows
from annotation.queries.progress import build_annotator_rows, count_included_finishers
from annotation.queries.slots import count_slots, get_free_slots
from annotation.services import annotators, submissions
from console import permissions
from console.report_downloads import is_pilot_requested
from console.study_downloads import (
    build_invitations_response,
    build_payments_response,
    build_prolific_approvals_response,
    build_prolific_bonuses_response,
)
from console.view_helpers import paginate_rows, wrap_button_view
from corpus.exceptions import BadInput

PROLIFIC_QUERY_STRING = "?PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}"


def list_annotators(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    page = paginate_rows(request, study.annotators.select_related("slot"), 100)
    prolific_sync = sync.get_last_sync(study)
    context = {
        "study": study,
        "page": page,
        "rows": build_annotator_rows(study, list(page)),
        "slot_counts": count_slots(study),
        "included_count": count_included_finishers(study),
        "prolific_sync": prolific_sync,
        "prolific_mismatches": sync.list_mismatches(prolific_sync),
        "is_prolific_sync_enabled": sync.is_sync_enabled(study),
    }
    return render(request, "console/annotators.html", context)


@wrap_button_view
def sync_with_prolific(request: HttpRequest, pk: int) -> str:
    sync.sync_submissions(permissions.get_study_or_404(request, pk))
    return "Prolific's submissions are checked, and the places of returned and timed-out ones are free."


def list_own_answers(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    page = paginate_rows(request, study.annotators.select_related("slot"))
    context = {"study": study, "page": page, "rows": build_own_answer_rows(study, list(page))}
    return render(request, "console/own_answers.html", context)


def get_annotator_or_404(request: HttpRequest, pk: int, number: int) -> Annotator:
    return get_object_or_404(permissions.get_study_or_404(request, pk).annotators, number=number)


@wrap_button_view
def exclude_annotator(request: HttpRequest, pk: int, number: int) -> str:
    annotator = get_annotator_or_404(request, pk, number)
    annotators.exclude_annotator(annotator, request.POST.get("reason", ""))
    return annotators.describe_exclusion(annotator)


@wrap_button_view
def include_annotator(request: HttpRequest, pk: int, number: int) -> str:
    annotator = get_annotator_or_404(request, pk, number)
    annotators.include_annotator(annotator)
    return annotators.describe_inclusion(annotator)


@wrap_button_view
def release_slot(request: HttpRequest, pk: int, number: int) -> str:
    annotator = get_annotator_or_404(request, pk, number)
    annotators.release_slot(annotator)
    return f"The place of {annotator.pseudonym} is free. Their answers are kept."


@wrap_button_view
def withdraw_annotator(request: HttpRequest, pk: int, number: int) -> str:
    annotator = get_annotator_or_404(request, pk, number)
    submissions.withdraw_annotator(annotator)
    return f"{annotator.pseudonym} has withdrawn, and their answers are erased."


def show_recruiting(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    page = paginate_rows(request, study.invitations.select_related("annotator").order_by("-pk"))
    context = {
        "study": study,
        "page": page,
        "prolific_path": study.join_path + PROLIFIC_QUERY_STRING,
        "is_full": count_slots(study).is_full,
        "free_slot_count": get_free_slots(study).count(),
        "offline_annotators": study.annotators.filter(offline=True),
    }
    return render(request, "console/recruiting.html", context)


@wrap_button_view
def create_invitations(request: HttpRequest, pk: int) -> str:
    study = permissions.get_study_or_404(request, pk)
    invitations = annotators.create_invitations(study, request.POST.get("names", "").splitlines())
    for warning in annotators.get_invitation_warnings(study, invitations):
        messages.warning(request, warning)
    return f"Links made: {len(invitations)}. Send each to its person."


def download_invitations(request: HttpRequest, pk: int) -> HttpResponse:
    return build_invitations_response(request, permissions.get_study_or_404(request, pk))


def download_payments(request: HttpRequest, pk: int) -> HttpResponse:
    return build_payments_response(permissions.get_study_or_404(request, pk))


def download_prolific_approvals(request: HttpRequest, pk: int) -> HttpResponse:
    return build_prolific_approvals_response(permissions.get_study_or_404(request, pk), is_pilot_requested(request))


def download_prolific_bonuses(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    try:
        return build_prolific_bonuses_response(study, is_pilot_requested(request))
    except BadInput as error:
        messages.error(request, str(error))
        return redirect("annotators", study.pk)


urlpatterns = [
    path("studies/<int:pk>/prolific", sync_with_prolific, name="prolific-sync"),
    path("studies/<int:pk>/annotators", list_annotators, name="annotators"),
    path("studies/<int:pk>/annotators/own-answers", list_own_answers, name="own-answers"),
    path("studies/<int:pk>/annotators/<int:number>/exclude", exclude_annotator, name="exclude"),
    path("studies/<int:pk>/annotators/<int:number>/include", include_annotator, name="include"),
    path("studies/<int:pk>/annotators/<int:number>/release", release_slot, name="release"),
    path("studies/<int:pk>/annotators/<int:number>/withdraw", withdraw_annotator, name="withdraw"),
    path("studies/<int:pk>/payment.csv", download_payments, name="payment"),
    path("studies/<int:pk>/prolific-approvals.csv", download_prolific_approvals, name="prolific-approvals"),
    path("studies/<int:pk>/prolific-bonuses.csv", download_prolific_bonuses, name="prolific-bonuses"),
    path("studies/<int:pk>/recruiting", show_recruiting, name="recruiting"),
    path("studies/<int:pk>/invite", create_invitations, name="invite"),
    path("studies/<int:pk>/invitations.csv", download_invitations, name="invitation-file"),
]
