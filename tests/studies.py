"""Small datasets and studies, and an API client for annotators."""

import json
import random
import re
import tempfile
from pathlib import Path

import yaml
from django.test import Client

from annotation.config import StudyConfig, read_study_config
from annotation.queries.answer_tables import build_report_tables
from annotation.services.drafts import compute_explanations, create_study
from annotation.services.lifecycle import change_state
from corpus.models import Dataset
from corpus.services import load_dataset
from jobs.runner import run_job

CONDITIONS = ["none", "heatmap", "rationale", "template"]
WORDS = ["plot", "music", "acting", "pace", "ending", "camera", "script", "cast", "humour", "costumes", "sound", "sets"]


def make_records(size=8, classes=("cat", "dog")):
    """Instance N starts with the word `textN`. Labels alternate, and the last two of every eight are mispredicted."""
    rng = random.Random(size)
    for index in range(size):
        tokens = [f"text{index}", *rng.sample(WORDS, 7), "."]
        is_mispredicted = index % 8 > 5
        prediction_index = index + 1 if is_mispredicted else index
        yield {
            "id": f"secret-{index}",
            "tokens": tokens,
            "scores": [round(rng.uniform(-0.4, 1), 3) for _ in tokens],
            "prediction": classes[prediction_index % len(classes)],
            "label": classes[index % len(classes)],
            "genre": ["drama", "comedy", "horror"][index % 3],
        }


def write_dataset(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def make_study_source(conditions=CONDITIONS, dataset=None, **settings):
    datasets = [{"name": "pets", "conditions": list(conditions), **(dataset or {})}]
    return {"name": "study", "annotators_per_item": 1, "datasets": datasets, **settings}


def write_study_file(path, *conditions, **settings):
    path.write_text(yaml.safe_dump(make_study_source(*conditions, **settings)))
    return path


def parse_study_file(text):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "study.yaml").write_text(text)
        return read_study_config(Path(directory, "study.yaml"))


def build_annotator_table(study):
    return build_report_tables(study)["annotators"]


def load_test_dataset(rows=None, name="pets", **options):
    with tempfile.TemporaryDirectory() as directory:
        return load_dataset(write_dataset(Path(directory, "data.jsonl"), rows or make_records()), name, **options)


def create_draft_study(*conditions, **settings):
    if not Dataset.objects.exists():
        load_test_dataset()
    study = create_study(StudyConfig.model_validate(make_study_source(*conditions, **settings)))
    run_job(compute_explanations(study))
    return study


def create_open_study(*conditions, **settings):
    study = create_draft_study(*conditions, **settings)
    change_state(study, "open")
    return study


def get_item_keys(study):
    return sorted(study.shown_items.values_list("instance__key", flat=True))


def extract_record_index(text):
    """The index in `make_records` of the instance that `text` shows."""
    return int(re.search(r"text(\d+)", text)[1])


def get_default_value(question):
    if question["type"] == "slider":
        return question["min"]
    if question["type"] == "multiple-choice":
        return [question["choices"][0]["value"]]
    return question["choices"][0]["value"] if question["choices"] else "Some words"


def build_default_values(step):
    """The first choice for each question that has no `show_if`, or what an attention check asks for."""
    values = {
        question["name"]: get_default_value(question) for question in step["questions"] if "show_if" not in question
    }
    if check_match := re.search("choose “(.+?)”", re.sub("<[^>]+>", "", step["html"])):
        question = step["questions"][0]
        values_by_text = {choice["text"]: choice["value"] for choice in question["choices"]}
        values[question["name"]] = values_by_text.get(check_match[1], check_match[1])
    return values


class AnnotatorClient:
    """Joins a study. `http` is Django's test client, or an httpx client of a real server."""

    def __init__(self, code, http=None, **identifiers):
        self.http, self.token, self.step = http or Client(), "", None
        self.joined = self.send_request(f"join/{code}", {"consent": True, **identifiers})

    def send_request(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if body is None:
            response = self.http.get(f"/api/{path}", headers=headers)
        elif isinstance(self.http, Client):
            response = self.http.post(f"/api/{path}", body, "application/json", headers=headers)
        else:
            response = self.http.post(f"/api/{path}", json=body, headers=headers)
        if response.status_code < 300:
            self.token, self.step = response.json().get("token", self.token), response.json()["step"]
        return response

    def submit_answer(self, seconds=None, **values):
        body = {"step": self.step["id"], "values": build_default_values(self.step) | values}
        return self.send_request("answer", body | ({} if seconds is None else {"seconds": seconds}))

    def answer_steps(self, steps=None, until="done"):
        """Answer `steps` steps, stopping before the first of the kind `until`. Return the answered steps."""
        answered_steps = []
        while len(answered_steps) != steps and self.step["kind"] not in (until, "done"):
            answered_steps.append(self.step)
            assert self.submit_answer().status_code == 200
        return answered_steps
