"""The exception for input that Tellwhy cannot use. Code branches on `code` and `params`, never on a message."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

MAX_LISTED_ERRORS = 20


@dataclass(frozen=True)
class Location:
    """Where an error is: a file or other source, a line or row of it, and the keys that lead to a nested value."""

    source: str = ""
    unit: str = "line"  # What `number` counts: line, row or record.
    number: int | None = None
    keys: tuple[str | int, ...] = ()  # An integer is a zero-based list index.

    def __str__(self) -> str:
        parts = [self.source] if self.source else []
        if self.number is not None:
            parts.append(f"{self.unit} {self.number}")
        parts += [f"entry {key + 1}" if isinstance(key, int) else key for key in self.keys]
        return ", ".join(parts)


@dataclass(frozen=True)
class ErrorDetail:
    message: str  # For the user, without the location.
    code: str
    location: Location | None = None
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message

    def add_location(self, location: Location) -> Self:
        """A copy at `location`, unless the error already has a location."""
        return self if self.location else replace(self, location=location)


class BadInput(ValueError):
    """One or more validation errors. `code`, `location` and `params` describe those that are passed as strings."""

    def __init__(
        self, *errors: ErrorDetail | str, code: str = "invalid", location: Location | None = None, **params: Any
    ) -> None:
        self.errors = [
            ErrorDetail(error, code, location, params) if isinstance(error, str) else error for error in errors
        ]
        super().__init__(*self.errors)

    @property
    def codes(self) -> list[str]:
        return [error.code for error in self.errors]

    @property
    def problems(self) -> list[str]:
        """Each error as a sentence that starts with its location."""
        return [str(error) for error in self.errors]

    def locate_errors(self, location: Location) -> list[ErrorDetail]:
        """The errors, with `location` for those that have none."""
        return [error.add_location(location) for error in self.errors]

    def __str__(self) -> str:
        lines = [str(error) for error in self.errors[:MAX_LISTED_ERRORS]]
        if len(self.errors) > MAX_LISTED_ERRORS:
            lines.append(f"... and {len(self.errors) - MAX_LISTED_ERRORS:,} more.")
        return "\n".join(lines)
