"""Read the formats that have keyed records: JSON, JSON lines and Parquet."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from corpus.exceptions import BadInput, Location
from corpus.io.column_roles import Roles, assign_roles, normalize_column_name
from corpus.io.json_readers import NumberedRecords, parse_json

MAX_LEADING_INVALID_RECORDS = 100  # The search for the first valid record stops here.
PARQUET_BATCH_SIZE = 500
JSON_TYPES = (str, int, float, list, dict, type(None))


class RecordFile:
    """Single-use records whose keys are renamed to their roles. `header` has the keys of the first valid record."""

    has_header = True

    def __init__(
        self, location: Location, format: str, records: NumberedRecords, roles: Roles, columns: Mapping[str, str]
    ) -> None:
        self.name, self.unit, self.format = location.source, location.unit, format
        self.roles, self.stated_columns = roles, columns
        self.estimated_size = 0  # In `unit`s, or 0 if unknown.
        self.class_names_by_key: dict[str, list[str]] = {}  # For keys whose values are class indices.
        self.first_record: dict[str, Any] = {}
        head = []
        for number, record in islice(records, MAX_LEADING_INVALID_RECORDS):
            head.append((number, record))
            if isinstance(record, dict):
                self.first_record = record
                break
        self.header = [str(key) for key in self.first_record]
        self.header_location = Location(self.name)
        self._records = chain(head, records)
        self._names_by_key: dict[Any, str] = {}

    @cached_property
    def columns(self) -> list[str]:
        self._name_keys(list(self.first_record), self.roles, self.stated_columns if self.header else {})
        return list(self._names_by_key.values())

    def iter_records(self) -> NumberedRecords:
        names = self._names_by_key
        has_renamed_keys = self.columns != list(self.first_record)
        for number, record in self._records:
            if isinstance(record, dict):
                if not record.keys() <= names.keys():  # Later records may add keys, which fill the remaining roles.
                    self._name_respelled_keys(record)
                    filled_roles = {*names.values(), *self.stated_columns}
                    roles = {role: aliases for role, aliases in self.roles.items() if role not in filled_roles}
                    self._name_keys([key for key in record if key not in names], roles, {})
                    has_renamed_keys = any(key != name for key, name in names.items())
                if has_renamed_keys:
                    renamed = {names[key]: value for key, value in record.items()}
                    message = "two keys differ only in their case or spacing."
                    record = renamed if len(renamed) == len(record) else BadInput(message, code="duplicate_key")
            yield number, record

    def _name_respelled_keys(self, record: dict[Any, Any]) -> None:
        """Give a new key, such as `Label`, the role of the `label` of earlier records, unless `record` has both."""
        names = self._names_by_key
        vacant_roles = self.roles.keys() - {names.get(key) for key in record}
        roles_by_spelling = {
            normalize_column_name(str(key)): name for key, name in names.items() if name in vacant_roles
        }
        for key in record.keys() - names.keys():
            if role := roles_by_spelling.get(normalize_column_name(str(key))):
                names[key] = role

    def _name_keys(self, keys: list[Any], roles: Roles, columns: Mapping[str, str]) -> None:
        try:
            assigned = assign_roles([str(key) for key in keys], roles, columns)
        except BadInput as error:
            raise BadInput(*error.locate_errors(self.header_location)) from None
        for index, key in enumerate(keys):
            is_displaced = normalize_column_name(str(key)) in self.stated_columns
            self._names_by_key[key] = assigned.get(index, f"{key}_{index + 1}" if is_displaced else key)


def open_parquet(path: Path, roles: Roles, columns: Mapping[str, str]) -> RecordFile:
    from arro3.io import read_parquet  # noqa: PLC0415  # A large extension module.

    with _convert_parquet_errors(path):
        reader = read_parquet(str(path), batch_size=PARQUET_BATCH_SIZE)
        schema = reader.schema
    keys = [key for key in schema.names if not key.startswith("__index_level_")]  # Written by pandas.

    def iter_records() -> Iterator[dict[str, Any]]:
        with _convert_parquet_errors(path):
            for batch in reader:
                for values in zip(*(batch.column(key).to_pylist() for key in keys), strict=True):
                    values = tuple(value if isinstance(value, JSON_TYPES) else str(value) for value in values)
                    yield dict(zip(keys, values, strict=True))

    file = RecordFile(Location(path.name, "record"), "Parquet", enumerate(iter_records(), 1), roles, columns)
    with suppress(KeyError, TypeError, AttributeError, ValueError):  # Only Hugging Face writes this metadata.
        for key, feature in parse_json(schema.metadata_str["huggingface"])["info"]["features"].items():
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                file.class_names_by_key[key] = [str(name) for name in feature["names"]]
    return file


@contextmanager
def _convert_parquet_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except BaseException as error:  # arro3 raises plain Exceptions, and a Rust panic is a BaseException.
        message = f"this Parquet file is corrupt or has an unsupported column type ({str(error)[:200]})."
        raise BadInput(message, code="invalid_parquet", location=Location(path.name)) from None
