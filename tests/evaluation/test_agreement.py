import krippendorff
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from evaluation.report.analysis import analyze
from evaluation.statistics.agreement import compute_agreement
from tests.evaluation.factories import get_row, make_answers


def compute_table_agreement(table, measure="guess"):
    """Return the statistics for an item-by-annotator array, in which NaN is a missing answer."""
    items, annotators = np.indices(table.shape).reshape(2, -1)
    values = {"guess": table.ravel(), "ease": table.ravel()}
    answers = pd.DataFrame({"_unit": items, "_item": items, "_annotator": annotators, **values})
    return {row.statistic: row for row in compute_agreement(answers, measure, is_nominal=measure == "guess")}


def generate_tables(cells):
    return st.integers(2, 5).flatmap(
        lambda n: st.lists(st.lists(cells, min_size=n, max_size=n), min_size=1, max_size=9)
    )


@given(generate_tables(st.integers(0, 3)))
def test_fleiss_kappa_matches_statsmodels(rows):
    table = np.array(rows)
    assume(len(np.unique(table)) > 1)

    assert compute_table_agreement(table)["fleiss_kappa"].value == pytest.approx(
        fleiss_kappa(aggregate_raters(table)[0])
    )


@given(generate_tables(st.sampled_from([1, 2, 3, 5, 7, np.nan])))
def test_alpha_matches_krippendorff_package_with_missing_values(rows):
    table = np.array(rows, dtype=float)
    paired = table[(~np.isnan(table)).sum(axis=1) > 1]
    assume(len(np.unique(paired[~np.isnan(paired)])) > 1)

    for measure, level in (("guess", "nominal"), ("ease", "ordinal")):
        statistics = compute_table_agreement(table, measure)
        expected = krippendorff.alpha(table.T, level_of_measurement=level)
        assert statistics["krippendorff_alpha"].value == pytest.approx(expected, abs=1e-9)
        for row in statistics.values():
            assert row.reason or row.low <= row.value <= row.high <= 100


def test_kappa_with_unequal_rater_counts_follows_gwet():
    statistics = compute_table_agreement(np.array([[0, 0, 1], [1, 1, np.nan], [0, np.nan, np.nan]]))

    observed, first = (1 / 3 + 1) / 2, (2 / 3 + 0 + 1) / 3
    chance = first**2 + (1 - first) ** 2
    assert statistics["fleiss_kappa"].value == pytest.approx((observed - chance) / (1 - chance))
    assert (statistics["raw_agreement"].value, statistics["raw_agreement"].units) == (pytest.approx(100 * observed), 2)


def test_kappa_is_undefined_for_constant_guesses():
    table = analyze(make_answers().assign(guess="cat")).agreement

    kappa, raw = (
        get_row(table, condition="all", measure="guess", statistic=s) for s in ("fleiss_kappa", "raw_agreement")
    )
    assert np.isnan(kappa["value"]) and "Every answer is the same" in kappa["reason"]
    assert raw["value"] == 100 and raw["low"] < 100


def test_agreement_is_undefined_for_single_annotator():
    table = analyze(make_answers(annotators=1)).agreement

    assert table["value"].isna().all() and set(table["reason"]) == {"No item has two annotators in one condition."}


def test_pooled_agreement_treats_each_condition_as_separate_unit():
    answers = make_answers(conditions=["a", "b"])
    answers["guess"] = answers["condition"].map({"a": "cat", "b": "dog"})

    kappa = get_row(analyze(answers).agreement, condition="all", statistic="fleiss_kappa")

    assert (kappa["value"], kappa["units"]) == (1, 24)
