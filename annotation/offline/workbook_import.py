"""Import the answers in an offline annotator's filled workbook."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone
from xlsxwriter.utility import xl_col_to_name

from annotation.models import Annotator, Answer, Screen, Study
from annotation.offline.question_rows import HEADER_STEP, SELECTED_MARK, format_choice_reference
from annotation.screens.questions import (
    CONSENT_GIVEN,
    InvalidAnswerError,
    build_consent_question,
    validate_answer_values,
)
from annotation.screens.screening import is_eligible
from annotation.services.enrollment import get_late_finisher_state
from annotation.services.submissions import withdraw_annotator
from annotation.slot_claims import lock_study, reconcile_slot
from annotation.task_types.questions import AnswerValues, QuestionSpec
from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.io.column_roles import build_roles
from corpus.io.tables import read_table

REQUIRED_COLUMNS = ["answer", "reference"]
MAX_LISTED_CELLS = 10


class AnswerCell(NamedTuple):
    address: str  # Such as B12.
    value: str


type StepCells = dict[str, AnswerCell]  # By question name.
type WorkbookCells = defaultdict[str, StepCells]  # By step: "consent", or a position in the slot.


class WorkbookImportResult(NamedTuple):
    annotator: Annotator
    stored_count: int  # New answers.
    blank_cells: list[str]  # The address of the first cell of each trial that is still unanswered.
    blank_question_cells: list[str]  # The addresses of the unanswered required questions outside the trials.

    @property
    def is_excluded_as_late(self) -> bool:
        is_late = self.annotator.state == Annotator.State.LATE
        return is_late and self.annotator.study.config.exclude.unfinished and not self.annotator.included_late

    @property
    def has_warnings(self) -> bool:
        return bool(self.blank_cells or self.blank_question_cells) or self.is_excluded_as_late

    def __str__(self) -> str:
        pseudonym = self.annotator.pseudonym
        if self.annotator.state == Annotator.State.WITHDRAWN:
            return f"{pseudonym} did not consent. Nothing is stored, and the place is free again."
        if self.annotator.state == Annotator.State.INELIGIBLE:
            return f"{pseudonym} is not eligible. Their answers stay out of the results, and the place is free again."
        sentences = [f"{pseudonym}: {self.stored_count} new answers stored."]
        if self.blank_cells:
            addresses = ", ".join(self.blank_cells[:MAX_LISTED_CELLS])
            sentences.append(f"Unfinished: {len(self.blank_cells)} trials are blank ({addresses}).")
        if self.blank_question_cells:
            addresses = ", ".join(self.blank_question_cells[:MAX_LISTED_CELLS])
            sentences.append(f"Required questions left blank: {len(self.blank_question_cells)} ({addresses}).")
        if self.is_excluded_as_late:
            sentences.append("Their place has gone to someone else, so they count only if you include them.")
        return " ".join(sentences)


def import_workbook(study: Study, path: Path) -> WorkbookImportResult:
    """Store a workbook's answers atomically. Blank steps can be imported later, from another copy of the workbook."""
    token, cells = _read_answer_cells(path)
    with transaction.atomic():
        lock_study(study)
        annotator = _lock_annotator(study, token, path.name)
        if not any(_has_values(step_cells) for step_cells in cells.values()):
            raise BadInput(
                f"{path.name} is the blank workbook of {annotator.pseudonym}. Ask for the filled one.",
                code="blank_workbook",
            )
        with study.config.use_language():
            consent_question = build_consent_question()
        if _parse_step_values(path.name, [consent_question], cells["consent"])["consent"] == CONSENT_GIVEN:
            return _save_answers(annotator, path.name, cells)
    withdraw_annotator(annotator)
    return WorkbookImportResult(annotator, 0, [], [])


def _lock_annotator(study: Study, token: str, filename: str) -> Annotator:
    """Return the workbook's annotator with a row lock, if the study accepts answers from them."""
    annotator = study.annotators.select_for_update().filter(token=token, offline=True).first()
    if annotator is None:
        raise BadInput(
            f"{filename} is not a workbook of the study {study.name!r}. "
            "It was made for another study, perhaps a copy of this one. Take it in there.",
            code="workbook_of_other_study",
            study=study.name,
        )
    if annotator.state == Annotator.State.WITHDRAWN:
        raise BadInput(
            f"{filename} cannot be taken in: {annotator.pseudonym} has withdrawn.", code="annotator_withdrawn"
        )
    if study.state == Study.State.CLOSED:
        raise BadInput(
            f"{filename} cannot be taken in while the study is closed. Open it again first.", code="study_closed"
        )
    return annotator


def _build_cell_error(message: str, code: str, filename: str, address: str) -> ErrorDetail:
    return ErrorDetail(message, code, Location(filename, keys=(f"cell {address}",)), {"cell": address})


def _has_values(cells: StepCells) -> bool:
    return any(cell.value for cell in cells.values())


def _read_answer_cells(path: Path) -> tuple[str, WorkbookCells]:
    """Return the annotator's token and the answer cells. Each row's hidden reference is `token/step/question`."""
    table = read_table(path, roles=build_roles(*REQUIRED_COLUMNS))
    if not set(REQUIRED_COLUMNS) <= set(table.columns):
        raise BadInput(
            f"{path.name} is not an annotator's workbook: it lacks the column Answer or the hidden one beside it. "
            "Take in a filled copy of a workbook that Tellwhy made for this study, such as A001.xlsx.",
            code="not_an_annotator_workbook",
        )
    column_letter = xl_col_to_name(list(table.columns).index("answer"))
    cells: WorkbookCells = defaultdict(dict)
    tokens, errors = set(), []
    for row_number, value, reference in table[REQUIRED_COLUMNS].itertuples():
        address = f"{column_letter}{row_number}"
        match reference.split("/", 2):
            case [token, step, question_name] if question_name not in cells[step]:
                tokens.add(token)
                cells[step][question_name] = AnswerCell(address, value)
            case _ if value:
                message = "this answer is not beside a question of its own."
                errors.append(_build_cell_error(message, "answer_without_question", path.name, address))
    if len(tokens) != 1:
        message = f"{path.name} must hold the rows of one annotator's workbook, and holds those of {len(tokens)}."
        errors.append(ErrorDetail(message, "mixed_workbooks", params={"count": len(tokens)}))
    if errors:
        raise BadInput(*errors)
    cells.pop(HEADER_STEP, None)
    return tokens.pop(), cells


def _merge_choice_cells(filename: str, question: QuestionSpec, cells: StepCells) -> list[str]:
    """Return the selected choices of a multiple-choice question. In `cells`, its first row replaces all its rows."""
    selected = []
    for index, choice in enumerate(question["choices"]):
        cell = cells.pop(format_choice_reference(question, index), None)
        if cell is None:
            continue
        cells.setdefault(question["name"], cell)
        if cell.value.casefold() == SELECTED_MARK:
            selected.append(choice["text"])
        elif cell.value:
            message = f"Put an {SELECTED_MARK} here, or leave it blank."
            raise BadInput(_build_cell_error(message, "invalid_answer", filename, cell.address))
    return selected


def _parse_step_values(filename: str, questions: list[QuestionSpec], cells: StepCells) -> AnswerValues:
    """Validate one step's cells. Choices match case-insensitively, unless that is ambiguous."""
    cells = dict(cells)
    selections = {
        question["name"]: _merge_choice_cells(filename, question, cells)
        for question in questions
        if question["type"] == "multiple-choice"
    }
    values: AnswerValues = {name: cell.value for name, cell in cells.items()}
    for question in questions:
        choices = {choice["text"].casefold(): choice["value"] for choice in question["choices"]}
        cell = cells.get(question["name"])
        if cell and len(choices) == len(question["choices"]):
            values[question["name"]] = choices.get(cell.value.casefold(), cell.value)
    try:
        return validate_answer_values(questions, values | selections)
    except InvalidAnswerError as error:
        errors = []
        for name, message in error.messages.items():
            if name in cells:
                errors.append(_build_cell_error(message, "invalid_answer", filename, cells[name].address))
            else:
                location = Location(filename, keys=(f"the row of {name!r}",))
                errors.append(ErrorDetail(message, "invalid_answer", location, {"question": name}))
        raise BadInput(*errors) from None


def _list_required_addresses(questions: list[QuestionSpec], cells: StepCells, default_address: str) -> list[str]:
    """`default_address` stands for a question whose row has been deleted."""
    names = [
        format_choice_reference(question, 0) if question["type"] == "multiple-choice" else question["name"]
        for question in questions
        if question["required"] and "show_if" not in question
    ]
    return [cells[name].address if name in cells else default_address for name in names]


def _save_answers(annotator: Annotator, filename: str, cells: WorkbookCells) -> WorkbookImportResult:
    screens = annotator.study.screens.defer("html").in_bulk(annotator.slot.screens)
    stored_values = dict(annotator.answers.values_list("position", "values"))
    new_answers, blank_cells, blank_question_cells, errors = [], [], [], []
    for position, screen_id in enumerate(annotator.slot.screens):
        screen, step_cells = screens[screen_id], cells[str(position)]
        first_address = next((cell.address for cell in step_cells.values()), f"step {position + 1}")
        if not _has_values(step_cells):
            if screen.kind == "trial" and position not in stored_values:
                blank_cells.append(first_address)
            elif position not in stored_values:
                blank_question_cells += _list_required_addresses(screen.questions, step_cells, first_address)
            continue
        try:
            values = _parse_step_values(filename, screen.questions, step_cells)
        except BadInput as error:
            errors += error.errors
            continue
        if position not in stored_values:
            new_answers.append(Answer(annotator=annotator, position=position, screen=screen, values=values))
        elif values != stored_values[position]:
            message = "this step was taken in with other answers, which cannot change."
            errors.append(_build_cell_error(message, "answer_changed", filename, first_address))
    if errors:
        raise BadInput(*errors)
    Answer.objects.bulk_create(new_answers)
    annotator.failed_checks += sum(answer.screen.is_failed_check(answer.values) for answer in new_answers)
    page_answers = [answer for answer in new_answers if answer.screen.role == Screen.Role.PAGE]
    if not all(is_eligible(annotator.study.config, answer.values) for answer in page_answers):
        annotator.state = Annotator.State.INELIGIBLE
    elif not blank_cells and annotator.state == Annotator.State.WORKING:
        annotator.state = Annotator.State.FINISHED
    elif not blank_cells and annotator.state == Annotator.State.REPLACED:
        annotator.state = get_late_finisher_state(annotator)
    annotator.last_active = timezone.now()
    annotator.save(update_fields=["failed_checks", "state", "last_active"])
    reconcile_slot(annotator.study, annotator.slot_id)
    return WorkbookImportResult(annotator, len(new_answers), blank_cells, blank_question_cells)
