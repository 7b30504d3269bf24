"""Select the individual answers behind a number in a report."""

from dataclasses import dataclass

from pandas import DataFrame, Index

from evaluation.report.analysis import Report
from evaluation.statistics.encoding import encode_answers, orient_pairs
from evaluation.statistics.subsets import generate_subsets


@dataclass(frozen=True)
class AnswerFilter:
    """An empty field does not filter, except `excluded`."""

    dataset: str = ""
    condition: str = ""
    annotator: str = ""
    item: str = ""
    subset: str = ""
    phase: str = ""  # With `subset`, "pre" selects the pre-test trials in place of the others.
    guess: str = ""  # "right" or "wrong".
    excluded: str = ""  # "with" adds the excluded answers, and "only" selects them. By default they are left out.


def filter_answers(report: Report, criteria: AnswerFilter) -> DataFrame:
    """Return the matching rows of `report.answers`. A dataset, condition and subset select the answers of one cell.

    A comparison's rows are oriented as in the report, with the pair as their condition.
    """
    answers = orient_pairs(report.answers) if report.analysis.compares_pairs else report.answers
    if criteria.subset:
        answers = answers[answers.index.isin(_get_subset_index(report, criteria))]
    for column in ("dataset", "condition", "annotator", "item"):
        if value := getattr(criteria, column).strip():
            answers = answers[answers[column] == value]
    if criteria.guess and report.analysis.response_column:
        answers = answers[answers["correct"] == (criteria.guess == "right")]
    if criteria.excluded == "only":
        return answers[answers["excluded"] != ""]
    return answers if criteria.excluded == "with" else answers[answers["excluded"] == ""]


def _get_subset_index(report: Report, criteria: AnswerFilter) -> Index:
    """Return the index labels of the answers in the subset and phase of `criteria`."""
    index = report.answers.index[:0]
    for _, dataset_answers in encode_answers(report.answers, report.analysis).groupby("dataset"):
        for subset in generate_subsets(dataset_answers, report.analysis):
            if subset.name == criteria.subset:
                is_pretest = dataset_answers["_pre"].iloc[subset.row_indices]
                index = index.append(is_pretest.index[is_pretest == (criteria.phase == "pre")])
                break
    return index
