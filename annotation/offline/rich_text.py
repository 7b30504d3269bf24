"""Convert a frozen screen's HTML to Excel rich text, so that a workbook shows the same content as the page."""

import math
import re
from html.parser import HTMLParser
from typing import NamedTuple, TypedDict

from verbalizers.shading import LEVEL_COUNT
from verbalizers.translation import mark_translatable, translate

BLOCK_TAGS = {"p", "div", "li", "br", "h1", "h2", "h3", "h4", "h5", "h6", "tr"}
VOID_TAGS = {"br", "hr"}
PREFORMATTED_CLASSES = {"passage", "account"}  # Whitespace is preserved inside them.
OMITTED_CLASSES = {"visually-hidden", "previous-answer"}
POLARITY_COLORS = {"pro": (0xC2, 0x55, 0x00), "con": (0x14, 0x64, 0xB4)}
NEUTRAL_COLOR = (0x66, 0x66, 0x66)
DEFAULT_FONT_SIZE = 11
BAR_GLYPHS = "▁▂▃▄▅▆▇█"
BAR_SCRIPTS = {"pro": 1, "con": 2}  # Superscript raises a bar, and subscript lowers it.
BAR_NOTE = mark_translatable("In this workbook, each column stands just before its word.")


class Font(TypedDict, total=False):
    """XlsxWriter format properties."""

    font_color: str
    font_size: int
    font_script: int
    bold: bool
    italic: bool
    underline: bool
    font_strikeout: bool


class TextRun(NamedTuple):
    font: Font
    text: str


class _Element(NamedTuple):
    """An open HTML element, with the font and the CSS classes that it has or inherits."""

    font: Font
    classes: list[str]


def convert_html_to_runs(html: str) -> list[TextRun]:
    parser = _TextRunParser()
    parser.feed(html)
    parser.close()
    return parser.runs


def _is_attribution(classes: list[str]) -> bool:
    return bool(classes) and classes[0] in POLARITY_COLORS


def _parse_attribution(classes: list[str]) -> tuple[str, int]:
    """Return the polarity and the level of CSS classes such as `pro s7`."""
    return classes[0], int(classes[1].removeprefix("s"))


def _build_bar(polarity: str, level: int) -> TextRun:
    """A block character whose height is the attribution strength."""
    glyph = BAR_GLYPHS[math.ceil(level / LEVEL_COUNT * len(BAR_GLYPHS)) - 1]
    color = "#" + bytes(POLARITY_COLORS[polarity]).hex().upper()
    return TextRun(Font(font_color=color, font_size=18, font_script=BAR_SCRIPTS[polarity]), glyph)


def _get_font(tag: str, classes: list[str]) -> Font:
    if "shaded" in classes:
        return Font(font_color="#666666")
    if _is_attribution(classes):
        return _get_attribution_font(*_parse_attribution(classes))
    if "caption" in classes or "part" in classes:
        return Font(font_color="#56616B", font_size=9)
    if re.fullmatch(r"strong|h\d", tag):
        return Font(bold=True)
    if tag == "ins":
        return Font(bold=True, underline=True)
    if tag == "del":
        return Font(font_strikeout=True)
    if tag == "em":
        return Font(italic=True)
    return Font()


def _get_attribution_font(polarity: str, level: int) -> Font:
    """Excel cannot shade part of a cell, so a word's attribution strength is encoded in its color and size."""
    strength = level / LEVEL_COUNT
    saturation = min(1, 0.3 + strength)
    channels = (
        round(neutral + (saturated - neutral) * saturation)
        for neutral, saturated in zip(NEUTRAL_COLOR, POLARITY_COLORS[polarity], strict=True)
    )
    color = "#" + "".join(f"{channel:02X}" for channel in channels)
    return Font(font_color=color, font_size=DEFAULT_FONT_SIZE + round(5 * strength), bold=strength >= 0.5)


class _TextRunParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.runs: list[TextRun] = []
        self.element_stack = [_Element(Font(), [])]
        self.pending_prefix = ""  # A line break or bullet that precedes the next text.
        self.link_url = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        classes = (dict(attrs).get("class") or "").split()
        parent = self.element_stack[-1]
        if "gauged" in parent.classes and _is_attribution(classes):  # The bar precedes the word, which stays plain.
            self._append_run(*_build_bar(*_parse_attribution(classes)))
            self.element_stack.append(parent)
            return
        if tag not in VOID_TAGS:
            self.element_stack.append(_Element(parent.font | _get_font(tag, classes), parent.classes + classes))
        if tag in BLOCK_TAGS:
            self.pending_prefix = "\n"
        if tag == "li" and "legend" not in parent.classes:
            self.pending_prefix += "• "
        elif "legend" in classes and "gauged" in parent.classes:
            self.pending_prefix = "\n"
            self.handle_data(translate(BAR_NOTE))
        elif tag == "span" and "swatches" in parent.classes:
            self.handle_data("■")
        elif tag == "a":
            self.link_url = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self.handle_data(f" ({self.link_url})")
        if tag in BLOCK_TAGS:
            self.pending_prefix = "\n"
        self.element_stack.pop()

    def handle_data(self, data: str) -> None:
        font, classes = self.element_stack[-1]
        if PREFORMATTED_CLASSES.isdisjoint(classes):
            data = re.sub(r"\s+", " ", data)
            if self.pending_prefix or not self.runs:
                data = data.lstrip()
        if data and OMITTED_CLASSES.isdisjoint(classes):
            self._append_run(font, data)

    def _append_run(self, font: Font, data: str) -> None:
        text = self.pending_prefix + data if self.runs else data
        self.pending_prefix = ""
        # Spreadsheets drop runs that contain only whitespace, so merge those into the previous run.
        if self.runs and (text.isspace() or self.runs[-1].font == font):
            self.runs[-1] = TextRun(self.runs[-1].font, self.runs[-1].text + text)
        else:
            self.runs.append(TextRun(font, text))
