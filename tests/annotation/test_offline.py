import re
import subprocess
import zipfile

import openpyxl
import pytest

from annotation.models import Answer
from annotation.offline.rich_text import convert_html_to_runs
from annotation.offline.workbook_import import import_workbook
from annotation.offline.workbook_writer import write_workbook
from annotation.queries.answer_tables import build_answer_table, build_report_tables
from annotation.queries.slots import count_slots
from annotation.services.annotators import release_slot
from annotation.services.enrollment import allocate_offline_slots
from corpus.exceptions import BadInput
from tests.assertions import assert_bad_input
from tests.prerequisites import require_program
from tests.studies import (
    AnnotatorClient,
    build_annotator_table,
    create_open_study,
    extract_record_index,
    load_test_dataset,
    make_records,
)

pytestmark = pytest.mark.django_db


def allocate_workbook(study, directory):
    path = directory / f"{study.name}.xlsx"
    write_workbook(allocate_offline_slots(study, 1)[0], path)
    return path


def fill_workbook(path, guesses=("cat", "dog"), **overrides):
    """Derive each guess and rating from the record's index. Return the cell addresses by question name."""
    workbook, cells, number = openpyxl.load_workbook(path, rich_text=True), {}, 0
    for text_cell, answer, reference in workbook["Study"].iter_rows(min_row=2):
        if "text" in str(text_cell.value) and any(f"text{n}" in str(text_cell.value) for n in range(10)):
            number = extract_record_index(str(text_cell.value))
        if reference.value:
            name = reference.value.split("/")[2]
            answer.value = ({"consent": "I agree", "guess": guesses[number % 2]} | overrides).get(name, number % 5 + 1)
            answer.data_type = "s" if isinstance(answer.value, str) else "n"
            cells.setdefault(name, []).append(answer.coordinate)
    workbook.save(path)
    return cells


def edit_cells(path, **cells):
    workbook = openpyxl.load_workbook(path, rich_text=True)
    for address, value in cells.items():
        workbook["Study"][address] = value
    workbook.save(path)


@pytest.mark.parametrize("libreoffice", [False, pytest.param(True, marks=pytest.mark.integration)])
def test_import_workbook_stores_answers_alongside_online_answers(tmp_path, libreoffice):
    classes = ["007", "=1+1, or so"]
    load_test_dataset(make_records(8, classes))
    study = create_open_study()
    path = allocate_workbook(study, tmp_path)
    AnnotatorClient(study.code).answer_steps()
    fill_workbook(path, classes)
    if libreoffice:
        profile, output_directory = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", tmp_path / "saved"
        subprocess.run(
            [
                require_program("soffice"),
                profile,
                "--headless",
                "--convert-to",
                "xlsx",
                "--outdir",
                output_directory,
                path,
            ],
            check=True,
        )
        path = output_directory / path.name

    assert [import_workbook(study, path).stored_count for _ in range(2)] == [11, 0]

    table = build_answer_table(study).query("annotator == 'A001'")
    assert (len(table), set(table["excluded"])) == (8, {""})
    assert list(table["guess"]) == list(table["label"])
    rated = table[table["condition"] != "none"]
    assert list(rated["ease"]) == [extract_record_index(text) % 5 + 1 for text in rated["text"]]
    assert build_report_tables(study)["questionnaire"].groupby("annotator").size().tolist() == [16, 16]


def test_workbook_has_shading_and_drop_downs_and_leaks_no_prediction(tmp_path):
    sheets = []
    for name, classes in [("first", ["cat", "dog"]), ("second", ["dog", "cat"])]:
        load_test_dataset(make_records(8, classes), replace=True)
        study = create_open_study(name=name)
        path = allocate_workbook(study, tmp_path)
        token, archive = study.annotators.get().token.encode(), zipfile.ZipFile(path)
        sheets.append({part: archive.read(part).replace(token, b"") for part in archive.namelist() if "xl/" in part})

    assert sheets[0] == sheets[1]
    sheet = openpyxl.load_workbook(path, rich_text=True)["Study"]
    assert len(sheet.data_validations.dataValidation) == 1 + 2 + 6 * 3 + 16
    texts = [cell for cell in sheet["A"] if re.match(r"text\d", str(cell.value))]
    color_sets = [{run.font.color.rgb for run in cell.value} for cell in texts if not isinstance(cell.value, str)]
    assert [len(colors) > 3 for colors in color_sets] == [True] * 3  # Two trials, and the questionnaire's reminder.
    assert all(sheet.row_dimensions[cell.row].height > 15 for cell in texts)


def test_import_workbook_reports_all_invalid_cells_and_stores_nothing(tmp_path):
    study = create_open_study(["heatmap"])
    path = allocate_workbook(study, tmp_path)
    cells = fill_workbook(path)
    invalid_values = {cells["guess"][0]: "bird", cells["ease"][2]: 9, cells["helpfulness"][4]: None}
    edit_cells(path, **invalid_values, **{cells["guess"][1]: " DOG "})

    with pytest.raises(BadInput) as caught:
        import_workbook(study, path)

    assert [(error.code, str(error.location)) for error in caught.value.errors] == [
        ("invalid_answer", f"study.xlsx, cell {cell}") for cell in invalid_values
    ]
    assert not Answer.objects.exists()


def test_import_workbook_accepts_later_trials_and_rejects_changed_answers(tmp_path):
    study = create_open_study(["none"])
    path = allocate_workbook(study, tmp_path)
    first_cell, *_ = fill_workbook(path)["guess"]
    edit_cells(path, **{first_cell: None})
    assert import_workbook(study, path).blank_cells == [first_cell]
    assert build_annotator_table(study).loc[0, "excluded"] == "unfinished"

    edit_cells(path, **{first_cell: "cat"})
    assert import_workbook(study, path).stored_count == 1
    assert build_annotator_table(study).loc[0, "excluded"] == ""
    edit_cells(path, **{first_cell: "dog"})
    with assert_bad_input("answer_changed", cell=first_cell):
        import_workbook(study, path)


def test_import_workbook_requires_consent_and_matching_study(tmp_path):
    study = create_open_study(["none"])
    path = allocate_workbook(study, tmp_path)
    fill_workbook(path, consent=None)
    with assert_bad_input("workbook_of_other_study", study="other"):
        import_workbook(create_open_study(name="other"), path)
    with assert_bad_input("invalid_answer"):
        import_workbook(study, path)

    fill_workbook(path, consent="I do not agree")

    assert "did not consent" in str(import_workbook(study, path))
    assert (Answer.objects.count(), count_slots(study).free) == (0, 1)


def test_offline_slot_is_held_until_released(advance_time, tmp_path):
    study = create_open_study(["none"])
    fill_workbook(path := allocate_workbook(study, tmp_path))
    advance_time(days=30)
    assert AnnotatorClient(study.code).joined.status_code == 409
    with assert_bad_input("too_few_free_slots", available=0):
        allocate_offline_slots(study, 1)

    release_slot(study.annotators.get())

    assert AnnotatorClient(study.code).joined.status_code == 201
    assert str(import_workbook(study, path)).endswith(
        "8 new answers stored. Their place has gone to someone else, so they count only if you include them."
    )


def test_rich_text_preserves_spaces_and_drops_screen_reader_text():
    html = '<p class="passage"><span class="pro s9">a</span> <span class="con s2">&lt;b</span></p>'
    html += '<div class="visually-hidden">c</div>'

    assert [text for _, text in convert_html_to_runs(html)] == ["a ", "<b"]


def test_allocate_offline_slots_skips_held_slots_with_constant_queries(django_assert_max_num_queries):
    study = create_open_study(annotators_per_item=5)
    AnnotatorClient(study.code)

    with django_assert_max_num_queries(6):
        annotators = allocate_offline_slots(study)

    assert [(annotator.number, annotator.slot.number) for annotator in annotators] == [(n + 1, n) for n in range(1, 20)]


def test_workbook_counts_if_released_slot_is_still_free(tmp_path):
    study = create_open_study(["none"])
    fill_workbook(path := allocate_workbook(study, tmp_path))
    release_slot(study.annotators.get())

    assert not import_workbook(study, path).has_warnings
    assert (set(build_answer_table(study)["excluded"]), count_slots(study).finished) == ({""}, 1)


def test_import_workbook_lists_blank_required_questions(tmp_path):
    optional = {"name": "more", "text": "More?", "required": False}
    questions = {"before": [{"name": "age", "text": "Age?"}], "after": [{"name": "why", "text": "Why?"}, optional]}
    study = create_open_study(["none"], questions=questions)
    cells = fill_workbook(path := allocate_workbook(study, tmp_path), age=None, why=None, more=None)

    result = import_workbook(study, path)

    assert result.blank_question_cells == cells["age"] + cells["why"]
    assert result.has_warnings and cells["why"][0] in str(result)
    fill_workbook(path)
    assert not import_workbook(study, path).has_warnings


def test_rich_text_draws_bars_beside_plain_words():
    passage = '<span class="pro s10">a</span> <span>b</span> <span class="con s1">c</span>'

    runs = convert_html_to_runs(f'<div class="exhibit gauged"><p class="passage">{passage}</p></div>')

    assert [(font.get("font_color"), text) for font, text in runs] == [
        ("#C25500", "█"),
        (None, "a b "),
        ("#1464B4", "▁"),
        (None, "c"),
    ]


@pytest.mark.parametrize(("fluent", "expected"), [("yes", ""), ("no", "not eligible")])
def test_workbook_applies_eligibility(tmp_path, fluent, expected):
    question = {"text": "Is it so?", "type": "choice", "choices": ["yes", "no"]}
    study = create_open_study(
        ["none"],
        questions={"before": [question | {"name": "fluent", "eligible": ["yes"]}]},
    )
    path = allocate_workbook(study, tmp_path)
    fill_workbook(path, fluent=fluent)

    result = import_workbook(study, path)

    assert not result.has_warnings
    assert (list(build_annotator_table(study)["excluded"]), count_slots(study).free) == ([expected], bool(expected))


@pytest.mark.parametrize(
    "settings",
    [{"comprehension": [{"text": "Is it so?", "choices": ["yes", "no"], "correct": "yes"}]}, {"debriefing": "Thanks."}],
)
def test_comprehension_and_debriefing_refuse_workbooks(tmp_path, settings):
    study = create_open_study(["none"], **settings)

    with assert_bad_input("offline_not_supported"):
        allocate_workbook(study, tmp_path)


def test_workbook_takes_direction_from_most_letters(tmp_path):
    tokens = ["@user", "هذا", "الفيلم", "ممل"]
    load_test_dataset([record | {"tokens": tokens, "scores": [1, 2, 3, 4]} for record in make_records(2)])

    sheet = openpyxl.load_workbook(allocate_workbook(create_open_study(["heatmap"]), tmp_path))["Study"]

    alignments = {
        ("@user" in cell.value, cell.alignment.readingOrder, cell.alignment.horizontal)
        for cell in sheet["A"][1:]
        if cell.value
    }
    assert alignments == {(True, 2, "right"), (False, 0, None)}
