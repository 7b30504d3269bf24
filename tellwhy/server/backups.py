"""Back up and restore. A backup restores into SQLite or PostgreSQL, and into any later version, which migrates it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import batched
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DataError, connection, connections, models, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.db.utils import ConnectionHandler
from django.utils import timezone

from annotation.models import Answer, Study
from corpus.exceptions import BadInput
from corpus.models import Dataset
from jobs.models import Job
from tellwhy.server.backup_files import (
    DATABASE_NAME,
    BackupHeader,
    extract_archive,
    open_working_directory,
    read_header,
    write_archive,
)
from tellwhy.server.databases import build_sqlite_config
from tellwhy.server.migration_state import needs_migration

BACKUP_ALIAS = "backup"  # The alias of the backup's database while it is open.
BATCH_SIZE = 1000


def describe_database() -> str:
    """Row counts, which let the user verify that a backup or restore has the expected content."""
    datasets = Dataset.objects.filter(state=Dataset.State.READY).count()
    return f"the database (datasets: {datasets}, studies: {Study.objects.count()}, answers: {Answer.objects.count():,})"


def write_backup(path: Path) -> None:
    """Write a consistent snapshot while the server runs. It replaces only a backup of the same installation."""
    if path.resolve().parent == settings.HOME and path.suffix != ".zip":
        message = f"{path} could be one of Tellwhy's own files. Choose a name that ends in .zip."
        raise BadInput(message, code="unsafe_backup_path")
    header = BackupHeader(installation=_get_installation_id())
    if path.is_file() and path.stat().st_size and not _is_own_backup(path, header.installation):
        raise BadInput(
            f"{path} exists and is not a backup of the installation in {settings.HOME}, so it was not replaced. "
            "Check TELLWHY_HOME and DATABASE_URL, or choose another name.",
            code="foreign_backup",
        )
    with open_working_directory() as directory:
        _write_snapshot(directory / DATABASE_NAME)
        write_archive(path, directory / DATABASE_NAME, settings.HOME, header)


def _get_installation_id() -> str:
    """The time of the database's first migration, in microseconds. A restore does not copy it."""
    return MigrationRecorder(connection).migration_qs.earliest("applied").applied.isoformat()


def _is_own_backup(path: Path, installation_id: str) -> bool:
    try:
        if backup_installation_id := read_header(path).installation:
            return backup_installation_id == installation_id
        # A backup of release 1 has no id. It is ours if one of its rows was created at the same microsecond as ours.
        with open_working_directory() as directory, _connect_backup_database(extract_archive(path, directory)):
            return bool(_read_creation_times(BACKUP_ALIAS) & _read_creation_times("default"))
    except BadInput:
        return False


def _read_creation_times(alias: str) -> set[datetime]:
    return {
        *User.objects.using(alias).values_list("date_joined", flat=True),
        *Dataset.objects.using(alias).values_list("created", flat=True),
        *Job.objects.using(alias).values_list("created", flat=True),
    }


def _write_snapshot(snapshot_path: Path) -> None:
    if connection.vendor == "sqlite":
        connection.ensure_connection()
        try:
            with closing(sqlite3.connect(snapshot_path)) as target:
                connection.connection.backup(target)
        except sqlite3.Error as error:
            raise BadInput(
                f"Cannot copy the database within {settings.HOME}: {error}.", code="snapshot_failed"
            ) from error
    else:
        with (
            _connect_backup_database(snapshot_path),
            transaction.atomic(),
            transaction.atomic(BACKUP_ALIAS),
            connection.cursor() as cursor,
        ):
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            _copy_rows("default", BACKUP_ALIAS)


def restore_backup(path: Path) -> None:
    """Restore atomically into an empty database."""
    _require_empty_database()
    with open_working_directory() as directory:
        database_path = extract_archive(path, directory)
        with _connect_backup_database(database_path), transaction.atomic():
            _require_empty_database()  # A server may have started meanwhile.
            _copy_rows(BACKUP_ALIAS, "default")
            # Running jobs lack their uploads, and their paid requests were approved for another installation.
            Job.objects.filter(state=Job.State.RUNNING).update(state=Job.State.CANCELLED, ended=timezone.now())
            if (directory / "replies").exists():
                shutil.copytree(directory / "replies", settings.HOME / "replies", dirs_exist_ok=True)
            shutil.rmtree(settings.HOME / "reports", ignore_errors=True)  # Cached for another database.


def _require_empty_database() -> None:
    created_by_migrations = {"contenttypes.ContentType", "auth.Permission"}
    if any(model._base_manager.exists() for model in _get_models() if model._meta.label not in created_by_migrations):
        if connection.vendor == "sqlite":
            raise BadInput(
                f"{settings.HOME} is not empty, so nothing was restored. Set TELLWHY_HOME to a new directory.",
                code="database_not_empty",
            )
        raise BadInput(
            "The database is not empty, so nothing was restored. Set DATABASE_URL to a new one.",
            code="database_not_empty",
        )


@contextmanager
def _connect_backup_database(path: Path) -> Iterator[None]:
    """Register the SQLite file at `path` as BACKUP_ALIAS, and migrate it."""
    connections.settings[BACKUP_ALIAS] = ConnectionHandler({"default": build_sqlite_config(path)}).settings["default"]
    try:
        if needs_migration(BACKUP_ALIAS):
            call_command("migrate", database=BACKUP_ALIAS, verbosity=0, skip_checks=True)
        yield
    finally:
        connections[BACKUP_ALIAS].close()
        del connections[BACKUP_ALIAS], connections.settings[BACKUP_ALIAS]


def _get_models() -> list[type[models.Model]]:
    return apps.get_models(include_auto_created=True)


def _copy_rows(source: str, target: str) -> None:
    """Use raw SQL, because the ORM would overwrite `auto_now_add` fields. Foreign keys are checked at the commit."""
    target_connection = connections[target]
    quote = target_connection.ops.quote_name
    with target_connection.cursor() as cursor:
        for statement in target_connection.ops.sql_flush(no_style(), [model._meta.db_table for model in _get_models()]):
            cursor.execute(statement)
        for model in _get_models():
            fields = model._meta.concrete_fields
            columns, placeholders = (
                ", ".join(quote(str(field.column)) for field in fields),
                ", ".join(["%s"] * len(fields)),
            )
            insert = f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({placeholders})"
            source_rows = (
                model._base_manager.using(source).order_by("pk").values_list(*(field.attname for field in fields))
            )
            rows = (
                [field.get_db_prep_save(value, target_connection) for field, value in zip(fields, row, strict=True)]
                for row in source_rows.iterator()
            )
            for batch in batched(rows, BATCH_SIZE, strict=False):
                try:
                    cursor.executemany(insert, batch)
                except DataError as error:
                    raise BadInput(
                        f"PostgreSQL refuses a row of {model._meta.db_table}: {error}", code="row_rejected"
                    ) from error
        for statement in target_connection.ops.sequence_reset_sql(no_style(), _get_models()):
            cursor.execute(statement)
