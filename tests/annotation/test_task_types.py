import os
import subprocess
import sys

import pytest

from annotation.config import StudyConfig
from annotation.queries.answer_tables import build_answer_table
from annotation.services.enrollment import allocate_offline_slots
from annotation.simulation.runner import simulate_copy
from annotation.task_types import registry
from annotation.task_types.base import ScreenRole, ScreenSpec
from annotation.task_types.questions import build_choice_question
from annotation.task_types.simulation import SimulationTask
from tests.assertions import assert_bad_input
from tests.studies import AnnotatorClient, create_open_study, make_study_source


class AgreementTask(SimulationTask):
    """Has two screens per trial, shows the prediction, and shares no question with the default task."""

    name = "agreement"
    ratings: tuple = ()

    @property
    def response_names(self):
        return ("verdict",)

    @property
    def offline_obstacle(self):
        return "the question must follow the prediction"

    def build_screens(self, stimulus, role):
        prediction_screen = ScreenSpec(ScreenRole.PAGE, f"Predicted: {stimulus.instance.prediction}")
        return [prediction_screen, *super().build_screens(stimulus, role)]

    def build_attention_check(self, stimulus):
        return self.build_screens(stimulus, ScreenRole.CHECK)[1]

    def get_attention_check_answers(self, classes):
        return {"no": "no"}

    def simulate_responses(self, questions, trial, rng):
        return {"verdict": "yes"}

    def build_questions(self, stimulus):
        return [build_choice_question("verdict", "Do you agree?", ["yes", "no"])]


@pytest.fixture
def agreement_study(db, monkeypatch):
    monkeypatch.setattr(registry, "find_plugins", lambda: {"agreement": f"{__name__}:AgreementTask"})
    return create_open_study(["heatmap"], task="agreement", attention_checks=1, questionnaire=[])


def test_task_defines_screens_attention_checks_and_answer_columns(agreement_study):
    annotator = AnnotatorClient(agreement_study.code)
    steps = annotator.answer_steps()

    trial_steps = [step for step in steps[1:] if "attention" not in step["html"]]
    assert [step["html"].startswith("Predicted") for step in trial_steps] == [True, False] * 8
    table = build_answer_table(agreement_study)
    assert table[["verdict", "excluded"]].values.tolist() == [["yes", ""]] * 8
    assert {"guess", "helpfulness", "ease"}.isdisjoint(table.columns)


def test_task_defines_simulated_responses(agreement_study):
    assert build_answer_table(simulate_copy(agreement_study))["verdict"].tolist() == ["yes"] * 8


def test_task_can_reject_offline_workbooks(agreement_study):
    with assert_bad_input("offline_not_supported", task="agreement"):
        allocate_offline_slots(agreement_study)


def test_default_task_is_simulation_with_study_wording():
    task = StudyConfig.model_validate(make_study_source(guess="Which pet?", ease={"low": "Murky"})).task_type

    assert (task.name, task.guess, task.ease.low) == ("simulation", "Which pet?", "Murky")
    assert [measure.name for measure in task.analysis.measures] == [
        "accuracy",
        "pretest_accuracy",
        "gain",
        "helpfulness",
        "ease",
    ]


def test_registry_loads_entry_point_and_validates_its_name(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "plugin-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    entries = [f"{name} = {__name__}:AgreementTask" for name in ("agreement", "misnamed")]
    (metadata_directory / "entry_points.txt").write_text("\n".join(["[tellwhy.task_types]", *entries]))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "find_plugins", registry.find_plugins.__wrapped__)  # Bypass the cache.

    assert registry.create_task("agreement", {"guess": "Which?"}) == AgreementTask(guess="Which?")
    with assert_bad_input("task_name_mismatch", name="misnamed"):
        registry.create_task("misnamed")
    with assert_bad_input("unknown_task", name="ranking"):
        registry.create_task("ranking")


@pytest.mark.integration
def test_task_types_load_without_django_or_pandas():
    script = """
import sys
from annotation.task_types.registry import create_task
create_task()
print(sorted({"django", "pandas"} & set(sys.modules)))
"""
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": ""}

    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "[]\n"
