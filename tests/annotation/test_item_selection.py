from collections import Counter

import pytest

from annotation.models import Study
from tests.assertions import assert_bad_input
from tests.studies import (
    AnnotatorClient,
    create_draft_study,
    create_open_study,
    extract_record_index,
    get_item_keys,
    load_test_dataset,
    make_records,
)

pytestmark = pytest.mark.django_db


def test_text_shared_by_datasets_is_selected_once():
    load_test_dataset(name="first")
    load_test_dataset(name="second")
    datasets = [{"name": name, "conditions": ["none"], "sample": {"size": 3}} for name in ("first", "second")]
    datasets[0] |= {"practice": 2}

    steps = AnnotatorClient(create_open_study(datasets=datasets).code).answer_steps()

    assert sorted(
        extract_record_index(step["html"]) for step in steps if step["kind"] in ("practice", "trial")
    ) == list(range(8))
    with assert_bad_input("too_few_instances", required=4, available=3, already_used=5):
        create_draft_study(name="larger", datasets=[datasets[0], datasets[1] | {"sample": {"size": 4}}])


def test_sample_depends_on_seed_and_satisfies_constraints():
    load_test_dataset(make_records(80))
    sample = {"sample": {"size": 16, "max_words": 9, "min_coverage": 0.3, "model_wrong": 0.5}}
    first, same, other = (
        create_draft_study(dataset=sample, name=name, seed=seed) for name, seed in zip("abc", [1, 1, 2], strict=True)
    )

    assert get_item_keys(first) == get_item_keys(same) != get_item_keys(other)
    assert set(Counter(first.items.values_list("instance__label", "instance__prediction")).values()) == {4}
    assert all(item.coverage >= 0.3 for item in first.items.all())


def test_infeasible_sample_reports_filter_counts():
    rows = list(make_records())
    load_test_dataset(
        [*rows, rows[0] | {"id": "twin"}, rows[1] | {"id": "long", "tokens": ["a"] * 20, "scores": [1] * 20}]
    )

    with assert_bad_input("too_few_instances", required=10, available=8, too_long=1, duplicate=1):
        create_draft_study(dataset={"sample": {"size": 10, "max_words": 10}})
    assert not Study.objects.exists()


def test_equal_labels_rejects_label_removed_by_filters():
    load_test_dataset(
        [
            row | {"tokens": row["tokens"][:3], "scores": [1] * 3} if row["label"] == "cat" else row
            for row in make_records()
        ]
    )

    with assert_bad_input("label_filtered_out", label="dog"):
        create_draft_study(dataset={"sample": {"size": 4, "max_words": 5, "equal_labels": True}})


def test_duplicate_detection_ignores_case_and_whitespace():
    rows = list(make_records(4))
    uppercase_rows = [row | {"id": f"loud-{row['id']}", "text": "  ".join(row["tokens"]).upper()} for row in rows]
    load_test_dataset(rows + uppercase_rows)

    assert get_item_keys(create_draft_study(["none", "heatmap"], {"practice": 2})) == [row["id"] for row in rows]
