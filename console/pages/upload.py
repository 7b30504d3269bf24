"""Upload a dataset, preview how it is read, complete its metadata, and load it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse

from console import permissions
from console.forms.file_interpretation import FileInterpretationForm
from console.job_redirects import redirect_to_job
from console.pages.datasets import LineListField
from console.view_helpers import add_errors_to_form, bind_form, get_query_parameter, wrap_button_view
from corpus import services, uploads
from corpus.attribution.options import ATTRIBUTION_METHODS, ExplainOptions
from corpus.attribution.pipeline import SVM_MODEL_NAME, has_models_extra
from corpus.exceptions import BadInput
from corpus.instances import Meta
from corpus.io.json_readers import MAX_INSTANCES
from corpus.io.text_files import COMMON_ENCODINGS, MAX_FILE_BYTES
from corpus.metadata import serialize_meta
from corpus.readers.preview import COUNTED_RECORD_COUNT, DatasetPreview, inspect_dataset, preview_encodings
from verbalizers.methods.sentence_templates import check_wording
from verbalizers.services.previews import render_heatmap

PREVIEW_COUNT = 3
QUERY_FIELDS = ("name", "model", "methods", "counterfactuals", "replace")  # Those that the meta file does not hold.
NUMERIC_CLASS_NAME = re.compile(r"(label_|[+-])?\d+(\.0)?", re.IGNORECASE)
JOB_ID = re.compile(r"[0-9]{1,18}")
# The errors that can be corrected in the form's collapsed "Classes and tokenizer" section.
META_ERROR_CODES = {
    "ambiguous_null_label",
    "class_count_mismatch",
    "disjoint_class_names",
    "invalid_tokenizer",
    "missing_tokenizer",
    "probabilities_as_classes",
    "tokenizer_not_found",
    "unknown_attributed_class",
    "unknown_class",
    "unknown_token_id",
    "wrong_output_order",
}
FIELD_HINTS = {
    "ambiguous_class_numbers": "the numbers fit the classes in more than one way. Name the class of each below.",
    "ambiguous_column": "several columns could be “{column}”. Choose one below.",
    "ambiguous_header_row": "this row may be a header or data. Choose below.",
    "duplicate_column": "several columns are named “{column}”. Choose one below.",
    "missing_column": "no column is recognized as “{column}”. Choose it below.",
    "unknown_encoding": "the file is not UTF-8. Choose its encoding below, or save it as UTF-8.",
}
MODEL_HELP_TEXT = "svm fits a linear SVM to their labels."
if has_models_extra():
    MODEL_HELP_TEXT += " Or name a Hugging Face classifier, or its folder on the server."


class UploadForm(forms.Form):
    file = forms.FileField(label="Your file", widget=forms.FileInput({"data-most-bytes": MAX_FILE_BYTES}))
    meta = forms.FileField(label="Its meta file, if it has one", required=False, help_text="Such as reviews.meta.yaml.")


class LoadForm(forms.Form):
    name = forms.CharField(max_length=services.MAX_DATASET_NAME_LENGTH)
    noun = forms.CharField(label="What a text is called", required=False, help_text="Such as “film review”.")
    task = forms.CharField(label="The model's task", required=False, help_text="Such as “sentiment analysis”.")
    language = forms.CharField(
        label="Language of the texts", required=False, help_text="A code such as “de”. Blank is English."
    )
    model = forms.CharField(label="Model that explains the texts", required=False, help_text=MODEL_HELP_TEXT)
    methods = forms.MultipleChoiceField(
        label="Attribution methods",
        choices=[(method, method) for method in ATTRIBUTION_METHODS],
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="For a Hugging Face classifier. The default is Integrated Gradients.",
    )
    counterfactuals = forms.BooleanField(required=False, label="Add an edit of each text, for a counterfactual study")
    replace = forms.BooleanField(required=False, label="Replace a dataset of this name. Its studies do not change.")
    classes = LineListField(help_text="If the file gives them by number, name them from 0 on, one on each line.")
    outputs = LineListField(label="Order of the model's outputs", help_text="The same names, if that order is another.")
    tokenizer = forms.CharField(required=False, help_text="For token ids: its name on the Hugging Face Hub.")
    vocabulary = forms.FileField(label="Or its file", required=False, help_text="tokenizer.json or vocab.txt.")

    def get_meta_changes(self, synonyms: dict[str, list[str]]) -> dict[str, Any]:
        """Return the form's meta file keys. The classes keep their existing `synonyms`."""
        changes = {key: self.cleaned_data[key] or None for key in ("noun", "task", "language", "tokenizer", "outputs")}
        changes["classes"] = [{"name": name, "synonyms": synonyms.get(name)} for name in self.cleaned_data["classes"]]
        return changes


def upload_dataset(request: HttpRequest) -> HttpResponse:
    permissions.require_admin(request)
    form = bind_form(request, UploadForm)
    if form.is_valid():
        with add_errors_to_form(form):
            data = form.cleaned_data
            upload_path = services.store_dataset_upload(data["file"], data["meta"], validate_wording=check_wording)
            return redirect("upload-preview", upload_path.parent.name, upload_path.name)
    context = {"form": form, "max_gigabytes": MAX_FILE_BYTES / 1e9, "max_instances": MAX_INSTANCES}
    return render(request, "console/upload.html", context)


def preview_upload(request: HttpRequest, key: str, name: str) -> HttpResponse:
    permissions.require_admin(request)
    upload_path = uploads.find_upload(key, name)
    if upload_path is None:  # As after Back from the loaded dataset.
        messages.info(request, "That upload is already loaded, or was discarded. Loaded datasets are listed here.")
        return redirect("datasets")
    preview = inspect_dataset(upload_path, count=PREVIEW_COUNT)
    meta = preview.stated_meta
    error_codes = preview.error.codes if preview.error else []
    encoding_samples = {}
    if meta.encoding or "unknown_encoding" in error_codes:
        encoding_samples = preview_encodings(upload_path, filter(None, [meta.encoding, *COMMON_ENCODINGS]))
    form = bind_form(request, LoadForm)
    file_form = FileInterpretationForm(request.POST if form.is_bound else None, preview, encoding_samples)
    if form.is_valid() and file_form.is_valid():
        with add_errors_to_form(form):
            changes = form.get_meta_changes(meta.synonyms) | file_form.get_meta_changes()
            services.update_meta_file(upload_path, changes, form.cleaned_data["vocabulary"])
            return _continue_upload(request, form, upload_path)

    default_name = name.partition(".")[0][: services.MAX_DATASET_NAME_LENGTH]
    form.initial = serialize_meta(meta) | {"classes": meta.classes, "name": default_name} | request.GET.dict()
    form.initial["methods"] = request.GET.getlist("methods")
    if preview.texts:
        form.initial.setdefault("model", SVM_MODEL_NAME)
    context: dict[str, Any] = {
        "key": key,
        "name": name,
        "form": form,
        "file_form": file_form,
        "preview": preview,
        "problems": _format_problems(preview),
        "heatmaps": [(instance, render_heatmap(instance, preview.meta)) for instance in preview.instances],
        "numeric_classes": _find_numeric_classes(preview, meta),
        "accepts_model": bool(preview.texts) or any(not instance.has_scores for instance in preview.instances),
        "has_models_extra": has_models_extra(),
        "is_partly_counted": preview.record_count == COUNTED_RECORD_COUNT,
    }
    error_codes += _get_failed_job_codes(request)
    context["has_meta_error"] = not META_ERROR_CODES.isdisjoint(error_codes)
    return render(request, "console/upload_preview.html", context)


@wrap_button_view
def cancel_upload(request: HttpRequest, key: str, name: str) -> HttpResponse:
    permissions.require_admin(request)
    if upload_path := uploads.find_upload(key, name):
        uploads.delete_upload(upload_path)
    return redirect("upload")


def _format_problems(preview: DatasetPreview) -> list[str]:
    """Errors that this page's fields can correct point to them, and not to a command's options."""
    if preview.error is None:
        return []
    errors = [
        replace(error, message=FIELD_HINTS[error.code].format_map(error.params)) if error.code in FIELD_HINTS else error
        for error in preview.error.errors
    ]
    return list(dict.fromkeys(str(BadInput(*errors)).splitlines()))


def _continue_upload(request: HttpRequest, form: LoadForm, upload_path: Path) -> HttpResponse:
    """Start the load or return to the preview, depending on the submit button."""
    data = form.cleaned_data
    url_args = [upload_path.parent.name, upload_path.name]
    query = {field: data[field] for field in QUERY_FIELDS if data[field]}
    if "load" not in request.POST:
        return redirect(reverse("upload-preview", args=url_args, query=query))
    owner = permissions.get_request_user(request)
    job = services.submit_load_job(
        upload_path,
        data["name"],
        replace=data["replace"],
        model=data["model"],
        explain_options=ExplainOptions(data["methods"], data["counterfactuals"]),
        remove=True,
        owner=owner,
    )
    failure_url = reverse("upload-preview", args=url_args, query=query | {"job": job.pk})
    return redirect_to_job(job, reverse("job-result", args=[job.pk]), failure_url)


def _get_failed_job_codes(request: HttpRequest) -> list[str]:
    """Return the error codes of the load job that redirected to this page, if any did."""
    job_id = get_query_parameter(request, "job")
    if not JOB_ID.fullmatch(job_id):
        return []
    job = permissions.get_visible_jobs(request).filter(pk=job_id).first()
    return list(job.error_codes) if job else []


def _find_numeric_classes(preview: DatasetPreview, meta: Meta) -> Sequence[str]:
    """Return the classes if all are undeclared numbers, which annotators could not interpret."""
    classes = [entry.name for entry in preview.class_values if entry.name]
    return classes if not meta.classes and all(map(NUMERIC_CLASS_NAME.fullmatch, classes)) else []


urlpatterns = [
    path("datasets/upload", upload_dataset, name="upload"),
    path("datasets/upload/<slug:key>/<str:name>", preview_upload, name="upload-preview"),
    path("datasets/upload/<slug:key>/<str:name>/discard", cancel_upload, name="upload-discard"),
]
