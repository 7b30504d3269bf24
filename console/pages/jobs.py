"""Jobs: their progress, their errors, cancel and retry."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import path

from console import permissions
from console.forms.error_messages import reword_for_form
from console.job_redirects import get_public_result
from console.view_helpers import get_safe_redirect_url, paginate_rows, wrap_button_view
from jobs import queue
from jobs.models import Job


def list_jobs(request: HttpRequest) -> HttpResponse:
    return render(request, "console/jobs.html", {"page": paginate_rows(request, permissions.get_visible_jobs(request))})


def show_job(request: HttpRequest, pk: int) -> HttpResponse:
    job = permissions.get_job_or_404(request, pk)
    parameter_by_state: dict[str, str] = {Job.State.DONE: "then", Job.State.FAILED: "otherwise"}
    next_url = (
        get_safe_redirect_url(request, request.GET.get(parameter_by_state[job.state]))
        if job.state in parameter_by_state
        else None
    )
    # A polling request is not redirected: the page follows the link itself, so a download is fetched only once.
    if next_url and "X-Live" not in request.headers:
        if job.error:
            messages.error(request, reword_for_form(job.error) if next_url.startswith("/studies/") else job.error)
        elif notes := get_public_result(job).get("notes"):
            messages.success(request, "\n".join(notes))
        return HttpResponseRedirect(next_url)
    return render(request, "console/job.html", {"job": job, "next_url": next_url})


def redirect_to_result(request: HttpRequest, pk: int) -> HttpResponse:
    """Redirect to the study or dataset that the job created."""
    result = get_public_result(permissions.get_job_or_404(request, pk))
    kinds = [kind for kind in ("study", "dataset") if kind in result]
    return redirect(kinds[0], result[kinds[0]]) if kinds else redirect("job", pk)


@wrap_button_view
def cancel_job(request: HttpRequest, pk: int) -> None:
    queue.cancel_job(permissions.get_job_or_404(request, pk))


@wrap_button_view
def retry_job(request: HttpRequest, pk: int) -> None:
    queue.retry_job(permissions.get_job_or_404(request, pk))


urlpatterns = [
    path("jobs", list_jobs, name="jobs"),
    path("jobs/<int:pk>", show_job, name="job"),
    path("jobs/<int:pk>/result", redirect_to_result, name="job-result"),
    path("jobs/<int:pk>/cancel", cancel_job, name="job-cancel"),
    path("jobs/<int:pk>/retry", retry_job, name="job-retry"),
]
