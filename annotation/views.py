"""The annotator's single page. Fetching it takes no slot: its script joins and answers through the API."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from annotation.screens.builders import render_markdown
from annotation.services.enrollment import NOT_JOINABLE_MESSAGES, find_joinable_study
from verbalizers.translation import ENGLISH, Translator, load_message_sources, use_translator


@login_not_required
@require_safe
@never_cache
def render_join_page(request: HttpRequest, code: str) -> HttpResponse:
    study = find_joinable_study(code)
    if study is None:
        return render(request, "annotation/no_study.html", status=404)
    context = {
        "study": study,
        "not_joinable_message": NOT_JOINABLE_MESSAGES.get(study.state),
        "consent": render_markdown(study.config.consent),
    }
    return _render_study_page(request, study.config.translator, context)


@login_not_required
@require_safe
def render_resume_page(request: HttpRequest) -> HttpResponse:
    code = request.GET.get("study", "")
    study = find_joinable_study(code) if code.isalnum() else None
    return _render_study_page(request, study.config.translator if study else ENGLISH, {})


def _render_study_page(request: HttpRequest, translator: Translator, context: dict[str, Any]) -> HttpResponse:
    context = context | {"translator": translator, "script_translations": _get_script_translations(translator)}
    with use_translator(lambda: translator):
        return render(request, "annotation/study.html", context)


def _get_script_translations(translator: Translator) -> dict[str, str]:
    """The scripts' messages, and those that the API sends before it has identified the study."""
    if translator.is_default:
        return {}
    return {
        message: translator.get_text(message)
        for message, paths in load_message_sources().items()
        if any(path.endswith((".js", "/api.py")) for path in paths)
    }
