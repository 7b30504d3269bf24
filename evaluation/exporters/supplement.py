"""Write and read a paper's supplement: an archive from which the report can be recomputed."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final, Required, TypedDict
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import orjson
import pandas as pd
from pandas import DataFrame

from annotation.study_metadata import Facts, is_stored_study
from annotation.task_types.measures import MeasureRange
from corpus.exceptions import BadInput
from corpus.io.tables import parse_float_column, read_table, write_csv
from corpus.io.text_files import check_file_size
from evaluation.exporters import charts, latex
from evaluation.readers.answers import read_answers
from evaluation.readers.cells import convert_to_text, parse_exclusion_reasons
from evaluation.readers.tasks import resolve_analysis
from evaluation.report.analysis import Report, analyze
from evaluation.report.formatting import get_provenance_warning, get_report_title
from evaluation.report.methods_section import build_methods_paragraph
from evaluation.report.tables import get_table_schema

FILE_DESCRIPTIONS = {
    "methods.txt": "A paragraph for the methods section.",
    "preregistration.md": "The plan: hypotheses, design, sample size, exclusion rules and analysis.",
    "study.yaml": "The study file, with its seed and every default.",
    "facts.json": "A study's design and the SHA-256 digest of all that annotators were sent; further breakdowns.",
    "shown.csv": "What was shown for each item in each condition, also as HTML.",
    "answers.csv": "One row for each trial, by pseudonym. Those with a reason under `excluded` do not count.",
    "questionnaire.csv": "The answers to the closing questionnaire.",
    "own_answers.csv": "The answers to further questions. What people typed freely is withheld.",
    "annotators.csv": "How far each annotator came.",
    "report.json": "Every figure of the report.",
    "tables.tex": "The main tables, for LaTeX.",
    "figures": "The figures, as PDF.",
}
SOURCE_TABLE_NAMES: Final = ("answers", "questionnaire", "own_answers", "annotators")
PSEUDONYM_PATTERN = re.compile(r"([A-Z]|simulated-)?\d{1,4}")
NUMERIC_ANNOTATOR_COLUMNS = ("trials", "planned", "failed_checks", "median_seconds")
PRIVACY_NOTICE = """Read these before you publish the archive, since they are as you wrote them and may name people:

- the items' texts, and the dataset's other columns (data_* in answers.csv)
- any column that you chose with --by
- the study's own wording, such as its consent text, instructions and questions (study.yaml)"""


class AnalysisInput(TypedDict, total=False):
    """Keyword arguments for `analyze`."""

    answers: Required[DataFrame]
    questionnaire: DataFrame
    own_answers: DataFrame
    annotators: DataFrame
    facts: Facts
    classes: Sequence[str]
    by: Sequence[str]
    task: str | None
    measures: Mapping[str, MeasureRange]


def write_supplement(
    path: Path,
    tables: Mapping[str, DataFrame],
    facts: Facts,
    study_yaml: str = "",
    progress: Callable[[float], None] = lambda fraction: None,
    preregistration: str = "",
) -> None:
    """Write an archive whose report is computed from `tables` and `facts`. `tables` is keyed by CSV file stem."""
    tables = tables if is_stored_study(facts) else _pseudonymize_tables(tables, facts.get("by", ()))
    report = analyze(**_build_analysis_input(tables, facts), progress=lambda fraction: progress(0.3 * fraction))
    with TemporaryDirectory(prefix="tellwhy-") as temporary_directory:
        directory = Path(temporary_directory)
        for name, table in tables.items():
            if len(table) or name == "answers":
                write_csv(table.assign(simulated=True) if report.simulated else table, directory / f"{name}.csv")
        warning = get_provenance_warning(report)
        texts = {
            "methods.txt": build_methods_paragraph(report) + "\n",
            "study.yaml": f"# {warning}\n{study_yaml}" if warning and study_yaml else study_yaml,
            "preregistration.md": preregistration,
            "facts.json": orjson.dumps(report.facts, option=orjson.OPT_INDENT_2).decode() if report.facts else "",
            "report.json": report.to_json(),
            "tables.tex": latex.render_document(report),
        }
        for name in filter(texts.get, texts):
            (directory / name).write_text(texts[name], "utf-8")
        names = charts.list_available_charts(report)
        for index, name in enumerate(names):
            progress(0.3 + 0.5 * index / len(names))
            (directory / "figures").mkdir(exist_ok=True)
            charts.write_chart(report, directory / "figures" / f"{name}.pdf", name)
        (directory / "README.txt").write_text(_render_readme(report, directory), "utf-8")
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            for file in sorted(directory.rglob("*.*")):
                archive.write(file, file.relative_to(directory))


def _pseudonymize_tables(tables: Mapping[str, DataFrame], by: Sequence[str]) -> dict[str, DataFrame]:
    """Remove what can identify people in external sheets: annotator names, exclusion reasons and unknown columns."""
    answer_columns = get_table_schema("answers", resolve_analysis(tables["answers"])).columns
    allowed_columns = {*answer_columns, "question", "statement", "value", *by}
    cleaned = {}
    for name, table in tables.items():
        table = table[
            [column for column in table if column in allowed_columns or column.startswith("data_")]
        ].convert_dtypes()
        excluded = (
            parse_exclusion_reasons(table["excluded"]).replace(r"(?s).+", "excluded", regex=True)
            if "excluded" in table
            else ""
        )
        cleaned[name] = table.assign(annotator=convert_to_text(table["annotator"]), excluded=excluded)
    # Order annotators by a hash of their published rows, so that no order reveals that of their names.
    hashes = pd.concat(
        pd.util.hash_pandas_object(table.set_index("annotator").astype(str), index=False) for table in cleaned.values()
    )
    names = hashes.groupby(level=0).sum().sort_values().index
    if all(PSEUDONYM_PATTERN.fullmatch(name) for name in names):
        return cleaned
    pseudonyms = {name: f"A{index:03}" for index, name in enumerate(names, 1)}
    return {
        name: _sort_by_annotator(table.assign(annotator=table["annotator"].map(pseudonyms)))
        for name, table in cleaned.items()
    }


def _sort_by_annotator(table: DataFrame) -> DataFrame:
    """Sort by annotator within each question. Questions keep their order, which the report uses."""
    table = table.assign(_question=pd.factorize(table["question"])[0] if "question" in table else 0)
    return table.sort_values(["_question", "annotator"]).drop(columns="_question")


def _build_analysis_input(tables: Mapping[str, DataFrame], facts: Facts) -> AnalysisInput:
    """Declare every guess, prediction and label of external answers as a class, since they are already validated."""
    analysis = resolve_analysis(tables["answers"])
    names = () if is_stored_study(facts) else (*analysis.response_columns, *analysis.item_class_columns)
    class_columns = tables["answers"].filter(names)
    classes = [name for column in class_columns for name in class_columns[column].unique() if name]
    arguments = AnalysisInput(answers=tables["answers"], facts=facts, classes=classes, by=facts.get("by", []))
    for name in SOURCE_TABLE_NAMES:
        if name in tables:
            arguments[name] = tables[name]
    return arguments


def _render_readme(report: Report, directory: Path) -> str:
    files = "\n".join(
        f"{name:<19}{description}" for name, description in FILE_DESCRIPTIONS.items() if (directory / name).exists()
    )
    instructions = "To compute the report again:\n\n    tellwhy analyze THIS-ARCHIVE.zip --out report.xlsx"
    return (
        "\n\n".join(
            filter(
                None, [get_report_title(report), get_provenance_warning(report), files, PRIVACY_NOTICE, instructions]
            )
        )
        + "\n"
    )


def read_supplement(path: Path) -> AnalysisInput:
    """Read the archive at `path` into arguments for `analyze`."""
    expected_names = {"facts.json", *(f"{name}.csv" for name in SOURCE_TABLE_NAMES)}
    with TemporaryDirectory(prefix="tellwhy-") as temporary_directory:
        directory = Path(temporary_directory)
        try:
            with ZipFile(path) as archive:
                for member in archive.infolist():
                    if (
                        name := Path(member.filename).name
                    ) in expected_names:  # A repacked archive may have a top-level directory.
                        check_file_size(name, member.file_size)
                        with archive.open(member) as source, (directory / name).open("wb") as file:
                            shutil.copyfileobj(source, file)
            facts = orjson.loads((directory / "facts.json").read_bytes()) if (directory / "facts.json").exists() else {}
        except (BadZipFile, RuntimeError, orjson.JSONDecodeError) as error:
            raise BadInput(
                f"{path.name} is not a supplement that can be read ({error}).", code="invalid_supplement"
            ) from None
        if not (directory / "answers.csv").exists() or not isinstance(facts, dict):
            raise BadInput(
                f"{path.name} is not a supplement with an answers.csv. Unpack it, and name the tables of answers.",
                code="invalid_supplement",
            )
        tables = {file.stem: read_table(file) for file in directory.glob("*.csv") if file.stem != "answers"}
        if (annotators := tables.get("annotators")) is not None:
            numeric_columns = {
                name: parse_float_column(annotators, name) for name in NUMERIC_ANNOTATOR_COLUMNS if name in annotators
            }
            tables["annotators"] = annotators.assign(**numeric_columns)
        return _build_analysis_input(tables | {"answers": read_answers(directory / "answers.csv")}, facts)
