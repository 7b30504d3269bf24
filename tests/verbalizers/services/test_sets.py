from dataclasses import replace

import numpy as np
import pytest
from django.core.management import call_command

from corpus.services import load_dataset, update_meta
from jobs.queue import retry_job, submit_job
from jobs.runner import run_job
from tests.verbalizers.factories import make_records, write_json_lines
from verbalizers.base import Explanation
from verbalizers.services import sets

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def dataset(tmp_path):
    return load_dataset(write_json_lines(tmp_path / "data.jsonl", make_records(5)), "reviews")


def run_compute_job(explanation_set, ids=None):
    return run_job(submit_job("Explain", sets.build_work_units(explanation_set, ids)))


def test_equivalent_options_select_same_set(dataset):
    explanation_set = sets.get_or_create_set(dataset, "template")
    assert sets.get_or_create_set(dataset, "template", {"k": "5", "deviations": 3}) == explanation_set
    assert sets.get_or_create_set(dataset, "template", {"k": 4}) != explanation_set
    assert explanation_set.options["q"] == 0.75


def test_only_relevant_meta_changes_create_new_set(dataset):
    def get_sets():
        return [sets.get_or_create_set(dataset, method) for method in ("heatmap", "template")]

    before = get_sets()
    update_meta(dataset, replace(dataset.meta, classes=("y", "x"), task="rating"))
    assert get_sets() == before
    update_meta(dataset, replace(dataset.meta, noun="film review"))
    assert [new == old for new, old in zip(get_sets(), before, strict=True)] == [True, False]


@pytest.mark.parametrize("method", ["heatmap", "template"])
def test_compute_job_stores_only_missing_explanations(dataset, method, monkeypatch):
    monkeypatch.setattr(sets, "BATCH_SIZE", 2)
    explanation_set = sets.get_or_create_set(dataset, method)
    ids = sets.list_instance_ids(explanation_set)
    run_compute_job(explanation_set, ids[1:2])
    assert list(sets.load_explanations(explanation_set, ids)) == ids[1:2]
    assert [work_unit.size for work_unit in sets.build_work_units(explanation_set)] == [2, 2]
    assert run_compute_job(explanation_set).state == "done"
    expected = sets.get_set_verbalizer(explanation_set).explain(list(sets.load_instances(ids)), dataset.meta)
    assert sets.load_explanations(explanation_set, ids) == dict(zip(ids, expected, strict=True))
    assert sets.build_work_units(explanation_set) == []


def test_retried_job_does_not_repeat_paid_requests(dataset, requested_ids):
    explanation_set = sets.get_or_create_set(dataset, "paid", {"abort_id": "r1", "fail_id": "r3"})
    assert sets.estimate_cost(explanation_set) == "5 requests"
    job = run_compute_job(explanation_set)
    assert (job.state, job.error, requested_ids) == ("failed", "No credit.", ["r4", "r3", "r2"])
    assert sets.estimate_cost(explanation_set) == "3 requests"

    assert sets.get_or_create_set(dataset, "paid") == explanation_set
    retry_job(job)
    assert run_job(job).state == "done"
    assert requested_ids[3:] == ["r3", "r1", "r0"]
    stored = sets.load_explanations(explanation_set, sets.list_instance_ids(explanation_set))
    assert [stored[pk] for pk in sets.list_instance_ids(explanation_set)] == [
        Explanation(f"r{index}") for index in range(5)
    ]
    assert sets.estimate_cost(explanation_set) == ""


def test_save_explanations_keeps_successful_explanation(dataset):
    explanation_set = sets.get_or_create_set(dataset, "template")
    pk = sets.list_instance_ids(explanation_set)[0]
    for explanation in (
        Explanation(error="No."),
        Explanation("first"),
        Explanation("second"),
        Explanation(error="No."),
    ):
        sets.save_explanations(explanation_set, {pk: explanation})
    assert sets.load_explanations(explanation_set, [pk]) == {pk: Explanation("first")}


def test_shading_round_trips_exactly_without_migration(dataset):
    explanation_set = sets.get_or_create_set(dataset, "heatmap")
    ids, shadings = sets.list_instance_ids(explanation_set)[:2], [[0.1 + 0.2, -1.0, 1e-7, np.float64(1 / 3)], None]
    sets.save_explanations(
        explanation_set, {pk: Explanation(shading=shading) for pk, shading in zip(ids, shadings, strict=True)}
    )
    stored = sets.load_explanations(explanation_set, ids)
    assert [stored[pk].shading for pk in ids] == shadings
    call_command("makemigrations", "verbalizers", check=True, verbosity=0)
