"""Finds the lines of a chart in an answer."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from opsql.interfaces.formats.cells import as_text, is_number


class Series(NamedTuple):
    name: str
    labels: dict[str, str]
    title: str
    times: pa.ChunkedArray
    """Ascending, and never null."""
    values: pa.ChunkedArray


def time_column(schema: pa.Schema) -> int | None:
    is_time = (pa.types.is_timestamp(of) or pa.types.is_date(of) for of in schema.types)
    return next((place for place, found in enumerate(is_time) if found), None)


def series_of(rows: pa.Table, keys: tuple[str, ...] = ()) -> list[Series]:
    """Each column of numbers over the first of times, split by the others and by the `keys`."""
    time, names = time_column(rows.schema), rows.column_names
    others = [place for place in range(len(names)) if place != time]
    measures = [p for p in others if is_number(rows.schema.types[p]) and names[p] not in keys]
    if time is None or not measures:
        return []
    labels = [place for place in others if place not in measures]
    texts = {str(p): as_text(rows[p].combine_chunks()).fill_null("NULL") for p in labels}
    numbers = {str(place): rows[place].cast(pa.float64(), safe=False) for place in measures}
    points = pa.table({"time": rows[time], "all": pa.repeat(0, len(rows)), **texts, **numbers})
    points = points.filter(pc.is_valid(points["time"])).sort_by("time")
    listed = [(name, "list") for name in ("time", *numbers)]
    groups = points.group_by(["all", *texts], use_threads=False).aggregate(listed)
    found = []
    for row in range(len(groups)):
        named = {names[place]: groups[str(place)][row].as_py() for place in labels}
        times = pa.chunked_array([groups["time_list"][row].values])
        for place in measures:
            title = [*named.values(), *[names[place]] * (len(measures) > 1 or not named)]
            values = pa.chunked_array([groups[f"{place}_list"][row].values])
            found.append(Series(names[place], named, " ".join(title), times, values))
    return sorted(found, key=lambda series: list(series.labels.values()))
