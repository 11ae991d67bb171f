"""Every expected failure, in the tree that PEP 249 prescribes. Anything else is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches

_EXCERPT_WIDTH = 100


class Warning(UserWarning):  # noqa: A001
    """Something ran, but perhaps not as its author meant."""


class Error(Exception):
    """A failure whose message is written for the user."""


class InterfaceError(Error):
    """The driver was misused, such as by fetching from a closed cursor."""


class DatabaseError(Error):
    """The request could not be carried out."""


class DataError(DatabaseError):
    """A value cannot be read, converted or computed."""


class OperationalError(DatabaseError):
    """The surroundings failed: a disk, a server, a time limit."""


class IntegrityError(DatabaseError):
    """A write contradicts what is already stored."""


class InternalError(DatabaseError):
    """opsql broke one of its own invariants."""


class ProgrammingError(DatabaseError):
    """A query, script or configuration is wrong."""


class NotSupportedError(DatabaseError):
    """The request is valid, but opsql cannot answer it exactly."""


class SourceError(OperationalError):
    """An outside system is down, refused a request or answered only in part."""

    def __init__(self, catalog: str, cause: str) -> None:
        super().__init__(f"catalog {catalog}: {cause}")
        self.catalog = catalog


class CorruptionError(OperationalError):
    """Stored bytes are not what was written. The message names the file."""


class TextError(ProgrammingError):
    """A mistake at one character offset of a query or script, shown with a caret."""

    def __init__(self, reason: str, text: str, offset: int) -> None:
        line_start = text.rfind("\n", 0, offset) + 1
        self.reason = reason
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - line_start + 1
        start = max(line_start, offset - _EXCERPT_WIDTH // 2)
        excerpt = text[start : start + _EXCERPT_WIDTH].partition("\n")[0].rstrip()
        excerpt = "".join(char if char.isprintable() else " " for char in excerpt)
        caret = " " * (offset - start) + "^"
        super().__init__(
            f"line {self.line}, column {self.column}: {reason}\n  {excerpt}\n  {caret}"
        )


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, and which known one is nearest."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
    return f"unknown {what} '{name}'{hint}"
