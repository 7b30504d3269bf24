import pandas as pd
import pytest

from evaluation.readers.answers import read_answers
from evaluation.report.analysis import analyze
from evaluation.report.findings import build_findings, describe_sample_size
from evaluation.report.formatting import format_list, format_number, format_p_value
from evaluation.report.methods_section import build_methods_paragraph
from tests.evaluation.factories import make_answers

pytestmark = pytest.mark.integration


def get_findings_by_topic(answers):
    return {result.topic: result for result in build_findings(analyze(answers))}


def set_correct_item_counts(answers, **items):
    """Make guesses correct on the first `items[condition]` items of each condition, and wrong on the rest."""
    right = answers["item"].astype(int) < answers["condition"].map(items)
    return answers.assign(
        guess=answers["prediction"].where(right, answers["prediction"].map({"cat": "dog", "dog": "cat"}))
    )


def test_findings_for_reference_answers(reference):
    result = get_findings_by_topic(read_answers(reference / "imdb-study/answers.csv"))

    assert result["Guessing the prediction"].verdict.startswith(
        "Given the number of comparisons, the leads of llm over rationale and llm over template could still be chance"
    )
    assert "The other pairs cannot be told apart." in result["Guessing the prediction"].evidence
    assert "from 85.9% with rationale to 94.1% with llm" in result["Guessing the prediction"].evidence
    assert result["Helpfulness"].verdict == (
        "Helpfulness was clearly higher with llm than with heatmap, rationale and template."
    )
    assert "Fleiss' κ is 0.762" in result["Agreement"].evidence


def test_verdict_starts_with_contrasts_against_control():
    answers = set_correct_item_counts(
        make_answers(6, 20, ["none", "good", "bad", "same"]), none=10, good=20, bad=0, same=11
    )
    result = get_findings_by_topic(answers)["Guessing the prediction"]

    assert (
        result.verdict == "Accuracy was clearly higher with good and clearly lower with bad than with no explanation."
    )
    assert result.evidence.startswith(
        "Without one it was 50.0%, and it changed by +50.0 points with good (95% interval"
    )
    assert "+5.0 with same" in result.evidence
    assert "clearly higher with good than with bad and same, and with same than with bad." in result.evidence


def test_insignificant_difference_is_not_reported_as_absent():
    level = get_findings_by_topic(set_correct_item_counts(make_answers(6, 20, ["a", "b", "c"]), a=10, b=11, c=9))[
        "Guessing the prediction"
    ]
    assert level.verdict == "The conditions cannot be told apart."
    result = get_findings_by_topic(set_correct_item_counts(make_answers(6, 20), none=10, heatmap=11, template=9))[
        "Guessing the prediction"
    ]
    assert result.verdict == "The answers cannot tell whether any explanation changed accuracy."
    assert "is still possible" in result.evidence


@pytest.mark.parametrize(
    ("control", "expected_subject"), [("none", "the change with heatmap"), ("plain", "the lead of heatmap over plain")]
)
def test_unadjusted_significance_is_explained_in_verdict(control, expected_subject):
    answers = make_answers(8, 40, [control, "heatmap", "template"])
    report = analyze(set_correct_item_counts(answers, **{control: 20, "heatmap": 26, "template": 23}))

    (contrast,) = report.contrasts.query("subset == 'all' and measure == 'accuracy' and low * high > 0").itertuples()
    assert contrast.p < 0.05 < contrast.p_adjusted
    assert build_findings(report)[0].verdict == (
        f"Given the number of comparisons, {expected_subject} "
        "could still be chance, although its own interval leaves out 0."
    )


@pytest.mark.parametrize(("second", "others"), [("unfinished", ""), ("too fast", " except those who are excluded")])
def test_finding_explains_that_nobody_has_finished(second, others):
    answers = make_answers(2, 2)
    result = get_findings_by_topic(
        answers.assign(excluded=answers["annotator"].map({"A0": "unfinished", "A1": second}))
    )

    assert result["No results"].verdict.startswith(f"Nobody has finished yet{others}, and")


def test_methods_paragraph_counts_withdrawals():
    annotators = pd.DataFrame({"annotator": ["A0", "A1", "A2"], "state": ["finished", "withdrawn", "withdrawn"]})

    methods = build_methods_paragraph(analyze(make_answers(1, 2), annotators=annotators))

    assert "We erased the answers of 2 further annotators who withdrew." in methods


def test_format_p_value_has_four_decimals():
    assert [format_p_value(p) for p in (0.00009, 0.0005, 0.04996, 1)] == ["< 0.0001", "0.0005", "0.0500", "1.0000"]


def test_findings_explain_undefined_statistics():
    result = get_findings_by_topic(make_answers(2).assign(guess="cat"))

    assert "No difference can be tested. A test needs 5 annotators" in result["Helpfulness"].evidence
    assert "the same guess 100.0% of the time. Fleiss' κ is undefined. Every answer" in result["Agreement"].text
    assert get_findings_by_topic(make_answers(1))["Agreement"].verdict == "Agreement cannot be measured."
    assert (
        get_findings_by_topic(make_answers().assign(excluded="late"))["No results"].verdict
        == "Every answer is excluded."
    )


def test_findings_are_per_dataset_and_count_exclusions():
    films, news = make_answers(2, 4).assign(dataset="films", excluded=""), make_answers(1, 4).assign(dataset="news")
    report = analyze(pd.concat([films, news.assign(excluded="late")]))

    assert [result.topic for result in build_findings(report)][-2:] == ["Agreement (films)", "No results (news)"]
    assert describe_sample_size(report) == "24 answers from 2 annotators on 4 items, not counting 12 excluded answers."
    assert "We left out 12 answers from 1 annotator (late)." in build_methods_paragraph(report)


@pytest.mark.parametrize(
    ("value", "text"), [(3.625, "+3.63"), (2.675, "+2.68"), (-0.004, "0.00"), (-0.005, "−0.01"), (float("nan"), "–")]
)
def test_format_number_rounds_half_up(value, text):
    assert format_number(value, signed=True) == text


def test_format_list_truncates_long_lists():
    assert [format_list(list("abcde")[:size], 4) for size in (1, 2, 4, 5)] == [
        "a",
        "a and b",
        "a, b, c and d",
        "a, b, c and 2 more",
    ]
