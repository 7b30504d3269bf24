"""Render items in one condition. An explanation is masked unless its screen shows the prediction."""

from collections.abc import Sequence
from functools import cached_property

from annotation.config import StudyConfig
from annotation.models import Condition, Item
from annotation.screens.stimuli import render_instance
from annotation.task_types.base import RenderedExplanation, ScreenRole
from corpus.instances import Instance
from verbalizers.base import Explanation
from verbalizers.services import get_set_verbalizer, load_explanations
from verbalizers.translation import translate

TEST_ROLES = {ScreenRole.PRETEST, ScreenRole.TRIAL, ScreenRole.PRACTICE}  # Unexplained in learn-then-test.


class ConditionRenderer:
    """`items` are those whose explanations it loads."""

    def __init__(self, config: StudyConfig, condition: Condition, items: Sequence[Item]) -> None:
        self.config = config
        self.condition = condition
        self.items = items
        self.task = config.get_condition_task(condition.dataset.name, condition.name)
        self.meta = condition.dataset.meta
        self.method = get_set_verbalizer(condition.explanations)
        self.has_explanations = self.method.kind != "none"

    @cached_property
    def explanations(self) -> dict[int, Explanation]:
        """By instance id."""
        return load_explanations(self.condition.explanations, [item.instance_id for item in self.items])

    @cached_property
    def has_item_choices(self) -> bool:
        """Whether items have their own answer options, so that the instructions cannot list the classes."""
        items = self.condition.study.shown_items.filter(dataset=self.condition.dataset_id)
        return any(item.instance.instance.choices for item in items.filter(instance__extra__has_key="choices"))

    @property
    def guide(self) -> str:
        is_masked = self.config.hides_prediction(self.task)
        return translate(self.method.guide if is_masked else self.method.unmasked_guide or self.method.guide)

    def is_explained(self, role: ScreenRole) -> bool:
        return self.config.explains_trials or role not in TEST_ROLES

    def can_render(self, item: Item, role: ScreenRole) -> bool:
        """False if the screen needs an explanation that is missing or has failed."""
        explanation = self.explanations.get(item.instance_id)
        return not self.is_explained(role) or (explanation is not None and not explanation.error)

    def render_item(self, item: Item, instance: Instance, role: ScreenRole) -> RenderedExplanation:
        if not self.is_explained(role):
            return render_instance(instance, self.meta, Explanation(), "none")
        explanation = self.explanations[item.instance_id]
        if "prediction" in self.task.get_shown_fields(role):
            explanation = explanation.unmask()
        return render_instance(instance, self.meta, explanation, self.method.kind)
