"""The base view set: authentication, pagination, error responses and job responses."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.models import User
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import serializers, status
from rest_framework.authentication import SessionAuthentication, TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.pagination import PageNumberPagination
from rest_framework.parsers import BaseParser, JSONParser
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from console import permissions
from console.accounts import get_token_user
from console.job_redirects import get_public_result
from corpus.exceptions import BadInput
from jobs.models import Job

ID_PATTERN = "[0-9]{1,18}"


class BearerTokenAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        if user := get_token_user(key):
            return user, None
        raise AuthenticationFailed("This is not a token of any user. Make one on your account page.")


class BearerTokenScheme(OpenApiAuthenticationExtension):
    target_class = BearerTokenAuthentication
    name = "userToken"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "From your account page."}


class DefaultPagination(PageNumberPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000


class JobSerializer(serializers.ModelSerializer):
    progress = serializers.FloatField(help_text="From 0 to 1.")
    owner = serializers.CharField(allow_null=True)
    result = serializers.SerializerMethodField(
        help_text="The id of the `study` or `dataset` that it made, and any `notes`."
    )

    class Meta:
        model = Job
        fields = ["id", "title", "state", "progress", "error", "result", "owner", "created", "ended"]

    def get_result(self, job: Job) -> dict[str, Any]:
        return get_public_result(job)


JOB_STARTED_RESPONSES = {202: JobSerializer}


class BaseViewSet(GenericViewSet):
    authentication_classes = [BearerTokenAuthentication, SessionAuthentication]
    parser_classes: list[type[BaseParser]] = [JSONParser]
    pagination_class = DefaultPagination
    lookup_value_regex = ID_PATTERN
    filter_backends = []

    @property
    def user(self) -> User:
        return permissions.get_request_user(self.request)

    def validate_data(self, serializer_class: type[serializers.Serializer], data: Any = None) -> dict[str, Any]:
        serializer = serializer_class(data=self.request.data if data is None else data)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    def paginate_response(
        self, rows: Any, serializer_class: type[serializers.Serializer], prefetch: Callable[[Any], Any] = list
    ) -> Response:
        """`prefetch` adds the data that is loaded only for the rows of the current page."""
        page = serializer_class(
            prefetch(self.paginate_queryset(rows)), many=True, context=self.get_serializer_context()
        )
        return self.get_paginated_response(page.data)

    def build_job_response(self, job: Job) -> Response:
        return Response(
            JobSerializer(job).data, status.HTTP_202_ACCEPTED, headers={"Location": f"/api/v1/jobs/{job.pk}"}
        )

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, BadInput):
            return Response({"detail": str(exc), "problems": exc.problems}, status.HTTP_400_BAD_REQUEST)
        return super().handle_exception(exc)


def build_empty_response() -> Response:
    return Response(status=status.HTTP_204_NO_CONTENT)
