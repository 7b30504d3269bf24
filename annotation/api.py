"""The annotator's HTTP API: join, get the current step, answer and withdraw."""

from typing import Any

from django.http import HttpRequest, HttpResponseBase
from drf_spectacular.utils import extend_schema, extend_schema_serializer, inline_serializer
from rest_framework import serializers, status
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated, NotFound
from rest_framework.parsers import JSONParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from annotation.models import ActivityCounts, Annotator, Study
from annotation.prolific.sync import SyncBusyError
from annotation.queries import raw_sql
from annotation.screens.questions import InvalidAnswerError
from annotation.services import submissions
from annotation.services.enrollment import (
    JoinRequest,
    ParticipationError,
    check_admission,
    decline_study,
    find_joinable_study,
    join_study,
)
from corpus.exceptions import BadInput
from verbalizers.translation import ENGLISH, Translator, mark_translatable, translate, use_translator

MAX_ACTIVITY_COUNT = 10_000  # For one step.
BUSY_MESSAGE = mark_translatable("Looking for a free place. Please wait a moment.")


class AnnotatorTokenAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[None, Annotator]:
        if key.isalnum() and (annotator := raw_sql.find_annotator(key)):
            return None, annotator
        raise AuthenticationFailed(
            mark_translatable("This link does not belong to any study. Please check that it is complete.")
        )


def _build_identifier_field(**options: Any) -> serializers.CharField:
    """The pattern rejects unexpanded Prolific placeholders, which would give every annotator the same id."""
    return serializers.RegexField(r"^[\w@.-]+$", required=False, allow_blank=True, max_length=100, **options)


@extend_schema_serializer(component_name="Identity")
class IdentitySerializer(serializers.Serializer):
    key = _build_identifier_field(
        min_length=20, help_text="A secret of the client's choice. Joins with one key are one join."
    )
    invitation = _build_identifier_field()
    prolific_pid = _build_identifier_field()
    prolific_study = _build_identifier_field()
    prolific_session = _build_identifier_field()


@extend_schema_serializer(component_name="Join")
class JoinSerializer(IdentitySerializer):
    consent = serializers.BooleanField()

    def validate_consent(self, consent: bool) -> bool:
        if not consent:
            raise serializers.ValidationError("Only those who consent can take part.")
        return consent


@extend_schema_serializer(component_name="Answer")
class AnswerSerializer(serializers.Serializer):
    step = serializers.CharField(max_length=100)
    values = serializers.DictField(required=False)
    seconds = serializers.FloatField(required=False, min_value=0, help_text="How long the step was visible.")
    copies = serializers.IntegerField(default=0, min_value=0, max_value=MAX_ACTIVITY_COUNT)
    pastes = serializers.IntegerField(default=0, min_value=0, max_value=MAX_ACTIVITY_COUNT)
    tab_departures = serializers.IntegerField(default=0, min_value=0, max_value=MAX_ACTIVITY_COUNT)


STEP_FIELD = serializers.DictField(help_text="id, kind, html, questions, position and length")
STEP_RESPONSE = inline_serializer("StepReply", {"step": STEP_FIELD})
CONFLICT_FIELD = serializers.BooleanField(required=False, help_text="The step already had a different answer.")
ANSWER_RESPONSE = inline_serializer("AnswerReply", {"step": STEP_FIELD, "conflict": CONFLICT_FIELD})

SESSION_RESPONSE = inline_serializer(
    "Session",
    {
        "instructions": serializers.CharField(help_text="HTML."),
        "counts_activity": serializers.BooleanField(),
        "resume_path": serializers.CharField(help_text="The personal link's page, in the study's language."),
    },
)


class AnnotatorAPIView(APIView):
    authentication_classes = [AnnotatorTokenAuthentication]
    permission_classes = []
    parser_classes = [JSONParser]
    study: Study | None = None

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with use_translator(self.load_translator):
            return super().dispatch(request, *args, **kwargs)

    def load_translator(self) -> Translator:
        return self.study.config.translator if self.study else ENGLISH

    @property
    def annotator(self) -> Annotator:
        if not isinstance(self.request.auth, Annotator):
            raise NotAuthenticated
        self.study = self.request.auth.study
        return self.request.auth

    def build_step_response(self) -> Response:
        return Response({"step": submissions.build_current_step(self.annotator)})

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, ParticipationError | BadInput):
            return Response({"detail": str(exc)}, status.HTTP_409_CONFLICT)
        if isinstance(exc, SyncBusyError):
            body = {"detail": translate(BUSY_MESSAGE)}
            headers = {"Retry-After": "2", "Content-Language": self.load_translator().language}
            return Response(body, status.HTTP_503_SERVICE_UNAVAILABLE, headers=headers)
        if isinstance(exc, InvalidAnswerError):
            return Response({"values": exc.messages}, status.HTTP_400_BAD_REQUEST)
        return super().handle_exception(exc)

    @property
    def default_response_headers(self) -> dict[str, str]:
        return {"Cache-Control": "no-store"}


class EnrollmentView(AnnotatorAPIView):
    authentication_classes = []

    def parse_request(self, code: str, serializer_class: type[IdentitySerializer]) -> tuple[Study, JoinRequest]:
        study = self.study = find_joinable_study(code)
        if study is None:
            raise NotFound("There is no study at this link.")
        serializer = serializer_class(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return study, JoinRequest(**{field: serializer.validated_data.get(field, "") for field in JoinRequest._fields})


class JoinView(EnrollmentView):
    @extend_schema(
        operation_id="join_create",
        tags=["annotators"],
        request=JoinSerializer,
        responses={201: inline_serializer("Joined", {"token": serializers.CharField(), "step": STEP_FIELD})},
    )
    def post(self, request: Request, code: str) -> Response:
        """Take a place. 409 if the study is full or not open."""
        annotator = join_study(*self.parse_request(code, JoinSerializer))
        body = {"token": annotator.token, "step": submissions.build_current_step(annotator)}
        return Response(body, status.HTTP_201_CREATED)


class AdmissionView(EnrollmentView):
    @extend_schema(
        operation_id="admission_create",
        tags=["annotators"],
        request=IdentitySerializer,
        responses=inline_serializer("Admission", {"token": serializers.CharField(allow_null=True)}),
    )
    def post(self, request: Request, code: str) -> Response:
        """Ask before showing the consent text. 409 if a join would fail. Someone who has joined gets their token."""
        annotator = check_admission(*self.parse_request(code, IdentitySerializer))
        return Response({"token": annotator.token if annotator else None})


class DeclineView(EnrollmentView):
    @extend_schema(
        operation_id="decline_create",
        tags=["annotators"],
        request=IdentitySerializer,
        responses=inline_serializer("Declined", {"token": serializers.CharField(allow_null=True)}),
    )
    def post(self, request: Request, code: str) -> Response:
        """Undo a join without answers. Someone who has answered gets their token, to withdraw or to go on."""
        annotator = decline_study(*self.parse_request(code, IdentitySerializer))
        return Response({"token": annotator.token if annotator else None})


class CurrentStepView(AnnotatorAPIView):
    @extend_schema(operation_id="step_retrieve", tags=["annotators"], responses=STEP_RESPONSE)
    def get(self, request: Request) -> Response:
        """The step that the annotator is at."""
        return self.build_step_response()


class SessionView(AnnotatorAPIView):
    @extend_schema(operation_id="session_retrieve", tags=["annotators"], responses=SESSION_RESPONSE)
    def get(self, request: Request) -> Response:
        """What holds for all of the annotator's steps."""
        instructions = submissions.get_instructions(self.annotator)
        return Response(
            {
                "instructions": instructions,
                "counts_activity": bool(self.annotator.counts_activity),
                "resume_path": self.annotator.study.resume_path,
            }
        )


class AnswerView(AnnotatorAPIView):
    @extend_schema(
        operation_id="answer_create", tags=["annotators"], request=AnswerSerializer, responses=ANSWER_RESPONSE
    )
    def post(self, request: Request) -> Response:
        """Answer the current step and get the next, once the answer is committed. A repeat stores nothing."""
        annotator = self.annotator  # Authenticate before validating.
        serializer = AnswerSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        data = serializer.validated_data
        activity = ActivityCounts(*(data[field] for field in ActivityCounts._fields))
        is_stored = submissions.submit_answer(
            annotator, data["step"], data.get("values", {}), data.get("seconds"), activity
        )
        response = self.build_step_response()
        if not is_stored:
            response.data["conflict"] = True
        return response


class WithdrawView(AnnotatorAPIView):
    @extend_schema(operation_id="withdraw_create", tags=["annotators"], request=None, responses=STEP_RESPONSE)
    def post(self, request: Request) -> Response:
        """Withdraw consent, which erases the annotator's answers."""
        submissions.withdraw_annotator(self.annotator)
        return self.build_step_response()
