"""Write an offline annotator's workbook: their screens from top to bottom, with a drop-down list for each answer."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import wrap
from typing import BinaryIO

from django.template.loader import render_to_string
from rich.cells import cell_len
from xlsxwriter.utility import xl_range_abs

from annotation.models import Annotator
from annotation.offline.question_rows import (
    HEADER_STEP,
    SELECTED_MARK,
    format_choice_reference,
    format_question_text,
    list_askable_questions,
)
from annotation.offline.rich_text import DEFAULT_FONT_SIZE, Font, TextRun, convert_html_to_runs
from annotation.screens.builders import render_markdown
from annotation.screens.questions import build_consent_question
from annotation.task_types.questions import QuestionSpec
from corpus.io.excel import HEADER_STYLE, WorkbookWriter, create_workbook, replace_illegal_xml_characters
from corpus.tokenization.text_direction import detect_direction
from verbalizers.translation import get_translator, mark_translatable, translate

TEXT_COLUMN, ANSWER_COLUMN, REFERENCE_COLUMN = range(3)
HEADINGS = [mark_translatable("Text and questions"), mark_translatable("Answer")]
TEXT_COLUMN_WIDTH = 100  # In characters.
MAX_ROW_HEIGHT = 409  # In points. This is Excel's limit.
MIN_TEXT_ANSWER_HEIGHT = 90
MAX_CELL_CHARACTERS = 1000  # A longer paragraph continues in the next row, to stay within `MAX_ROW_HEIGHT`.
TEXT_STYLE = {"text_wrap": True, "valign": "top"}
DIRECTION_STYLES: dict[str, dict[str, object]] = {
    "auto": {},
    "ltr": {"reading_order": 1},
    "rtl": {"reading_order": 2, "align": "right"},
}
ANSWER_STYLE = {
    "locked": False,
    "bg_color": "#FFF9E5",
    "border": 1,
    "border_color": "#87919A",
    "align": "left",
    "text_wrap": True,
}


def write_workbook(annotator: Annotator, destination: Path | BinaryIO) -> None:
    with annotator.study.config.use_language():
        _write_screens(annotator, destination)


def _write_screens(annotator: Annotator, destination: Path | BinaryIO) -> None:
    study, screen_ids = annotator.study, annotator.slot.screens
    screens = study.screens.in_bulk(screen_ids)
    context = {"study": study, "consent": render_markdown(study.config.consent), "annotator": annotator}
    welcome_html = render_to_string("annotation/workbook_welcome.html", context)
    with create_workbook(destination) as workbook:
        writer = AnnotatorSheetWriter(workbook, annotator.token)
        writer.write_step("consent", translate("Welcome"), welcome_html, [build_consent_question()])
        for position, screen_id in enumerate(screen_ids):
            screen = screens[screen_id]
            title = translate("Step {number} of {count}", number=position + 1, count=len(screen_ids))
            if screen.kind == "practice":
                title = translate("{step}: practice", step=title)
            writer.write_step(str(position), title, screen.html, screen.questions)
        writer.write_title(translate("That is all, thank you! Please save this file and send it back."))


class AnnotatorSheetWriter:
    """A hidden column has `token/step/question` for each answer, so that moving rows cannot misattribute answers."""

    def __init__(self, workbook: WorkbookWriter, token: str) -> None:
        self.workbook = workbook
        self.token = token
        self.row = 0
        self.sheet = workbook.add_sheet("Study" if get_translator().language == "en" else "Tellwhy")
        self.choice_sheet = workbook.add_sheet("Choices")
        self.choice_sheet.page.hide()
        self.choice_rows: dict[tuple[str | int, ...], int] = {}
        worksheet = self.sheet.page
        worksheet.set_column(TEXT_COLUMN, TEXT_COLUMN, TEXT_COLUMN_WIDTH)
        worksheet.set_column(ANSWER_COLUMN, ANSWER_COLUMN, 28)
        worksheet.set_column(REFERENCE_COLUMN, REFERENCE_COLUMN, None, None, {"hidden": True})
        worksheet.hide_gridlines(2)
        # On a protected sheet, the Tab key moves between the unlocked answer cells.
        worksheet.protect(options={"format_rows": True, "format_columns": True})
        if get_translator().direction == "rtl":
            worksheet.right_to_left()
        self._write_headings()
        worksheet.freeze_panes(self.row, 0)

    def _write_headings(self) -> None:
        """The import finds its columns by their English headings, so that row is hidden above a translated one."""
        self._write_heading_row([*HEADINGS, "Reference"])
        translated_headings = [translate(heading) for heading in HEADINGS]
        if translated_headings != HEADINGS:
            self.sheet.page.set_row(0, None, None, {"hidden": True})
            self._write_heading_row([*translated_headings, f"{self.token}/{HEADER_STEP}/answer"])

    def _write_heading_row(self, headings: list[str]) -> None:
        for column, heading in enumerate(headings):
            self.sheet.write_cell(self.row, column, heading, self.workbook.get_format(**HEADER_STYLE))
        self.row += 1

    def write_title(self, text: str) -> None:
        cell_format = self.workbook.get_format(bold=True, font_color="#1D4E6B", bg_color="#E6EFF4")
        self.sheet.write_cell(self.row, TEXT_COLUMN, text, cell_format)
        self.sheet.write_cell(self.row, ANSWER_COLUMN, "", cell_format)
        self.row += 1

    def write_step(self, step: str, title: str, html: str, questions: list[QuestionSpec]) -> None:
        self.write_title(title)
        for runs in _split_into_cells(convert_html_to_runs(html)):
            self._write_rich_text(runs)
        for question in list_askable_questions(questions):
            self._write_question(step, question, format_question_text(question, questions))
        self.row += 1

    def _write_rich_text(self, runs: list[TextRun]) -> None:
        get_format = self.workbook.get_format
        self.sheet.page.set_row(self.row, _estimate_row_height(runs))
        style = _get_text_style("".join(run.text for run in runs))
        if len(runs) == 1:  # `write_rich_string` requires at least two runs.
            self.sheet.write_cell(self.row, TEXT_COLUMN, runs[0].text, get_format(**style, **runs[0].font))
        else:
            fragments = []
            for font, text in runs:
                fragments += [get_format(**font), replace_illegal_xml_characters(text)]
            self.sheet.page.write_rich_string(self.row, TEXT_COLUMN, *fragments, get_format(**style))
        self.row += 1

    def _write_question(self, step: str, question: QuestionSpec, text: str) -> None:
        reference = f"{step}/{question['name']}"
        self._write_label(text, is_bold=True, min_height=MIN_TEXT_ANSWER_HEIGHT if question["type"] == "text" else 0)
        if question["type"] == "multiple-choice":
            self.row += 1
            for index, choice in enumerate(question["choices"]):
                self._write_label(choice["text"])
                self._write_answer_cell(
                    f"{step}/{format_choice_reference(question, index)}", "@", self._build_list_rule((SELECTED_MARK,))
                )
        elif question["type"] == "slider":
            rule = {
                "validate": "integer",
                "criteria": "between",
                "minimum": question["min"],
                "maximum": question["max"],
            }
            self._write_answer_cell(reference, "0", rule)
        elif question["type"] == "scale":
            self._write_answer_cell(
                reference, "0", self._build_list_rule(tuple(choice["value"] for choice in question["choices"]))
            )
        elif question["choices"]:
            self._write_answer_cell(
                reference, "@", self._build_list_rule(tuple(choice["text"] for choice in question["choices"]))
            )
        else:
            self._write_answer_cell(reference, "@", None)

    def _write_label(self, text: str, is_bold: bool = False, min_height: float = 0) -> None:
        height = _estimate_row_height([TextRun(Font(font_size=12), text)]) + 15 * text.count("\n")
        self.sheet.page.set_row(self.row, min(max(height, min_height), MAX_ROW_HEIGHT))
        self.sheet.write_cell(
            self.row, TEXT_COLUMN, text, self.workbook.get_format(**_get_text_style(text), bold=is_bold)
        )

    def _write_answer_cell(self, reference: str, number_format: str, rule: Mapping[str, object] | None) -> None:
        """Complete the current row. `rule` is its data validation."""
        self.sheet.write_cell(
            self.row, ANSWER_COLUMN, "", self.workbook.get_format(**ANSWER_STYLE, num_format=number_format)
        )
        self.sheet.write_cell(self.row, REFERENCE_COLUMN, f"{self.token}/{reference}")
        if rule:
            self.sheet.page.data_validation(self.row, ANSWER_COLUMN, self.row, ANSWER_COLUMN, rule)
        self.row += 1

    def _build_list_rule(self, values: tuple[str | int, ...]) -> dict[str, str]:
        """Store choices on a hidden sheet, because an inline list allows no commas and at most 255 characters."""
        if values not in self.choice_rows:
            self.choice_rows[values] = len(self.choice_rows)
            for column, value in enumerate(values):
                self.choice_sheet.write_cell(self.choice_rows[values], column, value)
        row = self.choice_rows[values]
        return {"validate": "list", "source": f"=Choices!{xl_range_abs(row, 0, row, len(values) - 1)}"}


def _get_text_style(text: str) -> dict[str, object]:
    """Without a reading order, a spreadsheet takes the direction from the first letter."""
    return {**TEXT_STYLE, **DIRECTION_STYLES[detect_direction(text)]}


def _estimate_row_height(runs: list[TextRun]) -> float:
    """An upper estimate in points. LibreOffice does not auto-fit rows when it opens a file."""
    font_sizes = [run.font.get("font_size", DEFAULT_FONT_SIZE) for run in runs]
    width = sum(cell_len(run.text) * size / DEFAULT_FONT_SIZE for run, size in zip(runs, font_sizes, strict=True))
    line_count = width // (0.92 * TEXT_COLUMN_WIDTH) + 1
    return min(line_count * 1.4 * max(font_sizes) + 3, MAX_ROW_HEIGHT)


def _split_into_cells(runs: list[TextRun]) -> list[list[TextRun]]:
    """Start a new cell at each line break, and before a cell would exceed `MAX_CELL_CHARACTERS`."""
    cells: list[list[TextRun]] = [[]]
    for font, text in runs:
        for line_index, line in enumerate(text.split("\n")):
            if line_index > 0:
                cells.append([])
            for chunk in wrap(line, MAX_CELL_CHARACTERS, expand_tabs=False, drop_whitespace=False):
                if sum(len(run.text) for run in cells[-1]) + len(chunk) > MAX_CELL_CHARACTERS:
                    cells.append([])
                cells[-1].append(TextRun(font, chunk))
    return [cell for cell in cells if cell]
