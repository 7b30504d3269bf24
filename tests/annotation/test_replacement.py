from collections import Counter

import pytest

from annotation.queries.answer_tables import build_answer_table
from annotation.queries.metadata import get_study_metadata
from annotation.services.drafts import compute_explanations
from annotation.services.lifecycle import change_state
from annotation.services.replacement import replace_invalid_items
from annotation.services.validation import find_explanation_issues
from jobs.runner import run_job
from tests.assertions import assert_bad_input
from tests.studies import (
    AnnotatorClient,
    create_draft_study,
    get_item_keys,
    load_test_dataset,
    make_records,
)
from verbalizers.base import Explanation
from verbalizers.models import StoredExplanation
from verbalizers.services import save_explanations

pytestmark = pytest.mark.django_db


def import_unmasked_explanations(dataset, leaking=()):
    """Store explanations without masking, as if a class had been given a new synonym after the import."""
    explanation_set = dataset.explanation_sets.create(method="imported", options={"name": "theirs"})
    texts = {row.pk: "It is a dog." if row.key in leaking else "Fine." for row in dataset.instances.all()}
    save_explanations(explanation_set, {pk: Explanation(text) for pk, text in texts.items()})


def test_invalid_explanations_block_opening_until_replaced():
    dataset, sample = load_test_dataset(make_records(40)), {"sample": {"size": 8, "model_wrong": 0.5}}
    leaking, missing, *_ = get_item_keys(create_draft_study(name="baseline", dataset=sample))
    import_unmasked_explanations(dataset, [leaking])
    study = create_draft_study(["heatmap", "theirs"], dataset=sample)
    # The release also sampled items that an imported set lacks, and its drafts remain.
    StoredExplanation.objects.filter(set__method="imported", instance__key=missing).delete()
    strata = Counter(study.items.values_list("instance__label", "instance__prediction"))

    with assert_bad_input("invalid_explanations", count=2) as caught:
        change_state(study, "open")
    issues = {error.code: error for error in caught.value.errors[1:]}
    assert {code: error.params["item"] for code, error in issues.items()} == {
        "explanation_leak": leaking,
        "explanation_not_imported": missing,
    }
    assert str(issues["explanation_leak"]) == f"Item {leaking} of pets, in theirs: the explanation leaks 'dog'"

    assert replace_invalid_items(study) == 2
    run_job(compute_explanations(study))
    change_state(study, "open")
    assert Counter(study.shown_items.values_list("instance__label", "instance__prediction")) == strata
    AnnotatorClient(study.code).answer_steps()
    assert set(build_answer_table(study)["item"]) == set(get_item_keys(study)) - {leaking, missing}
    assert get_study_metadata(study).replaced_item_count == 2


def test_invalid_trial_is_dropped_unless_sample_size_is_fixed():
    import_unmasked_explanations(load_test_dataset(), leaking=["secret-6"])
    with assert_bad_input("no_replacement", label="cat", is_misclassified=True):
        replace_invalid_items(create_draft_study(["theirs"], name="sized", dataset={"sample": {"size": 8}}))

    study = create_draft_study(["theirs"])
    assert (replace_invalid_items(study), len(get_item_keys(study)), find_explanation_issues(study)) == (1, 7, [])


def test_invalid_teaching_items_are_replaced_by_trial_items():
    dataset, design = load_test_dataset(make_records(24)), {"design": "learn-then-test", "dataset": {"teaching": 2}}
    import_unmasked_explanations(dataset)
    study = create_draft_study(["theirs"], **design)
    StoredExplanation.objects.filter(instance__in=study.items.filter(role="teaching").values("instance")).delete()

    assert (replace_invalid_items(study), find_explanation_issues(study)) == (2, [])
    assert Counter(study.items.values_list("role", flat=True)) == {"trial": 20, "teaching": 2, "replaced": 2}
