"""Build the report and the export files of a stored study. Importing this module loads pandas."""

from pathlib import Path
from typing import Any

from pandas import DataFrame

from annotation.config import dump_study_config
from annotation.models import Study
from annotation.queries import answer_tables
from annotation.queries.metadata import get_study_metadata
from evaluation.exploratory.theme_map import build_study_views
from evaluation.exporters.supplement import write_supplement
from evaluation.preregistration import render_preregistration
from evaluation.report.analysis import Report, analyze
from jobs.queue import ProgressCallback, scale_progress

WITHHELD = "(withheld)"


def analyze_study(study: Study, pilot: bool, progress: ProgressCallback) -> Report:
    tables = answer_tables.build_report_tables(study, pilot)
    facts = get_study_metadata(study, pilot).to_facts()
    report = analyze(**tables, facts=facts, progress=scale_progress(progress, 0.3, 0.7))
    report.own_answers = tables["own_answers"]
    report.views = build_study_views(study, report.answers)
    return report


def write_study_supplement(study: Study, pilot: bool, path: Path, progress: ProgressCallback) -> None:
    """Write the supplement for publication, without free text by or about annotators, Prolific codes or endpoints."""
    tables: dict[str, DataFrame] = {**answer_tables.build_report_tables(study, pilot)}
    _redact_exclusion_reasons(tables)
    _redact_free_text(study, tables["answers"], tables["own_answers"])
    tables["shown"] = answer_tables.build_stimulus_table(study)
    metadata = get_study_metadata(study, pilot)
    for dataset_metadata in metadata.datasets:
        for condition_metadata in dataset_metadata.conditions:
            _redact_endpoint(condition_metadata.options)
    study_yaml = dump_public_config(study)
    preregistration = render_preregistration(study, study_yaml)
    write_supplement(path, tables, metadata.to_facts(), study_yaml, scale_progress(progress, 0.2, 1), preregistration)


def dump_public_config(study: Study) -> str:
    """Return the study file without Prolific codes or endpoints."""
    config = study.config.model_copy(update={"prolific": None}, deep=True)
    for dataset_config in config.datasets:
        for condition_config in dataset_config.conditions:
            _redact_endpoint(condition_config.options)
    return dump_study_config(config)


def _redact_exclusion_reasons(tables: dict[str, DataFrame]) -> None:
    """Replace each reason with its `ExclusionCode`, since the reason for a manual exclusion can identify a person."""
    annotators = tables["annotators"]
    codes = dict(zip(annotators["annotator"], map(str, annotators.pop("exclusion_code")), strict=True))
    for table in tables.values():
        table["excluded"] = table["annotator"].map(codes)


def _redact_free_text(study: Study, answers: DataFrame, page_answers: DataFrame) -> None:
    questions = study.config.questions
    all_questions = questions.before + questions.during + questions.after
    names = [question.name for question in all_questions if question.type == "text"]
    for column in answers.columns.intersection([f"question_{name}" for name in names]):
        answers[column] = answers[column].mask(answers[column].fillna("") != "", WITHHELD)
    is_free_text = page_answers["question"].isin(names) & (page_answers["value"] != "")
    page_answers["value"] = page_answers["value"].mask(is_free_text, WITHHELD)


def _redact_endpoint(options: dict[str, Any]) -> None:
    options.update({key: WITHHELD for key, value in options.items() if key.lower() == "endpoint" and value})
