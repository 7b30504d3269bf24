"""HTTP downloads of a study's results, shared by the pages and the API."""

import io
from typing import BinaryIO

from django.http import FileResponse, Http404, HttpRequest
from django.utils.csp import CSP
from django.utils.text import slugify
from django.views.decorators.cache import never_cache
from django.views.decorators.csp import csp_override

from annotation.models import Study
from console import permissions
from console.view_helpers import mark_as_attachment
from corpus.exceptions import BadInput
from evaluation import services
from evaluation.cache import ReportCache, ReportInterruptedError


def get_report_cache(request: HttpRequest, pk: int) -> ReportCache:
    """Return the cache for the study `pk`, as selected by the query parameters `pilot` and `as_of`."""
    study = permissions.get_study_or_404(request, pk)
    return ReportCache(study, is_pilot_requested(request), request.GET.get("as_of", ""))


@never_cache
def build_answers_response(request: HttpRequest, pk: int) -> FileResponse:
    study, pilot = permissions.get_study_or_404(request, pk), is_pilot_requested(request)
    buffer = io.BytesIO()
    services.write_answers_csv(study, pilot, buffer)
    buffer.seek(0)
    return _build_download_response(study, pilot, buffer, "answers.csv")


@never_cache
@csp_override({"default-src": [CSP.NONE], "style-src": [CSP.UNSAFE_INLINE]})  # An SVG chart has inline styles.
def build_report_file_response(request: HttpRequest, cache: ReportCache, filename: str) -> FileResponse:
    try:
        path = cache.get_or_build_file(filename)
    except ReportInterruptedError:
        raise
    except BadInput as error:
        raise Http404(str(error)) from error
    return _build_download_response(cache.study, cache.pilot, path.open("rb"), filename)


def is_pilot_requested(request: HttpRequest) -> bool:
    return request.GET.get("pilot") == "1"


def _build_download_response(study: Study, pilot: bool, file: BinaryIO, filename: str) -> FileResponse:
    prefixes = [slugify(study.name, allow_unicode=True) or "study"]
    if study.simulated and "simulated" not in slugify(study.name):
        prefixes.append("simulated")
    if pilot:
        prefixes.append("pilot")
    download_name = "-".join([*prefixes, filename.replace("report.zip", "supplement.zip")])
    return mark_as_attachment(FileResponse(file, filename=download_name), download_name)
