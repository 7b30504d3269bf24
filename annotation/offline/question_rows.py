"""How a question is laid out in a workbook, which can neither hide a row nor select several values in one cell."""

from collections.abc import Sequence

from annotation.task_types.questions import QuestionSpec
from verbalizers.translation import mark_translatable, translate

SELECTED_MARK = "x"  # Each choice of a multiple-choice question has a row, which takes this value if it is selected.
HEADER_STEP = "header"  # In the reference of the row of translated column headings.
SCALE_TEXT = mark_translatable("{question} ({first} = {low}, {last} = {high})")
SLIDER_TEXT = mark_translatable("{question} (a whole number from {min} to {max})")
MULTIPLE_CHOICE_TEXT = mark_translatable("{question} (put an {mark} beside all that apply)")
OPTIONAL_TEXT = mark_translatable("{question} (optional)")
SHOW_IF_TEXT = mark_translatable("{question} Answer only if your answer to “{trigger}” is: {values}.")


def format_choice_reference(question: QuestionSpec, choice_index: int) -> str:
    return f"{question['name']}/{choice_index}"


def format_question_text(question: QuestionSpec, screen_questions: Sequence[QuestionSpec]) -> str:
    text = question["text"]
    if question["type"] == "scale":
        text = translate(
            SCALE_TEXT,
            question=text,
            first=1,
            low=question["low"],
            last=len(question["choices"]),
            high=question["high"],
        )
    elif question["type"] == "slider":
        first, last, low, high = question["min"], question["max"], question["low"], question["high"]
        text = translate(SLIDER_TEXT, question=text, min=first, max=last)
        if (low, high) != (str(first), str(last)):
            text = translate(SCALE_TEXT, question=text, first=first, low=low, last=last, high=high)
    elif question["type"] == "multiple-choice":
        text = translate(MULTIPLE_CHOICE_TEXT, question=text, mark=SELECTED_MARK)
    if not question["required"]:
        text = translate(OPTIONAL_TEXT, question=text)
    for trigger in screen_questions:
        if values := question.get("show_if", {}).get(trigger["name"]):
            texts = {str(choice["value"]): choice["text"] for choice in trigger["choices"]}
            value_texts = " / ".join(texts.get(value, value) for value in values)
            text = translate(SHOW_IF_TEXT, question=text, trigger=trigger["text"], values=value_texts)
    return text


def list_askable_questions(questions: Sequence[QuestionSpec]) -> list[QuestionSpec]:
    """Omit the questions whose `show_if` names one that the screen lacks, such as a rating in a control condition."""
    askable: dict[str, QuestionSpec] = {}
    for question in questions:
        if question.get("show_if", {}).keys() <= askable.keys():
            askable[question["name"]] = question
    return list(askable.values())
