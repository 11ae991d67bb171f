"""What binding is given, and what it keeps while it works through one statement."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from sqlglot import exp

from opsql.errors import Error, NotSupportedError, ProgrammingError, TextError
from opsql.schema import TableName, TableSchema
from opsql.translators.sql.calls import Builder
from opsql.translators.sql.moments import zone_name
from opsql.translators.sql.plan import Column, Plan
from opsql.translators.sql.scope import Named, Scope, TableRelation
from opsql.translators.sql.types import Type

MAX_EXPANDED_NODES = 200_000
"""Each mention of a CTE is a copy of it, so a short query can stand for a vast one."""
_CLAUSE_NAMES = {"sample": "TABLESAMPLE", "match": "MATCH_RECOGNIZE", "laterals": "LATERAL VIEW"}


@dataclass(frozen=True)
class BindContext:
    describe: Callable[[tuple[str, ...]], tuple[TableName, TableSchema]]
    """Finds a table by the parts of its name, as typed."""
    text: str = ""
    """The SQL that was parsed. Without it, errors have no caret."""
    zone: str = "UTC"
    now: Callable[[], int] = time.time_ns
    """Epoch nanoseconds. Called at most once, and only if the query reads the clock."""
    parameters: Sequence[Any] = ()
    user: str = ""


@dataclass(frozen=True)
class Bound:
    """A query within the statement."""

    plan: Plan
    outputs: Sequence[Named]


@dataclass(frozen=True)
class Definition:
    """A CTE, with the names that its query can see."""

    node: exp.CTE
    surroundings: Surroundings


@dataclass(frozen=True)
class Surroundings:
    scope: Scope | None = None
    ctes: dict[str, Definition] = field(default_factory=dict)


class _LocatedRefusalError(NotSupportedError):
    pass


class Binder:
    def __init__(
        self, context: BindContext, bind_query: Callable[[Binder, exp.Expr, Surroundings], Bound]
    ) -> None:
        self.context = context
        self.text = context.text
        self.build = Builder(zone_name(context.zone), context.now, context.user)
        self.tables: dict[Plan, TableRelation] = {}
        self.lambda_parameters: dict[tuple[str, Type, int], Column] = {}
        """Shared, so that a lambda in SELECT equals the same lambda in GROUP BY."""
        self._bind_query = bind_query
        self._nodes = 0

    def query(self, node: exp.Expr, surroundings: Surroundings) -> Bound:
        self.count(10)
        try:
            return self._bind_query(self, node, surroundings)
        except NotSupportedError as error:
            raise self.locate(error, node) from None

    def count(self, nodes: int) -> None:
        self._nodes += nodes
        if self._nodes > MAX_EXPANDED_NODES:
            raise ProgrammingError("the query is too large once its CTEs are written out")

    def locate(self, error: ProgrammingError | NotSupportedError, node: exp.Expr) -> Error:
        """The same error with a caret, unless it has one."""
        if isinstance(error, TextError | _LocatedRefusalError) or not self.text:
            return error
        parts = [node] if "start" in node.meta else node.walk()
        if not (starts := [part.meta["start"] for part in parts if "start" in part.meta]):
            return error
        located = TextError(str(error), self.text, min(starts))
        return located if isinstance(error, ProgrammingError) else _LocatedRefusalError(located)

    def fail(self, reason: str, node: exp.Expr) -> NoReturn:
        raise self.locate(ProgrammingError(reason), node)


def refuse(node: exp.Expr) -> NoReturn:
    text = node.sql(dialect="trino", comments=False) or node.key
    raise NotSupportedError(f"this is not supported: {text[:80].strip()}")


def allow_only(node: exp.Expr, *understood: str) -> None:
    """sqlglot reads the clauses of many dialects. None may be ignored in silence."""
    for key, value in node.args.items():
        if value and key not in understood:
            clause = value if key == "method" else _CLAUSE_NAMES.get(key, key.strip("_"))
            raise NotSupportedError(f"{clause.upper()} is not supported in this {node.key}")
