"""Task types by name. Other packages register theirs in the entry point group `tellwhy.task_types`."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.base import TaskType
from annotation.task_types.comparison import ComparisonTask
from annotation.task_types.counterfactual import CounterfactualTask
from annotation.task_types.decision import DecisionTask
from annotation.task_types.rating import RatingTask
from annotation.task_types.simulation import SimulationTask
from corpus.exceptions import BadInput
from corpus.io.validation import validate_model

ENTRY_POINT_GROUP = "tellwhy.task_types"
DEFAULT_TASK_NAME = "simulation"
BUILT_IN_TASK_TYPES: dict[str, type[TaskType]] = {
    task_class.name: task_class
    for task_class in (SimulationTask, DecisionTask, RatingTask, ComparisonTask, CounterfactualTask)
}
BUILT_IN_ANALYSES = {name: task_class.analysis for name, task_class in BUILT_IN_TASK_TYPES.items()}
MEASURES_ONLY_TASK_NAME = RatingTask.name  # For a table that has own measures and no guesses.


@cache
def find_plugins() -> dict[str, str]:
    """The import path of each task type that an installed package registers, by name."""
    return {entry_point.name: entry_point.value for entry_point in entry_points(group=ENTRY_POINT_GROUP)}


def list_task_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN_TASK_TYPES, *find_plugins()]))


def get_task_class(name: str) -> type[TaskType]:
    if name in BUILT_IN_TASK_TYPES:
        return BUILT_IN_TASK_TYPES[name]
    import_path = find_plugins().get(name)
    if import_path is None:
        raise BadInput(
            f"There is no task named {name!r}. There are: {', '.join(list_task_names())}.",
            code="unknown_task",
            name=name,
        )
    task_class: type[TaskType] = resolve_name(import_path)
    if task_class.name != name:
        raise BadInput(
            f"{import_path} is registered as {name!r}, but its `name` is {task_class.name!r}.",
            code="task_name_mismatch",
            name=name,
        )
    return task_class


def find_task_class(name: str) -> type[TaskType] | None:
    return get_task_class(name) if name in list_task_names() else None


def create_task(name: str = DEFAULT_TASK_NAME, options: Mapping[str, Any] | None = None) -> TaskType:
    return validate_model(get_task_class(name), options or {}, f"The options of {name}")


def list_analysis_names() -> list[str]:
    """The tasks whose answer tables can be analysed."""
    return list_task_names()


def get_task_analysis(name: str = DEFAULT_TASK_NAME) -> TaskAnalysis:
    return get_task_class(name).analysis
