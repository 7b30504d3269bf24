"""The study file's `task`, and the rules for combining it with the other keys."""

from collections.abc import Sequence
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, model_validator

from annotation.config_sections.base import ConfigSection, NormalizedKeyword, Wording, wrap_in_list
from annotation.config_sections.questions import QuestionConfig
from annotation.task_types.base import Feedback, RatingName, ShownField, TaskType
from annotation.task_types.registry import BUILT_IN_TASK_TYPES, DEFAULT_TASK_NAME, get_task_class
from corpus.exceptions import BadInput

RATING_KEYS = get_args(RatingName)
WORDING_KEYS = ("guess", *RATING_KEYS)  # The study's keys that are passed to the task as options.


def _sort_unique(literal: Any) -> AfterValidator:
    return AfterValidator(lambda values: [value for value in get_args(literal) if value in values])


ShownFields = Annotated[
    list[Annotated[ShownField, NormalizedKeyword]], BeforeValidator(wrap_in_list), _sort_unique(ShownField)
]
RatingNames = Annotated[
    list[Annotated[RatingName, NormalizedKeyword]], BeforeValidator(wrap_in_list), _sort_unique(RatingName)
]


class TaskConfig(ConfigSection):
    """The kind of trial. An option that is left out has the task's default."""

    model_config = ConfigDict(extra="allow")  # The task validates its options, so that a plug-in can have its own.

    name: Annotated[str, NormalizedKeyword] = DEFAULT_TASK_NAME
    show: ShownFields | None = None
    feedback: Annotated[Feedback, NormalizedKeyword] = "none"
    initial_decision: bool | None = None
    question: Wording | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _validate_option_names(self) -> TaskConfig:
        option_names = get_task_class(self.name).model_fields.keys() - {"ratings", *WORDING_KEYS}
        if unknown_names := self.options.keys() - option_names:
            raise BadInput(
                f"`{self.name}` has no option `{min(unknown_names)}`. It has: {', '.join(sorted(option_names))}",
                code="unknown_task_option",
                option=min(unknown_names),
            )
        return self

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name"}, exclude_none=True)


def get_default_wording(task_class: type[TaskType]) -> dict[str, Any]:
    """The task's defaults for the study's `title` and for those of `WORDING_KEYS` that it uses."""
    fields = task_class.model_fields
    wording = {key: fields[key].default._asdict() for key in RATING_KEYS} | {"title": task_class.title}
    return wording | ({"guess": fields["guess"].default} if "guess" in fields else {})


def is_default_wording(key: str, value: Any) -> bool:
    """Whether `value` is a default of any task. A saved study lists its defaults, and they follow a change of task."""
    return any(get_default_wording(task_class).get(key) == value for task_class in BUILT_IN_TASK_TYPES.values())


def validate_task_design(design: str, tasks: Sequence[TaskType]) -> None:
    """`tasks` has the task of each condition of one dataset. They differ only in `show`."""
    task = tasks[0]
    if reason := task.unsupported_designs.get(design):
        raise BadInput(
            f"`{task.name}` cannot have `design: {design}`: {reason}", code="design_not_supported", design=design
        )
    if task.analysis.compares_pairs and len(tasks) < 2:
        raise BadInput(f"`{task.name}` needs at least two conditions in each dataset", code="too_few_conditions")
    if len({condition_task.show for condition_task in tasks}) > 1:
        if task.analysis.compares_pairs:
            raise BadInput("two conditions share each screen, so they need the same `show`", code="show_differs")
        if design == "within":
            message = "`design: within` repeats each text, so one condition's `show` would reveal what another hides"
            raise BadInput(message, code="show_differs")
    if task.feedback == "none":
        return
    if design == "within":
        message = "`design: within` repeats each text, so `feedback` would precede later answers to it"
        raise BadInput(message, code="feedback_not_supported")
    if design == "learn-then-test":
        message = "`design: learn-then-test` tests what the teaching items taught, so its trials have no `feedback`"
        raise BadInput(message, code="feedback_not_supported")
    if all(condition_task.has_redundant_feedback for condition_task in tasks):
        raise BadInput(
            f"every trial already shows the {task.feedback}, so it is no `feedback`", code="feedback_not_supported"
        )


def validate_column_references(questions: Sequence[QuestionConfig], tasks: Sequence[TaskType]) -> None:
    """Reject a `{column}` that would reveal what one of `tasks` hides."""
    for question in questions:
        for column in question.column_references:
            if any(is_hidden_column(column, task) for task in tasks):
                raise BadInput(
                    f"the question {question.name!r} would reveal {{{column}}}, which its screen hides",
                    code="hidden_column_in_question",
                    column=column,
                )


def is_hidden_column(column: str, task: TaskType) -> bool:
    name = column.casefold()
    return name.startswith("counterfactual") or (name in get_args(ShownField) and name not in task.show)
