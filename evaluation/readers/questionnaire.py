"""Read a closing questionnaire from a separate table."""

from pathlib import Path

from pandas import DataFrame, Series

from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.io.column_roles import DEFAULT_OPTIONS, ReadOptions
from corpus.io.tables import read_table
from evaluation.readers.cells import fold_name, parse_exclusion_reasons


def read_questionnaire(path: Path, answers: DataFrame, options: ReadOptions = DEFAULT_OPTIONS) -> DataFrame:
    """Read `path`, spelling names as in `answers`. Annotators whose answers are all excluded are marked as excluded."""
    table = read_table(path, ["annotator", "condition", "question", "value"], options=options)
    is_incomplete = table[["annotator", "condition", "question"]].eq("").any(axis=1) & (table["value"] != "")
    if is_incomplete.any():
        message = "a value needs its annotator, condition and question."
        raise BadInput(
            *(
                ErrorDetail(message, "incomplete_response", Location(path.name, "row", row))
                for row in table.index[is_incomplete]
            )
        )
    for column, source in {"annotator": answers, "condition": answers, "question": table}.items():
        spellings = {fold_name(name): name for name in source[column].value_counts().index[::-1]}
        table[column] = (
            table[column]
            .map({name: spellings.get(fold_name(name), name) for name in table[column].unique()})
            .astype(object)
        )
    is_included = parse_exclusion_reasons(answers.get("excluded", Series("", answers.index))) == ""
    is_excluded = table["annotator"].isin(set(answers["annotator"]) - set(answers["annotator"][is_included]))
    return table.assign(excluded=table.get("excluded", Series("", table.index)).mask(is_excluded, "excluded"))
