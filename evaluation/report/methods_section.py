"""Generate a paragraph for a paper's methods section from the study's metadata."""

from collections.abc import Iterator
from gettext import ngettext
from importlib.metadata import version

from annotation.study_metadata import ConditionMetadata
from corpus.pluralization import format_count
from evaluation.report.analysis import Report
from evaluation.report.formatting import (
    format_list,
    format_number,
    get_dataset_label,
    get_provenance_warning,
    get_simulating_models,
)
from evaluation.report.hypothesis_findings import EXPLORATORY_NOTE, HYPOTHESIS_TEST_DESCRIPTION

DESIGN_DESCRIPTIONS = {
    "latin-square": "a Latin-square design, in which nobody saw a text twice",
    "within": "a within-subjects design",
    "between": "a between-subjects design",
    "learn-then-test": "a learn-then-test design, in which explanations were shown on teaching examples only",
}
ESTIMATION_DESCRIPTION = (
    "We averaged within annotators first. The 95% intervals and two-sided t tests use standard errors clustered on "
    "both annotators and items, with Wilson intervals for percentages, and p-values are adjusted by Holm's method "
    "within each dataset, subset and measure."
)

ACTIVITY_EVENTS = ("copied text", "pasted text", "left the browser tab")


def build_methods_paragraph(report: Report) -> str:
    tool = f"The analysis was done with Tellwhy {version('tellwhy')}."
    return " ".join(
        filter(
            None,
            [
                get_provenance_warning(report),
                *_describe_design(report),
                *_describe_participants(report),
                *_describe_analysis(report),
                tool,
            ],
        )
    )


def _describe_analysis(report: Report) -> Iterator[str]:
    for measure in report.reported_measures:
        yield measure.definition
        if measure.is_pretest:
            cells = report.cells.query("subset == 'all' and n > 0")
            means = [
                f"{format_number(row.mean, measure.decimal_places)}{measure.mean_unit} in {row.condition}"
                + (f" ({row.dataset})" if len(report.conditions) > 1 else "")
                for row in cells[cells["measure"] == measure.name].itertuples()
            ]
            yield f"It was {format_list(means)}."
        if measure.is_gain and "same" in set(report.answers.get("retest", ())):
            yield "The test repeated the pre-test's items, and the gain is paired by annotator and item."
    scored = set(report.baselines.dropna(subset="mean")["strategy"])
    if rivals := [
        baseline.label for baseline in report.analysis.baselines if baseline.is_rival and baseline.name in scored
    ]:
        yield f"We compared accuracy with that of {format_list(rivals)} on the same trials."
    yield ESTIMATION_DESCRIPTION
    if hypothesis_count := len(report.hypotheses):
        noun = ngettext("hypothesis", "hypotheses", hypothesis_count)
        yield f"We had stated {hypothesis_count} {noun}. {HYPOTHESIS_TEST_DESCRIPTION} {EXPLORATORY_NOTE}"
    if changes := report.facts.get("changes"):
        yield f"These changes followed the opening. {' '.join(changes)}"
    kappa = "Fleiss' kappa and " if (report.agreement["statistic"] == "fleiss_kappa").any() else ""
    yield f"Agreement on an item in one condition is given as {kappa}Krippendorff's alpha."


def _describe_condition(condition: ConditionMetadata) -> str:
    details = []
    if condition.method != condition.name:
        details.append(f"method {condition.method}")
    if condition.scores:
        details.append(f"attributions {condition.scores}")
    if model := condition.options.get("model"):
        details.append(f"model {model}")
    return f"{condition.name} ({', '.join(details)})" if details else condition.name


def _describe_design(report: Report) -> Iterator[str]:
    study = report.study_metadata
    if study is None:
        for name, conditions in report.conditions.items():
            item_count = report.answers.loc[report.answers["dataset"] == name, "item"].nunique()
            source = f" from {name}" if get_dataset_label(report, name) else ""
            yield f"We evaluated {format_count(item_count, 'item')}{source} under {format_list(conditions)}."
        return
    yield f"The study had {DESIGN_DESCRIPTIONS[study.design]} (seed {study.seed})."
    for dataset in study.datasets:
        conditions = [_describe_condition(condition) for condition in dataset.conditions]
        yield (
            f"It showed {format_count(dataset.item_count, 'item')} from {dataset.name}, which has "
            f"{len(dataset.classes)} classes, "
            f"under {format_count(len(conditions), 'condition')}: {format_list(conditions)}."
        )
    if replaced_count := study.replaced_item_count:
        replaced_items = format_count(replaced_count, "item")
        yield f"We had replaced {replaced_items} whose explanation was missing or gave the answer away."
    treatment = "pair of conditions" if report.analysis.compares_pairs else "condition"
    yield f"The plan was {format_count(study.annotators_per_item, 'annotator')} for each item in each {treatment}."
    if check_count := study.attention_checks:
        max_failed_checks = study.exclude.max_failed_checks
        checks = format_count(check_count, "attention check")
        yield f"Each was given {checks} and was excluded for failing more than {max_failed_checks}."
    if seconds := study.exclude.min_median_seconds:
        yield f"Annotators with a median of less than {seconds:g} seconds a trial were excluded."
    for limit, event in zip(study.exclude.activity_limits, ACTIVITY_EVENTS, strict=True):
        if limit is not None:
            yield f"Annotators who {event} more than {format_count(limit, 'time')} were excluded."


def _describe_participants(report: Report) -> Iterator[str]:
    answers = report.answers
    included = answers[answers["excluded"] == ""]
    rated = [measure.topic.lower() for measure in report.reported_measures if measure.requires_explanation]
    ratings_clause = (
        f" and, where an explanation was shown, rated its {format_list(rated)} from 1 to 7" if rated else ""
    )
    yield f"In each trial, annotators {report.analysis.procedure}{ratings_clause}."
    for column, sentence in report.analysis.procedure_details.items():
        if column in answers and (answers[column] != "").any():
            yield sentence
    if questions := [f"“{text}”" for text in report.facts.get("questions", {}).values()]:
        yield f"They were also asked {format_list(questions)}."
    if len(report.questionnaire):
        statements = format_count(report.questionnaire["question"].nunique(), "statement")
        yield f"At the end they rated {statements} about the explanations from 1 to 5."
    annotators = format_count(
        included["annotator"].nunique(), "simulated annotator" if report.simulated else "annotator"
    )
    if model_names := get_simulating_models(report):
        annotators += f" (the language model {model_names})"
    has_timing = "seconds" in included and included["seconds"].count()
    timing_clause = (
        f", at a median of {format_number(included['seconds'].median(), 1)} seconds a trial" if has_timing else ""
    )
    yield f"We analysed {format_count(len(included), 'answer')} from {annotators}{timing_clause}."
    if withdrawn_count := report.annotators["state"].tolist().count("withdrawn"):
        yield f"We erased the answers of {format_count(withdrawn_count, 'further annotator')} who withdrew."
    reasons = [
        f"{format_count(len(rows), 'answer')} from {format_count(rows['annotator'].nunique(), 'annotator')} ({reason})"
        for reason, rows in answers.drop(included.index).groupby("excluded")
    ]
    yield f"We left out {format_list(reasons)}." if reasons else "No answer was excluded."
