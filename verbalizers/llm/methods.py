"""The language-model methods: `llm` (Feldhus et al. 2023, section 4.2), and `llm-grounded`, which audits replies."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from gettext import ngettext
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from corpus.exceptions import BadInput
from corpus.instances import Instance, Meta
from jobs.cancellation import raise_if_cancelled
from verbalizers.audit.checks import TextAudit, build_audited_explanation
from verbalizers.base import Explanation, MultilingualVerbalizer
from verbalizers.llm import prompts, reply_cache
from verbalizers.llm.client import OPENAI_ENDPOINT, ChatClient, RequestFailed, parse_origin
from verbalizers.llm.replies import Reply
from verbalizers.masking.replacement import is_class_mention
from verbalizers.methods.extractive import Concise
from verbalizers.translation import mark_translatable

Messages = list[dict[str, str]]
ReplyFetcher = Callable[[Messages], Reply]
PROMPT_DESCRIPTION = "It needs {words} or {phrases}, and may have {task}, {noun} and {prediction}."
TYPICAL_REPLY_TOKENS = 150
CANCELLATION_POLL_SECONDS = 0.2


class ChatVerbalizer(MultilingualVerbalizer):
    """The request options and the concurrent execution that both methods share."""

    kind = "verbalization"
    unmasked_guide = mark_translatable("Below the text, a few sentences say why the model made its prediction.")
    guide = mark_translatable(
        "Below the text, a few sentences say why the model made its prediction. "
        "Wherever they named a class, whichever it was, you will read {placeholder}."
    )
    instant = False
    local_options: ClassVar[set[str]] = {"concurrency", "timeout", "retries"}

    endpoint: str = Field(
        default_factory=lambda: os.environ.get("OPENAI_BASE_URL", ""),
        validate_default=True,
        description="The server's address, usually ending in /v1.",
    )
    model: str = Field("", validate_default=True, description="Its name on that server.")
    prompt: str
    # If None, these three are omitted from the request, because some models reject any value.
    temperature: float | None = Field(None, ge=0, le=2, description="From 0 to 2. Unset: the server's own.")
    max_tokens: int | None = Field(None, ge=1, description="The longest reply. Unset: the server's own.")
    seed: int | None = Field(None, description="For repeatable replies, if the server takes one.")
    concurrency: int = Field(4, ge=1, le=64, description="Requests at a time.")
    timeout: float = Field(120, gt=0, le=3600, description="Seconds to wait for a reply.")
    retries: int = Field(7, ge=0, le=20, description="After a rate limit, a timeout or a server error.")

    @field_validator("endpoint")
    @classmethod
    def check_endpoint(cls, endpoint: str) -> str:
        endpoint = endpoint.strip().rstrip("/").removesuffix("/chat/completions")
        origin = parse_origin(endpoint)
        if origin.scheme not in {"http", "https"} or not origin.host or not endpoint.isprintable() or " " in endpoint:
            raise BadInput(
                f"name the server that gets your texts, such as {OPENAI_ENDPOINT} or http://127.0.0.1:11434/v1",
                code="invalid_endpoint",
            )
        if "@" in urlsplit(endpoint).netloc or "?" in endpoint or "#" in endpoint:
            raise BadInput(
                "leave out any password or query. Options are stored, so keys come from the environment",
                code="endpoint_has_credentials",
            )
        return endpoint

    @field_validator("model")
    @classmethod
    def check_model(cls, model: str) -> str:
        if not model.strip():
            raise BadInput("name the model, as the server calls it", code="model_required")
        return model.strip()

    @model_validator(mode="after")
    def check_prompt(self) -> Self:
        fields = set(prompts.FIELD_PATTERN.findall(self.prompt))
        if fields - set(prompts.TEMPLATE_FIELDS) or not fields & {"words", "phrases"}:
            raise BadInput(
                "a prompt needs {words} or {phrases}, and may have {noun}, {task} and {prediction}",
                code="invalid_prompt",
            )
        return self

    @abstractmethod
    def run_conversation(self, instance: Instance, meta: Meta, fetch_reply: ReplyFetcher) -> Explanation:
        """Explain one instance. `fetch_reply` raises `RequestFailed` if it has no usable reply."""

    def explain(self, instances: Sequence[Instance], meta: Meta) -> list[Explanation]:
        explanations = dict(self.stream(instances, meta))
        return [explanations[index] for index in range(len(instances))]

    def stream(self, instances: Sequence[Instance], meta: Meta) -> Iterator[tuple[int, Explanation]]:
        client = ChatClient(self.endpoint, self.timeout, self.retries)
        executor = ThreadPoolExecutor(self.concurrency)
        try:
            index_by_future = {
                executor.submit(self.explain_instance, instance, meta, client): index
                for index, instance in enumerate(instances)
            }
            while index_by_future:
                raise_if_cancelled()
                with suppress(TimeoutError):
                    for future in as_completed(list(index_by_future), CANCELLATION_POLL_SECONDS):
                        yield index_by_future.pop(future), future.result()
        finally:
            # Send no further requests, but wait for those in flight: they are paid for, and their replies get cached.
            client.aborted.set()
            executor.shutdown(cancel_futures=True)
            client.close()

    def explain_instance(self, instance: Instance, meta: Meta, client: ChatClient) -> Explanation:
        exchanges: list[dict[str, Any]] = []

        def fetch_reply(messages: Messages) -> Reply:
            exchanges.append({"prompt": messages[-1]["content"], "reply": None})
            reply = reply_cache.get_or_fetch_reply(self.endpoint, self.build_request(messages), client.send_request)
            exchanges[-1]["reply"] = reply.raw
            if reply.failure_reason:
                raise RequestFailed(reply.failure_reason)
            return reply

        try:
            explanation = self.run_conversation(instance, meta, fetch_reply)
        except RequestFailed as error:
            explanation = Explanation(error=str(error))
        explanation.details.update(endpoint=self.endpoint, parameters=self.request_parameters, exchanges=exchanges)
        return explanation

    @property
    def request_parameters(self) -> dict[str, Any]:
        parameters = self.model_dump(include={"model", "temperature", "max_tokens", "seed"}, exclude_none=True)
        if parse_origin(self.endpoint) == parse_origin(OPENAI_ENDPOINT):
            parameters["store"] = False
            if self.max_tokens:  # OpenAI's newer models reject `max_tokens`, but some other servers accept only that.
                parameters["max_completion_tokens"] = parameters.pop("max_tokens")
        return parameters

    def render_prompt(self, instance: Instance, meta: Meta, phrases: list[str]) -> str:
        return prompts.render_prompt(self.prompt, instance, meta, phrases) + prompts.format_language_request(
            self.language
        )

    def build_request(self, messages: Messages) -> dict[str, Any]:
        return self.request_parameters | {"messages": messages}

    def estimate(self, instances: Sequence[Instance], meta: Meta) -> str:
        token_counts: dict[int, int] = {}  # By the hash of each uncached prompt. Duplicate instances share a request.

        def fetch_cached_reply(messages: Messages) -> Reply:
            if reply := reply_cache.get_cached_reply(self.endpoint, self.build_request(messages)):
                return reply
            prompt = " ".join(message["content"] for message in messages)
            token_counts[hash(prompt)] = prompts.estimate_token_count(prompt)
            raise RequestFailed

        for instance in instances:
            with suppress(RequestFailed):
                self.run_conversation(instance, meta, fetch_cached_reply)
        request_count = len(token_counts)
        if not request_count:
            return ""
        if self.max_tokens:
            reply_tokens = f"at most {request_count * self.max_tokens:,}"
        else:
            reply_tokens = f"perhaps {request_count * TYPICAL_REPLY_TOKENS:,}"
        return (
            f"{self.name} will send {request_count:,} {ngettext('request', 'requests', request_count)} "
            f"to {self.model} at {self.endpoint}, with about {sum(token_counts.values()):,} tokens, "
            f"and get {reply_tokens} tokens back."
        )


def select_phrases(instance: Instance, meta: Meta) -> list[str]:
    return Concise().explain([instance], meta)[0].quotes


class Llm(ChatVerbalizer):
    name = "llm"

    prompt: str = Field(prompts.PLAIN_PROMPT, description=PROMPT_DESCRIPTION)
    mask: bool = Field(True, description="Hides the classes' names. A study does not open with one that leaks.")

    def run_conversation(self, instance: Instance, meta: Meta, fetch_reply: ReplyFetcher) -> Explanation:
        phrases = select_phrases(instance, meta) if "{phrases}" in self.prompt else []
        reply = fetch_reply([{"role": "user", "content": self.render_prompt(instance, meta, phrases)}])
        return build_audited_explanation(reply.text, instance, meta, self.mask)[0]


class GroundedLlm(ChatVerbalizer):
    name = "llm-grounded"
    # More attempts can only add explanations that had failed, and never change one.
    local_options: ClassVar[set[str]] = ChatVerbalizer.local_options | {"attempts"}

    prompt: str = Field(prompts.GROUNDED_PROMPT, description=PROMPT_DESCRIPTION)
    attempts: int = Field(3, ge=1, le=10, description="The most requests for one text.")

    def estimate(self, instances: Sequence[Instance], meta: Meta) -> str:
        cost = super().estimate(instances, meta)
        if cost and self.attempts > 1:
            cost += f" Where a reply fails the audit it asks again, up to {self.attempts} requests for a text in all."
        return cost

    def run_conversation(self, instance: Instance, meta: Meta, fetch_reply: ReplyFetcher) -> Explanation:
        phrases = select_phrases(instance, meta)
        # If every supporting phrase is a class name, masking leaves nothing to quote.
        requires_quote = any(not is_class_mention(phrase, instance, meta) for phrase in phrases)
        messages = [{"role": "user", "content": self.render_prompt(instance, meta, phrases)}]
        for _ in range(self.attempts):
            reply = fetch_reply(messages)
            explanation, audit = build_audited_explanation(reply.text, instance, meta)
            findings = " ".join(list_audit_findings(audit, requires_quote))
            if not findings:
                return explanation
            correction = prompts.render_prompt(prompts.CORRECTION_PROMPT, instance, meta, phrases, findings)
            correction += prompts.format_language_request(self.language)
            messages = [
                *messages,
                {"role": "assistant", "content": reply.text},
                {"role": "user", "content": correction},
            ]
        return Explanation(error=f"No reply passed the audit (attempts: {self.attempts}). {findings}")


def list_audit_findings(audit: TextAudit, requires_quote: bool) -> list[str]:
    """The reasons to reject a masked reply. They are sent to the model, and so are part of the cache key."""
    findings = [f"“{quote.text}” is not in the text." for quote in audit.quotes if quote.status == "invented"]
    findings += [f"“{quote}” speaks against the prediction." for quote in audit.wrong_sign]
    if requires_quote and not (audit.quotes and audit.coverage):
        findings.append("Nothing that supports the prediction is quoted.")
    return findings
