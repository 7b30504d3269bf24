"""The record that describes a study's design in a report. This module does not import Django."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from annotation.config_sections.crowd import ExclusionConfig
from annotation.config_sections.hypotheses import HypothesisConfig
from annotation.task_types.registry import DEFAULT_TASK_NAME

# The JSON form of the metadata: `Report.facts`, the `facts` parameter of `analyze`, and a supplement's facts.json.
# For answers that do not come from a stored study, it holds at most a few keys, such as `name` and `by`.
type Facts = dict[str, Any]


class ConditionMetadata(BaseModel):
    name: str
    method: str
    options: dict[str, Any]
    scores: str | None = Field(None, exclude_if=lambda name: name is None)  # The attribution set, if it has a name.


class DatasetMetadata(BaseModel):
    model_config = ConfigDict(validate_by_name=True)

    name: str
    item_count: int = Field(alias="items")
    classes: list[str]
    conditions: list[ConditionMetadata]


class StudyMetadata(BaseModel):
    """The aliases and the field order define the published JSON."""

    model_config = ConfigDict(validate_by_name=True)

    name: str
    design: str
    annotators_per_item: int
    seed: int
    attention_checks: int
    exclude: ExclusionConfig
    digest: str
    simulated: bool
    slot_count: int = Field(alias="places")
    replaced_item_count: int = Field(alias="replaced_items")
    datasets: list[DatasetMetadata]
    task: str = DEFAULT_TASK_NAME
    questions: dict[str, str] = {}  # The text of each own question that is asked with every trial, by name.
    simulated_by: str = ""  # The language model that gave the answers.
    hypotheses: list[HypothesisConfig] = []  # Each with its `dataset`.
    changes: list[str] = []  # Sentences on the departures from the plan since the study opened.
    pilot: bool = False

    @property
    def methods(self) -> dict[tuple[str, str], str]:
        """The method of each condition, by dataset and condition name."""
        return {
            (dataset.name, condition.name): condition.method
            for dataset in self.datasets
            for condition in dataset.conditions
        }

    def to_facts(self) -> Facts:
        """Return the JSON form, which has the key `pilot` only for a pilot."""
        return self.model_dump(by_alias=True, exclude=None if self.pilot else {"pilot"})


def is_stored_study(facts: Mapping[str, Any]) -> bool:
    """Return whether `facts` describes a study that Tellwhy ran, as opposed to an external answers table."""
    return "design" in facts
