"""The FROM clause: tables, CTEs, subqueries, UNNEST and joins."""

from collections.abc import Sequence

from sqlglot import exp

from opsql.errors import NotSupportedError, ProgrammingError
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t
from opsql.translators.sql.bind_expression import Place
from opsql.translators.sql.bind_subquery import as_columns
from opsql.translators.sql.context import Binder, Bound, Surroundings, allow_only, refuse
from opsql.translators.sql.functions.rows import member
from opsql.translators.sql.scope import Named, Relation, Scope, TableRelation

Source = tuple[p.Plan, list[Relation]]


def bind_from(
    binder: Binder, first: exp.Expr, joins: Sequence[exp.Join], around: Surroundings
) -> Source:
    left = _item(binder, first, around, [])
    # A comma binds less tightly than JOIN, which matters to a RIGHT or FULL JOIN after it.
    done: Source | None = None
    for join in joins:
        if any(value for key, value in join.args.items() if key != "this"):
            left = _join(binder, left, join, around, done[1] if done else [])
        else:
            done = _cross(done, left)
            left = _item(binder, join.this, around, done[1])
            if isinstance(join.this, exp.Unnest | exp.Lateral):
                done, left = None, _cross(done, left)
    return _cross(done, left)


def _cross(left: Source | None, right: Source) -> Source:
    return (_joined("inner", left[0], right[0], None), left[1] + right[1]) if left else right


def _joined(kind: str, left: p.Plan, right: p.Plan, condition: p.Expression | None) -> p.Plan:
    if condition == p.Constant(True, t.BOOLEAN):
        condition = None
    return p.Join(kind, left, right, condition)  # type: ignore[arg-type]


def _join(
    binder: Binder, left: Source, node: exp.Join, around: Surroundings, earlier: list[Relation]
) -> Source:
    allow_only(node, "this", "on", "using", "side", "kind")
    if node.kind not in ("", "INNER", "OUTER", "CROSS"):
        raise NotSupportedError(f"{node.kind} JOIN is not supported")
    kind = node.side.lower() or "inner"
    right = _item(binder, node.this, around, earlier + left[1])
    if node.args.get("using"):
        return _join_using(binder, kind, left, right, node.args["using"])
    if not node.args.get("on") and node.kind != "CROSS":
        binder.fail("this JOIN needs ON or USING", node)
    relations = left[1] + right[1]
    place = Place(binder, Scope(relations, around.scope), around.ctes, "ON")
    condition = place.condition(node.args["on"]) if node.args.get("on") else None
    return _joined(kind, left[0], right[0], condition), relations


def _join_using(
    binder: Binder, kind: str, left: Source, right: Source, names: list[exp.Expr]
) -> Source:
    build, conditions, merged = binder.build, [], []
    for name in names:
        try:
            sides = [Scope(relations).resolve([name.name]) for _, relations in (left, right)]
            conditions.append(build.call("=", *sides))
        except ProgrammingError as error:
            raise binder.locate(error, name) from None
        either = build.call("coalesce", *sides)
        merged.append(either if kind == "full" else build.cast(sides[kind == "right"], either.type))
    plan, columns = as_columns(
        _joined(kind, left[0], right[0], build.call("and", *conditions)), merged
    )
    for relation in left[1] + right[1]:
        relation.merged.update(name.name.lower() for name in names)
    shared = Relation((), [(name.name, c) for name, c in zip(names, columns, strict=True)])
    return plan, [shared, *left[1], *right[1]]


def _item(binder: Binder, node: exp.Expr, around: Surroundings, before: list[Relation]) -> Source:
    if joins := node.args.get("joins"):
        bare = node.copy()
        bare.set("joins", None)
        return bind_from(binder, bare, joins, around)
    lateral = Surroundings(Scope(before, around.scope), around.ctes)
    match node:
        case exp.Table(this=exp.Identifier() | exp.Dot()):
            return _table(binder, node, around)
        case exp.Subquery(this=inner) if isinstance(inner, exp.Table) or (
            isinstance(inner, exp.Subquery | exp.Values) and inner.args.get("joins")
        ):
            plan, relations = _item(binder, inner, around, before)
            if not node.alias:
                return plan, relations
            bound = Bound(plan, Scope(relations).outputs())
        case exp.Table(this=exp.Values()):
            bound = binder.query(node.this, around)
        case exp.Subquery() | exp.Values():
            bound = binder.query(node, around)
        case exp.Lateral(this=exp.Subquery()):
            allow_only(node, "this", "alias")
            bound = binder.query(node.this, lateral)
        case exp.Unnest():
            return _unnest(Place(binder, Scope(before, around.scope), around.ctes, "UNNEST"), node)
        case exp.Table(this=exp.Func() as function):
            name = (
                function.name if isinstance(function, exp.Anonymous) else type(function).sql_name()
            )
            binder.fail(f"FROM takes tables and queries, not the function {name.lower()}", node)
        case _:
            refuse(node)
    return bound.plan, [_aliased(binder, bound.outputs, node, ())]


def _aliased(
    binder: Binder, outputs: Sequence[Named], node: exp.Expr, name: tuple[str, ...]
) -> Relation:
    return Relation((node.alias,) if node.alias else name, _renamed(binder, outputs, node))


def _renamed(binder: Binder, outputs: Sequence[Named], node: exp.Expr) -> Sequence[Named]:
    names = node.alias_column_names
    if isinstance(node, exp.Unnest) and isinstance(node.args.get("offset"), exp.Identifier):
        names = [*names, node.args["offset"].name] if names else []
    if not names:
        return outputs
    if len(names) != len(outputs):
        binder.fail(f"{len(names)} names are given for {len(outputs)} columns", node.args["alias"])
    return [(name, value) for name, (_, value) in zip(names, outputs, strict=True)]


def _table(binder: Binder, node: exp.Table, around: Surroundings) -> Source:
    allow_only(node, "this", "db", "catalog", "alias")
    parts = tuple(part.name for part in node.parts)
    if len(parts) == 1 and (cte := around.ctes.get(parts[0].lower())):
        bound = binder.query(cte.node.this, cte.surroundings)
        return bound.plan, [
            _aliased(binder, _renamed(binder, bound.outputs, cte.node), node, parts)
        ]
    try:
        name, schema = binder.context.describe(parts)
    except ProgrammingError as error:
        raise binder.locate(error, node) from None
    qualifier = (node.alias,) if node.alias else (name.catalog, name.schema, name.table)
    scan = p.Scan(name, schema, ())
    relation = binder.tables[scan] = TableRelation(qualifier, schema, binder.build.zone)
    if node.alias_column_names:
        return scan, [_aliased(binder, relation.outputs(), node, parts)]
    return scan, [relation]


def _unnest(place: Place, node: exp.Unnest) -> Source:
    build = place.binder.build
    arrays = []
    for operand in node.expressions:
        value = place.bind(operand)
        if value.type.name not in ("array", "map"):
            place.binder.fail(f"UNNEST takes arrays and maps, not {value.type}", operand)
        arrays.append(build.call("map_entries", value) if value.type.name == "map" else value)
    if node.args.get("offset"):
        arrays.append(build.call("ordinals", *arrays))
    columns = [p.Column("", array.type.element) for array in arrays]
    outputs: list[Named] = []
    for column in columns:
        if column.type.name == "row":
            labels = column.type.labels or [""] * len(column.type.members)
            outputs += [(label, member(column, index)) for index, label in enumerate(labels)]
        else:
            outputs.append(("", column))
    plan = p.Unnest(tuple(zip(columns, arrays, strict=True)))
    return plan, [_aliased(place.binder, outputs, node, ())]
