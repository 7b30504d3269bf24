"""Forward simulation (Feldhus et al. 2023): guess the model's hidden prediction, then rate the explanation."""

from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING

from pydantic import field_validator

from annotation.task_types.analysis import Baseline, SubsetRule, TaskAnalysis
from annotation.task_types.base import RatingName, ShownField, SimulatedTrial, Stimulus, TaskSummary, TaskType
from annotation.task_types.measures import RATING_MEASURES, compute_matches, make_accuracy_measures
from annotation.task_types.questions import AnswerValues, QuestionSpec, RatingWording, build_choice_question
from corpus.exceptions import BadInput
from corpus.instances import Instance
from verbalizers.translation import mark_translatable

if TYPE_CHECKING:
    from pandas import DataFrame, Series

TRUE_LABEL_PROBABILITY = 0.85  # That a simulated annotator guesses the true label when no explanation helps.
DEFAULT_TITLE = mark_translatable("Guess what the model predicts")
DEFAULT_GUESS = mark_translatable("What did the model predict?")
DEFAULT_HELPFULNESS = RatingWording(
    mark_translatable("How much did the explanation help you guess?"), "Not at all", "Very much"
)


def _score_true_label(answers: DataFrame) -> Series:
    return compute_matches(answers.assign(label=answers.get("label", "")), "label", "prediction")


def _score_commonest_prediction(answers: DataFrame) -> Series:
    commonest = answers.drop_duplicates("item")["prediction"].mode().min()
    return 100.0 * (answers["prediction"] == commonest)


WRONG_GUESSES = SubsetRule(
    "simulation-wrong",
    "Simulation wrong",
    "the guess is wrong, so its accuracy is 0 by definition",
    lambda answers: answers["correct"] == 0,
    "No guess is wrong.",
    is_outcome=True,
)
ANALYSIS = TaskAnalysis(
    name="simulation",
    measures=(
        *make_accuracy_measures(
            "prediction",
            "Simulation accuracy",
            "Guessing the prediction",
            "Simulation accuracy is the share of guesses that equal the model's prediction.",
        ),
        *RATING_MEASURES,
    ),
    summary_title="Accuracy and ratings",
    procedure="guessed the model's prediction",
    columns={"guess": "The class that the annotator took the model to have predicted."},
    required_columns=("prediction", "guess"),
    response_columns=("guess",),
    reference_column="prediction",
    baselines=(
        Baseline("true-label", "always guessing the true label", _score_true_label, "No guess has a true label."),
        Baseline(
            "commonest-prediction",
            "always guessing the commonest prediction",
            _score_commonest_prediction,
            "There is no guess.",
            is_reported=False,
        ),
    ),
    subsets=(WRONG_GUESSES,),
)


class SimulationTask(TaskType):
    name = "simulation"
    title = DEFAULT_TITLE
    summary = TaskSummary(
        "Do explanations reveal what the model predicts?",
        "People guess the hidden prediction and rate the explanation, as in Feldhus et al. (2023).",
        "annotation/tasks/simulation.svg",
    )
    analysis = ANALYSIS
    template_directory = "annotation/task_types/simulation"
    answer_seconds = 10
    practice_fields = ("prediction",)

    show: tuple[ShownField, ...] = ()
    ratings: tuple[RatingName, ...] = ("helpfulness", "ease")
    helpfulness: RatingWording = DEFAULT_HELPFULNESS
    guess: str = DEFAULT_GUESS

    @field_validator("show")
    @classmethod
    def _reject_prediction(cls, show: tuple[ShownField, ...]) -> tuple[ShownField, ...]:
        if "prediction" in show:
            raise BadInput("`simulation` asks for the prediction, so it cannot show it", code="answer_shown")
        return show

    def build_questions(self, stimulus: Stimulus) -> list[QuestionSpec]:
        return [build_choice_question("guess", self.guess, stimulus.classes)]

    def get_reference_values(self, instance: Instance) -> dict[str, str]:
        return {"guess": instance.prediction}

    def simulate_responses(self, questions: Sequence[QuestionSpec], trial: SimulatedTrial, rng: Random) -> AnswerValues:
        """Guess the prediction if the explanation is understood, and otherwise usually the true label."""
        if trial.is_explained and rng.random() < trial.success_probability:
            return {"guess": trial.instance.prediction}
        if rng.random() < TRUE_LABEL_PROBABILITY:
            return {"guess": trial.instance.label or trial.instance.prediction}
        return {}
