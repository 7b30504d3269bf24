"""Render what annotators will see, for researchers. Frozen screens take precedence over newly built ones."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from django.utils.safestring import mark_safe

from annotation.models import Item, Screen, Study
from annotation.screens.builders import TrialScreenBuilder, build_instructions, render_markdown
from annotation.screens.renderers import ConditionRenderer
from annotation.task_types.base import FEEDBACK_ROLES, ScreenRole
from annotation.task_types.questions import QuestionSpec

PREVIEWED_ROLES = [ScreenRole.INITIAL, ScreenRole.TRIAL, ScreenRole.PRACTICE, ScreenRole.TEACHING, *FEEDBACK_ROLES]


class Introduction(NamedTuple):
    consent: str  # Empty if the study uses the default text.
    instructions: str


class ScreenPreview(NamedTuple):
    html: str
    questions: list[QuestionSpec]

    @property
    def questions_json(self) -> str:
        return json.dumps(self.questions, ensure_ascii=False)


class ItemPreview(NamedTuple):
    item: Item
    screens_by_condition: dict[
        str, list[ScreenPreview]
    ]  # Or by pair. The list is empty where an explanation is missing.

    @property
    def html_by_condition(self) -> dict[str, str | None]:
        return {
            name: mark_safe("".join(screen.html for screen in screens)) or None
            for name, screens in self.screens_by_condition.items()
        }


def render_introduction(study: Study) -> Introduction:
    """The instructions are the first slot's once the study is frozen. For a draft, they cover every condition."""
    screen = None
    if study.digest:
        screen = study.screens.filter(role=Screen.Role.PAGE, questions=[]).order_by("pk").first()
    if screen is None:
        conditions = study.conditions.select_related("dataset", "explanations")
        with study.config.use_language():
            (screen,) = build_instructions(
                *(ConditionRenderer(study.config, condition, []) for condition in conditions)
            )
    return Introduction(render_markdown(study.config.consent), mark_safe(screen.html))


def render_item_previews(study: Study, items: Sequence[Item]) -> list[ItemPreview]:
    frozen_screens: dict[tuple[int | None, tuple[str, ...]], list[Screen]] = defaultdict(list)
    for screen in Screen.objects.filter(item__in=items, role__in=PREVIEWED_ROLES).order_by("pk"):
        frozen_screens[screen.item_id, tuple(filter(None, (screen.condition, screen.other_condition)))].append(screen)
    previews = {item: ItemPreview(item, {}) for item in items}
    for dataset in study.config.datasets:
        dataset_items = [item for item in items if item.dataset.name == dataset.name]
        conditions = study.conditions.filter(dataset__name=dataset.name).select_related("dataset", "explanations")
        renderers = {
            condition.name: ConditionRenderer(study.config, condition, dataset_items) for condition in conditions
        }
        for treatment, names in study.config.get_treatments(dataset).items():
            builder = TrialScreenBuilder(*(renderers[name] for name in names))
            for item in dataset_items:
                screens = frozen_screens[item.pk, names] or frozen_screens[item.pk, names[::-1]]
                screens = screens or _build_screens(builder, item)
                previews[item].screens_by_condition[treatment] = [
                    ScreenPreview(screen.html, screen.questions) for screen in screens
                ]
    return list(previews.values())


def _build_screens(builder: TrialScreenBuilder, item: Item) -> list[Screen]:
    role = ScreenRole.TRIAL if item.role == Item.Role.REPLACED else ScreenRole(item.role)
    roles = [role]
    if role == ScreenRole.PRACTICE:
        roles.append(ScreenRole.FEEDBACK)
    elif role == ScreenRole.TRIAL and builder.task.feedback != "none":
        roles.append(ScreenRole.TRIAL_FEEDBACK)
    if not all(renderer.can_render(item, role) for renderer in builder.renderers for role in roles):
        return []
    with builder.config.use_language():
        return [screen for role in roles for screen in builder.build_item_screens(role, item)]
