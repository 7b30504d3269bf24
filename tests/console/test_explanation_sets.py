"""Deleting explanation sets, their fingerprints and job titles, and the Audit tab's leak counts."""

import re

import pytest
from click.testing import CliRunner

import tellwhy
from corpus.models import Dataset
from corpus.services import apply_meta_changes, load_dataset
from tellwhy.cli.main import main
from tests.assertions import assert_bad_input
from tests.console.clients import build_upload
from tests.studies import create_draft_study, load_test_dataset, make_records
from verbalizers.base import Explanation
from verbalizers.methods.sentence_templates import check_wording
from verbalizers.models import ExplanationSet, StoredExplanation
from verbalizers.registry import create_verbalizer
from verbalizers.services import sets

LLM_OPTIONS = {"model": "small-model", "endpoint": "http://127.0.0.1:9/v1"}


def test_unused_set_is_deleted_by_page_and_api(admin):
    dataset = load_test_dataset()
    first, second = (sets.get_or_create_set(dataset, method) for method in ("template", "rationale"))
    instance_ids = sets.list_instance_ids(first)
    sets.save_explanations(first, {instance_ids[0]: Explanation("text")})
    delete_url = f"/datasets/{dataset.pk}/explanations/{first.pk}/delete"
    assert delete_url in admin.get(f"/datasets/{dataset.pk}/explanations").text
    admin.press_button(delete_url)
    assert admin.call_api("delete", f"datasets/{dataset.pk}/explanations/{second.pk}").status_code == 204
    assert not ExplanationSet.objects.exists() and not StoredExplanation.objects.exists()
    with assert_bad_input("set_deleted"):  # As in a job that was still running.
        sets.save_explanations(first, {instance_ids[0]: Explanation("text")})


def test_set_of_a_study_is_not_deleted(admin):
    create_draft_study(["none", "template"])
    with assert_bad_input("set_in_use"):
        sets.delete_set(ExplanationSet.objects.get(method="template"))
    assert StoredExplanation.objects.filter(set__method="template").exists()


def test_job_title_names_model(admin):
    explanation_set = sets.get_or_create_set(load_test_dataset(), "llm", LLM_OPTIONS)
    assert "small-model" in sets.submit_compute_job(explanation_set, admin.user).title


def test_language_changes_fingerprint_only_if_stated(admin):
    dataset = load_test_dataset()
    released_keys = {"classes", "synonyms", "task", "noun", "tokenizer", "wording", "outputs"}
    assert create_verbalizer("llm", LLM_OPTIONS).context(dataset.meta).keys() == released_keys
    assert create_verbalizer("tree").context(dataset.meta).keys() == {"classes", "synonyms"}
    original_set = sets.get_or_create_set(dataset, "llm", LLM_OPTIONS)
    settings_page = admin.get(f"/datasets/{dataset.pk}/settings")
    admin.submit_form(settings_page, language="de")
    assert sets.get_or_create_set(Dataset.objects.get(), "llm", LLM_OPTIONS) != original_set
    admin.submit_form(settings_page, language="")
    assert sets.get_or_create_set(Dataset.objects.get(), "llm", LLM_OPTIONS) == original_set
    with assert_bad_input("invalid_language"):
        apply_meta_changes(dataset, {"language": "Deutsch"}, validate_wording=check_wording)


@pytest.mark.reference
def test_audit_tab_counts_leaks_before_and_after_masking(admin, reference):
    dataset = load_dataset(reference / "saliency/imdb-80.jsonl", "imdb")
    table = build_upload("explanations.csv", (reference / "imdb-study/explanations.csv").read_bytes())
    admin.press_button(f"/datasets/{dataset.pk}/explanations/import", {"file": table})
    admin.press_button(f"/datasets/{dataset.pk}/audit")
    row = re.search(r"imported-llm.*?</tr>", admin.get(f"/datasets/{dataset.pk}/audit").text, re.DOTALL)
    assert re.findall(r"<td[^>]*>([^<]*)</td>", row[0])[4:6] == ["45", "0"]


def test_import_form_takes_columns_and_encoding(admin):
    dataset = load_test_dataset()
    table = build_upload("own.csv", "nr,system,why\nsecret-0,own,Zażółć\n".encode("cp1250"))
    fields = {"item": "nr", "condition": "system", "explanation": "3", "encoding": "cp1250"}

    admin.press_button(f"/datasets/{dataset.pk}/explanations/import", {"file": table, **fields})

    assert dataset.explanation_sets.get().explanations.get().text == "Zażółć"


def test_python_audit_takes_columns_and_encoding(tmp_path):
    path = tmp_path / "own.csv"
    path.write_bytes("nr,system,why\nsecret-0,own,„Zażółć”\n".encode("cp1250"))
    options = tellwhy.ReadOptions({"item": "nr", "condition": "system", "explanation": "3"}, "cp1250")

    (record,) = tellwhy.audit(make_records(), path, read_options=options)

    assert [quote["text"] for quote in record["quotes"]] == ["Zażółć"]


def test_command_lists_and_deletes_sets(admin, monkeypatch):
    monkeypatch.setattr("tellwhy.server.bootstrap.initialize_django", lambda: None)
    dataset = load_test_dataset()
    first, second = (sets.get_or_create_set(dataset, "llm", LLM_OPTIONS | {"seed": seed}) for seed in (1, 2))

    def run_command(*arguments):
        return CliRunner().invoke(main, ["explanations", *arguments, "--dataset", dataset.name], input="n\n")

    assert "seed=2" in run_command("list").output
    with assert_bad_input("ambiguous_set"):
        sets.find_set(dataset, "llm")
    assert run_command("delete", str(first.pk)).exit_code == 1  # Not confirmed.
    assert run_command("delete", str(first.pk), "--yes").exit_code == 0
    assert ExplanationSet.objects.get() == second
    assert run_command("delete", "llm", "--yes").exit_code == 0
    assert not ExplanationSet.objects.exists()
