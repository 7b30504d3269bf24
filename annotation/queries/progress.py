"""Each annotator's progress and exclusion status."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from statistics import median
from typing import NamedTuple

from django.db.models import Q, Sum

from annotation.config_sections.crowd import ExclusionConfig
from annotation.models import ActivityCounts, Annotator, Answer, Study
from annotation.queries.answer_rows import TRIAL_ROLES, query_trial_answers
from annotation.queries.slots import get_idle_annotators


class ExclusionCode(StrEnum):
    """Why an annotator is excluded. The values contain no user text, so they can be published."""

    INCLUDED = ""
    MANUAL = "by the researcher"
    WITHDRAWN = "withdrew"
    FAILED_CHECKS = "failed attention checks"
    UNFINISHED = "unfinished"
    LATE = "finished after the place was released"
    TOO_FAST = "too fast"
    INELIGIBLE = "not eligible"
    FAILED_COMPREHENSION = "failed the comprehension check"
    ACTIVITY = "too many copies, pastes or tab departures"
    SURPLUS = "replaced while excluded"


EXCLUSION_BY_STATE: dict[str, ExclusionCode] = {
    Annotator.State.WITHDRAWN: ExclusionCode.WITHDRAWN,
    Annotator.State.INELIGIBLE: ExclusionCode.INELIGIBLE,
    Annotator.State.FAILED_COMPREHENSION: ExclusionCode.FAILED_COMPREHENSION,
}


class AnnotatorProgress(NamedTuple):
    """The field names are the columns of the report's input table `annotators`."""

    annotator: str  # The pseudonym.
    state: str
    trials: int
    planned: int
    failed_checks: int
    median_seconds: float | None
    excluded: str  # The reason for an automatic or manual exclusion. Empty if the annotator is included.
    exclusion_code: ExclusionCode
    # The totals of all steps. None if they are not counted for this annotator.
    copies: int | None
    pastes: int | None
    tab_departures: int | None


class AnnotatorRow(NamedTuple):
    annotator: Annotator
    progress: AnnotatorProgress
    is_idle: bool

    @property
    def is_excluded_as_late(self) -> bool:
        return self.progress.exclusion_code is ExclusionCode.LATE


def build_annotator_rows(study: Study, annotators: Sequence[Annotator]) -> list[AnnotatorRow]:
    trials = query_trial_answers(Answer.objects.filter(annotator__in=annotators))
    progress_rows = compute_progress(study, annotators, ((trial.annotator_id, trial.seconds) for trial in trials))
    idle_ids = set(get_idle_annotators(study).values_list("pk", flat=True))
    return [
        AnnotatorRow(annotator, progress, annotator.pk in idle_ids)
        for annotator, progress in zip(annotators, progress_rows, strict=True)
    ]


def compute_progress(
    study: Study, annotators: Sequence[Annotator], trial_durations: Iterable[tuple[int, float | None]]
) -> list[AnnotatorProgress]:
    """`trial_durations` has the annotator's id and the seconds of each answered trial."""
    durations_by_annotator = defaultdict(list)
    for annotator_id, seconds in trial_durations:
        durations_by_annotator[annotator_id].append(seconds)
    trial_screen_ids = set(study.screens.filter(role__in=TRIAL_ROLES).values_list("pk", flat=True))
    activity = _sum_activity(annotators)
    return [
        _compute_annotator_progress(
            annotator, durations_by_annotator[annotator.pk], activity[annotator.pk], trial_screen_ids
        )
        for annotator in annotators
    ]


def _compute_annotator_progress(
    annotator: Annotator, durations: list[float | None], activity: ActivityCounts, trial_screen_ids: set[int]
) -> AnnotatorProgress:
    measured_durations = [seconds for seconds in durations if seconds is not None]
    median_seconds = median(measured_durations) if measured_durations else None
    planned_count = len(trial_screen_ids.intersection(annotator.slot.screens))
    code = _get_exclusion_code(annotator, median_seconds, activity, has_all_trials=len(durations) == planned_count)
    return AnnotatorProgress(
        annotator=annotator.pseudonym,
        state=annotator.state,
        trials=len(durations),
        planned=planned_count,
        failed_checks=annotator.failed_checks,
        median_seconds=median_seconds,
        excluded=f"{code}: {annotator.exclusion}" if code is ExclusionCode.MANUAL else code.value,
        exclusion_code=code,
        **(activity._asdict() if annotator.counts_activity else dict.fromkeys(ActivityCounts._fields)),
    )


def find_disqualified_ids(study: Study, annotators: Sequence[Annotator]) -> set[int]:
    """The ids of those whom the researcher or a rule on their answers excludes. It queries only what the rules need."""
    rules = study.config.exclude
    durations = defaultdict(list)
    if rules.min_median_seconds:
        for trial in query_trial_answers(Answer.objects.filter(annotator__in=annotators)):
            if trial.seconds is not None:
                durations[trial.annotator_id].append(trial.seconds)
    medians = {annotator_id: median(values) for annotator_id, values in durations.items()}
    activity = _sum_activity(annotators if rules.has_activity_limit else [])
    return {
        annotator.pk
        for annotator in annotators
        if _find_disqualification(annotator)
        or _find_violation(rules, medians.get(annotator.pk), activity[annotator.pk])
    }


def count_included_finishers(study: Study) -> int:
    """The number of annotators who have answered every trial and count in the report."""
    states = Q(state=Annotator.State.FINISHED) | Q(state=Annotator.State.LATE, included_late=True)
    if not study.config.exclude.unfinished:
        states |= Q(state=Annotator.State.LATE)
    finishers = list(study.annotators.filter(states, pilot=False, vacated=False))
    return len(finishers) - len(find_disqualified_ids(study, finishers))


def _sum_activity(annotators: Sequence[Annotator]) -> defaultdict[int, ActivityCounts]:
    """By annotator id."""
    answers = Answer.objects.filter(annotator__in=[annotator for annotator in annotators if annotator.counts_activity])
    rows = answers.values_list("annotator").annotate(*(Sum(field, default=0) for field in ActivityCounts._fields))
    return defaultdict(ActivityCounts, {annotator_id: ActivityCounts(*totals) for annotator_id, *totals in rows})


def _get_exclusion_code(
    annotator: Annotator, median_seconds: float | None, activity: ActivityCounts, has_all_trials: bool
) -> ExclusionCode:
    rules = annotator.study.config.exclude
    if code := _find_disqualification(annotator):
        return code
    if rules.unfinished and annotator.state != Annotator.State.FINISHED and not annotator.included_late:
        has_lost_slot = annotator.state in (Annotator.State.LATE, Annotator.State.REPLACED)
        return ExclusionCode.LATE if has_lost_slot and has_all_trials else ExclusionCode.UNFINISHED
    if code := _find_violation(rules, median_seconds, activity):
        return code
    return ExclusionCode.SURPLUS if annotator.vacated else ExclusionCode.INCLUDED


def _find_disqualification(annotator: Annotator) -> ExclusionCode | None:
    """The exclusions that the annotator's own row decides."""
    if annotator.exclusion:
        return ExclusionCode.MANUAL
    if annotator.state in EXCLUSION_BY_STATE:
        return EXCLUSION_BY_STATE[annotator.state]
    if annotator.failed_checks > annotator.study.config.exclude.max_failed_checks:
        return ExclusionCode.FAILED_CHECKS
    return None


def _find_violation(
    rules: ExclusionConfig, median_seconds: float | None, activity: ActivityCounts
) -> ExclusionCode | None:
    """The exclusions that are computed from the annotator's answers."""
    if rules.min_median_seconds and median_seconds is not None and median_seconds < rules.min_median_seconds:
        return ExclusionCode.TOO_FAST
    if any(limit is not None and count > limit for count, limit in zip(activity, rules.activity_limits, strict=True)):
        return ExclusionCode.ACTIVITY
    return None
