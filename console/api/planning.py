"""The planning endpoints of a study: power, applying a design, and the preregistration."""

from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.api.annotators import FILE_RESPONSE
from console.api.base import JOB_STARTED_RESPONSES, BaseViewSet
from console.study_downloads import build_preregistration_response
from evaluation import planning


class PowerQuerySerializer(serializers.Serializer):
    measure = serializers.CharField(required=False, help_text="It or `difference` replaces the study's hypotheses.")
    difference = serializers.FloatField(required=False)
    baseline = serializers.FloatField(required=False, help_text="The mean of the other condition.")
    dataset = serializers.CharField(required=False)
    seconds = serializers.FloatField(required=False, help_text="For one trial.")
    target = serializers.FloatField(required=False, help_text="The power to reach. The default is 0.8.")
    seed = serializers.IntegerField(required=False, min_value=0)
    hourly_rate = serializers.FloatField(required=False)
    optimize = serializers.BooleanField(required=False, help_text="Find the design with the fewest paid hours.")
    items = serializers.IntegerField(required=False, min_value=2, help_text="The most that `optimize` may use.")
    max_minutes = serializers.FloatField(required=False, help_text="For each annotator in `optimize`. Default: 30.")


@extend_schema_serializer(component_name="PowerPoint")
class CurvePointSerializer(serializers.Serializer):
    annotators = serializers.IntegerField()
    annotators_per_item = serializers.IntegerField()
    trials_per_annotator = serializers.IntegerField()
    hours = serializers.FloatField()
    power = serializers.FloatField()
    runs = serializers.IntegerField(help_text="Of the simulation. 0 if the report would have no test.")
    items = serializers.IntegerField()
    cost = serializers.FloatField(allow_null=True)


@extend_schema_serializer(component_name="Power")
class PowerAnalysisSerializer(serializers.Serializer):
    needed = CurvePointSerializer(allow_null=True)
    planned = CurvePointSerializer(allow_null=True)
    target = serializers.FloatField()
    summary = serializers.CharField()
    assumptions = serializers.ListField(child=serializers.CharField())
    curve = CurvePointSerializer(many=True, source="points")
    datasets = serializers.ListField(child=serializers.CharField(), help_text="Those that `items` is about.")


@extend_schema_serializer(component_name="Design")
class DesignRequestSerializer(serializers.Serializer):
    items = serializers.IntegerField()
    annotators_per_item = serializers.IntegerField()
    trials_per_annotator = serializers.IntegerField()
    datasets = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Those that get `items`. The default is the first."
    )
    name = serializers.CharField(
        required=False, max_length=100, help_text="Resize a copy with this name. Required unless the study is a draft."
    )


@extend_schema_serializer(component_name="Detectable")
class SensitivitySerializer(serializers.Serializer):
    measure = serializers.CharField()
    difference = serializers.FloatField(allow_null=True, help_text="The smallest that has a power of 80%.")
    is_sufficient = serializers.BooleanField()
    text = serializers.CharField()


class PlanningActionsViewSet(BaseViewSet):
    @extend_schema(
        operation_id="studies_power_retrieve", parameters=[PowerQuerySerializer], responses=PowerAnalysisSerializer
    )
    @action(["get"], detail=True, url_path="power")
    def compute_power(self, request: Request, pk: str) -> Response:
        """The annotators that the study needs or, with `optimize`, its cheapest design. This takes a few seconds."""
        study = self.get_object()
        options = self.validate_data(PowerQuerySerializer, request.query_params)
        return Response(PowerAnalysisSerializer(planning.compute_study_power(study, **options)).data)

    @extend_schema(
        operation_id="studies_design_create", request=DesignRequestSerializer, responses=JOB_STARTED_RESPONSES
    )
    @action(["post"], detail=True, url_path="design")
    def apply_design(self, request: Request, pk: str) -> Response:
        """Give a draft, or a copy that keeps the pilot's variances, the size that `power` found."""
        study, data = self.get_object(), self.validate_data(DesignRequestSerializer)
        name = data.pop("name", None)
        return self.build_job_response(planning.submit_design_job(study, planning.DesignSize(**data), self.user, name))

    @extend_schema(operation_id="studies_preregistration.md_retrieve", responses=FILE_RESPONSE)
    @action(["get"], detail=True, url_path=r"preregistration\.md")
    def download_preregistration(self, request: Request, pk: str) -> HttpResponseBase:
        """The plan as a Markdown document."""
        return build_preregistration_response(self.get_object())
