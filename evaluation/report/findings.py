"""Describe a report's main results in sentences."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from gettext import ngettext
from typing import NamedTuple

from pandas import DataFrame

from annotation.task_types.measures import Measure
from corpus.io.excel import replace_illegal_xml_characters
from corpus.pluralization import format_count
from evaluation.report import hypothesis_findings, task_findings
from evaluation.report.analysis import Report
from evaluation.report.formatting import (
    capitalize_first,
    format_interval,
    format_list,
    format_number,
    get_provenance_warning,
)
from evaluation.report.task_findings import MAX_LISTED_NAMES
from evaluation.statistics.estimators import (
    ALPHA,
)


class Finding(NamedTuple):
    topic: str
    verdict: str
    evidence: str

    @property
    def text(self) -> str:
        return f"{self.verdict} {self.evidence}".strip()


def describe_sample_size(report: Report) -> str:
    included = report.answers.loc[report.answers["excluded"] == "", ["annotator", "dataset", "item"]]
    items = format_count(len(included[["dataset", "item"]].drop_duplicates()), "item")
    noun = "simulated annotator" if report.simulated else "annotator"
    annotators = format_count(included["annotator"].nunique(), noun)
    text = f"{format_count(len(included), 'answer')} from {annotators} on {items}"
    excluded_count = len(report.answers) - len(included)
    return f"{text}, not counting {format_count(excluded_count, 'excluded answer')}." if excluded_count else f"{text}."


def build_findings(report: Report) -> list[Finding]:
    """Return the hypotheses' and each dataset's findings. A difference is clear if its adjusted p is below `ALPHA`."""
    datasets = list(report.conditions)
    findings = [Finding(*texts) for texts in hypothesis_findings.describe_hypothesis_results(report)]
    if changes := hypothesis_findings.describe_changes(report):
        findings.append(Finding("After opening", "", changes))
    for dataset in datasets:
        suffix = f" ({dataset})" if len(datasets) > 1 else ""
        for finding in _build_dataset_findings(report, dataset):
            findings.append(finding._replace(topic=finding.topic + suffix))
    return findings


def format_findings(report: Report) -> str:
    """Return the findings as wrapped text for a terminal."""
    paragraphs = [
        get_provenance_warning(report),
        describe_sample_size(report),
        *(f"{finding.topic}. {finding.text}" for finding in build_findings(report)),
    ]
    return "\n\n".join(textwrap.fill(replace_illegal_xml_characters(text), 100) for text in paragraphs if text)


def _filter_rows(table: DataFrame, **values: str) -> DataFrame:
    return table[(table[list(values)] == list(values.values())).all(axis=1)]


def _build_dataset_findings(report: Report, dataset: str) -> Iterator[Finding]:
    cells = _filter_rows(report.cells, dataset=dataset, subset="all")
    contrasts = _filter_rows(report.contrasts, dataset=dataset, subset="all")
    if not cells["n"].any():
        yield Finding("No results", cells["reason"].iloc[0], "")
        return
    measures = [measure for measure in report.measures.values() if _filter_rows(cells, measure=measure.name)["n"].any()]
    sentences_by_topic = []
    for measure in measures:
        if measure.is_preference:
            preferences = _filter_rows(report.preferences, dataset=dataset, subset="all")
            sentences = task_findings.describe_preferences(preferences)
        else:
            means = _filter_rows(cells, measure=measure.name).dropna(subset="mean")
            pairs = _filter_rows(contrasts, measure=measure.name)
            sentences = _describe_measure(measure, means, pairs, report.controls[dataset])
        if measure.has_baselines:
            for baseline in report.analysis.baselines:
                sentences += task_findings.describe_baseline(baseline, _filter_rows(report.baselines, dataset=dataset))
        if measure.is_own:
            sentences += _describe_correctness_split(report, dataset, measure)
        sentences_by_topic.append((measure.topic, sentences))
    if len(side_bias := _filter_rows(report.side_bias, dataset=dataset)):
        sentences_by_topic.append(("Side", task_findings.describe_side_bias(side_bias)))
    agreement = _filter_rows(report.agreement, dataset=dataset)
    sentences_by_topic.append(("Agreement", task_findings.describe_agreement(agreement, report.analysis, measures)))
    for topic, (verdict, *evidence) in sentences_by_topic:
        yield Finding(topic, verdict, " ".join(evidence))


def _describe_correctness_split(report: Report, dataset: str, measure: Measure) -> Iterator[str]:
    cells = _filter_rows(report.cells, dataset=dataset, breakdown="answer", measure=measure.name)
    clauses = []
    for subset, rows in cells.dropna(subset="mean").groupby("subset"):
        bounds = dict.fromkeys(
            format_number(bound, measure.decimal_places) for bound in rows["mean"].agg(["min", "max"])
        )
        clauses.append(f"{' to '.join(bounds)}{measure.mean_unit} for {subset.removeprefix('answer: ')} answers")
    if clauses:
        yield f"It was {format_list(clauses)}."


def _describe_measure(measure: Measure, means: DataFrame, contrasts: DataFrame, controls: set[str]) -> list[str]:
    """Return the sentences about `measure`. The first is the verdict."""
    tested = contrasts.dropna(subset="p_adjusted")
    # With several controls, "no explanation" is ambiguous. No explanation changes what is measured before it is shown.
    has_reference = len(controls) == 1 and measure.default_difference is not None
    control_contrasts = tested[tested["b"].isin(controls if has_reference else [])]
    if len(control_contrasts):
        sentences = list(_describe_control_contrasts(measure, means, control_contrasts))
        sentences += _describe_pairwise_contrasts(measure, tested.drop(control_contrasts.index), "explanations")
    else:
        sentences = list(_describe_pairwise_contrasts(measure, tested, "conditions"))
        sentences.insert(1, _describe_means(measure, means))
    untested = contrasts.drop(tested.index)
    if len(untested):
        subject = f"{format_count(len(untested), 'pair')} cannot" if len(tested) else "No difference can"
        sentences.append(f"{subject} be tested. {untested['reason'].iloc[0]}")
    return sentences


def _describe_means(measure: Measure, means: DataFrame) -> str:
    ordered = means.sort_values("mean")
    low, high = (format_number(value, measure.decimal_places) for value in ordered["mean"].iloc[[0, -1]])
    worst, best = ordered["condition"].iloc[[0, -1]]
    if low == high:
        location = f"with {best}" if len(means) == 1 else "in every condition"
        return f"{capitalize_first(measure.noun)} was {low}{measure.mean_unit} {location}."
    unit = measure.mean_unit
    return f"{capitalize_first(measure.noun)} ranged from {low}{unit} with {worst} to {high}{unit} with {best}."


def _describe_control_contrasts(measure: Measure, means: DataFrame, contrasts: DataFrame) -> Iterator[str]:
    decimal_places = measure.decimal_places
    contrasts = contrasts.sort_values("difference", ascending=False)
    is_significant, is_positive = contrasts["p_adjusted"] < ALPHA, contrasts["difference"] > 0
    clauses = [
        f"clearly {direction} with {format_list(list(rows['a']), MAX_LISTED_NAMES)}"
        for direction, rows in (
            ("higher", contrasts[is_significant & is_positive]),
            ("lower", contrasts[is_significant & ~is_positive]),
        )
        if len(rows)
    ]
    if clauses:
        yield f"{capitalize_first(measure.noun)} was {' and '.join(clauses)} than with no explanation."
    if len(significant_unadjusted := contrasts[~is_significant & (contrasts["p"] < ALPHA)]):
        yield _describe_unadjusted_significance("change", "with", list(significant_unadjusted["a"]))
    elif not clauses:
        yield f"The answers cannot tell whether any explanation changed {measure.noun}."
    changes = []
    for index, row in enumerate(contrasts.itertuples()):
        unit, interval_label = (measure.difference_unit, "95% interval ") if index == 0 else ("", "")
        difference = format_number(row.difference, decimal_places, signed=True)
        interval = format_interval(row.low, row.high, decimal_places)
        changes.append(f"{difference}{unit} with {row.a} ({interval_label}{interval})")
    control_mean = format_number(_filter_rows(means, condition=contrasts["b"].iloc[0])["mean"].iloc[0], decimal_places)
    change_list = format_list(changes, MAX_LISTED_NAMES)
    yield f"Without one it was {control_mean}{measure.mean_unit}, and it changed by {change_list}."


def _describe_unadjusted_significance(noun: str, preposition: str, names: list[str]) -> str:
    """Explain an unadjusted interval that excludes 0 although the adjusted test is not significant."""
    nouns = ngettext(noun, f"{noun}s", len(names))
    intervals = ngettext("its own interval leaves", "their own intervals leave", len(names))
    subject = f"the {nouns} {preposition} {format_list(names, MAX_LISTED_NAMES)}"
    return f"Given the number of comparisons, {subject} could still be chance, although {intervals} out 0."


def _describe_pairwise_contrasts(measure: Measure, pairs: DataFrame, plural_noun: str) -> Iterator[str]:
    is_significant = pairs["p_adjusted"] < ALPHA
    losers_by_winner, winners_by_losers = defaultdict(list), defaultdict(list)
    for row in pairs[is_significant].itertuples():
        winner, loser = (row.a, row.b) if row.difference > 0 else (row.b, row.a)
        losers_by_winner[winner].append(loser)
    for winner in sorted(losers_by_winner, key=lambda winner: -len(losers_by_winner[winner])):
        winners_by_losers[format_list(sorted(losers_by_winner[winner]), MAX_LISTED_NAMES)].append(winner)
    clauses = [
        f"with {format_list(winners, MAX_LISTED_NAMES)} than with {losers}"
        for losers, winners in winners_by_losers.items()
    ]
    if clauses:
        suffix = "; the comparisons show more" if len(clauses) > 2 else ""
        yield f"{capitalize_first(measure.noun)} was clearly higher {', and '.join(clauses[:2])}{suffix}."
    insignificant = pairs[~is_significant]
    if len(significant_unadjusted := insignificant[insignificant["p"] < ALPHA]):
        leads = [
            f"{row.a} over {row.b}" if row.difference > 0 else f"{row.b} over {row.a}"
            for row in significant_unadjusted.itertuples()
        ]
        yield _describe_unadjusted_significance("lead", "of", leads)
    if len(remaining := insignificant.drop(significant_unadjusted.index)) == 1:
        yield f"The answers cannot tell {remaining['a'].iloc[0]} from {remaining['b'].iloc[0]}."
    elif len(remaining):
        subject = "The other pairs" if len(remaining) < len(pairs) else f"The {plural_noun}"
        yield f"{subject} cannot be told apart."
    if len(insignificant):
        max_difference = format_number(insignificant[["low", "high"]].abs().max(axis=None), measure.decimal_places)
        yield f"A difference of up to {max_difference}{measure.difference_unit} is still possible."
