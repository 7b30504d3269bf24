"""Build stimuli, including the synthetic ones: the worked example and the attention checks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from annotation.task_types.base import RenderedExplanation, Stimulus
from corpus.instances import Instance, Meta
from corpus.readers.dataset_reader import make_instance
from corpus.tokenization.word_boundaries import find_token_spans
from verbalizers.base import Explanation, ExplanationKind, Verbalizer
from verbalizers.rendering import render_explanation
from verbalizers.translation import FIELD_PATTERN, mark_translatable, translate

EXAMPLE_SCORES = {
    "Free": 0.9, "cake": 0.05, "in": -0.02, "the": 0.0, "kitchen": -0.25, "!": -0.02,
    "Claim": 0.65, "your": 0.35, "prize": 0.8, "for": -0.02, "finishing": -0.15, "our": -0.1, "quarterly": -0.3,
    "report": -0.4, ".": 0.0,
}  # fmt: skip
EXAMPLE_RELATED_WORDS = {"Free": ["offer", "bonus"], "prize": ["winner", "cash"], "Claim": ["urgent", "click"]}
EXAMPLE_CONFIDENCE = 0.81
EXAMPLE_NOUN = mark_translatable("email")
EXAMPLE_EDIT = mark_translatable("Fresh cake in the kitchen! Have your slice for finishing our quarterly report.")
CHECK_RELATED_WORDS = {"attention": ["care", "focus"], "check": ["test"]}
CHECK_CONFIDENCE = 0.75
CHECK_EDIT = ("are reading", "are reading carefully")  # For a task that shows an edited text.


class ScoredPhrase(NamedTuple):
    text: str
    score: float
    related_word: str = ""


# Translations differ in word order and length, so their scores are attached to fields.
EXAMPLE_TEXT = mark_translatable("{free} cake in the kitchen! {claim} your {prize} for finishing our {report}.")
EXAMPLE_PHRASES = {
    "free": ScoredPhrase(mark_translatable("Free"), 0.9, mark_translatable("offer")),
    "claim": ScoredPhrase(mark_translatable("Claim"), 0.65),
    "prize": ScoredPhrase(mark_translatable("prize"), 0.8, mark_translatable("winner")),
    "report": ScoredPhrase(mark_translatable("quarterly report"), -0.35),
}
CHECK_TEXT = mark_translatable(
    "This is an {check}. It asks nothing about the model. "
    "To show that you are reading, choose “{answer}” as your answer to the first question."
)
CHECK_PHRASE = ScoredPhrase(mark_translatable("attention check"), 0.9, mark_translatable("care"))
BACKGROUND_SCORE = -0.05


def _build_translated_instance(message: str, phrases: dict[str, ScoredPhrase], answer: str = "") -> Instance | None:
    """None if the wording is the English default. `answer` fills the field of that name, untranslated."""
    originals = [message, *(phrase.text for phrase in phrases.values())]
    if all(translate(original) == original for original in originals):
        return None
    fields = {
        name: ScoredPhrase(translate(text), score, translate(word)) for name, (text, score, word) in phrases.items()
    }
    fields["answer"] = ScoredPhrase(answer, 0.6)
    text, spans, scores, related = "", [], [], {}
    for index, part in enumerate(FIELD_PATTERN.split(translate(message))):  # The odd indices are field names.
        phrase = fields[part] if index % 2 else ScoredPhrase(part, BACKGROUND_SCORE)
        for start, end in find_token_spans(phrase.text):
            spans.append((len(text) + start, len(text) + end))
            scores.append(phrase.score)
            if phrase.related_word:
                related[phrase.text[start:end]] = [phrase.related_word]
        text += phrase.text
    return Instance("-", text, np.array(spans, np.int32), np.array(scores), "-", extra={"related": related})


def render_instance(
    instance: Instance, meta: Meta, explanation: Explanation, kind: ExplanationKind
) -> RenderedExplanation:
    return RenderedExplanation(render_explanation(instance, explanation, kind, meta.noun), kind, explanation)


def build_example_stimulus(method: Verbalizer) -> Stimulus:
    """The email in the instructions' worked example."""
    record = {
        "id": "-",
        "prediction": "-",
        "tokens": list(EXAMPLE_SCORES),
        "scores": list(EXAMPLE_SCORES.values()),
        "related": EXAMPLE_RELATED_WORDS,
    }
    instance = _build_translated_instance(EXAMPLE_TEXT, EXAMPLE_PHRASES) or make_instance(record)
    spam, ordinary = translate("spam"), translate("ordinary")
    extra = {
        "confidence": EXAMPLE_CONFIDENCE,
        "counterfactual": {"text": translate(EXAMPLE_EDIT), "prediction": ordinary},
    }
    instance = replace(instance, prediction=spam, label=ordinary, extra=instance.extra | extra)
    return _build_demonstration(instance, [method], Meta(classes=(ordinary, spam), noun=EXAMPLE_NOUN))


def build_attention_check_stimulus(expected_answer: str, methods: Sequence[Verbalizer], meta: Meta) -> Stimulus:
    """Its prediction is not `expected_answer`, so that following the model does not pass the check."""
    instance = _build_translated_instance(CHECK_TEXT, {"check": CHECK_PHRASE}, expected_answer)
    if instance:
        edited_text = f"{instance.text} {translate('Please read carefully.')}"
    else:
        instance = _build_english_check_instance(expected_answer)
        edited_text = instance.text.replace(*CHECK_EDIT, 1)
    prediction = next((name for name in meta.classes if name != expected_answer), expected_answer)
    extra = {"confidence": CHECK_CONFIDENCE, "counterfactual": {"text": edited_text, "prediction": prediction}}
    instance = replace(instance, prediction=prediction, label=prediction, extra=instance.extra | extra)
    return _build_demonstration(instance, methods, meta)


def _build_english_check_instance(expected_answer: str) -> Instance:
    scored_phrases = [
        ("This is an", -0.1),
        ("attention check.", 0.9),
        ("It asks nothing about the model. To show that you are reading, choose", -0.05),
        (f"“{expected_answer}”", 0.6),
        ("as your answer to the first question.", -0.05),
    ]
    # Bypass `make_instance`, which would read a class name such as "C ##" as subword tokens.
    words, scores = zip(*((word, score) for phrase, score in scored_phrases for word in phrase.split()), strict=True)
    lengths = np.array([len(word) for word in words])
    ends = np.cumsum(lengths + 1) - 1
    spans = np.column_stack([ends - lengths, ends]).astype(np.int32)
    text = " ".join(words)
    return Instance("-", text, spans, np.array(scores), "-", extra={"related": CHECK_RELATED_WORDS})


def _build_demonstration(instance: Instance, methods: Sequence[Verbalizer], meta: Meta) -> Stimulus:
    explanations = [
        render_instance(instance, meta, method.demonstrate(instance, meta), method.kind) for method in methods
    ]
    return Stimulus(instance, meta, tuple(explanations))
