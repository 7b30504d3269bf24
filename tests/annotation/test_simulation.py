import pytest

from annotation.models import Study
from annotation.queries.answer_tables import build_answer_table
from annotation.simulation.runner import simulate_copy
from jobs.leases import LeaseLost
from tests.studies import (
    AnnotatorClient,
    create_draft_study,
    load_test_dataset,
    make_records,
)

pytestmark = pytest.mark.django_db


def test_simulate_copy_creates_marked_unjoinable_study():
    study = create_draft_study(
        attention_checks=1, invitation_only=True, questions={"after": [{"name": "note", "text": "Well?"}]}
    )

    simulated = simulate_copy(study)

    table = build_answer_table(simulated)
    assert (len(table), set(table["simulated"]), set(table["excluded"])) == (32, {True}, {""})
    assert table["annotator"].str.startswith("simulated-").all()
    assert table.equals(build_answer_table(simulate_copy(study)))
    assert (study.state, study.annotators.count()) == ("draft", 0)
    assert AnnotatorClient(simulated.code).joined.status_code == 404


def test_simulate_copy_batches_queries(django_assert_max_num_queries, monkeypatch):
    load_test_dataset(make_records(100))
    study = create_draft_study(["none"], trials_per_annotator=2)
    monkeypatch.setattr("annotation.simulation.runner.ANSWER_BATCH_SIZE", 100)

    with django_assert_max_num_queries(60):
        simulated = simulate_copy(study)
    assert build_answer_table(simulated).groupby("annotator").size().tolist() == [2] * 50


def test_cancelled_simulation_deletes_copy(monkeypatch):
    monkeypatch.setattr("annotation.simulation.runner.ANSWER_BATCH_SIZE", 1)
    fractions = []

    def record_progress(fraction):
        fractions.append(fraction)
        if fraction > 0.7:
            raise LeaseLost

    with pytest.raises(LeaseLost):
        simulate_copy(study := create_draft_study(), progress=record_progress)
    assert fractions == [0.625, 0.75] and list(Study.objects.all()) == [study]
