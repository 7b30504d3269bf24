"""Allocate, download and import the workbooks of offline annotators."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.urls import path

from annotation.services.enrollment import allocate_offline_slots
from console import permissions
from console.study_downloads import build_workbook_archive_response, build_workbook_response
from console.view_helpers import wrap_button_view
from corpus.exceptions import BadInput
from corpus.uploads import save_temporarily


class WorkbookCountForm(forms.Form):
    count = forms.IntegerField(min_value=1)


@wrap_button_view
def allocate_workbooks(request: HttpRequest, pk: int) -> str:
    study = permissions.get_study_or_404(request, pk)
    form = WorkbookCountForm(request.POST)
    if not form.is_valid():
        raise BadInput("Say how many workbooks you need.", code="invalid_workbook_count")
    annotators = allocate_offline_slots(study, form.cleaned_data["count"])
    return f"Workbooks made: {len(annotators)}. Download them below."


@wrap_button_view
def import_workbooks(request: HttpRequest, pk: int) -> None:
    """Each workbook is imported independently, so an invalid one does not block the others."""
    from annotation.offline.workbook_import import import_workbook  # noqa: PLC0415  # Loads pandas.

    study = permissions.get_study_or_404(request, pk)
    for upload in request.FILES.getlist("files"):
        try:
            with save_temporarily(upload) as upload_path:
                result = import_workbook(study, upload_path)
        except BadInput as error:
            messages.error(request, f"Nothing was stored from {upload.name}.\n{error}")
        else:
            messages.add_message(request, messages.WARNING if result.has_warnings else messages.SUCCESS, str(result))


def download_workbook(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    return build_workbook_response(permissions.get_study_or_404(request, pk), number)


def download_workbook_archive(request: HttpRequest, pk: int) -> StreamingHttpResponse:
    return build_workbook_archive_response(permissions.get_study_or_404(request, pk))


urlpatterns = [
    path("studies/<int:pk>/workbooks/hand-out", allocate_workbooks, name="hand-out"),
    path("studies/<int:pk>/workbooks/take-in", import_workbooks, name="take-in"),
    path("studies/<int:pk>/workbooks/<int:number>.xlsx", download_workbook, name="workbook"),
    path("studies/<int:pk>/workbooks.zip", download_workbook_archive, name="workbooks"),
]
