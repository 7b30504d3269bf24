"""The power analysis page of a study, and its preregistration."""

import math
from typing import TYPE_CHECKING, Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path, reverse
from django.views.decorators.cache import never_cache

from annotation.config import StudyConfig
from annotation.config_sections.hypotheses import list_collected_measures
from annotation.models import Study
from console import permissions
from console.job_redirects import redirect_to_job, render_loading_page
from console.study_downloads import build_preregistration_response
from console.view_helpers import add_errors_to_form, wrap_button_view
from corpus.exceptions import BadInput
from evaluation import planning

if TYPE_CHECKING:
    from evaluation.power.results import PowerAnalysis

LEFT, RIGHT, TOP, BOTTOM = 48, 462, 12, 232  # The plot area in the template's viewBox.


class PowerForm(forms.Form):
    dataset = forms.ChoiceField(required=False)
    measure = forms.ChoiceField(required=False)
    difference = forms.FloatField(
        required=False,
        label="Difference to detect",
        help_text="In points. If empty, the hypotheses', or else 10 for a percentage and 0.5 for a rating.",
    )
    baseline = forms.FloatField(
        required=False, label="Mean of the other condition", help_text="If empty, the pilot's, or else a typical one."
    )
    seconds = forms.FloatField(
        required=False,
        label="Seconds for a trial",
        help_text="If empty, the pilot's median, or a guess from the texts' length.",
    )
    target = forms.TypedChoiceField(
        required=False, label="Power to reach", coerce=float, choices=[(0.8, "80%"), (0.9, "90%"), (0.95, "95%")]
    )
    hourly_rate = forms.FloatField(required=False, label="Pay for an hour", help_text="To give the cost.")
    max_minutes = forms.FloatField(
        required=False, label="Maximum minutes for an annotator", help_text="In the cheapest design. If empty, 30."
    )
    optimize = forms.BooleanField(required=False, widget=forms.HiddenInput)  # The value of a submit button.

    def __init__(self, data: Any, config: StudyConfig) -> None:
        super().__init__(data)
        datasets = [dataset.name for dataset in config.datasets]
        choices = [(measure.name, measure.short_label) for measure in list_collected_measures(config).values()]
        if config.hypotheses:
            choices.insert(0, ("", "Those of the hypotheses"))
        self.fields["measure"] = forms.ChoiceField(required=False, choices=choices)
        self.fields["dataset"] = forms.ChoiceField(required=False, choices=[(name, name) for name in datasets])
        if len(datasets) == 1:
            del self.fields["dataset"]


class DesignForm(forms.Form):
    items = forms.IntegerField()
    annotators_per_item = forms.IntegerField()
    trials_per_annotator = forms.IntegerField()


@never_cache
def show_power(request: HttpRequest, pk: int) -> HttpResponse:
    study = permissions.get_study_or_404(request, pk)
    if loading_page := render_loading_page(request, study, "Simulating the study at several sizes"):
        return loading_page

    form = PowerForm(request.GET, study.config)
    context: dict[str, Any] = {"study": study, "form": form}
    if form.is_valid():
        options = {name: value for name, value in form.cleaned_data.items() if value not in (None, "")}
        if not options["optimize"]:
            options.pop("max_minutes", None)
        with add_errors_to_form(form):
            result = planning.compute_study_power(study, **options)
            context |= {
                "result": result,
                "summary": _spell_out_key(result.summary),
                "chart": None if options["optimize"] else _build_power_chart(result),
                "has_cost": "hourly_rate" in options,
            }
    return render(request, "console/power.html", context)


@wrap_button_view
def apply_design(request: HttpRequest, pk: int) -> HttpResponse:
    study, form = permissions.get_study_or_404(request, pk), DesignForm(request.POST)
    if not form.is_valid():
        raise BadInput("The design is incomplete. Simulate it again.", code="invalid_design")
    size = planning.DesignSize(**form.cleaned_data, datasets=request.POST.getlist("datasets"))
    name = None if study.state == Study.State.DRAFT else request.POST.get("name", "").strip()
    user = permissions.get_request_user(request)
    job = planning.submit_design_job(study, size, user, name, request.POST.get("revision"))
    return redirect_to_job(job, reverse("job-result", args=[job.pk]))


@never_cache
def download_preregistration(request: HttpRequest, pk: int) -> HttpResponse:
    return build_preregistration_response(permissions.get_study_or_404(request, pk))


def _spell_out_key(summary: str) -> str:
    """Replace the key and the option that the command line shows with the words of the console."""
    return summary.replace("annotators_per_item", "annotators per item").replace(
        "`--optimize`", "“Find the cheapest design”"
    )


def _build_power_chart(result: PowerAnalysis) -> dict[str, Any]:
    max_annotators = result.points[-1].annotators
    decade = 10 ** max(math.floor(math.log10(max_annotators / 5)), 0)
    step = next(decade * factor for factor in (1, 2, 5, 10) if max_annotators <= 6 * decade * factor)
    axis_end = math.ceil(max_annotators / step) * step

    def scale_x(annotators: int) -> int:
        return round(LEFT + (RIGHT - LEFT) * annotators / axis_end)

    def scale_y(power: float) -> int:
        return round(BOTTOM - (BOTTOM - TOP) * power)

    return {
        "dots": [(scale_x(point.annotators), scale_y(point.power), point) for point in result.points if point.runs],
        "x_ticks": [(scale_x(annotators), annotators) for annotators in range(0, axis_end + 1, step)],
        "y_ticks": [(scale_y(percent / 100), percent) for percent in range(0, 101, 20)],
        "target": scale_y(result.target),
    }


urlpatterns = [
    path("studies/<int:pk>/power", show_power, name="power"),
    path("studies/<int:pk>/design", apply_design, name="study-design"),
    path("studies/<int:pk>/preregistration.md", download_preregistration, name="study-preregistration"),
]
