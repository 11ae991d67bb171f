"""Reading and rebuilding plans, without a case for each operator at every use."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from opsql.translators.sql import plan as p

VOLATILE_FUNCTIONS = frozenset({"random", "uuid", "shuffle"})
"""Give another value each time, so a call must be neither copied nor moved."""


def parts(expression: p.Expression) -> Iterator[p.Expression]:
    """The expression and all within it, short of the plans of subqueries."""
    pending = [expression]
    while pending:
        part = pending.pop()
        yield part
        if type(part) is p.Call:
            pending += part.arguments
        elif type(part) is p.Lambda:
            pending.append(part.body)
        elif type(part) is p.Subquery:
            pending += part.operands


def is_repeatable(expression: p.Expression) -> bool:
    """Whether it may be copied or moved: it holds no subquery and no volatile call."""
    return not any(
        type(part) is p.Subquery or (type(part) is p.Call and part.name in VOLATILE_FUNCTIONS)
        for part in parts(expression)
    )


def columns_in(expressions: Iterable[p.Expression]) -> set[p.Column]:
    """The columns that the expressions need from outside, those of correlated subqueries too."""
    used: set[p.Column] = set()
    local: set[p.Column] = set()
    for expression in expressions:
        for part in parts(expression):
            if type(part) is p.Column:
                used.add(part)
            elif type(part) is p.Lambda:
                local.update(part.parameters)
            elif type(part) is p.Subquery:
                used |= outer_columns(part.plan) | set(part.columns).difference(
                    columns_of(part.plan)
                )
    return used - local


def outer_columns(plan: p.Plan) -> set[p.Column]:
    """The columns that a plan uses but does not define."""
    used = columns_in(expressions_of(plan))
    for source in inputs_of(plan):
        used |= outer_columns(source)
    return used.difference(*map(columns_of, inputs_of(plan)))


def conjuncts(condition: p.Expression) -> tuple[p.Expression, ...]:
    if isinstance(condition, p.Call) and condition.name == "and":
        return tuple(part for operand in condition.arguments for part in conjuncts(operand))
    return (condition,)


def transform(
    expression: p.Expression, change: Callable[[p.Expression], p.Expression | None]
) -> p.Expression:
    """Replace the outermost parts for which `change` has a replacement of the same type."""
    if (changed := change(expression)) is not None:
        return changed
    match expression:
        case p.Call(name, arguments, result, sql):
            return p.Call(name, tuple(transform(a, change) for a in arguments), result, sql)
        case p.Lambda(parameters, body):
            return p.Lambda(parameters, transform(body, change))
        case p.Subquery(operands=operands):
            return replace(expression, operands=tuple(transform(o, change) for o in operands))
    return expression


def substitute(expression: p.Expression, values: Mapping[p.Column, p.Expression]) -> p.Expression:
    """Put expressions in place of columns, short of the plans of subqueries."""
    return transform(expression, lambda part: values.get(part) if type(part) is p.Column else None)


def inputs_of(plan: p.Plan) -> tuple[p.Plan, ...]:
    match plan:
        case p.Scan() | p.Stream() | p.Values() | p.Unnest():
            return ()
        case p.Join():
            return (plan.left, plan.right)
        case p.SetOperation():
            return tuple(source for source, _ in plan.branches)
    return (plan.input,)


def is_ordered(plan: p.Plan) -> bool:
    """Whether a `Sort` decides the order of its rows."""
    match plan:
        case p.Filter() | p.Compute() | p.Limit():
            return is_ordered(plan.input)
        case p.Join(right=p.Unnest(), condition=None):
            return is_ordered(plan.left)
    return isinstance(plan, p.Sort)


def columns_of(plan: p.Plan) -> tuple[p.Column, ...]:
    """The columns that an operator gives."""
    match plan:
        case p.Scan() | p.Stream() | p.Values() | p.SetOperation():
            return plan.columns
        case p.Unnest():
            return tuple(column for column, _ in plan.arrays)
        case p.Aggregate():
            return tuple(column for column, _ in (*plan.keys, *plan.aggregates))
        case p.Compute() | p.Window():
            return (*columns_of(plan.input), *(column for column, _ in plan.items))
        case p.Join():
            return columns_of(plan.left) + columns_of(plan.right)
    return columns_of(plan.input)


def operands_of(function: p.Aggregation | p.Over) -> list[p.Expression]:
    keys = [ordering.key for ordering in function.order]
    if isinstance(function, p.Over):
        return [*operands_of(function.function), *function.partition, *keys]
    return [*function.call.arguments, *keys, *([function.filter] if function.filter else [])]


def expressions_of(plan: p.Plan) -> list[p.Expression]:
    """What one operator itself evaluates."""
    match plan:
        case p.Filter(condition=condition) | p.Join(condition=condition) if condition:
            return [condition]
        case p.Compute(items=items) | p.Unnest(arrays=items):
            return [expression for _, expression in items]
        case p.Aggregate():
            operands = (e for _, function in plan.aggregates for e in operands_of(function))
            return [*(key for _, key in plan.keys), *operands]
        case p.Window():
            return [operand for _, function in plan.items for operand in operands_of(function)]
        case p.Sort():
            return [ordering.key for ordering in plan.order]
        case p.Values():
            return [value for row in plan.rows for value in row]
        case p.SetOperation():
            return [value for _, values in plan.branches for value in values]
    return []


def map_expressions(plan: p.Plan, change: Callable[[p.Expression], p.Expression]) -> p.Plan:
    """One operator with each of `expressions_of` changed."""

    def each(expressions: tuple[p.Expression, ...]) -> tuple[p.Expression, ...]:
        return tuple(map(change, expressions))

    def ordered(order: tuple[p.Ordering, ...]) -> tuple[p.Ordering, ...]:
        return tuple(replace(ordering, key=change(ordering.key)) for ordering in order)

    def aggregation(of: p.Aggregation) -> p.Aggregation:
        call = replace(of.call, arguments=each(of.call.arguments))
        return p.Aggregation(call, of.distinct, of.filter and change(of.filter), ordered(of.order))

    def over(of: p.Over) -> p.Over:
        function, partition = aggregation(of.function), each(of.partition)
        return replace(of, function=function, partition=partition, order=ordered(of.order))

    match plan:
        case p.Filter() | p.Join() if plan.condition:
            return replace(plan, condition=change(plan.condition))
        case p.Compute():
            return replace(plan, items=tuple((c, change(e)) for c, e in plan.items))
        case p.Unnest():
            return p.Unnest(tuple((c, change(e)) for c, e in plan.arrays))
        case p.Aggregate():
            keys = tuple((c, change(e)) for c, e in plan.keys)
            aggregates = tuple((c, aggregation(a)) for c, a in plan.aggregates)
            return replace(plan, keys=keys, aggregates=aggregates)
        case p.Window():
            return replace(plan, items=tuple((c, over(o)) for c, o in plan.items))
        case p.Sort():
            return replace(plan, order=ordered(plan.order))
        case p.Values():
            return replace(plan, rows=tuple(map(each, plan.rows)))
        case p.SetOperation():
            return replace(plan, branches=tuple((s, each(v)) for s, v in plan.branches))
    return plan


def map_subqueries(plan: p.Plan, change: Callable[[p.Subquery], p.Plan]) -> p.Plan:
    """One operator with a new plan for each subquery in its expressions."""

    def replan(part: p.Expression) -> p.Expression | None:
        if type(part) is not p.Subquery:
            return None
        operands = tuple(transform(operand, replan) for operand in part.operands)
        return replace(part, plan=change(part), operands=operands)

    if not any(type(part) is p.Subquery for e in expressions_of(plan) for part in parts(e)):
        return plan
    return map_expressions(plan, lambda expression: transform(expression, replan))


def map_inputs(plan: p.Plan, change: Callable[[p.Plan], p.Plan]) -> p.Plan:
    """One operator with each input changed, and the plan of each of its subqueries too."""
    return map_sources(map_subqueries(plan, lambda subquery: change(subquery.plan)), change)


def map_sources(plan: p.Plan, change: Callable[[p.Plan], p.Plan]) -> p.Plan:
    """One operator with each of `inputs_of` changed."""
    match plan:
        case p.Scan() | p.Stream() | p.Values() | p.Unnest():
            return plan
        case p.Join():
            return replace(plan, left=change(plan.left), right=change(plan.right))
        case p.SetOperation():
            return replace(plan, branches=tuple((change(s), v) for s, v in plan.branches))
    return replace(plan, input=change(plan.input))
