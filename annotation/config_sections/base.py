"""The value types and the base class that all sections of the study file share."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from verbalizers.registry import normalize_keyword

STORED_CONTEXT = {"is_stored": True}  # The validation context of a stored study, which must always load.
BOOLEAN_WORDS = {"true", "false", "yes", "no", "on", "off", "none"}


def _reject_boolean(text: str, info: ValidationInfo) -> str:
    """YAML scalars arrive as strings, so `helpfulness: false` would otherwise ask the question "false"."""
    if text.casefold() in BOOLEAN_WORDS and info.context != STORED_CONTEXT:
        raise PydanticCustomError(
            "boolean_as_wording",
            "this is a text and not a switch, so annotators would read '{text}'. Write the text, or leave it out",
            {"text": text},
        )
    return text


NotBoolean = AfterValidator(_reject_boolean)
Name = Annotated[str, StringConstraints(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]+$")]
Text = Annotated[str, StringConstraints(min_length=1, max_length=50_000, pattern=r"^[^\x00]+$")]
Wording = Annotated[Text, NotBoolean]
Proportion = Annotated[float, Field(ge=0, le=1)]
ProlificCode = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,50}$"), NotBoolean]
NormalizedKeyword = BeforeValidator(normalize_keyword)  # Accepts "Latin square" for "latin-square".


def reject_duplicates(kind: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise PydanticCustomError(
                "duplicate_name", "the {kind} '{name}' is there twice", {"kind": kind, "name": name}
            )


def normalize_keys(data: dict[str, Any]) -> dict[str, Any]:
    """Keys are case-insensitive, and a key whose value is null takes its default."""
    keys = [normalize_keyword(key).replace("-", "_") for key in data]
    reject_duplicates("key", keys)
    return {key: value for key, value in zip(keys, data.values(), strict=True) if value is not None}


class ConfigSection(BaseModel):
    model_config = ConfigDict(
        extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: Any) -> Any:
        return normalize_keys(data) if isinstance(data, dict) else data


def wrap_in_list(value: Any) -> Any:
    """A single value is short for a list of one."""
    return value if isinstance(value, list | tuple) else [value]
