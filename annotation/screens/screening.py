"""Judge the answers to eligibility and comprehension questions."""

from annotation.config import StudyConfig
from annotation.config_sections.crowd import name_comprehension_questions
from annotation.task_types.base import ScreenRole
from annotation.task_types.questions import AnswerValues


def is_eligible(config: StudyConfig, values: AnswerValues) -> bool:
    """`values` answer the `before` questions. One that `show_if` has hidden decides nothing."""
    questions = [question for question in config.questions.before if question.eligible and question.name in values]
    return all(str(values[question.name]) in question.eligible for question in questions)


def get_passing_values(config: StudyConfig, role: str) -> AnswerValues:
    """Answers with which an annotator gets past a screen of `role`, by question name."""
    if role == ScreenRole.PAGE:
        return {question.name: question.eligible[0] for question in config.questions.before if question.eligible}
    if role == ScreenRole.COMPREHENSION:
        return {name: question.correct for name, question in name_comprehension_questions(config)}
    return {}


def has_passed_comprehension(config: StudyConfig, values: AnswerValues) -> bool:
    return all(values.get(name) == question.correct for name, question in name_comprehension_questions(config))
