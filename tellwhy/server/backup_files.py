"""The backup file: a zip archive with an SQLite database and the cached replies of language models."""

import os
import re
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.conf import settings
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from corpus.exceptions import BadInput
from corpus.io.atomic_files import replace_file_atomically

DATABASE_NAME = "tellwhy.sqlite3"
REPLY_PATH_PATTERN = re.compile(r"replies/[0-9a-f]{2}/[0-9a-f]{64}\.json")
TEMPORARY_PREFIX_GLOB = f".{'[0-9a-f]' * 8}."  # As `replace_file_atomically` writes it.


class BackupHeader(BaseModel):
    """Stored as the archive's comment. Backups of release 1 have none."""

    installation: str = ""
    erased_annotator_count: int = 0


def get_upgrade_backup_directory() -> Path:
    return settings.HOME / "backups"


def _get_backup_lock() -> FileLock:
    return FileLock(settings.HOME / "backup.lock")


@contextmanager
def open_working_directory() -> Iterator[Path]:
    """A temporary directory in the data directory. The lock shows that its owner is alive."""
    with _get_backup_lock(), TemporaryDirectory(dir=settings.HOME, prefix="tmp") as directory:
        yield Path(directory)


def delete_abandoned_copies() -> None:
    """Delete the temporary copies of the database that a killed backup or restore has left."""
    with suppress(Timeout), _get_backup_lock().acquire(blocking=False):
        for database_path in settings.HOME.glob(f"tmp????????/{DATABASE_NAME}*"):
            shutil.rmtree(database_path.parent, ignore_errors=True)
        for directory in (settings.HOME, get_upgrade_backup_directory()):
            for path in directory.glob(f"{TEMPORARY_PREFIX_GLOB}*.zip"):
                path.unlink()


def write_archive(path: Path, database_path: Path, reply_root: Path, header: BackupHeader) -> None:
    """Write atomically, with mode 0600, and sync before the rename. Call it inside `open_working_directory`."""
    for abandoned_path in path.parent.glob(TEMPORARY_PREFIX_GLOB + escape(path.name)):
        abandoned_path.unlink()
    with (
        replace_file_atomically(path) as temporary_path,
        open(temporary_path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            archive.comment = header.model_dump_json().encode()
            archive.write(database_path, DATABASE_NAME)
            for reply_path in sorted(reply_root.glob("replies/*/*.json")):
                if REPLY_PATH_PATTERN.fullmatch(name := reply_path.relative_to(reply_root).as_posix()):
                    archive.write(reply_path, name)
        file.flush()
        if temporary_path.is_file():
            os.fsync(file.fileno())


@contextmanager
def _reject_invalid_backup(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, KeyError, EOFError, RuntimeError, zlib.error, sqlite3.DatabaseError) as error:
        raise BadInput(f"{path.name} is not a complete Tellwhy backup: {error}", code="invalid_backup") from error


def read_header(path: Path) -> BackupHeader:
    with _reject_invalid_backup(path), ZipFile(path) as archive:
        archive.getinfo(DATABASE_NAME)
        try:
            return BackupHeader.model_validate_json(archive.comment)
        except ValidationError:
            return BackupHeader()


def extract_archive(path: Path, directory: Path) -> Path:
    """Return the path of the extracted database."""
    with _reject_invalid_backup(path):
        with ZipFile(path) as archive:
            archive.extractall(directory, [DATABASE_NAME, *filter(REPLY_PATH_PATTERN.fullmatch, archive.namelist())])
        with closing(sqlite3.connect(directory / DATABASE_NAME)) as database:
            database.execute("SELECT 1 FROM annotation_answer")
    return directory / DATABASE_NAME
