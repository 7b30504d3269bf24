"""Build unsaved screens. The study's task type decides what a trial shows and asks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import mark_safe
from markdown_it import MarkdownIt

from annotation.config import StudyConfig
from annotation.config_sections.questions import QuestionConfig
from annotation.models import Item, Screen
from annotation.screens.questions import (
    build_custom_question,
    build_questionnaire_questions,
    get_column_values,
    translate_question,
)
from annotation.screens.renderers import ConditionRenderer
from annotation.screens.stimuli import build_attention_check_stimulus, build_example_stimulus
from annotation.task_types.base import ScreenRole, ScreenSpec, Stimulus, TaskType
from verbalizers.base import Verbalizer
from verbalizers.registry import create_verbalizer

# A screen that repeats the preceding answer has this element. It is filled in when the screen is served.
PREVIOUS_ANSWER_HTML = "<output>…</output>"
UNKNOWN_COLUMN_VALUE = "…"  # An attention check has no item to fill a question's `{column}` from.


def render_markdown(text: str | None) -> str:
    """Render a researcher's Markdown. HTML tags are escaped and images are disabled."""
    return mark_safe(MarkdownIt("js-default").disable("image").render(text or ""))


class TrialScreenBuilder:
    """Builds the screens of one dataset in one condition, or in a pair of conditions from left to right."""

    def __init__(self, *renderers: ConditionRenderer) -> None:
        self.renderers = renderers
        self.config, self.task, self.meta = renderers[0].config, renderers[0].task, renderers[0].meta

    def build_item_screens(self, role: ScreenRole, item: Item) -> list[Screen]:
        instance = item.instance.instance
        explanations = tuple(renderer.render_item(item, instance, role) for renderer in self.renderers)
        specs = self.task.build_screens(Stimulus(instance, self.meta, explanations), role)
        column_values = get_column_values(instance, self.task) if self.config.questions.during else {}
        screens = [self._build_screen(spec, column_values) for spec in specs]
        for screen in screens:
            screen.item = item
            screen.condition, screen.explanation = self.renderers[0].condition.name, explanations[0].explanation.text
            if len(self.renderers) > 1:
                screen.other_condition = self.renderers[1].condition.name
                screen.other_explanation = explanations[1].explanation.text
        return screens

    def build_attention_check(self, expected_answer: str, classes: tuple[str, ...]) -> list[Screen]:
        methods = [renderer.method for renderer in self.renderers]
        if not self.config.explains_trials:
            methods = [create_verbalizer("none")]
        answer_text = self.task.get_attention_check_answers(classes)[expected_answer]
        stimulus = build_attention_check_stimulus(answer_text, methods, replace(self.meta, classes=classes))
        columns = [column for question in self.config.questions.during for column in question.column_references]
        spec = self.task.build_attention_check(stimulus)
        screen = self._build_screen(spec, dict.fromkeys(columns, UNKNOWN_COLUMN_VALUE))
        screen.expected = expected_answer
        return [screen]

    def _build_screen(self, spec: ScreenSpec, column_values: Mapping[str, str]) -> Screen:
        html, questions = _render_body(self.task, spec), list(map(translate_question, spec.questions))
        if spec.heading:
            html = format_html('<h1 class="task-heading">{}</h1>', spec.heading) + html
        if spec.takes_own_questions:
            questions += [build_custom_question(question, column_values) for question in self.config.questions.during]
        return Screen(role=spec.role, html=html, questions=questions)


def _render_body(task: TaskType, spec: ScreenSpec) -> str:
    if not spec.template:
        return spec.html
    context = {"stimulus_html": mark_safe(spec.html), **spec.context}
    return render_to_string(f"{task.template_directory}/{spec.template}", context)


def build_questionnaire(renderer: ConditionRenderer, item: Item) -> list[Screen]:
    """`item` is shown as a reminder of the condition. The list is empty if no statement applies to it."""
    questions = build_questionnaire_questions(renderer.config.questionnaire, renderer.method.kind)
    if not questions:
        return []
    rendered = renderer.render_item(item, item.instance.instance, renderer.config.explained_role)
    screen = Screen(
        role=ScreenRole.QUESTIONNAIRE,
        html=render_to_string("annotation/screens/questionnaire.html", {"stimulus_html": mark_safe(rendered.html)}),
        questions=questions,
        item=item,
        condition=renderer.condition.name,
        explanation=rendered.explanation.text,
    )
    return [screen]


def build_instructions(*renderers: ConditionRenderer) -> list[Screen]:
    """The instructions cover only the datasets and the kinds of explanation of `renderers`."""
    config = renderers[0].config
    meta_by_dataset = {
        renderer.condition.dataset_id: renderer.meta for renderer in renderers if not renderer.has_item_choices
    }
    renderer_by_guide = {renderer.guide: renderer for renderer in renderers if renderer.has_explanations}
    fullest_task = max((renderer.task for renderer in renderers), key=lambda task: len(task.show))
    context = {
        "config": config,
        "task": config.task_type,
        "custom_instructions": render_markdown(config.instructions),
        "metas": meta_by_dataset.values(),
        "examples": [
            (guide, _render_example(renderer.task, renderer.method)) for guide, renderer in renderer_by_guide.items()
        ],
        "unexplained_example": _render_example(fullest_task, create_verbalizer("none")),
        "has_control_condition": not all(renderer.has_explanations for renderer in renderers),
        "shows_fields": bool(fullest_task.show),
    }
    html = render_to_string(f"{fullest_task.template_directory}/instructions.html", context)
    return [Screen(role=ScreenRole.PAGE, html=html)]


def _render_example(task: TaskType, method: Verbalizer) -> str:
    return mark_safe(_render_body(task, task.build_example(build_example_stimulus(method))))


def build_announcement(config: StudyConfig, template: str) -> list[Screen]:
    task = config.task_type
    html = render_to_string(f"{task.template_directory}/{template}", {"config": config, "task": task})
    return [Screen(role=ScreenRole.PAGE, html=html)]


def build_custom_question_screens(role: ScreenRole, template: str, questions: Sequence[QuestionConfig]) -> list[Screen]:
    """One screen with all `questions`, or none if there are none."""
    if not questions:
        return []
    html = render_to_string(f"annotation/screens/{template}")
    return [Screen(role=role, html=html, questions=[build_custom_question(question) for question in questions])]
