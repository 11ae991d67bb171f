"""`trendline` adds moving averages."""

from opsql.errors import unknown_name
from opsql.translators.search.arguments import Arguments, integer_of, name_of
from opsql.translators.search.commands.sort import read_sort_key
from opsql.translators.search.conversions import as_number, convert
from opsql.translators.search.expressions import field_value
from opsql.translators.search.grouping import present
from opsql.translators.search.nodes import Call, MistakeError, Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import DOUBLE, Value

_WANTED = "sma(points, field) or wma(points, field)"


@command("trendline")
def trendline(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.plain()
    if arguments.keyword("sort"):
        relation = relation.ordered(read_sort_key(relation, arguments))
    lines: dict[str, tuple[str, int, Name]] = {}
    while not lines or arguments:
        call = arguments.take(Call, _WANTED)
        if call.name not in ("sma", "wma"):
            raise MistakeError(unknown_name("average", call.name, ("sma", "wma")), call.at)
        if len(call.arguments) != 2:
            raise MistakeError(f"write {_WANTED}", call.at)
        field, alias = name_of(call.arguments[1]), arguments.alias()
        name = alias.text if alias else f"{field.text}_trendline"
        lines[name] = call.name, integer_of(call.arguments[0], 1), field
    numbers = (_number(relation, field) for _, _, field in lines.values())
    relation = relation.filtered(*map(present, numbers)).numbered()
    averages = {name: _average(relation, *line) for name, line in lines.items()}
    return relation.assign(averages, windowed=True)


def _number(relation: Relation, field: Name) -> Value:
    try:
        return as_number(field_value(relation, field), relation.context)
    except MistakeError as mistake:
        raise mistake.located(field.at) from None


def _average(relation: Relation, kind: str, points: int, field: Name) -> Value:
    number = convert(_number(relation, field), DOUBLE, relation.context)
    row = relation.order[0].sql
    over = relation.over(frame=f"ROWS BETWEEN {points - 1} PRECEDING AND CURRENT ROW")
    average = f"avg({number.sql}) {over}"
    if kind == "wma":
        # A point weighs its row number, less that of the last row before the window.
        total = f"sum({row} * {number}) {over} - ({row} - {points}) * sum({number.sql}) {over}"
        average = f"({total}) / {points * (points + 1) // 2}"
    return Value(f"IF({row} >= {points}, {average})", DOUBLE)
