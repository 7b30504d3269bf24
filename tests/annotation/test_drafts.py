from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from annotation.models import Study
from annotation.screens.previews import render_item_previews
from annotation.services.drafts import compute_explanations, delete_study, update_draft
from annotation.services.enrollment import JoinRequest, allocate_offline_slots, join_study
from annotation.services.lifecycle import change_state
from annotation.simulation.runner import simulate_copy
from corpus.exceptions import BadInput
from tests.assertions import assert_bad_input
from tests.studies import (
    CONDITIONS,
    AnnotatorClient,
    create_draft_study,
    create_open_study,
    parse_study_file,
)

pytestmark = pytest.mark.django_db


def test_create_study_rejects_pretest_without_remaining_trials():
    with assert_bad_input("pretest_too_long", pretest=6, trial_count=6):
        create_draft_study(dataset={"teaching": 2}, design="learn-then-test", pretest=6)


def test_create_study_rejects_unknown_and_duplicate_names():
    create_draft_study()
    with assert_bad_input("duplicate_study_name", name="study"):
        create_draft_study()
    with assert_bad_input("dataset_not_found", name="wild"):
        create_draft_study(name="other", dataset={"name": "wild"})
    with assert_bad_input("unknown_method", method="heatmp"):
        create_draft_study(["heatmp"], name="other")


def test_draft_previews_every_item_in_every_condition():
    previews = render_item_previews(study := create_draft_study(), list(study.items.all()))
    assert len(previews) == 8
    for preview in previews:
        html_by_condition = preview.html_by_condition
        assert list(html_by_condition) == CONDITIONS and len(set(html_by_condition.values())) == 4


@pytest.mark.parametrize("is_offline", [False, True])
def test_delete_study_rejects_study_with_human_annotators(is_offline):
    study = create_open_study()
    delete_study(simulate_copy(study))
    if is_offline:
        allocate_offline_slots(study, 1)
    else:
        AnnotatorClient(study.code)

    with assert_bad_input("study_has_annotators"):
        delete_study(study)
    assert list(Study.objects.values_list("pk", "state")) == [(study.pk, "open")]


def test_compute_explanations_rejects_frozen_study():
    with assert_bad_input("study_frozen", name="study"):
        compute_explanations(create_open_study())


def test_join_study_rejects_deleted_study():
    study = create_open_study()
    delete_study(Study.objects.get())

    with assert_bad_input("study_deleted"):
        join_study(study, JoinRequest())


@pytest.mark.django_db(transaction=True)
def test_delete_that_races_a_join_lets_exactly_one_succeed(live_server):
    with httpx.Client(base_url=live_server.url, timeout=60) as http, ThreadPoolExecutor(1) as pool:
        for index in range(4):
            study = create_open_study(["none"], name=f"study {index}")
            joining = pool.submit(AnnotatorClient, study.code, http)
            with suppress(BadInput):
                delete_study(study)
            status_code = joining.result().joined.status_code
            assert (status_code, Study.objects.filter(name=study.name).exists()) in {
                (201, True),
                (404, False),
                (409, False),
            }


def test_update_draft_rejects_stale_revision_and_accepts_retry():
    study = create_draft_study()
    first, second = (study.config.model_copy(update={"title": title}) for title in ("First", "Second"))
    for _ in range(2):
        update_draft(study, first, study.revision)

    with assert_bad_input("stale_revision", keys=["title"]):
        update_draft(study, second, study.revision)
    assert Study.objects.get().config.title == "First"


@pytest.mark.parametrize(
    "line",
    [
        "helpfulness: false",
        "ease: {text: No}",
        "guess: off",
        "consent: true",
        "instructions: none",
        "prolific: {completion_code: false}",
        "questions: {after: [{name: a, text: false}]}",
    ],
)
def test_study_file_rejects_boolean_as_wording(line):
    with assert_bad_input("boolean_as_wording"):
        parse_study_file(f"name: a\ndatasets: [{{name: pets, conditions: [none]}}]\n{line}")


def test_stored_draft_with_boolean_wording_loads_and_cannot_open():
    Study.objects.update(source=create_draft_study().source | {"guess": "false"})
    study = Study.objects.get()

    assert study.config.guess == "false"
    with assert_bad_input("boolean_as_wording"):
        change_state(study, "open")
