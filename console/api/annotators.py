"""A study's annotators, invitations and offline workbooks."""

from functools import partial
from typing import Any

from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_serializer
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.models import Annotator, Invitation
from annotation.prolific import sync
from annotation.queries.own_answers import build_own_answer_rows
from annotation.queries.progress import build_annotator_rows
from annotation.services import annotators, enrollment, submissions
from console.api.base import ID_PATTERN, BaseViewSet, build_empty_response
from console.report_downloads import is_pilot_requested
from console.study_downloads import (
    build_payments_response,
    build_prolific_approvals_response,
    build_prolific_bonuses_response,
    build_workbook_response,
)
from console.view_helpers import build_absolute_url
from corpus.uploads import save_temporarily

FILE_RESPONSE: dict[Any, Any] = {(200, "*/*"): OpenApiTypes.BINARY}
PILOT_PARAMETER = OpenApiParameter("pilot", enum=["1"], description="The pilot's answers instead.")


@extend_schema_serializer(component_name="Annotator")
class AnnotatorRowSerializer(serializers.Serializer):
    number = serializers.IntegerField(source="annotator.number")
    annotator = serializers.CharField(source="progress.annotator", help_text="The pseudonym.")
    state = serializers.CharField(source="progress.state")
    pilot = serializers.BooleanField(source="annotator.pilot")
    offline = serializers.BooleanField(source="annotator.offline")
    idle = serializers.BooleanField(source="is_idle")
    released = serializers.BooleanField(
        source="annotator.released", help_text="Replaced by you or through Prolific, and not for being idle."
    )
    trials = serializers.IntegerField(source="progress.trials")
    planned = serializers.IntegerField(source="progress.planned")
    failed_checks = serializers.IntegerField(source="progress.failed_checks")
    median_seconds = serializers.FloatField(source="progress.median_seconds", allow_null=True)
    copies = serializers.IntegerField(source="progress.copies", allow_null=True, help_text="Null if not counted.")
    pastes = serializers.IntegerField(source="progress.pastes", allow_null=True)
    tab_departures = serializers.IntegerField(source="progress.tab_departures", allow_null=True)
    last_active = serializers.DateTimeField(source="annotator.last_active")
    excluded = serializers.CharField(
        source="progress.excluded", help_text="Why the report leaves them out, by a rule or by hand."
    )


@extend_schema_serializer(component_name="OwnAnswer")
class OwnAnswerSerializer(serializers.Serializer):
    when = serializers.CharField(help_text="`before` or `after`.")
    question = serializers.CharField()
    text = serializers.CharField()
    value = serializers.JSONField()


@extend_schema_serializer(component_name="OwnAnswers")
class OwnAnswerRowSerializer(serializers.Serializer):
    number = serializers.IntegerField(source="annotator.number")
    annotator = serializers.CharField(source="progress.annotator", help_text="The pseudonym.")
    pilot = serializers.BooleanField(source="annotator.pilot")
    excluded = serializers.CharField(source="progress.excluded")
    answers = OwnAnswerSerializer(many=True)


@extend_schema_serializer(component_name="Exclusion")
class ExclusionSerializer(serializers.Serializer):
    reason = serializers.CharField(max_length=2000)


@extend_schema_serializer(component_name="Invite")
class InvitationRequestSerializer(serializers.Serializer):
    names = serializers.ListField(child=serializers.CharField())


@extend_schema_serializer(component_name="Invitation")
class InvitationSerializer(serializers.Serializer):
    name = serializers.CharField()
    link = serializers.SerializerMethodField()
    state = serializers.CharField(source="annotator.state", allow_null=True, help_text="Null until it is used.")

    def get_link(self, invitation: Invitation) -> str:
        return build_absolute_url(self.context["request"], invitation.path)


@extend_schema_serializer(component_name="Invited")
class CreatedInvitationsSerializer(serializers.Serializer):
    invitations = InvitationSerializer(many=True)
    notes = serializers.ListField(child=serializers.CharField(), help_text="What to know before sending the links.")


@extend_schema_serializer(component_name="HandOut")
class WorkbookAllocationSerializer(serializers.Serializer):
    count = serializers.IntegerField(min_value=1, write_only=True)
    numbers = serializers.ListField(child=serializers.IntegerField(), read_only=True)


@extend_schema_serializer(component_name="Intake")
class WorkbookImportSerializer(serializers.Serializer):
    file = serializers.FileField(write_only=True)
    annotator = serializers.CharField(source="annotator.pseudonym", read_only=True)
    stored = serializers.IntegerField(source="stored_count", read_only=True, help_text="New answers.")
    blank = serializers.ListField(
        source="blank_cells", child=serializers.CharField(), read_only=True, help_text="Cells of unanswered trials."
    )
    blank_questions = serializers.ListField(
        source="blank_question_cells",
        child=serializers.CharField(),
        read_only=True,
        help_text="Cells of unanswered required questions outside the trials.",
    )
    state = serializers.CharField(source="annotator.state", read_only=True)


class ProlificMismatchSerializer(serializers.Serializer):
    annotator = serializers.CharField(help_text="Empty for someone who never joined.")
    prolific_pid = serializers.CharField()
    status = serializers.CharField(help_text="Of the submission on Prolific. Empty if there is none.")
    problem = serializers.CharField()


class ProlificSyncSerializer(serializers.Serializer):
    mismatches = ProlificMismatchSerializer(many=True)


class AnnotatorActionsViewSet(BaseViewSet):
    def get_annotator(self, number: str) -> Annotator:
        return get_object_or_404(self.get_object().annotators, number=int(number))

    @extend_schema(operation_id="studies_annotators_list", responses=AnnotatorRowSerializer(many=True))
    @action(["get"], detail=True, url_path="annotators")
    def list_annotators(self, request: Request, pk: str) -> Response:
        """How far each has come."""
        study = self.get_object()
        return self.paginate_response(
            study.annotators.select_related("slot"), AnnotatorRowSerializer, partial(build_annotator_rows, study)
        )

    @extend_schema(operation_id="studies_own_answers_list", responses=OwnAnswerRowSerializer(many=True))
    @action(["get"], detail=True, url_path="own-answers")
    def list_own_answers(self, request: Request, pk: str) -> Response:
        """Each annotator's answers to your `before` and `after` questions, whether or not they are excluded."""
        study = self.get_object()
        return self.paginate_response(
            study.annotators.select_related("slot"), OwnAnswerRowSerializer, partial(build_own_answer_rows, study)
        )

    @extend_schema(
        operation_id="studies_annotators_exclusion_update", request=ExclusionSerializer, responses={204: None}
    )
    @action(["put"], detail=True, url_path=f"annotators/(?P<number>{ID_PATTERN})/exclusion")
    def exclude_annotator(self, request: Request, pk: str, number: str) -> Response:
        """Leave an annotator out of the results. Their answers are kept."""
        annotator = self.get_annotator(number)
        annotators.exclude_annotator(annotator, self.validate_data(ExclusionSerializer)["reason"])
        return build_empty_response()

    @extend_schema(operation_id="studies_annotators_exclusion_destroy", responses={204: None})
    @exclude_annotator.mapping.delete
    def include_annotator(self, request: Request, pk: str, number: str) -> Response:
        """Undo your exclusion, or else include someone who finished late. The study's own rules still apply."""
        annotators.include_annotator(self.get_annotator(number))
        return build_empty_response()

    @extend_schema(operation_id="studies_annotators_release_create", request=None, responses={204: None})
    @action(["post"], detail=True, url_path=f"annotators/(?P<number>{ID_PATTERN})/release")
    def release_slot(self, request: Request, pk: str, number: str) -> Response:
        """Free the place of someone who will not finish. Their answers are kept."""
        annotators.release_slot(self.get_annotator(number))
        return build_empty_response()

    @extend_schema(operation_id="studies_annotators_withdraw_create", request=None, responses={204: None})
    @action(["post"], detail=True, url_path=f"annotators/(?P<number>{ID_PATTERN})/withdraw")
    def withdraw_annotator(self, request: Request, pk: str, number: str) -> Response:
        """Erase the answers of someone who has asked for it. This cannot be undone."""
        submissions.withdraw_annotator(self.get_annotator(number))
        return build_empty_response()

    @extend_schema(operation_id="studies_invitations_list", responses=InvitationSerializer(many=True))
    @action(["get"], detail=True, url_path="invitations")
    def list_invitations(self, request: Request, pk: str) -> Response:
        """The personal links."""
        return self.paginate_response(
            self.get_object().invitations.select_related("annotator").order_by("pk"), InvitationSerializer
        )

    @extend_schema(
        operation_id="studies_invitations_create",
        request=InvitationRequestSerializer,
        responses={201: CreatedInvitationsSerializer},
    )
    @list_invitations.mapping.post
    def create_invitations(self, request: Request, pk: str) -> Response:
        """Make a personal link for each name."""
        study = self.get_object()
        invitations = annotators.create_invitations(study, self.validate_data(InvitationRequestSerializer)["names"])
        result = {"invitations": invitations, "notes": annotators.get_invitation_warnings(study, invitations)}
        return Response(
            CreatedInvitationsSerializer(result, context=self.get_serializer_context()).data, status.HTTP_201_CREATED
        )

    @extend_schema(operation_id="studies_payment.csv_retrieve", responses=FILE_RESPONSE)
    @action(["get"], detail=True, url_path=r"payment\.csv")
    def download_payments(self, request: Request, pk: str) -> HttpResponseBase:
        """Who is behind each pseudonym."""
        return build_payments_response(self.get_object())

    @extend_schema(
        operation_id="studies_prolific_approvals_retrieve", parameters=[PILOT_PARAMETER], responses=FILE_RESPONSE
    )
    @action(["get"], detail=True, url_path=r"prolific-approvals\.csv")
    def download_prolific_approvals(self, request: Request, pk: str) -> HttpResponseBase:
        """The participant ids for Prolific's bulk approval."""
        return build_prolific_approvals_response(self.get_object(), is_pilot_requested(request))

    @extend_schema(
        operation_id="studies_prolific_bonuses_retrieve", parameters=[PILOT_PARAMETER], responses=FILE_RESPONSE
    )
    @action(["get"], detail=True, url_path=r"prolific-bonuses\.csv")
    def download_prolific_bonuses(self, request: Request, pk: str) -> HttpResponseBase:
        """The participant ids and amounts for Prolific's bulk bonus payment."""
        return build_prolific_bonuses_response(self.get_object(), is_pilot_requested(request))

    @extend_schema(
        operation_id="studies_workbooks_create",
        request=WorkbookAllocationSerializer,
        responses={201: WorkbookAllocationSerializer},
    )
    @action(["post"], detail=True, url_path="workbooks")
    def allocate_workbooks(self, request: Request, pk: str) -> Response:
        """Take places for annotators who answer offline."""
        allocated = enrollment.allocate_offline_slots(
            self.get_object(), self.validate_data(WorkbookAllocationSerializer)["count"]
        )
        return Response({"numbers": [annotator.number for annotator in allocated]}, status.HTTP_201_CREATED)

    @extend_schema(operation_id="studies_workbooks_.xlsx_retrieve", responses=FILE_RESPONSE)
    @action(["get"], detail=True, url_path=rf"workbooks/(?P<number>{ID_PATTERN})\.xlsx")
    def download_workbook(self, request: Request, pk: str, number: str) -> HttpResponseBase:
        """An offline annotator's empty workbook."""
        return build_workbook_response(self.get_object(), int(number))

    @extend_schema(
        operation_id="studies_workbooks_take_in_create",
        request=WorkbookImportSerializer,
        responses=WorkbookImportSerializer,
    )
    @action(["post"], detail=True, url_path="workbooks/take-in", parser_classes=[MultiPartParser])
    def import_workbook(self, request: Request, pk: str) -> Response:
        """Store a filled workbook's answers, all or none."""
        from annotation.offline.workbook_import import import_workbook  # noqa: PLC0415  # Loads pandas.

        study = self.get_object()
        with save_temporarily(self.validate_data(WorkbookImportSerializer)["file"]) as upload_path:
            return Response(WorkbookImportSerializer(import_workbook(study, upload_path)).data)

    @extend_schema(operation_id="studies_prolific_create", request=None, responses=ProlificSyncSerializer)
    @action(["post"], detail=True, url_path="prolific")
    def sync_with_prolific(self, request: Request, pk: str) -> Response:
        """Read Prolific's submissions, free the places of returned and timed-out ones, and list the mismatches."""
        mismatches = sync.list_mismatches(sync.sync_submissions(self.get_object()))
        return Response(ProlificSyncSerializer({"mismatches": mismatches}).data)
