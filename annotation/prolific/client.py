"""Read a study's submissions from Prolific's API. The token can spend money, so this module sends only GET requests."""

import os
import time
from itertools import count
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, StringConstraints, ValidationError

from corpus.exceptions import BadInput

if TYPE_CHECKING:
    import httpx2

DEFAULT_API_URL = "https://api.prolific.com/api/v1/"
PAGE_SIZE = 1000
MAX_RETRY_AFTER_SECONDS = 3600

Identifier = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^[ -~]{1,100}$")]


class Submission(BaseModel):
    id: Identifier  # SESSION_ID in a participant's link.
    participant_id: Identifier  # PROLIFIC_PID in a participant's link.
    status: Annotated[str, StringConstraints(to_upper=True, pattern=r"^[A-Za-z _-]{1,30}$")]


class SubmissionPage(BaseModel):
    results: list[Submission]


def get_api_token() -> str:
    return os.environ.get("PROLIFIC_API_TOKEN", "").strip()


def fetch_submissions(study_id: str, timeout_seconds: float) -> list[Submission]:
    """All submissions, or `BadInput`. `timeout_seconds` covers all pages. No message contains the token."""
    import httpx2  # noqa: PLC0415  # Slow to load.

    deadline = time.monotonic() + timeout_seconds
    base_url = os.environ.get("PROLIFIC_API_URL") or DEFAULT_API_URL
    submissions: dict[str, Submission] = {}
    try:
        with httpx2.Client(base_url=base_url, headers={"Authorization": f"Token {get_api_token()}"}) as client:
            for page_number in count(1):
                remaining_seconds = deadline - time.monotonic()
                if remaining_seconds <= 0:
                    raise httpx2.TimeoutException("")
                query = {"study": study_id, "ordering": "started_at", "page": page_number, "page_size": PAGE_SIZE}
                response = client.get("submissions/", params=query, timeout=remaining_seconds)  # type: ignore[arg-type]
                # The server may cap `page_size`, and its schema does not say how it ends the list.
                if page_number > 1 and response.status_code == httpx2.codes.NOT_FOUND:
                    break
                page = {submission.id: submission for submission in _parse_page(response)}
                if page.keys() <= submissions.keys():
                    break
                submissions |= page
    except httpx2.TimeoutException:
        raise BadInput(f"Prolific did not answer within {timeout_seconds:g} s.", code="prolific_timeout") from None
    except httpx2.HTTPError, httpx2.InvalidURL, UnicodeError:
        message = "Cannot reach Prolific. Check the network, PROLIFIC_API_TOKEN and PROLIFIC_API_URL."
        raise BadInput(message, code="prolific_unreachable") from None
    return list(submissions.values())


def _parse_page(response: httpx2.Response) -> list[Submission]:
    status = response.status_code
    if status in (401, 403):
        raise BadInput(f"Prolific refused PROLIFIC_API_TOKEN ({status}).", code="prolific_token_rejected")
    if status in (400, 404):
        message = f"Prolific has no study with this `prolific.study_id` for the token's account ({status})."
        raise BadInput(message, code="prolific_study_not_found")
    if status == 429:
        retry_after = response.headers.get("Retry-After", "")
        seconds = min(int(retry_after), MAX_RETRY_AFTER_SECONDS) if retry_after.isdecimal() else 0
        raise BadInput("Prolific asked for fewer requests (429).", code="prolific_rate_limited", retry_after=seconds)
    if status != 200:
        raise BadInput(f"Prolific answered with status {status}.", code="prolific_unavailable")
    try:
        return SubmissionPage.model_validate_json(response.content).results
    except ValidationError:
        raise BadInput("Prolific's answer is not a list of submissions.", code="prolific_invalid_response") from None
