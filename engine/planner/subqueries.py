"""Hands a source a whole piece of the plan, when all the tables in that piece are its own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

from opsql.connectors.contract import Scan, Table
from opsql.engine.planner.requests import Request
from opsql.schema import TableName
from opsql.translators.sql import plan as p
from opsql.translators.sql.walk import (
    columns_of,
    expressions_of,
    inputs_of,
    is_ordered,
    map_inputs,
    parts,
)


@runtime_checkable
class Combining(Protocol):
    """A table whose source can run more than a `Scan`."""

    def combine(
        self, plan: p.Plan, columns: Sequence[p.Column], streams: Mapping[str, tuple[Table, Scan]]
    ) -> Table | None:
        """A table with a field for each column, which holds exactly the plan's rows, or None.

        `streams` has the request that stands for each `Stream`, and all are to this catalog.
        """


class SubqueryMaker:
    def __init__(
        self, query: p.Query, requests: dict[str, Request], tables: Mapping[TableName, Table]
    ) -> None:
        """`tables` are those that are `Combining`. `requests` is changed to fit the new plan."""
        self.made: dict[TableName, Table] = {}
        self._requests = requests
        self._tables = tables
        self._uses = Counter((*query.columns, *columns_used(query.plan)))

    def rewrite(self, plan: p.Plan) -> p.Plan:
        match plan:
            case p.Limit(p.Compute(source) as compute) if is_ordered(source):
                return self.rewrite(replace(compute, input=replace(plan, input=source)))
            case p.Limit(p.Sort(order=order)):
                # The rows come back in no promised order.
                keys = {c for o in order for c in parts(o.key) if isinstance(c, p.Column)}
                if stream := self._push(plan, keys):
                    return p.Sort(stream, order)
            case p.Stream():
                return plan
            case _ if not is_ordered(plan) and (stream := self._push(plan, set())):
                return stream
        return map_inputs(plan, self.rewrite)

    def _push(self, plan: p.Plan, also: set[p.Column]) -> p.Stream | None:
        steps = list(steps_of(plan))
        requests = {s.name: self._requests[s.name] for s in steps if isinstance(s, p.Stream)}
        names = [request.table for request in requests.values()]
        if len({name.catalog for name in names}) != 1 or not set(names) <= self._tables.keys():
            return None
        has_limit = any(request.scan.limit is not None for request in requests.values())
        idle = (p.Stream, p.Compute, p.Sort, *([p.Limit] if has_limit else []))
        if all(isinstance(step, idle) for step in steps):
            return None
        outside = self._uses - Counter(columns_used(plan))
        columns = tuple(c for c in columns_of(plan) if c in outside or c in also)
        streams = {name: (self._tables[r.table], r.scan) for name, r in requests.items()}
        source = self._tables[names[0]]
        assert isinstance(source, Combining)
        if (table := source.combine(plan, columns, streams)) is None:
            return None
        stream = p.Stream(next(iter(requests)), columns)
        name = replace(names[0], table=f"(subquery {len(self.made) + 1})")
        self.made[name] = table
        for replaced in requests:
            del self._requests[replaced]
        self._requests[stream.name] = Request(name, Scan(tuple(table.schema.by_name)))
        return stream


def steps_of(plan: p.Plan) -> Iterator[p.Plan]:
    """The plan's operators, those of its subqueries too."""
    yield plan
    inner = (s.plan for e in expressions_of(plan) for s in parts(e) if type(s) is p.Subquery)
    for source in (*inputs_of(plan), *inner):
        yield from steps_of(source)


def columns_used(plan: p.Plan) -> Iterator[p.Column]:
    for step in steps_of(plan):
        for expression in expressions_of(step):
            for part in parts(expression):
                if type(part) is p.Column:
                    yield part
                elif type(part) is p.Subquery:
                    yield from part.columns
