"""Mark the words in which a text and its edited version differ."""

from difflib import SequenceMatcher
from html import escape
from itertools import pairwise

from corpus.tokenization.word_boundaries import find_token_spans
from verbalizers.rendering import render_passage

# Brackets keep the marks readable without styles, as in a workbook or a screen reader.
DELETION_HTML = "<del>[{words}]</del>"
INSERTION_HTML = "<ins>{words}</ins>"


def render_edits(original: str, edited: str) -> str:
    """`edited` as a passage, with new words marked and removed words struck out. It keeps the original spacing."""
    original_tokens, edited_tokens = _split_with_whitespace(original), _split_with_whitespace(edited)
    matcher = SequenceMatcher(
        a=[token.strip() for token in original_tokens], b=[token.strip() for token in edited_tokens], autojunk=False
    )
    html = ""
    for _, original_start, original_end, edited_start, edited_end in matcher.get_opcodes():
        removed = "".join(original_tokens[original_start:original_end])
        inserted = "".join(edited_tokens[edited_start:edited_end])
        if _remove_whitespace(removed) == _remove_whitespace(inserted):  # Such as "can't" and "ca n't".
            html += escape(removed.rstrip()) + _get_trailing_whitespace(inserted)
            continue
        if removed:
            html += DELETION_HTML.format(words=escape(removed.rstrip())) + " "
        if inserted:
            html += INSERTION_HTML.format(words=escape(inserted.rstrip())) + _get_trailing_whitespace(inserted)
    return render_passage(html)


def _split_with_whitespace(text: str) -> list[str]:
    """Each token includes the whitespace that follows it."""
    starts = [start for start, _ in find_token_spans(text)]
    return [text[start:end] for start, end in pairwise([*starts, len(text)])]


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())


def _get_trailing_whitespace(text: str) -> str:
    return text[len(text.rstrip()) :]
