import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evaluation.report.analysis import analyze
from tests.assertions import assert_bad_input
from tests.evaluation.factories import get_row, make_answers

pytestmark = pytest.mark.integration


def count_subset_guesses(report):
    """The number of guesses in each subset."""
    return report.cells.query("measure == 'accuracy'").groupby("subset", sort=False)["n"].sum().to_dict()


def test_subset_sizes(answers, report):
    assert count_subset_guesses(report) == {
        "all": 216,
        "high-coverage": 108,
        "model-wrong": 54,
        "simulation-wrong": (answers["guess"] != answers["prediction"]).sum(),
        "model-right": 162,
        "label: cat": 162,
        "label: dog": 54,
        "prediction: cat": 108,
        "prediction: dog": 108,
        **dict.fromkeys(["length: 1 to 4 words", "length: 5 to 8 words", "length: 9 to 12 words"], 72),
        **dict.fromkeys(["position: 1 to 12", "position: 13 to 24", "position: 25 to 36"], 72),
    }


def test_subset_without_source_column_has_reason(answers):
    cells = analyze(answers[["annotator", "item", "condition", "prediction", "guess"]]).cells

    assert get_row(cells, subset="high-coverage", condition="none")["reason"] == "The answers have no coverage."
    assert get_row(cells, subset="model-wrong", condition="none")["reason"] == "The answers have no true labels."


def test_high_coverage_uses_item_mean_unless_column_is_given(answers):
    unbalanced = answers[(answers["item"] >= "006") | (answers["annotator"] == "A0")]
    variant = answers.assign(
        coverage=answers["coverage"].where(answers["condition"] == "template", 1 - answers["coverage"] ** 4)
    )

    assert (
        count_subset_guesses(analyze(unbalanced))["high-coverage"]
        == count_subset_guesses(analyze(variant))["high-coverage"]
        == 108
    )
    assert count_subset_guesses(analyze(answers.assign(coverage=0.1)))["high-coverage"] == 0
    assert (
        count_subset_guesses(analyze(answers.assign(high_coverage=(answers["item"] == "000").astype(str))))[
            "high-coverage"
        ]
        == 18
    )


def test_by_accepts_any_column():
    answers = make_answers(5, 15, ["a", "b"])
    number = answers["item"].astype(int)
    answers = answers.assign(data_genre=np.where(number < 5, "drama", "horror"), data_year=1990 + number, Lab="east")

    default_report, requested = analyze(answers), analyze(answers, by=["Year", "lab", "ease"])

    assert count_subset_guesses(default_report)["genre: drama"] == 50 and not any(
        name.startswith(("year", "lab:")) for name in count_subset_guesses(default_report)
    )
    assert (count_subset_guesses(requested)["year: 1995 to 1999"], count_subset_guesses(requested)["lab: east"]) == (
        50,
        150,
    )
    assert "defined by the answers" in get_row(requested.contrasts, subset="ease: 7", measure="accuracy")["reason"]
    with assert_bad_input("unknown_breakdown_column", columns=["colour"]):
        analyze(answers, by=["colour"])


def test_baselines_score_fixed_strategies(report):
    assert report.baselines.query("condition == 'none'")["mean"].tolist() == pytest.approx([75, 50])


def test_ratings_confusion_and_timing_match_answers(answers, report):
    variant = answers[answers["condition"] == "heatmap"]
    cats = variant[variant["prediction"] == "cat"]

    assert (
        get_row(report.ratings, condition="heatmap", measure="ease", rating=3)["count"] == (variant["ease"] == 3).sum()
    )
    mistaken = get_row(report.confusion, condition="heatmap", prediction="cat", guess="dog")
    assert mistaken["percent"] == pytest.approx(100 * (cats["guess"] == "dog").mean())
    assert get_row(report.timing, condition="heatmap")["median_seconds"] == variant["seconds"].median()


def test_hardest_item_comes_first_with_explanations(answers):
    answers = answers.assign(explanation=answers["condition"] + answers["item"])
    answers.loc[answers["item"] == "002", "guess"] = "dog"
    answers.loc[answers["condition"] == "heatmap", "text"] = ""

    rows = analyze(answers).hardest.head(3)[["item", "item_accuracy", "explanation", "text"]]

    explanations = ["none002", "heatmap002", "template002"]
    assert rows.to_numpy().tolist() == [["002", 0, explanation, "word word word"] for explanation in explanations]


def test_annotator_agreement_is_against_other_annotators():
    answers = make_answers(3, 4, ["none"])
    answers["guess"] = answers["prediction"].mask(answers["annotator"] == "A2", "cat")
    progress = pd.DataFrame({"annotator": ["A2", "A10"], "state": "working", "trials": [4, 0], "failed_checks": [1, 0]})

    table = analyze(answers, annotators=progress).annotators

    assert table["annotator"].tolist() == ["A0", "A1", "A2", "A10"]
    assert table[["accuracy", "agreement", "same_guess"]].head(3).to_numpy().tolist() == [[100, 75, 50]] * 2 + [
        [50, 50, 100]
    ]
    assert get_row(table, annotator="A2")[["state", "failed_checks"]].tolist() == ["working", 1]


def test_questionnaire_and_custom_questions_are_summarized():
    answers, values = make_answers(2, 2, ["a"]), [4, 3, 4, 2, 3, 3]
    requested = {"annotator": list("ABCDEFG"), "question": "concise", "excluded": [""] * 6 + ["too fast"]}
    questionnaire = pd.DataFrame(
        requested | {"condition": "a", "statement": "They were concise.", "value": [*values, 1]}
    )
    variant = pd.DataFrame(
        requested | {"when": "before", "text": "Age?", "value": ["30", "9", "30", "", "30", "9", "50"]}
    )

    report = analyze(answers.assign(question_sure=[2, 2, 5, None]), questionnaire=questionnaire, own_answers=variant)

    row = get_row(report.questionnaire, statement="They were concise.")
    expected = [np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval(), 6, 0, 3]
    assert row[["mean", "low", "high", "n", "count_1", "count_3"]].tolist() == pytest.approx(expected)
    assert report.own_questions[["when", "value", "count"]].to_numpy().tolist() == [
        ["during", "2", 2],
        ["during", "5", 1],
        ["before", "9", 2],
        ["before", "30", 3],
    ]
    with assert_bad_input("value_out_of_range", number=0):
        analyze(answers, questionnaire=questionnaire.assign(value="6"))
