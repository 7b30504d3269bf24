"""Sentences about a report's hypotheses, and about what changed after its study opened."""

import math
from collections.abc import Iterator

from annotation.config_sections.hypotheses import HypothesisConfig
from annotation.task_types.measures import Measure
from evaluation.report.analysis import Report
from evaluation.report.formatting import capitalize_first, format_interval, format_number, format_p_value

EXPLORATORY_NOTE = "All other comparisons are exploratory."
HYPOTHESIS_TEST_DESCRIPTION = (
    "The p-values of the hypotheses are adjusted by Holm's method over the hypotheses alone. A hypothesis is supported "
    "if its adjusted p-value is below 0.05 and the difference has the expected sign, contradicted if it has the other "
    "sign, and otherwise undecided."
)


def describe_hypothesis(hypothesis: HypothesisConfig, measure: Measure, names_dataset: bool) -> str:
    a, b, is_positive = hypothesis.a, hypothesis.b, hypothesis.difference > 0
    if measure.is_preference:
        claim = f"People prefer {a} to {b}" if is_positive else f"People prefer {b} to {a}"
    else:
        claim = f"{capitalize_first(measure.noun)} is {'higher' if is_positive else 'lower'} with {a} than with {b}"
    location = f" in {hypothesis.dataset}" if names_dataset else ""
    return f"{claim}{location}, by an expected {abs(hypothesis.difference):g}{measure.difference_unit}."


def describe_hypothesis_results(report: Report) -> Iterator[tuple[str, str, str]]:
    """Yield the topic, the verdict and the evidence of each hypothesis."""
    for number, row in enumerate(report.hypotheses.itertuples(), 1):
        topic, verdict = f"Hypothesis {number}", f"{row.verdict.capitalize()}."
        if row.measure not in report.measures:  # An own question that nobody has answered.
            yield topic, verdict, row.reason
            continue
        measure = report.measures[row.measure]
        hypothesis = HypothesisConfig(
            measure=row.measure, a=row.a, b=row.b, difference=row.expected, dataset=row.dataset
        )
        sentences = [f"It says: {describe_hypothesis(hypothesis, measure, len(report.conditions) > 1)}"]
        if math.isnan(row.p):
            sentences.append(row.reason)
        else:
            difference = format_number(row.difference, measure.decimal_places, signed=True)
            sentences.append(
                f"The difference, {row.a} minus {row.b}, was {difference}{measure.difference_unit} (95% interval "
                f"{format_interval(row.low, row.high, measure.decimal_places)}, adjusted p "
                f"{format_p_value(row.p_adjusted)})."
            )
            falls_short = row.high < row.expected if row.expected > 0 else row.low > row.expected
            if falls_short and row.verdict != "contradicted":
                sentences.append("The interval falls short of the expected difference.")
        if number == len(report.hypotheses):
            sentences.append(EXPLORATORY_NOTE)
        yield topic, verdict, " ".join(sentences)


def describe_changes(report: Report) -> str:
    """Return "" if nothing changed and there are no hypotheses, or if the report does not know."""
    if changes := report.facts.get("changes"):
        return " ".join(changes)
    if changes is None or report.hypotheses.empty or report.facts.get("pilot"):
        return ""
    return "Nobody was excluded or counted by hand, and the study was not closed early."
