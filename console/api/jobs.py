from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from console import permissions
from console.api.base import BaseViewSet, JobSerializer
from jobs import queue
from jobs.models import Job


class JobViewSet(ListModelMixin, RetrieveModelMixin, BaseViewSet):
    """Slow work. Ask again until its `state` is no longer `running`."""

    queryset = Job.objects.none()
    serializer_class = JobSerializer

    def get_queryset(self) -> QuerySet[Job]:
        return permissions.get_visible_jobs(self.request)

    @extend_schema(request=None)
    @action(["post"], detail=True, url_path="cancel", url_name="cancel")
    def cancel_job(self, request: Request, pk: str) -> Response:
        """Stop a running job."""
        queue.cancel_job(self.get_object())
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True, url_path="retry", url_name="retry")
    def retry_job(self, request: Request, pk: str) -> Response:
        """Go on with a job that failed or was cancelled."""
        queue.retry_job(self.get_object())
        return self.retrieve(request)
