"""Escape text that a spreadsheet would evaluate as a formula, with an apostrophe, and undo the escape."""

import re

# The escape also stops `unescape_cell` from stripping a cell's outer whitespace.
NEEDS_ESCAPE = re.compile(r"'*[=+\-@\s]|.*\s\Z", re.DOTALL)
# A spreadsheet that expects semicolons or tabs ignores our quotes, and starts a cell after these and line breaks.
INNER_FORMULA_START = re.compile(r"""[;\t\r\n](?='*[ "]*[=+\-@])""")
INNER_ESCAPE = re.compile(r"""'(?<=[;\t\r\n]')(?='*[ "]*[=+\-@])""")


def escape_cell(text: str) -> str:
    if any(character in text for character in ";\t\r\n"):
        text = INNER_FORMULA_START.sub(r"\g<0>'", text)
    # Matching only the first character avoids scanning a long text, unless that character is an apostrophe.
    prefix = text if text.startswith("'") else text[:1]
    return f"'{text}" if NEEDS_ESCAPE.match(prefix) or text[-1:].isspace() else text


def unescape_cell(cell: str) -> str:
    """Remove the escape apostrophes, and strip a cell that does not start with one."""
    if "'" not in cell:
        return cell.strip()
    cell = cell[1:] if cell[0] == "'" and NEEDS_ESCAPE.match(cell, 1) else cell.strip()
    return INNER_ESCAPE.sub("", cell)
