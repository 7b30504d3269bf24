"""`tellwhy import`: store external explanations as conditions."""

from pathlib import Path

import click

from corpus.io.column_roles import ReadOptions
from tellwhy.cli.commands.audit import open_stored_dataset
from tellwhy.cli.read_options import add_read_options
from tellwhy.cli.terminal import INPUT_PATH, show_progress_bar


@click.command("import")
@click.argument("table", type=INPUT_PATH)
@click.option("--dataset", required=True, metavar="NAME", help="The loaded dataset that they explain.")
@click.option("--replace", is_flag=True, help="Replace sets of the same names. Studies keep what they were made with.")
@add_read_options
def import_table(read_options: ReadOptions, table: Path, dataset: str, replace: bool) -> None:
    """Store other people's explanations as conditions.

    TABLE has the columns item, condition and explanation. Each condition becomes a set, masked and audited, that a
    study can name. One that is named like a method, such as llm, becomes imported-llm.
    """
    stored_dataset = open_stored_dataset(dataset)
    from verbalizers.importers.readers import read_explanations
    from verbalizers.services.imports import import_explanations

    rows = read_explanations(table, read_options)
    with show_progress_bar("Masking and auditing") as progress:
        results = import_explanations(stored_dataset, rows, replace=replace, progress=progress)
    for result in results:
        click.echo(result)
