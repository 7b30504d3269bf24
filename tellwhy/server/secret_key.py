"""Django's secret key, which is generated on first use and stored in the data directory."""

import os
import secrets

from filelock import FileLock

from corpus.paths import get_data_directory


def get_setup_lock() -> FileLock:
    """Held during initialization, because several processes may start on an empty data directory."""
    return FileLock(get_data_directory() / "setup.lock")


def get_or_create_secret_key() -> str:
    path = get_data_directory() / "secret-key"
    if not path.exists():
        with get_setup_lock():
            if not path.exists():
                temporary_path = path.with_suffix(".new")
                temporary_path.touch(mode=0o600)
                with temporary_path.open("w") as file:
                    print(secrets.token_urlsafe(50), end="", file=file, flush=True)
                    os.fsync(file.fileno())
                temporary_path.replace(path)
    return path.read_text()
