"""Check that a draft's questions suit its conditions and its items."""

from collections.abc import Iterable

from annotation.config import StudyConfig
from annotation.config_sections.questions import require_possible_values
from annotation.models import Condition, Item
from annotation.screens.questions import get_column_values
from corpus.exceptions import BadInput
from verbalizers.services import get_set_verbalizer, load_instances


def validate_questions(config: StudyConfig, conditions: list[Condition], items: Iterable[Item]) -> None:
    """`conditions` and `items` may be unsaved."""
    _require_a_question(config, conditions)
    if any(question.show_if or question.column_references for question in config.questions.during):
        _validate_item_references(config, conditions, list(items))


def _require_a_question(config: StudyConfig, conditions: list[Condition]) -> None:
    task = config.task_type
    if task.response_names or any(not question.show_if for question in config.questions.during):
        return
    for condition in conditions:
        if not task.ratings or get_set_verbalizer(condition.explanations).kind == "none":
            raise BadInput(
                f"A trial in the condition {condition.name!r} would ask nothing, since only an explanation gets "
                "`ratings`. Add an own question to `questions.during`.",
                code="trial_without_question",
                condition=condition.name,
            )


def _validate_item_references(config: StudyConfig, conditions: list[Condition], items: list[Item]) -> None:
    """Every item must have each `{column}`, and some item must offer each class that a `show_if` names."""
    questions = config.questions.during
    columns = {column for question in questions for column in question.column_references}
    classes: set[str] = set()
    for condition in {condition.dataset_id: condition for condition in conditions}.values():
        dataset = condition.dataset
        task, meta = config.get_condition_task(dataset.name, condition.name), dataset.meta
        for instance in load_instances([item.instance_id for item in items if item.dataset_id == dataset.pk]):
            classes.update(instance.choices or meta.classes)
            values = get_column_values(instance, task)
            if missing_columns := columns - values.keys():
                column = min(missing_columns)
                raise BadInput(
                    f"A question refers to {{{column}}}, but item {instance.id} of {dataset.name} has only: "
                    f"{', '.join(sorted(values))}. For text in braces, write {{{{{column}}}}}.",
                    code="unknown_question_column",
                    column=column,
                )
    class_questions = [name for name, domain in config.task_type.answer_domains.items() if domain is None]
    for question in questions:
        for name, trigger_values in (question.show_if or {}).items():
            if name in class_questions:
                require_possible_values(question.name, name, trigger_values, sorted(classes))
