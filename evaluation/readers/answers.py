"""Read answers tables: Tellwhy's exports, or external sheets with a column mapping and a table of predictions."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pandas import DataFrame

from annotation.task_types.registry import BUILT_IN_ANALYSES
from corpus.exceptions import BadInput, Location
from corpus.io.column_roles import DEFAULT_OPTIONS, ReadOptions
from evaluation.readers.column_mapping import (
    ColumnSource,
    convert_numeric_columns,
    read_column_mapping,
    read_sheet,
    require_sheet_columns,
)
from evaluation.readers.columns import NUMERIC_COLUMNS, REQUIRED_COLUMNS
from evaluation.readers.predictions import join_predictions


def read_answers(
    paths: Path | str | Iterable[Path | str],
    columns: Mapping[str, Any] | Path | str | None = None,
    predictions: Path | str | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> DataFrame:
    """Read `paths` into one table for `analyze`, indexed by (file, row) for the locations of validation errors.

    `columns` is a mapping or a YAML file. It maps each standard column to a header, a `ColumnSource`, or a list of
    these, of which a sheet uses the first that it has. `predictions` is a table or dataset that is joined by item.
    `options` applies to all files, and names the columns of `predictions` as `predictions.ROLE`.
    """
    files = [Path(path) for path in ([paths] if isinstance(paths, Path | str) else paths)]
    if not files:
        raise BadInput("`paths` must name at least one table of answers.", code="no_answer_files")
    mapping = read_column_mapping(columns)
    names = [path.name for path in files]
    if len(set(names)) < len(names):
        names = [str(path) for path in files]
    sheet_options = options.exclude_tables("predictions")
    tables = [_read_answer_file(path, mapping, sheet_options, len(files) > 1) for path in files]
    _check_required_columns(tables, has_predictions=predictions is not None)
    _check_annotator_directories(files, tables)
    answers = pd.concat(tables, keys=names, names=["file", "row"])
    answers = answers.fillna({name: "" for name in answers.columns if name not in NUMERIC_COLUMNS})
    return (
        answers
        if predictions is None
        else join_predictions(answers, Path(predictions), options.select_table("predictions"))
    )


def _read_answer_file(
    path: Path, mapping: dict[str, list[ColumnSource]], options: ReadOptions, has_multiple_files: bool
) -> DataFrame:
    sheet = read_sheet(path, mapping, options)
    if not sheet.attrs["headers"]:
        raise BadInput("the file is empty.", code="empty_file", location=Location(path.name))
    if "annotator" not in sheet and (mapping or has_multiple_files):
        sheet["annotator"] = path.stem  # One file per annotator.
    return convert_numeric_columns(sheet)


def _check_required_columns(sheets: list[DataFrame], has_predictions: bool) -> None:
    """No sheet may lack a task's column that another has. `analyze` checks the rest, once the task is known."""
    task_columns = {name for analysis in BUILT_IN_ANALYSES.values() for name in analysis.required_columns}
    task_columns -= {"label", "prediction"} if has_predictions else {"label"}
    shared_columns = sorted(name for name in task_columns if any(name in sheet for sheet in sheets))
    for sheet in sheets:
        require_sheet_columns(sheet, [*REQUIRED_COLUMNS, *shared_columns])


def _check_annotator_directories(files: list[Path], tables: list[DataFrame]) -> None:
    """Reject an annotator name derived from files in different directories: it could be one person or two."""
    first_paths: dict[str, Path] = {}
    for path, table in zip(files, tables, strict=True):
        for name in table["annotator"].unique() if table.attrs["named_by_file"] else ():
            if first_paths.setdefault(name, path).parent.resolve() != path.parent.resolve():
                raise BadInput(
                    f"{first_paths[name]} and {path} are in different folders, and both name their annotator {name!r}. "
                    "Say in the column mapping who is who: `annotator: {path: '[^/]+/[^/]+$'}` takes the folder into "
                    "the name, for two people, and `annotator: {path: '[^/]+$'}` leaves it out, for one.",
                    code="ambiguous_annotator",
                    annotator=name,
                )
