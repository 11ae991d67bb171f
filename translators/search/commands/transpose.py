"""`transpose` turns the first rows into columns, and each field into a row."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.pivots import as_text, cell, check_width
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.unnesting import unnested
from opsql.translators.search.values import STRING, Value, array_of, quote


@command("transpose")
def transpose(relation: Relation, arguments: Arguments) -> Relation:
    count, heading = arguments.count(5, least=1), arguments.text("column_name", "column")
    check_width(count)
    rows = relation.limited(count).numbered()
    texts = [as_text(rows.values[name], rows.context).sql for name in rows.shown]
    arrays = (f"ARRAY[{', '.join(items)}]" for items in (map(quote, rows.shown), texts))
    cells, [name, text, place] = unnested(rows, *(Value(sql, array_of(STRING)) for sql in arrays))
    row = rows.order[0].sql
    columns = {f"row {n}": cell(text, f"{row} = {n}") for n in range(1, count + 1)}
    grouped = cells.grouped({relation.job.fresh("value"): place, heading: name}, columns)
    return replace(grouped, shown=grouped.shown[1:])
