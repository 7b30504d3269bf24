import json
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from annotation.models import Study
from annotation.services import drafts
from annotation.services.drafts import create_study
from corpus import storage
from corpus.instances import Meta
from corpus.models import Dataset, StoredInstance
from corpus.readers import dataset_reader
from corpus.services import load_dataset, retire_dataset, submit_load_job, update_meta
from jobs.models import Job
from jobs.runner import run_job
from tests import studies
from tests.assertions import assert_bad_input

pytestmark = pytest.mark.django_db


@pytest.fixture
def dataset_path(tmp_path, monkeypatch):
    """Ten instances, which take several transactions."""
    monkeypatch.setattr(dataset_reader, "BATCH_INSTANCES", 3)
    monkeypatch.setattr(storage, "TRANSACTION_INSTANCES", 3)
    common = {"tokens": ["[CLS]", "caf", "##é", "[SEP]", "ok", "[SEP]"], "scores": [0, 0.5, 0.25, 0, -1, 0]}
    records = [common | {"id": n, "prediction": "ab"[n % 2], "genre": {"n": n}} for n in range(10)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return tmp_path / "a.jsonl"


def test_load_round_trips_and_hides_partial_dataset(dataset_path):
    seen = []
    load_dataset(dataset_path, "one", progress=lambda share: seen.append((share, Dataset.objects.get().state)))
    assert len(seen) > 2 and seen[-1][0] == 1 and {state for _, state in seen} == {"loading"}
    dataset = Dataset.get_by_name("one")
    assert (dataset.size, dataset.meta) == (10, Meta(classes=("a", "b")))
    instance = dataset.instances.get(position=7).instance
    assert (instance.id, instance.words, instance.scores.tolist(), instance.second) == (
        "7",
        ["café", "ok"],
        [0.75, -1],
        1,
    )
    assert (instance.prediction, instance.label, instance.extra) == ("b", None, {"genre": {"n": 7}})


def test_failed_load_keeps_previous_dataset(dataset_path):
    old = load_dataset(dataset_path, "one")
    dataset_path.write_text(dataset_path.read_text() + "broken")
    with assert_bad_input("invalid_json", number=11):
        load_dataset(dataset_path, "one", replace=True)
    assert list(Dataset.objects.all()) == [old] == [Dataset.get_by_name("one")] and StoredInstance.objects.count() == 10


def test_load_requires_replace_for_existing_name(dataset_path):
    load_dataset(dataset_path, "one")
    with assert_bad_input("dataset_exists", name="one"):
        load_dataset(dataset_path, "one")
    new = load_dataset(dataset_path, "one", replace=True)
    assert list(Dataset.objects.all()) == [new] and StoredInstance.objects.count() == 10


def test_retire_keeps_referenced_dataset(dataset_path):
    old = load_dataset(dataset_path, "one")
    create_study(
        studies.parse_study_file("name: s\ndatasets: [{name: one, conditions: [none, heatmap], sample: {size: 1}}]")
    )
    retire_dataset(load_dataset(dataset_path, "one", replace=True))
    assert Dataset.objects.get().state == "retired" and old.instances.count() == 10
    assert Study.objects.get().items.first().instance.text == "café\n\nok"


def test_load_deletes_abandoned_dataset(dataset_path):
    load_dataset(dataset_path, "one")
    Dataset.objects.update(state="loading", created=timezone.now() - timedelta(days=1))
    assert [load_dataset(dataset_path, "two")] == list(Dataset.objects.all()) and StoredInstance.objects.count() == 10


def test_update_meta_requires_used_classes(dataset_path):
    dataset = load_dataset(dataset_path, "one")
    update_meta(dataset, meta := Meta(("b", "a"), {"a": ["first"]}, noun="note"))
    assert Dataset.get_by_name("one").meta == meta
    with assert_bad_input("class_in_use", classes=["b"]):
        update_meta(dataset, replace(meta, classes=("a", "c")))


@pytest.mark.django_db(transaction=True)
def test_load_job_with_and_without_model(dataset_path):
    job = run_job(submit_load_job(dataset_path, "one", meta=Meta(("b", "a")), remove=True))
    assert Dataset.objects.get(pk=job.result["dataset"]).meta.classes == ("b", "a") and not dataset_path.exists()
    texts = dataset_path.with_name("texts.csv")
    texts.write_text("text,label\n" + "".join(f"A Great film {n}!,good\nA dull film {n}.,bad\n" for n in range(15)))
    assert "Plain texts need a model" in run_job(submit_load_job(texts, "two")).error
    assert run_job(submit_load_job(texts, "two", model="svm")).state == "done"
    instance = Dataset.get_by_name("two").instances.get(position=0).instance
    assert (instance.text, instance.prediction, instance.words[instance.scores.argmax()]) == (
        "A Great film 0!",
        "good",
        "Great",
    )


def test_load_command(tellwhy, dataset_path):
    assert "Loaded 10 instances as one. Classes: a, b." in tellwhy("load", dataset_path, "--name", "one").stdout
    assert "the replace option" in tellwhy("load", dataset_path, "--name", "one", ok=False).stderr


@pytest.mark.django_db
@pytest.mark.parametrize("left_as", ["loading", "ready"])
def test_load_job_is_idempotent(tmp_path, left_as):
    job = run_job(submit_load_job(studies.write_dataset(tmp_path / "pets.jsonl", studies.make_records()), "pets"))
    Dataset.objects.update(state=left_as)
    job.work_units.update(done=False, leased_until=None)
    Job.objects.update(state="running")

    job = run_job(Job.objects.get())

    dataset = Dataset.objects.get()
    assert (job.result, dataset.state, dataset.instances.count()) == ({"dataset": dataset.pk}, "ready", 8)


@pytest.mark.parametrize("step", ["get_or_create_set", "select_items", "validate_design"])
@pytest.mark.django_db(transaction=True)
def test_replace_during_study_creation_is_reported(monkeypatch, step):
    studies.load_test_dataset()
    run_step = getattr(drafts, step)

    def replace_and_run_step(*arguments, **options):
        studies.load_test_dataset(replace=True)
        return run_step(*arguments, **options)

    monkeypatch.setattr(drafts, step, replace_and_run_step)
    with assert_bad_input("dataset_replaced", name="pets"):
        studies.create_draft_study()
    assert not Study.objects.exists()


def test_load_deletes_dataset_that_a_killed_replace_retired(dataset_path):
    load_dataset(dataset_path, "a")
    Dataset.objects.update(state=Dataset.State.RETIRED)
    assert [load_dataset(dataset_path, "b")] == list(Dataset.objects.all()) and StoredInstance.objects.count() == 10
