"""Embed quotes in varied, grammatical sentences that mention no class."""

import json
import random
import re
import unicodedata
from dataclasses import asdict, dataclass
from functools import lru_cache

import numpy as np

from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.instances import Instance, Meta
from verbalizers.masking.replacement import find_leaks
from verbalizers.translation import mark_translatable

# A dataset's `wording` adds to each of these. In a sentence, {is|are} agrees with the number of quotes.
DEFAULT_WORDING = {
    "important": ["important", "influential", "salient", "relevant", "significant"],
    "model": ["the model", "the classifier"],
    "prediction": ["the prediction", "this prediction", "the outcome", "the decision", "this result"],
    "sentences": [
        "{quotes} {is|are} most {important} for {prediction}.",
        "{quotes} counted most towards {prediction}.",
        "{quotes} did most to shape {prediction}.",
        "{quotes} {gives|give} {prediction} its strongest support.",
        "Most {important} for {prediction} {is|are} {quotes}.",
        "In this {noun}, {quotes} {is|are} most {important} to {model}.",
        "For {prediction}, {model} relied most on {quotes}.",
        "{model} gave the most weight to {quotes} in this {noun}.",
        "What led {model} to {prediction} was, above all, {quotes}.",
    ],
    "follow_ups": [
        "{quotes} {is|are} also {important}.",
        "{quotes} {adds|add} further support.",
        "{quotes} counted as well.",
        "Weight also went to {quotes}.",
        "Next {comes|come} {quotes}.",
    ],
}
NO_SUPPORT_TEXTS = [
    mark_translatable("No word supports the prediction."),
    "Nothing here counted towards this outcome.",
    "∅",
]
QUOTE_TYPES = ["word", "phrase", "number", "punctuation mark", "symbol", "sequence"]
COUNT_WORDS = {2: "two", 3: "three"}

MAX_VARIANTS = 40  # Sampled per template, because the wording's lists have too many combinations.
FIELD_PATTERN = re.compile(r"\{([^{}]*)\}")
QUOTES_FIELD = "{quotes}"
FIELD_NAMES = ["quotes", "noun", "important", "model", "prediction"]
EMPTY_INSTANCE = Instance("", "", np.zeros((0, 2), np.int32), np.zeros(0), "")

Variants = list[tuple[str, str]]  # For each variant of a template, the text before the quotes and the text after them.
Templates = tuple[list[Variants], list[Variants]]  # For a single quote, and for several.
TypedQuote = tuple[str, str]  # A quote and its entry of `QUOTE_TYPES`.


@dataclass(frozen=True)
class Phrasebook:
    """The wording for one dataset. Its field names and values are part of the fingerprint of stored sets."""

    openings: Templates
    follow_ups: Templates
    labels: dict[str, list[str]]  # By quote type: "the word ", "the words ", "the two words ", "the three words ".
    conjunction: str
    no_support: str

    def compose_text(self, quotes: list[str], is_phrase: list[bool], random_bits: int) -> str:
        """Cite `quotes`, which are sorted by importance. `random_bits` determines every choice of wording."""
        type_by_quote = {quote: classify_quote(quote, flag) for quote, flag in zip(quotes, is_phrase, strict=True)}
        typed_quotes = list(type_by_quote.items())
        random_bits, prefers_two_sentences = divmod(random_bits, 2)
        has_follow_up = len(typed_quotes) > 1 and _select_templates(self.follow_ups, len(typed_quotes) - 1)
        if has_follow_up and (prefers_two_sentences or len(typed_quotes) > 3):
            opening = self.compose_sentence(self.openings, typed_quotes[:1], random_bits >> 60)
            follow_up = self.compose_sentence(self.follow_ups, typed_quotes[1:], random_bits)
            return f"{opening} {follow_up}"
        return self.compose_sentence(self.openings, typed_quotes, random_bits)

    def compose_sentence(self, templates: Templates, typed_quotes: list[TypedQuote], random_bits: int) -> str:
        candidates = _select_templates(templates, len(typed_quotes)) or [[("", "")]]
        random_bits, template_index = divmod(random_bits, len(candidates))
        random_bits, variant_index = divmod(random_bits, len(candidates[template_index]))
        prefix, suffix = candidates[template_index][variant_index]
        quotes_by_type = self.group_quotes(typed_quotes)
        states_count = len(quotes_by_type) == 1 and random_bits % 2 == 1
        groups = [
            self.get_label(quote_type, len(quotes), states_count) + self.join_items(quotes)
            for quote_type, quotes in quotes_by_type.items()
        ]
        text = prefix + self.join_items(groups, serial_comma=len(groups) < len(typed_quotes)) + suffix
        return text[0].upper() + text[1:]

    def group_quotes(self, typed_quotes: list[TypedQuote]) -> dict[str, list[str]]:
        quotes_by_type: dict[str, list[str]] = {}
        for quote, quote_type in typed_quotes:
            quotes_by_type.setdefault(quote_type, []).append(add_quotation_marks(quote))
        return quotes_by_type

    def get_label(self, quote_type: str, count: int, states_count: bool) -> str:
        labels = self.labels[quote_type]
        if states_count and count in COUNT_WORDS:
            return labels[count]
        return labels[1] if count > 1 else labels[0]

    def join_items(self, items: list[str], serial_comma: bool = False) -> str:
        if len(items) == 1:
            return items[0]
        return ", ".join(items[:-1]) + ("," if serial_comma else "") + self.conjunction + items[-1]


def _select_templates(templates: Templates, quote_count: int) -> list[Variants]:
    singular, plural = templates
    return plural if quote_count > 1 else singular


def add_quotation_marks(quote: str) -> str:
    return f"«{quote}»" if "“" in quote or "”" in quote or '"' in quote else f"“{quote}”"


def classify_quote(quote: str, is_phrase: bool) -> str:
    if any(map(str.isalpha, quote)):
        return "phrase" if is_phrase else "word"
    if is_phrase:
        return "sequence"
    if any(map(str.isdigit, quote)):
        return "number"
    is_punctuation = all(unicodedata.category(character).startswith("P") for character in quote)
    return "punctuation mark" if is_punctuation else "symbol"


def get_phrasebook(meta: Meta) -> Phrasebook:
    """The default wording and the dataset's own, without the entries that mention any of its classes."""
    return _build_phrasebook(json.dumps(asdict(meta)))


@lru_cache(16)
def _build_phrasebook(meta_json: str) -> Phrasebook:
    """Takes JSON, because `Meta` is not hashable."""
    fields = json.loads(meta_json)
    meta = Meta(**fields | {"classes": tuple(fields["classes"])})
    check_wording(meta.wording)
    wording = {
        key: drop_leaking_texts([*defaults, *meta.wording.get(key, [])], meta)
        for key, defaults in DEFAULT_WORDING.items()
    }
    wording["noun"] = drop_leaking_texts([meta.noun, "text"], meta)[:1]
    return Phrasebook(
        openings=expand_templates(wording["sentences"], wording, meta),
        follow_ups=expand_templates(wording["follow_ups"], wording, meta),
        labels={quote_type: _build_labels(quote_type, meta) for quote_type in QUOTE_TYPES},
        conjunction=drop_leaking_texts([" and ", " & ", " + "], meta)[0],
        no_support=drop_leaking_texts(NO_SUPPORT_TEXTS, meta)[0],
    )


def drop_leaking_texts(texts: list[str], meta: Meta) -> list[str]:
    """The distinct `texts` that mention no class."""
    return [
        text for text in dict.fromkeys(texts) if not find_leaks(text.replace(QUOTES_FIELD, "…"), EMPTY_INSTANCE, meta)
    ]


def expand_templates(templates: list[str], wording: dict[str, list[str]], meta: Meta) -> Templates:
    singular = [_sample_variants(template, wording, meta, is_plural=False) for template in templates]
    plural = [_sample_variants(template, wording, meta, is_plural=True) for template in templates]
    return list(filter(None, singular)), list(filter(None, plural))


def _sample_variants(template: str, wording: dict[str, list[str]], meta: Meta, is_plural: bool) -> Variants:
    if any(name in wording and not wording[name] for name in FIELD_PATTERN.findall(template)):
        return []
    rng = random.Random(template)

    def fill_field(match: re.Match[str]) -> str:
        if "|" in match[1]:
            singular, plural = match[1].split("|")[:2]
            return plural if is_plural else singular
        return QUOTES_FIELD if match[0] == QUOTES_FIELD else rng.choice(wording[match[1]])

    sentences = drop_leaking_texts([FIELD_PATTERN.sub(fill_field, template) for _ in range(MAX_VARIANTS)], meta)
    return [(prefix, suffix) for prefix, _, suffix in (sentence.partition(QUOTES_FIELD) for sentence in sentences)]


def _build_labels(quote_type: str, meta: Meta) -> list[str]:
    def choose_label(label: str, fallback: str) -> str:
        return label if drop_leaking_texts([label], meta) else fallback

    singular = choose_label(f"the {quote_type} ", "")
    plural = choose_label(f"the {quote_type}s ", "")
    return [singular, plural, *(choose_label(f"the {count} {quote_type}s ", plural) for count in COUNT_WORDS.values())]


def check_wording(wording: dict[str, list[str]]) -> None:
    """Raise `BadInput` unless every key of `wording` is known and every template can be filled."""
    location = Location("The dataset's `wording`")
    errors = []
    for key in wording:
        if key not in DEFAULT_WORDING:
            message = f"there is no list {key!r}. The lists are: {', '.join(DEFAULT_WORDING)}."
            errors.append(ErrorDetail(message, "unknown_wording_key", location, {"key": key}))
    for key in DEFAULT_WORDING:
        for text in wording.get(key, []):
            error = _validate_wording_entry(key, text)
            if error:
                errors.append(error.add_location(Location(location.source, keys=(key,))))
    if errors:
        raise BadInput(*errors)


def _validate_wording_entry(key: str, text: str) -> ErrorDetail | None:
    params = {"key": key, "text": text}
    if key in FIELD_NAMES:
        if not text.strip() or _has_braces(text):
            return ErrorDetail(f"expected words without braces, got {text!r}.", "invalid_wording_word", params=params)
        return None
    if text.count(QUOTES_FIELD) != 1:
        return ErrorDetail(f"{text!r} needs {QUOTES_FIELD} exactly once.", "quotes_field_required", params=params)
    has_unknown_field = any(name not in FIELD_NAMES and name.count("|") != 1 for name in FIELD_PATTERN.findall(text))
    if has_unknown_field or _has_braces(FIELD_PATTERN.sub("", text)):
        allowed_fields = ", ".join(f"{{{name}}}" for name in [*FIELD_NAMES, "singular|plural"])
        message = f"{text!r} has a field that cannot be filled. The fields are: {allowed_fields}."
        return ErrorDetail(message, "invalid_template_field", params=params)
    return None


def _has_braces(text: str) -> bool:
    return "{" in text or "}" in text
