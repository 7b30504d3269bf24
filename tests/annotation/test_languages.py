"""Studies in other languages than English."""

import html
import re
from typing import get_args

import openpyxl
import pytest
from django.test import Client

from annotation.config import StudyConfig
from annotation.offline.workbook_import import import_workbook
from annotation.offline.workbook_writer import write_workbook
from annotation.services.drafts import update_draft
from annotation.services.enrollment import allocate_offline_slots
from annotation.services.lifecycle import change_state
from corpus.instances import Meta
from corpus.io.validation import validate_model
from corpus.readers.dataset_reader import make_instance
from tests.annotation.task_studies import TASK_NAMES, make_task_records, strip_tags
from tests.assertions import assert_bad_input
from tests.catalogs import extract_message_sources
from tests.studies import AnnotatorClient, create_draft_study, create_open_study, load_test_dataset, make_study_source
from verbalizers.registry import create_verbalizer
from verbalizers.translation import FIELD_PATTERN, Language, load_catalog, load_message_sources

pytestmark = pytest.mark.django_db

TRANSLATED_LANGUAGES = get_args(Language)[1:]
PROPER_NAMES = {"Prolific", "JavaScript", "IP", "ID", "Enter", "Tab", "Tellwhy"}
RUSSIAN_WORDS = ["сюжет", "музыка", "игра", "темп", "финал", "камера", "сценарий", "звук", "."]
RUSSIAN_CLASSES = {"cat": "кошка", "dog": "собака"}


def load_russian_dataset():
    records = make_task_records(12)
    for index, record in enumerate(records):
        record["tokens"] = [f"текст{index}", *RUSSIAN_WORDS[1:]]
        record["counterfactual"]["text"] = " ".join(RUSSIAN_WORDS)
        for row, key in [(record, "prediction"), (record, "label"), (record["counterfactual"], "prediction")]:
            row[key] = RUSSIAN_CLASSES[row[key]]
    load_test_dataset(records)


def find_latin_words(markup):
    text = html.unescape(re.sub(r"<script.*?</script>|<[^>]+>", " ", markup, flags=re.DOTALL))
    return set(re.findall("[A-Za-z]{2,}", text)) - PROPER_NAMES


def test_template_lists_every_message():
    assert load_message_sources() == extract_message_sources(), "Run `python -m tests.catalogs`."


@pytest.mark.parametrize("language", TRANSLATED_LANGUAGES)
def test_catalog_is_complete_and_keeps_placeholders(language):
    catalog = load_catalog(language)

    assert catalog.keys() == load_message_sources().keys()
    for message, text in catalog.items():
        assert sorted(FIELD_PATTERN.findall(text)) == sorted(FIELD_PATTERN.findall(message)), message
        if language in ("ru", "zh", "ja", "ko", "ar", "hi"):
            assert not find_latin_words(FIELD_PATTERN.sub("", text)), message


@pytest.mark.parametrize(
    "settings", [*({"task": name} for name in TASK_NAMES), {"design": "learn-then-test", "pretest": 1}], ids=str
)
def test_russian_study_shows_no_english(settings):
    load_russian_dataset()
    study = create_open_study(
        ["none", "heatmap", "bars", "rationale", "template", "concise", "tree"],
        {"practice": 1, "teaching": 2 if "pretest" in settings else 0},
        language="ru",
        attention_checks=1,
        comprehension=[{"text": "Что?", "choices": ["да", "нет"], "correct": "да"}],
        questions={"during": [{"name": "fun", "text": "Интересно?", "type": "scale"}]},
        **settings,
    )
    page = Client().get(study.join_path).text
    annotator = AnnotatorClient(study.code)
    annotator.answer_steps(until="trial")
    error = annotator.send_request("answer", {"step": annotator.step["id"], "values": {"x": 1}}).json()
    annotator.answer_steps()
    change_state(study, "paused")
    refusal = AnnotatorClient(study.code).joined.json()["detail"]

    texts = [page, refusal, annotator.step["html"], *error["values"].values()]
    for screen in study.screens.all():
        texts.append(screen.html)
        for question in screen.questions:
            texts += [question["text"], question.get("low", ""), question.get("high", "")]
            texts += [choice["text"] for choice in question["choices"]]
    assert find_latin_words(" ".join(texts)) == set()
    assert '<html lang="ru" dir="ltr">' in page
    for check in study.screens.filter(role="check"):
        choices = {str(choice["value"]): choice["text"] for choice in check.questions[0]["choices"]}
        assert f"«{choices[check.expected]}»" in strip_tags(check.html)


@pytest.mark.parametrize(("consent", "state"), [("Я даю согласие", "finished"), ("Я не даю согласия", "withdrawn")])
def test_russian_workbook_shows_no_english_and_is_imported(tmp_path, consent, state):
    load_russian_dataset()
    study = create_open_study(["bars", "template"], language="ru", ratings=[], questionnaire=[])
    (annotator,) = allocate_offline_slots(study, 1)
    path = tmp_path / "filled.xlsx"
    write_workbook(annotator, path)
    workbook = openpyxl.load_workbook(path)
    rows = list(workbook.active.iter_rows(min_row=2))

    assert workbook.active.row_dimensions[1].hidden
    assert find_latin_words(" ".join(str(cell.value or "") for row in rows for cell in row[:2])) == set()
    for _, answer, reference in rows[1:]:
        if reference.value:
            answer.value = consent if reference.value.endswith("consent") else "кошка"
    workbook.save(path)
    assert import_workbook(study, path).annotator.state == state


def test_strings_override_messages_as_text():
    strings = {
        "Instructions": "<i>Lies</i>",
        "Continue": "<i>Los</i>",
        "Step {number} of {count}": "</script>{count}{number}",
    }
    study = create_open_study(["none"], language="de", strings=strings)

    page = Client().get(study.resume_path).text

    assert "<h1>&lt;i&gt;Lies&lt;/i&gt;</h1>" in AnnotatorClient(study.code).step["html"]
    assert "&lt;i&gt;Los&lt;/i&gt;" in page
    assert r"\u003C/script\u003E{count}{number}" in page


@pytest.mark.parametrize(
    ("strings", "code"),
    [
        ({"Continu": "Los"}, "unknown_string"),
        ({"Step {number} of {count}": "{number}"}, "string_placeholder_mismatch"),
        ({"Continue": "{0.__class__}"}, "string_placeholder_mismatch"),
        ({"Weight also went to {quotes}.": "Auch {quotes}."}, "string_not_overridable"),
    ],
)
def test_invalid_strings_are_refused(strings, code):
    with assert_bad_input(code):
        validate_model(StudyConfig, make_study_source(strings=strings), "study.yaml")


def test_change_of_language_selects_other_sets_only_for_sentences():
    study = create_draft_study(["heatmap", "template"])
    english = dict(study.conditions.values_list("name", "explanations__fingerprint"))

    study = update_draft(study, study.config.model_copy(update={"language": "de"}))

    german = dict(study.conditions.values_list("name", "explanations__fingerprint"))
    assert german["heatmap"] == english["heatmap"]
    assert german["template"] != english["template"]
    assert create_verbalizer("template", {"language": "en"}).parameters.keys().isdisjoint({"language"})


def test_translated_sentences_avoid_class_names():
    verbalizer, meta = create_verbalizer("concise", {"language": "de"}), Meta(classes=("Modell", "Ergebnis"))
    instances = [make_instance(record) for record in make_task_records(30)]

    for explanation in verbalizer.explain(instances, meta):
        assert explanation.text.startswith(f"Der Klassifikator legte das größte Gewicht auf „{explanation.quotes[0]}“")


def test_prompt_asks_for_language():
    instance, meta = make_instance(make_task_records()[0]), Meta(classes=("cat", "dog"))
    options = {"endpoint": "http://127.0.0.1/v1", "model": "any"}

    english = create_verbalizer("llm", options).render_prompt(instance, meta, [])
    korean = create_verbalizer("llm", options | {"language": "ko"}).render_prompt(instance, meta, [])

    assert english.endswith("why the classifier made this prediction.")
    assert korean.startswith(f"{english}\n\nWrite your whole answer in Korean.")
