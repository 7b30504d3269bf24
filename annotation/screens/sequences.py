"""Build each annotator's screen sequence, from the instructions to the closing questionnaire."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import chain, cycle
from typing import NamedTuple

from annotation.design.assignment import TrialAssignment, assign_trials
from annotation.design.sides import choose_swapped_trials
from annotation.models import Item, Screen, Study
from annotation.screens.builders import (
    TrialScreenBuilder,
    build_announcement,
    build_custom_question_screens,
    build_instructions,
    build_questionnaire,
)
from annotation.screens.comprehension import build_comprehension_screens
from annotation.screens.renderers import ConditionRenderer
from annotation.task_types.base import ScreenRole

type ConditionKey = tuple[int, str]  # The dataset's index, and the name of a condition or of a treatment.


class Presentation(NamedTuple):
    """An item in a treatment."""

    builder: TrialScreenBuilder
    item: Item


class ScreenSequenceBuilder:
    """Yields one sequence for each slot. Sequences share the unsaved `Screen` objects that they have in common.

    The order of the calls to `rng` and the sharing of screens both determine the study's digest.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.config = study.config
        self.task = self.config.task_type
        self.rng = random.Random(self.config.seed)
        self._cache: dict[Hashable, list[Screen]] = {}
        questions = self.config.questions
        with self.config.use_language():
            self.first_screens = build_custom_question_screens(ScreenRole.PAGE, "before.html", questions.before)
            self.comprehension_screens = build_comprehension_screens(self.config)
            self.last_screens = build_custom_question_screens(ScreenRole.QUESTIONNAIRE, "after.html", questions.after)

        dataset_indices = {dataset.name: index for index, dataset in enumerate(self.config.datasets)}
        self.items: dict[tuple[int, str], list[Item]] = defaultdict(list)  # By dataset index and item role.
        for item in study.shown_items.select_related("instance", "dataset"):
            self.items[dataset_indices[item.dataset.name], item.role].append(item)
        self.renderers: dict[ConditionKey, ConditionRenderer] = {}
        for condition in study.conditions.select_related("dataset", "explanations"):
            dataset_index = dataset_indices[condition.dataset.name]
            items = [item for role in Item.Role for item in self.items[dataset_index, role]]
            self.renderers[dataset_index, condition.name] = ConditionRenderer(self.config, condition, items)
        self.builders: dict[ConditionKey, TrialScreenBuilder] = {}
        self.swapped_builders: dict[ConditionKey, TrialScreenBuilder] = {}  # With a pair's sides exchanged.
        for dataset_index, dataset in enumerate(self.config.datasets):
            for treatment, names in self.config.get_treatments(dataset).items():
                renderers = [self.renderers[dataset_index, name] for name in names]
                self.builders[dataset_index, treatment] = TrialScreenBuilder(*renderers)
                self.swapped_builders[dataset_index, treatment] = TrialScreenBuilder(*reversed(renderers))

    def __iter__(self) -> Iterator[list[Screen]]:
        config, shapes = self.config, self.study.get_dataset_shapes()
        slots = assign_trials(
            config.design, shapes, config.annotators_per_item, config.max_assigned_trials, config.seed
        )
        swapped_trials = choose_swapped_trials(slots, config.seed) if self.task.analysis.compares_pairs else set()
        for slot_index, assignments in enumerate(slots):
            trials = []
            for trial_index, (dataset, item, treatment) in enumerate(assignments):
                builders = self.swapped_builders if (slot_index, trial_index) in swapped_trials else self.builders
                trials.append(Presentation(builders[dataset, treatment], self.items[dataset, Item.Role.TRIAL][item]))
            yield self._build_sequence(assignments, trials)

    def _build_sequence(self, assignments: list[TrialAssignment], trials: list[Presentation]) -> list[Screen]:
        condition_keys = {(assignment.dataset, assignment.condition) for assignment in assignments}
        used_renderers = {renderer for key in condition_keys for renderer in self.builders[key].renderers}
        renderers = [renderer for renderer in self.renderers.values() if renderer in used_renderers]
        teaching = self._assign_examples(Item.Role.TEACHING, condition_keys)
        practice = self._assign_examples(Item.Role.PRACTICE, condition_keys)
        pretest, test = trials[: self.config.pretest], trials[self.config.pretest :]
        if self.config.retest == "same":
            test = self.rng.sample(pretest, len(pretest))

        sequence = [
            *self.first_screens,
            *self._get_or_build(build_instructions, *renderers),
            *self.comprehension_screens,
        ]
        for presentation in pretest:
            sequence += self._get_item_screens(ScreenRole.PRETEST, presentation)
        if teaching:
            sequence += self._get_or_build(self._build_announcement, "learning.html")
        for presentation in teaching:
            sequence += self._get_item_screens(ScreenRole.TEACHING, presentation)
        for presentation in practice:
            sequence += self._get_item_screens(ScreenRole.PRACTICE, presentation)
            sequence += self._get_item_screens(ScreenRole.FEEDBACK, presentation)
        if teaching or practice:
            sequence += self._get_or_build(self._build_announcement, "testing.html")
        sequence += self._build_trials_with_checks(test)
        sequence += self._build_questionnaires(teaching or trials)
        return sequence + self.last_screens

    def _assign_examples(self, item_role: str, condition_keys: set[ConditionKey]) -> list[Presentation]:
        """Assign the practice or teaching items of the annotator's datasets to their conditions, round-robin."""
        presentations = []
        for dataset_index in range(len(self.config.datasets)):
            builders = [self.builders[key] for key in sorted(condition_keys) if key[0] == dataset_index]
            self.rng.shuffle(builders)
            presentations += list(map(Presentation, cycle(builders), self.items[dataset_index, item_role]))
        self.rng.shuffle(presentations)
        return presentations

    def _build_trials_with_checks(self, trials: list[Presentation]) -> list[Screen]:
        """Divide `trials` into equal segments, and insert an attention check before a random trial of each."""
        screen_groups = [self._get_trial_screens(presentation) for presentation in trials]
        check_count = self.config.attention_checks
        for segment in reversed(range(check_count)):
            index = int((segment + self.rng.random()) * len(trials) / check_count)
            builder, item = trials[index]
            classes = item.instance.instance.choices or builder.meta.classes
            expected_answer = self.rng.choice(list(self.task.get_attention_check_answers(classes)))
            screen_groups.insert(index, self._get_or_build(builder.build_attention_check, expected_answer, classes))
        return list(chain.from_iterable(screen_groups))

    def _build_questionnaires(self, presentations: list[Presentation]) -> list[Screen]:
        """One questionnaire for each condition name and method that explains, which shows the last item seen in it."""
        last_by_condition = {
            (renderer.condition.name, renderer.condition.explanations.method): (renderer, item)
            for builder, item in presentations
            for renderer in builder.renderers
            if renderer.has_explanations
        }
        screens = []
        for renderer, item in last_by_condition.values():
            screens += self._get_or_build(build_questionnaire, renderer, item)
        return screens

    def _get_trial_screens(self, presentation: Presentation) -> list[Screen]:
        screens = self._get_item_screens(ScreenRole.TRIAL, presentation)
        if self.task.feedback == "none":
            return screens
        return screens + self._get_item_screens(ScreenRole.TRIAL_FEEDBACK, presentation)

    def _get_item_screens(self, role: ScreenRole, presentation: Presentation) -> list[Screen]:
        return self._get_or_build(presentation.builder.build_item_screens, role, presentation.item)

    def _build_announcement(self, template: str) -> list[Screen]:
        return build_announcement(self.config, template)

    def _get_or_build(self, build: Callable[..., list[Screen]], *arguments: Hashable) -> list[Screen]:
        key = (build, *arguments)
        if key not in self._cache:
            with self.config.use_language():
                self._cache[key] = build(*arguments)
        return self._cache[key]
