"""One row for each element of an array."""

from dataclasses import replace

from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Key
from opsql.translators.search.values import INTEGER, NULL, Value


def unnested(relation: Relation, array: Value) -> tuple[Relation, Value, Value]:
    """The rows of a plain relation, each element and its place from 1."""
    job, of = relation.job, array.type.element or NULL
    element, place = Value(job.fresh("element"), of), Value(job.fresh("place"), INTEGER)
    # UNNEST spreads the members of a row over several columns, but only one level deep.
    elements = f"transform({array.sql}, _each -> ROW(_each))" if of.members else array.sql
    table = f"UNNEST({elements}) WITH ORDINALITY AS {job.fresh('array')} ({element}, {place})"
    order = (*relation.order, Key(place.sql)) if relation.order else ()
    source = f"{relation.source} CROSS JOIN {table}"
    return replace(relation, source=source, order=order, star=()), element, place
