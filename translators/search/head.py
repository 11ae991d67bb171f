"""The search head: which tables to read, and which of their rows."""

from dataclasses import replace
from datetime import datetime

from opsql.schema import TIME
from opsql.translators.search import nodes
from opsql.translators.search.clauses import Clauses, Test, every, existence, some, uncertain
from opsql.translators.search.combining import stack
from opsql.translators.search.expressions import (
    exists,
    find_field,
    missing_field,
    prepared,
    scalar,
    subsearch,
    within,
)
from opsql.translators.search.job import Job
from opsql.translators.search.nodes import (
    Clause,
    Group,
    MistakeError,
    Node,
    Operation,
    Term,
    conjuncts,
)
from opsql.translators.search.operators import compare
from opsql.translators.search.relation import Relation, Surroundings
from opsql.translators.search.select import Key
from opsql.translators.search.tables import open_tables
from opsql.translators.search.times import ALL_TIME, Period
from opsql.translators.search.values import Value, literal

SOURCE_KEYWORDS = ("source", "index")
_BOUNDS = {"earliest": ">=", "latest": "<="}


def keyword_of(node: Node) -> str | None:
    """Backticks make `source` or `earliest` an ordinary field."""
    return node.field.written.lower() if isinstance(node, Clause) and node.operator == "=" else None


def open_head(job: Job, pipeline: nodes.Pipeline, surroundings: Surroundings) -> Relation:
    warn_of_precedence(job, pipeline.head)
    clauses = conjuncts(pipeline.head)
    place = next((n for n, c in enumerate(clauses) if keyword_of(c) in SOURCE_KEYWORDS), None)
    alias = None
    if place is not None:
        source = clauses.pop(place)
        assert isinstance(source, Clause)
        tables = _sources(job, source, surroundings)
        surroundings = replace(surroundings, source=source)
        match clauses[place : place + 2]:
            case [Term(written=keyword), Term(written=name)] if keyword.lower() == "as":
                alias = name.strip("`")
                del clauses[place : place + 2]
    elif surroundings.source:
        tables = _sources(job, surroundings.source, replace(surroundings, source=None))
    elif job.context.default_table:
        tables = open_tables(job, job.context.default_table, pipeline.at, surroundings)
    else:
        raise MistakeError("name a table to search, as in: source=logs timeout", pipeline.at)
    job.head_tables = job.head_tables or tuple(job.opened)
    if any(keyword_of(clause) in _BOUNDS for clause in clauses):
        surroundings = replace(surroundings, period=ALL_TIME)
    # As in SQL, an alias hides the table's name, which may then mean the outer search.
    opened = [
        replace(table, surroundings=surroundings, aliases=(alias,) if alias else table.aliases)
        for table in tables
    ]
    if surroundings.source and isinstance(surroundings.source.value, nodes.Pipeline):
        filtered = [search(opened[0], clauses, [], on_table=False)]
    else:
        filtered = [_filter_table(table, tables, clauses) for table in opened]
    relation = replace(stack(filtered), aliases=(alias,)) if alias else stack(filtered)
    if job.context.newest_first and TIME in relation.values and not relation.sorted:
        relation = replace(relation, order=(Key(relation.time.sql, True, False), *relation.order))
    return relation


def _sources(job: Job, clause: Clause, surroundings: Surroundings) -> list[Relation]:
    if isinstance(clause.value, nodes.Pipeline):
        return [job.run(clause.value, surroundings)]
    names = clause.value.operands if isinstance(clause.value, Operation) else [clause.value]
    tables: dict[str, Relation] = {}
    for name in names:
        if not isinstance(name, Term):
            raise MistakeError("expected the name of a table", name.at)
        tables |= {t.source: t for t in open_tables(job, name.written, name.at, surroundings)}
    return list(tables.values())


def _filter_table(table: Relation, siblings: list[Relation], clauses: list[Node]) -> Relation:
    if TIME not in table.values:
        return search(table, clauses, siblings, on_table=True)
    around = table.surroundings
    limits = [(">=", around.period.earliest), ("<=", around.period.latest)]
    if around.shift:
        # Or else "the last hour, a week ago" would run on until now.
        limits.append(("<=", table.context.now()))
    if any(end for _, end in limits):
        # Which of several bounds is inherited depends on their values.
        table.job.reusable = False
    inherited = (Clauses(table, on_table=True).bound(sign, end) for sign, end in limits if end)
    table = replace(table.filtered(*(test.holds for test in inherited)), period=around.period)
    table = search(table, clauses, siblings, on_table=True)
    if around.shift:
        moved = dict.fromkeys((TIME, table.time_name), around.shift.shift(table.time))
        table = replace(table, values={**table.values, **moved})
    return table


def search(
    relation: Relation, clauses: list[Node], siblings: list[Relation], *, on_table: bool
) -> Relation:
    """Keep the rows for which every clause holds."""
    if not clauses:
        return relation
    ready = prepared(relation.plain(), *clauses)
    head = _Head(ready, siblings, on_table=on_table)
    for clause in clauses:
        if isinstance(clause, Clause) and (keyword := keyword_of(clause)) in _BOUNDS:
            limit = Period(**{keyword: head.limit(clause)})
            around = replace(ready.surroundings, period=ready.surroundings.period.within(limit))
            ready = replace(ready, period=ready.period.within(limit), surroundings=around)
    head.relation = ready
    return ready.filtered(*(head.test(clause).holds for clause in clauses))


def warn_of_precedence(job: Job, node: Node | None) -> None:
    parts = getattr(node, "operands", None) or getattr(node, "items", ())
    if getattr(node, "operator", "") == "and" and any(
        getattr(part, "operator", "") == "or" for part in parts
    ):
        job.warnings.append("OR binds tighter than AND here: a AND b OR c is a AND (b OR c)")
    for part in parts:
        warn_of_precedence(job, part)


class _Head(Clauses):
    def __init__(self, relation: Relation, siblings: list[Relation], *, on_table: bool) -> None:
        super().__init__(relation, on_table=on_table)
        self._siblings = siblings

    def limit(self, clause: Clause) -> datetime:
        if not isinstance(clause.value, Term):
            raise MistakeError("expected a time", clause.value.at)
        try:
            return self.moment(clause.value)
        except MistakeError as mistake:
            raise mistake.located(clause.value.at) from None

    def test(self, node: Node, field: Value | None = None, operator: str = "=") -> Test:
        """With a field, the node is what follows its operator."""
        try:
            return self._test(node, field, operator)
        except MistakeError as mistake:
            raise mistake.located(node.at) from None

    def _test(self, node: Node, field: Value | None, operator: str) -> Test:
        match node:
            case Term() if field is None:
                return self.words(node)
            case Term(written="*") if field and operator == "=":
                return existence(field)
            case Term() if field:
                return self.field(field, operator, node)
            case Clause():
                return self._clause(node)
            case Group(items=[inner]):
                return self.test(inner, field, operator)
            case Operation(operator="not", operands=[inner]):
                highlighted = len(self.job.phrases)
                test = self.test(inner, field, operator)
                del self.job.phrases[highlighted:]
                return test.negated()
            case Operation(operator="exists", operands=[nodes.Pipeline() as inner]):
                return uncertain(exists(subsearch(self.relation, inner)))
            case Operation(operands=[nodes.Pipeline() as inner, Term() as term]) if (
                node.operator[0] in "<=>!"
            ):
                found = scalar(subsearch(self.relation, inner, columns=1))
                sign = {"!=": "<>", "=": "=="}.get(node.operator, node.operator)
                return self.field(found, sign, term)
            case Operation(operator=",", operands=[_, second, *_]):
                raise MistakeError("to match one of several values, write f IN (a, b)", second.at)
            case Operation():
                tests = [self.test(operand, field, operator) for operand in node.operands]
                return some(tests) if node.operator == "or" else every(tests)
            case nodes.Range() if field and operator == "=":
                ends = ((">", node.includes_low, node.low), ("<", node.includes_high, node.high))
                closed = [(sign + "=" * included, end) for sign, included, end in ends]
                tests = [self.test(end, field, sign) for sign, end in closed if end.written != "*"]
                return every(tests) if tests else existence(field)
            case nodes.Pipeline():
                return uncertain(self._subsearch(node, field, operator))
        raise MistakeError(f"this cannot follow '{operator}'")

    def _subsearch(self, node: nodes.Pipeline, field: Value | None, operator: str) -> Value:
        inner = subsearch(self.relation, node, columns=1 if field else None)
        if field is None:
            names = [nodes.Name(node.at, name, name) for name in inner.shown]
            return within([self._field(name) for name in names], inner)
        if operator in ("=", "=="):
            return within([field], inner)
        return compare(operator, [field, scalar(inner)], self.job.context)

    def _find(self, name: nodes.Name) -> Value | None:
        if found := find_field(self.relation, name.text):
            return found
        elsewhere = any(find_field(sibling, name.text) for sibling in self._siblings)
        return literal(None) if elsewhere else None

    def _field(self, name: nodes.Name) -> Value:
        return self._find(name) or missing_field(self.relation, name)

    def _clause(self, clause: Clause) -> Test:
        value = clause.value
        if (keyword := keyword_of(clause)) in _BOUNDS:
            return self.bound(_BOUNDS[keyword], self.limit(clause))
        if isinstance(value, Term) and clause.field.written == "_exists_":
            return existence(find_field(self.relation, value.text.strip("`")) or literal(None))
        if clause.operator == ":" and isinstance(value, Term) and not self._find(clause.field):
            written = self.job.text[clause.at : value.at] + value.written
            # An address with a port, a time of day and a URL are plainly not field clauses.
            if written[0].isdigit() or value.written.startswith("//"):
                return self.words(Term(clause.at, written, written))
        operator = "=" if clause.operator in (":", "!=") else clause.operator
        if isinstance(value, Term) and value.written == "*" and operator == "=":
            field = find_field(self.relation, clause.field.text) or literal(None)
        else:
            field = self._field(clause.field)
        if clause.operator != "!=":
            return self.test(value, field, operator)
        return every([existence(field), self.test(Operation(value.at, "not", [value]), field)])
