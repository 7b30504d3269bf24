"""Render an instance and its explanation as HTML for annotators.

No function here reads a prediction, a label or an id. The output contains no method name, not even as a CSS class.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from html import escape
from itertools import pairwise

from corpus.instances import PAIR_SEPARATOR, Instance
from corpus.tokenization.text_direction import detect_direction
from verbalizers.base import Explanation, ExplanationKind
from verbalizers.masking.quote_matching import PLACEHOLDER_PATTERN
from verbalizers.shading import LEVEL_COUNT, quantize_shading
from verbalizers.translation import mark_translatable, translate

LEGEND_LABELS = {
    1: mark_translatable("supports the prediction"),
    -1: mark_translatable("speaks against the prediction"),
}  # By the sign of the score.
SCREEN_READER_HEADINGS = {
    1: mark_translatable("What supports the prediction."),
    -1: mark_translatable("What speaks against the prediction."),
}
DEFAULT_NOUN = mark_translatable("text")
QUOTATION_MARK = "[\"'`“”„‘’«»‹›「」『』]"
QUOTE_START_PATTERN = re.compile(f"(?<={QUOTATION_MARK})|(?<={QUOTATION_MARK} )")
QUOTE_END_PATTERN = re.compile(rf"\W?{QUOTATION_MARK}")
MARKUP_PATTERN = re.compile(r"<[^>]*>|&#?\w+;")  # The tags and entities that this module writes.
SHADING_CSS_CLASSES = {"picture": "shaded", "chart": "gauged"}
# A word's opening tag, by shading level.
OPENING_TAGS = {
    0: "<span>",
    **{level: f'<span class="pro s{level}">' for level in range(1, LEVEL_COUNT + 1)},
    **{-level: f'<span class="con s{level}">' for level in range(1, LEVEL_COUNT + 1)},
}


def render_explanation(
    instance: Instance, explanation: Explanation, kind: ExplanationKind, noun: str = DEFAULT_NOUN
) -> str:
    """The text with its explanation. All content from a dataset or a model is escaped."""
    css_class = "exhibit"
    if kind in SHADING_CSS_CLASSES:
        css_class += f" {SHADING_CSS_CLASSES[kind]}"
        html = render_shaded_text(instance, quantize_shading(explanation.shading or []))
    else:
        html = render_plain_text(instance)
        if kind != "none":
            body = render_explanation_text(explanation, kind)
            html += f'<div class="account">{render_caption(translate("explanation"))}{body}</div>'
    return f'<div class="{css_class}">{render_caption(translate(noun))}{html}</div>'


def render_caption(text: str) -> str:
    return f'<p class="caption" dir="auto">{escape(text[:1].upper() + text[1:])}</p>'


def split_and_escape(text: str, offsets: list[int]) -> list[str]:
    """Split `text` at `offsets`. For speed, the parts are escaped in one call, joined by NUL, which no text has."""
    parts = [text[start:end] for start, end in pairwise([0, *offsets, len(text)])]
    return escape("\0".join(parts)).split("\0")


def render_plain_text(instance: Instance) -> str:
    if not instance.second:
        return render_passage(escape(instance.text))
    first_text_end = instance.spans[instance.second - 1, 1]
    return render_text_pair(*split_and_escape(instance.text, [first_text_end]))


def render_shaded_text(instance: Instance, levels: list[int]) -> str:
    parts = split_and_escape(instance.text, instance.spans.ravel().tolist())  # The words are at the odd indices.
    words = parts[1::2]
    parts[1::2] = [f"{OPENING_TAGS[level]}{word}</span>" for word, level in zip(words, levels, strict=True)]
    if instance.second:
        split_index = 2 * instance.second
        html = render_text_pair("".join(parts[:split_index]), "".join(parts[split_index:]))
    else:
        html = render_passage("".join(parts))
    return html + render_legend() + render_screen_reader_text(words, levels)


def render_passage(html: str) -> str:
    direction = detect_direction(html if html.isascii() else MARKUP_PATTERN.sub("", html))
    return f'<p class="passage" dir="{direction}">{html}</p>'


def render_text_pair(head_html: str, tail_html: str) -> str:
    """`head_html` ends with the last word of the first text, and `tail_html` is the remainder."""
    first_text_suffix, _, second_text = tail_html.partition(PAIR_SEPARATOR)
    return (
        f'<p class="part">{escape(translate("First text"))}</p>{render_passage(head_html + first_text_suffix)}'
        f'<p class="part">{escape(translate("Second text"))}</p>{render_passage(second_text)}'
    )


def render_legend() -> str:
    swatch_levels = (LEVEL_COUNT // 5, LEVEL_COUNT // 2, LEVEL_COUNT)
    items = []
    for sign, label in LEGEND_LABELS.items():
        swatches = "".join(f"{OPENING_TAGS[sign * level]}</span>" for level in swatch_levels)
        items.append(f'<li><span class="swatches">{swatches}</span> {escape(translate(label))}</li>')
    return f'<ul class="legend" aria-hidden="true">{"".join(items)}</ul>'


def render_screen_reader_text(words: list[str], levels: list[int]) -> str:
    """List the words by shading level. The list follows the text, so that the text is read without interruption."""
    words_by_level: dict[int, list[str]] = {level: [] for level in OPENING_TAGS}
    for word, level in zip(words, levels, strict=True):
        words_by_level[level].append(word)
    paragraphs = []
    for sign, heading in SCREEN_READER_HEADINGS.items():
        sentences = []
        for strength in range(LEVEL_COUNT, 0, -1):
            if level_words := words_by_level[sign * strength]:
                joined_words = "”</bdi>, <bdi>“".join(level_words)
                label = translate("Strength {strength} of {maximum}:", strength=strength, maximum=LEVEL_COUNT)
                sentences.append(f"{escape(label)} <bdi>“{joined_words}”</bdi>.")
        body = " ".join(sentences) or escape(translate("Nothing is marked."))
        paragraphs.append(f"<p>{escape(translate(heading))} {body}</p>")
    return f'<div class="visually-hidden">{"".join(paragraphs)}</div>'


def render_explanation_text(explanation: Explanation, kind: ExplanationKind) -> str:
    if kind == "list" and explanation.quotes:
        items = "".join(f"<li><bdi>{escape(quote)}</bdi></li>" for quote in explanation.quotes)
        return f'<ol class="cited">{items}</ol>'
    if kind == "list":  # The text says that there is nothing to list.
        explanation = replace(explanation, text=translate(explanation.text))
    plain_parts = list(split_at_quotes(explanation))
    direction = detect_direction(PLACEHOLDER_PATTERN.sub("", "".join(plain_parts[::2])))
    parts = [escape(part) for part in plain_parts]
    # <bdi> keeps a right-to-left quote from reordering the surrounding sentence.
    parts[1::2] = [f"<bdi>{quote}</bdi>" for quote in parts[1::2]]
    return f'<p dir="{direction}">{"".join(parts)}</p>'


def split_at_quotes(explanation: Explanation) -> Iterator[str]:
    """Split the explanation's text so that the parts at odd indices are its quotes, without their marks."""
    text = explanation.text
    quotes = sorted(filter(None, explanation.quotes), key=len, reverse=True)
    offset = 0
    for match in QUOTE_START_PATTERN.finditer(text):
        start = match.start()
        for quote in quotes:
            if start >= offset and text.startswith(quote, start) and QUOTE_END_PATTERN.match(text, start + len(quote)):
                yield text[offset:start]
                yield quote
                offset = start + len(quote)
    yield text[offset:]
