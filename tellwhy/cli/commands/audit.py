"""`tellwhy audit`: check explanations against their saliency maps."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corpus.io.column_roles import ReadOptions
from tellwhy.cli.read_options import add_read_options
from tellwhy.cli.terminal import INPUT_PATH, OUTPUT_PATH, show_progress_bar

if TYPE_CHECKING:
    from corpus.models import Dataset
    from verbalizers.audit.summary import AuditRecord

SUMMARY_HEADINGS = {
    "condition": "Condition",
    "explanations": "Texts",
    "exact": "Exact",
    "altered": "Altered",
    "invented": "Invented",
    "with_leak": "Leaking",
    "coverage": "Cov+",
    "length": "Words",
}


@click.command("audit")
@click.argument("file", type=INPUT_PATH, required=False)
@click.argument("explanations", type=INPUT_PATH, required=False)
@click.option("--dataset", metavar="NAME", help="Audit all that is stored for this dataset, in place of two files.")
@click.option("--scores", metavar="NAME", help="The attribution set of FILE to check against. Default: the first.")
@click.option("--out", type=OUTPUT_PATH, help="One JSON line for each explanation. Default: standard output.")
@click.option("--summary", type=OUTPUT_PATH, help="Also write each condition's figures, as JSON.")
@add_read_options
def audit_explanations(
    read_options: ReadOptions,
    file: Path | None,
    explanations: Path | None,
    dataset: str | None,
    scores: str | None,
    out: Path | None,
    summary: Path | None,
) -> None:
    """Check explanations against their saliency maps.

    FILE is a dataset. EXPLANATIONS is a table with the columns item, condition and explanation, or the output of
    verbalize. --column is for EXPLANATIONS, and for FILE as in --column dataset.tokens=2.
    """
    import orjson

    from corpus.io.atomic_files import replace_file_atomically
    from verbalizers.audit.summary import summarize_audit

    check_sources(file, explanations, dataset, out, summary)
    if scores and dataset:
        raise click.UsageError("--scores is for FILE. A stored set is audited against the scores that it explains.")
    with ExitStack() as stack:
        output_file = sys.stdout.buffer
        if out:
            temporary_path = stack.enter_context(replace_file_atomically(out))
            output_file = stack.enter_context(temporary_path.open("wb"))
        temporary_summary_path = stack.enter_context(replace_file_atomically(summary)) if summary else None
        if file and explanations:
            total_count, records = audit_files(file, explanations, read_options, scores)
        else:
            total_count, records = audit_stored_dataset(str(dataset))
        progress = stack.enter_context(show_progress_bar("Auditing"))

        def write_records() -> Iterator[AuditRecord]:
            for index, record in enumerate(records):
                output_file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
                progress(index / total_count)
                yield record

        summaries = summarize_audit(write_records())
        if temporary_summary_path:
            temporary_summary_path.write_bytes(orjson.dumps(summaries, option=orjson.OPT_INDENT_2))
    rows = [[condition_summary.get(key) for key in SUMMARY_HEADINGS] for condition_summary in summaries]
    print_table(list(SUMMARY_HEADINGS.values()), rows, to_stderr=not out)


def audit_files(
    dataset_path: Path, explanations_path: Path, options: ReadOptions, scores: str | None
) -> tuple[int, Iterator[AuditRecord]]:
    from corpus.metadata import read_meta
    from verbalizers.audit.summary import audit_pairs
    from verbalizers.importers.readers import read_explained_instances

    meta = read_meta(dataset_path, options.select_table("dataset"))
    pairs, meta = read_explained_instances(dataset_path, explanations_path, meta, options.exclude_tables("dataset"))
    return len(pairs), audit_pairs(pairs, meta, scores)


def audit_stored_dataset(dataset_name: str) -> tuple[int, Iterator[AuditRecord]]:
    dataset = open_stored_dataset(dataset_name)
    from verbalizers.services.audits import stream_audit_records

    return stream_audit_records(dataset)


def open_stored_dataset(name: str) -> Dataset:
    """Initialize Django, and look up the dataset."""
    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    from corpus.models import Dataset

    return Dataset.get_by_name(name)


def check_sources(
    file: Path | None, explanations: Path | None, dataset: str | None, *output_paths: Path | None
) -> None:
    if bool(file) == bool(dataset) or bool(file) != bool(explanations):
        raise click.UsageError("Give either FILE and EXPLANATIONS, or --dataset NAME.")
    all_paths = [path.resolve() for path in (file, explanations, *output_paths) if path]
    if any(all_paths.count(path.resolve()) > 1 for path in output_paths if path):
        raise click.UsageError("An output path must differ from the input paths and from the other output path.")


def print_table(headings: list[str], rows: list[list[Any]], to_stderr: bool = False) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(format_cell(value)) for value in row))
    Console(stderr=to_stderr).print(table)


def format_cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:#.3g}".rstrip(".")
    return str(value)
