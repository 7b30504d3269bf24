"""Build text search filters that behave alike on SQLite and PostgreSQL."""

import re
from unicodedata import normalize

from django.db.models import Q

from corpus.exceptions import BadInput

MAX_QUERY_LENGTH = 500
EXTRA_CASES = {"Σ": "ς", "σ": "ς", "i": "İ", "İ": "i", "I": "ı"}  # The Greek final sigma, and Turkish.


def build_search_filter(field_name: str, query: str) -> Q:
    """Match the rows whose field contains every word of `query`, in any order and case."""
    if len(query) > MAX_QUERY_LENGTH:
        raise BadInput(
            f"A search may have at most {MAX_QUERY_LENGTH} characters.", code="query_too_long", limit=MAX_QUERY_LENGTH
        )
    search_filter = Q()
    for word in dict.fromkeys(normalize("NFC", query).split()):
        if word.isascii():
            search_filter &= Q(**{f"{field_name}__icontains": word})
        else:  # SQLite, and PostgreSQL in the C locale, fold the case of ASCII letters only.
            search_filter &= Q(**{f"{field_name}__regex": "".join(map(_build_character_pattern, word))})
    return search_filter


def _build_character_pattern(character: str) -> str:
    cases = {character, character.lower(), character.upper(), character.casefold()}
    cases.update(EXTRA_CASES.get(character, ""))
    variants = sorted(cases | {normalize("NFD", case) for case in cases})
    return f"(?:{'|'.join(map(re.escape, variants))})"
