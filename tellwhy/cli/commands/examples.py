from pathlib import Path

import click

from tellwhy.cli.examples import copy_examples


@click.command("examples")
@click.argument("directory", metavar="[FOLDER]", type=click.Path(file_okay=False, path_type=Path), default="fixtures")
def copy_example_files(directory: Path) -> None:
    """Copy the demo's datasets and study files into FOLDER.

    It is ./fixtures unless you name another. No file is overwritten.
    """
    copied = copy_examples(directory)
    click.echo(f"Copied {len(copied)} files to {directory}." if copied else f"{directory} already has them all.")
