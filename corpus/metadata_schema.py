"""The schema of a meta file. It is a separate module so that reading a dataset without one does not import pydantic."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from corpus.class_labels import get_class_key
from corpus.exceptions import BadInput
from corpus.instances import Meta
from corpus.io.text_files import validate_encoding
from corpus.io.validation import validate_model
from corpus.tokenization.stemming import is_valid_language


def split_comma_list(value: Any) -> Any:
    """Accept a comma-separated string, such as `good, great`, or None for a list."""
    if isinstance(value, str):
        return [part for part in value.split(",") if part.strip()]
    return value or []


def wrap_string_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1, max_length=500, pattern=r"^[^\x00]*$")]
OptionalName = Annotated[Name | Literal[""], BeforeValidator(lambda value: "" if value is None else value)]
Names = Annotated[list[Name], BeforeValidator(split_comma_list)]
Phrases = Annotated[list[Name], BeforeValidator(wrap_string_in_list)]  # A phrase may contain commas.


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)


class ClassEntry(StrictModel):
    name: Name
    synonyms: Names = []


def normalize_class_entry(entry: Any) -> dict[str, Any]:
    """Convert `name`, `name: {synonyms}` and `name: [synonyms]` to `{name, synonyms}`."""
    if not isinstance(entry, dict):
        return {"name": entry}
    if len(entry) != 1 or "name" in entry:
        return entry
    ((name, value),) = entry.items()
    return {"name": name} | (value if isinstance(value, dict) else {"synonyms": value})


class MetaSchema(StrictModel):
    classes: list[ClassEntry] = []
    synonyms: dict[Name, Names] = {}
    outputs: Names = []
    task: Name | None = None
    noun: Name | None = None
    tokenizer: Name | None = None
    wording: dict[Name, Phrases] = {}
    columns: dict[Name, OptionalName] = {}
    encoding: Annotated[str, AfterValidator(validate_encoding)] | None = None
    header: bool | None = None
    class_map: dict[Name, OptionalName] = {}
    language: str | None = None

    @field_validator("language")
    @classmethod
    def check_language(cls, language: str | None) -> str | None:
        if language and not is_valid_language(language):
            raise BadInput(f"expected a language code, such as de or pt-BR, got {language!r}.", code="invalid_language")
        return language or None

    @field_validator("classes", mode="before")
    @classmethod
    def normalize_class_entries(cls, value: Any) -> Any:
        """Accept a list, a comma-separated string, or a mapping keyed by class name."""
        if isinstance(value, dict):
            return [normalize_class_entry({name: details}) for name, details in value.items()]
        entries = split_comma_list(value)
        if not isinstance(entries, list | tuple):
            return entries  # Left for pydantic to reject.
        return [normalize_class_entry(entry) for entry in entries]

    @model_validator(mode="after")
    def check_class_names(self) -> Self:
        class_keys = {get_class_key(entry.name) for entry in self.classes}
        output_keys = set(map(get_class_key, self.outputs))
        if len(class_keys) < len(self.classes) or len(output_keys) < len(self.outputs):
            raise BadInput("a class is listed twice.", code="duplicate_class")
        for name in self.synonyms:
            if get_class_key(name) not in class_keys:
                raise BadInput(f"{name!r} has synonyms, but is not in `classes`.", code="unknown_class", name=name)
        if class_keys and output_keys and output_keys != class_keys:
            raise BadInput("`outputs` must list the same classes as `classes`.", code="outputs_mismatch")
        return self

    def to_meta(self) -> Meta:
        top_level_synonyms = {get_class_key(name): words for name, words in self.synonyms.items()}
        synonyms = {
            entry.name: entry.synonyms + top_level_synonyms.get(get_class_key(entry.name), []) for entry in self.classes
        }
        return Meta(
            classes=tuple(synonyms),
            synonyms={name: words for name, words in synonyms.items() if words},
            task=self.task or Meta.task,
            noun=self.noun or Meta.noun,
            tokenizer=self.tokenizer,
            wording=self.wording,
            outputs=self.outputs,
            columns=dict(self.columns),
            encoding=self.encoding,
            header=self.header,
            class_map=self.class_map,
            language=self.language,
        )


def validate_meta(data: Any, source: str) -> Meta:
    return validate_model(MetaSchema, data, source).to_meta()
