"""Stage 1 of reading a dataset: detect the layout, and stream records with canonical keys."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from corpus.exceptions import BadInput, Location
from corpus.instances import Meta
from corpus.io.column_roles import build_column_error, normalize_column_name
from corpus.io.json_readers import NumberedRecords
from corpus.io.record_files import RecordFile
from corpus.io.row_tables import Table
from corpus.io.tables import DataFile, open_data_file, require_columns
from corpus.metadata import get_read_options
from corpus.readers import table_records, thermostat
from corpus.readers.record_fields import RECORD_ROLES, REQUIRED_KEYS, Record, to_builtin_types

TABLE_ROLES = {**RECORD_ROLES, "position": ()}


@dataclass(frozen=True)
class RecordSource:
    name: str
    format: str  # For display.
    unit: str  # What the numbers of `records` count: line, row or record.
    records: NumberedRecords
    estimated_size: int = 0  # In `unit`s, or 0 if unknown.
    columns: dict[str, str] = field(default_factory=dict)  # The canonical key of each of the file's keys.
    first_record: Record = field(default_factory=dict)  # With the file's keys.
    class_names: list[str] = field(default_factory=list)  # In index order, if the file lists them.
    has_row_per_token: bool = False

    @property
    def is_zero_based(self) -> bool:
        """Whether the file's class numbers are known to be indices from 0."""
        return bool(self.class_names) or self.format == "Thermostat"

    def get_location(self, number: int) -> Location:
        return Location(self.name, self.unit, number)

    def build_duplicate_id_error(self, record_id: str, first_number: int) -> BadInput:
        message = f"the id {record_id!r} is also in {self.unit} {first_number}."
        if self.has_row_per_token:
            message += " Sort the rows by id."
        return BadInput(message, code="duplicate_id", id=record_id, first_number=first_number)


def open_file_source(path: Path, meta: Meta) -> RecordSource:
    return build_dataset_source(open_dataset_file(path, meta), meta, path.parent)


def open_dataset_file(path: Path, meta: Meta) -> DataFile:
    roles = TABLE_ROLES if "position" in meta.columns else RECORD_ROLES
    return _restrict_thermostat_ids(open_data_file(path, roles, get_read_options(meta)))


def _restrict_thermostat_ids(file: DataFile) -> DataFile:
    if "input_ids" in file.header and "batch" in file.header:  # Thermostat's `instance` is an index within a batch.
        file.roles = {**file.roles, "id": ["idx"]}
    return file


def open_memory_source(records: Iterable[Record], meta: Meta, name: str) -> RecordSource:
    numbered_records = enumerate(map(to_builtin_types, records), 1)
    file = RecordFile(
        Location(name, "record"), "Python", numbered_records, RECORD_ROLES, get_read_options(meta).columns
    )
    return _decode_token_ids(build_source(_restrict_thermostat_ids(file)), meta, Path())


def has_attributions(file: DataFile) -> bool:
    """Whether the file is a dataset with scores. A JSON file without a valid record counts as one."""
    is_present = [_has_role(file, role) for role in REQUIRED_KEYS]
    # One such name alone is no evidence: plain texts often have a column `score` or `words`.
    return not file.header or "input_ids" in file.header or len(list(filter(None, is_present))) > 1


def is_dataset_file(file: DataFile) -> bool:
    """Whether the file has a model's output, with or without scores, rather than plain texts."""
    return has_attributions(file) or _has_role(file, "prediction")


def _has_role(file: DataFile, role: str) -> bool:
    names = set(map(normalize_column_name, file.header))
    return bool(file.stated_columns.get(role, names & {role, *RECORD_ROLES[role]}))


def build_dataset_source(file: DataFile, meta: Meta, directory: Path) -> RecordSource:
    if not is_dataset_file(file):
        problem = "there is no `prediction`. Plain texts need a model to explain them first, as with `tellwhy explain`."
        raise BadInput(build_column_error(problem, "plain_texts", "prediction", file.header, Location(file.name)))
    if not has_attributions(file):
        require_columns(file, ["text", "prediction"])
        return replace(build_source(file), format=f"{file.format}, without scores")
    if not isinstance(file, Table):
        if file.header and "input_ids" not in file.header:
            require_columns(file, REQUIRED_KEYS)
        return _decode_token_ids(build_source(file), meta, directory)
    require_columns(file, REQUIRED_KEYS)
    source = build_source(file)
    if not table_records.has_row_per_token(file):
        records = table_records.iter_instance_rows(file)
        return replace(source, format=f"{file.format}, a row for each instance", records=records)
    table_records.check_id_column(file)
    records = table_records.iter_token_rows(file)
    return replace(source, format=f"{file.format}, a row for each token", records=records, has_row_per_token=True)


def build_source(file: DataFile) -> RecordSource:
    headers = file.header if file.has_header else [f"Column {index + 1}" for index in range(len(file.header))]
    columns = dict(zip(headers, file.columns, strict=True))
    source = RecordSource(file.name, file.format, file.unit, file.iter_records(), file.estimated_size, columns)
    if isinstance(file, Table):
        return source
    names_by_role = {columns.get(key): names for key, names in file.class_names_by_key.items()}
    class_names = names_by_role.get("label") or names_by_role.get("prediction", [])
    return replace(source, first_record=file.first_record, class_names=class_names)


def _decode_token_ids(source: RecordSource, meta: Meta, directory: Path) -> RecordSource:
    """Convert a source in Thermostat's format, and return any other unchanged."""
    if "input_ids" not in source.first_record or "tokens" in source.columns.values():
        return source
    if meta.tokenizer:
        vocabulary = thermostat.load_vocabulary(meta.tokenizer, directory)
    elif model_name := thermostat.get_config_value(source.first_record, "model", "name"):
        # Only the meta file may name a local path: an untrusted dataset must not choose which files are read.
        vocabulary = thermostat.load_vocabulary(str(model_name), None)
    else:
        raise BadInput(
            "the records have token ids but no tokens. Set `tokenizer` in the meta file.",
            code="missing_tokenizer",
            location=Location(source.name),
        )
    return replace(
        source,
        format="Thermostat",
        records=thermostat.convert_records(source.records, vocabulary, has_outputs=bool(meta.outputs)),
        class_names=thermostat.get_label_names(source.first_record),
    )
