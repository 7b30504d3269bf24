"""The prompt templates. Their text is part of the cache key of replies, so any change invalidates paid replies."""

import math
import re

from corpus.instances import Instance, Meta
from verbalizers.translation import LANGUAGE_NAMES, Language

TEMPLATE_FIELDS = ("noun", "task", "prediction", "words", "phrases")
FIELD_PATTERN = re.compile(r"\{(\w+)\}")

PREAMBLE = """\
A classifier for {task} read this {noun} and predicted "{prediction}". Each word is followed by its importance score:

{words}

The scores were worked out afterwards. The classifier never saw them, only the {noun}. \
"""

PLAIN_PROMPT = (
    PREAMBLE
    + """\
They show how much each word mattered to its prediction.

Going by the scores, explain briefly, in two or three sentences, why the classifier made this prediction.\
"""
)

GROUNDED_PROMPT = (
    PREAMBLE
    + """\
A word with a score above 0 supports the prediction, and one below 0 speaks against it, whatever the word means.

What supports the prediction most: {phrases}

Explain why the classifier made this prediction. Quote what supports it most, letter for letter and in double \
quotation marks, and put nothing else in quotation marks. Write "supports" or "speaks against" instead of giving \
scores or their signs. Do not name the prediction or any other class.

Answer in one or two short sentences, not a list, like this: The classifier relied on {phrases}, which suggests ...\
"""
)

NO_PHRASES = "nothing. Say that no word supports the prediction."
CORRECTION_PROMPT = (
    "{findings} Write the explanation again. Quote only this, exactly and in double quotation marks: {phrases}"
)


def format_language_request(language: Language) -> str:
    """The suffix of a prompt. It asks for untranslated class names, because masking cannot recognize translations."""
    if language == "en":
        return ""
    return (
        f"\n\nWrite your whole answer in {LANGUAGE_NAMES[language]}. "
        "Never translate a quotation or the name of a class: copy it letter for letter."
    )


def render_prompt(template: str, instance: Instance, meta: Meta, phrases: list[str], findings: str = "") -> str:
    """Substitute the fields of `template` in a single pass, so that braces in their values are left unchanged."""
    values = {
        "noun": meta.noun,
        "task": meta.task,
        "prediction": instance.prediction,
        "words": format_scored_words(instance),
        "phrases": ", ".join(f"«{phrase}»" if '"' in phrase else f'"{phrase}"' for phrase in phrases) or NO_PHRASES,
        "findings": findings,
    }
    return FIELD_PATTERN.sub(lambda match: values[match[1]], template)


def format_scored_words(instance: Instance) -> str:
    scores = instance.scores
    max_magnitude = abs(scores).max()
    # Rescale scores that would all round to 0.00.
    if 0 < max_magnitude < 0.05:
        scores = scores / 10.0 ** math.ceil(math.log10(max_magnitude))
    words = [f"{word} ({score:z.2f})" for word, score in zip(instance.words, scores.tolist(), strict=True)]
    if instance.second:
        return f"First text: {' '.join(words[: instance.second])}\nSecond text: {' '.join(words[instance.second :])}"
    return " ".join(words)


def estimate_token_count(prompt: str) -> int:
    """Count one token per short run of letters, per digit and per symbol. Real tokenizers differ."""
    return len(re.findall(r"[A-Za-z]{1,8}|\S", prompt))
