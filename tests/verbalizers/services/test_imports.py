import json

import pytest
from django.contrib.auth.models import User
from django.urls import reverse

from annotation.services.drafts import compute_explanations, create_study
from annotation.services.validation import find_explanation_issues
from corpus.services import load_dataset
from jobs.models import Job
from jobs.queue import submit_job
from jobs.runner import run_job
from tests.assertions import assert_bad_input
from tests.studies import parse_study_file
from tests.verbalizers.chat_server import make_error, run_chat_server
from tests.verbalizers.factories import write_json_lines
from verbalizers.importers.readers import read_explanations
from verbalizers.services import sets
from verbalizers.services.imports import import_explanations

pytestmark = pytest.mark.django_db(transaction=True)

RECORDS = [
    {"id": str(index), "tokens": [word, "film", f"w{index}"], "scores": [3, 1, -1], "prediction": prediction}
    for index, (word, prediction) in enumerate([("great", "positive"), ("dull", "negative")] * 6)
]


@pytest.fixture
def dataset(tmp_path):
    return load_dataset(write_json_lines(tmp_path / "films.jsonl", RECORDS), "films")


def import_texts(dataset, condition, texts, **options):
    rows = [{"item": item, "condition": condition, "explanation": text} for item, text in texts.items()]
    return import_explanations(dataset, read_explanations(rows), **options)


def get_stored_texts(dataset, name):
    return dict(sets.get_or_create_set(dataset, name).explanations.values_list("instance__key", "text"))


def test_import_masks_and_audits_explanations(dataset):
    [result] = import_texts(dataset, "theirs", {0: '"great" is positive', 1: '"awful"', 2: ""})
    assert str(result) == "theirs: 2 explanations, 1 masked, 1 flagged by the audit, none for 10 instances."
    stored = sets.get_or_create_set(dataset, "theirs").explanations.get(instance__key="0")
    assert (stored.text, stored.quotes, stored.coverage) == ('"great" is {placeholder}', ["great"], 0.75)
    assert stored.details["unmasked"] == '"great" is positive'


def test_import_prefixes_condition_named_like_method(dataset):
    import_texts(dataset, "template", {0: "Theirs."})
    assert sets.get_or_create_set(dataset, "template").method == "template"
    assert get_stored_texts(dataset, "imported-template") == {"0": "Theirs."}


def test_reimport_adds_items_and_rejects_conflicts(dataset):
    import_texts(dataset, "theirs", {0: "Old."})
    import_texts(dataset, "theirs", {0: "Old.", 1: "More."})
    with assert_bad_input("imported_set_conflict", name="theirs", count=1):
        import_texts(dataset, "theirs", {0: "New.", 2: "Yet more."})
    with assert_bad_input("unknown_item", number=2, item="99"):
        import_texts(dataset, "theirs", {2: "Yet more.", 99: "Lost."})
    with assert_bad_input("conflicting_explanations", number=2, item="3"):
        import_texts(dataset, "theirs", {3: "One.", "3": "Another."})
    assert get_stored_texts(dataset, "theirs") == {"0": "Old.", "1": "More."}


def test_study_keeps_imported_set_after_replacement(dataset):
    import_texts(dataset, "theirs", dict.fromkeys(range(12), "A negative film."))
    study = create_study(parse_study_file("name: s\ndatasets:\n  - name: films\n    conditions: [none, theirs]"))
    run_job(compute_explanations(study))
    assert not find_explanation_issues(study)
    import_texts(dataset, "theirs", {0: "New."}, replace=True)
    assert get_stored_texts(dataset, "theirs") == {"0": "New."}
    frozen_explanations = study.conditions.get(name="theirs").explanations.explanations
    assert list(frozen_explanations.values_list("text", flat=True)) == ["A {placeholder} film."] * 12


def test_audit_page_compares_sets_and_detects_stale_audit(dataset, client):
    url = reverse("audit", args=[dataset.pk])
    assert client.get(url).status_code == client.post(url).status_code == 302 and not Job.objects.exists()
    client.force_login(User.objects.create_user("researcher"))
    assert "no explanations in words" in client.get(url).text
    import_texts(dataset, "theirs", dict.fromkeys(range(12), 'It says "<b>superb</b>" and "film".'))
    for method in ("concise", "heatmap"):
        run_job(submit_job("Explain", sets.build_work_units(sets.get_or_create_set(dataset, method))))
    assert "Ready to audit: theirs, concise." in client.get(url).text
    client.post(url)
    assert run_job(Job.objects.latest("pk")).state == "done"
    page = client.get(url)
    summaries = [(row["condition"], row["invented"], row["coverage"]) for row in page.context["sets"]]
    assert summaries == [("theirs", 12, 0.25), ("concise", 0, 1)]
    assert [rows[0]["accuracy"] == 100 for _, rows in page.context["simulation"]] == [False, True]
    assert "Invented “&lt;b&gt;superb" in page.text and "<b>" not in page.text and "Run it again" not in page.text
    import_texts(dataset, "more", {0: "Later."})
    assert "Run it again" in client.get(url).text
    client.post(url)
    run_job(Job.objects.latest("pk"))
    Job.objects.all().delete()
    page = client.get(url)
    assert [row["condition"] for row in page.context["sets"]] == ["theirs", "concise", "more"]
    assert not page.context["is_stale"]


def test_command_reuses_cached_replies_after_billing_error(dataset, tellwhy, monkeypatch):
    monkeypatch.setenv("TELLWHY_HOME", tellwhy.env["TELLWHY_HOME"])
    with run_chat_server() as server:
        server.script = ["Fine."] * 5 + [make_error(429, "Out of money", code="insufficient_quota")]
        explanation_set = sets.get_or_create_set(
            dataset, "llm", {"endpoint": server.url, "model": "tiny", "concurrency": 1}
        )
        job = run_job(submit_job("Explain", sets.build_work_units(explanation_set)))
        assert (job.state, explanation_set.explanations.count()) == ("failed", 5) and "Out of money" in job.error
        assert job.error_codes == ["llm_no_credit"]
        result = tellwhy("verbalize", "films.jsonl", "--method", "llm", "--endpoint", server.url, "--model", "tiny")
    assert "7 requests" in result.stderr and len(server.requests) == 12 + 1
    assert [json.loads(line)["id"] for line in result.stdout.splitlines()] == [record["id"] for record in RECORDS]


def test_import_and_audit_commands_use_stored_dataset(tellwhy):
    write_json_lines(tellwhy.directory / "films.jsonl", RECORDS)
    (tellwhy.directory / "theirs.csv").write_text("Item;Condition;Explanation\n0;llm;„great“ ist positive\n", "utf-16")
    tellwhy("load", "films.jsonl", "--name", "films")
    assert "imported-llm: 1 explanation," in tellwhy("import", "theirs.csv", "--dataset", "films").stdout
    record = json.loads(tellwhy("audit", "--dataset", "films").stdout)
    assert (record["item"], record["condition"], record["coverage"], record["leaks"]) == ("0", "imported-llm", 0.75, [])


def test_read_explanations_strips_decimal_suffix_of_item():
    rows = [{"item": item, "condition": "theirs", "explanation": "Why."} for item in (1.0, "2.0", "2.10")]
    assert [row.item for row in read_explanations(rows)] == ["1", "2", "2.10"]
