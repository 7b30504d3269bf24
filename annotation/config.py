"""The study file: its keys, their defaults and their limits. docs/study-file.md describes them."""

from contextlib import AbstractContextManager
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import yaml
from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticCustomError

from annotation.config_sections.base import (
    STORED_CONTEXT,
    ConfigSection,
    Name,
    NormalizedKeyword,
    NotBoolean,
    Wording,
    normalize_keys,
    reject_duplicates,
)
from annotation.config_sections.crowd import (
    BonusConfig,
    ComprehensionQuestionConfig,
    ExclusionConfig,
    ProlificConfig,
    validate_crowd_settings,
)
from annotation.config_sections.hypotheses import MAX_HYPOTHESES, HypothesisConfig, resolve_hypotheses
from annotation.config_sections.items import ExampleConfig, Examples, SampleConfig
from annotation.config_sections.questions import (
    DEFAULT_QUESTIONNAIRE,
    CustomQuestionsConfig,
    RatingScaleConfig,
    StatementConfig,
    validate_show_if,
)
from annotation.config_sections.strings import Strings
from annotation.config_sections.task import (
    RATING_KEYS,
    WORDING_KEYS,
    RatingNames,
    ShownFields,
    TaskConfig,
    get_default_wording,
    is_default_wording,
    validate_column_references,
    validate_task_design,
)
from annotation.task_types.base import DEFAULT_EASE, ScreenRole, TaskType
from annotation.task_types.registry import create_task, get_task_class
from annotation.task_types.simulation import DEFAULT_GUESS, DEFAULT_HELPFULNESS, DEFAULT_TITLE
from corpus.exceptions import BadInput
from corpus.io.validation import validate_model
from corpus.io.yaml_files import read_yaml
from verbalizers.registry import normalize_keyword
from verbalizers.translation import Language, Translator, use_translator


class DatasetShape(NamedTuple):
    """The dimensions of one dataset in a study's design."""

    item_count: int
    conditions: tuple[str, ...]  # The names of its treatments.

    @property
    def stimulus_count(self) -> int:
        return self.item_count * len(self.conditions)


class ConditionConfig(ConfigSection):
    name: Name
    method: Name
    options: dict[str, Any] = {}
    scores: Name | None = None  # The attribution set. None is the dataset's first.
    show: ShownFields | None = None  # Overrides the task's.

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        """`heatmap` is short for `{name: heatmap, method: heatmap}`."""
        if data is None or isinstance(data, str):
            data = {"method": data or "none"}
        if isinstance(data, dict) and (name := data.get("name") or data.get("method")):
            defaults = {"name": f"{name}-{data['scores']}" if data.get("scores") else name, "method": name}
            if normalize_keyword(name) == "none":  # The report identifies the control condition by this exact name.
                defaults["name"] = "none"
            return defaults | data
        return data


class DatasetConfig(ConfigSection):
    name: Name
    conditions: list[ConditionConfig] = Field(min_length=1, max_length=50)
    sample: SampleConfig = SampleConfig()
    practice: Examples = ExampleConfig()
    teaching: Examples = ExampleConfig()

    @property
    def example_count(self) -> int:
        return self.practice.count + self.teaching.count

    @property
    def chosen_ids(self) -> list[str]:
        return [key for section in (self.sample, self.practice, self.teaching) for key in section.ids or ()]

    @model_validator(mode="after")
    def _validate_ids(self) -> Self:
        reject_duplicates("id", self.chosen_ids)
        return self

    @model_validator(mode="after")
    def _validate_conditions(self) -> Self:
        reject_duplicates("condition", (condition.name for condition in self.conditions))
        if any(condition.name == "all" for condition in self.conditions):
            raise PydanticCustomError(
                "reserved_condition_name",
                "the report reserves the name '{name}' for the pooled conditions, so give that condition another name",
                {"name": "all"},
            )
        return self


class StudyConfig(ConfigSection):
    name: Name
    title: Annotated[Name, NotBoolean] = DEFAULT_TITLE  # Annotators see `title`, never `name`.
    task: TaskConfig = TaskConfig()
    ratings: RatingNames | None = None
    design: Annotated[Literal["latin-square", "within", "between", "learn-then-test"], NormalizedKeyword] = (
        "latin-square"
    )
    annotators_per_item: int = Field(2, ge=1, le=1000)
    trials_per_annotator: int | None = Field(None, ge=1)
    pretest: int = Field(0, ge=0)
    retest: Annotated[Literal["new", "same"], NormalizedKeyword] = "new"
    seed: int = Field(1, ge=0, lt=2**63)
    datasets: list[DatasetConfig] = Field(min_length=1, max_length=20)
    hypotheses: list[HypothesisConfig] = Field([], max_length=MAX_HYPOTHESES)

    language: Annotated[Language, NormalizedKeyword] = "en"  # Of everything that annotators read.
    strings: Strings | None = None
    consent: Wording | None = None
    instructions: Wording | None = None
    worked_example: bool = True
    guess: Wording = DEFAULT_GUESS
    helpfulness: RatingScaleConfig = RatingScaleConfig(**DEFAULT_HELPFULNESS._asdict())
    ease: RatingScaleConfig = RatingScaleConfig(**DEFAULT_EASE._asdict())
    questionnaire: list[StatementConfig] = Field(DEFAULT_QUESTIONNAIRE, max_length=50)
    questions: CustomQuestionsConfig = CustomQuestionsConfig()

    comprehension: list[ComprehensionQuestionConfig] = Field([], max_length=20)
    debriefing: Wording | None = None

    attention_checks: int = Field(0, ge=0, le=50)
    count_activity: bool = True  # Count each step's copies, pastes and tab departures.
    exclude: ExclusionConfig = ExclusionConfig()
    idle_minutes: float = Field(60, gt=0, le=525_600)
    invitation_only: bool = False
    prolific: ProlificConfig | None = None
    bonus: BonusConfig | None = None

    @property
    def translator(self) -> Translator:
        return Translator(self.language, self.strings or {})

    def use_language(self) -> AbstractContextManager[None]:
        """Within this context, messages are translated by `language` and `strings`."""
        translator = self.translator
        return use_translator(lambda: translator)

    @property
    def task_type(self) -> TaskType:
        return self._create_task({})

    def get_condition_task(self, dataset_name: str, condition_name: str) -> TaskType:
        """The task with that condition's `show`."""
        dataset = next(dataset for dataset in self.datasets if dataset.name == dataset_name)
        show = next(condition.show for condition in dataset.conditions if condition.name == condition_name)
        return self._create_task({} if show is None else {"show": show})

    def get_dataset_tasks(self, dataset: DatasetConfig) -> list[TaskType]:
        return [self.get_condition_task(dataset.name, condition.name) for condition in dataset.conditions]

    def _create_task(self, overrides: dict[str, Any]) -> TaskType:
        study_keys = get_task_class(self.task.name).model_fields.keys() & {"ratings", *WORDING_KEYS}
        options = self.model_dump(include=study_keys, exclude_none=True) | self.task.options | overrides
        return create_task(self.task.name, options)

    def get_required_fields(self, dataset: DatasetConfig) -> set[str]:
        """The attributes without which an instance cannot be an item."""
        return {name for task in self.get_dataset_tasks(dataset) for name in task.get_required_fields()}

    def get_treatments(self, dataset: DatasetConfig) -> dict[str, tuple[str, ...]]:
        """What the design assigns to trials, by name: each condition, or each pair if the task compares pairs."""
        group_size = 2 if self.task_type.analysis.compares_pairs else 1
        groups = list(combinations((condition.name for condition in dataset.conditions), group_size))
        names = [" vs ".join(group) for group in groups]
        reject_duplicates("pair", names)
        return dict(zip(names, groups, strict=True))

    def get_shape(self, dataset: DatasetConfig, item_count: int) -> DatasetShape:
        return DatasetShape(item_count, tuple(self.get_treatments(dataset)))

    @property
    def max_assigned_trials(self) -> int | None:
        """With `retest: same`, an annotator's assigned trials are the pre-test, and each is then shown again."""
        return self.pretest if self.retest == "same" else self.trials_per_annotator

    @property
    def showing_count(self) -> int:
        """How often an annotator answers each assigned trial."""
        return 2 if self.retest == "same" else 1

    @property
    def offline_obstacle(self) -> str:
        """Why workbooks, which cannot enforce an order of screens, do not suit the study. Empty if they do."""
        if self.retest == "same":
            return "`retest: same` must hide the pre-test's answers"
        if self.comprehension:
            return "`comprehension` must be passed, in two attempts, before the trials"
        if self.debriefing:
            return "`debriefing` must stay hidden until the last answer"
        return self.task_type.offline_obstacle

    @property
    def explains_trials(self) -> bool:
        """False if explanations appear only in the teaching phase."""
        return self.design != "learn-then-test"

    @property
    def explained_role(self) -> ScreenRole:
        """The role of the screens that the design is about: those on which annotators meet explanations."""
        return ScreenRole.TRIAL if self.explains_trials else ScreenRole.TEACHING

    def hides_prediction(self, condition_task: TaskType) -> bool:
        """Whether the condition shows explanations without the prediction, so that they must not name a class."""
        return "prediction" not in condition_task.get_shown_fields(self.explained_role)

    @model_validator(mode="before")
    @classmethod
    def _merge_default_wording(cls, data: Any, info: ValidationInfo) -> Any:
        """The defaults are the task's. A rating may override some of its texts, and a string overrides its question."""
        if not isinstance(data, dict) or info.context == STORED_CONTEXT:
            return data
        data = normalize_keys(data)
        try:
            task = TaskConfig.model_validate(data.get("task", {}))
        except ValidationError:
            task = TaskConfig()  # The field reports the error.
        for key, default in get_default_wording(get_task_class(task.name)).items():
            value = data.get(key)
            if value is None or is_default_wording(key, value):
                value = default
            if key in RATING_KEYS and isinstance(value, str):
                value = {"text": value}
            if key in RATING_KEYS and isinstance(value, dict):
                value = default | normalize_keys(value)
            data[key] = value
        return data

    @model_validator(mode="after")
    def _validate_task(self, info: ValidationInfo) -> Self:
        if info.context == STORED_CONTEXT:
            return self
        reject_duplicates("dataset", (dataset.name for dataset in self.datasets))
        task = self.task_type
        if "guess" not in type(task).model_fields and not is_default_wording("guess", self.guess):
            raise BadInput(f"`{task.name}` asks for no guess, so it has no use for `guess`", code="guess_not_asked")
        for dataset in self.datasets:
            tasks = self.get_dataset_tasks(dataset)
            validate_task_design(self.design, tasks)
            validate_column_references(self.questions.during, tasks)
        validate_show_if(self.questions.before, {})
        validate_show_if(self.questions.during, task.answer_domains)
        validate_show_if(self.questions.after, {})
        if self.retest == "same" and not self.pretest:
            raise BadInput("`retest: same` needs `design: learn-then-test` and a `pretest`", code="pretest_required")
        if self.trials_per_annotator and self.retest == "same" and self.trials_per_annotator < 2 * self.pretest:
            message = (
                f"`retest: same` shows the pre-test twice, so `trials_per_annotator` must be {2 * self.pretest} or more"
            )
            raise BadInput(message, code="pretest_too_long", pretest=self.pretest)
        return self

    @field_validator("questions")
    @classmethod
    def _validate_question_names(cls, questions: CustomQuestionsConfig, info: ValidationInfo) -> CustomQuestionsConfig:
        analysis = get_task_class(info.data.get("task", TaskConfig()).name).analysis
        reject_duplicates("question", [*dict.fromkeys([*analysis.answer_columns, *RATING_KEYS]), *questions.names])
        return questions

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        reject_duplicates("statement", (statement.name for statement in self.questionnaire))
        teaching_counts = [dataset.teaching.count for dataset in self.datasets]
        if self.design == "learn-then-test" and not all(teaching_counts):
            raise PydanticCustomError(
                "teaching_required",
                "learn-then-test needs `teaching`, the number of examples to learn from, in each dataset",
            )
        if self.design != "learn-then-test" and (self.pretest or any(teaching_counts)):
            raise PydanticCustomError(
                "learn_then_test_required", "`pretest` and `teaching` belong to `design: learn-then-test`"
            )
        validate_crowd_settings(self)
        return self

    @model_validator(mode="after")
    def _validate_hypotheses(self) -> Self:
        resolve_hypotheses(self)
        return self


def read_study_config(path: Path) -> StudyConfig:
    return validate_model(StudyConfig, read_yaml(path), path.name)


def dump_study_config(config: StudyConfig) -> str:
    return yaml.safe_dump(config.model_dump(exclude_none=True), sort_keys=False, allow_unicode=True, width=100)
