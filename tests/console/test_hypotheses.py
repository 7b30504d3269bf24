import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from statsmodels.stats.multitest import multipletests

from annotation.config import StudyConfig
from annotation.services.annotators import exclude_annotator
from annotation.services.lifecycle import change_state
from corpus.io.validation import validate_model
from evaluation.exporters.supplement import read_supplement
from evaluation.report.analysis import analyze
from evaluation.report.findings import build_findings
from evaluation.services import build_preregistration, export_study, get_study_report
from tests.assertions import assert_bad_input
from tests.studies import AnnotatorClient, create_draft_study, create_open_study, make_study_source

HYPOTHESIS = {"measure": "accuracy", "a": "heatmap", "b": "none", "difference": 10}


def make_hypothesis(a, b, difference, measure="ease"):
    return {"measure": measure, "a": a, "b": b, "difference": difference}


def make_ratings():
    rng = np.random.default_rng(1)
    means = {"low": 3, "middle": 4, "same": 4, "high": 5}
    rows = [
        (annotator, item, condition, mean + rng.integers(-2, 3))
        for annotator in range(12)
        for item in range(12)
        for condition, mean in means.items()
    ]
    return pd.DataFrame(rows, columns=["annotator", "item", "condition", "ease"])


def test_report_gives_verdicts_with_holm_over_hypotheses_alone():
    hypotheses = [
        make_hypothesis("high", "low", 1),
        make_hypothesis("low", "middle", 1),
        make_hypothesis("middle", "high", -1),
        make_hypothesis("middle", "same", 1),
    ]
    answers = make_ratings()

    report = analyze(answers, task="rating", hypotheses=hypotheses)

    table, means = report.hypotheses, answers.groupby("condition")["ease"].mean()
    assert list(table["verdict"]) == ["supported", "contradicted", "supported", "undecided"]
    assert list(table["difference"]) == pytest.approx([means[entry["a"]] - means[entry["b"]] for entry in hypotheses])
    assert list(table["p_adjusted"]) == pytest.approx(multipletests(table["p"], method="holm")[1])
    assert ((table["low"] < table["difference"]) & (table["difference"] < table["high"])).all()
    assert set(report.contrasts) < set(table)
    findings = build_findings(report)
    assert findings[0][:2] == ("Hypothesis 1", "Supported.") and "falls short of the expected" in findings[3].evidence


def test_untestable_hypothesis_counts_in_adjustment():
    answers = make_ratings().query("condition != 'same' or annotator < 2")
    hypotheses = [make_hypothesis("high", "low", 1), make_hypothesis("same", "low", 1)]

    tested, untested = analyze(answers, task="rating", hypotheses=hypotheses).hypotheses.itertuples()

    assert tested.p_adjusted == 2 * tested.p
    assert np.isnan(untested.p_adjusted) and untested.verdict == "undecided" and untested.reason


@pytest.mark.parametrize(("a", "b", "verdict"), [("x", "y", "supported"), ("y", "x", "contradicted")])
def test_preference_hypothesis_follows_its_own_order(a, b, verdict):
    answers = make_ratings().query("condition == 'high'")
    answers = answers.assign(condition="x", other_condition="y", preference=(answers["ease"] - 4).clip(-2, 2))

    report = analyze(answers, task="comparison", hypotheses=[make_hypothesis(a, b, 0.5, "preference")])

    (row,) = report.hypotheses.itertuples()
    assert row.verdict == verdict and abs(row.difference) == pytest.approx(answers["preference"].mean())
    assert row.standard_error > 0


def test_analyze_rejects_hypothesis_without_comparison():
    with assert_bad_input("unknown_comparison"):
        analyze(make_ratings(), task="rating", hypotheses=[make_hypothesis("high", "hihg", 1)])


@pytest.mark.parametrize(
    ("overrides", "settings", "code"),
    [
        ({"a": "bars"}, {}, "unknown_condition"),
        ({"a": "none"}, {}, "identical_conditions"),
        ({"difference": 0}, {}, "zero_difference"),
        ({"difference": 100}, {}, "difference_out_of_range"),
        ({"dataset": "films"}, {}, "unknown_dataset"),
        ({"measure": "gain"}, {}, "measure_not_collected"),
        ({"measure": "ease", "difference": 1}, {}, "measure_not_collected"),
        ({"measure": "ease", "b": "template", "difference": 1}, {"ratings": []}, "measure_not_collected"),
        ({"measure": "rair"}, {"task": {"name": "decision", "initial_decision": False}}, "measure_not_collected"),
        ({}, {"datasets": [{"name": name, "conditions": ["none", "heatmap"]} for name in "xy"]}, "ambiguous_dataset"),
        ({}, {"hypotheses": [HYPOTHESIS, HYPOTHESIS | {"a": "none", "b": "heatmap"}]}, "duplicate_hypothesis"),
    ],
)
def test_config_rejects_untestable_hypothesis(overrides, settings, code):
    with assert_bad_input(code):
        validate_model(StudyConfig, make_study_source(hypotheses=[HYPOTHESIS | overrides]) | settings, "study.yaml")


def test_every_export_has_hypotheses_and_changes(admin, tmp_path):
    study = create_open_study(["none", "heatmap"], annotators_per_item=4, hypotheses=[HYPOTHESIS])
    for _ in range(7):
        AnnotatorClient(study.code).answer_steps()
    exclude_annotator(study.annotators.first(), "My neighbour Kim")
    change_state(study, "closed")

    for suffix in ("zip", "xlsx"):
        export_study(study, tmp_path / f"report.{suffix}")

    changes = ["Excluded by hand: A001.", "The study was closed with 6 of its 8 places finished."]
    with ZipFile(tmp_path / "report.zip") as archive:
        texts = {name: archive.read(name).decode() for name in archive.namelist() if "/" not in name}
    assert json.loads(texts["report.json"])["facts"]["changes"] == changes
    assert texts["preregistration.md"] == build_preregistration(study) and study.digest in texts["preregistration.md"]
    assert "H1: undecided" in texts["tables.tex"] and changes[0] in texts["methods.txt"]
    assert not any("Kim" in text for text in texts.values())
    recomputed = analyze(**read_supplement(tmp_path / "report.zip"))
    pd.testing.assert_frame_equal(recomputed.hypotheses, get_study_report(study).hypotheses)
    assert load_workbook(tmp_path / "report.xlsx").sheetnames[:3] == ["Summary", "Charts", "Hypotheses"]
    page = admin.get(f"/studies/{study.pk}/results").text
    assert page.index("Hypothesis 1") < page.index(changes[0]) < page.index("Exploratory differences")


def test_preregistration_keeps_names_as_text(admin):
    name = "<b>a</b> *b* [c](d) _e_"
    conditions = ["none", {"name": name, "method": "heatmap"}]
    study = create_draft_study(conditions, hypotheses=[HYPOTHESIS | {"a": name}], annotators_per_item=5)

    page = build_preregistration(study, ".html")

    assert "H1: Accuracy is higher with &lt;b&gt;a&lt;/b&gt; *b* [c](d) _e_ than with none" in page
    assert "is a draft" in page and "simulated runs" in page and "<b>" not in page
    for url in (f"/studies/{study.pk}/preregistration.md", f"/api/v1/studies/{study.pk}/preregistration.md"):
        assert admin.get(url).text == build_preregistration(study)
    with assert_bad_input("unsupported_export_format"):
        build_preregistration(study, ".docx")
