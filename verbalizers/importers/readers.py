"""Read external explanations, and pair them with their instances."""

import os
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.instances import Instance, Meta
from corpus.io.column_roles import DEFAULT_OPTIONS, ReadOptions, build_roles
from corpus.io.json_readers import require_object
from corpus.io.record_files import RecordFile
from corpus.io.tables import DataFile, open_data_file, require_columns
from corpus.io.values import check_id_not_rounded, strip_decimal_suffix
from corpus.readers.dataset_reader import open_dataset, read_instances

COLUMNS = ("item", "condition", "explanation")
TABLE_ROLES = build_roles(*COLUMNS)
RECORD_ROLES = build_roles(*COLUMNS, explanation=["text"])  # `verbalize` writes `id`, `method` and `text`.
MAX_EXPLANATION_LENGTH = 20_000  # Characters.

RecordSource = Path | str | Iterable[Mapping[str, Any]]


class ExplanationRow(NamedTuple):
    item: str
    condition: str
    text: str
    location: Location


def read_explanations(source: RecordSource, options: ReadOptions = DEFAULT_OPTIONS) -> list[ExplanationRow]:
    """Read a table, a DataFrame or records with `item`, `condition` and `explanation`, or the output of `verbalize`."""
    file = _open_source(source, options)
    defaults = {}
    if options.columns.get("explanation") and "explanation" in file.columns and "condition" not in file.columns:
        # A table with a column for each method is read one column at a time.
        defaults["condition"] = file.header[file.columns.index("explanation")] if file.has_header else ""
    if file.header:
        require_columns(file, [column for column in COLUMNS if not defaults.get(column)])
    rows = []
    errors = []
    condition_spellings: dict[str, str] = {}  # Condition names are case-insensitive, and the first spelling wins.
    for row_number, record in file.iter_records():
        location = Location(file.name, "row", row_number)
        try:
            item, condition, text = (
                _normalize_cell(require_object(record).get(key, defaults.get(key))) for key in COLUMNS
            )
            check_id_not_rounded(item)
        except BadInput as error:
            errors += error.locate_errors(location)
            continue
        item = strip_decimal_suffix(item)
        condition = condition_spellings.setdefault(condition.casefold(), condition)
        if len(text) > MAX_EXPLANATION_LENGTH:
            message = f"the explanation is longer than the limit of {MAX_EXPLANATION_LENGTH:,} characters."
            errors.append(ErrorDetail(message, "explanation_too_long", location, {"limit": MAX_EXPLANATION_LENGTH}))
        elif item and condition:
            if not record.get("error"):  # `verbalize` also writes the explanations that failed.
                rows.append(ExplanationRow(item, condition, text, location))
        elif item or text or (condition and not defaults):
            column = "condition" if item else "item"
            errors.append(ErrorDetail(f"the {column} is blank.", "blank_value", location, {"column": column}))
    if errors:
        raise BadInput(*errors)
    if not rows:
        raise BadInput("there are no explanations.", code="no_explanations", location=Location(file.name))
    return rows


def _open_source(source: RecordSource, options: ReadOptions) -> DataFile:
    if not isinstance(source, str | os.PathLike):
        records = source.to_dict("records") if hasattr(source, "to_dict") else source
        numbered_records = enumerate((dict(entry) if isinstance(entry, Mapping) else entry for entry in records), 1)
        return RecordFile(
            Location("The explanations", "row"), "Python", numbered_records, RECORD_ROLES, options.columns
        )
    file = open_data_file(Path(source), TABLE_ROLES, options)
    if isinstance(file, RecordFile) and {"id", "method"} <= set(file.header):
        file.roles = RECORD_ROLES  # In any other file, `text` is more likely the item's text.
    return file


def _normalize_cell(value: Any) -> str:
    if value is None or value != value:  # NaN is the only value that differs from itself.
        return ""
    return str(value).replace("\r\n", "\n").replace("\0", "").strip()


def check_items_exist(rows: list[ExplanationRow], known_items: Container[str], dataset_name: str) -> None:
    errors = [
        ErrorDetail(f"{dataset_name} has no item {row.item!r}.", "unknown_item", row.location, {"item": row.item})
        for row in rows
        if row.item not in known_items
    ]
    if errors:
        raise BadInput(*errors)


def read_explained_instances(
    dataset: RecordSource, explanations: RecordSource, meta: Meta | None = None, options: ReadOptions = DEFAULT_OPTIONS
) -> tuple[list[tuple[ExplanationRow, Instance]], Meta]:
    """Each explanation with its instance, in the order of `explanations`, and the dataset's metadata.

    `meta` says how to read `dataset`, and `options` how to read `explanations`.
    """
    rows = read_explanations(explanations, options)
    if isinstance(dataset, str | os.PathLike):
        dataset_name = Path(dataset).name
        reader = open_dataset(Path(dataset), meta)
        explained_items = {row.item for row in rows}
        instances = [
            instance for batch in reader.iter_batches() for instance in batch if instance.id in explained_items
        ]
        meta = reader.meta
    else:
        dataset_name = "the dataset"
        instances, meta = read_instances(map(dict, dataset), meta)
    instances_by_id = {instance.id: instance for instance in instances}
    check_items_exist(rows, instances_by_id, dataset_name)
    return [(row, instances_by_id[row.item]) for row in rows], meta
