from pathlib import Path

import click

from tellwhy.cli.terminal import INPUT_PATH


@click.command("restore")
@click.argument("file", type=INPUT_PATH)
def restore_installation(file: Path) -> None:
    """Restore a backup into an empty TELLWHY_HOME, or into the empty PostgreSQL database at DATABASE_URL."""
    from tellwhy.server.bootstrap import initialize_django

    initialize_django()
    from tellwhy.server.backups import describe_database, restore_backup

    restore_backup(file)
    click.echo(f"Restored {describe_database()}.")
