"""The locations of the data directory and of meta files. This module does not need Django."""

import os
from pathlib import Path

from platformdirs import user_data_path


def resolve_data_directory() -> Path:
    """Return TELLWHY_HOME or the platform's user data directory, which may not exist."""
    return Path(os.environ.get("TELLWHY_HOME") or user_data_path("tellwhy")).expanduser().resolve()


def get_data_directory() -> Path:
    """Return the data directory, and create it if it does not exist."""
    path = resolve_data_directory()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def get_meta_path(dataset_path: Path) -> Path:
    stem = Path(dataset_path.name.removesuffix(".gz")).stem
    return dataset_path.with_name(f"{stem}.meta.yaml")
