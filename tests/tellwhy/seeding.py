"""Run by the fault tests in subprocesses: seed data, and a job handler that blocks halfway."""

# ruff: noqa: PLC0415  # The settings import this module, before models can be imported.

import json
import os
import sys
import time
from pathlib import Path

from jobs.registry import register_handler
from tellwhy.server.bootstrap import initialize_django

INSTANCE_COUNT = 120


def seed_installation(backup):
    initialize_django()
    from annotation.simulation.runner import simulate_copy
    from console.accounts import create_token, get_or_create_first_admin
    from tellwhy.server.backups import write_backup
    from tests import studies

    # PostgreSQL sorts the keys of JSON by length, so these are in another order there.
    studies.load_test_dataset(
        [row | {"zone": row["genre"][0], "a_long_key": "Ünï 🙂"} for row in studies.make_records(INSTANCE_COUNT)]
    )
    simulate_copy(
        studies.create_draft_study(name="small", dataset={"sample": {"size": 16}}, annotators_per_item=2), "rehearsed"
    )
    secrets = {
        "code": studies.create_open_study(annotators_per_item=10).code,
        "token": create_token(get_or_create_first_admin()),
    }
    write_backup(Path(backup))
    print(json.dumps(secrets))


def submit_blocking_job(directory):
    """Submit four work units, each of which explains a quarter of the dataset."""
    initialize_django()
    from corpus.models import Dataset
    from jobs.queue import build_work_unit, submit_job
    from verbalizers import services as store

    explanation_set = store.get_or_create_set(Dataset.get_by_name("pets"), "concise")
    ids = store.find_missing_ids(explanation_set)
    submit_job(
        "Blocking",
        [
            build_work_unit("test.compute_and_block", directory=directory, set_id=explanation_set.pk, ids=ids[index::4])
            for index in range(4)
        ],
    )


@register_handler("test.compute_and_block")
def compute_and_block(progress, directory, set_id, ids):
    """Store half of the explanations, create a marker file, and store the rest once the file `go` exists."""
    from verbalizers.services import compute_explanations

    compute_explanations(progress, set_id, ids[::2])
    Path(directory, f"blocked-{os.getpid()}").touch()
    while not Path(directory, "go").exists():
        progress(0.5)
        time.sleep(0.02)
    if Path(directory, "break").exists():
        raise RuntimeError("This work unit always fails.")
    if Path(directory, "die").exists():
        os._exit(1)
    compute_explanations(progress, set_id, ids)


if __name__ == "__main__":
    seed_installation(sys.argv[1])
