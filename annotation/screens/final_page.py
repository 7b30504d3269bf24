"""The page that ends an annotator's session. It is not frozen, since it depends on how the session ended."""

from django.template.loader import render_to_string

from annotation.models import Annotator
from annotation.screens.builders import render_markdown

State = Annotator.State
COMPLETE_STATES = (State.FINISHED, State.LATE)
# A debriefing may disclose what the study hides, so it needs an ending after which no trial can follow.
DEBRIEFED_STATES = (*COMPLETE_STATES, State.SCREENED_OUT, State.WITHDRAWN, State.REPLACED)


def render_final_page(annotator: Annotator) -> str:
    debriefing = annotator.study.config.debriefing if annotator.state in DEBRIEFED_STATES else None
    context = {
        "annotator": annotator,
        "is_complete": annotator.state in COMPLETE_STATES and annotator.position == len(annotator.slot.screens),
        "code": _get_prolific_code(annotator),
        "debriefing": render_markdown(debriefing),
    }
    with annotator.study.config.use_language():
        return render_to_string("annotation/screens/done.html", context)


def _get_prolific_code(annotator: Annotator) -> str | None:
    """None for an ending that has no code, after which Prolific expects the submission to be returned."""
    prolific = annotator.study.config.prolific
    if prolific is None:
        return None
    codes: dict[str, str | None] = {
        State.FINISHED: prolific.completion_code,
        State.LATE: prolific.completion_code,
        State.SCREENED_OUT: prolific.failed_check_code or prolific.screen_out_code,
        State.INELIGIBLE: prolific.screen_out_code,
        State.WITHDRAWN: prolific.no_consent_code,
    }
    return codes.get(annotator.state)
