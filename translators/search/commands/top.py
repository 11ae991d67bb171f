"""`top` and `rare` give the most and the least frequent values."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.expressions import field_value
from opsql.translators.search.grouping import present
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation, sort_keys
from opsql.translators.search.select import Key
from opsql.translators.search.values import DOUBLE, INTEGER, Value


@command("top", "rare")
def top(relation: Relation, arguments: Arguments) -> Relation:
    limit = arguments.count(arguments.integer("limit", 10))
    count, percent = (
        arguments.text("countfield", "count"),
        arguments.text("percentfield", "percent"),
    )
    show_count, show_percent = arguments.flag("showcount", True), arguments.flag("showperc", False)
    relation = relation.plain()
    counted = {name.text: field_value(relation, name) for name in arguments.some_fields("by")}
    by = {name.text: field_value(relation, name) for name in arguments.by()}
    if not arguments.flag("usenull", True):
        relation = relation.filtered(*map(present, counted.values()))
    keys = by | counted
    if count in keys and show_count:
        raise MistakeError(f"two columns are named '{count}'; choose another with countfield=")
    count = count if show_count else relation.job.fresh("value")
    groups = relation.grouped(keys, {count: Value("count(*)", INTEGER)})
    groups = replace(groups, shown=(*keys, *[count] * show_count))
    groups = groups.ordered([Key("count(*)", descending=arguments.command == "top")])
    if show_percent:
        groups = groups.nested()
        over = groups.over((groups.values[name] for name in by), ordered=False)
        total = f"sum({groups.values[count]}) {over}"
        share = Value(f"round(100e0 * {groups.values[count]} / {total}, 6)", DOUBLE)
        groups = groups.assign({percent: share}, windowed=True)
    if not by:
        return groups.limited(limit) if limit else groups
    groups = groups.first_of_each(list(by), limit) if limit else groups
    return groups.ordered(key for name in by for key in sort_keys(groups.values[name]))
