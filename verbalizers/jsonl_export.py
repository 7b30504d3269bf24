"""Explain datasets without a database, and export the explanations as records or JSON lines."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import IO, Any, NotRequired, TypedDict

import orjson

from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.instances import Instance, Meta
from corpus.io.atomic_files import replace_file_atomically
from corpus.readers.dataset_reader import DatasetReader, open_dataset, read_instances
from verbalizers.base import Explanation, Verbalizer
from verbalizers.registry import create_verbalizer
from verbalizers.score_selection import select_scores

# Batches are large, so that many texts of similar length can share a score matrix.
MAX_BATCH_WORDS = 400_000
MAX_BATCH_INSTANCES = 10_000


class ExplanationRecord(TypedDict):
    """One line of the output, as docs/explanations.md describes it."""

    id: str
    method: str
    text: str
    quotes: list[str]
    coverage: float | None
    words: NotRequired[list[str]]
    shading: NotRequired[list[float]]
    details: NotRequired[dict[str, Any]]
    error: NotRequired[str]


def build_output_record(method: str, instance: Instance, explanation: Explanation) -> ExplanationRecord:
    record: ExplanationRecord = {
        "id": instance.id,
        "method": method,
        "text": explanation.text,
        "quotes": explanation.quotes,
        "coverage": explanation.coverage,
    }
    if explanation.shading is not None:
        record["words"] = instance.words
        record["shading"] = explanation.shading
    if explanation.details:
        record["details"] = explanation.details
    if explanation.error:
        record["error"] = explanation.error
    return record


def verbalize(
    source: Path | str | Iterable[dict[str, Any]],
    method: str = "template",
    *,
    meta: Meta | None = None,
    scores: str | None = None,
    **options: Any,
) -> list[ExplanationRecord]:
    """Explain a dataset file, or records in its format. Returns the lines of `tellwhy verbalize` as dicts.

    `scores` names the attribution set, and `options` are the method's options.
    The record of a failed explanation has an `error`.
    """
    verbalizer = create_verbalizer(method, options)
    file_instances, meta = read_instances(source, meta)
    instances = select_scores(file_instances, verbalizer, scores)
    if cost := verbalizer.estimate(instances, meta):
        print(cost, file=sys.stderr)
    explanations = verbalizer.fit(lambda: instances, meta).explain(instances, meta)
    return [
        build_output_record(verbalizer.name, instance, explanation)
        for instance, explanation in zip(instances, explanations, strict=True)
    ]


@dataclass
class ExplanationWriter:
    """Writes JSON lines, and collects the count, the failures and the method's note for the final summary."""

    file: IO[bytes]
    method: str
    count: int = 0
    failures: list[ErrorDetail] = field(default_factory=list)
    note: str = ""

    def write_batch(self, instances: Sequence[Instance], explanations: Sequence[Explanation]) -> None:
        for instance, explanation in zip(instances, explanations, strict=True):
            record = build_output_record(self.method, instance, explanation)
            self.file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY))
            if explanation.error:
                location = Location(f"Instance {instance.id}")
                self.failures.append(ErrorDetail(explanation.error, "explanation_failed", location))
            self.note = explanation.details.get("note", self.note)
        self.count += len(instances)

    def discard_output(self) -> None:
        self.file.seek(0)
        self.file.truncate()
        self.count = 0
        self.failures = []

    def raise_for_failures(self) -> None:
        if self.failures:
            summary = f"{len(self.failures):,} of {self.count:,} failed. Run the command again to retry them."
            raise BadInput(summary, *self.failures, code="explanations_incomplete", count=len(self.failures))


def is_stream(path: Path) -> bool:
    # `is_file()` is true for /dev/stdout when the shell redirects it to a file.
    return (path.exists() and not path.is_file()) or path.parent in (Path("/dev"), Path("/dev/fd"))


@contextmanager
def open_explanation_writer(
    output_path: Path | None, verbalizer: Verbalizer, scores: str | None = None
) -> Iterator[ExplanationWriter]:
    """Write to `output_path` (default: stdout), but only on success. A regular file gets a sibling .options.json."""
    if output_path and not is_stream(output_path):
        options_path = output_path.with_name(f"{output_path.name.removesuffix('.jsonl')}.options.json")
        description = {"method": verbalizer.name, "options": verbalizer.parameters}
        if scores:
            description["scores"] = scores
        options_json = json.dumps(description, indent=2, ensure_ascii=False)
        with (
            replace_file_atomically(output_path) as temporary_path,
            replace_file_atomically(options_path) as temporary_options_path,
            temporary_path.open("wb") as file,
        ):
            temporary_options_path.write_text(options_json + "\n", encoding="utf-8")
            yield ExplanationWriter(file, verbalizer.name)
        return
    with tempfile.TemporaryFile() as buffer_file:
        yield ExplanationWriter(buffer_file, verbalizer.name)
        buffer_file.seek(0)
        with output_path.open("ab") if output_path else nullcontext(sys.stdout.buffer) as stream:
            shutil.copyfileobj(buffer_file, stream)


def explain_file(
    path: Path,
    verbalizer: Verbalizer,
    writer: ExplanationWriter,
    progress: Callable[[float], None],
    file_meta: Meta | None = None,
    final_meta: Meta | None = None,
    scores: str | None = None,
) -> None:
    """Explain a file in bounded memory, with a self-contained `verbalizer`.

    `file_meta` overrides the meta file. `final_meta` has all the file's classes. `scores` names the attribution set.
    """

    def iter_batches(reader: DatasetReader) -> Iterator[Sequence[Instance]]:
        return (select_scores(batch, verbalizer, scores) for batch in reader.iter_batches())

    if verbalizer.learns:
        final_meta = _read_final_meta(path, file_meta)
        verbalizer = verbalizer.fit(
            lambda: chain.from_iterable(iter_batches(open_dataset(path, file_meta))), final_meta
        )
    reader = open_dataset(path, file_meta)
    meta = final_meta or reader.meta
    used_contexts: list[Any] = []
    for batch in merge_batches(iter_batches(reader)):
        # Without a meta file, the classes are known only at the end, so use those that have occurred so far.
        batch_classes = {name for instance in batch for name in (instance.prediction, instance.label) if name}
        new_classes = batch_classes - set(meta.classes)
        if new_classes or not used_contexts:
            meta = replace(meta, classes=(*meta.classes, *sorted(new_classes)))
            used_contexts.append(verbalizer.context(meta))
        writer.write_batch(batch, verbalizer.explain(batch, meta))
        progress(reader.progress_fraction)
    if final_meta is None and any(context != verbalizer.context(reader.meta) for context in used_contexts):
        # A class that first occurs late in the file excludes wording that earlier batches have used.
        writer.discard_output()
        explain_file(path, verbalizer, writer, progress, file_meta, reader.meta, scores)


def _read_final_meta(path: Path, file_meta: Meta | None) -> Meta:
    """Read and validate the whole file, which completes the list of classes."""
    reader = open_dataset(path, file_meta)
    for _ in reader.iter_batches():
        pass
    return reader.meta


def merge_batches(batches: Iterable[Sequence[Instance]]) -> Iterator[list[Instance]]:
    pending: list[Instance] = []
    word_count = 0
    for batch in batches:
        pending += batch
        word_count += sum(len(instance.scores) for instance in batch)
        if word_count >= MAX_BATCH_WORDS or len(pending) >= MAX_BATCH_INSTANCES:
            yield pending
            pending = []
            word_count = 0
    if pending:
        yield pending


def explain_with_progress(
    instances: Sequence[Instance], meta: Meta, verbalizer: Verbalizer, progress: Callable[[float], None]
) -> list[Explanation]:
    explanations = {}
    for index, explanation in verbalizer.stream(instances, meta):
        explanations[index] = explanation
        progress(len(explanations) / len(instances))
    return [explanations[index] for index in range(len(instances))]
