"""Read and write the optional meta file of a dataset: reviews.meta.yaml for reviews.jsonl."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from corpus.instances import Meta
from corpus.io.atomic_files import replace_file_atomically
from corpus.io.column_roles import DEFAULT_OPTIONS, ReadOptions
from corpus.paths import get_meta_path


def read_meta(dataset_path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> Meta:
    """Read the meta file next to `dataset_path`, or use the defaults if there is none. `options` override it."""
    meta_path = get_meta_path(dataset_path)
    existing_paths = [path for path in (meta_path, meta_path.with_suffix(".yml")) if path.is_file()]
    meta = read_meta_file(existing_paths[0]) if existing_paths else Meta()
    return replace(
        meta,
        columns={**meta.columns, **options.columns},
        encoding=options.encoding or meta.encoding,
        header=meta.header if options.header is None else options.header,
    )


def get_read_options(meta: Meta) -> ReadOptions:
    return ReadOptions({role: str(column) for role, column in meta.columns.items()}, meta.encoding, meta.header)


def read_meta_file(path: Path) -> Meta:
    from corpus.io.yaml_files import read_yaml  # noqa: PLC0415  # Loads PyYAML.

    return parse_meta(read_yaml(path), path.name)


def parse_meta(data: Any, source: str) -> Meta:
    """Validate the content of a meta file, form or API request. `source` names it in error locations."""
    from corpus.metadata_schema import validate_meta  # noqa: PLC0415  # Loads pydantic.

    return validate_meta(data or {}, source)


def serialize_meta(meta: Meta) -> dict[str, Any]:
    """The inverse of `parse_meta`. Fields that have their default value are omitted."""
    defaults = asdict(Meta())
    data = {key: value for key, value in asdict(meta).items() if value != defaults[key]}
    if synonyms := data.pop("synonyms", None):
        data["classes"] = [{"name": name, "synonyms": synonyms.get(name, [])} for name in meta.classes]
    elif meta.classes:
        data["classes"] = list(meta.classes)
    return data


def write_meta(dataset_path: Path, meta: Meta) -> None:
    from corpus.io.yaml_files import format_yaml  # noqa: PLC0415  # Loads PyYAML.

    with replace_file_atomically(get_meta_path(dataset_path)) as temporary_path:
        temporary_path.write_text(format_yaml(serialize_meta(meta)), encoding="utf-8")
