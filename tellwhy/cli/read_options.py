"""The options of every command that reads a table."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from corpus.io.column_roles import ReadOptions, normalize_column_name

COLUMN_HELP = "Say which column has a role, by its header or its number from 1. Repeat for more."
ENCODING_HELP = "The encoding of files that are not UTF-8, such as cp1252."
HEADER_HELP = "Whether the table has a header row.  [default: inferred]"


def parse_column_options(pairs: tuple[str, ...]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        role, separator, column = (part.strip() for part in pair.partition("="))
        role = ".".join(map(normalize_column_name, role.split(".")))
        if not (role and separator):
            raise click.BadParameter(f"{pair!r} is not ROLE=NAME_OR_NUMBER.", param_hint="--column")
        if columns.setdefault(role, column) != column:
            raise click.BadParameter(f"{role} is given twice.", param_hint="--column")
    return columns


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --column, --encoding and --header, and pass them to `command` as `read_options`."""

    @click.option("--column", "column_pairs", metavar="ROLE=NAME_OR_NUMBER", multiple=True, help=COLUMN_HELP)
    @click.option("--encoding", metavar="NAME", help=ENCODING_HELP)
    @click.option("--header/--no-header", default=None, help=HEADER_HELP)
    @wraps(command)
    def run_command(column_pairs: tuple[str, ...], encoding: str | None, header: bool | None, **arguments: Any) -> None:
        command(read_options=ReadOptions(parse_column_options(column_pairs), encoding, header), **arguments)

    return run_command
