"""Read one sheet of answers, mapping its headers to the standard columns."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pandas import DataFrame, Series
from pydantic import BaseModel, BeforeValidator, ConfigDict, RootModel, model_validator

from corpus.class_labels import get_class_key
from corpus.exceptions import BadInput, Location
from corpus.io.column_roles import (
    ReadOptions,
    Roles,
    build_column_error,
    build_roles,
    is_column_number,
    normalize_column_name,
)
from corpus.io.tables import read_table
from corpus.io.validation import validate_model
from corpus.io.values import check_id_not_rounded, strip_decimal_suffix
from corpus.io.yaml_files import read_yaml
from evaluation.readers.cells import convert_to_numbers, fold_name, map_distinct
from evaluation.readers.columns import CLASS_COLUMNS, KNOWN_COLUMNS, NUMERIC_COLUMNS
from evaluation.readers.summary_rows import drop_summary_rows

ANSWER_ROLES = build_roles(*KNOWN_COLUMNS)
# A reusable column keeps its meaning when another is mapped to it: `text` can also be the item id. It loses
# its meaning when a content column is mapped to it: an "Annotator" column of guesses names no annotator.
_REUSABLE_COLUMNS = {"annotator", "item", "condition", "text", "explanation"}
_CONTENT_COLUMNS = {*CLASS_COLUMNS, "text", "explanation"}


class ColumnSource(BaseModel):
    """Specifies where a sheet has the values of one standard column."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    column: str | None = None  # A header, a prefix of one, or a number from 1.
    file: re.Pattern[str] | None = None  # Searched for in the file's name. Its first group, if any, is the value.
    path: re.Pattern[str] | None = None  # Like `file`, but searched for in the absolute POSIX path without the suffix.
    value: str | None = None  # A constant.
    values: dict[str, str] = {}  # Replacements, with "" for a blank.
    otherwise: str | None = None  # Replaces every value that `values` does not list.

    @model_validator(mode="before")
    @classmethod
    def _expand_header_shorthand(cls, data: Any) -> Any:
        return {"column": data} if isinstance(data, str | int) else data

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if [self.column, self.file, self.path, self.value].count(None) != 3:
            raise ValueError("give one of `column`, `file`, `path` and `value`")
        return self

    @property
    def pattern(self) -> re.Pattern[str] | None:
        return self.file or self.path

    def find_header(self, table: DataFrame) -> str | None:
        if not (prefix := normalize_column_name(self.column or "")) or prefix in table:
            return prefix or None
        if is_column_number(prefix):
            return dict(enumerate(table.attrs["headers"], 1)).get(int(prefix))
        matches = [name for name in table.columns if name.startswith(prefix)]
        if len(matches) > 1:
            raise BadInput(
                f"{len(matches)} headers begin with {self.column!r}. Give a longer prefix.",
                code="ambiguous_header",
                location=Location(table.attrs["name"]),
                prefix=self.column,
            )
        return matches[0] if matches else None

    def extract_values(self, table: DataFrame, path: Path, role: str) -> Series | None:
        get_key = get_class_key if role in CLASS_COLUMNS else fold_name
        name = path.stem if self.file else (path.parent.resolve() / path.stem).as_posix()
        if header := self.find_header(table):
            cells = table[header]
        elif self.pattern and (match := self.pattern.search(name)):
            cells = Series(match[min(self.pattern.groups, 1)], table.index)
        elif self.value is not None:
            cells = Series(self.value, table.index)
        else:
            return None
        values = {get_key(old): new for old, new in self.values.items()}
        return map_distinct(
            cells, lambda cell: values.get(get_key(cell), cell if self.otherwise is None else self.otherwise)
        )


ColumnSources = Annotated[list[ColumnSource], BeforeValidator(lambda data: data if isinstance(data, list) else [data])]
ColumnMapping = RootModel[dict[str, ColumnSources]]


def read_column_mapping(columns: Mapping[str, Any] | Path | str | None) -> dict[str, list[ColumnSource]]:
    if isinstance(columns, Path | str):
        mapping = validate_model(ColumnMapping, read_yaml(columns), Path(columns).name).root
    else:
        mapping = validate_model(ColumnMapping, dict(columns or {}), "The column mapping").root
    return {normalize_column_name(name): sources for name, sources in mapping.items()}


def read_sheet(
    path: Path, mapping: Mapping[str, list[ColumnSource]], options: ReadOptions, roles: Roles = ANSWER_ROLES
) -> DataFrame:
    """Read `path` and apply `mapping`. `attrs["named_by_file"]` is True if the annotator derives from the file name."""
    mapping = {name: alternatives for name, alternatives in mapping.items() if name not in options.columns}
    sources = [source for alternatives in mapping.values() for source in alternatives]
    table = drop_summary_rows(read_table(path, (), _extend_roles(roles, mapping, options), options))
    selected_sources = {
        name: source
        for name, alternatives in mapping.items()
        for source in reversed(alternatives)  # The first matching source wins.
        if source.extract_values(table, path, name) is not None
    }
    sheet = _drop_mapped_columns(table, sources, selected_sources)
    for name, alternatives in mapping.items():
        if name in selected_sources:
            sheet[name] = selected_sources[name].extract_values(table, path, name)
        elif name not in sheet:
            searched = " or ".join(
                repr(source.pattern.pattern if source.pattern else source.column) for source in alternatives
            )
            problem = f"there is no {searched} for {name}."
            headers = list(table.attrs["headers"].values())
            raise BadInput(build_column_error(problem, "unmatched_column_source", name, headers, Location(path.name)))
    for name in {"annotator", "item"}.intersection(sheet):
        _check_ids(sheet[name], path)
        sheet[name] = map_distinct(sheet[name], strip_decimal_suffix)  # "7.0" and "7" must match across files.
    sheet.attrs["named_by_file"] = (
        bool(selected_sources["annotator"].file) if "annotator" in selected_sources else "annotator" not in sheet
    )
    return sheet


def _extend_roles(roles: Roles, mapping: Mapping[str, list[ColumnSource]], options: ReadOptions) -> Roles:
    """Make each header in `mapping` a role, so that it helps to find the header row and is no other role's alias."""
    headers = [source.column for alternatives in mapping.values() for source in alternatives if source.column]
    names = [normalize_column_name(header) for header in headers if not is_column_number(header)]
    stated_roles = [role for role in options.columns if role.startswith(("data_", "question_"))]
    return dict.fromkeys([*names, *stated_roles], ()) | dict(roles) | dict.fromkeys(mapping, ())


def _check_ids(ids: Series, path: Path) -> None:
    for row_number, value in ids.drop_duplicates().items():
        try:
            check_id_not_rounded(value)
        except BadInput as error:
            raise BadInput(*error.locate_errors(Location(path.name, "row", row_number))) from None


def _drop_mapped_columns(
    table: DataFrame, sources: list[ColumnSource], selected_sources: dict[str, ColumnSource]
) -> DataFrame:
    """Drop the columns that the mapping repurposes: a "Label" column of guesses is not the true label."""
    mapped_headers = {
        header for source in sources if (header := source.find_header(table)) and header not in KNOWN_COLUMNS
    }
    for name, source in selected_sources.items():
        if (header := source.find_header(table)) and (header not in _REUSABLE_COLUMNS or name in _CONTENT_COLUMNS):
            mapped_headers.add(header)
    sheet = table.drop(columns=list(mapped_headers))
    for name in mapped_headers & set(ANSWER_ROLES) - set(selected_sources):
        # If "Label" is repurposed, an alias such as "Gold" replaces it.
        aliases = [alias for alias in ANSWER_ROLES[name] if alias in sheet]
        if len(aliases) == 1:
            sheet = sheet.rename(columns={aliases[0]: name})
    return sheet


def convert_numeric_columns(table: DataFrame) -> DataFrame:
    return table.assign(**{name: convert_to_numbers(table, name) for name in NUMERIC_COLUMNS if name in table})


def require_sheet_columns(sheet: DataFrame, required: Iterable[str], option_prefix: str = "") -> None:
    """`option_prefix` precedes the roles of this table in `--column`."""
    if missing := [name for name in required if name not in sheet]:
        problem = f"there is no column {', '.join(missing)}."
        if missing == ["prediction"] and not option_prefix:
            problem += " `--predictions` joins them from another file."
        headers, location = list(sheet.attrs["headers"].values()), Location(sheet.attrs["name"])
        error = build_column_error(problem, "missing_columns", option_prefix + missing[0], headers, location)
        raise BadInput(replace(error, params={"columns": missing}))
