"""The API for datasets, their instances and their explanation sets."""

from pathlib import Path
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.mixins import RetrieveModelMixin
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from console import permissions
from console.api.base import ID_PATTERN, JOB_STARTED_RESPONSES, BaseViewSet
from corpus import services, uploads
from corpus.attribution.options import ATTRIBUTION_METHODS, ExplainOptions
from corpus.instances import READ_SETTINGS, Instance
from corpus.metadata import serialize_meta
from corpus.models import Dataset, StoredInstance
from corpus.readers.preview import preview_dataset
from verbalizers.methods.sentence_templates import check_wording
from verbalizers.models import ExplanationSet
from verbalizers.services import sets
from verbalizers.services.imports import submit_import_job
from verbalizers.services.previews import build_explanation_previews


class DatasetSerializer(serializers.ModelSerializer):
    meta = serializers.SerializerMethodField(help_text="As in a meta file.")

    class Meta:
        model = Dataset
        fields = ["id", "name", "state", "size", "score_sets", "has_scores", "meta", "created"]

    def get_meta(self, dataset: Dataset) -> dict[str, Any]:
        return serialize_meta(dataset.meta)


class MetaSerializer(serializers.Serializer):
    meta = serializers.DictField(help_text="Keys of a meta file. Those that are left out stay as they are.")


class ReadOptionsSerializer(serializers.Serializer):
    columns = serializers.JSONField(required=False, help_text='A header or number by role, such as {"label": 1}.')
    encoding = serializers.CharField(required=False, help_text="Of a file that is not UTF-8, such as cp1252.")
    header = serializers.BooleanField(required=False, allow_null=True, help_text="Whether it has a header row.")


class FilesSerializer(ReadOptionsSerializer):
    class_map = serializers.JSONField(required=False, help_text='A class by raw value, such as {"-1": "negative"}.')
    file = serializers.FileField()
    meta = serializers.FileField(required=False, help_text="Its meta file.")
    vocabulary = serializers.FileField(required=False, help_text="tokenizer.json or vocab.txt, for token ids.")


class LoadSerializer(FilesSerializer):
    name = serializers.CharField(max_length=100)
    replace = serializers.BooleanField(default=False)
    model = serializers.CharField(default="", help_text="For plain texts: svm, or a Hugging Face classifier.")
    methods = serializers.ListField(
        child=serializers.ChoiceField(ATTRIBUTION_METHODS), default=list, help_text="For a Hugging Face classifier."
    )
    counterfactuals = serializers.BooleanField(default=False, help_text="With `model`: add an edit of each text.")


class ContentSerializer(serializers.Serializer):
    id = serializers.CharField()
    text = serializers.CharField()
    words = serializers.ListField(child=serializers.CharField())
    scores = serializers.SerializerMethodField(help_text="One for each word. Null if the dataset has no scores.")
    prediction = serializers.CharField()
    label = serializers.CharField(allow_null=True)  # type: ignore[assignment]
    extra = serializers.DictField()

    def get_scores(self, instance: Instance) -> list[float] | None:
        return instance.scores.tolist() if instance.has_scores else None


class ClassValueSerializer(serializers.Serializer):
    value = serializers.CharField()
    count = serializers.IntegerField()
    name = serializers.CharField(allow_null=True, help_text="Its class. Blank if it means no label.")
    example = serializers.CharField()


class PreviewSerializer(serializers.Serializer):
    format = serializers.CharField()
    columns = serializers.DictField(help_text="Each of the file's names, and what it is read as.")
    classes = serializers.ListField(source="meta.classes", child=serializers.CharField())
    class_values = ClassValueSerializer(many=True)
    instances = ContentSerializer(many=True)
    texts = serializers.ListField(help_text="In place of instances, if a model must explain them.")


class SearchSerializer(serializers.Serializer):
    q = serializers.CharField(required=False, allow_blank=True, help_text="Words of the text, or an id.")
    prediction = serializers.CharField(required=False, allow_blank=True)
    label = serializers.CharField(required=False, allow_blank=True)  # type: ignore[assignment]
    model = serializers.ChoiceField(["right", "wrong"], required=False)


class ScoreSetSerializer(serializers.Serializer):
    scores = serializers.CharField(
        required=False, allow_blank=True, help_text="The attribution set. Default: the first."
    )


class InstanceSerializer(serializers.Serializer):
    position = serializers.IntegerField()
    content = ContentSerializer(source="instance")


class ExplanationSerializer(serializers.Serializer):
    name = serializers.CharField()
    options = serializers.DictField()
    scores = serializers.CharField()
    text = serializers.CharField(source="explanation.text")
    quotes = serializers.ListField(source="explanation.quotes", child=serializers.CharField())
    coverage = serializers.FloatField(source="explanation.coverage", allow_null=True)
    error = serializers.CharField(source="explanation.error")
    html = serializers.CharField()


class ExplainedInstanceSerializer(InstanceSerializer):
    explanations = serializers.SerializerMethodField()

    def get_explanations(self, instance: StoredInstance) -> list[dict[str, Any]]:
        return list(
            ExplanationSerializer(build_explanation_previews(instance, self.context.get("scores")), many=True).data
        )


class SetSerializer(ScoreSetSerializer):
    id = serializers.IntegerField(read_only=True)
    method = serializers.CharField(max_length=100)
    options = serializers.DictField(default=dict)
    done = serializers.IntegerField(read_only=True)
    failed = serializers.IntegerField(read_only=True)


class PricedSetSerializer(SetSerializer):
    estimate = serializers.SerializerMethodField(help_text="What computing the rest will send. Empty if it is free.")

    def get_estimate(self, explanation_set: ExplanationSet) -> str:
        return sets.estimate_cost(explanation_set)


class ImportSerializer(ReadOptionsSerializer):
    file = serializers.FileField(help_text="A table with item, condition and explanation.")
    replace = serializers.BooleanField(default=False)


def get_read_settings(data: dict[str, Any]) -> dict[str, Any]:
    return {key: data[key] for key in READ_SETTINGS if data.get(key) is not None}


def build_multipart_request(serializer_class: type[serializers.Serializer]) -> dict[str, Any]:
    return {"multipart/form-data": serializer_class}


@extend_schema_view(retrieve=extend_schema(description="One dataset."))
class DatasetViewSet(RetrieveModelMixin, BaseViewSet):
    queryset = Dataset.objects.none()
    serializer_class = DatasetSerializer
    parser_classes = [JSONParser, MultiPartParser]

    def get_queryset(self) -> QuerySet[Dataset]:
        return permissions.get_visible_datasets(self.request)

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        if request.method not in ("GET", "HEAD", "OPTIONS"):
            permissions.require_admin(request)

    def list(self, request: Request) -> Response:
        """Those that are ready."""
        return self.paginate_response(self.get_queryset().filter(state=Dataset.State.READY), DatasetSerializer)

    def _store_upload(self, data: dict[str, Any]) -> Path:
        path = services.store_dataset_upload(data["file"], data.get("meta"), validate_wording=check_wording)
        services.update_meta_file(path, get_read_settings(data), data.get("vocabulary"))
        return path

    @extend_schema(request=build_multipart_request(LoadSerializer), responses=JOB_STARTED_RESPONSES)
    def create(self, request: Request) -> Response:
        """Load a file, all or nothing. For admins."""
        data = self.validate_data(LoadSerializer)
        services.validate_dataset_name(data["name"], data["replace"])  # Before the upload is stored.
        path = self._store_upload(data)
        job = services.submit_load_job(
            path,
            data["name"],
            replace=data["replace"],
            model=data["model"],
            explain_options=ExplainOptions(data["methods"], data["counterfactuals"]),
            remove=True,
            owner=self.user,
        )
        return self.build_job_response(job)

    @extend_schema(request=build_multipart_request(FilesSerializer), responses=PreviewSerializer)
    @action(["post"], detail=False, url_path="preview")
    def preview_file(self, request: Request) -> Response:
        """How the start of a file is read. Nothing is kept. For admins."""
        path = self._store_upload(self.validate_data(FilesSerializer))
        try:
            return Response(PreviewSerializer(preview_dataset(path)).data)
        finally:
            uploads.delete_upload(path)

    @extend_schema(request={"application/json": MetaSerializer})
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change its classes, synonyms or wording. For admins."""
        dataset = self.get_object()
        changes = self.validate_data(MetaSerializer)["meta"]
        services.apply_meta_changes(dataset, changes, validate_wording=check_wording)
        return Response(DatasetSerializer(dataset).data)

    @extend_schema(responses=JOB_STARTED_RESPONSES)
    def destroy(self, request: Request, pk: str) -> Response:
        """Studies that use it keep their items and answers. For admins."""
        return self.build_job_response(services.submit_delete_job(self.get_object(), self.user))

    @extend_schema(parameters=[SearchSerializer], responses=InstanceSerializer(many=True))
    @action(["get"], detail=True, url_path="instances")
    def list_instances(self, request: Request, pk: str) -> Response:
        """Search and filter its instances."""
        dataset = self.get_object()
        filters = self.validate_data(SearchSerializer, request.query_params)
        return self.paginate_response(services.search_instances(dataset, **filters), InstanceSerializer)

    @extend_schema(parameters=[ScoreSetSerializer], responses=ExplainedInstanceSerializer)
    @action(["get"], detail=True, url_path=f"instances/(?P<position>{ID_PATTERN})")
    def retrieve_instance(self, request: Request, pk: str, position: str) -> Response:
        """One instance, by its place in the file from 0, with all its explanations."""
        instance = get_object_or_404(self.get_object().instances, position=position)
        context = self.validate_data(ScoreSetSerializer, request.query_params)
        content = instance.build_instance(instance.dataset.get_score_set_index(context.get("scores")))
        data = ExplainedInstanceSerializer(instance, context=context).data
        return Response({**data, "content": ContentSerializer(content).data})

    @extend_schema(responses=SetSerializer(many=True))
    @action(["get"], detail=True, url_path="explanations")
    def list_sets(self, request: Request, pk: str) -> Response:
        """Its stored sets of explanations."""
        return self.paginate_response(sets.list_sets_with_counts(self.get_object()), SetSerializer)

    @extend_schema(request={"application/json": SetSerializer}, responses=PricedSetSerializer)
    @list_sets.mapping.post
    def add_set(self, request: Request, pk: str) -> Response:
        """Find or add the set of a method with these options. Nothing is computed or sent yet. For admins."""
        dataset = self.get_object()
        explanation_set = sets.get_or_create_set(dataset, **self.validate_data(SetSerializer))
        return Response(PricedSetSerializer(sets.list_sets_with_counts(dataset).get(pk=explanation_set.pk)).data)

    @extend_schema(request=None, responses=JOB_STARTED_RESPONSES)
    @action(["post"], detail=True, url_path=f"explanations/(?P<set_id>{ID_PATTERN})/compute")
    def compute_set(self, request: Request, pk: str, set_id: str) -> Response:
        """Compute what a set lacks, for every instance. For admins."""
        explanation_set = get_object_or_404(self.get_object().explanation_sets, pk=set_id)
        return self.build_job_response(sets.submit_compute_job(explanation_set, self.user))

    @extend_schema(responses={204: None})
    @action(["delete"], detail=True, url_path=f"explanations/(?P<set_id>{ID_PATTERN})")
    def delete_set(self, request: Request, pk: str, set_id: str) -> Response:
        """Delete a set that no study uses. For admins."""
        sets.delete_set(get_object_or_404(self.get_object().explanation_sets, pk=set_id))
        return Response(status=204)

    @extend_schema(request=build_multipart_request(ImportSerializer), responses=JOB_STARTED_RESPONSES)
    @action(["post"], detail=True, url_path="explanations/import")
    def import_table(self, request: Request, pk: str) -> Response:
        """Import other people's explanations, as a set for each condition. For admins."""
        dataset, data = self.get_object(), self.validate_data(ImportSerializer)
        job = submit_import_job(dataset, data["file"], data["replace"], self.user, get_read_settings(data))
        return self.build_job_response(job)
