"""The text of SELECT statements."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from opsql.errors import ProgrammingError
from opsql.translators.search.nodes import MistakeError
from opsql.translators.sql import parse

MAX_SQL_CHARACTERS = 1_000_000

_NAMES = re.compile(r"""'[^']*'|((?:"[^"]*")+|\w+)""")
_READ = re.compile(r" (?:FROM|JOIN) (_step\d+)")


def parsed(sql: str) -> exp.Query:
    try:
        query = parse(sql)
    except ProgrammingError as error:
        raise MistakeError("the search is too large, or nested too deeply") from error
    assert isinstance(query, exp.Query)
    return query


def names_in(sql: str) -> set[str]:
    """Every identifier that the SQL may refer to, as written, among other words."""
    return set(_NAMES.findall(sql))


@dataclass(frozen=True, slots=True)
class Key:
    """One term of an ORDER BY."""

    sql: str
    descending: bool = False
    nulls_first: bool | None = None
    """None if the key is never null."""

    def flipped(self) -> Key:
        nulls_first = None if self.nulls_first is None else not self.nulls_first
        return Key(self.sql, not self.descending, nulls_first)

    def on(self, sql: str) -> Key:
        return Key(sql, self.descending, self.nulls_first)

    def __str__(self) -> str:
        return self.sql + " DESC" * self.descending + " NULLS FIRST" * bool(self.nulls_first)


def clause(keyword: str, terms: Iterable[object]) -> str:
    """With a space before it, or nothing if there are no terms."""
    listed = ", ".join(map(str, terms))
    return f" {keyword} {listed}" if listed else ""


def select_list(outputs: Iterable[tuple[str, str]]) -> str:
    return ", ".join(sql if sql == alias else f"{sql} AS {alias}" for sql, alias in outputs)


@dataclass(frozen=True)
class Branch:
    outputs: Sequence[tuple[str, str]]
    """The SQL and the alias of each column that later steps may want."""
    rest: str
    """From FROM onwards."""
    required: frozenset[str] = frozenset()
    """Aliases that `rest` refers to."""


@dataclass(frozen=True)
class Step:
    """A named subquery. Several branches, all with the same aliases, are stacked."""

    name: str
    branches: tuple[Branch, ...]

    def sql(self, wanted: set[str]) -> str:
        selects = []
        for branch in self.branches:
            kept = [o for o in branch.outputs if o[1] in wanted or o[1] in branch.required]
            # An aggregate stays, or else the step would no longer be one row.
            selects.append(f"SELECT {select_list(kept or branch.outputs[:1])}{branch.rest}")
        return " UNION ALL ".join(selects)


def with_steps(steps: Sequence[Step], select: str) -> str:
    """The statement, after the steps that it needs, each cut down to the columns that are used."""
    if not steps:
        return select
    wanted, definitions, size = names_in(select), [], len(select)
    # A step is written out wherever it is read, so a short text can stand for a vast query.
    reads = Counter(_READ.findall(select))
    for step in reversed(steps):
        if copies := reads[step.name]:
            sql = step.sql(wanted)
            if (size := size + copies * len(sql)) > MAX_SQL_CHARACTERS:
                raise MistakeError("the search is too large")
            for name in _READ.findall(sql):
                reads[name] += copies
            wanted |= names_in(sql)
            definitions.append(f"{step.name} AS ({sql})")
    return f"WITH {', '.join(reversed(definitions))} {select}" if definitions else select
