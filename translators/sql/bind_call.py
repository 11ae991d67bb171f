"""Function calls, with the clauses that aggregates and window functions take."""

from dataclasses import replace
from typing import TYPE_CHECKING

from sqlglot import exp

from opsql.errors import NotSupportedError, ProgrammingError, unknown_name
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t
from opsql.translators.sql.context import allow_only, refuse
from opsql.translators.sql.functions import AGGREGATES, WINDOW_FUNCTIONS

if TYPE_CHECKING:
    from opsql.translators.sql.bind_expression import Place

_SPECIAL_SYNTAX: dict[type[exp.Expr], tuple[str, ...]] = {
    exp.ArgMax: ("max_by", "this", "expression", "count"),
    exp.ArgMin: ("min_by", "this", "expression", "count"),
    exp.Array: ("array", "expressions"),
    exp.AtTimeZone: ("at_timezone", "this", "zone"),
    exp.Ceil: ("ceiling", "this"),
    exp.Chr: ("chr", "expressions"),
    exp.CurrentDate: ("current_date",),
    exp.CurrentTimestamp: ("current_timestamp", "this"),
    exp.CurrentUser: ("current_user",),
    exp.Floor: ("floor", "this"),
    exp.GroupConcat: ("listagg", "this", "separator"),
    exp.Grouping: ("grouping", "expressions"),
    exp.If: ("if", "this", "true", "false"),
    exp.Localtimestamp: ("localtimestamp", "this"),
    exp.Localtime: ("localtime", "this"),
    exp.Normalize: ("normalize", "this"),
    exp.ParseJSON: ("json_parse", "this"),
    exp.StrPosition: ("strpos", "this", "substr"),
    exp.Substring: ("substring", "this", "start", "length"),
    exp.Tuple: ("row", "expressions"),
}
"""Calls that sqlglot gives a node of their own: the function, and where its arguments are."""
_DIALECT_MARKS = ("session_zone", "is_literal", "value_constructor")
_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}
_WRAPPERS = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls)


def _read_call(node: exp.Expr) -> tuple[str, list[exp.Expr]]:
    if isinstance(node, exp.Anonymous):
        return node.name.lower(), list(node.expressions)
    if isinstance(node, exp.Extract):
        return node.this.name.lower(), [node.expression]
    if isinstance(node, exp.Trim):
        characters = [node.expression] if node.expression else []
        return _TRIMS.get(node.args.get("position") or "", "trim"), [node.this, *characters]
    if type(node) not in _SPECIAL_SYNTAX:
        refuse(node)
    name, *keys = _SPECIAL_SYNTAX[type(node)]
    allow_only(node, *keys, *_DIALECT_MARKS)
    if keys == ["expressions"]:
        return name, list(node.expressions)
    return name, [node.args[key] for key in keys if node.args.get(key)]


def bind_call(place: Place, node: exp.Expr) -> p.Expression:
    clauses: dict[type[exp.Expr], exp.Expr] = {}
    while isinstance(node, _WRAPPERS):
        clauses[type(node)] = node
        node = node.this
    name, arguments = _read_call(node)
    window = clauses.get(exp.Window)
    if not (name in AGGREGATES or name in WINDOW_FUNCTIONS):
        if name == "match_text" and len(arguments) == 1:
            return place.binder.build.call(name, place.bind(arguments[0]), *_default_fields(place))
        result = place.call(name, *arguments)
        if clauses:
            raise ProgrammingError(f"{name} is not an aggregate or a window function")
        return result
    if window is None and name not in AGGREGATES:
        raise ProgrammingError(f"{name} needs an OVER clause")
    if place.collected is None or (window and not place.allows_windows):
        kind = "a window function" if window else "an aggregate"
        raise ProgrammingError(f"{kind} cannot be used in {place.clause}")
    if window:
        inside = replace(place, clause="a window function", allows_windows=False)
        over = _over(inside, _aggregation(inside, name, arguments, clauses), window)
        over = replace(over, ignore_nulls=exp.IgnoreNulls in clauses)
        return place.collected.windows.setdefault(over, p.Column(name, over.function.call.type))
    inside = replace(place, scope=place.collected.source, clause="an aggregate", collected=None)
    aggregation = _aggregation(inside, name, arguments, clauses)
    return place.collected.aggregates.setdefault(aggregation, p.Column(name, aggregation.call.type))


def _default_fields(place: Place) -> list[p.Expression]:
    relations = (place.collected.source if place.collected else place.scope).relations
    if len(relations) != 1:
        raise ProgrammingError("match_text needs fields to look in, unless FROM has just one table")
    return relations[0].default_fields()


def _aggregation(
    place: Place, name: str, nodes: list[exp.Expr], clauses: dict[type[exp.Expr], exp.Expr]
) -> p.Aggregation:
    order: tuple[p.Ordering, ...] = ()
    for index, node in enumerate(nodes):
        if isinstance(node, exp.Order):
            if node.this is None:
                raise ProgrammingError(f"{name} needs an argument before ORDER BY")
            order, nodes[index] = orderings(place, node), node.this
    distinct = bool(nodes) and isinstance(nodes[0], exp.Distinct)
    if distinct:
        distinct = name != "approx_distinct"
        nodes[:1] = nodes[0].expressions
    if name == "count" and len(nodes) == 1 and isinstance(nodes[0], exp.Star) and not distinct:
        nodes = []
    functions = AGGREGATES if name in AGGREGATES else WINDOW_FUNCTIONS
    call = place.binder.build.resolve(functions, name, [place.bind(node) for node in nodes])
    if not isinstance(call, p.Call):
        raise ProgrammingError(f"{name} cannot take NULL here")
    if exp.IgnoreNulls in clauses and not call.arguments[: name not in AGGREGATES]:
        raise ProgrammingError(f"{name} cannot take IGNORE NULLS")
    where = clauses.get(exp.Filter)
    condition = place.condition(where.expression.this) if where else None
    return p.Aggregation(call, distinct, condition, order)


def ordering(key: p.Expression, node: exp.Ordered) -> p.Ordering:
    allow_only(node, "this", "desc", "nulls_first")
    return p.Ordering(key, bool(node.args.get("desc")), bool(node.args.get("nulls_first")))


def orderings(place: Place, node: exp.Expr | None) -> tuple[p.Ordering, ...]:
    return tuple(ordering(place.bind(item.this), item) for item in node.expressions) if node else ()


def _over(place: Place, function: p.Aggregation, node: exp.Expr) -> p.Over:
    assert place.collected is not None
    parts, named = dict(node.args), dict(place.collected.named_windows)
    while base := parts.pop("alias", None):
        if base.name.lower() not in named:
            raise ProgrammingError(unknown_name("window", base.name, named))
        inherited = named.pop(base.name.lower()).args
        parts = inherited | {key: value for key, value in parts.items() if value}
    partition = tuple(map(place.bind, parts.get("partition_by") or ()))
    order = orderings(place, parts.get("order"))
    if not (spec := parts.get("spec")):
        return p.Over(function, partition, order)
    allow_only(spec, "kind", "start", "start_side", "end", "end_side")
    edges = tuple(_frame_edge(place, spec, edge, order) for edge in ("start", "end"))
    return p.Over(function, partition, order, spec.text("kind"), edges)


def _frame_edge(
    place: Place, spec: exp.WindowSpec, edge: str, order: tuple[p.Ordering, ...]
) -> p.Edge:
    distance, side = spec.args.get(edge) or "CURRENT ROW", spec.args.get(f"{edge}_side") or ""
    if isinstance(distance, str):
        return p.Edge(f"{distance} {side}")
    offset = place.bind(distance)
    if not isinstance(offset, p.Constant):
        raise NotSupportedError("the offset of a window frame must be a constant")
    intervals = (t.DAY_INTERVAL, t.MONTH_INTERVAL)
    fits = offset.type.is_integer
    if spec.text("kind").upper() == "RANGE":
        key = order[0].key.type if len(order) == 1 else t.UNKNOWN
        if not (key.is_number or key.is_moment):
            raise ProgrammingError("RANGE with an offset needs ORDER BY one number or time")
        fits = offset.type.is_number if key.is_number else offset.type in intervals
    if not fits or offset.value is None or offset.value < 0:
        raise ProgrammingError("the offset of a window frame must be 0 or more, and suit its order")
    return p.Edge(side, offset)
