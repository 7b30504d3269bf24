"""Format a count with the matching form of a noun."""

from gettext import ngettext


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Return text such as "1 item" or "1,200 items". `plural` defaults to `singular` with an s."""
    return f"{count:,} {ngettext(singular, plural or f'{singular}s', count)}"
