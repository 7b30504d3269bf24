"""Pages to list, search, configure and delete datasets, and to show an instance with all its explanations."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse

from console import permissions
from console.job_redirects import redirect_to_job
from console.view_helpers import add_errors_to_form, bind_form, get_query_parameter, paginate_rows, wrap_button_view
from corpus import services
from corpus.instances import Meta
from corpus.models import Dataset
from corpus.search import build_search_filter
from verbalizers.methods.sentence_templates import DEFAULT_WORDING, check_wording
from verbalizers.services.previews import build_explanation_previews

INSTANCES_PER_PAGE = 25


def list_datasets(request: HttpRequest) -> HttpResponse:
    datasets = permissions.get_visible_datasets(request).filter(
        build_search_filter("name", get_query_parameter(request, "q")), state=Dataset.State.READY
    )
    return render(request, "console/datasets.html", {"page": paginate_rows(request, datasets)})


def list_instances(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = permissions.get_dataset_or_404(request, pk)
    filters = {name: get_query_parameter(request, name) for name in ("q", "prediction", "label", "model")}
    instances = services.search_instances(dataset, **filters).defer("spans", "scores", "further_scores", "extra")
    page = paginate_rows(request, instances, INSTANCES_PER_PAGE)
    return render(request, "console/dataset.html", {"dataset": dataset, "page": page, "filters": filters})


def show_instance(request: HttpRequest, pk: int, position: int) -> HttpResponse:
    dataset = permissions.get_dataset_or_404(request, pk)
    instance = get_object_or_404(dataset.instances, position=position)
    scores = get_query_parameter(request, "scores")
    if scores and scores not in dataset.score_sets:
        raise Http404
    counterfactual = instance.instance.counterfactual
    context = {
        "dataset": dataset,
        "instance": instance,
        "scores": scores or next(iter(dataset.score_sets), ""),
        "counterfactual": counterfactual,
        "extra": [
            (key, value) for key, value in instance.extra.items() if not (counterfactual and key == "counterfactual")
        ],
        "explanations": build_explanation_previews(instance, scores),
    }
    return render(request, "console/instance.html", context)


class LineListField(forms.CharField):
    """A list of strings, edited as one line per entry."""

    def __init__(self, rows: int = 3, **options: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": rows}), required=False, **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list | tuple) else value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).split("\n") if line.strip()]


class MetaForm(forms.Form):
    noun = forms.CharField(label="What a text is called", help_text="Such as “film review”. Annotators see it.")
    task = forms.CharField(label="The model's task", help_text="Such as “sentiment analysis”.")
    language = forms.CharField(
        required=False, help_text="A code such as “de”, so that inflected class names are masked. Blank is English."
    )
    classes = LineListField(help_text="One on each line, in the order in which annotators see them.")

    def __init__(self, meta: Meta, **options: Any) -> None:
        initial = {"noun": meta.noun, "task": meta.task, "language": meta.language, "classes": meta.classes}
        super().__init__(initial=initial, **options)
        self.synonym_fields = {name: f"synonyms_{index}" for index, name in enumerate(meta.classes)}
        self.wording_fields = {key: f"wording_{key}" for key in DEFAULT_WORDING}
        for name, field_name in self.synonym_fields.items():
            self.fields[field_name] = LineListField(label=f"Other words for “{name}”", initial=meta.synonyms.get(name))
        for key, field_name in self.wording_fields.items():
            help_text = f"Such as: {DEFAULT_WORDING[key][0]}"
            self.fields[field_name] = LineListField(
                2, label=key.capitalize(), initial=meta.wording.get(key), help_text=help_text
            )

    def get_meta_changes(self) -> dict[str, Any]:
        data = self.cleaned_data
        classes = [{"name": name, "synonyms": data.get(self.synonym_fields.get(name, ""))} for name in data["classes"]]
        wording = {key: data[field_name] for key, field_name in self.wording_fields.items() if data[field_name]}
        return {key: data[key] for key in ("noun", "task", "language")} | {"classes": classes, "wording": wording}


def edit_dataset_settings(request: HttpRequest, pk: int) -> HttpResponse:
    permissions.require_admin(request)
    dataset = permissions.get_dataset_or_404(request, pk)
    form = bind_form(request, MetaForm, meta=dataset.meta)
    if form.is_valid():
        with add_errors_to_form(form):
            services.apply_meta_changes(dataset, form.get_meta_changes(), validate_wording=check_wording)
            messages.success(request, "The settings are saved. Studies that are already open do not change.")
            return redirect("dataset-settings", pk)
    return render(request, "console/dataset_settings.html", {"dataset": dataset, "form": form})


@wrap_button_view
def delete_dataset(request: HttpRequest, pk: int) -> HttpResponse:
    permissions.require_admin(request)
    job = services.submit_delete_job(permissions.get_dataset_or_404(request, pk), permissions.get_request_user(request))
    return redirect_to_job(job, reverse("datasets"))


urlpatterns = [
    path("datasets", list_datasets, name="datasets"),
    path("datasets/<int:pk>", list_instances, name="dataset"),
    path("datasets/<int:pk>/instances/<int:position>", show_instance, name="instance"),
    path("datasets/<int:pk>/settings", edit_dataset_settings, name="dataset-settings"),
    path("datasets/<int:pk>/delete", delete_dataset, name="dataset-delete"),
]
