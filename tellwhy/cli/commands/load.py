from gettext import ngettext
from pathlib import Path

import click

from corpus.io.column_roles import ReadOptions
from tellwhy.cli.read_options import add_read_options
from tellwhy.cli.terminal import INPUT_PATH, show_progress_bar


@click.command("load")
@click.argument("file", type=INPUT_PATH)
@click.option("--name", required=True, help="What studies will call the dataset.")
@click.option("--replace", is_flag=True, help="Take the name over from a stored dataset. Its studies keep the old one.")
@add_read_options
def load(read_options: ReadOptions, file: Path, name: str, replace: bool) -> None:
    """Load a dataset, all or nothing.

    FILE has predictions, with tokens and scores or with texts:
    JSON lines, JSON, CSV, TSV, Parquet, a workbook or Thermostat's output.
    """
    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    from corpus.metadata import read_meta
    from corpus.services import load_dataset
    from verbalizers.methods.sentence_templates import check_wording

    meta = read_meta(file, read_options)
    check_wording(meta.wording)
    with show_progress_bar(f"Load {name}") as report_progress:
        dataset = load_dataset(file, name, replace=replace, meta=meta, progress=report_progress)
    noun = ngettext("instance", "instances", dataset.size)
    click.echo(f"Loaded {dataset.size:,} {noun} as {dataset.name}. Classes: {', '.join(dataset.meta.classes)}.")
    if dataset.score_sets:
        click.echo(f"Attribution sets: {', '.join(dataset.score_sets)}.")
    if not dataset.has_scores:
        click.echo("It has no scores, so it serves the method none and imported explanations.")
