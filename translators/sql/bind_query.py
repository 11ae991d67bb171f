"""Whole queries: SELECT, VALUES, set operations, and the clauses that follow any of them."""

from dataclasses import replace

from sqlglot import exp

from opsql.errors import NotSupportedError, ProgrammingError, unknown_name
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t
from opsql.translators.sql import walk
from opsql.translators.sql.bind_call import ordering
from opsql.translators.sql.bind_expression import Collected, Place, name_parts
from opsql.translators.sql.bind_from import bind_from
from opsql.translators.sql.bind_grouping import Grouping, by_position
from opsql.translators.sql.bind_subquery import as_columns
from opsql.translators.sql.coercion import unify
from opsql.translators.sql.context import (
    BindContext,
    Binder,
    Bound,
    Definition,
    Surroundings,
    allow_only,
    refuse,
)
from opsql.translators.sql.functions.rows import is_object, member
from opsql.translators.sql.parse import TOO_DEEP
from opsql.translators.sql.prune import prune
from opsql.translators.sql.scope import Named, Relation, Scope, choose

_TAIL = ("with_", "order", "limit", "offset")


def bind(tree: exp.Expr, context: BindContext) -> p.Query:
    """Resolve and type a query."""
    expected = tree.root().meta.get("parameters", 0)
    if context.text and len(context.parameters) > expected:
        given = len(context.parameters)
        raise ProgrammingError(f"the query has {expected} parameters, but {given} were given")
    binder = Binder(context, _query)
    try:
        bound = binder.query(tree, Surroundings())
        plan, columns = as_columns(bound.plan, [value for _, value in bound.outputs])
        names = tuple(name or f"_col{index}" for index, (name, _) in enumerate(bound.outputs))
        offered = {scan: tuple(table.columns.values()) for scan, table in binder.tables.items()}
        return prune(p.Query(plan, columns, names), offered)
    except RecursionError:
        raise ProgrammingError(TOO_DEEP) from None


def _query(binder: Binder, node: exp.Expr, around: Surroundings) -> Bound:
    if with_ := node.args.get("with_"):
        if with_.args.get("recursive"):
            raise NotSupportedError("WITH RECURSIVE is not supported")
        for cte in with_.expressions:
            around = replace(
                around, ctes=around.ctes | {cte.alias.lower(): Definition(cte, around)}
            )
    match node:
        case exp.Select():
            return _select(binder, node, around)
        case exp.SetOperation():
            bound = _set_operation(binder, node, around)
        case exp.Values():
            bound = _values(Place(binder, Scope([], around.scope), around.ctes, "VALUES"), node)
        case exp.Subquery() | exp.Paren():
            allow_only(node, "this", "alias", *_TAIL)
            bound = binder.query(node.this, around)
        case _:
            refuse(node)
    place = Place(binder, Scope([], around.scope), around.ctes, "ORDER BY")
    order = _order(place, node, list(bound.outputs))
    return Bound(_finish(place, bound.plan, order, node), bound.outputs)


def _select(binder: Binder, node: exp.Select, around: Surroundings) -> Bound:
    clauses = ("from_", "joins", "where", "group", "having", "windows", "distinct")
    allow_only(node, "expressions", *clauses, *_TAIL)
    plan: p.Plan = p.Values((), ((),))
    scope = Scope([], around.scope)
    if source := node.args.get("from_"):
        plan, scope.relations = bind_from(binder, source.this, node.args.get("joins") or (), around)
    rows = Place(binder, scope, around.ctes, "WHERE")
    if where := node.args.get("where"):
        plan = p.Filter(plan, rows.condition(where.this))

    found = Collected(scope, {w.name.lower(): w for w in node.args.get("windows") or ()})
    place = replace(rows, clause="SELECT", collected=found, allows_windows=True)
    outputs = [output for item in node.expressions for output in _select_item(place, item)]
    if not outputs:
        binder.fail("there is no column to select", node)
    binder.count(len(outputs) // 4)
    values = [value for _, value in outputs]
    order = _order(replace(place, clause="ORDER BY"), node, outputs)
    having = node.args.get("having")
    if having:
        having = replace(place, clause="HAVING", allows_windows=False).condition(having.this)

    grouping = None
    if node.args.get("group") or found.aggregates or having:
        grouping = Grouping(replace(rows, clause="GROUP BY"), node, values, found)
        plan = grouping.plan(plan)
        values = list(map(grouping.rewrite, values))
        order = [replace(item, key=grouping.rewrite(item.key)) for item in order]
        if having:
            plan = p.Filter(plan, grouping.rewrite(having))
    if found.windows:
        plan = p.Window(plan, tuple((column, over) for over, column in found.windows.items()))
        plan = walk.map_expressions(plan, grouping.rewrite) if grouping else plan

    plan, results = (
        _distinct(plan, values, node) if node.args.get("distinct") else _compute(plan, values)
    )
    selected: dict[p.Expression, p.Expression] = {
        v: r for v, r in zip(values, results, strict=True) if not isinstance(v, p.Constant)
    }
    order = [replace(item, key=walk.transform(item.key, selected.get)) for item in order]
    if node.args.get("distinct") and not walk.columns_in(o.key for o in order) <= set(results):
        binder.fail("with DISTINCT, ORDER BY can use only what is selected", node.args["order"])
    outputs = [(name, result) for (name, _), result in zip(outputs, results, strict=True)]
    return Bound(_finish(rows, plan, order, node), outputs)


def _compute(plan: p.Plan, values: list[p.Expression]) -> tuple[p.Plan, list[p.Expression]]:
    """An object stays unbuilt, so that a query around this one still reaches its fields."""
    plan, columns = as_columns(plan, [value for value in values if not is_object(value)])
    computed = iter(columns)
    return plan, [value if is_object(value) else next(computed) for value in values]


def _distinct(
    plan: p.Plan, values: list[p.Expression], node: exp.Select
) -> tuple[p.Plan, list[p.Expression]]:
    allow_only(node.args["distinct"])
    keys = {value: p.Column("", value.type) for value in values}
    distinct = p.Aggregate(plan, tuple((column, value) for value, column in keys.items()), ())
    return distinct, [keys[value] for value in values]


def _select_item(place: Place, node: exp.Expr) -> list[Named]:
    if isinstance(node, exp.Alias):
        return [(node.alias, place.bind(node.this))]
    if isinstance(node, exp.Star):
        if not place.scope.relations:
            place.binder.fail("SELECT * needs a FROM clause", node)
        return _adjust_star(place, place.scope.outputs(), node)
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
        parts = [part.name for part in node.parts[:-1]]
        for relation in place.scope.relations:
            if relation.qualifies(parts):
                return _adjust_star(place, list(relation.outputs()), node.this)
        return _fields(place, exp.Dot.build(node.parts[:-1]) if parts[1:] else node.parts[0])
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Star):
        return _fields(place, node.this)
    value = place.bind(node)
    named = node.unnest() if isinstance(node, exp.Paren) else node
    if not isinstance(named, exp.Column | exp.Dot):
        return [("", value)]
    return [((name_parts(named) or [named.name])[-1], value)]


def _fields(place: Place, node: exp.Expr) -> list[Named]:
    row = place.bind(node)
    if row.type.name != "row":
        place.binder.fail(f".* needs a table or a row, not {row.type}", node)
    labels = row.type.labels or [""] * len(row.type.members)
    return [(label, member(row, index)) for index, label in enumerate(labels)]


def _adjust_star(place: Place, outputs: list[Named], star: exp.Star) -> list[Named]:
    allow_only(star, "except_", "replace")

    def position(name: str, node: exp.Expr) -> int:
        names = [known for known, _ in outputs]
        if not (matches := choose(name, names)):
            place.binder.fail(unknown_name("column", name, names), node)
        return matches[0]

    for node in star.args.get("replace") or ():
        outputs[position(node.alias, node)] = (node.alias, place.bind(node.this))
    for node in star.args.get("except_") or ():
        del outputs[position(node.name, node)]
    return outputs


def _order(place: Place, node: exp.Expr, outputs: list[Named]) -> list[p.Ordering]:
    if not (order := node.args.get("order")):
        return []
    place = replace(place, scope=Scope([Relation((), list(dict.fromkeys(outputs)))], place.scope))
    values = [value for _, value in outputs]
    return [ordering(by_position(place, item.this, values), item) for item in order.expressions]


def _finish(place: Place, plan: p.Plan, order: list[p.Ordering], node: exp.Expr) -> p.Plan:
    limit, offset = node.args.get("limit"), node.args.get("offset")
    skipped = _row_count(place, offset.expression) if offset else 0
    count = None
    if isinstance(limit, exp.Fetch):
        count = _row_count(place, limit.args.get("count") or exp.Literal.number(1))
        if options := limit.args.get("limit_options"):
            allow_only(options, "rows", "with_ties")
            if options.args.get("with_ties"):
                plan, count = _with_ties(place, plan, order, count + skipped), None
    elif limit and limit.expression.name.upper() != "ALL":
        allow_only(limit, "expression")
        count = _row_count(place, limit.expression)
    if order:
        plan = p.Sort(plan, tuple(order))
    return p.Limit(plan, count, skipped) if skipped or count is not None else plan


def _with_ties(place: Place, plan: p.Plan, order: list[p.Ordering], count: int) -> p.Plan:
    if not order:
        raise ProgrammingError("WITH TIES needs ORDER BY")
    rank = p.Column("rank", t.BIGINT)
    over = p.Over(p.Aggregation(p.Call("rank", (), t.BIGINT, "@rank()@")), order=tuple(order))
    within = place.binder.build.call("<=", rank, p.Constant(count, t.BIGINT))
    return p.Filter(p.Window(plan, ((rank, over),)), within)


def _row_count(place: Place, node: exp.Expr) -> int:
    count = place.bind(node)
    if not (isinstance(count, p.Constant) and type(count.value) is int and count.type.is_integer):
        place.binder.fail("a number of rows must be a whole number", node)
    if count.value < 0:
        place.binder.fail("a number of rows cannot be negative", node)
    return int(count.value)


def _aligned(
    binder: Binder, rows: list[list[p.Expression]], node: exp.Expr
) -> tuple[tuple[p.Column, ...], list[tuple[p.Expression, ...]]]:
    """Columns that hold all the rows, and each row in their types."""
    what = node.key.upper()
    try:
        if len({len(row) for row in rows}) > 1:
            raise ProgrammingError(f"each part of {what} must have the same number of columns")
        types = [
            unify((value.type for value in values), f"column {index} of {what}")
            for index, values in enumerate(zip(*rows, strict=True), 1)
        ]
        converted = [tuple(map(binder.build.cast, row, types, strict=True)) for row in rows]
    except ProgrammingError as error:
        raise binder.locate(error, node) from None
    return tuple(p.Column("", of) for of in types), converted


def _values(place: Place, node: exp.Values) -> Bound:
    rows = [list(map(place.bind, row.expressions)) for row in node.expressions]
    for row in rows:
        if len(row) == 1 and row[0].type.name == "row":
            row[:] = [member(row[0], index) for index in range(len(row[0].type.members))]
    columns, converted = _aligned(place.binder, rows, node)
    return Bound(p.Values(columns, tuple(converted)), [("", column) for column in columns])


def _set_operation(binder: Binder, node: exp.SetOperation, around: Surroundings) -> Bound:
    allow_only(node, "this", "expression", "distinct", *_TAIL)
    distinct = bool(node.args.get("distinct"))
    operands, first = [node.expression], node.this
    while (
        type(first) is type(node)
        and bool(first.args.get("distinct")) == distinct
        and not any(first.args.get(clause) for clause in (*_TAIL, "by_name"))
    ):
        operands.append(first.expression)
        first = first.this
    branches = [binder.query(operand, around) for operand in (first, *reversed(operands))]
    columns, rows = _aligned(binder, [[v for _, v in b.outputs] for b in branches], node)
    inputs = tuple((branch.plan, row) for branch, row in zip(branches, rows, strict=True))
    names = (name for name, _ in branches[0].outputs)
    plan = p.SetOperation(node.key, distinct, columns, inputs)  # type: ignore[arg-type]
    return Bound(plan, list(zip(names, columns, strict=True)))
