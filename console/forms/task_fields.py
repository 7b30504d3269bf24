"""Adapt the study form to its task and design.

A field that does not apply is hidden but still submitted. If it has a value, it stays visible with a note.
"""

import json
from collections.abc import Iterable
from typing import Any

from annotation.config_sections.task import (
    RATING_KEYS,
    TaskConfig,
    get_default_wording,
    is_default_wording,
    validate_task_design,
)
from annotation.task_types.base import TaskType
from annotation.task_types.registry import DEFAULT_TASK_NAME, create_task, find_task_class, get_task_class
from console.forms.schema_form import FormData, FormNode
from corpus.exceptions import BadInput

TASK_NOTE = "This task has no use for it."
DESIGN_NOTE = "This design has no use for it."


def adapt_nodes_to_task(nodes: list[FormNode]) -> None:
    node_by_path = {node.path: node for root in nodes for node in root.iter_nodes()}
    task_class = find_task_class(node_by_path["task.name"].value)
    if task_class is None:
        return
    _set_default_wording(node_by_path, task_class)
    _restrict_choices(node_by_path, task_class)
    for name in TaskConfig.model_fields.keys() - {"name", *task_class.model_fields}:
        _hide_node(node_by_path[f"task.{name}"], TASK_NOTE)
    if "guess" not in task_class.model_fields:
        _hide_node(node_by_path["guess"], TASK_NOTE)
    if not task_class.analysis.response_columns:
        _hide_node(node_by_path["bonus"], "This task has no correct answers.")
    _hide_unused_ratings(node_by_path, task_class)
    _hide_design_fields(node_by_path, task_class)
    for path, node in node_by_path.items():
        if node.name == "eligible" and not path.startswith("questions.before."):
            _hide_node(node, "Only a question before the trials can end the study.")


def switch_default_conditions(data: FormData, previous_task_name: str) -> None:
    """Replace conditions that are still the previous task's defaults with those of the task in `data`."""
    previous_class = find_task_class(previous_task_name)
    task_class = find_task_class(data.get("task", {}).get("name", DEFAULT_TASK_NAME))
    if previous_class is None or task_class is None:
        return
    for dataset in data["datasets"]:
        if dataset["conditions"] == build_conditions(previous_class.default_methods):
            dataset["conditions"] = build_conditions(task_class.default_methods)


def build_conditions(methods: Iterable[str]) -> list[FormData]:
    return [{"method": method} for method in methods]


def build_default_conditions() -> list[FormData]:
    return build_conditions(get_task_class(DEFAULT_TASK_NAME).default_methods)


def _hide_node(node: FormNode, note: str, default: str = "") -> None:
    if any(descendant.value not in ("", False, default) for descendant in node.iter_nodes()):
        node.note = note
    else:
        node.is_hidden = True


def _set_default_wording(node_by_path: dict[str, FormNode], task_class: type[TaskType]) -> None:
    """Show the task's wording as placeholders. A default of any task is left blank, so that it follows the task."""
    wording = get_default_wording(task_class)
    for key in ("title", "guess"):
        node = node_by_path[key]
        node.placeholder = wording.get(key, "")
        if is_default_wording(key, node.value):
            node.value = ""
    for key in RATING_KEYS:
        children = node_by_path[key].children
        is_default = is_default_wording(key, {child.name: child.value for child in children})
        for child in children:
            child.placeholder = wording[key][child.name]
            if is_default:
                child.value = ""
    if question_field := task_class.model_fields.get("question"):
        node_by_path["task.question"].placeholder = question_field.default


def _restrict_choices(node_by_path: dict[str, FormNode], task_class: type[TaskType]) -> None:
    """Offer only the values that the task accepts, and name its defaults."""
    design_node = node_by_path["design"]
    design_node.redraws = True
    _remove_choices(design_node, task_class.unsupported_designs)
    if reason := task_class.unsupported_designs.get(design_node.value):
        design_node.note = f"This task cannot have it: {reason}."
    for path, node in node_by_path.items():
        if path != "ratings" and (node.name != "show" or ".options." in path):
            continue
        values = [value for value in node.choices if value]
        _remove_choices(
            node, [value for value in values if not _accepts_option(task_class, node.name, json.loads(value))]
        )
        if path in ("ratings", "task.show"):
            default = task_class.model_fields[node.name].default
            node.choices[""] = f"Default: {', '.join(default) or 'none'}"


def _hide_unused_ratings(node_by_path: dict[str, FormNode], task_class: type[TaskType]) -> None:
    ratings_node = node_by_path["ratings"]
    ratings_node.redraws = True
    if not any(_accepts_option(task_class, "ratings", [key]) for key in RATING_KEYS):
        _hide_node(ratings_node, TASK_NOTE, default="[]")
    ratings = ratings_node.value or task_class.model_fields["ratings"].default
    for key in RATING_KEYS:
        if key not in ratings:
            _hide_node(node_by_path[key], "This rating is not asked.")


def _hide_design_fields(node_by_path: dict[str, FormNode], task_class: type[TaskType]) -> None:
    design, feedback_node = node_by_path["design"].value, node_by_path["task.feedback"]
    _remove_choices(
        feedback_node, [value for value in feedback_node.choices if not _accepts_option(task_class, "feedback", value)]
    )
    if not any(_allows_feedback(task_class, design, value) for value in feedback_node.choices if value != "none"):
        _hide_node(feedback_node, DESIGN_NOTE, default="none")
    if design == "learn-then-test":
        return
    _hide_node(node_by_path["pretest"], DESIGN_NOTE, default="0")
    _hide_node(node_by_path["retest"], DESIGN_NOTE, default="new")
    for dataset_node in node_by_path["datasets"].children:
        _hide_node(node_by_path[f"{dataset_node.path}.teaching"], DESIGN_NOTE, default="0")


def _remove_choices(node: FormNode, values: Iterable[str]) -> None:
    """The selected value stays, since the browser would otherwise select another."""
    removed_values = set(values) - {node.value}
    node.choices = {value: text for value, text in node.choices.items() if value not in removed_values}


def _accepts_option(task_class: type[TaskType], option: str, value: Any) -> bool:
    try:
        create_task(task_class.name, {option: value})
    except BadInput:
        return False
    return True


def _allows_feedback(task_class: type[TaskType], design: str, feedback: str) -> bool:
    try:
        task = create_task(task_class.name, {"feedback": feedback})
        validate_task_design(design, [task, task])
    except BadInput:
        return False
    return True
