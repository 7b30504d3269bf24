import json
import os
import time
from operator import itemgetter
from zipfile import ZipFile

import pandas as pd
import pytest

from annotation.config import read_study_config
from annotation.services import annotators, submissions
from annotation.services.drafts import delete_study
from annotation.services.lifecycle import change_state
from annotation.simulation.runner import simulate_copy
from evaluation import study_files
from evaluation.cache import ReportCache, delete_cached_reports, get_cache_directory
from evaluation.exporters.supplement import read_supplement
from evaluation.readers.answers import read_answers
from evaluation.report.analysis import analyze
from evaluation.services import export_study, get_study_report
from tests.assertions import assert_bad_input
from tests.evaluation.factories import assert_reports_equal
from tests.studies import AnnotatorClient, create_draft_study, create_open_study, load_test_dataset, make_records
from tests.verbalizers.chat_server import run_chat_server

pytestmark = pytest.mark.django_db

CONDITIONS = ["none", "heatmap"]


@pytest.fixture
def study():
    study = create_open_study(CONDITIONS)
    delete_cached_reports(study)  # Earlier tests used the same primary key.
    AnnotatorClient(study.code).answer_steps()
    return study


@pytest.fixture
def analyzed_sizes(monkeypatch):
    """The number of answers in each report that is computed."""
    sizes = []
    monkeypatch.setattr(
        study_files, "analyze", lambda **arguments: sizes.append(len(arguments["answers"])) or analyze(**arguments)
    )
    return sizes


def count_included_answers(report):
    return (report.answers["excluded"] == "").sum()


def test_report_is_recomputed_only_after_change(study, analyzed_sizes, tmp_path):
    for name in ("report.xlsx", "report.json", "report.tex"):
        export_study(study, tmp_path / name)
    assert analyzed_sizes == [8]

    AnnotatorClient(study.code).answer_steps()
    assert count_included_answers(get_study_report(study)) == 16
    annotators.exclude_annotator(study.annotators.first(), "a colleague")
    assert count_included_answers(get_study_report(study)) == 8
    annotators.include_annotator(study.annotators.first())
    assert count_included_answers(get_study_report(study)) == 16
    get_study_report(study)
    assert analyzed_sizes == [8, 16, 16, 16]  # The report lists an undone exclusion, so the earlier one is not reused.


def test_as_of_survives_new_answers_but_not_exclusion(study):
    earlier = ReportCache(study)
    earlier.load_report()
    AnnotatorClient(study.code).answer_steps()

    reloaded = ReportCache(study, as_of=earlier.key)
    assert reloaded.is_outdated and count_included_answers(reloaded.load_report()) == 8
    assert not ReportCache(study, as_of="../../elsewhere").is_outdated
    annotators.exclude_annotator(study.annotators.last(), "a colleague")
    assert len(ReportCache(study, as_of=earlier.key).load_report().answers) == 16


def test_exclusion_before_build_is_not_cached_under_old_key(study):
    cache = ReportCache(study)
    annotators.exclude_annotator(study.annotators.get(), "a colleague")
    assert count_included_answers(cache.load_report()) == 0
    annotators.include_annotator(study.annotators.get())
    assert count_included_answers(get_study_report(study)) == 8


def test_withdrawal_during_build_deletes_cached_reports(study):
    get_study_report(study)
    AnnotatorClient(study.code).answer_steps()
    annotator = study.annotators.first()

    report = ReportCache(study).load_report(
        lambda fraction: annotator.state == "withdrawn" or submissions.withdraw_annotator(annotator)
    )

    assert set(report.answers["annotator"]) == {"A002"}
    assert len(list(get_cache_directory(study).glob("*/*.npz"))) == 1


def test_running_study_reports_that_nobody_has_finished():
    delete_cached_reports(study := create_open_study(CONDITIONS))
    AnnotatorClient(study.code).answer_steps(5)

    assert get_study_report(study).cells["reason"][0].startswith("Nobody has finished yet, and")


def test_old_versions_are_pruned(study):
    for age in range(1, 7):
        (directory := get_cache_directory(study) / f"old-{age}").mkdir(parents=True)
        os.utime(directory, (time.time() - 3600 * age,) * 2)
    get_study_report(study)
    assert sorted(path.name for path in get_cache_directory(study).glob("old-*")) == ["old-1", "old-2", "old-3"]


def test_deleting_study_deletes_cached_reports():
    rehearsal = simulate_copy(create_draft_study(CONDITIONS))
    assert get_study_report(rehearsal).simulated
    directory = get_cache_directory(rehearsal)
    delete_study(rehearsal)
    assert not directory.exists()


def test_pilot_answers_count_only_on_request():
    study = create_draft_study(CONDITIONS)
    assert get_study_report(study).answers.empty
    change_state(study, "pilot")
    AnnotatorClient(study.code).answer_steps()

    assert get_study_report(study).answers.empty
    assert count_included_answers(get_study_report(study, pilot=True)) == 8
    assert get_study_report(study, pilot=True).facts["pilot"]


def test_supplement_reproduces_report_without_personal_data(tmp_path):
    load_test_dataset(
        [row | {"Source Site": "=x" if number % 2 else "007"} for number, row in enumerate(make_records())]
    )
    questions = {when: [{"name": f"{when}_Note", "text": "Any thoughts?"}] for when in ("during", "after")}
    questions["before"] = [{"name": "age", "text": "Age?", "type": "choice", "choices": ["young", "old"]}]
    pages = {"questions": questions, "questionnaire": [{"name": "clear", "text": "They were clear."}]}
    study = create_open_study(
        CONDITIONS, annotators_per_item=2, seed=77, prolific={"completion_code": "PAYME"}, **pages
    )
    for number, invitation in enumerate(
        annotators.create_invitations(study, ["Marguerite", "Bartholomew", "Cornelius"])
    ):
        AnnotatorClient(study.code, invitation=invitation.code, prolific_pid=f"5f00ba{number}").answer_steps()
    annotators.exclude_annotator(study.annotators.first(), "Marguerite is my sister")
    secrets = ["Marguerite", "Bartholomew", "5f00ba", "PAYME", "Some words", study.code, study.annotators.first().token]

    export_study(study, tmp_path / "all.zip")

    with ZipFile(tmp_path / "all.zip") as archive:
        archive.extractall(tmp_path)
        content = b"".join(map(archive.read, archive.namelist()))
    assert [secret for secret in secrets if secret.encode() in content] == []
    study_report = get_study_report(study).to_dict()
    assert "Bartholomew" not in str(study_report) and "5f00ba" not in str(study_report)
    annotator_table = pd.read_csv(tmp_path / "annotators.csv", keep_default_na=False)
    assert annotator_table["excluded"].tolist() == ["by the researcher", "", ""]
    assert "exclusion_code" not in annotator_table
    assert read_study_config(tmp_path / "study.yaml").seed == 77
    assert len((tmp_path / "shown.csv").read_text().split("secret-")) == 1 + 8 * 2
    methods = (tmp_path / "methods.txt").read_text()
    assert "(seed 77). It showed 8 items from pets" in methods and "We analysed 16 answers from 2 annotators" in methods

    reloaded = analyze(**read_supplement(tmp_path / "all.zip"))
    assert json.loads(reloaded.to_json()) == json.loads((tmp_path / "report.json").read_text())
    get_main_tables = itemgetter("cells", "contrasts", "agreement", "cells_with_excluded")
    for report in (reloaded, analyze(read_answers(tmp_path / "answers.csv"))):
        assert get_main_tables(report.to_dict()) == get_main_tables(study_report)


def test_exported_answers_reproduce_report(study, tmp_path):
    export_study(study, tmp_path / "answers.csv")
    assert_reports_equal(analyze(read_answers(tmp_path / "answers.csv")), analyze(get_study_report(study).answers))


def test_exports_of_two_studies_are_not_pooled(study, tmp_path):
    AnnotatorClient((other := create_open_study(CONDITIONS, name="again", seed=5)).code).answer_steps()
    for exported_study in (study, other):
        export_study(exported_study, tmp_path / f"{exported_study.name}.csv")

    with assert_bad_input("multiple_studies", annotator="A001"):
        analyze(read_answers(tmp_path.glob("*.csv")))


def test_supplement_omits_endpoint(tmp_path):
    with run_chat_server() as server:
        study = create_open_study(["none", {"method": "llm", "options": {"endpoint": server.url, "model": "tiny"}}])
    AnnotatorClient(study.code).answer_steps()

    export_study(study, tmp_path / "all.zip")

    with ZipFile(tmp_path / "all.zip") as archive:
        assert b"tiny" in archive.read("facts.json")
        assert b"127.0.0.1" not in b"".join(map(archive.read, archive.namelist()))
