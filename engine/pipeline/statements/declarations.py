"""Statements about the script as a whole. They change no event where they stand."""

import polars as pl

from opsql.engine.pipeline.declared import READERS
from opsql.engine.pipeline.events import Events, Step
from opsql.engine.pipeline.matching import contains
from opsql.engine.pipeline.multiline import Rule
from opsql.engine.pipeline.regexes import Regex
from opsql.engine.pipeline.words import Site, statement
from opsql.errors import ProgrammingError, unknown_name


def _nothing(_events: Events) -> None:
    return None


@statement
def e_types(types: dict[str, str], target: str | None = None, *, site: Site) -> Step:
    if site.is_nested:
        raise ProgrammingError("this cannot be inside a condition")
    for name in map(str, types.values()):
        if name not in READERS:
            raise ProgrammingError(unknown_name("type", name, READERS))
    site.declarations.types.setdefault(target, {}).update(types)
    return _nothing


@statement
def e_multiline(
    start: Regex | None = None,
    continuation: Regex | None = None,
    field: str = "message",
    max_lines: int = 1000,
    max_bytes: int = 2**20,
    timeout: float = 5,
    *,
    site: Site,
) -> Step:
    if not site.is_first:
        raise ProgrammingError("lines are joined before all else, so this must come first")
    if not (regex := start or continuation) or (start and continuation):
        raise ProgrammingError("either start or continuation is needed")
    if min(max_lines, max_bytes, timeout) <= 0:
        raise ProgrammingError("the limits must be positive")

    def opens_event(events: Events) -> pl.Series:
        return pl.Series(contains(regex, events.text(field), events) == (start is not None))

    site.declarations.multiline = Rule(field, opens_event, max_lines, max_bytes, timeout)
    return _nothing
