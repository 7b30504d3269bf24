"""Comparisons: see two explanations of one prediction side by side, and say which is better.

Besides the columns that `analysis` lists, the answer table has `other_condition` and `preference`, an integer from -2
to 2 that is positive if `condition` is preferred. Either of a pair may be `condition`. `left_condition` names the one
that was on the left, and gives the side bias. A table whose `condition` is always the left one can therefore hold the
answer as it was given. `other_explanation_method` is to `other_condition` what `explanation_method` is to `condition`.
`prediction` and `label` are optional, and define subsets.

Power analysis expects the `conditions` of a study's `DatasetShape` to be the pairs that are assigned, under any names.
"""

from collections.abc import Sequence
from operator import itemgetter
from random import Random
from typing import Any

from pydantic import field_validator

from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.base import RatingName, ScreenRole, SimulatedTrial, Stimulus, TaskSummary, TaskType
from annotation.task_types.measures import RATING_MEASURES, Measure, Scale
from annotation.task_types.questions import AnswerValues, Choice, QuestionSpec
from corpus.exceptions import BadInput
from verbalizers.translation import mark_translatable, translate

DEFAULT_QUESTION = mark_translatable("Which explanation helps you more to understand the model's prediction?")
# A is on the left, or on top on a narrow screen.
PREFERENCE_TEXTS = {
    2: mark_translatable("A, strongly"),
    1: mark_translatable("A, slightly"),
    0: mark_translatable("Neither"),
    -1: mark_translatable("B, slightly"),
    -2: mark_translatable("B, strongly"),
}

PREFERENCE = Measure(
    name="preference",
    label="Preference for the first (−2 to 2)",
    scale=Scale(-2, 2, 1),
    required_columns=("preference",),
    compute_values=itemgetter("preference"),
    topic="Preference",
    noun="preference",
    definition="Preference runs from −2 to 2, is positive for the first of a pair, and is tested against 0.",
    is_column=True,
    is_rating=True,
    is_preference=True,
    default_difference=0.4,
    default_probabilities=(0.15, 0.25, 0.2, 0.25, 0.15),
)

ANALYSIS = TaskAnalysis(
    name="comparison",
    measures=(PREFERENCE, *RATING_MEASURES),
    summary_title="Preferences by subset",
    procedure="saw two explanations side by side and said which they preferred",
    columns={
        "other_condition": "The condition that it was compared with. A positive preference is for `condition`.",
        "left_condition": "The one of the two that was shown on the left.",
    },
    required_columns=("other_condition", "preference"),
    compares_pairs=True,
)


class ComparisonTask(TaskType):
    name = "comparison"
    title = mark_translatable("Compare explanations of a model")
    summary = TaskSummary(
        "Which explanation do people prefer?",
        "People see two explanations of one prediction side by side, and choose.",
        "annotation/tasks/comparison.svg",
    )
    default_methods = ("heatmap", "rationale", "template")
    analysis = ANALYSIS
    template_directory = "annotation/task_types/comparison"
    heading = mark_translatable("Compare two explanations")
    answer_seconds = 10
    text_count = 2
    unsupported_designs = {"learn-then-test": "its trials have no explanations to compare"}

    question: str = DEFAULT_QUESTION

    @field_validator("ratings")
    @classmethod
    def _reject_ratings(cls, ratings: tuple[RatingName, ...]) -> tuple[RatingName, ...]:
        if ratings:
            message = "`comparison` shows two explanations, so a rating would belong to neither. Use `task: rating`"
            raise BadInput(message, code="ratings_not_supported")
        return ratings

    @property
    def response_names(self) -> tuple[str, ...]:
        return ("preference",)

    @property
    def answer_domains(self) -> dict[str, Sequence[int] | None]:
        return {"preference": list(PREFERENCE_TEXTS)}

    def build_context(self, stimulus: Stimulus, role: ScreenRole) -> dict[str, Any]:
        other_html = "".join(rendered.html for rendered in stimulus.explanations[1:])  # The worked example has none.
        return super().build_context(stimulus, role) | {"other_html": other_html}

    def build_questions(self, stimulus: Stimulus) -> list[QuestionSpec]:
        choices = [Choice(value=value, text=translate(text)) for value, text in PREFERENCE_TEXTS.items()]
        return [QuestionSpec(name="preference", text=self.question, type="choice", required=True, choices=choices)]

    def get_attention_check_answers(self, classes: Sequence[str]) -> dict[str, str]:
        return {str(value): translate(text) for value, text in PREFERENCE_TEXTS.items()}

    def simulate_responses(self, questions: Sequence[QuestionSpec], trial: SimulatedTrial, rng: Random) -> AnswerValues:
        preference = round(rng.gauss(trial.clarity_difference, 1.1))
        return {"preference": min(max(preference, -2), 2)}
