import gzip
import json

import pytest

from annotation.models import Answer
from console.forms.file_interpretation import get_class_field_name
from corpus import uploads
from corpus.models import Dataset, StoredInstance
from tests.console.clients import FormFieldParser, build_upload
from tests.studies import AnnotatorClient, create_open_study, load_test_dataset, make_records


def to_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def upload_file(admin, name, content, **fields):
    return admin.press_button("/datasets/upload", {"file": build_upload(name, content), **fields})


def test_upload_is_previewed_before_storage(admin):
    table = "Item;Word;Attribution;Predicted\n1;<b>;0,5;cat\n1;fur;-0,25;cat\n2;bark;1;dog\n"
    page = upload_file(admin, "my pets.csv", table.encode("utf-16"))
    assert (
        FormFieldParser(page.text).values["column_3"] == "scores"
        and '"pro s10">&lt;b&gt;<' in page.text
        and not Dataset.objects.exists()
    )
    assert "2 instances" in admin.submit_form(page, load="", noun="pet note").text
    dataset = Dataset.get_by_name("my pets")
    assert dataset.meta.noun == "pet note" and list(dataset.instances.get(key="1").instance.scores) == [0.5, -0.25]
    assert not list(uploads.get_upload_root().glob("*/my pets.csv"))


def test_preview_reports_missing_column_and_numeric_classes(admin):
    page = upload_file(admin, "pets.csv", "Item,Word,Attribution\n1,fur,0.5\n")
    assert "recognized as “prediction”" in page.text and '"group" open' not in page.text
    page = upload_file(admin, "pets.jsonl", to_json_lines(make_records(2, ["0", "1"])))
    assert "would choose from 0, 1." in page.text
    assert "only numbers" not in admin.submit_form(page, classes="cat\r\ndog").text


def test_uploaded_meta_file_round_trips(admin):
    meta = "classes: [dog, {name: cat, synonyms: [kitten]}]\nwording: {model: [the vet]}\ntask: pet finding"
    admin.submit_form(
        upload_file(
            admin,
            "pets.jsonl.gz",
            gzip.compress(to_json_lines(make_records()).encode()),
            meta=build_upload("m.yaml", meta),
        ),
        load="",
    )
    original_meta = Dataset.get_by_name("pets").meta
    assert (original_meta.classes, original_meta.synonyms, original_meta.wording) == (
        ("dog", "cat"),
        {"cat": ["kitten"]},
        {"model": ["the vet"]},
    )
    admin.submit_form(admin.get(f"/datasets/{Dataset.get_by_name('pets').pk}/settings"))
    assert Dataset.get_by_name("pets").meta == original_meta


def test_upload_rejects_invalid_wording(admin):
    page = upload_file(
        admin,
        "pets.jsonl",
        to_json_lines(make_records()),
        meta=build_upload("m.yaml", "wording: {sentences: [No blank.]}"),
    )
    assert "exactly once" in page.text


def test_late_errors_are_collected_and_nothing_is_stored(admin):
    rows = list(make_records(400))
    rows[300]["scores"].pop()
    rows[350]["id"] = rows[0]["id"]
    page = admin.submit_form(upload_file(admin, "pets.jsonl", to_json_lines(rows)), load="", name="my name")
    assert (
        "line 301" in page.text and "line 351" in page.text and FormFieldParser(page.text).values["name"] == "my name"
    )
    assert not Dataset.objects.exists() and not StoredInstance.objects.exists()


def test_thermostat_upload_downloads_tokenizer(admin, reference):
    page = upload_file(admin, "imdb.jsonl", (reference / "saliency/imdb-20.thermostat.jsonl").read_bytes())
    assert "Read as Thermostat" in page.text and "20 instances" in admin.submit_form(page, load="").text
    assert StoredInstance.objects.get(key="0").text.startswith("felix in hollywood is a great film.")


def test_token_ids_are_read_with_an_uploaded_vocabulary(admin):
    row = {"input_ids": [0, 1, 2], "attributions": [0.1, 0.2, 0.4], "predictions": [0.0, 2.0], "label": 1}
    page = upload_file(admin, "ids.jsonl", to_json_lines([row]))
    assert "cannot be read yet" in page.text
    page = admin.submit_form(page, vocabulary=build_upload("vocab.txt", "un\n##fun\nfilm\n"), classes="bad\r\ngood")
    admin.submit_form(page, load="")
    instance = StoredInstance.objects.get().instance
    assert (instance.words, instance.prediction) == (["unfun", "film"], "good")


def test_plain_texts_are_explained_by_an_svm(admin):
    texts = "".join(
        f"A {word} film, number {n}.\t{label}\n" for n in range(15) for label, word in enumerate(["dull", "fine"])
    )
    admin.submit_form(upload_file(admin, "plain.txt", texts), load="", classes="negative\r\npositive")
    assert set(Dataset.get_by_name("plain").instances.filter(text__contains="fine").values_list("prediction")) == {
        ("positive",)
    }


def test_existing_name_requires_replace(admin):
    load_test_dataset()
    page = admin.submit_form(upload_file(admin, "pets.jsonl", to_json_lines(make_records(3))), load="")
    assert "already a dataset" in page.text and Dataset.get_by_name("pets").size == 8
    admin.submit_form(page, load="", replace="on")
    assert Dataset.get_by_name("pets").size == 3


def test_upload_rejects_oversized_file(admin, monkeypatch):
    monkeypatch.setattr("corpus.io.text_files.MAX_FILE_BYTES", 100)
    assert "more than the limit" in upload_file(admin, "large.jsonl", to_json_lines(make_records())).text
    assert not list(uploads.get_upload_root().glob("*/large.jsonl"))


@pytest.mark.parametrize(
    ("filters", "positions"),
    [
        ({"q": "TEXT3"}, [3]),
        ({"q": "secret-5"}, [5]),
        ({"q": "%\0"}, []),
        ({"model": "wrong"}, [6, 7]),
        ({"model": "right", "label": "cat"}, [0, 2, 4]),
        ({"prediction": "dog"}, [1, 3, 5, 6]),
    ],
)
def test_search_and_filters(researcher, filters, positions):
    assert [
        row.position for row in researcher.get(f"/datasets/{load_test_dataset().pk}", filters).context["page"]
    ] == positions


def test_instance_page_lists_all_explanations(admin):
    url = f"/datasets/{load_test_dataset().pk}"
    page = admin.get(f"{url}/explanations")
    assert 'value="none"' not in page.text and "Candidate phrases from each search." in page.text
    assert "This must be at least 1." in admin.submit_form(page, save="", **{"options.k": "0"}).text
    admin.submit_form(page, save="", **{"options.k": "1"})
    admin.press_button(
        f"{url}/explanations/import",
        {"file": build_upload("e.csv", "item,condition,explanation\nsecret-0,ours,A cat.")},
    )
    previews = admin.get(f"{url}/instances/0").context["explanations"]
    assert [(preview.name, preview.options) for preview in previews[-3:]] == [
        ("concise", {}),
        ("template", {"k": 1}),
        ("ours", {}),
    ]
    assert "cat" not in previews[-1].explanation.text


def test_settings_reorder_classes_and_reject_removal(admin):
    page = admin.get(f"/datasets/{load_test_dataset().pk}/settings")
    assert "must include cat" in admin.submit_form(page, classes="dog").text
    assert "exactly once" in admin.submit_form(page, wording_sentences="No blank here.").text
    admin.submit_form(page, classes="dog\r\ncat", synonyms_0="kitten\r\npuss, in boots")
    meta = Dataset.get_by_name("pets").meta
    assert (meta.classes, meta.synonyms) == (("dog", "cat"), {"cat": ["kitten", "puss, in boots"]})


def test_delete_dataset_keeps_studies_and_answers(admin, researcher):
    study = create_open_study()
    annotator, url = AnnotatorClient(study.code), f"/datasets/{Dataset.get_by_name('pets').pk}"
    annotator.answer_steps(3)
    assert "is deleted" in admin.press_button(f"{url}/delete").text
    assert researcher.get(url).status_code == 404 and "kept only for its studies" in admin.get(url).text
    assert Answer.objects.count() == 3 and annotator.answer_steps(1)
    assert admin.get(f"/studies/{study.pk}/preview").status_code == admin.get(f"/studies/{study.pk}").status_code == 200


def test_preview_opens_class_fields_after_job_fails_with_class_error(admin):
    records = list(make_records(400))
    records[300]["label"] = "bird"  # After the records that the preview validates.
    page = upload_file(admin, "pets.jsonl", to_json_lines(records))
    assert '"group" open' not in page.text
    page = admin.submit_form(page, load="", classes="cat\r\ndog")
    assert "line 301" in page.text and '"group" open' in page.text


POLISH_ROWS = "".join(
    f"{label},Tytuł {n},Fabuła {word}\n"
    for n in range(8)
    for label, word in [(-1, "słaba"), (1, "świetna"), ("jeden", "świetna")]
)


def test_upload_page_sets_encoding_columns_and_classes(admin):
    page = upload_file(admin, "filmy.csv", POLISH_ROWS.encode("cp1250"))
    assert "Fabuła słaba (Central European, cp1250)" in page.text
    page = admin.submit_form(page, encoding="cp1250")
    page = admin.submit_form(page, encoding="cp1250", column_1="label", column_3="text")
    assert [(entry.value, entry.count) for entry in page.context["preview"].class_values] == [
        ("-1", 8),
        ("1", 8),
        ("jeden", 8),
    ]
    names = {get_class_field_name(value): name for value, name in {"-1": "zły", "1": "dobry", "jeden": "dobry"}.items()}
    admin.submit_form(page, load="", encoding="cp1250", **names)
    dataset = Dataset.get_by_name("filmy")
    assert (dataset.size, dataset.meta.classes) == (24, ("zły", "dobry")) and "class_map" not in dataset.description
    assert set(dataset.instances.values_list("text", "label")) == {("Fabuła słaba", "zły"), ("Fabuła świetna", "dobry")}


def test_api_takes_read_settings(admin):
    body = {
        "file": build_upload("filmy.csv", POLISH_ROWS.encode("cp1250")),
        "encoding": "cp1250",
        "columns": '{"label": 1, "text": 3}',
        "class_map": '{"-1": "zły", "1": "dobry", "jeden": null}',
    }
    preview = admin.call_api("post", "datasets/preview", body, None).json()
    assert preview["class_values"][0] == {"value": "-1", "count": 8, "name": "zły", "example": "Fabuła słaba"}
    assert [text["label"] for text in preview["texts"][:3]] == ["zły", "dobry", None]

    dataset = load_test_dataset()
    body = {"file": build_upload("e.csv", "id,method,why\nsecret-0,ours,Słaba.".encode("cp1250")), "encoding": "cp1250"}
    admin.call_api(
        "post", f"datasets/{dataset.pk}/explanations/import", body | {"columns": '{"explanation": "why"}'}, None
    )
    assert dataset.explanation_sets.get().explanations.get().text == "Słaba."


def test_upload_takes_language_for_stemmed_tokens(admin):
    record = {"text": "Guten Tag", "tokens": ["gut", "tag"], "scores": [2, 1], "prediction": "-1"}
    page = upload_file(admin, "filme.jsonl", to_json_lines([record, record | {"prediction": "1"}]))
    assert "cannot be read yet" in page.text

    page = admin.submit_form(page, language="de")

    assert "would choose from -1, 1." in page.text
    admin.submit_form(page, load="")
    assert Dataset.get_by_name("filme").meta.language == "de"
