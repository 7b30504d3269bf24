"""Path parameter types and progress bars for the commands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corpus.paths import get_meta_path

if TYPE_CHECKING:
    from jobs.models import Job


class CheckedPath(click.Path):
    """A file parameter. Whatever their order, no output may be an input or another output of the same command."""

    def __init__(self, *, is_output: bool) -> None:
        super().__init__(exists=not is_output, dir_okay=False, writable=is_output, path_type=Path)
        self.is_output = is_output

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        path = Path(super().convert(value, param, ctx))  # type: ignore[arg-type]
        if ctx is None or (path.exists() and not path.is_file()):  # Writing to a device or pipe replaces nothing.
            return path
        # A dataset's meta file is an input too.
        paths = [path] if self.is_output else [path, get_meta_path(path)]
        known_paths = ctx.meta.setdefault("tellwhy.paths", [])
        for (other_path, is_other_output), own_path in product(known_paths, paths):
            if (self.is_output or is_other_output) and _is_same_file(own_path, other_path):
                role = "is given as an output twice" if self.is_output and is_other_output else "is also an input"
                self.fail(f"{own_path} {role}, so this would overwrite it. Choose another output path.", param, ctx)
        known_paths += [(own_path, self.is_output) for own_path in paths]
        return path


def _is_same_file(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()


INPUT_PATH = CheckedPath(is_output=False)
OUTPUT_PATH = CheckedPath(is_output=True)


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction of the work that is done, from 0 to 1."""
    from rich.console import Console  # noqa: PLC0415  # Slow to load.
    from rich.markup import escape  # noqa: PLC0415  # Slow to load.
    from rich.progress import Progress  # noqa: PLC0415  # Slow to load.

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=1)
        yield lambda fraction: bar.update(task, completed=fraction)
        bar.update(task, completed=1)


def run_job_with_progress(job: Job) -> None:
    """Run `job` with a progress bar, and exit with its error message if it fails."""
    from jobs.runner import run_job  # noqa: PLC0415  # Models need django.setup().

    with show_progress_bar(job.title) as progress:
        run_job(job, progress)
        if job.state != job.State.DONE:
            raise click.ClickException(job.error or "The job was cancelled.")
