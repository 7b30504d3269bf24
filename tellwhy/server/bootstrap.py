"""Initialize Django and the database for a command."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import click
import django
from django.conf import settings
from django.core.management import call_command
from django.db import OperationalError, connections

from corpus.exceptions import BadInput
from corpus.paths import resolve_data_directory
from tellwhy.server.backup_files import delete_abandoned_copies, get_upgrade_backup_directory
from tellwhy.server.migration_state import needs_migration
from tellwhy.server.secret_key import get_setup_lock


def initialize_django(*, must_exist: bool = False) -> None:
    """Set Django up and migrate, so that any command works on an empty or older data directory.

    With `must_exist`, refuse to create the data directory or the database.
    """
    marker_name = "secret-key" if os.environ.get("DATABASE_URL") else "tellwhy.sqlite3"
    if must_exist and not (resolve_data_directory() / marker_name).is_file():
        message = f"{resolve_data_directory()} holds no Tellwhy installation. Check TELLWHY_HOME."
        raise BadInput(message, code="installation_not_found")
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tellwhy.settings")
    django.setup()
    atexit.register(connections.close_all)  # Closing the last connection checkpoints SQLite's WAL.
    if context := click.get_current_context(silent=True):
        from jobs.queue import track_foreground_jobs  # noqa: PLC0415  # Models need django.setup().

        context.with_resource(_translate_database_errors())
        context.with_resource(track_foreground_jobs())
    connection = connections["default"]
    if must_exist and not connection.introspection.table_names():
        raise BadInput("The database is empty. Check TELLWHY_HOME and DATABASE_URL.", code="installation_not_found")
    with get_setup_lock():
        if connection.vendor == "sqlite":
            with suppress(FileExistsError):  # Mode 0600, even if the data directory is readable by others.
                os.close(os.open(connection.settings_dict["NAME"], os.O_CREAT | os.O_EXCL, 0o600))
        if needs_migration("default"):
            if connection.vendor == "sqlite" and connection.introspection.table_names():
                _write_pre_upgrade_backup()
            call_command("migrate", verbosity=0, skip_checks=True)
    delete_abandoned_copies()
    _delete_abandoned_datasets()


def _delete_abandoned_datasets() -> None:
    from corpus.models import Dataset  # noqa: PLC0415  # Models need django.setup().

    if Dataset.objects.exclude(state=Dataset.State.READY).exists():
        from corpus.services import delete_abandoned_datasets  # noqa: PLC0415  # Loads the readers.

        delete_abandoned_datasets()


def _write_pre_upgrade_backup() -> None:
    from tellwhy.server.backups import write_backup  # noqa: PLC0415  # Models need django.setup().

    path = get_upgrade_backup_directory() / f"before-upgrade-{datetime.now(UTC):%Y-%m-%d-%H%M%S}.zip"
    path.parent.mkdir(exist_ok=True)
    write_backup(path)
    click.echo(f"Upgrading the database. It was backed up to {path}", err=True)


@contextmanager
def _translate_database_errors() -> Iterator[None]:
    try:
        yield
    except OperationalError as error:
        on_sqlite = connections["default"].vendor == "sqlite"
        advice = (
            f"Is there room on the disk of {settings.HOME}?" if on_sqlite else "Is DATABASE_URL right, and is it up?"
        )
        raise click.ClickException(f"The database failed: {error}\n{advice}") from error
