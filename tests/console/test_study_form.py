import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from annotation.config import DatasetShape, StudyConfig
from annotation.design.assignment import assign_trials
from annotation.models import Study
from evaluation.planning import compute_study_power
from tests.console.clients import FormFieldParser, build_upload
from tests.studies import (
    create_draft_study,
    create_open_study,
    load_test_dataset,
    make_records,
    make_study_source,
    parse_study_file,
)
from tests.verbalizers.chat_server import run_chat_server
from verbalizers.models import ExplanationSet
from verbalizers.registry import create_verbalizer

EVERY_KEY = """
name: everything
title: A <b>title</b>
task: {name: counterfactual, show: [prediction, confidence]}
ratings: [ease]
retest: same
worked_example: false
design: learn-then-test
annotators_per_item: 3
trials_per_annotator: 9
pretest: 1
seed: 77
datasets:
  - name: pets
    conditions:
      - Heatmap
      - {method: bars, scores: lime, show: [prediction]}
      - {name: short, method: template, options: {k: 2, metric: Quantile, Top share: 0.5}}
      - method: llm
        options: {endpoint: "http://127.0.0.1:1/v1", model: m, mask: yes, prompt: "\\n{words}\\n"}
      - {name: bare, method: llm, options: {endpoint: "http://127.0.0.1:1/v1", model: m, mask: no}}
    sample: {size: 4, max_words: 50, min_coverage: 0.1, model_wrong: 0, equal_labels: false,
             ids: [d, e, f, g], where: {genre: drama}, balance: [label, genre]}
    practice: 1
    teaching: {size: 2, ids: [a, "007", c], where: {genre: [drama, comedy]}, balance: prediction}
  - {name: not loaded, conditions: [none], teaching: 1}
hypotheses: [{measure: question_sure, a: short, b: bare, difference: -0.5, dataset: pets}]
consent: "Line one\\n\\nLine </textarea> two"
instructions: Read *this*.
guess: "Which?\\nGuess."
helpfulness: {text: "Useful?", low: "No", high: "Yes"}
ease: Easy?
questionnaire: []
questions:
  before: [{name: age, text: "Age?", type: choice, choices: [young, "old, or older"], required: false},
           {name: fluent, text: "Fluent?", type: choice, choices: [yes, no], eligible: [yes]}]
  during: [{name: sure, text: "Sure?", type: scale, points: 7, low: "0", high: fully}]
  after:
    - {name: effort, text: "Effort?", type: slider, min: -5, max: 5}
    - {name: aids, text: "Which?", type: multiple-choice, choices: [a, b], show_if: {effort: [4, 5]}}
    - {name: comment, text: "Anything else?"}
attention_checks: 2
exclude: {unfinished: false, max_failed_checks: 1, min_median_seconds: 1.5, screen_out: true, screen_out_after: 3,
          replace: false, max_copies: 0, max_pastes: 1, max_tab_departures: 9}
comprehension: [{name: goal, text: "What do you guess?", choices: [The truth, The prediction], correct: The prediction}]
debriefing: "Thank *you*.\\n\\nGoodbye."
bonus: {per_correct: 0.05, currency: GBP}
idle_minutes: 12.5
language: de
strings: {Continue: Los}
invitation_only: true
count_activity: true
prolific: {completion_code: "007", screen_out_code: OUT, failed_check_code: FAIL, no_consent_code: NOPE,
           study_id: 60d9aadeb86739de712faee0}
"""


def normalize_config(config):
    """With each condition's options as its method reads them."""
    data = config.model_dump()
    for condition in (condition for part in data["datasets"] for condition in part["conditions"]):
        condition["options"] = create_verbalizer(condition["method"], condition["options"])
    return data


def round_trip_form(client, text):
    filled = client.press_button("/studies/new", {"file": build_upload("study.yaml", text)})
    return parse_study_file(client.submit_form(filled, download="").text)


def test_form_round_trips_every_key(admin):
    load_test_dataset()
    assert yaml.safe_load(EVERY_KEY).keys() == StudyConfig.model_fields.keys()
    assert normalize_config(round_trip_form(admin, EVERY_KEY)) == normalize_config(parse_study_file(EVERY_KEY))


def test_form_round_trips_any_wording(admin):
    load_test_dataset()

    @settings(max_examples=6)
    @given(st.text(st.characters(exclude_categories=["Cc", "Cs"], include_characters='\n<>&"'), min_size=1))
    def check_wording(text):
        source = yaml.safe_dump(make_study_source(["none"], questionnaire=[], consent=f"a{text}z", guess=f"a{text}z"))
        assert round_trip_form(admin, source) == parse_study_file(source)

    check_wording()


def test_default_form_creates_study_that_detects_stated_difference(researcher):
    load_test_dataset(make_records(200))
    form = researcher.get("/studies/new")
    page = researcher.submit_form(form, save="")
    study = Study.objects.get()
    assert "Ready to open" in page.text and study.owner == researcher.user
    assert study.get_dataset_shapes()[0].conditions == ("none", "heatmap", "template")
    (sensitivity,) = form.context["sensitivity"]
    assert 9 < sensitivity.difference <= 10 and sensitivity.text in form.text
    assert compute_study_power(study).planned.power == pytest.approx(0.82, abs=0.04)


def test_presets_switch_between_try_out_and_suggested_size(researcher):
    load_test_dataset(make_records(200))
    form = researcher.get("/studies/new")
    try_out = researcher.submit_form(form, preset="try-out")
    assert (try_out.context["size"].items, try_out.context["size"].annotators) == (12, 3)
    assert "pets study 1 (try-out)" in try_out.text and "suits only a try-out" in try_out.text
    suggested = researcher.submit_form(try_out, preset="suggested")
    assert suggested.context["size"] == form.context["size"] and "(try-out)" not in suggested.text


def test_form_sizes_for_hypotheses_and_marks_invalid_one(researcher):
    load_test_dataset(make_records(200))
    form = researcher.submit_form(researcher.get("/studies/new"), add="hypotheses")
    hypothesis = {"measure": "accuracy", "a": "heatmap", "b": "none", "difference": "15"}
    fields = {f"hypotheses.0.{key}": value for key, value in hypothesis.items()}
    resized = researcher.submit_form(form, preset="suggested", **fields)
    assert resized.context["size"].hours < form.context["size"].hours / 2
    assert [entry.is_sufficient for entry in resized.context["sensitivity"]] == [True]
    invalid = researcher.submit_form(resized, save="", **{"hypotheses.0.measure": "ease"})
    assert "nobody rates its ease" in invalid.text and not Study.objects.exists()


def test_form_shows_study_size(researcher):
    load_test_dataset()
    page = researcher.submit_form(researcher.get("/studies/new"), size="", annotators_per_item="5")
    size = page.context["size"]
    # 8 items in 3 conditions for 5 annotators each are 120 trials, and nobody sees a text twice.
    assert (size.annotators, size.most_trials, size.minutes) == (15, 8, round(4 + 8 * (9 / 4 + 10) / 60))


@pytest.mark.parametrize(
    ("design", "annotator_count"), [("latin-square", 1), ("latin-square", 2), ("between", 4), ("within", 5)]
)
def test_form_warns_of_too_few_annotators(researcher, design, annotator_count):
    load_test_dataset()
    page = researcher.submit_form(
        researcher.get("/studies/new"), size="", design=design, annotators_per_item=str(annotator_count)
    )
    assignments = assign_trials(design, [DatasetShape(8, ("a", "b", "c"))], annotator_count, None, 1)
    minimum_count = min(
        sum(any(trial.condition == name for trial in trials) for trials in assignments) for name in "abc"
    )
    assert re.findall(r"a condition only (\d+)", page.text) == [str(minimum_count)] * (minimum_count < 5)


def test_condition_name_follows_method(researcher):
    study = create_draft_study(["heatmap", "template"])
    Study.objects.update(owner=researcher.user)
    researcher.submit_form(
        researcher.get(f"/studies/{study.pk}/edit"), save="", **{"datasets.0.conditions.0.method": "random"}
    )
    assert list(study.conditions.values_list("name", "explanations__method")) == [("random",) * 2, ("template",) * 2]
    assert Study.objects.get() == study


def test_rewording_draft_keeps_items(admin):
    study = create_draft_study()
    items = list(study.items.all())
    admin.submit_form(admin.get(f"/studies/{study.pk}/edit"), save="", consent="Ours")
    assert Study.objects.get().config.consent == "Ours" and list(study.items.all()) == items


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"annotators_per_item": "many"}, "Write a whole number"),
        ({"pretest": "1"}, "“Pre-test trials” and “Teaching items” belong to the design “Learn then test”."),
        ({"prolific.completion_code": "a b"}, "letters, digits, - and _"),
        ({"datasets.0.sample.size": "5", "datasets.0.sample.model_wrong": "0.8"}, "“Fraction misclassified” needs 4"),
        ({"datasets.0.sample.size": "500"}, "492 too few"),
        ({"datasets.0.conditions.2.options.k": "0"}, '"errorlist">This must be at least 1.'),
        ({"datasets.0.conditions.1.method": "none"}, "is there twice"),
        ({"name": "study"}, "already a study"),
    ],
)
def test_validation_error_keeps_form_values(admin, change, message):
    create_draft_study()
    page = admin.submit_form(admin.get("/studies/new"), save="", consent="A long text", **change)
    assert (
        message in page.text
        and (change | {"consent": "A long text"}).items() <= FormFieldParser(page.text).values.items()
    )
    assert Study.objects.count() == 1


def test_open_study_cannot_be_edited(admin):
    study = create_open_study()
    assert "frozen" in admin.submit_form(admin.get(f"/studies/{study.pk}/edit"), save="", seed="5").text
    assert admin.call_api("put", f"studies/{study.pk}", make_study_source(seed=5)).status_code == 400
    assert Study.objects.get().config.seed == 1


def test_only_admins_choose_endpoints_and_models(admin, researcher, monkeypatch):
    dataset = load_test_dataset()
    with run_chat_server() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        options = {"endpoint": server.url, "model": "tiny"}

        def create_study(method="llm", **changes):
            return researcher.call_api(
                "post", "studies", make_study_source([{"method": method, "options": options | changes}])
            )

        assert all("Only an admin" in create_study(method).text for method in ("llm", "LLM", "llm_grounded"))
        filled = researcher.press_button(
            "/studies/new",
            {"file": build_upload("s.yaml", yaml.dump(make_study_source([{"method": "llm", "options": options}])))},
        )
        assert "Only an admin" in filled.text and "Only an admin" in researcher.submit_form(filled, save="").text
        assert not ExplanationSet.objects.exists()

        admin.call_api("post", f"datasets/{dataset.pk}/explanations", {"method": "llm", "options": options})
        assert (
            "Only an admin" in create_study(model="large").text
            and "Only an admin" in create_study(endpoint=server.url + "/other").text
        )
        assert create_study(Model="large").status_code == 400
        page = researcher.get(f"/studies/{create_study().json()['result']['study']}")
        assert "8 requests" in page.text and not server.requests
        researcher.press_button(page.request["PATH_INFO"] + "/compute")
        assert len(server.requests) == 8
