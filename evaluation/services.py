"""The entry points for a stored study's results. Functions import pandas on demand, to keep start-up fast."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from annotation.models import Screen, Study
from corpus.exceptions import BadInput
from corpus.io.atomic_files import replace_file_atomically
from evaluation.cache import REPORT_FILENAME, ReportCache
from jobs.queue import ProgressCallback, ignore_progress, scale_progress

if TYPE_CHECKING:
    from pandas import DataFrame

    from evaluation.report.analysis import Report


def get_study_report(study: Study, pilot: bool = False) -> Report:
    """Return the report of the answers so far: those of the pilot if `pilot`, and otherwise all others."""
    return ReportCache(study, pilot).load_report()


def export_study(
    study: Study, path: Path, pilot: bool = False, figure: str = "means", progress: ProgressCallback = ignore_progress
) -> None:
    """Write the study's results to `path`, in the format that its suffix selects."""
    from evaluation.exporters.registry import IMAGE_SUFFIXES, get_export_format  # noqa: PLC0415  # Loads pandas.

    suffix = get_export_format(path)
    if suffix == ".csv":
        write_answers_csv(study, pilot, path)
        return
    filename = (figure if suffix in IMAGE_SUFFIXES else "report") + suffix
    with replace_file_atomically(path) as temporary_path, temporary_path.open("wb") as target:
        cached_path = ReportCache(study, pilot).get_or_build_file(filename, progress)
        with cached_path.open("rb") as source:
            shutil.copyfileobj(source, target)


def build_preregistration(study: Study, suffix: str = ".md") -> str:
    """Return the study's plan as Markdown or, for the `suffix` .html, as a page to print."""
    from markdown_it import MarkdownIt  # noqa: PLC0415  # Slow to load.

    from evaluation.preregistration import render_preregistration  # noqa: PLC0415  # Loads pandas.
    from evaluation.study_files import dump_public_config  # noqa: PLC0415  # Loads pandas.

    if suffix not in (".md", ".html"):
        message = f"A preregistration is written as .md or .html, got {suffix!r}."
        raise BadInput(message, code="unsupported_export_format", suffix=suffix)
    markdown = render_preregistration(study, dump_public_config(study))
    if suffix == ".md":
        return markdown
    body = MarkdownIt("commonmark", {"html": False}).render(markdown)
    return f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Preregistration</title>\n{body}</html>\n'


def write_answers_csv(study: Study, pilot: bool, target: Path | BinaryIO) -> None:
    from annotation.queries.answer_tables import build_answer_table  # noqa: PLC0415  # Loads pandas.
    from corpus.io.tables import write_csv  # noqa: PLC0415  # Loads pandas.

    write_csv(build_answer_table(study, pilot), target)


def cache_report_file(study: Study, pilot: bool, key: str, filename: str, progress: ProgressCallback) -> None:
    """Build `filename` under the cache `key` that a waiting page will request, unless that generation is obsolete."""
    cache = ReportCache(study, pilot)
    if key.startswith(cache.generation):
        cache.key = key
    cache.get_or_build_file(REPORT_FILENAME, scale_progress(progress, 0, 1 if filename == REPORT_FILENAME else 0.25))
    cache.get_or_build_file(filename, scale_progress(progress, 0.25, 1))


def get_item_screens(study: Study, answers: DataFrame) -> list[Screen]:
    """Return the trial screens behind `answers` if they all have the same item, and otherwise an empty list."""
    items = answers[["dataset", "item"]].drop_duplicates()
    if len(items) != 1:
        return []
    dataset, item = items.iloc[0]
    screens = study.screens.filter(role=Screen.Role.TRIAL, item__dataset__name=dataset, item__instance__key=item)
    return list(screens.filter(condition__in=set(answers["condition"])).order_by("condition"))
