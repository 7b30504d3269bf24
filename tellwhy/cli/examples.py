"""The demo's files, which the manual's examples read."""

import shutil
from pathlib import Path

# The wheel has them inside this package, and a checkout has them beside it.
FIXTURES_DIRECTORY = next(
    path for directory in Path(__file__).parents[1:3] if (path := directory / "fixtures").is_dir()
)


def copy_examples(directory: Path) -> list[Path]:
    """Return the paths that were written. Existing files are not overwritten."""
    directory.mkdir(parents=True, exist_ok=True)
    missing = [path for path in sorted(FIXTURES_DIRECTORY.iterdir()) if not (directory / path.name).exists()]
    return [shutil.copyfile(path, directory / path.name) for path in missing]
