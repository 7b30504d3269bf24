"""The interface of a task type: what a trial shows, what it asks, and what is measured.

This package is importable without Django set-up. A task returns `ScreenSpec`s, and `annotation.screens` renders them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from random import Random
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.questions import (
    RATING_POINTS,
    AnswerValues,
    QuestionSpec,
    RatingWording,
    build_scale_question,
)
from corpus.exceptions import BadInput
from corpus.instances import Instance, Meta
from verbalizers.base import Explanation, ExplanationKind
from verbalizers.translation import mark_translatable, translate

ShownField = Literal["prediction", "confidence", "label"]  # The attributes of an instance that a study may show.
RatingName = Literal["helpfulness", "ease"]
Feedback = Literal["none", "prediction", "label"]

SECONDS_PER_RATING = 2.5
DEFAULT_HELPFULNESS = RatingWording(
    mark_translatable("How much does the explanation help you understand the model's prediction?"),
    mark_translatable("Not at all"),
    mark_translatable("Very much"),
)
DEFAULT_EASE = RatingWording(
    mark_translatable("How easy was the explanation to understand?"),
    mark_translatable("Very hard"),
    mark_translatable("Very easy"),
)
PRACTICE_HEADING = mark_translatable("Practice: {heading}")


class ScreenRole(StrEnum):
    PAGE = "page"
    PRACTICE = "practice"
    FEEDBACK = "feedback"  # After a practice item.
    TEACHING = "teaching"
    PRETEST = "pretest"
    TRIAL = "trial"
    CHECK = "check"
    QUESTIONNAIRE = "questionnaire"
    INITIAL = "initial"  # The first of a trial's two screens. Its answers belong to the trial that follows it.
    TRIAL_FEEDBACK = "trial-feedback"
    COMPREHENSION = "comprehension"
    SECOND_ATTEMPT = "second-attempt"  # At the comprehension check. A correct first attempt skips it.


FEEDBACK_ROLES = (ScreenRole.FEEDBACK, ScreenRole.TRIAL_FEEDBACK)


@dataclass(frozen=True)
class RenderedExplanation:
    """An instance's text with its explanation in one condition."""

    html: str
    kind: ExplanationKind  # "none" in the control condition, and where the design withholds explanations.
    explanation: Explanation


@dataclass(frozen=True)
class Stimulus:
    """Everything that a task may show about one item."""

    instance: Instance
    meta: Meta
    explanations: tuple[RenderedExplanation, ...]  # One for each of the trial's conditions, in display order.

    @property
    def classes(self) -> tuple[str, ...]:
        return self.instance.choices or self.meta.classes

    @property
    def is_explained(self) -> bool:
        return any(rendered.kind != "none" for rendered in self.explanations)


@dataclass(frozen=True)
class ScreenSpec:
    """One screen of a trial. Annotators receive only what it contains, so it is the task's allow-list."""

    role: ScreenRole
    html: str
    questions: list[QuestionSpec] = field(default_factory=list)
    template: str = ""  # A file in the task's `template_directory` that wraps `html`, as `stimulus_html`.
    context: Mapping[str, Any] = field(default_factory=dict)  # Further variables for `template`.
    heading: str = ""  # Omitted from the worked example.
    takes_own_questions: bool = False  # Whether the study's `during` questions follow `questions`.


class SimulatedTrial(NamedTuple):
    """What a simulated annotator's responses on one screen depend on."""

    instance: Instance
    success_probability: float  # That the annotator understands the explanation.
    is_explained: bool
    clarity_difference: float  # Of the first explanation minus the second, in a pair.
    previous_values: AnswerValues  # The answers to the preceding screen.


class TaskSummary(NamedTuple):
    """How the study form presents a task to researchers."""

    question: str = ""  # What a study with this task finds out.
    description: str = ""  # What annotators do.
    picture: str = ""  # The path of a static file.


class TaskType(BaseModel, ABC):
    """A kind of trial. Its fields are its options, and the study's keys that concern it."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: ClassVar[str]
    title: ClassVar[str]  # The default of the study's `title`.
    summary: ClassVar[TaskSummary] = TaskSummary()
    default_methods: ClassVar[tuple[str, ...]] = ("none", "heatmap", "template")  # The form's initial conditions.
    analysis: ClassVar[TaskAnalysis]  # The task's columns, measures, baselines and subsets.
    # Contains purpose.html (for the default consent text), instructions.html, testing.html, trial.html and
    # feedback.html. A task that supports learn-then-test adds learning.html and teaching.html.
    template_directory: ClassVar[str]
    heading: ClassVar[str] = ""  # Of a trial's screen.
    answer_seconds: ClassVar[float]  # The estimated duration of a default trial, without the time for reading.
    text_count: ClassVar[int] = 1  # How many versions of its text a trial shows.
    required_fields: ClassVar[tuple[str, ...]] = ()  # The attributes that an instance needs, besides those shown.
    practice_fields: ClassVar[tuple[ShownField, ...]] = ()  # What feedback on a practice item reveals.
    item_columns: ClassVar[Mapping[str, Callable[[Instance], str]]] = {}  # Its own columns about the item.
    unsupported_designs: ClassVar[Mapping[str, str]] = {}  # The reason, by design.

    show: tuple[ShownField, ...] = ("prediction",)
    feedback: Feedback = "none"
    ratings: tuple[RatingName, ...] = ()
    helpfulness: RatingWording = DEFAULT_HELPFULNESS
    ease: RatingWording = DEFAULT_EASE

    @property
    def response_names(self) -> tuple[str, ...]:
        """The names of the task's questions besides the ratings. They are also columns of the answer table."""
        return self.analysis.response_columns

    @property
    def question_names(self) -> tuple[str, ...]:
        return self.response_names + self.ratings

    @property
    def answer_domains(self) -> dict[str, Sequence[int] | None]:
        """The values of each question on the screen that takes own questions. None stands for the item's classes."""
        domains: dict[str, Sequence[int] | None] = dict.fromkeys(self.analysis.response_columns[:1])
        return domains | dict.fromkeys(self.ratings, range(1, RATING_POINTS + 1))

    @property
    def offline_obstacle(self) -> str:
        """What makes the task depend on the order of its screens, which a workbook cannot enforce. Empty if nothing."""
        return "`feedback` must follow the answer" if self.feedback != "none" else ""

    @property
    def has_redundant_feedback(self) -> bool:
        return self.feedback in self.show

    def get_shown_fields(self, role: ScreenRole) -> set[str]:
        """The attributes of the instance that the last screen for `role` shows."""
        fields: set[str] = set(self.show)
        if role in (ScreenRole.FEEDBACK, ScreenRole.TEACHING):
            fields.update(self.practice_fields)
        if role in FEEDBACK_ROLES and self.feedback != "none":
            fields.add(self.feedback)
        return fields

    def get_required_fields(self) -> set[str]:
        return {*self.required_fields, *self.get_shown_fields(ScreenRole.FEEDBACK)} - {"prediction"}

    def estimate_seconds(self, reading_seconds: float) -> float:
        """The duration of a trial, given the time for reading its text once."""
        extra_rating_count = len(self.ratings) - len(type(self).model_fields["ratings"].default)
        return self.text_count * reading_seconds + self.answer_seconds + SECONDS_PER_RATING * extra_rating_count

    def validate_dataset(self, dataset_name: str, meta: Meta) -> None:
        """Raise `BadInput` if the task cannot use the dataset."""
        if self.analysis.response_columns and len(meta.classes) < 2:
            raise BadInput(
                f"Dataset {dataset_name!r} has one class, so there is nothing to guess. List its `classes`.",
                code="single_class",
                dataset=dataset_name,
            )

    def build_screens(self, stimulus: Stimulus, role: ScreenRole) -> list[ScreenSpec]:
        """The consecutive screens that present `stimulus` in `role`."""
        html, context = stimulus.explanations[0].html, self.build_context(stimulus, role)
        if role == ScreenRole.TEACHING:
            return [ScreenSpec(role, html, [], "teaching.html", context)]
        if role in FEEDBACK_ROLES:
            has_feedback = self.practice_fields or self.feedback != "none"
            return [ScreenSpec(role, html, [], "feedback.html", context)] if has_feedback else []
        questions = self.build_questions(stimulus)
        if stimulus.is_explained:
            for name in self.ratings:
                text, low, high = getattr(self, name)
                questions.append(build_scale_question(name, text, RATING_POINTS, low, high))
        heading = format_heading(self.heading, role)
        return [ScreenSpec(role, html, questions, "trial.html", context, heading, takes_own_questions=True)]

    def build_context(self, stimulus: Stimulus, role: ScreenRole) -> dict[str, Any]:
        """The template variables for `role`. A hidden attribute is absent, so no template can leak it."""
        context = {name: getattr(stimulus.instance, name) for name in self.get_shown_fields(role)}
        if "confidence" in context:
            context["confidence"] = format_confidence(context["confidence"])
        return context

    @abstractmethod
    def build_questions(self, stimulus: Stimulus) -> list[QuestionSpec]:
        """The questions that precede the ratings."""

    def build_example(self, stimulus: Stimulus) -> ScreenSpec:
        """The screen that the instructions show as their worked example."""
        return self.build_screens(stimulus, ScreenRole.TRIAL)[-1]

    def get_attention_check_answers(self, classes: Sequence[str]) -> dict[str, str]:
        """The values that an attention check may request for its first question, with their texts."""
        return {name: name for name in classes}

    def build_attention_check(self, stimulus: Stimulus) -> ScreenSpec:
        """A screen that looks like a trial. The text of `stimulus` names the expected answer to its first question."""
        return self.build_screens(stimulus, ScreenRole.CHECK)[0]

    def get_reference_values(self, instance: Instance) -> dict[str, str]:
        """The correct answer to each question that has one, by question name."""
        return {}

    def simulate_responses(self, questions: Sequence[QuestionSpec], trial: SimulatedTrial, rng: Random) -> AnswerValues:
        """A simulated annotator's answers on one screen. Questions that are omitted get random answers."""
        return {}


def format_heading(heading: str, role: ScreenRole) -> str:
    heading = translate(heading)
    return translate(PRACTICE_HEADING, heading=heading) if heading and role == ScreenRole.PRACTICE else heading


def format_confidence(probability: float) -> str:
    return f"{probability:.0%}"
