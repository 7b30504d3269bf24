from django.contrib.auth.models import User
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from console import accounts, permissions
from console.api.base import BaseViewSet, build_empty_response
from console.view_helpers import build_absolute_url


class UserSerializer(serializers.Serializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField(source="username", max_length=150)
    admin = serializers.BooleanField(source="is_staff", default=False)
    last_login = serializers.DateTimeField(read_only=True, allow_null=True)


class RoleSerializer(serializers.Serializer):
    admin = serializers.BooleanField()


class UserViewSet(ListModelMixin, RetrieveModelMixin, BaseViewSet):
    """For admins."""

    queryset = User.objects.none()
    serializer_class = UserSerializer

    def get_queryset(self) -> QuerySet[User]:
        permissions.require_admin(self.request)
        return User.objects.order_by("username")

    def create(self, request: Request) -> Response:
        """Add a user, who has no password. For admins."""
        permissions.require_admin(request)
        data = self.validate_data(UserSerializer)
        user = accounts.add_user(data["username"], admin=data["is_staff"])
        return Response(UserSerializer(user).data, status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        """Remove a user. Their studies and every answer are kept. For admins."""
        accounts.remove_user(self.get_object())
        return build_empty_response()

    @extend_schema(request=RoleSerializer)
    @action(["put"], detail=True, url_path="role", url_name="role")
    def set_role(self, request: Request, pk: str) -> Response:
        """Make them an admin or a researcher. For admins."""
        user = self.get_object()
        accounts.set_admin(user, self.validate_data(RoleSerializer)["admin"])
        return Response(UserSerializer(user).data)

    @extend_schema(request=None, responses=inline_serializer("SignInLink", {"link": serializers.CharField()}))
    @action(["post"], detail=True, url_path="link", url_name="link")
    def create_link(self, request: Request, pk: str) -> Response:
        """A sign-in link that works once. For admins."""
        return Response({"link": build_absolute_url(request, accounts.create_sign_in_path(self.get_object()))})

    @action(["get"], detail=False, url_path="me", url_name="me")
    def get_current_user(self, request: Request) -> Response:
        """Whose token this is."""
        return Response(UserSerializer(self.user).data)
