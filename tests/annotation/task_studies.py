"""Datasets and study settings for the tests of every task."""

import re

from tests.studies import make_records

TASK_NAMES = ["simulation", "decision", "rating", "comparison", "counterfactual"]
OWN_QUESTIONS = [
    {"name": "sure", "text": "How sure are you about this {genre}?", "type": "slider", "low": "Not at all"},
    {"name": "aids", "text": "What helped?", "type": "multiple-choice", "choices": ["Text", "Colours", "Other"]},
    {"name": "other", "text": "What else?", "show_if": {"aids": "Other"}},
]


def make_task_records(size=8):
    """`make_records` with a confidence and an edit. The edit of every third instance changes the prediction."""
    records = list(make_records(size))
    for index, record in enumerate(records):
        other_class = "cat" if record["prediction"] == "dog" else "dog"
        record["confidence"] = 0.5 + index / 100
        record["counterfactual"] = {
            "text": " ".join([record["tokens"][0], "<b>", *record["tokens"][2:-1]]) + ".",
            "prediction": record["prediction"] if index % 3 else other_class,
        }
    return records


def strip_tags(html):
    return " ".join(re.sub("<[^>]+>", "", html).split())


def get_question_names(step):
    return [question["name"] for question in step["questions"]]
