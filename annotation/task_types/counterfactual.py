"""Counterfactual simulation (Hase and Bansal 2020): see a prediction explained, and guess that for an edited text.

Besides the columns that `analysis` lists, the answer table has `prediction` (the one that was shown, for the original
text), `counterfactual_prediction` (the hidden one, for the edited text) and `guess`. `counterfactual_text`, `label`,
`helpfulness` and `ease` are optional.
"""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import Any, cast

from pydantic import field_validator

from annotation.task_types.analysis import Baseline, SubsetRule, TaskAnalysis
from annotation.task_types.base import (
    FEEDBACK_ROLES,
    Feedback,
    ScreenRole,
    ShownField,
    SimulatedTrial,
    Stimulus,
    TaskSummary,
    TaskType,
)
from annotation.task_types.edits import render_edits
from annotation.task_types.measures import RATING_MEASURES, compute_matches, make_accuracy_measures
from annotation.task_types.questions import AnswerValues, QuestionSpec, RatingWording, build_choice_question
from annotation.task_types.simulation import DEFAULT_HELPFULNESS, DEFAULT_TITLE, WRONG_GUESSES
from corpus.exceptions import BadInput
from corpus.instances import Counterfactual, Instance
from verbalizers.translation import mark_translatable

DEFAULT_GUESS = mark_translatable("What does the model predict for the edited text?")
SHOWN_PREDICTION_PROBABILITY = 0.6  # That a simulated annotator repeats the shown prediction if no explanation helps.

_score_shown_prediction = partial(compute_matches, first="prediction", second="counterfactual_prediction")

ANALYSIS = TaskAnalysis(
    name="counterfactual",
    measures=(
        *make_accuracy_measures(
            "counterfactual_prediction",
            "Counterfactual accuracy",
            "Guessing the edited text's prediction",
            "Counterfactual accuracy is the share of guesses that equal the model's prediction for the edited text.",
        ),
        *RATING_MEASURES,
    ),
    summary_title="Accuracy and ratings",
    procedure="saw the model's prediction for a text and guessed its prediction for an edited text",
    columns={
        "guess": "The class that the annotator took the model to have predicted for the edited text.",
        "counterfactual_prediction": "The class that the model predicted for the edited text.",
        "counterfactual_text": "The edited text.",
    },
    required_columns=("prediction", "counterfactual_prediction", "guess"),
    response_columns=("guess",),
    reference_column="counterfactual_prediction",
    baselines=(
        Baseline(
            "shown-prediction",
            "always guessing the shown prediction",
            _score_shown_prediction,
            "There is no guess.",
            is_rival=True,
        ),
    ),
    subsets=(
        SubsetRule(
            "flipped",
            "Flipped",
            "the edit changes the prediction",
            lambda answers: _score_shown_prediction(answers) == 0,
            "No edit changes the prediction.",
        ),
        SubsetRule(
            "unchanged",
            "Unchanged",
            "the edit does not change the prediction",
            lambda answers: _score_shown_prediction(answers) == 100,
            "Every edit changes the prediction.",
        ),
        WRONG_GUESSES,
    ),
)


def _get_counterfactual(instance: Instance) -> Counterfactual:
    return cast(Counterfactual, instance.counterfactual)  # Sampling draws only instances that have one.


class CounterfactualTask(TaskType):
    """Its feedback and teaching screens reveal the prediction for the edited text."""

    name = "counterfactual"
    title = DEFAULT_TITLE
    summary = TaskSummary(
        "Can people foresee what an edit does to the prediction?",
        "People see a prediction explained, and guess the prediction for an edited text.",
        "annotation/tasks/counterfactual.svg",
    )
    analysis = ANALYSIS
    template_directory = "annotation/task_types/counterfactual"
    heading = mark_translatable("Guess the prediction for the edited text")
    answer_seconds = 8
    text_count = 2
    required_fields = ("counterfactual",)
    practice_fields = ("prediction",)
    item_columns = {
        "counterfactual_prediction": lambda instance: _get_counterfactual(instance).prediction,
        "counterfactual_text": lambda instance: _get_counterfactual(instance).text,
    }

    helpfulness: RatingWording = DEFAULT_HELPFULNESS
    guess: str = DEFAULT_GUESS

    @field_validator("show")
    @classmethod
    def _require_prediction(cls, show: tuple[ShownField, ...]) -> tuple[ShownField, ...]:
        if "prediction" not in show:
            message = "`counterfactual` asks whether an edit changes the prediction, so `show` needs `prediction`"
            raise BadInput(message, code="prediction_not_shown")
        return show

    @field_validator("feedback")
    @classmethod
    def _reject_label_feedback(cls, feedback: Feedback) -> Feedback:
        if feedback == "label":
            raise BadInput("an edited text has no label. Use `feedback: prediction`", code="feedback_not_supported")
        return feedback

    @property
    def has_redundant_feedback(self) -> bool:
        return False

    def build_context(self, stimulus: Stimulus, role: ScreenRole) -> dict[str, Any]:
        counterfactual = _get_counterfactual(stimulus.instance)
        context = super().build_context(stimulus, role)
        context["edited_html"] = render_edits(stimulus.instance.text, counterfactual.text)
        if role in (*FEEDBACK_ROLES, ScreenRole.TEACHING):
            context["edited_prediction"] = counterfactual.prediction
        return context

    def build_questions(self, stimulus: Stimulus) -> list[QuestionSpec]:
        return [build_choice_question("guess", self.guess, stimulus.classes)]

    def get_reference_values(self, instance: Instance) -> dict[str, str]:
        return {"guess": _get_counterfactual(instance).prediction}

    def simulate_responses(self, questions: Sequence[QuestionSpec], trial: SimulatedTrial, rng: Random) -> AnswerValues:
        success_probability = trial.success_probability * (0.8 if trial.is_explained else 0.4)
        if rng.random() < success_probability:
            return {**self.get_reference_values(trial.instance)}
        if rng.random() < SHOWN_PREDICTION_PROBABILITY:
            return {"guess": trial.instance.prediction}
        return {}
