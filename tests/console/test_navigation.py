"""Links from counts to their rows, and pages that follow a change of state."""

import re

import pytest

from annotation.config import ConditionConfig
from annotation.services.validation import find_explanation_issues
from console.forms.schema_form import parse_form_data
from tests.console.clients import FormFieldParser, build_upload
from tests.studies import create_draft_study, load_test_dataset
from verbalizers.base import Explanation
from verbalizers.services import sets

LLM_OPTIONS = {"model": "small-model", "endpoint": "http://127.0.0.1:9/v1"}


def follow_link(client, page, pattern):
    return client.get(re.search(rf'href="([^"]+)">{pattern}', page.text)[1])


def test_failure_counts_and_flagged_items_link_to_instances(admin):
    dataset = load_test_dataset()
    explanation_set = sets.get_or_create_set(dataset, "llm", LLM_OPTIONS)
    flagged, failed = dataset.instances.order_by("position")[1:3]
    explanations = {flagged.pk: Explanation('It says "zeppelin".'), failed.pk: Explanation(error="Empty reply.")}
    sets.save_explanations(explanation_set, explanations)

    audit_page = admin.press_button(f"/datasets/{dataset.pk}/audit")
    assert follow_link(admin, audit_page, "Item").context["instance"] == flagged
    for page, pattern in [(audit_page, "1 failed"), (admin.get(f"/datasets/{dataset.pk}/explanations"), "1<")]:
        failures_page = follow_link(admin, page, pattern)
        assert "Empty reply." in failures_page.text and failures_page.context["page"].paginator.count == 1
        assert follow_link(admin, failures_page, failed.key).context["instance"] == failed


def test_preview_of_deleted_upload_redirects_to_datasets(admin):
    preview_url = admin.post("/datasets/upload", {"file": build_upload("data.jsonl", "{}")}).url
    admin.post(f"{preview_url}/discard")
    page = admin.get(preview_url, follow=True)
    assert page.redirect_chain == [("/datasets", 302)] and "already loaded" in page.text


@pytest.mark.parametrize(
    ("previous_method", "method", "options", "expected_options"),
    [
        ("rationale", "template", {"k": "3"}, {}),
        ("convolution", "span", {"k": "3", "window": "7"}, {"k": "3"}),
        ("span", "span", {"window": "7"}, {"window": "7"}),
        ("llm", "llm-grounded", LLM_OPTIONS, LLM_OPTIONS),
    ],
)
def test_method_change_keeps_only_equivalent_options(previous_method, method, options, expected_options):
    post = {"method": method, "method.previous": previous_method}
    post |= {f"options.{name}": value for name, value in options.items()}
    assert parse_form_data(ConditionConfig, post)["options"] == expected_options


def test_study_form_clears_option_after_method_change(admin):
    study, prefix = create_draft_study(["none", "rationale"]), "datasets.0.conditions.1"
    changes = {f"{prefix}.method": "template", f"{prefix}.options.k": "3"}
    values = FormFieldParser(admin.submit_form(admin.get(f"/studies/{study.pk}/edit"), **changes).text).values
    assert (values[f"{prefix}.method"], values[f"{prefix}.options.k"]) == ("template", "")


def test_uncomputed_replacements_are_not_listed_as_faults(admin, monkeypatch):
    study = create_draft_study(["none", "template"], dataset={"sample": {"size": 4}})
    explanations = study.conditions.get(name="template").explanations.explanations
    explanations.filter(instance=study.items.first().instance).update(error="Empty reply.")
    monkeypatch.setattr("annotation.services.drafts.estimate_llm_costs", lambda study: ["It sends 1 request."])
    assert "1 explanation is missing" in admin.get(f"/studies/{study.pk}").text

    page = admin.press_button(f"/studies/{study.pk}/replace").text

    assert len(find_explanation_issues(study)) == 2
    assert "Items were replaced" in page and "Send these requests" in page and "Replace these items" not in page
