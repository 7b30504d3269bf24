from datetime import datetime
from pathlib import Path

import click

from tellwhy.cli.terminal import OUTPUT_PATH


@click.command("backup")
@click.argument("file", type=OUTPUT_PATH, required=False)
@click.option("--out", type=OUTPUT_PATH, help="The same as FILE.")
def create_backup(file: Path | None, out: Path | None) -> None:
    """Write the database and the stored replies of language models to one zip file. The server can keep running.

    Without FILE, it is named for the time, in this folder.
    """
    from tellwhy.server.bootstrap import initialize_django

    initialize_django(must_exist=True)
    from tellwhy.server.backups import describe_database, write_backup

    path = file or out or Path(f"tellwhy-{datetime.now():%Y-%m-%d-%H%M%S}.zip")
    write_backup(path)
    click.echo(f"Backed up {describe_database()} to {path}", err=True)
