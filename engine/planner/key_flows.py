"""Finds where the keys that one source gives can narrow the request to another."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from opsql.engine.planner.comparisons import without_widening
from opsql.engine.planner.requests import Request
from opsql.translators.sql import plan as p
from opsql.translators.sql.walk import columns_of, conjuncts, inputs_of


class KeyFlow(NamedTuple):
    """A row of `target` matters only if its `field` is among the values in a column of `giver`."""

    giver: str
    column: int
    target: str
    field: str


def find_key_flows(plan: p.Plan, requests: Mapping[str, Request]) -> list[KeyFlow]:
    """Those from the source that is likeliest to be small come first."""
    flows = []
    for giving, key, narrowed, other_key in _matchings(plan):
        giver = _origin(giving, key, to_narrow=False)
        target = _origin(narrowed, other_key, to_narrow=True)
        if giver and target and (field := _field(requests[target[0]], target[1])):
            flows.append(KeyFlow(*giver, target[0], field))

    def likely_size(flow: KeyFlow) -> tuple[bool, int]:
        scan = requests[flow.giver].scan
        return scan.limit is None, -len(scan.filters)

    return sorted(flows, key=likely_size)


def _matchings(plan: p.Plan) -> Iterator[tuple[p.Plan, p.Expression, p.Plan, p.Expression]]:
    """Each plan and key, with another whose rows are dropped unless they match it."""
    condition = plan.condition if isinstance(plan, p.Join | p.Filter) else None
    for conjunct in conjuncts(condition) if condition else ():
        match plan, conjunct:
            case p.Join(kind, left, right), p.Call("=", (one, other)):
                for left_key, right_key in ((one, other), (other, one)):
                    if kind in ("inner", "right"):
                        yield right, right_key, left, left_key
                    if kind in ("inner", "left"):
                        yield left, left_key, right, right_key
            case p.Filter(p.Join("inner", left, right)), p.Call("=", (one, other)):
                for left_key, right_key in ((one, other), (other, one)):
                    yield right, right_key, left, left_key
                    yield left, left_key, right, right_key
            case p.Filter(source), p.Subquery("in", inner, (column,), operands=(operand,)):
                yield inner, column, source, operand
    for source in inputs_of(plan):
        yield from _matchings(source)


def _origin(plan: p.Plan, key: p.Expression, *, to_narrow: bool) -> tuple[str, int] | None:
    """The stream and column whose values a key takes unchanged.

    Dropping rows from that stream must only drop rows with that key from the plan, if `to_narrow`.
    """
    key = without_widening(key)
    if not isinstance(key, p.Column) or key not in columns_of(plan):
        return None
    match plan:
        case p.Stream(name, columns):
            is_plain = key.type.is_integer or key.type.name == "varchar"
            return (name, columns.index(key)) if is_plain else None
        case p.Compute(source, items) | p.Aggregate(source, items, sets=None):
            return _origin(source, dict(items).get(key, key), to_narrow=to_narrow)
        case p.Filter(source) | p.Sort(source):
            return _origin(source, key, to_narrow=to_narrow)
        case p.Limit(source) | p.Window(source) if not to_narrow:
            return _origin(source, key, to_narrow=False)
        case p.Join(kind, left, right) if kind == "inner" or not to_narrow:
            side = left if key in columns_of(left) else right
            return _origin(side, key, to_narrow=to_narrow)
    return None


def _field(request: Request, column: int) -> str | None:
    scan = request.scan
    names = scan.grouping.keys if scan.grouping else scan.columns
    name = names[column] if column < len(names) else None
    return name if isinstance(name, str) else None
