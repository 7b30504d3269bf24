"""Read plain texts, with optional labels, that have no attributions yet."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corpus.class_labels import ClassResolver, get_class_key, map_class_names, normalize_class_name
from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.instances import Meta
from corpus.io.column_roles import build_roles
from corpus.io.json_readers import MAX_INSTANCES, NumberedRecords, build_instance_limit_error, require_object
from corpus.io.row_tables import MAX_ERRORS, Table
from corpus.io.table_readers import WORKBOOK_FORMAT
from corpus.io.tables import DataFile, open_data_file, require_columns
from corpus.io.text_files import TextFile, iter_lines
from corpus.io.values import sanitize_for_storage
from corpus.metadata import get_read_options, read_meta
from corpus.readers.record_fields import Record, get_name_field, get_original_text
from corpus.readers.sources import RecordSource, build_source
from corpus.readers.table_records import PANDAS_INDEX_COLUMN

# Beside a model's output or an annotator's guess, these further aliases would be ambiguous.
TEXT_ROLES = build_roles(
    *("id", "text", "text_pair", "label"),
    text=["content", "document", "comment", "tweet", "input_text"],
    label=["class", "category", "sentiment", "target"],
)
# These would be mistaken for the output of the model that explains the texts.
MODEL_OUTPUT_KEYS = {"tokens", "scores", "prediction", "attributed_class", "target"}
EXCLUDED_EXTRA_KEYS = {"id", "text", "label", PANDAS_INDEX_COLUMN, *MODEL_OUTPUT_KEYS}


def read_texts(path: Path | str, meta: Meta | None = None, require_labels: bool = False) -> tuple[list[Record], Meta]:
    """Return records with `id` (by default the 1-based position), `text`, `label` (or None) and any extra columns.

    `meta` overrides the meta file. The returned `Meta` has the classes, if the file or `class_map` names them.
    """
    path = Path(path)
    meta = meta or read_meta(path)
    file = open_text_file(path, meta)
    source = build_text_source(file, path, meta)
    texts = validate_texts(source)
    if require_labels and not any(text["label"] for text in texts):
        if source.columns:
            require_columns(file, ["label"])
        message = "no text has a label, which an SVM needs. Add a column `label`, or name a Hugging Face model."
        raise BadInput(message, code="no_labels", location=Location(path.name))
    return texts, map_text_labels(texts, source, meta)


def open_text_file(path: Path, meta: Meta) -> DataFile:
    """Two columns without a header are a text and its label, which is the shorter one."""
    file = open_data_file(path, TEXT_ROLES, get_read_options(meta))
    if isinstance(file, Table) and not file.has_header and len(file.header) == 2 and not meta.columns:
        label_index = min((0, 1), key=lambda index: sum(map(len, file.sample_column(index))))
        file.stated_columns = {"label": str(label_index + 1), "text": str(2 - label_index)}
    return file


def has_text_per_line(file: DataFile, path: Path, meta: Meta) -> bool:
    """A .txt file is a table only if it has tabs, or starts with a header that fits its rows."""
    if not isinstance(file, Table) or ".txt" not in path.suffixes or meta.columns or file.format == WORKBOOK_FORMAT:
        return False
    role_count = file.count_roles(file.header)
    fits_rows = len(file.header) == 1 or file.sheet.regularity == 1
    has_header = role_count > 1 or (role_count == 1 and fits_rows and file.header_row == file.sheet.head[0][0])
    return not has_header and not (file.format == "TSV" and file.sheet.regularity >= 0.5)


def build_text_source(file: DataFile, path: Path, meta: Meta) -> RecordSource:
    if has_text_per_line(file, path, meta):
        return RecordSource(path.name, "A text on each line", "line", iter_text_lines(TextFile(path, meta.encoding)))
    if file.header:
        require_columns(file, ["text"])
    return build_source(file)


def iter_text_lines(file: TextFile) -> NumberedRecords:
    with file.open() as stream:
        for line_number, line in enumerate(iter_lines(stream, file.path.name), 1):
            if line.strip():
                yield line_number, {"text": line}


def map_text_labels(texts: list[Record], source: RecordSource, meta: Meta) -> Meta:
    """Apply `meta.class_map` and the file's own class names in place, and reject ambiguous numbers and blanks."""
    meta = replace(meta, classes=meta.classes or map_class_names(source.class_names, meta))
    resolver = ClassResolver(meta, source.class_names, source.is_zero_based)
    names = resolve_label_names(texts, resolver, source.name)
    # Unmapped class indices stay, because a model may define their order.
    if meta.class_map or source.class_names:
        for text in texts:
            text["label"] = names[text["label"]]
    if meta.class_map and all(label in meta.class_map for label, name in names.items() if name):
        meta = replace(meta, classes=resolver.get_classes())
    return meta.without_read_settings()


def resolve_label_names(
    texts: Sequence[Record], resolver: ClassResolver, file_name: str
) -> dict[str | None, str | None]:
    """Return the class name of each distinct label, or None for a missing label."""
    first_ids: dict[str | None, str] = {}  # By label.
    for text in texts:
        first_ids.setdefault(text["label"], text["id"])
    names = {}
    # "-1" is resolved last, because the other labels decide whether it is a class or a missing label.
    for label in sorted(first_ids, key=lambda label: label == "-1"):
        try:
            names[label] = resolver.resolve_label(label)
        except BadInput as error:
            location = Location(file_name, keys=(f"text {first_ids[label]}", "label"))
            (detail,) = error.locate_errors(location)
            advice = "To give the classes other names, list them as `classes` in the meta file, in the model's order."
            raise BadInput(replace(detail, message=f"{detail.message} {advice}")) from None
    resolver.check_raw_values(file_name)
    return names


def validate_texts(source: RecordSource) -> list[Record]:
    texts: list[Record] = []
    errors: list[ErrorDetail] = []
    first_numbers_by_id: dict[str, int] = {}
    labels_by_key: dict[str, str] = {}  # The first spelling of each label.
    for record_count, (number, record) in enumerate(source.records, 1):
        if record_count > MAX_INSTANCES:
            raise build_instance_limit_error(source.name)
        try:
            text = _normalize_text_record(require_object(record), default_id=str(record_count))
            first_number = first_numbers_by_id.setdefault(text["id"], number)
            if first_number != number:
                raise source.build_duplicate_id_error(text["id"], first_number)
        except BadInput as error:
            errors += error.locate_errors(source.get_location(number))
            if len(errors) >= MAX_ERRORS:
                break
        else:
            if label := text["label"]:
                text["label"] = labels_by_key.setdefault(get_class_key(label), normalize_class_name(label))
            texts.append(text)
    if errors:
        raise BadInput(*errors)
    if not texts:
        raise BadInput("there are no texts.", code="no_texts", location=Location(source.name))
    return texts


def _normalize_text_record(record: Record, default_id: str) -> Record:
    # `get_original_text` also validates the type of `text_pair` and the total length.
    if not isinstance(record.get("text"), str) or not get_original_text(record) or not record["text"].strip():
        raise BadInput("there is no `text`.", code="missing_key", key="text")
    return sanitize_for_storage(
        {
            "id": get_name_field(record, "id") or default_id,
            "text": record["text"].strip(),
            "label": get_name_field(record, "label"),
            **{key: value for key, value in record.items() if key not in EXCLUDED_EXTRA_KEYS},
        }
    )
