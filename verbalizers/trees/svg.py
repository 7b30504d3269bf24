"""Render feature trees as SVG. The two trees of a pair extend to the right and to the left, with a row per leaf."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape

import numpy as np

from corpus.svm.model import FloatArray
from verbalizers.trees.construction import Tree

RIGHT, LEFT = 1, -1  # The sign of a tree's x coordinates.
MIN_FONT_SIZE, MAX_FONT_SIZE, HEADING_FONT_SIZE = 12, 26, 18
COLUMN_GAP, MARGIN, HEADING_HEIGHT = 28, 24, 44
LINE_HEIGHT = 1.45
TEXT_COLOURS = {RIGHT: "#7a3d00", LEFT: "#17496f"}
EDGE_COLOURS = {RIGHT: "#f09428", LEFT: "#56a4e2"}
INVALID_XML_PATTERN = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
# Approximate widths in a sans-serif font, in em.
CHARACTER_WIDTHS = dict.fromkeys("fijltI'.,:;!| ", 0.27) | dict.fromkeys("r-", 0.34) | dict.fromkeys("mwMW", 0.8)
DEFAULT_CHARACTER_WIDTH = 0.55


def compute_relative_sizes(tree: Tree) -> FloatArray:
    """A size from 0 to 1 for each word, such that its area grows with its absolute score."""
    return np.sqrt(abs(tree.scores) / abs(tree.scores).max(initial=1e-300))


def render_svg(pairs: Sequence[tuple[Tree, Tree]]) -> str:
    elements = []
    extents = {RIGHT: 0.0, LEFT: 0.0}
    top = float(MARGIN)
    for pair in pairs:
        bottom = top
        for tree, side in zip(pair, (RIGHT, LEFT), strict=True):
            markup, tree_width, tree_height = _render_tree(tree, side, top)
            elements.append(markup)
            extents[side] = max(extents[side], tree_width)
            bottom = max(bottom, top + tree_height)
        top = bottom + MARGIN
    left = -extents[LEFT] - MARGIN
    width = extents[RIGHT] + extents[LEFT] + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left:.0f} 0 {width:.0f} {top:.0f}" width="{width:.0f}" '
        f'height="{top:.0f}" font-family="Helvetica, Arial, sans-serif"><title>Feature trees</title>\n'
        f'<rect x="{left:.0f}" width="100%" height="100%" fill="#fff"/>\n{"".join(elements)}</svg>\n'
    )


def _render_tree(tree: Tree, side: int, top: float) -> tuple[str, float, float]:
    """The tree's markup, width and height."""
    font_sizes = MIN_FONT_SIZE + (MAX_FONT_SIZE - MIN_FONT_SIZE) * compute_relative_sizes(tree)
    widths = font_sizes * [_estimate_text_width(word) for word in tree.words]
    x, y, bottom = _compute_layout(tree, font_sizes, widths, top)
    title = f"Towards {tree.name}"
    heading = _render_label(
        title, side, COLUMN_GAP / 2, top + 12, HEADING_FONT_SIZE, ' font-weight="bold" fill="#1c2329"'
    )
    labels = "".join(
        _render_label(word, side, x[rank], y[rank], font_sizes[rank]) for rank, word in enumerate(tree.words)
    )
    edges = "".join(_render_edge(side, x[rank], y[rank], y[parent]) for rank, parent in enumerate(tree.parents[1:], 1))
    markup = (
        f'<path d="{edges}" fill="none" stroke="{EDGE_COLOURS[side]}"/>\n'
        f'{heading}<g fill="{TEXT_COLOURS[side]}">\n{labels}</g>\n'
    )
    heading_width = COLUMN_GAP / 2 + HEADING_FONT_SIZE * _estimate_text_width(title)
    return markup, (x + widths).max(initial=heading_width), bottom - top


def _compute_layout(
    tree: Tree, font_sizes: FloatArray, widths: FloatArray, top: float
) -> tuple[FloatArray, FloatArray, float]:
    """Each word's distance from the axis and vertical centre, and the bottom. A first child shares its parent's row."""
    x = np.full(len(tree.words), COLUMN_GAP / 2)
    y = np.zeros(len(tree.words))
    bottom = top + HEADING_HEIGHT
    stack = [0] if tree.words else []
    while stack:
        rank = stack.pop()
        parent = tree.parents[rank]
        if rank:
            x[rank] = x[parent] + widths[parent] + COLUMN_GAP
        if rank and tree.children[parent][0] == rank:
            y[rank] = y[parent]
        else:  # A new row. Its first word has the highest score, and therefore the largest font.
            y[rank] = bottom + LINE_HEIGHT * font_sizes[rank] / 2
            bottom += LINE_HEIGHT * font_sizes[rank]
        stack.extend(reversed(tree.children[rank]))
    return x, y, bottom


def _render_label(text: str, side: int, x: float, y: float, font_size: float, attributes: str = "") -> str:
    width = font_size * _estimate_text_width(text)  # `textLength` enforces this width in any font.
    left = x if side == RIGHT else -x - width
    return (
        f'<text x="{left:.1f}" y="{y + font_size * 0.33:.1f}" '
        f'font-size="{font_size:.1f}" textLength="{width:.1f}" lengthAdjust="spacingAndGlyphs"{attributes}>'
        f"{escape(INVALID_XML_PATTERN.sub(' ', text))}</text>\n"
    )


def _render_edge(side: int, x: float, y: float, parent_y: float) -> str:
    """The path data that connects the word at `x` and `y` to its parent."""
    end_x = side * (x - 4)
    if y == parent_y:
        return f"M{side * (x - COLUMN_GAP + 4):.1f} {y:.1f}H{end_x:.1f}"
    return f"M{side * (x - COLUMN_GAP / 2):.1f} {parent_y:.1f}V{y - 7:.1f}q0 7 {side * 7} 7H{end_x:.1f}"


def _estimate_text_width(text: str) -> float:
    return sum(map(_estimate_character_width, text))


def _estimate_character_width(character: str) -> float:
    if unicodedata.combining(character):
        return 0
    if unicodedata.east_asian_width(character) in ("W", "F"):
        return 1
    return CHARACTER_WIDTHS.get(character, DEFAULT_CHARACTER_WIDTH)
