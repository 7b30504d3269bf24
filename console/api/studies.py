"""The study endpoints of the HTTP API."""

from functools import partial
from typing import IO, Any

from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_serializer, extend_schema_view
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.parsers import BaseParser, JSONParser
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.config import StudyConfig
from annotation.design.size_estimation import estimate_config_size
from annotation.models import Study
from annotation.queries.progress import count_included_finishers
from annotation.queries.slots import count_slots
from annotation.screens.previews import render_item_previews
from annotation.services import drafts, sharing, study_jobs
from annotation.services.validation import find_explanation_issues
from console import permissions
from console.api.annotators import FILE_RESPONSE, PILOT_PARAMETER, AnnotatorActionsViewSet
from console.api.base import JOB_STARTED_RESPONSES, JobSerializer, build_empty_response
from console.api.config_schema import StudyConfigSchemaExtension  # noqa: F401  # Registers itself.
from console.api.model_rehearsals import ModelRehearsalViewSet
from console.api.planning import PlanningActionsViewSet, SensitivitySerializer
from console.report_downloads import build_answers_response, build_report_file_response, get_report_cache
from console.study_downloads import build_study_file_response
from console.view_helpers import build_absolute_url
from corpus.exceptions import BadInput
from corpus.io.validation import validate_model
from corpus.io.yaml_files import read_yaml
from corpus.uploads import save_temporarily
from evaluation.planning import estimate_config_sensitivity

REVISION_PARAMETER = OpenApiParameter(
    "If-Match", location="header", description="The `revision` that you edited. 412 if it has been replaced since."
)


class StudyFileParser(BaseParser):
    media_type = "application/yaml"

    def parse(self, stream: IO[bytes], media_type: str | None = None, parser_context: Any = None) -> Any:
        with save_temporarily(SimpleUploadedFile("study.yaml", stream.read())) as upload_path:
            return read_yaml(upload_path) or {}


@extend_schema_serializer(component_name="Study")
class StudySerializer(serializers.ModelSerializer):
    plan = serializers.DictField(source="source", help_text="The study file, with every default filled in.")
    revision = serializers.CharField(help_text="Changes with `plan`. Send it as `If-Match` when you update a draft.")
    owner = serializers.CharField(allow_null=True)
    shared_with = serializers.ListField(source="shared_with.all", child=serializers.CharField())
    simulated_by = serializers.CharField(help_text="The language model that gave the answers, if one did.")
    link = serializers.SerializerMethodField(help_text="Where annotators join. Null for a draft or a simulated study.")
    places = serializers.SerializerMethodField()
    counted = serializers.SerializerMethodField(help_text="How many finished annotators count in the results.")

    class Meta:
        model = Study
        fields = [
            *("id", "name", "state", "simulated", "simulated_by", "link", "places", "job", "owner", "shared_with"),
            *("digest", "created", "opened", "closed", "plan", "revision", "counted"),
        ]

    def get_link(self, study: Study) -> str | None:
        is_joinable = study.state != Study.State.DRAFT and not study.simulated
        return build_absolute_url(self.context["request"], study.join_path) if is_joinable else None

    def get_counted(self, study: Study) -> int:
        return count_included_finishers(study)

    def get_places(self, study: Study) -> dict[str, int]:
        counts = count_slots(study)
        return {
            "places": counts.total,
            "finished": counts.finished,
            "working": counts.working,
            "idle": counts.idle,
            "free": counts.free,
        }


@extend_schema_serializer(component_name="Size")
class StudySizeSerializer(serializers.Serializer):
    items = serializers.IntegerField()
    annotators = serializers.IntegerField()
    fewest_trials = serializers.IntegerField()
    most_trials = serializers.IntegerField()
    minutes = serializers.IntegerField(help_text="A guess, for an annotator with the most trials.")
    hours = serializers.FloatField(help_text="A guess, for all together.")
    exact = serializers.BooleanField(help_text="False if the number of items is known only once they are sampled.")
    untestable = serializers.CharField(help_text="A warning if a condition has too few annotators for a test.")
    detectable = SensitivitySerializer(many=True, help_text="For each hypothesis, or else the task's first measure.")


@extend_schema_serializer(component_name="State")
class StateChangeSerializer(serializers.Serializer):
    state = serializers.ChoiceField(["pilot", "open", "paused", "closed"])


@extend_schema_serializer(component_name="Copy")
class CopyRequestSerializer(serializers.Serializer):
    name = serializers.CharField(max_length=100)


@extend_schema_serializer(component_name="Sharing")
class SharingSerializer(serializers.Serializer):
    users = serializers.ListField(child=serializers.CharField(), max_length=500)


@extend_schema_serializer(component_name="Estimates")
class CostEstimatesSerializer(serializers.Serializer):
    estimates = serializers.ListField(child=serializers.CharField())


@extend_schema_serializer(component_name="Fault")
class ExplanationIssueSerializer(serializers.Serializer):
    dataset = serializers.CharField(source="item.dataset.name")
    item = serializers.CharField(source="item.instance.key")
    condition = serializers.CharField()
    cause = serializers.CharField(source="message")


@extend_schema_serializer(component_name="ItemScreen")
class ScreenPreviewSerializer(serializers.Serializer):
    html = serializers.CharField()
    questions = serializers.ListField(child=serializers.DictField())


@extend_schema_serializer(component_name="Item")
class ItemPreviewSerializer(serializers.Serializer):
    dataset = serializers.CharField(source="item.dataset.name")
    item = serializers.CharField(source="item.instance.key")
    role = serializers.CharField(source="item.role")
    shown = serializers.DictField(
        source="html_by_condition",
        child=serializers.CharField(allow_null=True),
        help_text="The HTML in each condition. Null where it is missing.",
    )
    screens = serializers.DictField(
        source="screens_by_condition",
        child=ScreenPreviewSerializer(many=True),
        help_text="The screens in each condition or pair, with their questions, as annotators get them.",
    )


@extend_schema_view(
    list=extend_schema(operation_id="studies_list"), retrieve=extend_schema(operation_id="studies_retrieve")
)
class StudyViewSet(
    ListModelMixin, RetrieveModelMixin, ModelRehearsalViewSet, PlanningActionsViewSet, AnnotatorActionsViewSet
):
    """Studies that you own or that are shared with you. Admins see all."""

    queryset = Study.objects.none()
    serializer_class = StudySerializer
    parser_classes = [JSONParser, StudyFileParser]

    def get_queryset(self) -> QuerySet[Study]:
        return permissions.get_visible_studies(self.request)

    def handle_exception(self, exc: Exception) -> Response:
        response = super().handle_exception(exc)
        if isinstance(exc, BadInput) and "stale_revision" in exc.codes:
            response.status_code = status.HTTP_412_PRECONDITION_FAILED
        return response

    def parse_config(self) -> StudyConfig:
        return validate_model(StudyConfig, self.request.data, "The study file")

    def build_study_response(self, study: Study, status_code: int = status.HTTP_200_OK) -> Response:
        return Response(self.get_serializer(study).data, status_code)

    @extend_schema(operation_id="studies_create", request=StudyConfig, responses=JOB_STARTED_RESPONSES)
    def create(self, request: Request) -> Response:
        """Make a draft from a study file. Its explanations are then computed in the study's `job`, if they are free."""
        return self.build_job_response(study_jobs.submit_save_job(self.parse_config(), self.user))

    @extend_schema(
        operation_id="studies_update",
        parameters=[REVISION_PARAMETER],
        request=StudyConfig,
        responses=JOB_STARTED_RESPONSES,
    )
    def update(self, request: Request, pk: str) -> Response:
        """Give a draft another study file."""
        draft = self.get_object()
        entity_tag = request.headers.get("If-Match", "*")
        revision = None if entity_tag == "*" else entity_tag.strip('"')
        return self.build_job_response(study_jobs.submit_save_job(self.parse_config(), self.user, draft, revision))

    @extend_schema(operation_id="studies_destroy")
    def destroy(self, request: Request, pk: str) -> Response:
        """For its owner and admins, and only if no person has joined or been given a workbook."""
        study = self.get_object()
        permissions.require_owner(request, study)
        drafts.delete_study(study)
        return build_empty_response()

    @extend_schema(operation_id="studies_size_create", request=StudyConfig, responses=StudySizeSerializer)
    @action(["post"], detail=False, url_path="size")
    def estimate_size(self, request: Request) -> Response:
        """The annotators and minutes that a study file would need, and the smallest difference that it can detect."""
        config = self.parse_config()
        size = vars(estimate_config_size(config)) | {"detectable": estimate_config_sensitivity(config)}
        return Response(StudySizeSerializer(size).data)

    @extend_schema(
        operation_id="studies_state_create",
        request=StateChangeSerializer,
        responses={200: StudySerializer} | JOB_STARTED_RESPONSES,
    )
    @action(["post"], detail=True, url_path="state")
    def change_state(self, request: Request, pk: str) -> Response:
        """Pilot, open, pause or close. Leaving the draft freezes the study, which is a job."""
        study = self.get_object()
        job = study_jobs.request_state_change(study, self.validate_data(StateChangeSerializer)["state"], self.user)
        return self.build_job_response(job) if job else self.build_study_response(study)

    @extend_schema(operation_id="studies_estimates_retrieve", responses=CostEstimatesSerializer)
    @action(["get"], detail=True, url_path="estimates")
    def estimate_costs(self, request: Request, pk: str) -> Response:
        """What `compute` would send to language models."""
        return Response({"estimates": drafts.estimate_llm_costs(self.get_object())})

    @extend_schema(operation_id="studies_compute_create", request=None, responses=JOB_STARTED_RESPONSES)
    @action(["post"], detail=True, url_path="compute")
    def compute_explanations(self, request: Request, pk: str) -> Response:
        """Compute the explanations that a draft lacks."""
        return self.build_job_response(drafts.compute_explanations(self.get_object()))

    @extend_schema(operation_id="studies_faults_list", responses=ExplanationIssueSerializer(many=True))
    @action(["get"], detail=True, url_path="faults")
    def list_issues(self, request: Request, pk: str) -> Response:
        """The explanations that are missing or leak, and so keep a draft from opening."""
        return self.paginate_response(find_explanation_issues(self.get_object()), ExplanationIssueSerializer)

    @extend_schema(operation_id="studies_replace_create", request=None, responses=JOB_STARTED_RESPONSES)
    @action(["post"], detail=True, url_path="replace")
    def replace_items(self, request: Request, pk: str) -> Response:
        """Replace the items that have faults."""
        return self.build_job_response(study_jobs.submit_replacement_job(self.get_object(), self.user))

    @extend_schema(operation_id="studies_items_list", responses=ItemPreviewSerializer(many=True))
    @action(["get"], detail=True, url_path="items")
    def list_items(self, request: Request, pk: str) -> Response:
        """Every item in every condition."""
        study = self.get_object()
        items = study.shown_items.select_related("instance", "dataset")
        return self.paginate_response(items, ItemPreviewSerializer, partial(render_item_previews, study))

    @extend_schema(operation_id="studies_rehearse_create", request=None, responses=JOB_STARTED_RESPONSES)
    @action(["post"], detail=True, url_path="rehearse")
    def simulate_study(self, request: Request, pk: str) -> Response:
        """Run simulated annotators through a copy."""
        return self.build_job_response(study_jobs.submit_simulation_job(self.get_object(), self.user))

    @extend_schema(operation_id="studies_copy_create", request=CopyRequestSerializer, responses={201: StudySerializer})
    @action(["post"], detail=True, url_path="copy")
    def copy_study(self, request: Request, pk: str) -> Response:
        """A new draft with the same design, items and explanations."""
        copy = drafts.copy_study(self.get_object(), self.validate_data(CopyRequestSerializer)["name"], self.user)
        return self.build_study_response(copy, status.HTTP_201_CREATED)

    @extend_schema(operation_id="studies_sharing_update", request=SharingSerializer)
    @action(["put"], detail=True, url_path="sharing")
    def share_study(self, request: Request, pk: str) -> Response:
        """Share it with these users and no others. For its owner and admins."""
        study = self.get_object()
        permissions.require_owner(request, study)
        sharing.share_study(study, self.validate_data(SharingSerializer)["users"])
        return self.build_study_response(study)

    @extend_schema(operation_id="studies_study.yaml_retrieve", responses=FILE_RESPONSE)
    @action(["get"], detail=True, url_path=r"study\.yaml")
    def download_study_file(self, request: Request, pk: str) -> HttpResponseBase:
        """The study file."""
        return build_study_file_response(self.get_object().config)

    @extend_schema(operation_id="studies_answers.csv_retrieve", parameters=[PILOT_PARAMETER], responses=FILE_RESPONSE)
    @action(["get"], detail=True, url_path=r"answers\.csv")
    def download_answers(self, request: Request, pk: str) -> HttpResponseBase:
        """The answers table."""
        return build_answers_response(request, int(pk))

    @extend_schema(
        operation_id="studies_report",
        parameters=[PILOT_PARAMETER, OpenApiParameter("kind", location="path", enum=["json", "xlsx", "tex", "zip"])],
        responses=FILE_RESPONSE | {202: JobSerializer},
    )
    @action(["get"], detail=True, url_path=r"report\.(?P<kind>json|xlsx|tex|zip)")
    def download_report(self, request: Request, pk: str, kind: str) -> HttpResponseBase:
        """The report. For a large study you get a job first: when that is done, fetch its `then`."""
        cache, filename = get_report_cache(request, int(pk)), f"report.{kind}"
        if not cache.requires_job(filename):
            return build_report_file_response(request, cache, filename)
        response = self.build_job_response(cache.get_or_submit_job(filename, self.user))
        response.data["then"] = f"{request.path}?as_of={cache.key}"
        if cache.pilot:
            response.data["then"] += "&pilot=1"
        return response
