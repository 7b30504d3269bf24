"""Render an instance's explanations for researchers."""

from dataclasses import dataclass
from typing import Any

from django.utils.safestring import mark_safe

from corpus.instances import Instance, Meta
from corpus.models import StoredInstance
from verbalizers.base import Explanation, ExplanationKind
from verbalizers.registry import create_verbalizer
from verbalizers.rendering import render_explanation
from verbalizers.services.sets import get_non_default_options, get_set_verbalizer

DEFAULT_PREVIEW_METHODS = ["heatmap", "bars", "rationale", "convolution", "span", "template", "concise"]


@dataclass(frozen=True)
class ExplanationPreview:
    name: str
    options: dict[str, Any]  # Only those that differ from the method's defaults.
    explanation: Explanation
    html: str  # Empty if the explanation has failed.
    scores: str = ""  # The attribution set that it explains, if the dataset names its sets.


def render_heatmap(instance: Instance, meta: Meta) -> str:
    """The plain text if `instance` has no scores."""
    return _build_instant_preview("heatmap" if instance.has_scores else "none", instance, meta).html


def _build_instant_preview(method: str, instance: Instance, meta: Meta, scores: str = "") -> ExplanationPreview:
    verbalizer = create_verbalizer(method)
    [explanation] = verbalizer.explain([instance], meta)
    return ExplanationPreview(
        method, {}, explanation, _render_html(instance, explanation, verbalizer.kind, meta), scores
    )


def build_explanation_previews(stored_instance: StoredInstance, scores: str | None = None) -> list[ExplanationPreview]:
    """The explanations of `DEFAULT_PREVIEW_METHODS`, computed on the fly, followed by the other stored ones.

    `scores` selects the attribution set. Imported explanations are listed with every set.
    """
    dataset, meta = stored_instance.dataset, stored_instance.dataset.meta
    score_set_index = dataset.get_score_set_index(scores)
    score_set_name = dataset.score_sets[score_set_index] if dataset.score_sets else ""
    instance = stored_instance.build_instance(score_set_index)
    methods = DEFAULT_PREVIEW_METHODS if dataset.has_scores else ["none"]
    previews = [_build_instant_preview(method, instance, meta, score_set_name) for method in methods]
    for stored in (
        stored_instance.explanations.select_related("set__dataset").exclude(set__method="none").order_by("set")
    ):
        options = get_non_default_options(stored.set)
        is_selected = stored.set.score_set_name in ("", score_set_name)
        if is_selected and (options or stored.set.name not in methods):
            html = _render_html(instance, stored.explanation, get_set_verbalizer(stored.set).kind, meta)
            previews.append(
                ExplanationPreview(stored.set.name, options, stored.explanation, html, stored.set.score_set_name)
            )
    return previews


def _render_html(instance: Instance, explanation: Explanation, kind: ExplanationKind, meta: Meta) -> str:
    if explanation.error:
        return ""
    return mark_safe(render_explanation(instance, explanation, kind, meta.noun))
