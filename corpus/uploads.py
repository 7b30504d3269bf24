"""Store uploaded files until they are read. Each upload has its own subdirectory of the data directory."""

import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile

from corpus.exceptions import BadInput
from corpus.io.text_files import check_file_size

RETENTION_SECONDS = 24 * 3600
MAX_FILE_NAME_BYTES = 200


def get_upload_root() -> Path:
    return settings.HOME / "uploads"


def save_upload(file: UploadedFile, directory: Path) -> Path:
    """Keep the original file name, which the readers use for format detection and in error locations."""
    file_name = (file.name or "upload").encode()[-MAX_FILE_NAME_BYTES:].decode(errors="ignore")
    path = directory / file_name
    check_file_size(path.name, file.size or 0)
    with path.open("wb") as destination:
        shutil.copyfileobj(file, destination)
    return path


@contextmanager
def save_temporarily(file: UploadedFile) -> Iterator[Path]:
    """Save a file that is read within the request."""
    with TemporaryDirectory() as directory:
        yield save_upload(file, Path(directory))


def store_upload(file: UploadedFile) -> Path:
    """Save a file for a later request or a job, for at least `RETENTION_SECONDS`."""
    _delete_expired_uploads()
    directory = get_upload_root() / secrets.token_hex(16)
    directory.mkdir(parents=True)
    return save_upload(file, directory)


def find_upload(key: str, file_name: str) -> Path | None:
    """Return the stored file of this name. `key` is the name of its directory, and must be a slug."""
    for path in get_upload_root().glob(f"{key}/*"):
        if path.name == file_name and path.is_file():
            return path
    return None


def require_upload(path: Path) -> Path:
    if not path.is_file():
        raise BadInput(f"{path.name} is no longer on the server. Upload it again.", code="upload_expired")
    return path


def delete_upload(path: Path) -> None:
    """Delete a stored file's directory, including its meta and tokenizer files."""
    shutil.rmtree(path.parent, ignore_errors=True)


def _delete_expired_uploads() -> None:
    for directory in get_upload_root().glob("*"):
        with suppress(OSError):  # A concurrent request may be deleting it too.
            if directory.stat().st_mtime < time.time() - RETENTION_SECONDS:
                shutil.rmtree(directory)
