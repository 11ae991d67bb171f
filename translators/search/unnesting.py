"""One row for each element of an array."""

from dataclasses import replace

from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Key
from opsql.translators.search.values import INTEGER, NULL, Value


def unnested(relation: Relation, *arrays: Value) -> tuple[Relation, list[Value]]:
    """The rows of a plain relation, then each array's element, and last their place from 1."""
    fresh = relation.job.fresh
    elements = [Value(fresh("element"), array.type.element or NULL) for array in arrays]
    place = Value(fresh("place"), INTEGER)
    # UNNEST spreads the members of a row over several columns, but only one level deep.
    spread = ", ".join(
        f"transform({array.sql}, _each -> ROW(_each))" if element.type.members else array.sql
        for array, element in zip(arrays, elements, strict=True)
    )
    names = ", ".join(value.sql for value in (*elements, place))
    table = f"UNNEST({spread}) WITH ORDINALITY AS {fresh('array')} ({names})"
    # Among rows in no order, the place alone would put every first element before any second.
    order = (*relation.order, Key(place.sql)) if relation.order else ()
    source = f"{relation.source} CROSS JOIN {table}"
    return replace(relation, source=source, order=order, star=()), [*elements, place]
