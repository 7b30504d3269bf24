"""A disk cache of a study's report and export files, keyed by everything that they depend on.

Modules that load pandas are imported on demand, so that a page can check the cache without that delay.
"""

import hashlib
import shutil
import time
from contextlib import suppress
from datetime import timedelta
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Count, Max
from django.utils import timezone
from filelock import FileLock

from annotation.models import Annotator, Answer, Study
from annotation.queries.metadata import get_study_metadata
from corpus.exceptions import BadInput
from corpus.io.atomic_files import replace_file_atomically
from jobs.models import Job
from jobs.queue import ProgressCallback, build_work_unit, ignore_progress, scale_progress, submit_job

if TYPE_CHECKING:
    from evaluation.report.analysis import Report

REPORT_FILENAME = "report.npz"
# Above this many answers or dataset texts, a job builds the files instead of the request.
LARGE_STUDY_THRESHOLD = 10_000
# The same applies while this many annotators are active, whose requests would be delayed.
HIGH_LOAD_ANNOTATOR_COUNT = 30
RETAINED_VERSION_COUNT = 4  # Versions per study. Pages that are still open load their charts from earlier versions.
PRUNE_MIN_AGE_SECONDS = 600  # A job may still be writing to a more recently modified directory.
MAX_BUILD_ATTEMPTS = 3  # A withdrawal or an exclusion during a build restarts it.
MEMORY_CACHE_SIZE = 2  # Reports per process.

_memory_cache: dict[Path, Report] = {}


class ReportInterruptedError(BadInput):
    """Every attempt to build a file was invalidated. A later request may succeed."""

    def __init__(self) -> None:
        super().__init__(
            f"People withdrew or were excluded during each of {MAX_BUILD_ATTEMPTS} attempts to work out the results. "
            "Try again in a moment.",
            code="report_interrupted",
        )


def get_cache_directory(study: Study) -> Path:
    return settings.HOME / "reports" / str(study.pk)


def delete_cached_reports(study: Study) -> None:
    shutil.rmtree(get_cache_directory(study), ignore_errors=True)


def _hash_json(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()[:16]


@cache
def _hash_source_code() -> str:
    """Hash the code that computes reports, so that an upgrade invalidates the cache."""
    packages = ("evaluation", "annotation", "verbalizers/trees", "corpus/svm")
    files = [file for package in packages for file in sorted((Path(__file__).parents[1] / package).rglob("*.py"))]
    return _hash_json([file.read_text("utf-8") for file in files])


class ReportCache:
    """One version of a study's report and export files, identified by `key`.

    The key is `<generation>-<answers_hash>`. `generation` changes with the code, the config, exclusions and
    withdrawals. `as_of` selects an earlier key of the current generation, so that a page and its charts agree while
    answers arrive.
    """

    def __init__(self, study: Study, pilot: bool = False, as_of: str = "") -> None:
        self.study, self.pilot = study, pilot
        self._refresh_keys()
        cached_keys = {
            path.parent.name for path in get_cache_directory(study).glob(f"{self.generation}-*/{REPORT_FILENAME}")
        }
        self.key = as_of if as_of in cached_keys else self.latest_key

    def _refresh_keys(self) -> None:
        study, annotators = self.study, self.study.annotators.filter(pilot=self.pilot)
        rows = list(annotators.values_list("pk", "state", "position", "exclusion", "included_late", "vacated"))
        exclusions = [(pk, reason, is_included) for pk, _, _, reason, is_included, _ in rows if reason or is_included]
        withdrawn = [pk for pk, state, *_ in rows if state == Annotator.State.WITHDRAWN]
        inputs = [_hash_source_code(), study.created, study.source, get_study_metadata(study, self.pilot).to_facts()]
        answers = Answer.objects.filter(annotator__in=annotators).aggregate(count=Count("pk"), last=Max("pk"))
        self.answer_count: int = answers["count"]
        self.generation = _hash_json([inputs, exclusions, withdrawn])
        self.latest_key = f"{self.generation}-{_hash_json([rows, answers])}"

    @property
    def is_outdated(self) -> bool:
        return self.key != self.latest_key

    @cached_property
    def is_large(self) -> bool:
        text_count = sum(size for _, size in set(self.study.conditions.values_list("dataset", "dataset__size")))
        exceeds_threshold = max(self.answer_count, text_count) > LARGE_STUDY_THRESHOLD
        return self.answer_count > 0 and (exceeds_threshold or self.is_under_load)

    @cached_property
    def is_under_load(self) -> bool:
        active_since = timezone.now() - timedelta(minutes=1)
        active_annotators = Annotator.objects.filter(state=Annotator.State.WORKING, last_active__gt=active_since)
        return active_annotators.count() >= HIGH_LOAD_ANNOTATOR_COUNT

    def get_path(self, name: str) -> Path:
        return get_cache_directory(self.study) / self.key / name

    def requires_job(self, name: str = REPORT_FILENAME) -> bool:
        """Whether building the file `name` is too slow for a request."""
        is_slow_format = name.endswith((".xlsx", ".zip"))
        is_slow = is_slow_format and (self.answer_count > LARGE_STUDY_THRESHOLD or self.is_under_load)
        required_name = name if is_slow else REPORT_FILENAME
        return self.is_large and not self.get_path(required_name).exists()

    def get_or_submit_job(self, name: str, owner: User) -> Job:
        work_unit = build_work_unit("report.build", study=self.study.pk, pilot=self.pilot, key=self.key, name=name)
        running = Job.objects.filter(state=Job.State.RUNNING, owner=owner, work_units__handler=work_unit.handler)
        existing_job = running.filter(work_units__arguments=work_unit.arguments).first()
        return existing_job or submit_job(f"Working out the results of {self.study.name}", [work_unit], owner=owner)

    def load_report(self, progress: ProgressCallback = ignore_progress) -> Report:
        from evaluation.serialization import load_report  # noqa: PLC0415  # Loads pandas.

        return load_report(self.get_or_build_file(REPORT_FILENAME, progress))

    @property
    def is_in_memory(self) -> bool:
        """Whether `get_shared_report` returns without reading the disk."""
        return (path := self.get_path(REPORT_FILENAME)) in _memory_cache and path.exists()

    def get_shared_report(self) -> Report:
        """Return the report from the process-wide memory cache. Callers must not modify it."""
        if (report := _memory_cache.get(self.get_or_build_file(REPORT_FILENAME))) is None:
            report = self.load_report()
            _memory_cache[self.get_path(REPORT_FILENAME)] = report
            for path in list(_memory_cache)[:-MEMORY_CACHE_SIZE]:
                _memory_cache.pop(path, None)
        return report

    def get_or_build_file(self, name: str, progress: ProgressCallback = ignore_progress) -> Path:
        """Return the path of `name`: report.xlsx, .json, .tex or .zip, or a figure such as means.narrow.svg."""
        attempt_count = 0
        while not (path := self.get_path(name)).exists():
            if attempt_count == MAX_BUILD_ATTEMPTS:
                raise ReportInterruptedError
            attempt_count += 1
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(f"{path}.lock"):
                    if not path.exists():
                        with replace_file_atomically(path) as temporary_path:
                            self._build_file(name, temporary_path, progress)
                            if self._is_invalidated(path):
                                raise BadInput(
                                    "An annotator was excluded or withdrew during the build.", code="stale_generation"
                                )
                        self._prune_old_versions()
            except ReportInterruptedError:  # From the report that this file is built from.
                raise
            except BadInput, OSError:  # A withdrawal also deletes the directory, which raises OSError.
                if not self._is_invalidated(path):
                    raise
                self.key = self.latest_key
        return path

    def _is_invalidated(self, path: Path) -> bool:
        self._refresh_keys()
        return not path.parent.name.startswith(self.generation)

    def _build_file(self, name: str, path: Path, progress: ProgressCallback) -> None:
        from evaluation import serialization, study_files  # noqa: PLC0415  # Loads pandas.
        from evaluation.exporters import charts, registry  # noqa: PLC0415  # Loads pandas.

        if name == REPORT_FILENAME:
            serialization.save_report(study_files.analyze_study(self.study, self.pilot, progress), path)
        elif name.endswith(".zip"):
            study_files.write_study_supplement(self.study, self.pilot, path, progress)
        elif name.endswith(registry.IMAGE_SUFFIXES):
            self.get_or_build_file(REPORT_FILENAME, progress)
            charts.write_chart(self.get_shared_report(), path, name.partition(".")[0], narrow=".narrow." in name)
        else:
            registry.write_report(
                self.load_report(scale_progress(progress, 0, 0.25)), path, progress=scale_progress(progress, 0.25, 0.95)
            )

    def _prune_old_versions(self) -> None:
        with suppress(FileNotFoundError):  # Another process is pruning concurrently.
            ages = {
                directory: time.time() - directory.stat().st_mtime
                for directory in get_cache_directory(self.study).iterdir()
            }
            for directory in sorted(ages, key=ages.__getitem__)[RETAINED_VERSION_COUNT:]:
                if ages[directory] > PRUNE_MIN_AGE_SECONDS:
                    shutil.rmtree(directory, ignore_errors=True)
