"""Compute a report from an answers table. `schema.TABLE_SCHEMAS` describes the report's tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson
from pandas import DataFrame, Series

from annotation.study_metadata import Facts, StudyMetadata, is_stored_study
from annotation.task_types.analysis import TaskAnalysis
from annotation.task_types.measures import Measure, MeasureRange, add_question_wording
from annotation.task_types.registry import DEFAULT_TASK_NAME
from corpus.exceptions import BadInput
from corpus.io.validation import validate_model
from evaluation.readers.cells import get_natural_sort_key
from evaluation.readers.normalization import normalize_answers
from evaluation.readers.tasks import declare_task, find_controls, resolve_analysis
from evaluation.report.notes import describe_exclusions, describe_pooled_means, get_all_excluded_reason
from evaluation.report.schema import TABLE_SCHEMAS
from evaluation.report.tables import build_table
from evaluation.statistics import agreement, baselines, descriptives, preferences, questionnaires
from evaluation.statistics.comparisons import ConditionComparer
from evaluation.statistics.encoding import encode_answers, list_conditions
from evaluation.statistics.hypotheses import (
    DatasetContrast,
    evaluate_hypotheses,
    read_hypotheses,
    select_main_contrasts,
)
from evaluation.statistics.subsets import Subset, build_full_subset, generate_subsets, resolve_breakdown_columns


@dataclass(repr=False, eq=False)
class Report:
    """The result tables. An undefined number is NaN, and its row's `reason` says why.

    Excluded answers count only in `annotators`, `answers` and the two tables named `..._with_excluded`.
    """

    hypotheses: DataFrame  # Empty unless some were stated.
    cells: DataFrame
    agreement: DataFrame
    contrasts: DataFrame
    preferences: DataFrame  # These two are empty unless the task compares pairs of conditions.
    side_bias: DataFrame
    baselines: DataFrame
    ratings: DataFrame
    ordinal: DataFrame
    confusion: DataFrame
    timing: DataFrame
    annotators: DataFrame
    hardest: DataFrame
    questionnaire: DataFrame
    own_questions: DataFrame
    cells_with_excluded: DataFrame  # These two are empty when no answer is excluded.
    contrasts_with_excluded: DataFrame
    answers: DataFrame  # The normalized answers in input order, with the column `correct` if they can be right.
    simulated: bool = False
    facts: Facts = field(default_factory=dict)  # The JSON form of `study_metadata`.
    notes: list[str] = field(default_factory=list)  # On excluded, empty and duplicate rows.
    views: dict[str, DataFrame] = field(default_factory=dict)  # Exploratory tables by title.
    own_answers: DataFrame = field(default_factory=DataFrame)  # Has typed text, so only the workbook includes it.
    by: list[str] = field(default_factory=list)  # The requested breakdown columns.

    def __repr__(self) -> str:
        tables = ", ".join(name for name, frame in self.tables.items() if len(frame))
        noun = "simulated answers" if self.simulated else "answers"
        return f"<Report of {len(self.answers):,} {noun}: {tables or 'empty'}>"

    @property
    def tables(self) -> dict[str, DataFrame]:
        """The tables of `TABLE_SCHEMAS`: all except `answers` and `views`."""
        return {name: getattr(self, name) for name in TABLE_SCHEMAS}

    @cached_property
    def analysis(self) -> TaskAnalysis:
        analysis = resolve_analysis(self.answers, self.facts.get("task", DEFAULT_TASK_NAME))
        texts = {f"question_{name}".lower(): text for name, text in self.facts.get("questions", {}).items()}
        measures = [add_question_wording(measure, texts.get(measure.name, "")) for measure in analysis.measures]
        return replace(analysis, measures=tuple(measures))

    @property
    def measures(self) -> dict[str, Measure]:
        """The measures of the answers' task by name, in display order. An optional measure may have no rows."""
        return {measure.name: measure for measure in self.analysis.measures}

    @cached_property
    def reported_measures(self) -> list[Measure]:
        """The measures that have a value."""
        names = set(self.cells.loc[self.cells["n"] > 0, "measure"])
        return [measure for measure in self.analysis.measures if measure.name in names]

    @cached_property
    def controls(self) -> dict[str, set[str]]:
        """Each dataset's conditions without an explanation."""
        return {name: find_controls(answers) for name, answers in self.answers.groupby("dataset")}

    @property
    def study_metadata(self) -> StudyMetadata | None:
        """None unless the answers come from a stored study."""
        return validate_model(StudyMetadata, self.facts, "facts") if is_stored_study(self.facts) else None

    @property
    def conditions(self) -> dict[str, list[str]]:
        """Each dataset's conditions, both in the report's order."""
        return {
            name: list(conditions.unique())
            for name, conditions in self.cells.groupby("dataset", sort=False)["condition"]
        }

    def to_dict(self) -> dict[str, Any]:
        """Return everything except `answers`, as JSON-compatible values."""
        tables = {name: _convert_to_json_records(frame) for name, frame in self.tables.items()}
        views = {name: _convert_to_json_records(frame) for name, frame in self.views.items()}
        return {"simulated": self.simulated, "notes": self.notes, **tables, "views": views, "facts": self.facts}

    def to_json(self) -> str:
        return orjson.dumps(self.to_dict(), option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY).decode()


def analyze(
    answers: DataFrame,
    *,
    questionnaire: DataFrame | None = None,
    own_answers: DataFrame | None = None,
    annotators: DataFrame | None = None,
    facts: Mapping[str, Any] | None = None,
    by: Sequence[str] = (),
    classes: Sequence[str] = (),
    task: str | None = None,
    measures: Mapping[str, MeasureRange] | None = None,
    hypotheses: Sequence[Mapping[str, Any]] = (),
    progress: Callable[[float], None] = lambda fraction: None,
) -> Report:
    """Compute the report for `answers`, which has a row per trial: annotator, item, condition, prediction, guess, ...

    `by` names additional columns to break the results down by. `classes` names valid guesses that are no item's
    prediction or label. `task` names the task of a table without that column. `measures` makes further columns
    measures, by their range: `{"importance": (1, 7)}`. `hypotheses` are as in a study file.
    """
    facts = dict(facts or {})
    if hypotheses:
        facts["hypotheses"] = [dict(hypothesis) for hypothesis in hypotheses]
    answers = _add_methods(declare_task(answers, task, measures or {}), facts)
    answers, notes = normalize_answers(answers, [str(name) for name in classes], from_study=is_stored_study(facts))
    analysis = resolve_analysis(answers, facts.get("task", DEFAULT_TASK_NAME))
    if (answers["condition"] == "all").any():
        message = "The condition name 'all' is reserved for all conditions together. Rename the condition."
        raise BadInput(message, code="reserved_condition_name", condition="all")
    questionnaire, questionnaire_notes = questionnaires.normalize_questionnaire(questionnaire)
    encoded = encode_answers(answers, analysis)
    requested_columns = [by] if isinstance(by, str) else by
    by = resolve_breakdown_columns(encoded, requested_columns) if len(answers) else ()

    records: dict[str, list[dict[str, Any]]] = defaultdict(list)
    main_contrasts: list[DatasetContrast] = []
    completed_fraction = 0.0
    for dataset, dataset_answers in _split_by_dataset(encoded):
        dataset_fraction = len(dataset_answers) / len(encoded)
        for fraction, table_name, rows in _analyze_dataset(dataset_answers, analysis, by):
            rows = list(rows)
            records[table_name] += ({"dataset": dataset} | vars(row) for row in rows)
            if table_name in ("contrasts", "preferences"):
                main_contrasts += ((dataset, contrast) for contrast in select_main_contrasts(rows, analysis))
            progress(completed_fraction + fraction * dataset_fraction)
        completed_fraction += dataset_fraction
    stated = read_hypotheses(facts, list(answers["dataset"].unique()), main_contrasts)
    records["hypotheses"] += map(vars, evaluate_hypotheses(stated, main_contrasts))
    included = encoded[encoded["excluded"] == ""]
    records["questionnaire"] += map(vars, questionnaires.summarize_statements(questionnaire))
    records["own_questions"] += map(vars, questionnaires.count_custom_answers(included, own_answers))
    tables = {name: build_table(name, records[name], analysis) for name in TABLE_SCHEMAS}
    annotator_rows = descriptives.summarize_annotators(encoded, annotators, analysis.measures)
    tables["annotators"] = build_table("annotators", annotator_rows, analysis)

    notes += [*questionnaire_notes, *describe_exclusions(encoded), *describe_pooled_means(tables["cells"], analysis)]
    simulated = bool(facts.get("simulated") or answers["simulated"].any())
    return Report(**tables, answers=answers, simulated=simulated, facts=facts, notes=notes, by=list(dict.fromkeys(by)))


def _add_methods(answers: DataFrame, facts: Facts) -> DataFrame:
    """Add the column `explanation_method` from a study's metadata, for a supplement of release 1, which lacks it."""
    if "explanation_method" in answers or not is_stored_study(facts) or "dataset" not in answers:
        return answers
    methods = validate_model(StudyMetadata, facts, "facts").methods
    keys = zip(answers["dataset"], answers["condition"], strict=True)
    return answers.assign(explanation_method=[methods.get(key, "") for key in keys])


class GroupSummary(NamedTuple):
    cells: DataFrame
    contrasts: DataFrame
    agreement: DataFrame  # On the responses, with a column `subset`.


def summarize_groups(answers: DataFrame, groups: Mapping[str, Series], breakdown: str = "group") -> GroupSummary:
    """Compute the main tables for groups of `Report.answers`. `groups` maps names to masks, which may overlap."""
    records: dict[str, list[dict[str, Any]]] = defaultdict(list)
    analysis = resolve_analysis(answers)
    for dataset, dataset_answers in _split_by_dataset(encode_answers(answers, analysis)):
        included = dataset_answers[dataset_answers["excluded"] == ""]
        conditions = list_conditions(dataset_answers)
        comparer = ConditionComparer(included, analysis.measures, conditions)
        for name, mask in groups.items():
            indices = np.flatnonzero(mask.loc[included.index])
            if not len(indices):
                continue
            cells, contrasts = comparer.compare_means(Subset(breakdown, name, indices))
            agreement_rows = agreement.compute_agreement_rows(
                included.iloc[indices], conditions, analysis.response_columns[:1], []
            )
            for table_name, rows in (("cells", cells), ("contrasts", contrasts), ("agreement", agreement_rows)):
                records[table_name] += ({"dataset": dataset, "subset": name} | vars(row) for row in rows)
    summary = GroupSummary(
        *(build_table(name, records[name], analysis) for name in ("cells", "contrasts", "agreement"))
    )
    summary.agreement.insert(1, "subset", [record["subset"] for record in records["agreement"]])
    return summary


def _split_by_dataset(answers: DataFrame) -> list[tuple[str, DataFrame]]:
    return sorted(answers.groupby("dataset"), key=lambda pair: get_natural_sort_key(pair[0]))


def _analyze_dataset(
    answers: DataFrame, analysis: TaskAnalysis, by: Sequence[str]
) -> Iterator[tuple[float, str, Iterable[object]]]:
    """Yield (completed fraction, table name, rows) for one dataset. Rows are records from `statistics.rows`."""
    conditions, measures = list_conditions(answers), analysis.measures
    is_included = (answers["excluded"] == "").to_numpy()
    included, included_indices = answers[is_included], is_included.cumsum() - 1
    comparer = ConditionComparer(included, measures, conditions)
    preference_measures = [measure for measure in comparer.measures if measure.is_preference]
    pairs = answers.filter(["condition", "_a", "_b"]).drop_duplicates().set_index("condition")
    # Subsets are defined on all answers, so that an exclusion does not move an item to another subset.
    subsets = list(generate_subsets(answers, analysis, by))
    for index, subset in enumerate(subsets):
        subset = subset._replace(row_indices=included_indices[subset.row_indices[is_included[subset.row_indices]]])
        if included.empty:
            subset = subset._replace(empty_reason=get_all_excluded_reason(answers))
        cells, contrasts = comparer.compare_means(subset)
        yield 0.7 * index / len(subsets), "cells", cells
        yield 0.7 * index / len(subsets), "contrasts", contrasts
        for measure in preference_measures:
            rows = preferences.compute_preferences(comparer, measure, subset, pairs)
            yield 0.7 * index / len(subsets), "preferences", rows
    if not is_included.all():
        cells, contrasts = ConditionComparer(answers, measures, conditions).compare_means(build_full_subset(answers))
        yield 0.7, "cells_with_excluded", cells
        yield 0.7, "contrasts_with_excluded", contrasts
    yield 0.8, "ordinal", comparer.compare_ordinally(build_full_subset(included))
    yield 0.8, "baselines", baselines.compute_baselines(included, comparer, analysis.baselines)
    for measure in preference_measures:
        yield 0.8, "side_bias", preferences.compute_side_bias(included, comparer, measure)
    agreement_rows = agreement.compute_agreement_rows(
        included, conditions, analysis.response_columns, comparer.measures
    )
    yield 0.9, "agreement", agreement_rows
    test_answers = included[~included["_pre"]]
    if analysis.response_column:
        yield 0.9, "hardest", descriptives.find_hardest_items(test_answers, conditions)
    for condition in conditions:
        condition_answers = test_answers[test_answers["condition"] == condition]
        for measure in comparer.measures:
            if measure.is_rating:
                yield 0.95, "ratings", descriptives.count_ratings(condition_answers, condition, measure)
        if analysis.response_column:
            yield 0.95, "confusion", descriptives.count_confusions(condition_answers, condition, analysis)
        yield 0.95, "timing", descriptives.compute_timing(condition_answers, condition)


def _convert_to_json_records(frame: DataFrame) -> list[dict[str, Any]]:
    is_null = frame.isna() | ((frame == "") & frame.columns.isin(["reason", "test_reason"]))
    return frame.astype(object).mask(is_null, None).to_dict("records")
