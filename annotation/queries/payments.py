"""What to pay each annotator. Only these files link pseudonyms to identities, and no exclusion affects them."""

from collections import Counter
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

import pandas as pd

from annotation.config_sections.crowd import BonusConfig
from annotation.models import Annotator, Answer, Item, Study
from annotation.queries.answer_rows import TRIAL_ROLES

PAYMENT_COLUMNS = [
    *("annotator", "name", "prolific_pid", "prolific_study", "prolific_session"),
    *("state", "pilot", "joined", "minutes", "simulated"),
]
BONUS_COLUMNS = ["trials", "correct", "bonus", "currency"]
CENT = Decimal("0.01")


class Earnings(NamedTuple):
    trials: int = 0
    correct: int = 0
    bonus: Decimal = Decimal("0.00")


def build_payment_table(study: Study) -> pd.DataFrame:
    """Each annotator's identity and state, and their earnings if the study has a `bonus`."""
    bonus = study.config.bonus
    earnings = compute_earnings(study, bonus) if bonus else {}
    rows = []
    for annotator in study.annotators.select_related("invitation"):
        row: list[Any] = [
            annotator.pseudonym,
            annotator.invitation.name if annotator.invitation else "",
            annotator.prolific_pid,
            annotator.prolific_study,
            annotator.prolific_session,
            annotator.state,
            annotator.pilot,
            f"{annotator.joined:%Y-%m-%d %H:%M} UTC",
            _compute_elapsed_minutes(annotator),
            study.simulated,
        ]
        if bonus:
            row += [*earnings.get(annotator.pk, Earnings()), bonus.currency]
        rows.append(row)
    return pd.DataFrame(rows, columns=PAYMENT_COLUMNS + (BONUS_COLUMNS if bonus else []))


def compute_earnings(study: Study, bonus: BonusConfig) -> dict[int, Earnings]:
    """By annotator id. Pretest trials earn a bonus; practice and attention checks do not."""
    task = study.config.task_type
    question = task.analysis.response_column
    items = study.items.filter(role=Item.Role.TRIAL).select_related("instance")
    correct_values = {item.pk: task.get_reference_values(item.instance.instance)[question] for item in items.iterator()}
    answers = Answer.objects.filter(annotator__study=study, screen__role__in=TRIAL_ROLES)
    trial_counts, correct_counts = Counter[int](), Counter[int]()
    for annotator_id, item_id, values in answers.values_list("annotator", "screen__item", "values").iterator():
        trial_counts[annotator_id] += 1
        if values.get(question) == correct_values[item_id]:
            correct_counts[annotator_id] += 1
    earnings = {}
    for annotator_id, trial_count in trial_counts.items():
        amount = correct_counts[annotator_id] * Decimal(str(bonus.per_correct))
        earnings[annotator_id] = Earnings(
            trial_count, correct_counts[annotator_id], amount.quantize(CENT, ROUND_HALF_UP)
        )
    return earnings


def _compute_elapsed_minutes(annotator: Annotator) -> float | None:
    if annotator.offline:
        return None
    seconds = (annotator.last_active - annotator.joined).total_seconds()
    return round(max(seconds, 0) / 60, 1)
