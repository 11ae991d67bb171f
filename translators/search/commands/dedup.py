"""`dedup` keeps the first rows of those that agree on some fields."""

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.commands.sort import sorted_by
from opsql.translators.search.expressions import field_value
from opsql.translators.search.grouping import present
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import INTEGER, Binding, Value, any_of, condition


@command("dedup")
def dedup(relation: Relation, arguments: Arguments) -> Relation:
    count, names = arguments.count(1, least=1), arguments.some_fields("sortby")
    if arguments.keyword("sortby"):
        relation = sorted_by(relation, arguments)
    keep_empty = arguments.flag("keepempty", False)

    def keys(rows: Relation) -> list[Value]:
        return [field_value(rows, name) for name in names]

    relation = relation.plain()
    if not keep_empty:
        relation = relation.filtered(*map(present, keys(relation)))
    run: list[str] = []
    if arguments.flag("consecutive", False):
        relation = relation.numbered()
        # Within a run, a row's number among all rows and among its like grow together.
        gap = f"{relation.order[0].sql} - row_number() {relation.over(keys(relation))}"
        relation, run = relation.working(Value(gap, INTEGER, Binding.SUM))
    over = relation.over([*keys(relation), *(relation.values[name] for name in run)])
    relation, [rank] = relation.working(Value(f"row_number() {over}", INTEGER))
    empty = [condition(f"{key} IS NULL") for key in keys(relation) if keep_empty]
    return relation.filtered(any_of([condition(f"{relation.values[rank]} <= {count}"), *empty]))
