"""Ratings (Schuff et al. 2022; Wiegreffe et al. 2022): see the prediction and its explanation, and rate it.

Besides the columns that `analysis` lists, the answer table needs `helpfulness`, `ease` (integers from 1 to 7, blank
where not asked) or an own measure. `prediction` and `label` are optional, and define subsets.
"""

from collections.abc import Sequence
from dataclasses import replace

from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.base import RatingName, ScreenSpec, Stimulus, TaskSummary, TaskType
from annotation.task_types.measures import RATING_MEASURES
from annotation.task_types.questions import RATING_POINTS, QuestionSpec, build_choice_question
from verbalizers.translation import mark_translatable

CHECK_QUESTION = mark_translatable("Which number does the text name?")

ANALYSIS = TaskAnalysis(
    name="rating",
    measures=RATING_MEASURES,
    summary_title="Ratings",
    procedure="judged what they were shown",
)


class RatingTask(TaskType):
    name = "rating"
    title = mark_translatable("Rate explanations of a model")
    summary = TaskSummary(
        "What do people think of each explanation?",
        "People see the prediction and its explanation, and answer rating scales or your own questions.",
        "annotation/tasks/rating.svg",
    )
    default_methods = ("heatmap", "rationale", "template")
    analysis = ANALYSIS
    template_directory = "annotation/task_types/rating"
    heading = mark_translatable("Give your opinion")
    answer_seconds = 8
    unsupported_designs = {"learn-then-test": "its trials have no explanation to rate"}

    ratings: tuple[RatingName, ...] = ("helpfulness", "ease")

    def build_questions(self, stimulus: Stimulus) -> list[QuestionSpec]:
        return []

    def get_attention_check_answers(self, classes: Sequence[str]) -> dict[str, str]:
        return {str(point): str(point) for point in range(1, RATING_POINTS + 1)}

    def build_attention_check(self, stimulus: Stimulus) -> ScreenSpec:
        """A trial without ratings has only own questions, which cannot take the expected answer."""
        spec = super().build_attention_check(stimulus)
        if spec.questions:
            return spec
        question = build_choice_question("named-number", CHECK_QUESTION, range(1, RATING_POINTS + 1))
        return replace(spec, questions=[question])
