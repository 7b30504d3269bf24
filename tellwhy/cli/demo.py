"""The demo's datasets and studies. Those that already exist are left unchanged."""

from annotation.config import read_study_config
from annotation.models import Study
from annotation.services.drafts import compute_explanations, create_study
from annotation.services.lifecycle import change_state
from annotation.simulation.runner import simulate_study
from annotation.task_types.registry import BUILT_IN_TASK_TYPES, DEFAULT_TASK_NAME
from corpus.exceptions import BadInput
from corpus.models import Dataset
from corpus.services import load_dataset
from tellwhy.cli.examples import FIXTURES_DIRECTORY
from tellwhy.cli.terminal import run_job_with_progress


def create_demo_studies() -> list[Study]:
    """Return the open studies that annotators can join, one of each task. The first is the paper's."""
    for path in sorted(FIXTURES_DIRECTORY.glob("*.jsonl")):
        if not Dataset.objects.filter(name=path.stem, state=Dataset.State.READY).exists():
            load_dataset(path, path.stem)
    other_task_names = [name for name in BUILT_IN_TASK_TYPES if name != DEFAULT_TASK_NAME]
    # The console lists the newest study first, so the paper's studies are created last.
    other_studies = [_create_task_studies(f"-{name}") for name in reversed(other_task_names)]
    _create_simulated_study("demo-simulated-news")
    return [_create_task_studies(""), *reversed(other_studies)]


def _create_task_studies(name_suffix: str) -> Study:
    """Create a task's simulated study, and return its open one."""
    _create_simulated_study(f"demo-simulated{name_suffix}")
    study = _get_or_create_study(f"demo{name_suffix}")
    if study.state == Study.State.DRAFT:
        change_state(study, Study.State.OPEN)
    return study


def _create_simulated_study(name: str) -> None:
    study = _get_or_create_study(name)
    if study.state == Study.State.DRAFT:
        simulate_study(study)


def _get_or_create_study(name: str) -> Study:
    config = read_study_config(FIXTURES_DIRECTORY / f"{name}.yaml")
    study = Study.objects.filter(name=config.name).first() or create_study(config)
    if study.state == Study.State.DRAFT:
        if study.config != config:
            raise BadInput(
                f"Your own draft is named {config.name!r}, like one of the demo's. Use `tellwhy serve`.",
                code="duplicate_study_name",
                name=config.name,
            )
        run_job_with_progress(compute_explanations(study))
    return study
