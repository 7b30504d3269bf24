import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

import tellwhy
from annotation.queries.answer_tables import build_answer_table
from annotation.queries.metadata import get_study_metadata
from corpus.io.tables import write_csv
from evaluation.readers.answers import read_answers
from evaluation.report.analysis import analyze, summarize_groups
from evaluation.report.tables import get_table_schema
from tests.assertions import assert_bad_input
from tests.evaluation.factories import assert_reports_equal, get_row, make_answers
from tests.studies import AnnotatorClient, create_open_study, load_test_dataset, make_records

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def imdb_report(reference):
    return tellwhy.analyze(pd.read_csv(reference / "imdb-study/answers.csv"))


def test_report_matches_reference_values(reference, imdb_report):
    expected, result = (
        json.loads((reference / "imdb-study/expected.json").read_text()),
        json.loads(imdb_report.to_json()),
    )

    for name, keys in (
        ("cells", ("subset", "condition", "measure")),
        ("agreement", ("condition", "measure", "statistic")),
    ):
        actual = {tuple(row[key] for key in keys): row for row in result[name]}
        for row in expected[name]:
            assert {key: actual[tuple(row[key] for key in keys)][key] for key in row} == pytest.approx(row, abs=6e-5)


def test_standard_errors_are_close_to_lme4(reference, imdb_report):
    for row in pd.read_csv(reference / "imdb-study/lme4-contrasts.csv").itertuples():
        actual = get_row(imdb_report.contrasts, subset="all", measure=row.measure, a=row.a, b=row.b)

        assert actual["standard_error"] == pytest.approx(row.standard_error, rel=0.25)
        assert (actual["p"] < 0.05) == (row.p < 0.05)


def test_json_has_null_and_reason_for_undefined_values(report):
    result = json.loads(report.to_json())

    unrated = next(row for row in result["cells"] if (row["condition"], row["measure"]) == ("none", "ease"))
    assert (unrated["mean"], unrated["n"]) == (None, 0) and "nothing to rate" in unrated["reason"]
    assert result["cells"][0]["reason"] is None and result["cells"][0]["dataset"] == "all"
    assert not result["simulated"]


def test_control_contrasts_come_first_and_omit_ratings(report):
    pairs = report.contrasts.query("subset == 'all'")[["measure", "a", "b"]].to_numpy().tolist()

    assert report.conditions == {"all": ["none", "heatmap", "template"]}
    assert pairs == [
        ["accuracy", "heatmap", "none"],
        ["accuracy", "template", "none"],
        ["accuracy", "template", "heatmap"],
        ["helpfulness", "template", "heatmap"],
        ["ease", "template", "heatmap"],
    ]


def test_holm_family_is_dataset_subset_and_measure(answers, report):
    other = make_answers(classes=("sport", "world", "science"), seed=2).iloc[40:]
    both = analyze(pd.concat([answers.assign(dataset="pets"), other.assign(dataset="news")]))

    family = both.contrasts.query("dataset == 'news' and subset == 'model-right' and measure == 'accuracy'")
    means = both.cells.query("dataset == 'news' and subset == 'model-right' and measure == 'accuracy'")
    means = means.set_index("condition")["mean"]
    assert family["difference"].tolist() == (means[family["a"]].to_numpy() - means[family["b"]].to_numpy()).tolist()
    assert family["p_adjusted"].tolist() == pytest.approx(multipletests(family["p"], method="holm")[1])
    assert both.contrasts.query("dataset == 'pets'")["p_adjusted"].tolist() == pytest.approx(
        report.contrasts["p_adjusted"].tolist(), nan_ok=True
    )


def test_no_test_for_four_annotators_or_outcome_subset(report):
    few = get_row(analyze(make_answers(annotators=4)).contrasts, subset="all", measure="ease")
    wrong = get_row(report.contrasts, subset="simulation-wrong", measure="ease")

    assert few["reason"] == "A test needs 5 annotators in each condition, and template has 4."
    assert "defined by the answers" in wrong["reason"]
    for row in (few, wrong):
        assert np.isfinite(row["difference"]) and row[["low", "high", "p", "p_adjusted"]].isna().all()


def test_report_is_independent_of_row_order(answers, report):
    assert_reports_equal(analyze(answers.sample(frac=1, random_state=1)), report)


def test_superiority_matches_mann_whitney(answers, report):
    a, b = (answers.loc[answers["condition"] == name, "ease"] for name in ("template", "heatmap"))

    row = get_row(report.ordinal, measure="ease")

    assert row["superiority"] == pytest.approx(stats.mannwhitneyu(a, b).statistic / len(a) / len(b))
    assert 0 < row["low"] < row["superiority"] < row["high"] < 1


def test_excluded_answers_count_only_in_dedicated_tables(answers, report):
    cells = {"A0": "fell asleep", "A1": "no", "A2": " FALSE", "A3": "0", "A4": None, "A5": ""}

    result = analyze(answers.assign(excluded=answers["annotator"].map(cells)))

    without = analyze(answers[answers["annotator"] != "A0"])
    for name in ("cells", "contrasts", "agreement", "ratings", "timing", "hardest"):
        pd.testing.assert_frame_equal(result.tables[name], without.tables[name])
    pd.testing.assert_frame_equal(result.cells_with_excluded, report.cells.query("subset == 'all'"))
    assert result.annotators["excluded"].tolist() == ["fell asleep", "", "", "", "", ""]
    assert result.notes == ["Answers marked as excluded (fell asleep): 36."] and report.cells_with_excluded.empty


@pytest.mark.parametrize("truthy_value", ["Yes", "TRUE", "1", 1, 1.0, True, "x"])
def test_truthy_values_mark_exclusion(truthy_value):
    answers = make_answers(2, 2, ["none"])

    result = analyze(answers.assign(excluded=answers["annotator"].map({"A0": truthy_value, "A1": 0})))

    assert result.annotators["excluded"].tolist() == ["excluded", ""]


def test_no_answers_give_empty_report(answers):
    for table in (pd.DataFrame(), answers.iloc[:0], answers.assign(guess="", helpfulness=None, ease=None)):
        empty = analyze(table, by=["genre"])

        assert all(
            frame.empty and list(frame) == list(get_table_schema(name, empty.analysis).columns)
            for name, frame in empty.tables.items()
        )
        assert json.loads(empty.to_json())["cells"] == []


def test_simulated_answers_mark_report():
    answers = make_answers(2, 2)

    assert analyze(answers.assign(simulated="TRUE")).simulated and not analyze(answers.assign(simulated="no")).simulated
    assert analyze(answers.iloc[:0], facts={"simulated": True}).simulated


def test_learn_then_test_uses_post_test_rows_and_adds_gain():
    answers = make_answers(12, 20, ["none"]).drop(columns="position")
    number = answers["annotator"].str[1:].astype(int)
    answers["condition"] = np.where(number < 6, "none", "tree")
    answers["phase"] = np.where((answers["item"].astype(int) + number) % 2, "Pre", "post")
    answers["guess"] = answers["guess"].mask((number >= 6) & (answers["phase"] == "post"), answers["prediction"])
    answers = answers[(number > 0) | (answers["phase"] == "Pre")]  # One left before the test.
    right = 100 * (answers["guess"] == answers["prediction"])
    annotator_means = (
        right.groupby([answers[name] for name in ("condition", "annotator", "phase")]).mean().unstack().dropna()
    )
    gains = (annotator_means["post"] - annotator_means["Pre"]).groupby("condition").mean()

    result = analyze(answers)

    assert get_row(result.cells, subset="all", condition="tree", measure="accuracy")[["mean", "n"]].tolist() == [
        100,
        60,
    ]
    gain = get_row(result.cells, subset="all", condition="none", measure="gain")
    assert (gain["mean"], gain["annotators"]) == (pytest.approx(gains["none"]), 5)
    contrast = get_row(result.contrasts, subset="all", measure="gain")
    assert contrast["difference"] == pytest.approx(gains["tree"] - gains["none"])
    assert contrast["low"] < contrast["difference"] < contrast["high"] and 0 < contrast["p"] < 1
    assert result.confusion["count"].sum() == 110


def test_summarize_groups_matches_report_subsets(report):
    wrong = report.answers["label"] != report.answers["prediction"]

    result = summarize_groups(
        report.answers, {"model-wrong": wrong, "all": wrong | ~wrong, "nothing": wrong & ~wrong}, "paper"
    )

    for name in ("cells", "contrasts"):
        actual, expected = (getattr(source, name).query("subset == 'model-wrong'") for source in (result, report))
        pd.testing.assert_frame_equal(actual.reset_index(drop=True), expected.reset_index(drop=True))
    kappa = {"condition": "all", "statistic": "fleiss_kappa"}
    assert get_row(result.agreement, subset="all", **kappa)["value"] == get_row(report.agreement, **kappa)["value"]


@pytest.mark.django_db
def test_study_and_exported_table_give_equal_reports(tmp_path):

    load_test_dataset([row | {"Main Genre": row["genre"]} for row in make_records()])
    study = create_open_study(["template", "none"], annotators_per_item=3)
    for number in range(6):
        AnnotatorClient(study.code).answer_steps(None if number else 5)
    write_csv(build_answer_table(study), tmp_path / "answers.csv")

    direct = analyze(build_answer_table(study), facts=get_study_metadata(study).to_facts())

    assert_reports_equal(analyze(read_answers(tmp_path / "answers.csv")), direct)
    assert_reports_equal(analyze(direct.answers), direct)
    assert "main_genre: horror" in set(direct.cells["subset"]) and len(direct.cells_with_excluded)


def test_progress_is_monotonic(answers):
    fractions = []

    analyze(pd.concat([answers.assign(dataset=name) for name in "ab"]).iloc[::5], progress=fractions.append)

    assert fractions == sorted(fractions) and fractions[0] >= 0 and 0.9 < fractions[-1] <= 1


def test_analyze_rejects_missing_column(answers):
    with assert_bad_input("missing_columns", columns=["prediction"]):
        analyze(answers.drop(columns="prediction"))


ANSWER_ROWS = st.fixed_dictionaries(
    {
        "dataset": st.sampled_from("de"),
        "annotator": st.integers(0, 6),
        "item": st.integers(0, 3),
        "condition": st.sampled_from(["none", "b"]),
        "guess": st.sampled_from(["x", "x", ""]),
        "label": st.sampled_from(["x", "y", ""]),
        "ease": st.sampled_from([1, 7, None]),
        "phase": st.sampled_from(["pre", "post", "post"]),
        "excluded": st.sampled_from(["", "", "", "yes"]),
    }
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=15)
@given(st.lists(ANSWER_ROWS, min_size=1, max_size=60))
def test_undefined_values_have_reason(rows):
    table = pd.DataFrame(rows).drop_duplicates(["dataset", "annotator", "item", "condition"])

    result = analyze(table.assign(prediction=np.where(table["item"] == 3, "y", "x")), classes=["x"])

    for name, frame in result.tables.items():
        if "reason" in frame:
            numbers = frame.select_dtypes(float)
            if "test_reason" in frame:  # A baseline's test has its own reason.
                assert (numbers[["p", "p_adjusted"]].notna().all(axis=1) | (frame["test_reason"] != "")).all()
                numbers = numbers.drop(columns=["p", "p_adjusted"])
            assert (numbers.notna().all(axis=1) | (frame["reason"] != "")).all(), name
            assert not np.isinf(numbers).any(axis=None)
