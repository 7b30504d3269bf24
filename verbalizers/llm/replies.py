"""Extract the answer from a chat completion, and recognize a completion that is unusable."""

import re
from dataclasses import dataclass
from typing import Any

from verbalizers.llm.prompts import estimate_token_count

# Servers that do not parse a reasoning model's output pass its reasoning on before the answer.
REASONING_PATTERN = re.compile(
    r"(?s)^.*(?:</(?:\w+:)?(?:think|thinking|thought|reasoning)>|\[/THINK\]|◁/think▷|assistantfinal"
    r"|<\|channel\|>final<\|message\|>)"
)
UNFINISHED_REASONING_PATTERN = re.compile(
    r"<(?:\w+:)?(?:think|thinking|thought|reasoning)>|\[THINK\]|◁think▷|<\|channel\|>|^analysis[A-Z]"
)
END_TOKEN_PATTERN = re.compile(r"<\|(?:end|return)\|>\s*$")
REFUSAL_PATTERN = re.compile(
    r"(?i)\W*(?:(?:I['’]m|I am) (?:\w+ )?sorry|sorry|I apologi[sz]e|as an AI[^,]*)?,?\s*(?:but )?"
    r"I(?: can(?:not|['’]t)| won['’]t|(?: am|['’]m) (?:unable|not able) to) "
    r"(?:help|assist|comply|provide|fulfil|do|answer|explain|continue|engage|create|generate)"
)
# Subword tokenizers split at least between these: a word with one leading character, a number, a run of punctuation.
PRETOKEN_PATTERN = re.compile(r"[^\w\n]?[^\W\d]+|\d+|[^\w\s]+")
MIN_CONTEXT_TOKENS = 256  # A smaller count is a placeholder, or omits the tokens in the server's prompt cache.
CONTEXT_SIZES = [2**exponent for exponent in range(10, 21)]
CONTEXT_SIZE_TOLERANCE = 4  # Servers may reserve a few tokens of the context.


@dataclass(frozen=True)
class Reply:
    raw: dict[str, Any]  # The server's chat completion.
    prompt: str = ""  # The text of all messages of the request.

    @property
    def choice(self) -> dict[str, Any]:
        return self.raw["choices"][0] if self.raw["choices"] else {}

    @property
    def message(self) -> dict[str, Any]:
        return self.choice.get("message") or {}

    @property
    def text(self) -> str:
        content = self.message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content if part.get("type", "text") == "text")
        return END_TOKEN_PATTERN.sub("", REASONING_PATTERN.sub("", content)).strip()

    @property
    def prompt_token_count(self) -> int:
        """As the server has counted it, or 0."""
        usage = self.raw.get("usage")
        count = usage.get("prompt_tokens") if isinstance(usage, dict) else None
        return count if isinstance(count, int) else 0

    @property
    def is_prompt_truncated(self) -> bool:
        """Ollama truncates a prompt to its context size and still answers. Only the token count shows it."""
        count = self.prompt_token_count
        if count < MIN_CONTEXT_TOKENS:
            return False
        if count < 0.9 * len(PRETOKEN_PATTERN.findall(self.prompt)):
            return True
        fills_context = any(0 <= size - count <= CONTEXT_SIZE_TOLERANCE for size in CONTEXT_SIZES)
        return fills_context and estimate_token_count(self.prompt) > 0.75 * count

    @property
    def failure_reason(self) -> str:
        """Why the reply is unusable. Empty if it is usable."""
        finish_reason = self.choice.get("finish_reason")
        if self.is_prompt_truncated:
            return (
                f"The server cut the prompt to {self.prompt_token_count:,} tokens. "
                "Raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama)."
            )
        if finish_reason in {"length", "model_length", "max_tokens"} or UNFINISHED_REASONING_PATTERN.search(self.text):
            return "The reply was cut off. Raise max_tokens."
        if finish_reason == "content_filter" or self.message.get("refusal") or REFUSAL_PATTERN.match(self.text):
            return "The model refused to answer."
        if finish_reason in {"error", "abort"}:
            return "The server aborted the reply."
        return "" if any(map(str.isalnum, self.text)) else "The reply was empty."


def build_reply(raw: dict[str, Any], request: dict[str, Any]) -> Reply:
    return Reply(raw, " ".join(message["content"] for message in request["messages"]))


def is_chat_completion(raw: dict[str, Any]) -> bool:
    """Whether `Reply` can read `raw`. Caching any other response would make every later run fail."""
    try:
        return isinstance(raw["choices"], list) and isinstance(Reply(raw).failure_reason, str)
    except AttributeError, KeyError, TypeError:
        return False
