"""GROUP BY: the keys, and the rewriting of later clauses in terms of them."""

from itertools import combinations, product

from sqlglot import exp

from opsql.translators.sql import plan as p
from opsql.translators.sql import walk
from opsql.translators.sql.bind_expression import Collected, Place
from opsql.translators.sql.context import allow_only

MAX_GROUPING_SETS = 2048

_Set = tuple[p.Expression, ...]


def by_position(place: Place, node: exp.Expr, values: list[p.Expression]) -> p.Expression:
    """An expression, or the selected value that a bare number stands for."""
    if not (isinstance(node, exp.Literal) and node.is_int):
        return place.bind(node)
    if not 1 <= int(node.name) <= len(values):
        place.binder.fail(f"{place.clause} {node.name} is not in the select list", node)
    return values[int(node.name) - 1]


class Grouping:
    def __init__(
        self, place: Place, select: exp.Select, selected: list[p.Expression], found: Collected
    ) -> None:
        self._select, node = select, select.args.get("group")
        self._place, self._selected, self._found = place, selected, found
        if node:
            allow_only(node, "expressions", "all")
            if not node.expressions:
                place.binder.fail("GROUP BY needs a list of expressions", node.parent or node)
        choices = [self._sets(element) for element in (node.expressions if node else ())]
        self._sets_of_keys: list[_Set] = []
        for choice in product(*choices):
            self._sets_of_keys.append(tuple(dict.fromkeys(k for keys in choice for k in keys)))
            self._check_count(len(self._sets_of_keys), node)
        if node and node.args.get("all") is False:
            self._sets_of_keys = list({frozenset(s): s for s in self._sets_of_keys}.values())
        self._keys = {
            key: p.Column(key.name if isinstance(key, p.Column) else "", key.type)
            for keys in self._sets_of_keys
            for key in keys
        }
        if walk.columns_in(self._keys) & {*found.aggregates.values(), *found.windows.values()}:
            assert node is not None
            place.binder.fail("GROUP BY cannot name an aggregate or a window function", node)

    def _check_count(self, count: int, node: exp.Expr | None) -> None:
        if node and count > MAX_GROUPING_SETS:
            self._place.binder.fail(f"there are over {MAX_GROUPING_SETS} grouping sets", node)

    def _sets(self, node: exp.Expr) -> list[_Set]:
        if isinstance(node, exp.GroupingSets):
            return [keys for element in node.expressions for keys in self._sets(element)]
        if isinstance(node, exp.Tuple):
            return [tuple(map(self._place.bind, node.expressions))]
        if not isinstance(node, exp.Rollup | exp.Cube):
            return [(by_position(self._place, node, self._selected),)]
        units = [self._sets(element)[0] for element in node.expressions]
        sizes = range(len(units), -1, -1)
        if isinstance(node, exp.Rollup):
            return [sum(units[:size], ()) for size in sizes]
        self._check_count(2 ** len(units), node)
        return [sum(chosen, ()) for size in sizes for chosen in combinations(units, size)]

    def plan(self, source: p.Plan) -> p.Aggregate:
        for aggregation in self._found.aggregates:
            call = aggregation.call
            if call.name == "grouping" and not set(call.arguments) <= set(self._keys):
                self._place.binder.fail("GROUPING takes only keys of GROUP BY", self._select)
        positions = {key: index for index, key in enumerate(self._keys)}
        sets = tuple(tuple(positions[key] for key in keys) for keys in self._sets_of_keys)
        return p.Aggregate(
            source,
            tuple((column, key) for key, column in self._keys.items()),
            tuple((column, function) for function, column in self._found.aggregates.items()),
            sets if len(sets) > 1 else None,
        )

    def rewrite(self, expression: p.Expression) -> p.Expression:
        """The same value in terms of the keys. No other column of the rows is left after them."""
        rewritten = walk.transform(expression, self._key_for)
        for column in walk.columns_in([rewritten]):
            if any(relation.owns(column) for relation in self._found.source.relations):
                name = f"'{column.name}'" if column.name else "this"
                reason = f"{name} must be in GROUP BY or inside an aggregate"
                self._place.binder.fail(reason, self._found.mentions.get(column, self._select))
        return rewritten

    def _key_for(self, part: p.Expression) -> p.Expression | None:
        if isinstance(part, p.Constant):
            return part
        if isinstance(part, p.Subquery) and part not in self._keys:
            operands = tuple(walk.transform(operand, self._key_for) for operand in part.operands)
            return p.Subquery(part.kind, self._within(part.plan), part.columns, part.type, operands)
        return self._keys.get(part)

    def _within(self, plan: p.Plan) -> p.Plan:
        columns = {key: column for key, column in self._keys.items() if isinstance(key, p.Column)}
        plan = walk.map_expressions(plan, lambda value: walk.substitute(value, columns))
        return walk.map_inputs(plan, self._within)
