"""Responses for slow pages: a loading page, or a redirect to the page of a job."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from annotation.models import Study
from jobs.models import Job


def render_loading_page(request: HttpRequest, study: Study, message: str) -> HttpResponse | None:
    """For a request that accepts HTML, the study's layout with a progress bar. Its script then fetches the content."""
    if "text/html" not in request.headers.get("Accept", ""):
        return None
    return render(request, "console/pending.html", {"study": study, "message": message})


def redirect_to_job(job: Job, success_url: str, failure_url: str = "") -> HttpResponse:
    """The job's page redirects to `success_url` when the job is done, and to `failure_url` with its error."""
    query = {"then": success_url}
    if failure_url:
        query["otherwise"] = failure_url
    return redirect(reverse("job", args=[job.pk], query=query))


def get_public_result(job: Job) -> dict[str, Any]:
    """The keys of `job.result` that users may see: the id of the created `study` or `dataset`, and `notes`."""
    result = job.result if isinstance(job.result, dict) else {}
    return {key: result[key] for key in ("study", "dataset", "notes") if key in result}
