"""A client for OpenAI-compatible Chat Completions servers: API keys, retries and error classification."""

import os
import random
import re
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from corpus.exceptions import BadInput, ErrorDetail
from verbalizers.llm.replies import is_chat_completion

if TYPE_CHECKING:
    import openai

OPENAI_ENDPOINT = "https://api.openai.com/v1"
INITIAL_BACKOFF_SECONDS = 0.5  # Doubles with each attempt.
MAX_BACKOFF_SECONDS = 120
MAX_CONSECUTIVE_FAILURES = 5  # The run is aborted once this many requests in a row have exhausted their retries.
MAX_ERROR_MESSAGE_LENGTH = 400
ALLOWED_HEADER_PATTERN = re.compile("accept.*|content-.*|host|user-agent|x-stainless-.*")
BILLING_ERROR_PATTERN = re.compile(
    r"insufficient_quota|billing_(?:hard_limit|not_active)|credit balance|insufficient (?:credit|bal)"
)
INPUT_ERROR_PATTERN = re.compile(
    r"context.(?:length|size|window)|model.len|too long|is longer than|too many tokens|takes at most"
    r"|max_(?:completion_)?tokens.{0,40}(?:too large|must be at least 1)|content.(?:filter|policy|management)|flagged"
)
MAX_TOKENS_ERROR_PATTERN = re.compile(r"(?:unsupported|not supported).*max_completion_tokens")


class RequestFailed(Exception):
    """One request has failed. Others may still succeed."""


class Origin(NamedTuple):
    scheme: str
    host: str | None
    port: int


def parse_origin(url: str) -> Origin:
    parts = urlsplit(url.strip())
    default_port = 443 if parts.scheme == "https" else 80
    return Origin(parts.scheme, parts.hostname, parts.port or default_port)


def is_openai_endpoint(endpoint: str) -> bool:
    """Whether the `OPENAI_*` environment variables apply to `endpoint`."""
    return parse_origin(endpoint) == parse_origin(os.environ.get("OPENAI_BASE_URL") or OPENAI_ENDPOINT)


def get_api_key(endpoint: str) -> str:
    """The key for `endpoint`, or "". Keys are bound to origins, so no option can send one to another server."""
    api_key = os.environ.get("OPENAI_API_KEY", "").strip() if is_openai_endpoint(endpoint) else ""
    for entry in os.environ.get("TELLWHY_LLM_KEYS", "").split():
        match = re.fullmatch(r"(?P<url>https?://[^=]+)=(?P<key>.+)", entry)
        if not match:
            message = "TELLWHY_LLM_KEYS must be space-separated entries of the form https://host=KEY."
            raise BadInput(message, code="invalid_llm_keys")
        if parse_origin(match["url"]) == parse_origin(endpoint):
            api_key = match["key"]
    if not re.fullmatch(r"[!-~]*", api_key):
        message = f"The API key for {endpoint} contains whitespace or a character that is not printable ASCII."
        raise BadInput(message, code="invalid_api_key", endpoint=endpoint)
    return api_key


class ChatClient:
    """Shared by the threads of one run, so that a backoff delays all of them and a fatal error stops all of them."""

    def __init__(self, endpoint: str, timeout: float, retries: int) -> None:
        self.endpoint = endpoint
        self.timeout = timeout
        self.retries = retries
        self.api_key = get_api_key(endpoint)
        self.aborted = threading.Event()
        self.abort_error = ErrorDetail("The run was stopped.", "llm_run_stopped")
        self.backoff_until = 0.0  # In `time.monotonic()` seconds.
        self.has_succeeded = False
        self.consecutive_failures = 0
        self.needs_max_completion_tokens = False
        self.lock = threading.Lock()
        self.sdk_client: openai.OpenAI | None = None

    def get_sdk_client(self) -> openai.OpenAI:
        """Create the SDK client on first use, so that a fully cached run does not import `openai`."""
        import openai  # noqa: PLC0415  # Slow to load.

        with self.lock:
            if self.sdk_client is None:
                hooks = {"request": [] if is_openai_endpoint(self.endpoint) else [self.strip_openai_headers]}
                self.sdk_client = openai.OpenAI(
                    base_url=self.endpoint,
                    api_key=self.api_key or "none",
                    timeout=self.timeout,
                    max_retries=0,
                    http_client=openai.DefaultHttpxClient(follow_redirects=False, event_hooks=hooks),
                )
            return self.sdk_client

    def strip_openai_headers(self, request: Any) -> None:
        """Remove the organization, project and custom headers that the SDK reads from `OPENAI_*` variables."""
        for name in [name for name in request.headers if not ALLOWED_HEADER_PATTERN.fullmatch(name)]:
            del request.headers[name]
        request.headers["authorization"] = f"Bearer {self.api_key or 'none'}"

    def close(self) -> None:
        if self.sdk_client:
            self.sdk_client.close()

    def send_request(self, request: dict[str, Any]) -> dict[str, Any]:
        """Return the completion. Raises `RequestFailed` if this request fails, and `BadInput` if all would."""
        import openai  # noqa: PLC0415  # Slow to load.

        for attempt in range(self.retries + 1):
            self.wait_for_backoff()
            backoff = min(INITIAL_BACKOFF_SECONDS * 2**attempt, MAX_BACKOFF_SECONDS) * random.uniform(1, 1.25)
            try:
                return self.parse_completion(self.post_request(request))
            except openai.APIStatusError as error:
                message = self.classify_status_error(error)
                with suppress(ValueError):
                    retry_after = float(error.response.headers.get("retry-after", ""))
                    backoff = max(backoff, min(retry_after, MAX_BACKOFF_SECONDS))
            except openai.APITimeoutError:
                message = f"{self.endpoint} did not answer within {self.timeout:g} seconds. Raise timeout."
            except openai.APIConnectionError as error:
                message = f"Cannot reach {self.endpoint} ({self.redact_key(str(error.__cause__))})."
                if not self.has_succeeded and attempt >= min(2, self.retries):
                    raise self.abort_run(message, "llm_unreachable") from None
            if attempt < self.retries:
                self.backoff_until = max(self.backoff_until, time.monotonic() + backoff)
        self.consecutive_failures += 1
        if self.consecutive_failures >= MAX_CONSECUTIVE_FAILURES:
            raise self.abort_run(message, "llm_unavailable")
        raise RequestFailed(message)

    def post_request(self, request: dict[str, Any]) -> Any:
        """Adapt a copy of `request` to the server, since `request` itself is the cache key, and return the response."""
        import openai  # noqa: PLC0415  # Slow to load.

        body = dict(request)
        if (parse_origin(self.endpoint).host or "").endswith(".api.openai.com"):
            body["store"] = False
        if self.needs_max_completion_tokens and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        try:
            return self.get_sdk_client().chat.completions.with_raw_response.create(**body).http_response
        except openai.BadRequestError as error:
            # Reasoning models reject `max_tokens` and name its replacement, but some other servers accept only it.
            if "max_tokens" not in body or not MAX_TOKENS_ERROR_PATTERN.search(str(error.body).lower()):
                raise
            self.needs_max_completion_tokens = True
            return self.post_request(request)

    def wait_for_backoff(self) -> None:
        """Block until `backoff_until`, which other threads may extend. Raises if the run has been aborted."""
        while not self.aborted.is_set() and (remaining_seconds := self.backoff_until - time.monotonic()) > 0:
            self.aborted.wait(remaining_seconds)
        if self.aborted.is_set():
            raise BadInput(self.abort_error)

    def parse_completion(self, response: Any) -> dict[str, Any]:
        try:
            body = response.json()
        except ValueError:
            body = None
        if isinstance(body, dict) and is_chat_completion(body):
            self.has_succeeded = True
            self.consecutive_failures = 0
            return body
        if isinstance(body, dict) and self.has_succeeded:
            raise RequestFailed(f"{self.endpoint} sent no completion: {self.extract_error_message(body.get('error'))}")
        message = f"{self.endpoint} did not return a chat completion. Most endpoints end in /v1."
        raise self.abort_run(message, "llm_invalid_response")

    def classify_status_error(self, error: openai.APIStatusError) -> str:
        """Return the message of a transient error. Raise `RequestFailed` or `BadInput` for any other."""
        status = error.status_code
        body = str(error.body).lower()
        message = f"{self.endpoint} answered {status}: {self.extract_error_message(error.body)}"
        if status == 402 or BILLING_ERROR_PATTERN.search(body):
            code, hint = "llm_no_credit", "The account has no credit left. "
        elif status in {408, 409, 429} or status >= 500:
            return message
        elif status == 413 or (status != 401 and INPUT_ERROR_PATTERN.search(body)):
            raise RequestFailed(message) from None
        elif status in {401, 403} and self.api_key:
            code, hint = "llm_key_rejected", "The key was refused. "
        elif status in {401, 403}:
            variable = (
                "OPENAI_API_KEY" if is_openai_endpoint(self.endpoint) else f"TELLWHY_LLM_KEYS to {self.endpoint}=KEY"
            )
            code, hint = "llm_key_missing", f"No key is set for this server, so none was sent: set {variable}. "
        elif status == 404:
            code, hint = "llm_not_found", "Check `model`, and `endpoint`, which usually ends in /v1. "
        else:
            code, hint = "llm_request_rejected", ""
        raise self.abort_run(hint + message, code, status=status) from None

    def extract_error_message(self, body: Any) -> str:
        """The message of a JSON error body. Any other body, such as an HTML page, is not passed on."""
        message = None
        if isinstance(body, dict):
            message = body.get("message") or body.get("detail") or body.get("error")
        single_line = " ".join(str(message or "no reason was given").replace("\0", "").split())
        return self.redact_key(single_line)[:MAX_ERROR_MESSAGE_LENGTH]

    def redact_key(self, message: str) -> str:
        """Servers echo a rejected key, in full or partly replaced with asterisks."""
        if self.api_key:
            message = message.replace(self.api_key, "[key]")
        return re.sub(r"\S*\*{3}\S*", "[key]", message)

    def abort_run(self, message: str, code: str, **params: Any) -> BadInput:
        """Stop all threads, and return the exception to raise. The first error of a run wins."""
        with self.lock:
            if not self.aborted.is_set():
                self.abort_error = ErrorDetail(message, code, params={"endpoint": self.endpoint, **params})
                self.aborted.set()
        return BadInput(self.abort_error)
