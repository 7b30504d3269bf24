import pandas as pd
import pytest

from annotation.queries.answer_tables import build_answer_table, build_report_tables, build_stimulus_table
from annotation.services.annotators import exclude_annotator, get_annotator_by_pseudonym, include_annotator
from tests.assertions import assert_bad_input
from tests.studies import AnnotatorClient, build_annotator_table, create_open_study, extract_record_index, make_records

pytestmark = pytest.mark.django_db


def test_answer_table_matches_stimuli_and_answers():
    study, rows = create_open_study(), list(make_records())
    annotator, expected = AnnotatorClient(study.code), []
    annotator.answer_steps(until="trial")
    for position in range(1, 9):
        row, is_rated = rows[extract_record_index(annotator.step["html"])], len(annotator.step["questions"]) > 1
        ratings = {"helpfulness": position % 7 + 1, "ease": 7 - position % 7} if is_rated else {}
        annotator.submit_answer(guess=row["label"], **ratings)
        item_values = {key: row[key] for key in ("prediction", "label")} | {
            "item": row["id"],
            "data_genre": row["genre"],
        }
        expected.append(item_values | ratings | {"guess": row["label"], "position": position})

    table = build_answer_table(study)

    expected = pd.DataFrame(expected).astype({"helpfulness": "Int64", "ease": "Int64"})
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_dtype=False)
    assert table["ease"].isna().tolist() == (table["condition"] == "none").tolist()
    assert table["high_coverage"].tolist() == (table["coverage"] > table["coverage"].mean()).tolist()


def test_tables_are_empty_without_answers():
    study = create_open_study()

    assert [table.empty and "annotator" in table for table in build_report_tables(study).values()] == [True] * 4
    assert len(build_stimulus_table(study)) == 8 * 4


def test_automatic_exclusions_follow_config(advance_time):
    study = create_open_study(["none"], annotators_per_item=4, attention_checks=1, exclude={"min_median_seconds": 2})
    for seconds, fails_checks, steps in [(5, False, 10), (1, False, 10), (5, True, 10), (5, False, 5)]:
        annotator = AnnotatorClient(study.code)
        for _ in range(steps):
            advance_time(seconds=10)
            should_fail = fails_checks and "attention" in annotator.step["html"]
            annotator.submit_answer(
                seconds, **({"guess": "dog" if "“cat”" in annotator.step["html"] else "cat"} if should_fail else {})
            )

    assert list(build_annotator_table(study)["excluded"]) == ["", "too fast", "failed attention checks", "unfinished"]


def test_manual_exclusion_requires_reason_and_is_reversible():
    study = create_open_study()
    AnnotatorClient(study.code).answer_steps()
    annotator = get_annotator_by_pseudonym(study, "a001")
    with assert_bad_input("exclusion_reason_required"):
        exclude_annotator(annotator, " ")

    exclude_annotator(annotator, "knew the model")
    assert set(build_answer_table(study)["excluded"]) == {"by the researcher: knew the model"}
    assert set(build_report_tables(study)["questionnaire"]["excluded"]) == {"by the researcher: knew the model"}
    include_annotator(annotator)
    assert set(build_answer_table(study)["excluded"]) == {""}
