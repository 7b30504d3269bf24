"""The feature trees of a stored dataset. The tree modules are imported on first use, because they load SciPy."""

from typing import TYPE_CHECKING

from django.contrib.auth.models import User

from corpus.models import Dataset
from jobs.models import Job
from jobs.queue import build_work_unit, submit_job
from verbalizers.models import get_forest_path

if TYPE_CHECKING:
    from verbalizers.trees.forest import Forest
    from verbalizers.trees.mindmap import MindMapData

MAX_SYNCHRONOUS_INSTANCES = 2000  # The SVM of a larger dataset is fitted by a job, not within a request.


def needs_fit_job(dataset: Dataset) -> bool:
    return dataset.size > MAX_SYNCHRONOUS_INSTANCES and not get_forest_path(dataset).exists()


def submit_fit_job(dataset: Dataset, owner: User) -> Job:
    work_unit = build_work_unit("trees.fit", dataset_id=dataset.pk)
    return submit_job(f"Growing the trees of {dataset.name}", [work_unit], owner=owner)


def load_forest(dataset: Dataset) -> Forest:
    """The dataset's cached forest, fitted first if necessary."""
    from verbalizers.trees.cache import get_or_fit_forest  # noqa: PLC0415  # Loads SciPy.

    return get_or_fit_forest(dataset)


def build_mind_map_data(dataset: Dataset) -> MindMapData:
    from verbalizers.trees.mindmap import serialize_forest_map  # noqa: PLC0415  # Loads SciPy.

    return serialize_forest_map(load_forest(dataset))


def export_trees(dataset: Dataset, suffix: str) -> str:
    """The content of a .json, .svg or .html file."""
    from verbalizers.trees.mindmap import build_forest_mind_map  # noqa: PLC0415  # Loads SciPy.

    return build_forest_mind_map(load_forest(dataset)).render(suffix, f"Feature trees of {dataset.name}")
