"""The lists that Prolific's bulk approval and bulk bonus forms take: no header, and each participant at most once."""

from annotation.models import Annotator, Study
from annotation.prolific.sync import get_unverified_pseudonyms
from annotation.queries.payments import Earnings, compute_earnings
from corpus.exceptions import BadInput


def build_approval_file(study: Study, pilot: bool = False) -> str:
    """One participant id on each line."""
    return "".join(f"{participant_id}\n" for participant_id in _find_payable_annotators(study, pilot))


def build_bonus_file(study: Study, pilot: bool = False) -> str:
    """Lines of `participant_id,amount`, without the amounts of zero."""
    if study.config.bonus is None:
        raise BadInput(f"{study.name!r} has no `bonus`.", code="bonus_not_configured")
    earnings = compute_earnings(study, study.config.bonus)
    lines = []
    for participant_id, annotator in _find_payable_annotators(study, pilot).items():
        if amount := earnings.get(annotator.pk, Earnings()).bonus:
            lines.append(f"{participant_id},{amount}\n")
    return "".join(lines)


def _find_payable_annotators(study: Study, pilot: bool) -> dict[str, Annotator]:
    """Those who have answered every trial, by participant id, unless they used an id that is not theirs."""
    unverified_pseudonyms = get_unverified_pseudonyms(study)
    owners: dict[str, Annotator] = {}
    for annotator in study.annotators.filter(pilot=pilot):
        participant_id = annotator.prolific_pid.lower()
        is_valid = participant_id[:1].isalnum()  # Also false for what a spreadsheet would evaluate.
        # Of two annotators with one id, the later one has the submission id.
        if is_valid and annotator.pseudonym not in unverified_pseudonyms:
            owners[participant_id] = annotator
    complete_states = (Annotator.State.FINISHED, Annotator.State.LATE)
    return {participant_id: owner for participant_id, owner in owners.items() if owner.state in complete_states}
