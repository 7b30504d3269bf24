from django.urls import include, path
from django.views.generic import TemplateView
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.permissions import IsAuthenticated
from rest_framework.routers import SimpleRouter

from console.api.base import BaseViewSet
from console.api.datasets import DatasetViewSet
from console.api.jobs import JobViewSet
from console.api.studies import StudyViewSet
from console.api.users import UserViewSet

router = SimpleRouter(trailing_slash=False)
for name, view_set in {
    "datasets": DatasetViewSet,
    "studies": StudyViewSet,
    "jobs": JobViewSet,
    "users": UserViewSet,
}.items():
    router.register(name, view_set, basename=f"api-{name}")

schema = SpectacularJSONAPIView.as_view(
    authentication_classes=BaseViewSet.authentication_classes, permission_classes=[IsAuthenticated]
)

urlpatterns = [
    path("api/v1/", include(router.urls)),
    path("api/v1/schema", schema, name="api-schema"),
    path("api/v1/docs", TemplateView.as_view(template_name="console/api.html"), name="api-docs"),
]
