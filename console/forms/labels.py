"""Labels of the study form. A key without a label here is shown by its name."""

from typing import NamedTuple

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from annotation import config
from annotation.config_sections import crowd, items, questions, task
from verbalizers.translation import LANGUAGE_NAMES


class Label(NamedTuple):
    text: str
    help: str = ""


ITEM_CHOICE_LABELS = {
    "ids": Label("Only these ids", "One on each line."),
    "where": Label("Only where", "Columns and their values, such as {genre: [drama, comedy]}."),
    "balance": Label("Equal numbers by", "Columns, one on each line, such as prediction."),
}
LABELS: dict[type[BaseModel], dict[str, Label]] = {
    config.StudyConfig: {
        "name": Label("Name", "For you and your colleagues. Annotators never see it."),
        "title": Label("Title", "What annotators see at the top of the page."),
        "task": Label(""),
        "ratings": Label("Ratings of the explanation"),
        "datasets": Label(""),
        "hypotheses": Label(
            "",
            "The comparisons that matter. The study is sized for them alone, and the report leads with them. They are "
            "frozen with the study.",
        ),
        "annotators_per_item": Label("Annotators per item", "For each item in each condition."),
        "trials_per_annotator": Label("Maximum trials per annotator", "Blank: all that the design allows."),
        "pretest": Label("Pre-test trials", "Before the teaching, to measure the gain."),
        "retest": Label("Items of the test"),
        "seed": Label("Seed", "The same seed gives the same items and orders."),
        "language": Label(
            "Language",
            "Of everything that annotators read, except your own texts and data. The translations are model-written: "
            "have a speaker check the preview.",
        ),
        "strings": Label("Replace single texts", 'The English text and yours, such as {"Continue": "Next"}.'),
        "consent": Label(
            "Consent",
            "Markdown. Blank: a standard text that names no researcher, contact, payment or ethics approval. "
            "Check it in the draft's preview, and replace it with the text that your study needs.",
        ),
        "instructions": Label("Instructions", "Markdown. Blank: the standard text."),
        "worked_example": Label("Add a worked example to the instructions"),
        "guess": Label("The guess"),
        "helpfulness": Label("Helpfulness, from 1 to 7"),
        "ease": Label("Ease, from 1 to 7"),
        "questions": Label(""),
        "questionnaire": Label("", "Each statement is rated from 1 to 5, for each condition that the annotator saw."),
        "attention_checks": Label("Attention checks", "For each annotator, on top of the trials."),
        "comprehension": Label("", "Asked after the instructions. The study ends for whoever fails both attempts."),
        "debriefing": Label("Debriefing", "Markdown, for the last page."),
        "count_activity": Label(
            "Count copies, pastes and tab departures", "The consent page then says so. No content is stored."
        ),
        "bonus": Label("Bonus", "Leave blank unless you pay for correct answers."),
        "exclude": Label("Whom to leave out of the results", "Their answers are kept and exported."),
        "idle_minutes": Label("Minutes until an idle place is refilled"),
        "invitation_only": Label("Only people with a personal invitation may join"),
        "prolific": Label("Prolific", "Leave blank unless you recruit there."),
    },
    task.TaskConfig: {
        "name": Label("Task"),
        "show": Label("Shown with each text"),
        "feedback": Label("Feedback after each trial"),
        "initial_decision": Label("Initial decision before the advice", "By default, yes."),
        "question": Label("Main question"),
    },
    config.DatasetConfig: {
        "name": Label("Dataset"),
        "conditions": Label("Conditions", "The ways of explaining that you compare."),
        "sample": Label("Items"),
        "practice": Label("Practice items", "With feedback, before the trials."),
        "teaching": Label("Teaching items", "Shown with their predictions and explanations, before the test."),
    },
    config.ConditionConfig: {
        "name": Label("Name in the results"),
        "scores": Label("Attribution set"),
        "show": Label("Shown with each text", "By default, what the task shows."),
    },
    config.HypothesisConfig: {
        "a": Label("Condition"),
        "b": Label("Compared with"),
        "difference": Label("Expected difference", "In points. Negative if the first condition is lower."),
        "dataset": Label("Dataset", "Only if several have both conditions."),
    },
    items.ExampleConfig: {"size": Label("How many"), **ITEM_CHOICE_LABELS},
    items.SampleConfig: {
        **ITEM_CHOICE_LABELS,
        "size": Label("How many", "Blank: every instance."),
        "max_words": Label("Maximum length in words"),
        "min_coverage": Label("Minimum coverage", "From 0 to 1."),
        "model_wrong": Label("Fraction misclassified", "From 0 to 1."),
        "equal_labels": Label("Equal true labels"),
    },
    questions.RatingScaleConfig: {
        "text": Label("Question"),
        "low": Label("Low end"),
        "high": Label("High end"),
    },
    questions.CustomQuestionsConfig: {
        "before": Label("Before the trials"),
        "during": Label("In each trial"),
        "after": Label("After the trials"),
    },
    questions.QuestionConfig: {
        "name": Label("Column name", "Letters, digits and _."),
        "text": Label("Question"),
        "choices": Label("Choices", "One on each line."),
        "eligible": Label("Answers that may go on", "One on each line. Blank: all."),
        "min": Label("Minimum"),
        "max": Label("Maximum"),
        "show_if": Label("Ask only if", "An earlier question and its answer, such as sure: no. Blank: always."),
        "low": Label("Low end"),
        "high": Label("High end"),
    },
    questions.StatementConfig: {
        "name": Label("Column name"),
        "text": Label("Statement"),
        "about": Label("Asked about"),
    },
    crowd.ExclusionConfig: {
        "unfinished": Label("Those who did not finish"),
        "max_failed_checks": Label("Failed checks allowed"),
        "min_median_seconds": Label("Minimum median seconds per trial", "Blank: nobody is too fast."),
        "screen_out": Label("End the study at once for whoever fails too many checks"),
        "screen_out_after": Label("Failed checks that end it", "Prolific allows a rejection only after two."),
        "max_copies": Label("Copies allowed", "In the whole study. Blank: no limit."),
        "max_pastes": Label("Pastes allowed", "In the whole study. Blank: no limit."),
        "max_tab_departures": Label("Tab departures allowed", "In the whole study. Blank: no limit."),
        "replace": Label("Offer an excluded annotator's place again"),
    },
    crowd.ComprehensionQuestionConfig: {
        "text": Label("Question"),
        "choices": Label("Choices", "One on each line."),
        "correct": Label("Correct choice"),
        "name": Label("Name", "Optional. Letters, digits and _."),
    },
    crowd.BonusConfig: {
        "per_correct": Label("For each correct answer", "Such as 0.05."),
        "currency": Label("Currency", "Such as GBP. On Prolific, that of your study there."),
    },
    crowd.ProlificConfig: {
        "completion_code": Label("Completion code", "From your study on Prolific."),
        "screen_out_code": Label("Screen-out code", "For people who are not eligible."),
        "failed_check_code": Label("Code for failed checks", "Blank: the screen-out code."),
        "no_consent_code": Label("Code for no consent"),
        "study_id": Label(
            "Study id", "From the study's address on Prolific. Lets Tellwhy refill returned submissions."
        ),
    },
}
EXPANDED_SECTION_COUNT = 5
TASK_SECTION = "What do you want to learn?"
# Keys that no section lists go into the last one.
SECTIONS = {
    TASK_SECTION: ["task", "ratings"],
    "Study": ["name", "title"],
    "Data and conditions": ["datasets"],
    "Design": ["design", "annotators_per_item", "trials_per_annotator", "pretest", "retest", "seed"],
    "Hypotheses": ["hypotheses"],
    "Wording": [
        "language",
        "strings",
        "consent",
        "instructions",
        "debriefing",
        "worked_example",
        "guess",
        "helpfulness",
        "ease",
    ],
    "Your own questions": ["questions"],
    "Closing questionnaire": ["questionnaire"],
    "Comprehension check": ["comprehension"],
    "Checks and exclusions": ["attention_checks", "count_activity", "exclude"],
    "Recruiting": [],
}
MULTILINE_FIELDS = {"consent", "instructions", "debriefing", "prompt"}
ROW_NOUNS: dict[type[BaseModel], str] = {
    config.DatasetConfig: "dataset",
    config.ConditionConfig: "condition",
    config.HypothesisConfig: "hypothesis",
    questions.QuestionConfig: "question",
    questions.StatementConfig: "statement",
    crowd.ComprehensionQuestionConfig: "comprehension question",
}
YES_NO = {"true": "Yes", "false": "No"}
CHOICES = {
    "language": {str(code): name for code, name in LANGUAGE_NAMES.items()},
    "design": {
        "latin-square": "Latin square: everyone sees every condition, and each text once",
        "within": "Within: everyone sees each text in every condition",
        "between": "Between: each annotator sees one condition",
        "learn-then-test": "Learn then test: study explanations, then guess without them",
    },
    "retest": {"new": "New items", "same": "The pre-test's items again"},
    "equal_labels": {"": "If possible", "true": "Required", "false": "Not required"},
}
METHOD_DESCRIPTIONS = {
    "none": "the text alone, as a baseline",
    "heatmap": "words shaded by their scores",
    "bars": "a bar at each word",
    "random": "a shuffled heatmap, as a placebo",
    "rationale": "a list of the top words",
    "learned-rationale": "words picked by a trained model",
    "convolution": "sentences on the best groups of words",
    "span": "sentences on the best runs of words",
    "template": "sentences on the most salient phrases",
    "concise": "the most coverage in a few words",
    "llm": "written by a language model",
    "llm-grounded": "by a language model, with checked quotes",
    "tree": "related words from an SVM",
}


def get_label_and_help(model: type[BaseModel], name: str, info: FieldInfo) -> Label:
    default = Label(name.replace("_", " ").capitalize(), info.description or "")
    return LABELS.get(model, {}).get(name, default)


def get_method_label(name: str) -> str:
    return f"{name}: {METHOD_DESCRIPTIONS[name]}" if name in METHOD_DESCRIPTIONS else name
