"""The study file's `hypotheses`: the comparisons that a study is sized for and that its report leads with."""

from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from annotation.config_sections.base import ConfigSection, Name
from annotation.task_types.measures import Measure, make_own_measure
from corpus.exceptions import BadInput, Location
from verbalizers.registry import normalize_keyword

if TYPE_CHECKING:
    from annotation.config import DatasetConfig, StudyConfig

MAX_HYPOTHESES = 20


def _reject_zero(difference: float) -> float:
    if not difference:
        raise BadInput("a hypothesis expects a difference above or below 0", code="zero_difference")
    return difference


class HypothesisConfig(ConfigSection):
    """The mean of `measure` in the condition `a`, minus that in `b`, has the sign of `difference`."""

    measure: Annotated[Name, AfterValidator(str.lower)]
    a: Name
    b: Name
    difference: Annotated[float, AfterValidator(_reject_zero)]
    dataset: Name | None = None  # Required only if several datasets have both conditions.

    @property
    def key(self) -> tuple[str | None, str, frozenset[str]]:
        """Two hypotheses with the same key have the same test."""
        return self.dataset, self.measure, frozenset((self.a, self.b))


def list_collected_measures(config: StudyConfig) -> dict[str, Measure]:
    """Return the measures in which the study's conditions can differ, by name. The first is the default."""
    task = config.task_type
    unasked_columns = set(task.analysis.answer_columns) - set(task.question_names)
    measures = {}
    for measure in task.analysis.measures:
        is_unasked = not unasked_columns.isdisjoint(measure.required_columns)
        is_unrated = measure.requires_explanation and not config.explains_trials
        lacks_pretest = measure.is_gain and not config.pretest
        if measure.default_difference and not (is_unasked or is_unrated or lacks_pretest):
            measures[measure.name] = measure
    own_ranges = config.questions.measure_ranges
    return measures | {column: make_own_measure(column, value_range) for column, value_range in own_ranges.items()}


def resolve_hypotheses(config: StudyConfig) -> list[HypothesisConfig]:
    """Return the study's hypotheses, each with its `dataset`. Raises `BadInput` if the study cannot test one."""
    resolved: list[HypothesisConfig] = []
    for index, hypothesis in enumerate(config.hypotheses):
        dataset = _find_dataset(config, hypothesis, index)
        _validate_measure(config, dataset, hypothesis, index)
        resolved.append(hypothesis.model_copy(update={"dataset": dataset.name}))
        if resolved[-1].key in (earlier.key for earlier in resolved[:-1]):
            raise _build_error(index, "measure", "an earlier hypothesis makes this comparison", "duplicate_hypothesis")
    return resolved


def _build_error(index: int, key: str, message: str, code: str) -> BadInput:
    return BadInput(message, code=code, location=Location("", keys=("hypotheses", index, key)))


def _find_dataset(config: StudyConfig, hypothesis: HypothesisConfig, index: int) -> DatasetConfig:
    datasets = [dataset for dataset in config.datasets if hypothesis.dataset in (None, dataset.name)]
    if not datasets:
        raise _build_error(index, "dataset", f"the study has no dataset {hypothesis.dataset!r}", "unknown_dataset")
    if hypothesis.a == hypothesis.b:
        raise _build_error(index, "b", "a hypothesis compares two different conditions", "identical_conditions")
    for key, name in (("a", hypothesis.a), ("b", hypothesis.b)):
        names = dict.fromkeys(condition.name for dataset in datasets for condition in dataset.conditions)
        if name not in names:
            message = f"there is no condition {name!r} to compare. There are: {', '.join(names)}"
            raise _build_error(index, key, message, "unknown_condition")
        datasets = [dataset for dataset in datasets if name in (condition.name for condition in dataset.conditions)]
    if len(datasets) > 1:
        message = f"name one of the datasets that have both conditions: {', '.join(entry.name for entry in datasets)}"
        raise _build_error(index, "dataset", message, "ambiguous_dataset")
    return datasets[0]


def _validate_measure(config: StudyConfig, dataset: DatasetConfig, hypothesis: HypothesisConfig, index: int) -> None:
    measures = list_collected_measures(config)
    if config.task_type.analysis.compares_pairs:  # Its other measures belong to a pair, and not to a condition.
        measures = {name: measure for name, measure in measures.items() if measure.is_preference}
    if hypothesis.measure not in measures:
        message = f"the study does not measure {hypothesis.measure!r}. It measures: {', '.join(measures)}"
        raise _build_error(index, "measure", message, "measure_not_collected")
    measure = measures[hypothesis.measure]
    for condition in dataset.conditions:
        is_control = normalize_keyword(condition.method) == "none"
        if measure.requires_explanation and is_control and condition.name in (hypothesis.a, hypothesis.b):
            message = f"{condition.name!r} has no explanation, so nobody rates its {measure.name}"
            raise _build_error(index, "measure", message, "measure_not_collected")
    limit = measure.scale.high if measure.is_preference else measure.scale.high - measure.scale.low
    if abs(hypothesis.difference) >= limit:
        message = f"a difference in {measure.name} lies between -{limit:g} and {limit:g}"
        raise _build_error(index, "difference", message, "difference_out_of_range")
