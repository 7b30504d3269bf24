"""Estimate the population to simulate from a pilot's answers."""

from pandas import DataFrame

from annotation.task_types.measures import Measure
from corpus.exceptions import BadInput
from evaluation.power.effects import PilotEstimate
from evaluation.power.simulation import TrialLayout, build_default_population, fit_population
from evaluation.readers.normalization import normalize_answers
from evaluation.readers.tasks import declare_task, resolve_analysis
from evaluation.statistics.encoding import orient_pairs

MIN_PILOT_ANNOTATORS = 3
MIN_PILOT_ANSWERS = 30


def select_pilot_answers(pilot: DataFrame, measure: Measure) -> DataFrame | None:
    """Return the included answers with `measure` in the column `value`, or None if its values are too few or constant.

    `value` is NaN in a trial that does not count for the measure.
    """
    answers, _ = normalize_answers(pilot)
    if resolve_analysis(answers).compares_pairs:
        answers = orient_pairs(answers)
    if not measure.is_computable(answers):
        return None
    answers["value"] = measure.compute_values(answers)
    answers = answers[(answers["excluded"] == "") & (answers.get("phase", "") != "pre")]
    measured = answers.dropna(subset="value")
    is_large_enough = measured["annotator"].nunique() >= MIN_PILOT_ANNOTATORS and len(measured) >= MIN_PILOT_ANSWERS
    return answers if is_large_enough and measured["value"].nunique() > 1 else None


def estimate_pilot_population(pilot: DataFrame, measure: Measure, task: str | None) -> PilotEstimate:
    own_measures = {measure.name: measure.value_range} if measure.is_own else {}
    answers = select_pilot_answers(declare_task(pilot, task, own_measures), measure)
    if answers is None:
        raise BadInput(
            f"A pilot needs {MIN_PILOT_ANNOTATORS} annotators and {MIN_PILOT_ANSWERS} answers with {measure.name}, "
            "and they must not all be the same.",
            code="insufficient_pilot",
            measure=measure.name,
        )
    fractions = (1.0, 1.0)
    if measure.is_conditional:
        by_item = answers.groupby(["dataset", "item"])["value"].agg(["count", "size"])
        measured_items = by_item[by_item["count"] > 0]
        fractions = len(measured_items) / len(by_item), measured_items["count"].sum() / measured_items["size"].sum()
    answers = answers.dropna(subset="value")
    group_keys = (["annotator"], ["dataset", "item"], ["dataset", "condition"])
    layout = TrialLayout(*(answers.groupby(key).ngroup().to_numpy() for key in group_keys))
    seconds = answers["seconds"].median() if "seconds" in answers and answers["seconds"].count() else 0
    noun = "simulated answers" if answers["simulated"].any() else "answers"
    annotator_count = layout.annotators.max() + 1
    description = f"The variances are from a pilot of {len(answers):,} {noun} by {annotator_count} annotators."
    population = fit_population(answers["value"].to_numpy(), layout, build_default_population(measure))
    return PilotEstimate(population, float(seconds), description, *fractions)
