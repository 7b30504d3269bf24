"""The sections of the study file that choose items: `sample`, `practice` and `teaching`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from annotation.config_sections.base import ConfigSection, Name, Proportion, wrap_in_list

MAX_EXAMPLES = 100
CHOICE_KEYS = ("ids", "where", "balance")


def _format_boolean(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


Value = Annotated[str, StringConstraints(max_length=500, pattern=r"^[^\x00]*$"), BeforeValidator(_format_boolean)]
Values = Annotated[list[Value], Field(min_length=1), BeforeValidator(wrap_in_list)]


class ItemChoiceConfig(ConfigSection):
    size: int | None = Field(None, ge=1)
    ids: Values | None = None
    where: dict[Name, Values] | None = None  # The accepted values of each column.
    balance: Annotated[list[Name], Field(max_length=10), BeforeValidator(wrap_in_list)] | None = None

    @property
    def is_chosen(self) -> bool:
        return bool(self.ids or self.where or self.balance)


class SampleConfig(ItemChoiceConfig):
    max_words: int | None = Field(None, ge=1)
    min_coverage: Proportion | None = None
    model_wrong: Proportion | None = None
    equal_labels: bool | None = None  # None: as balanced as the dataset allows. True: exactly balanced, or an error.


class ExampleConfig(ItemChoiceConfig):
    """Practice or teaching items. A bare number is short for `size`."""

    size: int | None = Field(None, ge=0, le=MAX_EXAMPLES)

    @property
    def count(self) -> int:
        return len(self.ids or ()) if self.size is None else self.size

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"size": data or None} if isinstance(data, int | float | str) else data

    @model_validator(mode="after")
    def _validate_count(self) -> Self:
        if self.is_chosen and not 0 < self.count <= MAX_EXAMPLES:
            raise PydanticCustomError(
                "example_count_required", "give `size` or `ids`, for 1 to {limit} items", {"limit": MAX_EXAMPLES}
            )
        self.size = self.size or None  # So that 0, "0" and no key are equal.
        return self


def _serialize_examples(examples: ExampleConfig) -> int | ExampleConfig:
    return examples if examples.is_chosen else examples.count


Examples = Annotated[ExampleConfig, PlainSerializer(_serialize_examples)]
