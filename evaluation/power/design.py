"""The properties of a study's design that its power depends on."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from annotation.config import DatasetShape, StudyConfig, read_study_config
from annotation.config_sections.hypotheses import HypothesisConfig, list_collected_measures, resolve_hypotheses
from annotation.design.assignment import compute_trial_counts
from annotation.design.duration_estimation import DEFAULT_WORD_COUNT, DurationModel
from annotation.design.limits import ItemLimit
from annotation.task_types.measures import Measure
from corpus.exceptions import BadInput, Location
from evaluation.power.measures import list_all_power_measures
from verbalizers.registry import normalize_keyword

DESIGN_NAMES = ("latin-square", "within", "between", "learn-then-test")
DEFAULT_ITEM_LIMIT = ItemLimit(2000)  # For a design whose dataset is not available.


class PowerDesign(NamedTuple):
    name: str
    shapes: list[DatasetShape]
    dataset_index: int = 0  # Of the dataset whose conditions are compared.
    max_trials_per_annotator: int | None = None
    pretest: int = 0
    annotators_per_item: int | None = None  # As configured, per condition.
    duration_model: DurationModel = DurationModel()
    controls: tuple[str, ...] = ()  # The conditions whose method is `none`.
    measures: Mapping[str, Measure] = list_all_power_measures()
    task: str | None = None  # That of a pilot's answers. None leaves it to their table.
    retest: str = "new"  # "same" if the test repeats the pre-test's items.
    dataset_names: tuple[str, ...] = ()
    hypotheses: tuple[HypothesisConfig, ...] = ()  # Each with its `dataset`.
    item_limits: tuple[ItemLimit, ...] = ()  # For each dataset, if they are known.

    @classmethod
    def from_config(
        cls, config: StudyConfig, shapes: list[DatasetShape], duration_model: DurationModel, dataset: str | None = None
    ) -> Self:
        names = [dataset_config.name for dataset_config in config.datasets]
        if dataset and dataset not in names:
            message = f"The study has no dataset {dataset!r}. It has: {', '.join(names)}."
            raise BadInput(message, code="unknown_dataset", dataset=dataset)
        index = names.index(dataset or names[0])
        conditions, analysis = config.datasets[index].conditions, config.task_type.analysis
        return cls(
            config.design,
            shapes,
            index,
            config.max_assigned_trials,
            config.pretest,
            config.annotators_per_item,
            duration_model,
            controls=tuple(condition.name for condition in conditions if normalize_keyword(condition.method) == "none"),
            measures=list_collected_measures(config),
            task=analysis.name,
            retest=config.retest,
            dataset_names=tuple(names),
            hypotheses=tuple(resolve_hypotheses(config)),
        )

    @classmethod
    def from_file(cls, path: Path, dataset: str | None = None) -> Self:
        config, shapes = read_study_config(path), []
        for dataset_config in config.datasets:
            item_count = dataset_config.sample.size or len(dataset_config.sample.ids or ())
            if not item_count:
                message = f"give {dataset_config.name} a sample size, or create the study and give its name."
                raise BadInput(
                    message, code="missing_sample_size", location=Location(path.name), dataset=dataset_config.name
                )
            shapes.append(config.get_shape(dataset_config, item_count))
        duration_model = DurationModel.from_config(config, shapes, [DEFAULT_WORD_COUNT] * len(shapes))
        return cls.from_config(config, shapes, duration_model, dataset)

    def count_trials(self) -> list[int]:
        """Return each annotator's number of trials at the configured size."""
        per_item = self.annotators_per_item or 1
        return compute_trial_counts(self.name, self.shapes, per_item, self.max_trials_per_annotator)

    @property
    def showing_count(self) -> int:
        """How often an annotator answers each assigned trial."""
        return 2 if self.retest == "same" else 1

    def get_item_limit(self, dataset_index: int) -> ItemLimit:
        return self.item_limits[dataset_index] if self.item_limits else DEFAULT_ITEM_LIMIT

    def limit_items(self, max_count: int) -> Self:
        """Return a copy whose samples can have at most `max_count` items, and no more than their datasets allow."""
        limits = self.item_limits or [ItemLimit(max_count)] * len(self.shapes)
        return self._replace(item_limits=tuple(ItemLimit(min(count, max_count), step) for count, step in limits))
