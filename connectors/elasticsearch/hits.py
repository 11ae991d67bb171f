"""Asks a search for some columns, and turns its hits into a batch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import accumulate, chain
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from opsql.connectors.elasticsearch.client import Json
from opsql.connectors.elasticsearch.filters import DATE_FORMAT
from opsql.connectors.elasticsearch.index_set import IndexSet
from opsql.connectors.elasticsearch.mapping import DATES, Mapped, Reading
from opsql.connectors.settings import Settings
from opsql.errors import DataError, NotSupportedError
from opsql.types import batch_of

_NOTHING: Json = {}
_ONE_NULL = [None]


def many_values(catalog: str, name: str) -> DataError:
    return DataError(
        f"catalog {catalog}: some documents hold several values in '{name}';"
        " list it in this catalog's array_fields, to read it as an array"
    )


class Columns:
    def __init__(self, names: Sequence[str], indices: IndexSet, settings: Settings) -> None:
        self._indices = indices
        self._settings = settings
        self._schema = pa.schema((name, indices.schema.by_name[name].type) for name in names)
        self._readings: dict[str, Reading] = {}
        room = indices.most_doc_values
        # A rounded number differs from its `_source`, so those come first to the doc values.
        for name in sorted(names, key=lambda name: "_float" not in indices.mapped[name].type):
            mapped = indices.mapped[name]
            reading = mapped.reading
            if reading is Reading.LOST:
                raise NotSupportedError(
                    f"catalog {settings.catalog}: '{name}' cannot be read:"
                    " its index keeps it neither in _source nor in doc values"
                )
            # Doc values are sorted and hold no repeats, which would rearrange an array.
            if reading is Reading.DOC_VALUES and (name in indices.arrays or room <= 0):
                reading = Reading.PARSED
            room -= reading is Reading.DOC_VALUES
            self._readings[name] = reading
        self._source_names = {indices.mapped[name].source for name in self._read(Reading.SOURCE)}

    def _read(self, reading: Reading) -> list[str]:
        return [name for name, its in self._readings.items() if its is reading]

    def request(self) -> Json:
        def asked(reading: Reading) -> list[Json]:
            fields = {
                m.source: m for m in map(self._indices.mapped.__getitem__, self._read(reading))
            }
            return [
                {"field": name} | ({"format": DATE_FORMAT} if mapped.type in DATES else {})
                for name, mapped in fields.items()
            ]

        lists = {"docvalue_fields": asked(Reading.DOC_VALUES), "fields": asked(Reading.PARSED)}
        request: Json = {key: asked for key, asked in lists.items() if asked}
        request["_source"] = sorted(self._source_names) or False
        if not (self._source_names or lists["fields"] or self._read(Reading.ID)):
            request["stored_fields"] = "_none_"
        return request

    def reply_parts(self) -> list[str]:
        """A hit with nothing left in it would be dropped, so its sort values always stay."""
        wanted = {"_index": self._read(Reading.INDEX), "_id": self._read(Reading.ID)}
        wanted["_index"] += [n for n in self._readings if self._indices.mapped[n].constants]
        keys = ["sort", "fields", "_source", *(key for key, names in wanted.items() if names)]
        return [f"hits.hits.{key}" for key in keys]

    def batch(self, hits: list[Json]) -> pa.RecordBatch:
        fields = [hit.get("fields", _NOTHING) for hit in hits]
        sources = [hit.get("_source", _NOTHING) for hit in hits] if self._source_names else []
        if any("." in name for name in self._source_names):
            sources = [_flattened(source, self._source_names) for source in sources]
        columns = {}
        for name, reading in self._readings.items():
            mapped = self._indices.mapped[name]
            try:
                if reading in (Reading.DOC_VALUES, Reading.PARSED):
                    lists = [held.get(mapped.source) for held in fields]
                    columns[name] = self._from_lists(name, lists, mapped)
                elif reading is Reading.ID:
                    columns[name] = pa.array([hit["_id"] for hit in hits], pa.string())
                else:
                    columns[name] = self._from_source(name, mapped, hits, sources)
            except (ValueError, TypeError, OverflowError) as error:
                reason = f"a value of '{name}' is not a {mapped.type}: {error}"
                raise DataError(f"catalog {self._settings.catalog}: {reason}") from None
        return batch_of(self._schema, columns, len(hits))

    def _from_source(
        self, name: str, mapped: Mapped, hits: list[Json], sources: list[Json]
    ) -> pa.Array:
        is_constant = mapped.reading is Reading.INDEX
        values = [None] * len(hits) if is_constant else [s.get(mapped.source) for s in sources]
        if constants := dict(mapped.constants):
            values = [constants.get(h["_index"], v) for h, v in zip(hits, values, strict=True)]
        if mapped.type == "json":
            values = [None if value is None else orjson.dumps(value).decode() for value in values]
        is_plain = set(map(type, values)) <= {str, type(None)}
        if is_plain and mapped.type in ("string", "json") and name not in self._indices.arrays:
            return pa.array(values, pa.string())
        convert = _converter(mapped)
        return self._from_lists(name, [list(map(convert, _elements(v))) for v in values], mapped)

    def _from_lists(self, name: str, lists: list[Any], mapped: Mapped) -> pa.Array:
        """An empty array is null, as it is to every query."""
        if name in self._indices.arrays:
            offsets = pa.array(accumulate((len(v or ()) for v in lists), initial=0), pa.int32())
            elements = typed(list(chain.from_iterable(filter(None, lists))), mapped)
            absent = pa.array([not values for values in lists], pa.bool_())
            return pa.ListArray.from_arrays(offsets, elements, mask=absent)
        values = list(chain.from_iterable([values or _ONE_NULL for values in lists]))
        if len(values) > len(lists):
            raise many_values(self._settings.catalog, name)
        return typed(values, mapped)


def typed(values: list[Any], mapped: Mapped) -> pa.Array:
    if mapped.type == "unsigned_long":
        values = [value if value is None else Decimal(value) for value in values]
    if mapped.type not in DATES:
        return pa.array(values, mapped.arrow)
    try:
        return pa.array(values, pa.string()).cast(mapped.arrow)
    except pa.ArrowInvalid:
        if mapped.type != "date":
            raise
        # Arrow reads only years of four digits.
        times = np.array([value and value[:-1] for value in values], "datetime64[ms]")
        return pa.array(times, from_pandas=True).cast(mapped.arrow)


def _converter(mapped: Mapped) -> Callable[[Any], Any]:
    if mapped.type == "boolean":
        return lambda value: value in (True, "true")
    if pa.types.is_integer(mapped.arrow):
        return lambda value: int(Decimal(value))
    if pa.types.is_floating(mapped.arrow):
        return float
    return lambda value: value if isinstance(value, str) else orjson.dumps(value).decode()


def _elements(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [element for member in value for element in _elements(member)]
    return [] if value is None else [value]


def _flattened(source: Json, names: set[str]) -> Json:
    """`{"a.b": 1}` and `{"a": {"b": 1}}` are two spellings of one field."""
    found: dict[str, list[Any]] = defaultdict(list)

    def visit(node: Any, prefix: str) -> None:
        if isinstance(node, dict):
            for key, member in node.items():
                if prefix + key in names:
                    found[prefix + key].append(member)
                visit(member, f"{prefix}{key}.")
        elif isinstance(node, list):
            for member in node:
                visit(member, prefix)

    visit(source, "")
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}
