"""The tables of statements and functions, and the three ways to add a row to them.

A builder's or function's own signature is the one scripts see. In a builder, a parameter
annotated `Expression` may differ from event to event; any other is fixed when the script compiles.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from opsql.engine.pipeline.calls import Kernel, Scalar
from opsql.engine.pipeline.events import Expression, Step
from opsql.engine.pipeline.multiline import Rule
from opsql.engine.pipeline.times import TimeReader


@dataclass(frozen=True)
class Settings:
    """What a script takes from its surroundings."""

    zone: str
    reference_time: datetime | None
    parameters: Mapping[str, Any]
    fetch_table: Callable[[str], pa.Table] | None
    folder: Path
    """Where relative paths start."""
    memory: dict[int, pl.DataFrame] = field(default_factory=dict)
    """By statement number, what a statement remembers from batch to batch."""


@dataclass
class Declarations:
    """What a script says of itself as a whole."""

    types: dict[str | None, dict[str, str]] = field(default_factory=dict)
    targets: set[str] = field(default_factory=set)
    multiline: Rule | None = None
    refresh_seconds: float = float("inf")


@dataclass(frozen=True)
class Site:
    """Where a call stands. A builder receives it if it has a parameter of this type."""

    settings: Settings
    declarations: Declarations
    statement: int
    is_nested: bool
    is_first: bool

    def time_reader(self, formats: Sequence[str] = (), *, needs_offsets: bool = True) -> TimeReader:
        return TimeReader(self.settings.zone, self.settings.reference_time, formats, needs_offsets)


@dataclass(frozen=True)
class Word:
    build: Callable[..., Any]
    parameters: tuple[Parameter, ...]
    site_parameter: str | None = None
    is_pure: bool = True
    """Its value follows from its arguments alone, so constants are folded."""

    @classmethod
    def of(cls, build: Callable[..., Any], *, is_pure: bool = True) -> Word:
        parameters = signature(build).parameters.values()
        site = next((p.name for p in parameters if p.annotation is Site), None)
        return cls(build, tuple(p for p in parameters if p.name != site), site, is_pure)


STATEMENTS: dict[str, Word] = {}
FUNCTIONS: dict[str, Word] = {}


def statement[Builder: Callable[..., Step]](build: Builder) -> Builder:
    """Add a statement, given the function that builds its step."""
    STATEMENTS[build.__name__] = Word.of(build)
    return build


def form[Form: Callable[..., Expression]](
    name: str = "", *, is_pure: bool = True
) -> Callable[[Form], Form]:
    """Add a function that works on whole columns, given the builder of its expression."""

    def add(build: Form) -> Form:
        FUNCTIONS[name or build.__name__] = Word.of(build, is_pure=is_pure)
        return build

    return add


def scalar[Function: Callable[..., Any]](
    name: str = "", *, kernel: Kernel | None = None
) -> Callable[[Function], Function]:
    """Add a function of single values. It is called once for each distinct set of arguments.

    A kernel gives the same answers for whole columns, where it can.
    """

    def add(function: Function) -> Function:
        call = Scalar(function, kernel)
        FUNCTIONS[name or function.__name__] = Word(call, call.parameters)
        return function

    return add
