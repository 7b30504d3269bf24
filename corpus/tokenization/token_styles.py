"""Detect the tokenizer's style, remove its special tokens, and normalize the remaining tokens to a `Segment`.

A text's tokens are kept as one string, with TOKEN_TERMINATOR after each: a Python loop over tokens is slower.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum
from itertools import filterfalse, pairwise
from typing import Any, NamedTuple

TOKEN_TERMINATOR = "\0"
SCORE_BYTES = 8

PADDING_TOKENS = frozenset({"[PAD]", "<pad>", "<PAD>", "<|pad|>", "<|padding|>", "<|endoftext|>", "<|end_of_text|>"})
ANGLED_MARKERS = frozenset({"<s>", "</s>", "<cls>", "<sep>", "<bos>", "<eos>", "<|startoftext|>", "<|begin_of_text|>"})
SQUARE_SPECIAL_TOKENS = PADDING_TOKENS | {"[CLS]", "[SEP]", ""}
ANGLED_SPECIAL_TOKENS = PADDING_TOKENS | ANGLED_MARKERS | {""}
SPACE_AT_TOKEN_EDGE = re.compile(r"\0 +(?=[^\s\0])|[^\s\0] +(?=\0)")  # Excludes whitespace-only tokens.
VISIBLE_CHARACTER = re.compile(r"[^\s\0]")


class TokenStyle(Enum):
    WORDS = "whole words, or WordPiece"  # un ##watch ##able
    SPACES = "substrings with their spaces"  # As SHAP gives them.
    BYTE_LEVEL = "byte-level BPE"  # Ġcaf Ã©
    SENTENCEPIECE = "SentencePiece"  # ▁un believ able
    CONTINUATION_SUFFIX = "BPE that marks unfinished words"  # un@@ believ@@ able
    END_OF_WORD_SUFFIX = "BPE that marks the ends of words"  # un believ able</w>


class Segment(NamedTuple):
    """One text's tokens, without special tokens."""

    joined_tokens: str
    scores: bytes  # One packed double per token.
    has_spaces: (
        bool  # Whether the tokens include the text's spaces. If not, each starts a word unless it starts with ##.
    )


def build_byte_alphabet() -> str:
    """Byte-level BPE maps printable bytes to themselves, and the others to U+0100 onwards. NUL is unchanged."""
    substitute_codes = iter(range(257, 512))
    printable_bytes = {*range(33, 127), *range(161, 256)} - {173}
    return TOKEN_TERMINATOR + "".join(
        chr(byte if byte in printable_bytes else next(substitute_codes)) for byte in range(1, 256)
    )


BYTE_MAP = codecs.charmap_build(build_byte_alphabet())


def detect_token_style(joined_tokens: str) -> TokenStyle | None:
    """Infer the style from the tokens' markers. Return None if there are none, as in a text of one word."""
    # Each test starts with a single-character search, which is much faster than a substring search.
    if not joined_tokens.isascii():
        if joined_tokens[0] == "▁" or ("▁" in joined_tokens and re.search("\0▁[^\0]", joined_tokens)):
            return TokenStyle.SENTENCEPIECE
        if is_byte_level(joined_tokens):
            return TokenStyle.BYTE_LEVEL
    if " " in joined_tokens and (
        len(SPACE_AT_TOKEN_EDGE.findall(joined_tokens)) > joined_tokens.count(TOKEN_TERMINATOR) / 8
    ):
        return TokenStyle.SPACES
    if "@" in joined_tokens and re.search(r"\w@@\0", joined_tokens):
        return TokenStyle.CONTINUATION_SUFFIX
    if "<" in joined_tokens and re.search(r"[^\0]</w>\0", joined_tokens[-40:] + joined_tokens[:200]):
        return TokenStyle.END_OF_WORD_SUFFIX
    return None


def select_token_style(joined_tokens: str, text: str, default_style: TokenStyle) -> TokenStyle:
    """Detect the style from the tokens. The original `text`, which may be empty, resolves ambiguous markers."""
    style = detect_token_style(joined_tokens)
    if style is None and text and not joined_tokens.isascii():
        if "▁" in joined_tokens and "▁" not in text:
            return TokenStyle.SENTENCEPIECE
        decoded_tokens = decode_byte_level(joined_tokens)
        if decoded_tokens and not set(decoded_tokens).difference(joined_tokens).isdisjoint(text):
            return TokenStyle.BYTE_LEVEL
    style = style or default_style
    if style is TokenStyle.BYTE_LEVEL and "Ġ" in text and joined_tokens.count("Ġ") <= text.count("Ġ"):
        return TokenStyle.WORDS  # Here Ġ is the Maltese letter, not a space marker.
    return style


def infer_default_style(sample: Iterable[Any]) -> TokenStyle:
    """Return the majority style of `sample`, for texts without markers, such as `<s> Un watch able </s>`."""
    texts = [tokens for tokens in sample if isinstance(tokens, list) and tokens and isinstance(tokens[0], str)]
    styles = Counter(
        filter(
            None, (detect_token_style(TOKEN_TERMINATOR.join(map(str, tokens)) + TOKEN_TERMINATOR) for tokens in texts)
        )
    )
    for style, count in styles.most_common(1):
        has_common_start_token = all(
            tokens[0] == texts[0][0] and tokens[0] in ANGLED_SPECIAL_TOKENS for tokens in texts
        )
        if (
            2 * count >= len(texts)
            and (count >= 3 or has_common_start_token)
            and style is not TokenStyle.END_OF_WORD_SUFFIX
        ):
            return style
    return TokenStyle.WORDS


def is_byte_level(joined_tokens: str) -> bool:
    if "Ġ" in joined_tokens:
        # Ġ is also a Maltese letter.
        return "\0##" not in joined_tokens or joined_tokens.count("\0Ġ") > joined_tokens.count("\0##")
    # Chinese has no Ġ. Ordinary accented text is almost never valid UTF-8 under the byte mapping.
    decoded_tokens = decode_byte_level(joined_tokens)
    # A single mis-decoded word is insufficient evidence.
    return bool(decoded_tokens) and len(decoded_tokens) <= 0.8 * len(decoded_tokens.encode())


def decode_byte_level(joined_tokens: str) -> str:
    """Return the text that the tokens encode as byte-level BPE, or "" if they are not valid as such."""
    try:
        return codecs.charmap_encode(joined_tokens.replace(TOKEN_TERMINATOR, ""), "strict", BYTE_MAP)[0].decode()
    except UnicodeError:
        return ""


def select_special_tokens(tokens: Sequence[str], style: TokenStyle) -> frozenset[str]:
    """Select the tokenizer's family of special tokens. Those of the other family are text, such as <s> in HTML."""
    # Any padding token may go with either family: ALBERT has [CLS], [SEP] and <pad>.
    first = next(filterfalse(PADDING_TOKENS.__contains__, tokens), "")
    last = next(filterfalse(PADDING_TOKENS.__contains__, reversed(tokens)), "")
    if first == "[CLS]" or last == "[SEP]":
        angled_ends = ANGLED_MARKERS.intersection((first, last))
        return SQUARE_SPECIAL_TOKENS | angled_ends if angled_ends else SQUARE_SPECIAL_TOKENS
    if style not in (TokenStyle.WORDS, TokenStyle.SPACES):
        has_angled_end = first in ANGLED_MARKERS or last in ANGLED_MARKERS
        return ANGLED_SPECIAL_TOKENS if has_angled_end else ANGLED_SPECIAL_TOKENS | SQUARE_SPECIAL_TOKENS
    ends_with_marker = last in ANGLED_MARKERS or (tokens[-1] in PADDING_TOKENS and tokens[-1].startswith("<"))
    if ends_with_marker and (first in ANGLED_MARKERS or "<s>" not in tokens):
        return ANGLED_SPECIAL_TOKENS
    return SQUARE_SPECIAL_TOKENS


def split_segments(tokens: Sequence[str], joined_tokens: str, scores: bytes, style: TokenStyle) -> list[Segment]:
    """Return one segment per text, so two for a pair. `joined_tokens` has a terminator after each token."""
    special_tokens = select_special_tokens(tokens, style)
    first, last, start, stop = 0, len(tokens), 0, len(joined_tokens)
    while first < last and tokens[first] in special_tokens:
        start += len(tokens[first]) + 1
        first += 1
    while first < last and tokens[last - 1] in special_tokens:
        last -= 1
        stop -= len(tokens[last]) + 1
    parts = [(joined_tokens[start:stop], scores[first * SCORE_BYTES : last * SCORE_BYTES])]
    inner_tokens = parts[0][0]
    if ("[" in inner_tokens or ("<" in inner_tokens and special_tokens is not SQUARE_SPECIAL_TOKENS)) and (
        separator_indices := [
            index for index in range(first, last) if tokens[index] and tokens[index] in special_tokens
        ]
    ):
        parts = [
            (
                TOKEN_TERMINATOR.join(tokens[before + 1 : after]) + TOKEN_TERMINATOR,
                scores[(before + 1) * SCORE_BYTES : after * SCORE_BYTES],
            )
            for before, after in pairwise([first - 1, *separator_indices, last])
        ]
    return [
        segment
        for part in parts
        if VISIBLE_CHARACTER.search((segment := normalize_segment(*part, style)).joined_tokens)
    ]


def normalize_segment(joined_tokens: str, scores: bytes, style: TokenStyle) -> Segment:
    match style:
        case TokenStyle.WORDS:
            return Segment(joined_tokens, scores, False)
        case TokenStyle.CONTINUATION_SUFFIX:
            return Segment(joined_tokens.replace("@@\0", "\0##").removesuffix("##"), scores, False)
        case TokenStyle.END_OF_WORD_SUFFIX:
            return Segment(
                joined_tokens.replace(TOKEN_TERMINATOR, "\0##")
                .replace("</w>\0##", TOKEN_TERMINATOR)
                .removesuffix("##"),
                scores,
                False,
            )
        case TokenStyle.SENTENCEPIECE:
            joined_tokens = joined_tokens.replace("▁", " ").replace("<unk>\0", "\ufffd\0")
            if "<0x" in joined_tokens:  # Byte fallback: an out-of-vocabulary character is a sequence of byte tokens.
                byte_token = re.compile(rb"<0x(?!00)([0-9A-F]{2})>(?=\0)")
                joined_tokens = decode_split_utf8(
                    byte_token.sub(lambda match: bytes.fromhex(match[1].decode()), joined_tokens.encode())
                )
        case TokenStyle.BYTE_LEVEL:
            try:
                joined_tokens = decode_split_utf8(
                    codecs.charmap_encode(joined_tokens.replace(" ", "Ġ"), "strict", BYTE_MAP)[0]
                )
            except UnicodeError:  # The letters are already decoded, and only the whitespace markers remain.
                joined_tokens = joined_tokens.replace("Ġ", " ").replace("Ċ", "\n")
    return Segment(joined_tokens, scores, True)


def decode_split_utf8(data: bytes) -> str:
    """Decode UTF-8. A character whose bytes span several tokens is assigned to the first of them."""
    if not data.isascii():
        split_character = re.compile(rb"\0[\x80-\xbf]+(?:\0[\x80-\xbf]+)*")
        data = split_character.sub(lambda match: match[0].replace(b"\0", b"") + b"\0" * match[0].count(0), data)
    return data.decode(errors="replace")
