"""Read a dataset in any format as instances: open the source, normalize its records, build instances in batches."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from corpus.class_labels import ClassResolver, map_class_names
from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.instances import Instance, Meta
from corpus.io.json_readers import MAX_INSTANCES, build_instance_limit_error, require_object
from corpus.io.row_tables import MAX_ERRORS
from corpus.metadata import read_meta
from corpus.readers.instance_building import build_instances
from corpus.readers.record_fields import Record
from corpus.readers.record_normalization import NormalizedRecord, normalize_record
from corpus.readers.sources import RecordSource, open_file_source, open_memory_source
from corpus.readers.task_fields import TaskFieldReader
from corpus.tokenization.token_styles import infer_default_style

BATCH_CHARACTERS = 400_000  # Large enough to amortize NumPy's call overhead, and small enough for the CPU cache.
BATCH_INSTANCES = 2000
STYLE_SAMPLE_SIZE = 50


class DatasetReader:
    """A single-use, streaming reader. `meta.classes` and `score_sets` are complete once `iter_batches` is exhausted."""

    def __init__(self, source: RecordSource, meta: Meta) -> None:
        self.source = source
        self.meta = replace(meta, classes=meta.classes or map_class_names(source.class_names, meta))
        self._resolver = ClassResolver(self.meta, source.class_names, source.is_zero_based)
        self.meta = self.meta.without_read_settings()
        self.score_sets: list[str] = []  # The names of the attribution sets, the default first.
        self.has_scores = True
        self._stated_roles = {role for role, column in meta.columns.items() if column}
        self._record_number = 0  # The line, row or record number that was read last.
        self._errors: list[tuple[int, ErrorDetail]] = []  # With their record numbers, for sorting.

    @property
    def progress_fraction(self) -> float:
        """An estimate between 0 and 1, or 0 if the size of the source is unknown."""
        if not self.source.estimated_size:
            return 0
        return min(self._record_number / self.source.estimated_size, 1)

    def iter_batches(self) -> Iterator[list[Instance]]:
        """After the first error, the remaining records are only validated. `BadInput` then lists all errors."""
        for numbers, records in _group_into_batches(self._normalize_records()):
            instances = []
            for number, result in zip(numbers, build_instances(records, self.meta.language), strict=True):
                if isinstance(result, Instance):
                    instances.append(result)
                else:
                    self._add_errors(number, [result])
            if not self._errors:
                yield instances
        self._check_dataset()
        self.meta = replace(self.meta, classes=self._resolver.get_classes())

    def _normalize_records(self) -> Iterator[tuple[int, NormalizedRecord]]:
        """Yield the valid records with their numbers, and collect up to `MAX_ERRORS` errors."""
        first_numbers_by_id: dict[str, int] = {}
        try:
            head = list(islice(self.source.records, STYLE_SAMPLE_SIZE))
            head_records = [record for _, record in head if isinstance(record, dict)]
            default_style = infer_default_style(record.get("tokens") for record in head_records)
            task_fields = TaskFieldReader(head_records, self._stated_roles, self._resolver)
            for record_count, (number, record) in enumerate(chain(head, self.source.records), 1):
                self._record_number = number
                if record_count > MAX_INSTANCES:
                    raise build_instance_limit_error(self.source.name)
                try:
                    default_id = str(record_count)
                    normalized = normalize_record(
                        require_object(record), default_id, default_style, self._resolver, task_fields
                    )
                    if not first_numbers_by_id:
                        self.has_scores = bool(normalized.segments)
                        self.score_sets = list(normalized.segments_by_set or ())
                    elif self.score_sets or normalized.segments_by_set or self.has_scores != bool(normalized.segments):
                        normalized = self._order_score_sets(normalized)
                    first_number = first_numbers_by_id.setdefault(normalized.id, number)
                    if first_number != number:
                        raise self.source.build_duplicate_id_error(normalized.id, first_number)
                except BadInput as error:
                    self._add_errors(number, error.errors)
                else:
                    yield number, normalized
                if len(self._errors) >= MAX_ERRORS:
                    return
        except BadInput as error:  # The source itself cannot be read any further.
            self._add_errors(self._record_number + 1, error.errors)

    def _order_score_sets(self, record: NormalizedRecord) -> NormalizedRecord:
        """Every record must have the attribution sets of the first one, in any order."""
        if record.segments_by_set and record.segments_by_set.keys() == set(self.score_sets):
            return record._replace(segments_by_set={name: record.segments_by_set[name] for name in self.score_sets})
        expected = f"the sets {', '.join(self.score_sets)}" if self.score_sets else "one list"
        raise BadInput(
            f"`scores` must be as in the first instance, which has {expected if self.has_scores else 'none'}.",
            code="inconsistent_score_sets",
        )

    def _add_errors(self, number: int, errors: list[ErrorDetail]) -> None:
        self._errors += [(number, error.add_location(self.source.get_location(number))) for error in errors]

    def _check_dataset(self) -> None:
        if self._errors:
            raise BadInput(*(error for _, error in sorted(self._errors, key=lambda entry: entry[0])))
        if not self._resolver.confusion_counts:
            raise BadInput("there are no instances.", code="no_instances", location=Location(self.source.name))
        self._resolver.check_consistency(self.source.name)


def _group_into_batches(
    numbered_records: Iterable[tuple[int, NormalizedRecord]],
) -> Iterator[tuple[list[int], list[NormalizedRecord]]]:
    numbers, records, character_count = [], [], 0
    for number, record in numbered_records:
        numbers.append(number)
        records.append(record)
        character_count += len(record.segments[0].joined_tokens if record.segments else record.text)
        if character_count > BATCH_CHARACTERS or len(records) == BATCH_INSTANCES:
            yield numbers, records
            numbers, records, character_count = [], [], 0
    if records:
        yield numbers, records


def open_dataset(path: Path | str, meta: Meta | None = None) -> DatasetReader:
    """`meta` overrides the dataset's meta file."""
    path = Path(path)
    meta = meta or read_meta(path)
    return DatasetReader(open_file_source(path, meta), meta)


def open_records(records: Iterable[Record], meta: Meta | None = None, name: str = "The data") -> DatasetReader:
    """`name` identifies the records in error locations."""
    meta = meta or Meta()
    return DatasetReader(open_memory_source(records, meta, name), meta)


def read_instances(source: Path | str | Iterable[Record], meta: Meta | None = None) -> tuple[list[Instance], Meta]:
    """Read all instances of a file, or of records in the dataset format."""
    reader = open_dataset(source, meta) if isinstance(source, Path | str) else open_records(source, meta)
    instances = [instance for batch in reader.iter_batches() for instance in batch]
    return instances, reader.meta


def make_instance(record: Record) -> Instance:
    """Convert one record in the dataset format. For many records, `read_instances` is much faster."""
    (instance,), _ = read_instances([record])
    return instance
