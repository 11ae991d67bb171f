"""`facets` gives the commonest values of every field, with their counts."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.combining import stack
from opsql.translators.search.expressions import field_value
from opsql.translators.search.grouping import present
from opsql.translators.search.nodes import MistakeError, Name
from opsql.translators.search.pivots import as_text
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Key
from opsql.translators.search.unnesting import unnested
from opsql.translators.search.values import INTEGER, STRING, TIMES, Value, literal, null_of
from opsql.translators.search.wildcards import fitting

_MOST_FIELDS = 100
_SAMPLED_ROWS = 10_000
_COUNT = Value("count(*)", INTEGER)


@command("facets")
def facets(relation: Relation, arguments: Arguments) -> Relation:
    count, relation = arguments.count(10, least=1), relation.plain()
    named = [Name(p.at, name, name) for p in arguments.fields() for name in fitting(relation, p)]
    fields = {name.text: field_value(relation, name) for name in named}
    if len(fields) > _MOST_FIELDS:
        raise MistakeError(f"facets takes at most {_MOST_FIELDS} fields")
    # One grouping for each field, because a source can then count the values itself.
    parts = [_counted(relation, *pair) for pair in (fields or _telling(relation, count)).items()]
    nothing = relation.filtered(literal(False))
    counts = stack(parts or [_counted(nothing, "", null_of(STRING))]).plain()
    keys = [Key(counts.values["field"].sql), Key(counts.values["count"].sql, descending=True)]
    counts = replace(counts, order=(*keys, Key(counts.values["value"].sql)))
    return counts.first_of_each(["field"], count)


def _telling(relation: Relation, count: int) -> dict[str, Value]:
    """The fields whose values repeat, going by the first rows."""
    sample = relation.limited(_SAMPLED_ROWS).nested()
    names = [name for name in sample.leaves() if sample.values[name].type not in TIMES]
    calls = (f"count({how}{sample.values[n].sql})" for n in names for how in ("", "DISTINCT "))
    _, *found = sample.fetch_row(_COUNT, *(Value(sql, INTEGER) for sql in calls))
    sizes = zip(names, found[::2], found[1::2], strict=True)
    filled = {name: rows for name, rows, distinct in sizes if 0 < distinct <= max(count, rows / 2)}
    chosen = sorted(filled, key=lambda name: -filled[name])[:_MOST_FIELDS]
    if len(filled) > _MOST_FIELDS:
        relation.job.warnings.append(f"facets shows the {_MOST_FIELDS} fields that most rows have")
    return {name: relation.values[name] for name in chosen}


def _counted(relation: Relation, name: str, value: Value) -> Relation:
    if value.type.element:
        relation, [value, _] = unnested(relation, value)
    groups = relation.filtered(present(value)).grouped({"value": value}, {"count": _COUNT})
    text = as_text(groups.values["value"], relation.context)
    values = {"field": literal(name), "value": text, "count": _COUNT}
    return replace(groups, values=values, shown=tuple(values), order=())
