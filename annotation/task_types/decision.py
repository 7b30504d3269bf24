"""Decisions with advice (Bansal et al. 2021; He et al. 2023): decide, see the prediction, and decide again."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

from pydantic import field_validator

from annotation.task_types.base import (
    ScreenRole,
    ScreenSpec,
    ShownField,
    SimulatedTrial,
    Stimulus,
    TaskSummary,
    TaskType,
    format_heading,
)
from annotation.task_types.decision_analysis import ANALYSIS
from annotation.task_types.questions import AnswerValues, QuestionSpec, RatingWording, build_choice_question
from corpus.exceptions import BadInput
from corpus.instances import Instance
from verbalizers.base import Explanation
from verbalizers.rendering import render_explanation
from verbalizers.translation import mark_translatable

DEFAULT_QUESTION = mark_translatable("Which answer do you think is correct?")
DEFAULT_HELPFULNESS = RatingWording(
    mark_translatable("How much did the explanation help you decide?"), "Not at all", "Very much"
)
INITIAL_HEADING = mark_translatable("Decide on your own")
INITIAL_DECISION_SECONDS = 5
# By the role of a trial's last screen.
INITIAL_ROLES = {
    ScreenRole.TRIAL: ScreenRole.INITIAL,
    ScreenRole.PRACTICE: ScreenRole.PRACTICE,
    ScreenRole.CHECK: ScreenRole.CHECK,
}

# The response model of simulated annotators.
KNOWN_LABEL_PROBABILITY = 0.45  # Otherwise they choose at random.
BASE_RELIANCE = 0.45  # The probability of following a prediction.
EXPLANATION_EFFECT = 0.4  # An explanation that is understood raises reliance on a right prediction, and lowers it else.


class DecisionTask(TaskType):
    name = "decision"
    title = mark_translatable("Make decisions with a model's advice")
    summary = TaskSummary(
        "Do explanations lead to better decisions?",
        "People decide, see the model's advice with its explanation, and decide again.",
        "annotation/tasks/decision.svg",
    )
    analysis = ANALYSIS
    template_directory = "annotation/task_types/decision"
    heading = mark_translatable("Make your final decision")
    answer_seconds = 12
    required_fields = ("label",)
    practice_fields = ("label",)
    unsupported_designs = {
        "within": "an annotator would decide on a text again after seeing the advice for it",
        "learn-then-test": "its trials have no explanation to decide with",
    }

    helpfulness: RatingWording = DEFAULT_HELPFULNESS
    question: str = DEFAULT_QUESTION
    initial_decision: bool = True

    @field_validator("show")
    @classmethod
    def _reject_label(cls, show: tuple[ShownField, ...]) -> tuple[ShownField, ...]:
        if "label" in show:
            raise BadInput("`decision` asks for the label, so it cannot show it", code="answer_shown")
        return show

    @property
    def response_names(self) -> tuple[str, ...]:
        return ("initial_decision", "decision") if self.initial_decision else ("decision",)

    @property
    def offline_obstacle(self) -> str:
        return "the advice must follow the initial decision" if self.initial_decision else super().offline_obstacle

    def estimate_seconds(self, reading_seconds: float) -> float:
        seconds = super().estimate_seconds(reading_seconds)
        return seconds if self.initial_decision else seconds - INITIAL_DECISION_SECONDS

    def build_screens(self, stimulus: Stimulus, role: ScreenRole) -> list[ScreenSpec]:
        screens = super().build_screens(stimulus, role)
        if not self.initial_decision or role not in INITIAL_ROLES:
            return screens
        html = render_explanation(stimulus.instance, Explanation(), "none", stimulus.meta.noun)
        question = build_choice_question("initial_decision", self.question, stimulus.classes)
        return [
            ScreenSpec(INITIAL_ROLES[role], html, [question], heading=format_heading(INITIAL_HEADING, role)),
            *screens,
        ]

    def build_example(self, stimulus: Stimulus) -> ScreenSpec:
        """The example has no initial decision to repeat."""
        spec = super().build_example(stimulus)
        return replace(spec, context={**spec.context, "is_second": False})

    def build_context(self, stimulus: Stimulus, role: ScreenRole) -> dict[str, Any]:
        has_advice = bool(self.show) or stimulus.is_explained
        return super().build_context(stimulus, role) | {"is_second": self.initial_decision, "has_advice": has_advice}

    def build_questions(self, stimulus: Stimulus) -> list[QuestionSpec]:
        return [build_choice_question("decision", self.question, stimulus.classes)]

    def get_reference_values(self, instance: Instance) -> dict[str, str]:
        return dict.fromkeys(self.response_names, instance.label or "")

    def simulate_responses(self, questions: Sequence[QuestionSpec], trial: SimulatedTrial, rng: Random) -> AnswerValues:
        """Keep the own decision, or follow a shown prediction."""
        instance, question = trial.instance, questions[0]
        own_decision = rng.choice(question["choices"])["value"]
        if instance.label and rng.random() < KNOWN_LABEL_PROBABILITY:
            own_decision = instance.label
        if question["name"] == "initial_decision":
            return {"initial_decision": own_decision}
        reliance = BASE_RELIANCE
        if trial.is_explained and rng.random() < trial.success_probability:
            reliance += EXPLANATION_EFFECT if instance.prediction == instance.label else -EXPLANATION_EFFECT
        if "prediction" in self.show and rng.random() < reliance:
            return {"decision": instance.prediction}
        if self.initial_decision:
            return {"decision": trial.previous_values["initial_decision"]}
        return {"decision": own_decision}
