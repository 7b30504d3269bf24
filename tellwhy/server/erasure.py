"""Remove the copies of withdrawn answers that outlive their rows: in SQLite's log, and in the automatic backups."""

import logging
import os
import sqlite3
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from django.db import connection

from annotation.models import Annotator
from corpus.exceptions import BadInput
from tellwhy.server import backup_files

logger = logging.getLogger(__name__)

# A checkpoint blocks writers while it waits for readers, so each attempt is short.
CHECKPOINT_BUSY_SECONDS = 0.05
CHECKPOINT_RETRY_SECONDS = 0.2
CHECKPOINT_TIMEOUT_SECONDS = 10


def erase_residual_copies() -> None:
    """Idempotent. It runs after each withdrawal, and when the server starts in case that run was killed."""
    backup_files.delete_abandoned_copies()
    for path in backup_files.get_upgrade_backup_directory().glob("before-upgrade-*.zip"):
        try:
            _erase_from_backup(path)
        except (BadInput, OSError) as error:
            logger.error("Cannot erase withdrawn answers from %s. Delete it. %s", path, error)
    if connection.vendor == "sqlite":
        database_path = connection.settings_dict["NAME"]
        if not _truncate_wal(database_path, CHECKPOINT_TIMEOUT_SECONDS):
            threading.Thread(target=_truncate_wal, args=[database_path, float("inf")], daemon=True).start()


def _truncate_wal(database_path: Path, timeout_seconds: float) -> bool:
    """Return False if a reader has held an older snapshot throughout `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    with closing(sqlite3.connect(database_path, timeout=CHECKPOINT_BUSY_SECONDS)) as database:
        while True:
            is_busy, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if not is_busy or time.monotonic() > deadline:
                return not is_busy
            time.sleep(CHECKPOINT_RETRY_SECONDS)


def _erase_from_backup(path: Path) -> None:
    """Rewrite the backup if someone who joined before it has withdrawn since it was last written."""
    status = path.stat()
    backup_time = datetime.fromtimestamp(status.st_mtime, UTC)
    withdrawn = Annotator.objects.filter(state=Annotator.State.WITHDRAWN, joined__lte=backup_time)
    header = backup_files.read_header(path)
    if withdrawn.count() == header.erased_annotator_count:
        return
    with backup_files.open_working_directory() as directory:
        tokens = list(withdrawn.values_list("token"))
        database_path = backup_files.extract_archive(path, directory)
        # Raw SQL, because the backup keeps the schema of the version that can open it.
        with closing(sqlite3.connect(database_path)) as database, database:
            database.execute("PRAGMA secure_delete=ON")
            database.executemany(
                "DELETE FROM annotation_answer "
                "WHERE annotator_id = (SELECT id FROM annotation_annotator WHERE token = ?)",
                tokens,
            )
            database.executemany(
                "UPDATE annotation_annotator SET state = 'withdrawn', failed_checks = 0 WHERE token = ?", tokens
            )
        header.erased_annotator_count = len(tokens)
        backup_files.write_archive(path, database_path, directory, header)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
