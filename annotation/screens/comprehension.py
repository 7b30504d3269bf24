"""The comprehension check. Each attempt is a screen of its own, so that a retried request cannot use up an attempt."""

from django.template.loader import render_to_string

from annotation.config import StudyConfig
from annotation.config_sections.crowd import name_comprehension_questions
from annotation.models import Screen
from annotation.task_types.base import ScreenRole
from annotation.task_types.questions import build_choice_question

TEMPLATE_BY_ROLE = {ScreenRole.COMPREHENSION: "comprehension.html", ScreenRole.SECOND_ATTEMPT: "second_attempt.html"}


def build_comprehension_screens(config: StudyConfig) -> list[Screen]:
    if not config.comprehension:
        return []
    questions = [
        build_choice_question(name, question.text, question.choices)
        for name, question in name_comprehension_questions(config)
    ]
    return [
        Screen(role=role, html=render_to_string(f"annotation/screens/{template}"), questions=questions)
        for role, template in TEMPLATE_BY_ROLE.items()
    ]
