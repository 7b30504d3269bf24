"""Turn the steps that an annotator is sent into prompts for a language model, and parse its replies."""

import json
from collections.abc import Callable, Sequence
from html.parser import HTMLParser
from typing import Any

from annotation.screens.questions import InvalidAnswerError, validate_answer_values
from annotation.task_types.questions import AnswerValues, Choice, QuestionSpec
from verbalizers.llm.methods import Messages

ATTEMPT_COUNT = 3
# These texts are part of the reply cache's keys.
INTRODUCTION = "You are participant {number} in a study. You have read these pages so far:"
PREVIOUS_STEP_HEADING = "The previous step was:"
CURRENT_STEP_HEADING = "The current step is:"
REPLY_FORMAT = "Write your answers as JSON and nothing else, in this form: {{{names}}}"
CORRECTION = "That reply cannot be used. {errors} " + REPLY_FORMAT

BLOCK_TAGS = {"br", "div", "h1", "h2", "h3", "h4", "li", "p", "section", "tr"}
MARKERS_BY_TAG = {"del": "~~", "ins": "**", "mark": "**"}


class ScreenReaderTextParser(HTMLParser):
    """Extracts what a screen reader would say: visually hidden text is kept, and `aria-hidden` elements are not."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.hidden_tag = ""
        self.hidden_depth = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if not self.hidden_depth and ("aria-hidden", "true") in attrs:
            self.hidden_tag = tag
        if tag == self.hidden_tag:
            self.hidden_depth += 1
        self._add_boundary(tag)

    def handle_endtag(self, tag: str) -> None:
        self._add_boundary(tag)
        if tag == self.hidden_tag:
            self.hidden_depth -= 1
            if not self.hidden_depth:
                self.hidden_tag = ""

    def handle_data(self, data: str) -> None:
        if not self.hidden_depth:
            self.parts.append(data)

    def _add_boundary(self, tag: str) -> None:
        self.handle_data("\n" if tag in BLOCK_TAGS else MARKERS_BY_TAG.get(tag, ""))


def convert_html_to_text(html: str) -> str:
    parser = ScreenReaderTextParser()
    parser.feed(html)
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.parts).splitlines())
    return "\n".join(filter(None, lines))


def describe_question(question: QuestionSpec) -> str:
    """In sentences, because small models echo a description that is itself JSON."""
    sentences = [f"Question {question['name']}: {question['text']}"]
    if question["type"] == "slider":
        sentences.append(f"Answer with a whole number from {question['min']} to {question['max']}.")
    elif question["choices"]:
        quantity = "a list of any" if question["type"] == "multiple-choice" else "one"
        sentences.append(f"Answer with {quantity} of: {', '.join(map(_describe_choice, question['choices']))}.")
    if question.get("low"):
        sentences.append(f"The lowest means “{question['low']}” and the highest “{question['high']}”.")
    if condition := question.get("show_if"):
        sentences.append(f"Answer null unless you answered: {json.dumps(condition, ensure_ascii=False)}.")
    elif not question["required"]:
        sentences.append("You may answer null.")
    return " ".join(sentences)


def _describe_choice(choice: Choice) -> str:
    value = json.dumps(choice["value"], ensure_ascii=False)
    return value if choice["text"] == str(choice["value"]) else f"{value} ({choice['text']})"


class Conversation:
    """What one simulated annotator remembers: every page without questions, and the previous step with its answer."""

    def __init__(self, number: int) -> None:
        self.pages = [INTRODUCTION.format(number=number)]
        self.previous_step = ""

    def remember_step(self, html: str, questions: Sequence[QuestionSpec], values: AnswerValues) -> None:
        text = convert_html_to_text(html)
        if questions:
            answer = json.dumps(values, ensure_ascii=False, sort_keys=True)
            self.previous_step = f"{PREVIOUS_STEP_HEADING}\n{text}\nYou answered: {answer}"
        else:
            self.pages.append(text)

    def request_answer(
        self, html: str, questions: Sequence[QuestionSpec], fetch_text: Callable[[Messages], str]
    ) -> AnswerValues:
        """Ask up to `ATTEMPT_COUNT` times. If no reply is valid, return no values, which counts as missing."""
        names = ", ".join(f'"{question["name"]}": ...' for question in questions)
        step = "\n".join([CURRENT_STEP_HEADING, convert_html_to_text(html), *map(describe_question, questions)])
        sections = [*self.pages, self.previous_step, step, REPLY_FORMAT.format(names=names)]
        messages = [{"role": "user", "content": "\n\n".join(filter(None, sections))}]
        for _ in range(ATTEMPT_COUNT):
            reply = fetch_text(messages)
            try:
                return validate_answer_values(questions, parse_reply(reply, questions))
            except InvalidAnswerError as error:
                errors = " ".join(f"{name}: {message}" for name, message in error.messages.items())
                correction = CORRECTION.format(errors=errors, names=names)
                messages = [*messages, {"role": "assistant", "content": reply}, {"role": "user", "content": correction}]
        return {}


def parse_reply(reply: str, questions: Sequence[QuestionSpec]) -> dict[str, Any]:
    """The first JSON object in `reply`, without unknown keys. A choice may be written in any letter case."""
    try:
        values = json.JSONDecoder().raw_decode(reply, reply.index("{"))[0]
    except ValueError, RecursionError:
        values = {}
    parsed = {}
    for question in questions:
        value = values.get(question["name"])
        choices = [choice["value"] for choice in question["choices"]]
        matches = [choice for choice in choices if str(choice).casefold() == str(value).strip().casefold()]
        parsed[question["name"]] = matches[0] if len(matches) == 1 else value
    return parsed
