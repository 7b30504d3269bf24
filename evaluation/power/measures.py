"""The measures that power analysis supports. The form imports this module without loading pandas."""

from collections.abc import Mapping

from annotation.task_types.measures import Measure
from annotation.task_types.registry import BUILT_IN_ANALYSES
from corpus.exceptions import BadInput


def list_all_power_measures() -> dict[str, Measure]:
    """Return the measures of all tasks, for a design without a study. The first task with a name defines it."""
    measures: dict[str, Measure] = {}
    for analysis in BUILT_IN_ANALYSES.values():
        for measure in analysis.measures:
            if measure.default_difference:
                measures.setdefault(measure.name, measure)
    return measures


def select_power_measure(measures: Mapping[str, Measure], name: str | None) -> Measure:
    if not measures:
        raise BadInput("The study has no measure in which its conditions could differ.", code="nothing_to_compare")
    if name is None:
        return next(iter(measures.values()))
    if name.lower() not in measures:
        message = f"`measure` must be one of {', '.join(measures)}, got {name!r}."
        raise BadInput(message, code="unknown_measure", measure=name)
    return measures[name.lower()]
