"""Object permissions for pages and the API. An admin is a user with `is_staff`."""

from typing import cast

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from annotation.models import Study
from corpus.models import Dataset
from jobs.models import Job


def get_request_user(request: HttpRequest) -> User:
    """The middleware and the API's permission class have already rejected anonymous requests."""
    return cast(User, request.user)


def require_admin(request: HttpRequest) -> None:
    if not get_request_user(request).is_staff:
        raise PermissionDenied("Only an admin may do this.")


def get_visible_studies(request: HttpRequest) -> QuerySet[Study]:
    user = get_request_user(request)
    visible = Q() if user.is_staff else Q(owner=user) | Q(pk__in=user.shared_studies.values("pk"))
    return Study.objects.filter(visible).select_related("owner", "job").order_by("-pk")


def get_study_or_404(request: HttpRequest, pk: int) -> Study:
    return get_object_or_404(get_visible_studies(request), pk=pk)


def is_study_owner(request: HttpRequest, study: Study) -> bool:
    return get_request_user(request).is_staff or study.owner_id == request.user.pk


def require_owner(request: HttpRequest, study: Study) -> None:
    if not is_study_owner(request, study):
        raise PermissionDenied("Only the study's owner or an admin may do this.")


def get_visible_datasets(request: HttpRequest) -> QuerySet[Dataset]:
    """All ready datasets, and the deleted or replaced ones that a visible study uses."""
    in_use = Q(state=Dataset.State.RETIRED, pk__in=get_visible_studies(request).values("conditions__dataset"))
    return Dataset.objects.filter(Q(state=Dataset.State.READY) | in_use).order_by("name", "-pk")


def get_dataset_or_404(request: HttpRequest, pk: int) -> Dataset:
    return get_object_or_404(get_visible_datasets(request), pk=pk)


def get_visible_jobs(request: HttpRequest) -> QuerySet[Job]:
    user = get_request_user(request)
    visible = Q() if user.is_staff else Q(owner=user) | Q(pk__in=get_visible_studies(request).values("job"))
    return Job.objects.filter(visible).select_related("owner").order_by("-pk")


def get_job_or_404(request: HttpRequest, pk: int) -> Job:
    return get_object_or_404(get_visible_jobs(request), pk=pk)
