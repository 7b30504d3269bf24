"""Write files atomically."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corpus.exceptions import BadInput


@contextmanager
def replace_file_atomically(path: Path | str) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` unless the block raises."""
    path = Path(path)
    if path.exists() and not path.is_file():  # A device or pipe, such as /dev/stdout, must not be replaced.
        yield path
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise BadInput(
            f"Cannot write {path.name}: there is no directory {path.parent}.",
            code="directory_not_found",
            directory=str(path.parent),
        )
    temporary_path = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
