"""Estimate how long annotators take, for size estimates and power analysis."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, Self

from annotation.config import DatasetShape, StudyConfig
from annotation.task_types.registry import DEFAULT_TASK_NAME, get_task_class

if TYPE_CHECKING:
    from annotation.models import Study

WORDS_PER_SECOND = 4
OVERHEAD_MINUTES = 4  # Consent, instructions and the questionnaire.
DEFAULT_WORD_COUNT = 40  # Per text, when the dataset is not available.
DEFAULT_SECONDS_PER_ITEM = DEFAULT_WORD_COUNT / WORDS_PER_SECOND + get_task_class(DEFAULT_TASK_NAME).answer_seconds
LENGTH_SAMPLE_SIZE = 2000  # Texts per dataset. The study form requests an estimate on every keystroke.


class DurationModel(NamedTuple):
    seconds_per_item: float = DEFAULT_SECONDS_PER_ITEM
    extra_item_count: int = 0  # Attention checks, practice items and teaching items.

    @classmethod
    def from_config(
        cls, config: StudyConfig, shapes: Sequence[DatasetShape], mean_word_counts: Sequence[float]
    ) -> Self:
        """`shapes` and `mean_word_counts` have one entry for each dataset."""
        word_count = fmean(mean_word_counts, weights=[shape.stimulus_count for shape in shapes])
        example_count = sum(dataset.example_count for dataset in config.datasets)
        return cls(
            seconds_per_item=config.task_type.estimate_seconds(word_count / WORDS_PER_SECOND),
            extra_item_count=config.attention_checks + example_count,
        )

    @classmethod
    def from_study(cls, study: Study) -> Self:
        word_counts = study.items.filter(role="trial").order_by("pk").values_list("instance__length", flat=True)
        mean_word_counts = [
            fmean(word_counts.filter(dataset__name=dataset.name)[:LENGTH_SAMPLE_SIZE])
            for dataset in study.config.datasets
        ]
        return cls.from_config(study.config, study.get_dataset_shapes(), mean_word_counts)

    def estimate_minutes(self, trial_count: int) -> float:
        return OVERHEAD_MINUTES + (trial_count + self.extra_item_count) * self.seconds_per_item / 60

    def estimate_total_hours(self, trial_counts: Iterable[int]) -> float:
        """`trial_counts` has one entry for each annotator."""
        return round(sum(map(self.estimate_minutes, trial_counts)) / 60, 1)
