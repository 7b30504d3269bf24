"""A form generated from the study file's schema, so that it has a field for every key.

Fields are named by their path, such as `datasets.0.sample.size`. A blank field has its default.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from annotation.config import ConditionConfig, DatasetConfig
from annotation.config_sections.items import CHOICE_KEYS, ItemChoiceConfig
from annotation.config_sections.task import WORDING_KEYS, TaskConfig
from annotation.task_types.base import TaskSummary
from annotation.task_types.registry import DEFAULT_TASK_NAME, find_task_class, get_task_class, list_task_names
from console.forms import labels
from corpus.exceptions import BadInput
from corpus.io.yaml_files import parse_yaml
from corpus.models import Dataset
from verbalizers.registry import create_verbalizer, find_verbalizer_class, list_method_names
from verbalizers.score_selection import needs_scores
from verbalizers.services.permissions import get_last_used_options, get_union_members, list_imported_set_names

MAX_ROWS = 200
type FormData = dict[str, Any]


@dataclass
class FormNode:
    name: str
    path: str
    widget: str  # group, rows, select, checkbox, number, text, textarea, lines, subset, json or tasks
    label: str = ""
    help: str = ""
    value: Any = ""
    placeholder: str = ""
    choices: dict[str, str] = field(default_factory=dict)
    children: list[FormNode] = field(default_factory=list)
    collapsed: bool = False
    redraws: bool = False  # Other fields depend on this one.
    noun: str = ""  # The name of one row, such as "condition".
    error: str = ""
    is_hidden: bool = False  # It does not apply, and has no value.
    note: str = ""  # Why it does not apply, if it has a value.
    sends_previous_value: bool = False  # In the hidden field `<path>.previous`.
    task_summaries: dict[str, TaskSummary] = field(default_factory=dict)

    def iter_nodes(self) -> Iterator[FormNode]:
        yield self
        for child in self.children:
            yield from child.iter_nodes()

    @property
    def has_errors(self) -> bool:
        return any(node.error for node in self.iter_nodes())


class SchemaField(NamedTuple):
    name: str
    info: FieldInfo
    widget: str
    value_type: Any  # For a list, the type of its items.


def _is_model(value_type: Any) -> bool:
    return get_origin(value_type) is None and isinstance(value_type, type) and issubclass(value_type, BaseModel)


def _choose_widget(info: FieldInfo) -> tuple[str, Any]:
    """Return the widget and the value type of a field."""
    members = get_union_members(info.annotation)
    value_type = members[0] if len(members) == 1 else Any
    if _is_model(value_type):
        return "group", value_type
    if get_origin(value_type) is list:
        item_type = get_union_members(get_args(value_type)[0])[0]
        if item_type is str:
            return "lines", item_type
        if get_origin(item_type) is Literal:
            return "subset", item_type
        if _is_model(item_type):
            return "rows", item_type
    if get_origin(value_type) is Literal or (value_type is bool and info.default is None):
        return "select", value_type
    if get_origin(value_type) or value_type is Any:
        return "json", value_type
    return {bool: "checkbox", int: "number", float: "number"}.get(value_type, "text"), value_type


def _iter_fields(model: type[BaseModel], data: FormData) -> Iterator[SchemaField]:
    """A condition's `options` are the fields of its method, and a task adds its own. Both are read from `data`."""
    for name, info in model.model_fields.items():
        if model is ConditionConfig and name == "options":
            yield SchemaField(name, info, "group", find_verbalizer_class(data.get("method", "")) or BaseModel)
        else:
            yield SchemaField(name, info, *_choose_widget(info))
    if model is TaskConfig and (task_class := find_task_class(data.get("name", ""))):
        for name, info in task_class.model_fields.items():
            if name not in {*TaskConfig.model_fields, "ratings", *WORDING_KEYS}:
                yield SchemaField(name, info, *_choose_widget(info))


def parse_form_data(model: type[BaseModel], post: Mapping[str, Any], prefix: str = "") -> FormData:
    """Nest the flat `post` as in the study file."""
    data: FormData = {}
    for name, info, widget, value_type in _iter_fields(model, data):
        path = prefix + name
        text = post.get(path, "").replace("\r\n", "\n").replace("\0", "")
        if widget == "rows":
            data[name] = _parse_rows(value_type, post, path, text)
        elif widget == "group":
            if group_data := parse_form_data(value_type, post, f"{path}."):
                data[name] = group_data
        elif not text.strip():
            continue
        elif widget in ("select", "checkbox") and text == _format_choice(info.default, value_type):
            continue  # These widgets always send a value, and the study file should not list every default.
        elif widget == "lines":
            data[name] = [line.strip() for line in text.split("\n") if line.strip()]
        elif widget in ("json", "subset"):
            data[name] = parse_yaml(text, name)
        else:
            data[name] = text if widget == "text" else text.strip()
    # A save keeps every option, since the user saw them.
    if model is ConditionConfig and "save" not in post:
        _remove_stale_options(data, post.get(f"{prefix}method.previous", ""))
    return data


def _remove_stale_options(condition: FormData, previous_method: str) -> None:
    """After a change of method, keep only the options that have the same description and default in both methods."""
    previous_class = find_verbalizer_class(previous_method)
    method_class = find_verbalizer_class(condition.get("method", ""))
    if previous_class is None or method_class is None or previous_class is method_class:
        return
    for name in list(condition.get("options", {})):
        info, previous_info = method_class.model_fields[name], previous_class.model_fields.get(name)
        if not previous_info or (previous_info.description, previous_info.default) != (info.description, info.default):
            del condition["options"][name]


def _parse_rows(model: type[BaseModel], post: Mapping[str, Any], path: str, count_text: str) -> list[FormData]:
    """Parse the rows at `path`, and apply the `add` or `remove` button if one was pressed."""
    row_count = min(int(count_text), MAX_ROWS) if count_text.isdecimal() and len(count_text) < 9 else 0
    row_paths = [f"{path}.{index}" for index in range(row_count)]
    rows = [parse_form_data(model, post, f"{row_path}.") for row_path in row_paths if row_path != post.get("remove")]
    if post.get("add") == path:
        rows.append({})
    return rows


def build_form_nodes(
    model: type[BaseModel], data: FormData, prefix: str = "", dataset: Dataset | None = None
) -> list[FormNode]:
    ready_datasets = Dataset.objects.filter(state=Dataset.State.READY)
    if model is DatasetConfig:
        dataset = ready_datasets.filter(name=data.get("name")).first()
    elif model is ConditionConfig:
        data = data | {"options": _normalize_options(data.get("method", ""), data.get("options"), dataset)}
    nodes = {}
    for schema_field in _iter_fields(model, data):
        name, info, widget, _ = schema_field
        nodes[name] = FormNode(name, prefix + name, widget, *labels.get_label_and_help(model, name, info))
        _populate_node(nodes[name], schema_field, data.get(name), dataset)
    if model is DatasetConfig:
        names = ready_datasets.order_by("name").values_list("name", flat=True)
        _set_choices(nodes["name"], {name: name for name in names})
    elif model is TaskConfig:
        nodes["name"].value = nodes["name"].value or DEFAULT_TASK_NAME
        nodes["name"].widget = "tasks"
        nodes["name"].task_summaries = {name: get_task_class(name).summary for name in list_task_names()}
    elif model is ConditionConfig:
        return _build_condition_nodes(nodes, dataset)
    elif issubclass(model, ItemChoiceConfig):
        children = [nodes.pop(key) for key in CHOICE_KEYS]
        is_open = any(child.value for child in children)
        nodes["choice"] = FormNode(
            "choice", "", "group", "Choose by id or column", children=children, collapsed=True, value=is_open
        )
    return list(nodes.values())


def _populate_node(node: FormNode, schema_field: SchemaField, value: Any, dataset: Dataset | None) -> None:
    name, info, widget, value_type = schema_field
    default = None if info.is_required() else to_jsonable_python(info.get_default(call_default_factory=True))
    value_or_default = default if value is None else value
    if widget == "group":
        if issubclass(value_type, ItemChoiceConfig) and isinstance(value, int | str):
            value = {"size": value or None}
        node.children = build_form_nodes(value_type, value or default or {}, f"{node.path}.")
    elif widget == "rows":
        node.noun = labels.ROW_NOUNS.get(value_type, "row")
        for index, row in enumerate(value_or_default or []):
            path = f"{node.path}.{index}"
            children = build_form_nodes(value_type, row, f"{path}.", dataset)
            node.children.append(FormNode(node.noun, path, "group", children=children))
    elif widget in ("select", "checkbox"):
        node.value = _format_choice(value_or_default, value_type)
        choices = labels.YES_NO if value_type is bool else {str(choice): str(choice) for choice in get_args(value_type)}
        if default is None:
            choices = {"": "Default"} | choices
        node.choices = labels.CHOICES.get(name, choices)
    elif widget == "subset":
        node.widget, node.value, node.choices = (
            "select",
            _format_value(value, "json"),
            _list_subsets(get_args(value_type)),
        )
    else:
        node.value, node.placeholder = _format_value(value, widget), _format_value(default, widget)
        if widget == "text" and (name in labels.MULTILINE_FIELDS or "\n" in node.value + node.placeholder):
            node.widget = "textarea"


def _list_subsets(members: tuple[str, ...]) -> dict[str, str]:
    """The label of each subset of `members`, by its JSON."""
    subsets = [subset for size in range(len(members) + 1) for subset in combinations(members, size)]
    return {"": "Default"} | {json.dumps(subset): ", ".join(subset).capitalize() or "None" for subset in subsets}


def _normalize_options(method: str, options: FormData | None, dataset: Dataset | None) -> FormData:
    """Let the method parse `options`, since a file may spell them as `Top share` or `mask: no`."""
    if not options:
        return get_last_used_options(dataset, method) if dataset else {}
    try:
        return create_verbalizer(method, options).model_dump(mode="json", exclude_unset=True)
    except BadInput:
        return options


def _format_choice(value: Any, value_type: Any) -> str:
    if value is None:
        return ""
    if value_type is bool:
        return "false" if str(value).lower() == "false" else "true"
    return str(value)


def _format_value(value: Any, widget: str) -> str:
    if value is None:
        return ""
    if widget == "json":
        return json.dumps(value, ensure_ascii=False)
    return "\n".join(map(str, value)) if widget == "lines" and isinstance(value, list) else str(value)


def _set_choices(node: FormNode, choices: dict[str, str]) -> None:
    node.widget, node.redraws, node.choices = "select", True, choices
    if node.value not in choices:
        node.choices = {node.value: node.value or "Choose…"} | choices


def _build_condition_nodes(nodes: dict[str, FormNode], dataset: Dataset | None) -> list[FormNode]:
    name_node, method_node, option_nodes = nodes["name"], nodes["method"], nodes["options"].children
    # A name that equals the method is left blank, so that it follows a change of method.
    name_node.placeholder = method_node.value
    if name_node.value == method_node.value:
        name_node.value = ""
    choices = {method: labels.get_method_label(method) for method in list_method_names() if method != "imported"}
    if dataset and not dataset.has_scores:
        choices = {"none": choices["none"]}
    if dataset:
        choices |= {name: f"{name}: imported" for name in list_imported_set_names(dataset)}
    _set_choices(method_node, choices)
    method_node.sends_previous_value = True
    method_class = find_verbalizer_class(method_node.value)
    is_open = bool(name_node.value or nodes["show"].value) or not (
        method_class is None or method_class.self_contained()
    )
    label = "Name and options"
    children = [name_node, nodes["show"], *option_nodes]
    options_node = FormNode("options", "", "group", label, children=children, collapsed=True, value=is_open)
    score_sets = dataset.score_sets if dataset and method_class and needs_scores(method_class) else []
    if len(score_sets) < 2 and not nodes["scores"].value:
        return [method_node, options_node]
    default_label = f"Default: {score_sets[0]}" if score_sets else "Default"
    _set_choices(nodes["scores"], {"": default_label} | {name: name for name in score_sets})
    return [method_node, nodes["scores"], options_node]
