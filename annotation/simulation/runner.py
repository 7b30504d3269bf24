"""Fill a study with simulated annotators. Their response model is invented and is no evidence about people."""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import count

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from annotation.models import Annotator, Answer, Item, Screen, Study
from annotation.screens.questions import is_question_asked, validate_answer_values
from annotation.screens.screening import get_passing_values
from annotation.services.drafts import copy_study, delete_study
from annotation.services.lifecycle import change_state
from annotation.task_types.base import SimulatedTrial
from annotation.task_types.questions import AnswerValue, AnswerValues, QuestionSpec
from jobs.queue import ProgressCallback, ignore_progress, scale_progress
from verbalizers.services import get_set_verbalizer

ANSWER_BATCH_SIZE = 2000  # Answers per transaction. Other studies can write between batches.


def simulate_copy(
    study: Study, name: str | None = None, progress: ProgressCallback = ignore_progress, owner: User | None = None
) -> Study:
    """Return a closed copy of `study` in which every slot is finished. `owner` defaults to the study's owner."""
    copy = copy_study(study, name or generate_copy_name(study), owner or study.owner)
    try:
        simulate_study(copy, progress)
    except BaseException:
        delete_study(copy)
        raise
    return copy


def generate_copy_name(study: Study) -> str:
    names = (f"{study.name[:80]} rehearsal {number}" for number in count(1))
    return next(name for name in names if not Study.objects.filter(name=name).exists())


def simulate_study(draft: Study, progress: ProgressCallback = ignore_progress) -> None:
    """Mark `draft` as simulated, open it, fill every slot and close it."""
    draft.simulated = True
    draft.save(update_fields=["simulated"])
    change_state(draft, Study.State.OPEN, scale_progress(progress, 0, 0.5))
    simulator = AnswerSimulator(draft)
    slots = list(draft.slots.order_by("number"))
    annotators: list[Annotator] = []
    answers: list[Answer] = []
    for number, slot in enumerate(slots, start=1):
        annotator = Annotator(
            study=draft,
            number=number,
            slot=slot,
            state=Annotator.State.FINISHED,
            position=len(slot.screens),
            last_active=timezone.now(),
        )
        annotators.append(annotator)
        answers += simulator.generate_answers(annotator)
        if len(answers) >= ANSWER_BATCH_SIZE:
            _save_batch(annotators, answers)
            annotators, answers = [], []
            progress(0.5 + 0.5 * number / len(slots))
    _save_batch(annotators, answers)
    change_state(draft, Study.State.CLOSED)


@transaction.atomic
def _save_batch(annotators: list[Annotator], answers: list[Answer]) -> None:
    Annotator.objects.bulk_create(annotators)
    Answer.objects.bulk_create(answers)


class AnswerSimulator:
    """A latent-variable model: a screen's clarity raises both its ratings and the probability of a correct response.

    Clarity is a random effect of the condition plus a term that grows with the item's coverage. Each annotator has a
    random skill and a random rating bias.
    """

    def __init__(self, study: Study) -> None:
        config = study.config
        self.config = study.config
        self.rng = random.Random(config.seed)
        self.screens = study.screens.defer("html").in_bulk()
        self.items = study.shown_items.select_related("instance").in_bulk()
        conditions = list(study.conditions.select_related("dataset", "explanations"))
        self.condition_effects = {condition.name: self.rng.uniform(-0.6, 0.9) for condition in conditions}
        self.tasks, self.explained_keys = {}, set()  # By dataset id and condition name.
        for condition in conditions:
            key = (condition.dataset_id, condition.name)
            self.tasks[key] = config.get_condition_task(condition.dataset.name, condition.name)
            if config.explains_trials and get_set_verbalizer(condition.explanations).kind != "none":
                self.explained_keys.add(key)

    def generate_answers(self, annotator: Annotator) -> Iterator[Answer]:
        skill, rating_bias = self.rng.gauss(0, 0.4), self.rng.gauss(0, 0.5)
        previous_values: AnswerValues = {}
        for position, screen_id in enumerate(annotator.slot.screens):
            screen = self.screens[screen_id]
            if screen.role == Screen.Role.SECOND_ATTEMPT:
                continue
            item = self.items[screen.item_id] if screen.item_id else None
            clarity = self.condition_effects.get(screen.condition, 0)
            if item:
                clarity += 3 * ((item.coverage or 0) - 0.4)
            values = {
                question["name"]: self._sample_value(question, clarity + rating_bias) for question in screen.questions
            }
            if screen.expected:
                values[screen.questions[0]["name"]] = screen.expected
            elif item and screen.kind in ("trial", "practice"):
                values |= self._simulate_trial(screen, item, clarity + skill, previous_values)
            elif screen.questions:
                values |= get_passing_values(self.config, screen.role)
            for question in screen.questions:
                if not is_question_asked(question, values):
                    del values[question["name"]]
            previous_values = validate_answer_values(screen.questions, values)
            seconds = round(self.rng.lognormvariate(2.7, 0.4), 3)
            yield Answer(annotator=annotator, position=position, screen=screen, values=previous_values, seconds=seconds)

    def _simulate_trial(
        self, screen: Screen, item: Item, log_odds: float, previous_values: AnswerValues
    ) -> AnswerValues:
        key = (item.dataset_id, screen.condition)
        trial = SimulatedTrial(
            instance=item.instance.instance,
            success_probability=1 / (1 + math.exp(-log_odds)),
            is_explained=key in self.explained_keys,
            clarity_difference=self.condition_effects[screen.condition]
            - self.condition_effects.get(screen.other_condition, 0),
            previous_values=previous_values,
        )
        return self.tasks[key].simulate_responses(screen.questions, trial, self.rng)

    def _sample_value(self, question: QuestionSpec, latent_rating: float) -> AnswerValue:
        """A scale or a slider follows `latent_rating` with noise. Any other question gets uniformly random choices."""
        choices: Sequence[str | int] = [choice["value"] for choice in question["choices"]] or ["A simulated answer."]
        noise = self.rng.gauss(0, 0.9)  # Drawn for every question type: moving it changes the answers for a seed.
        if question["type"] == "multiple-choice":
            return [str(value) for value in self.rng.sample(choices, self.rng.randint(1, len(choices)))]
        if question["type"] == "slider":
            choices = range(question["min"], question["max"] + 1)
        elif question["type"] != "scale":
            return self.rng.choice(choices)
        index = int((0.6 + (latent_rating + noise) / 6) * len(choices))
        return choices[min(max(index, 0), len(choices) - 1)]
