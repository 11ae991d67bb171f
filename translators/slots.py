"""The values in a query's text that can change while its plan stays the same."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Slot:
    """A token, `text[start:end]`, that becomes one constant of a filter and nothing else."""

    start: int
    end: int
    read: Callable[[Any, int], str | int | float | None]
    """Gives that constant for another token and the time now, in epoch nanoseconds as all times.

    It gives None for a token that would change anything more, or be an error.
    """
    parameter: int | None = None
    """If the token is a `?`, its number from 0. `read` is then given the parameter's value."""
