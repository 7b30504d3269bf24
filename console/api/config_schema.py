"""The OpenAPI schemas of the study file. Their names are a public interface, so they are not the class names."""

from typing import Any

from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.plumbing import ResolvedComponent
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from annotation import config
from annotation.config_sections import crowd, hypotheses, items, questions, task

SCHEMA_NAMES: dict[type, str] = {
    config.StudyConfig: "Plan",
    task.TaskConfig: "Task",
    config.DatasetConfig: "DatasetPlan",
    config.ConditionConfig: "ConditionPlan",
    items.SampleConfig: "Sample",
    items.ExampleConfig: "Examples",
    questions.RatingScaleConfig: "Scale",
    questions.QuestionConfig: "Question",
    questions.CustomQuestionsConfig: "Questions",
    questions.StatementConfig: "Statement",
    hypotheses.HypothesisConfig: "Hypothesis",
    crowd.ExclusionConfig: "Exclusions",
    crowd.ProlificConfig: "Prolific",
    crowd.BonusConfig: "Bonus",
    crowd.ComprehensionQuestionConfig: "ComprehensionQuestion",
}


class NamedSchemaGenerator(GenerateJsonSchema):
    def normalize_name(self, name: str) -> str:
        schema_names = {model.__name__: schema_name for model, schema_name in SCHEMA_NAMES.items()}
        return schema_names.get(name) or super().normalize_name(name)

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        return super().model_schema(schema) | {"title": SCHEMA_NAMES[schema["cls"]]}


class StudyConfigSchemaExtension(OpenApiSerializerExtension):
    target_class = config.StudyConfig
    priority = 1  # Overrides drf-spectacular's extension for pydantic models.

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        return SCHEMA_NAMES[config.StudyConfig]

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        schema = config.StudyConfig.model_json_schema(
            ref_template="#/components/schemas/{model}", schema_generator=NamedSchemaGenerator, mode="serialization"
        )
        for name, definition in schema.pop("$defs").items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema=definition, object=name)
            auto_schema.registry.register_on_missing(component)
        return schema
