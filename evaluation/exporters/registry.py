"""Write a report in the format that a path's suffix selects."""

from collections.abc import Callable, Mapping
from pathlib import Path

from pandas import DataFrame

from corpus.exceptions import BadInput
from corpus.io.atomic_files import replace_file_atomically
from corpus.io.tables import write_csv
from evaluation.exporters.charts import write_chart
from evaluation.exporters.latex import render_document
from evaluation.exporters.supplement import write_supplement
from evaluation.exporters.workbook import write_workbook
from evaluation.report.analysis import Report

IMAGE_SUFFIXES = (".svg", ".pdf", ".png")
SUPPORTED_SUFFIXES = (".xlsx", ".json", ".csv", ".tex", *IMAGE_SUFFIXES, ".zip")


def get_export_format(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in SUPPORTED_SUFFIXES:
        raise BadInput(
            f"Cannot tell what to write to {path.name}. End its name in one of: {', '.join(SUPPORTED_SUFFIXES)}.",
            code="unsupported_export_format",
            suffix=suffix,
        )
    return suffix


def write_report(
    report: Report,
    path: Path | str,
    figure: str = "means",
    progress: Callable[[float], None] = lambda fraction: None,
    tables: Mapping[str, DataFrame] = {},
) -> None:
    """Write `report` to `path` atomically, in the format that its suffix selects.

    .xlsx and .json hold the report, .csv its answers and .tex its tables. .zip is a supplement for a paper, which
    also includes the report's other source `tables`, such as the questionnaire. .svg, .pdf and .png hold one
    `figure`: means, differences, ratings or questionnaire.
    """
    suffix = get_export_format(Path(path))
    with replace_file_atomically(path) as temporary_path:
        if suffix == ".xlsx":
            write_workbook(report, temporary_path, progress)
        elif suffix == ".zip":
            facts = report.facts | ({"by": report.by} if report.by else {})
            write_supplement(temporary_path, {**tables, "answers": report.answers}, facts, progress=progress)
        elif suffix == ".csv":
            write_csv(report.answers.convert_dtypes(), temporary_path)
        elif suffix in IMAGE_SUFFIXES:
            write_chart(report, temporary_path, figure)
        elif suffix == ".json":
            temporary_path.write_text(report.to_json() + "\n", "utf-8")
        else:
            temporary_path.write_text(render_document(report), "utf-8")
