"""Rehearse a study with a language model."""

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.models import Study
from annotation.simulation import model_runner
from console.api.base import JOB_STARTED_RESPONSES, BaseViewSet
from verbalizers.llm.methods import ChatVerbalizer


class ModelRehearsalSerializer(serializers.Serializer):
    endpoint = serializers.CharField()
    model = serializers.CharField()
    options = serializers.DictField(default=dict, help_text="Request options, such as `temperature`.")


class ModelRehearsalViewSet(BaseViewSet):
    def parse_model(self, study: Study) -> ChatVerbalizer:
        data = self.validate_data(ModelRehearsalSerializer)
        chat = model_runner.parse_model_options(data.pop("options") | data)
        model_runner.check_model_permission(study, chat, self.user)
        return chat

    @extend_schema(
        operation_id="studies_rehearse_model_estimate_create",
        request=ModelRehearsalSerializer,
        responses=inline_serializer("RehearsalEstimate", {"estimate": serializers.CharField()}),
    )
    @action(["post"], detail=True, url_path="rehearse/model/estimate")
    def estimate_model_rehearsal(self, request: Request, pk: str) -> Response:
        """What a rehearsal with this model would send. Empty if every reply is cached."""
        study = self.get_object()
        return Response({"estimate": model_runner.estimate_model_cost(study, self.parse_model(study))})

    @extend_schema(
        operation_id="studies_rehearse_model_create", request=ModelRehearsalSerializer, responses=JOB_STARTED_RESPONSES
    )
    @action(["post"], detail=True, url_path="rehearse/model")
    def start_model_rehearsal(self, request: Request, pk: str) -> Response:
        """Have a language model answer a copy, or resume an interrupted rehearsal."""
        study = self.get_object()
        _, job = model_runner.submit_model_rehearsal(study, self.parse_model(study), owner=self.user)
        return self.build_job_response(job)
