"""Show how a dataset file is interpreted before it is loaded: its columns, its class values and its first records."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from corpus.class_labels import MAX_CLASSES, ClassResolver, map_class_names, parse_class_number
from corpus.exceptions import BadInput
from corpus.instances import Instance, Meta
from corpus.io.json_readers import NumberedRecords
from corpus.io.row_tables import Table
from corpus.io.tables import DataFile
from corpus.io.text_files import TextFile, iter_lines
from corpus.metadata import read_meta
from corpus.readers import plain_texts
from corpus.readers.dataset_reader import DatasetReader
from corpus.readers.record_fields import Record, get_name_field
from corpus.readers.sources import RecordSource, build_dataset_source, is_dataset_file, open_dataset_file

VALIDATED_RECORD_COUNT = 200
COUNTED_RECORD_COUNT = 50_000
EXAMPLE_COUNT = 3
MAX_EXAMPLE_LENGTH = 200


@dataclass
class ColumnPreview:
    header: str  # "" if the table has no header row.
    examples: list[str]
    role: str = ""


@dataclass
class ClassValue:
    """One raw value of `prediction` or `label`."""

    value: str
    example: str
    count: int = 0  # Of the records that have it.
    name: str | None = None  # Its class: "" if it means no label, None if it fits no class.


@dataclass
class DatasetPreview:
    """As much as can be read. If `error` is set, the fields that depend on the failed step are empty."""

    stated_meta: Meta
    meta: Meta  # With the classes of the validated records.
    format: str = ""
    has_header: bool | None = None  # None unless the file is a table.
    columns: dict[str, str] = field(default_factory=dict)  # The canonical key of each of the file's keys.
    file_columns: list[ColumnPreview] = field(default_factory=list)
    class_values: list[ClassValue] = field(default_factory=list)
    record_count: int = 0  # Those that `class_values` counts, up to `COUNTED_RECORD_COUNT`.
    instances: list[Instance] = field(default_factory=list)
    texts: list[Record] = field(default_factory=list)  # Filled instead of `instances` if the file has plain texts.
    error: BadInput | None = None


def preview_dataset(path: Path | str, meta: Meta | None = None, count: int = 5) -> DatasetPreview:
    """Like `inspect_dataset`, but raises its error."""
    preview = inspect_dataset(Path(path), meta, count)
    if preview.error:
        raise preview.error
    return preview


def inspect_dataset(path: Path, meta: Meta | None = None, count: int = 5) -> DatasetPreview:
    """Return the first `count` instances or texts. The first records, and one of each class value, are validated."""
    meta = meta or read_meta(path)
    preview = DatasetPreview(meta, meta)
    try:
        _fill_preview(preview, path, count)
    except BadInput as error:
        preview.error = error
    return preview


def preview_encodings(path: Path, encodings: Iterable[str]) -> dict[str, str]:
    """Return the file's first non-ASCII line in each of `encodings` that can decode it."""
    samples = {}
    with suppress(BadInput):
        file = TextFile(path, "latin-1")  # Maps each byte to one character.
        with file.open() as stream:
            lines = iter_lines(stream, path.name) if file.encoding == "latin-1" else ()
            line = next((line for line in lines if not line.isascii()), "")
        start = max(next((index for index, character in enumerate(line) if not character.isascii()), 0) - 20, 0)
        for encoding in encodings if line else ():
            with suppress(UnicodeError):
                samples[encoding] = line[start:].encode("latin-1").decode(encoding)[:60].strip()
    return samples


def _fill_preview(preview: DatasetPreview, path: Path, count: int) -> None:
    meta = preview.meta
    file = open_dataset_file(path, meta)
    is_dataset = is_dataset_file(file)
    if not is_dataset:
        file = plain_texts.open_text_file(path, meta)
    if is_dataset or not plain_texts.has_text_per_line(file, path, meta):
        preview.has_header = file.has_header if isinstance(file, Table) else None
        preview.file_columns = _describe_columns(file)
        for column, name in zip(preview.file_columns, file.columns, strict=True):
            column.role = name if name in file.roles else ""
    source = (
        build_dataset_source(file, meta, path.parent) if is_dataset else plain_texts.build_text_source(file, path, meta)
    )
    preview.format, preview.columns = source.format, source.columns
    keys = ("prediction", "label") if is_dataset else ("label",)
    sample = _count_class_values(preview, source.records, keys, max(count, VALIDATED_RECORD_COUNT))
    _name_class_values(preview.class_values, source, meta)
    source = replace(source, records=iter(sample))
    if is_dataset:
        reader = DatasetReader(source, meta)
        preview.instances = [instance for batch in reader.iter_batches() for instance in batch][:count]
        preview.meta = reader.meta
    else:
        preview.format += ", plain texts"
        texts = plain_texts.validate_texts(source)
        preview.meta = plain_texts.map_text_labels(texts, source, meta)
        names = {entry.value: entry.name or None for entry in preview.class_values}
        preview.texts = [text | {"label": names.get(text["label"], text["label"])} for text in texts[:count]]


def _describe_columns(file: DataFile) -> list[ColumnPreview]:
    columns = []
    for index, header in enumerate(file.header):
        cells = file.sample_column(index) if isinstance(file, Table) else [list(file.first_record.values())[index]]
        examples = [str(cell)[:MAX_EXAMPLE_LENGTH] for cell in cells[:EXAMPLE_COUNT]]
        columns.append(ColumnPreview(header if file.has_header else "", examples))
    return columns


def _count_class_values(
    preview: DatasetPreview, records: NumberedRecords, keys: tuple[str, ...], head_size: int
) -> list[tuple[int, Any]]:
    """Fill `preview.class_values`. Return the first `head_size` records, and the first record with each value."""
    class_values: dict[str, ClassValue] = {}
    sample = []
    for number, record in islice(records, COUNTED_RECORD_COUNT):
        preview.record_count += 1
        values = _get_class_values(record, keys)
        new_values = values - class_values.keys()
        if new_values or preview.record_count <= head_size:
            sample.append((number, record))
        class_values |= {value: ClassValue(value, _get_example_text(record)) for value in new_values}
        for value in values:
            class_values[value].count += 1
        if len(class_values) > MAX_CLASSES:
            break
    preview.class_values = sorted(class_values.values(), key=lambda entry: _get_sort_key(entry.value))
    return sample


def _get_class_values(record: Any, keys: tuple[str, ...]) -> set[str]:
    try:
        return {value for key in keys if isinstance(record, dict) and (value := get_name_field(record, key))}
    except BadInput:
        return set()  # Validation reports it.


def _get_example_text(record: Record) -> str:
    text = record.get("text") or record.get("tokens") or ""
    return (" ".join(map(str, text[:MAX_EXAMPLE_LENGTH])) if isinstance(text, list) else str(text))[:MAX_EXAMPLE_LENGTH]


def _get_sort_key(value: str) -> tuple[bool, int, str]:
    number = parse_class_number(value)
    return number is None, number or 0, value.casefold()


def _name_class_values(class_values: list[ClassValue], source: RecordSource, meta: Meta) -> None:
    meta = replace(meta, classes=meta.classes or map_class_names(source.class_names, meta))
    resolver = ClassResolver(meta, source.class_names, source.is_zero_based)
    for entry in sorted(class_values, key=lambda entry: (entry.value == "-1", -entry.count)):
        with suppress(BadInput):
            entry.name = resolver.resolve_label(entry.value) or ""
    try:
        resolver.check_raw_values(source.name)
    except BadInput as error:  # An assumed name must not pass for a certain one.
        for entry in class_values:
            if parse_class_number(entry.value) in error.errors[0].params.get("numbers", ()):
                entry.name = None
