"""The sentences of the extractive methods in languages other than English.

Quotes are the objects of these frames, so no word has to agree with their number or gender.
"""

from dataclasses import dataclass

from corpus.instances import Meta
from verbalizers.methods.sentence_templates import (
    DEFAULT_WORDING,
    NO_SUPPORT_TEXTS,
    QUOTE_TYPES,
    Phrasebook,
    add_quotation_marks,
    check_wording,
    drop_leaking_texts,
    expand_templates,
)
from verbalizers.translation import Language, Translator, fill_fields, join_list, mark_translatable

FRAMES = {
    "sentences": [
        mark_translatable("The model relied most on {quotes}."),
        mark_translatable("The classifier gave the most weight to {quotes}."),
        mark_translatable("This result rests above all on {quotes}."),
    ],
    "follow_ups": [
        mark_translatable("Weight also went to {quotes}."),
        mark_translatable("The prediction also rests on {quotes}."),
    ],
}
TREE_WORDS_TEXT = mark_translatable("The model usually reacts to {words}.")
NO_TREE_WORDS_TEXT = mark_translatable("This text has no word that the model usually reacts to.")
CONJUNCTION = mark_translatable("{first} and {second}")
ENUMERATION = mark_translatable("{first}, {second}")
QUOTATION = mark_translatable("“{quote}”")


@dataclass(frozen=True)
class TranslatedPhrasebook(Phrasebook):
    """`conjunction`, `enumeration` and `quotation` are the translations of the constants of those names."""

    enumeration: str
    quotation: str

    def join_items(self, items: list[str], serial_comma: bool = False) -> str:
        if len(items) == 1:
            return items[0]
        return join_list(self.conjunction, [join_list(self.enumeration, items[:-1]), items[-1]])

    def format_quote(self, quote: str) -> str:
        if self.quotation[0] in quote or self.quotation[-1] in quote:
            return add_quotation_marks(quote)
        return fill_fields(self.quotation, {"quote": quote})

    def group_quotes(self, typed_quotes: list[tuple[str, str]]) -> dict[str, list[str]]:
        """The frames name no types, so the quotes form one list in order of importance."""
        return {QUOTE_TYPES[0]: [self.format_quote(quote) for quote, _ in typed_quotes]}


def build_translated_phrasebook(meta: Meta, language: Language) -> Phrasebook:
    """The dataset's `wording` applies only if the dataset has the same `language`."""
    check_wording(meta.wording)
    get_text = Translator(language).get_text
    own_wording = meta.wording if meta.language == language else {}
    wording = {
        key: drop_leaking_texts([*map(get_text, FRAMES.get(key, [])), *own_wording.get(key, [])], meta)
        for key in DEFAULT_WORDING
    }
    wording["noun"] = drop_leaking_texts([get_text(meta.noun)], meta)
    return TranslatedPhrasebook(
        openings=expand_templates(wording["sentences"], wording, meta),
        follow_ups=expand_templates(wording["follow_ups"], wording, meta),
        labels={QUOTE_TYPES[0]: [""] * 4},
        conjunction=get_text(CONJUNCTION),
        no_support=drop_leaking_texts([get_text(NO_SUPPORT_TEXTS[0]), NO_SUPPORT_TEXTS[-1]], meta)[0],
        enumeration=get_text(ENUMERATION),
        quotation=get_text(QUOTATION),
    )
