"""`exclude.replace`: the planned sample is the analysed sample."""

import random
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from annotation.models import Study
from annotation.queries.answer_tables import build_answer_table
from annotation.queries.progress import count_included_finishers
from annotation.queries.slots import count_slots
from annotation.services.annotators import exclude_annotator, include_annotator, release_slot
from annotation.services.submissions import withdraw_annotator
from tests.console.clients import SignedInClient
from tests.studies import AnnotatorClient, build_annotator_table, create_draft_study, create_open_study

pytestmark = pytest.mark.django_db


def complete_study(study):
    client = AnnotatorClient(study.code)
    client.answer_steps()
    return study.annotators.get(token=client.token)


def list_exclusions(study):
    return list(build_annotator_table(study)["excluded"])


def test_undone_exclusion_takes_back_a_free_slot():
    study = create_open_study(["heatmap"])
    first = complete_study(study)

    exclude_annotator(first, "careless")
    assert (count_slots(study).free, count_included_finishers(study)) == (1, 0)
    include_annotator(first)

    assert (count_slots(study).free, count_included_finishers(study), list_exclusions(study)) == (0, 1, [""])


def test_undone_exclusion_counts_only_once_its_replacement_does_not():
    study = create_open_study(["heatmap"], exclude={"unfinished": False})
    first = complete_study(study)
    exclude_annotator(first, "careless")
    second = complete_study(study)

    include_annotator(first)
    assert list_exclusions(study) == ["replaced while excluded", ""]
    exclude_annotator(second, "worse")

    assert list_exclusions(study) == ["", "by the researcher: worse"]
    assert (count_slots(study).free, len(build_answer_table(study))) == (0, 16)


@pytest.mark.parametrize("replace", [True, False])
def test_automatic_exclusion_frees_the_slot(replace):
    study = create_open_study(["heatmap"], exclude={"min_median_seconds": 60, "replace": replace})

    assert complete_study(study).state == "finished"

    assert (list_exclusions(study), count_included_finishers(study)) == (["too fast"], 0)
    assert AnnotatorClient(study.code).joined.status_code == (201 if replace else 409)


@pytest.mark.parametrize("seed", range(3))
def test_any_history_ends_with_the_planned_count_in_every_cell(seed, advance_time):
    rng, study = random.Random(seed), create_open_study(["none", "heatmap"], {"sample": {"size": 2}}, questionnaire=[])
    clients = [AnnotatorClient(study.code)]
    for _ in range(50):
        client = rng.choice(clients)
        annotator = study.annotators.get(token=client.token)
        match rng.choice(["join", "join", "answer", "answer", "exclude", "undo", "release", "withdraw", "idle"]):
            case "join" if (newcomer := AnnotatorClient(study.code)).token:
                clients.append(newcomer)
            case "answer" if annotator.state != "withdrawn":
                client.answer_steps()
            case "exclude":
                exclude_annotator(annotator, "reason")
            case "undo" if annotator.exclusion:
                include_annotator(annotator)
            case "release" if annotator.state == "working":
                release_slot(annotator)
            case "withdraw":
                withdraw_annotator(annotator)
            case "idle":
                advance_time(days=1)
    advance_time(days=1)
    while (newcomer := AnnotatorClient(study.code)).token:
        newcomer.answer_steps()
        advance_time(days=1)

    counted_answers = build_answer_table(study).query("excluded == ''")
    assert counted_answers.groupby(["item", "condition"]).size().tolist() == [1] * 4
    assert count_included_finishers(study) == 2


def test_overview_shows_how_many_count_and_no_link_of_a_full_study():
    study, admin = create_open_study(["heatmap"], exclude={"replace": False}), SignedInClient("admin", admin=True)
    assert study.join_path in admin.get(f"/studies/{study.pk}").text

    exclude_annotator(complete_study(study), "careless")

    overview = admin.get(f"/studies/{study.pk}").text
    assert 'id="counted">0 ' in overview and study.join_path not in overview + admin.get("/").text
    body = admin.call_api("get", f"studies/{study.pk}").json()
    assert (body["places"]["finished"], body["counted"]) == (1, 0)


def test_migration_keeps_the_rules_of_frozen_studies_only():
    create_open_study(name="frozen")
    create_draft_study(name="draft")
    migration = import_module("annotation.migrations.0008_keep_rules_of_frozen_studies")

    migration.keep_rules_of_frozen_studies(apps, SimpleNamespace(connection=connection))

    rules = {study.name: (study.config.exclude.replace, study.config.count_activity) for study in Study.objects.all()}
    assert rules == {"frozen": (False, False), "draft": (True, True)}
