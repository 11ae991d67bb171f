"""`xyseries` gives a row for each value of one field, and a column for each of another."""

import re
from dataclasses import replace

from opsql.translators.search.arguments import Arguments, text_of
from opsql.translators.search.expressions import field_value
from opsql.translators.search.grouping import present
from opsql.translators.search.nodes import Call, MistakeError
from opsql.translators.search.pivots import MAX_COLUMNS, as_text, cell, check_width
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import Value, quote


@command("xyseries")
def xyseries(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.plain()
    x = arguments.field()
    y = as_text(field_value(relation, arguments.field()), relation.context)
    listed = arguments.peek()
    if given := isinstance(listed, Call) and listed.name == "in":
        series = [text_of(node) for node in arguments.take(Call, "values").arguments]
    else:
        series = _series_in(relation, y)
    data = {name.text: field_value(relation, name) for name in arguments.some_fields()}
    check_width(len(series) * len(data))
    separator = arguments.text("sep", ": ")
    usual = f"$AGG${separator}$VAL$" if given or len(data) > 1 else "$VAL$"
    pattern = arguments.text("format", usual)
    columns = {
        _column_name(pattern, name, one): cell(value, f"{y} = {quote(one)}")
        for name, value in data.items()
        for one in series
    }
    if len(columns.keys() - {x.text}) < len(set(series)) * len(data):
        raise MistakeError("two columns would have the same name; set format= to tell them apart")
    grouped = relation.grouped({x.text: field_value(relation, x)}, columns)
    return replace(grouped, open_ended=not given)


def _series_in(relation: Relation, y: Value) -> list[str]:
    found = relation.filtered(present(y)).grouped({"series": y}, {}).limited(MAX_COLUMNS + 1)
    return list(found.fetch().column(0).to_pylist())


def _column_name(pattern: str, field: str, series: str) -> str:
    parts = {"$AGG$": field, "$VAL$": series}
    return re.sub(r"\$(AGG|VAL)\$", lambda found: parts[found[0]], pattern) or "(empty)"
