"""The parts of the study form that depend on its design: the size panel, the presets and the hypotheses' choices."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from annotation.config import StudyConfig
from annotation.config_sections.hypotheses import list_collected_measures
from annotation.design.size_estimation import estimate_config_shapes, estimate_config_size
from console.forms import labels
from console.forms.error_messages import get_labelled_message, reword_for_form
from console.forms.schema_form import FormData, FormNode
from corpus.exceptions import BadInput
from corpus.io.validation import convert_validation_error
from evaluation import planning

TRY_OUT_ITEM_COUNT = 12
TRY_OUT_SUFFIX = " (try-out)"


def _parse_design(data: FormData) -> StudyConfig:
    """Use only the keys that affect the size, so that an error in another key does not hide it.

    Hypotheses, and the own questions that they may be about, count once they are valid.
    """
    keys = {*labels.SECTIONS["Design"], *labels.SECTIONS[labels.TASK_SECTION], "datasets", "attention_checks"}
    design_data = {key: data.get(key) for key in keys} | {"name": "-"}
    for optional_keys in (["questions", "hypotheses"], ["hypotheses"], ["questions"]):
        with suppress(ValidationError):
            return StudyConfig.model_validate(design_data | {key: data.get(key) for key in optional_keys})
    return StudyConfig.model_validate(design_data)


def get_size_context(data: FormData) -> dict[str, Any]:
    try:
        config = _parse_design(data)
        return {"size": estimate_config_size(config), "sensitivity": planning.estimate_config_sensitivity(config)}
    except ValidationError as error:
        return {"size_error": get_labelled_message(convert_validation_error(error)[0])}
    except BadInput as error:
        return {"size_error": reword_for_form(error.problems[0])}


def apply_suggested_size(data: FormData) -> FormData:
    size = planning.suggest_design_size(_parse_design(data))
    if size is None:
        message = "The dataset has too few instances for a design that is likely to detect a difference."
        raise BadInput(message, code="dataset_too_small")
    return planning.resize_source(data, size) | {"name": data.get("name", "").removesuffix(TRY_OUT_SUFFIX)}


def apply_try_out_size(data: FormData) -> FormData:
    """Shrink the study to a few items with one annotator for each, and mark its name."""
    config = _parse_design(data)
    shapes, _ = estimate_config_shapes(config)
    for dataset, shape in zip(config.datasets, shapes, strict=True):
        item_count = min(shape.item_count, max(TRY_OUT_ITEM_COUNT, 2 * config.pretest))
        data = planning.resize_source(data, planning.DesignSize(item_count, 1, 1, [dataset.name]))
    name = data.get("name", "").removesuffix(TRY_OUT_SUFFIX)[:90] + TRY_OUT_SUFFIX
    return data | {"name": name, "trials_per_annotator": None}


def add_hypothesis_choices(nodes: list[FormNode], data: FormData) -> None:
    """Offer the study's measures and conditions in each hypothesis. They stay text fields if the design is invalid."""
    try:
        config = _parse_design(data)
    except ValidationError:
        return
    conditions = {condition.name: condition.name for dataset in config.datasets for condition in dataset.conditions}
    measures = {name: measure.label for name, measure in list_collected_measures(config).items()}
    datasets = {dataset.name: dataset.name for dataset in config.datasets}
    choices_by_key = {"measure": measures, "a": conditions, "b": conditions, "dataset": {"": "Automatic"} | datasets}
    (hypotheses_node,) = (node for node in nodes if node.name == "hypotheses")
    for row in hypotheses_node.children:
        row.children = [node for node in row.children if node.name != "dataset" or node.value or len(datasets) > 1]
        for node in row.children:
            if choices := choices_by_key.get(node.name):
                node.widget, node.redraws = "select", True
                node.choices = choices if node.value in choices else {node.value: node.value or "Choose…"} | choices
