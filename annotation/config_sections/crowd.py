"""The sections of a study file that decide who may take part, whose answers count and what they are paid."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from annotation.config_sections.base import (
    ConfigSection,
    Name,
    NormalizedKeyword,
    ProlificCode,
    Wording,
    reject_duplicates,
)
from annotation.config_sections.questions import QuestionConfig

if TYPE_CHECKING:
    from annotation.config import StudyConfig


class ExclusionConfig(ConfigSection):
    unfinished: bool = True
    max_failed_checks: int = Field(0, ge=0)
    min_median_seconds: float | None = Field(None, gt=0)
    max_copies: int | None = Field(None, ge=0)
    max_pastes: int | None = Field(None, ge=0)
    max_tab_departures: int | None = Field(None, ge=0)
    replace: bool = True  # Offer an excluded annotator's slot again.
    screen_out: bool = False  # End an annotator's session for failed attention checks, and free the slot.
    screen_out_after: int = Field(2, ge=1)  # The number of failed checks that ends it.

    @model_validator(mode="after")
    def _default_to_explicit_limit(self) -> Self:
        if "max_failed_checks" in self.model_fields_set and "screen_out_after" not in self.model_fields_set:
            self.screen_out_after = self.max_failed_checks + 1
        return self

    @property
    def activity_limits(self) -> tuple[int | None, int | None, int | None]:
        """In the order of the fields of `ActivityCounts`."""
        return self.max_copies, self.max_pastes, self.max_tab_departures

    @property
    def has_activity_limit(self) -> bool:
        return any(limit is not None for limit in self.activity_limits)

    @property
    def has_answer_rules(self) -> bool:
        """Whether it takes an annotator's stored answers to tell if they are excluded."""
        return self.min_median_seconds is not None or self.has_activity_limit

    def is_screened_out(self, failed_checks: int) -> bool:
        return self.screen_out and failed_checks >= self.screen_out_after and failed_checks > self.max_failed_checks


class ProlificConfig(ConfigSection):
    completion_code: ProlificCode
    failed_check_code: ProlificCode | None = None  # Defaults to `screen_out_code`.
    screen_out_code: ProlificCode | None = None
    no_consent_code: ProlificCode | None = None
    study_id: ProlificCode | None = None


class BonusConfig(ConfigSection):
    per_correct: float = Field(gt=0, le=100)  # In whole units of `currency`.
    currency: Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{3}$", to_upper=True)]

    @property
    def formatted_rate(self) -> str:
        """With at least two decimals, such as 0.10 or 0.025."""
        return f"{self.per_correct:.2f}" if round(self.per_correct, 2) == self.per_correct else str(self.per_correct)


class ComprehensionQuestionConfig(ConfigSection):
    text: Wording
    choices: list[Name] = Field(min_length=2, max_length=20)
    correct: Name
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,49}$")] | None = None
    type: Annotated[Literal["choice"], NormalizedKeyword] = "choice"

    @model_validator(mode="after")
    def _validate_choices(self) -> Self:
        reject_duplicates("choice", self.choices)
        _require_choice("correct", self.correct, self.choices)
        return self


def name_comprehension_questions(config: StudyConfig) -> list[tuple[str, ComprehensionQuestionConfig]]:
    """Pair each comprehension question with its name, which defaults to `comprehension_N`."""
    numbered_questions = enumerate(config.comprehension, start=1)
    return [(question.name or f"comprehension_{number}", question) for number, question in numbered_questions]


def validate_crowd_settings(config: StudyConfig) -> None:
    """The rules that span several sections."""
    reject_duplicates("comprehension question", (name for name, _ in name_comprehension_questions(config)))
    for question in config.questions.before:
        _validate_eligible_answers(question)
    if any(question.eligible for question in config.questions.during + config.questions.after):
        raise PydanticCustomError("eligible_not_before", "`eligible` belongs to a question in `questions.before`")
    if config.exclude.has_activity_limit and not config.count_activity:
        raise PydanticCustomError(
            "count_activity_required", "a limit on copies, pastes or tab departures needs `count_activity: true`"
        )
    if config.bonus and not config.task_type.analysis.response_column:
        raise PydanticCustomError("bonus_without_correct_answer", "`bonus` needs a task that has correct answers")
    prolific = config.prolific
    if prolific and config.exclude.screen_out and not (prolific.failed_check_code or prolific.screen_out_code):
        raise PydanticCustomError("screen_out_code_required", "`exclude.screen_out` needs `prolific.failed_check_code`")


def _validate_eligible_answers(question: QuestionConfig) -> None:
    if question.eligible and (question.type not in ("choice", "scale") or not question.required):
        raise PydanticCustomError(
            "eligible_type_mismatch",
            "'{name}' has `eligible`, so it must be a required question of the type `choice` or `scale`",
            {"name": question.name},
        )
    choices = question.choices or [str(point) for point in range(1, question.points + 1)]
    for answer in question.eligible:
        _require_choice("eligible", answer, choices)


def _require_choice(key: str, answer: str, choices: list[str]) -> None:
    if answer not in choices:
        raise PydanticCustomError(
            "answer_not_a_choice",
            "`{key}` names '{answer}', which is not among the choices: {choices}",
            {"key": key, "answer": answer, "choices": ", ".join(choices)},
        )
