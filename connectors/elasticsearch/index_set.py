"""The indices behind one table name, as last seen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import pyarrow as pa

from opsql.connectors.elasticsearch.client import Json
from opsql.connectors.elasticsearch.mapping import Mapped, Reading, marked_arrays, merged_fields
from opsql.connectors.settings import Settings
from opsql.schema import Field, TableSchema


@dataclass(frozen=True)
class IndexSet:
    name: str
    schema: TableSchema
    mapped: Mapping[str, Mapped]
    arrays: frozenset[str]
    shards: int
    most_hits: int
    most_terms: int
    most_doc_values: int
    uses_own_analyzers: bool
    seen_null: set[tuple[str, ...]] = field(default_factory=set, compare=False)
    """Fields that a grouping has found nulls among, so that the next one need not ask."""

    @cached_property
    def scalar_names(self) -> set[str | None]:
        """The indexed fields that are taken to hold one value in a document."""
        return {mapped.whole for name, mapped in self.mapped.items() if name not in self.arrays}


def describe(name: str, indices: Mapping[str, Json], sample: list[Json], of: Settings) -> IndexSet:
    """A mapping does not say which fields are arrays, so a sample of documents does."""
    mapped = merged_fields(indices)
    seen = marked_arrays(indices) | {name for source in sample for name in _arrays(source, "")}
    listed = of.get("array_fields", ())

    def is_array(name: str, its: Mapped) -> bool:
        parts = its.source.split(".")
        ends = range(1, len(parts) + (its.type != "json"))
        return its.reading not in (Reading.INDEX, Reading.ID) and (
            its.nested is not None
            or any(".".join(parts[:end]) in seen for end in ends)
            or any(fnmatchcase(n, pattern) for pattern in listed for n in (name, its.source))
        )

    arrays = frozenset(name for name, its in mapped.items() if is_array(name, its))
    fields = tuple(
        Field(
            name,
            pa.list_(its.arrow) if name in arrays else its.arrow,
            its.kind,
            tuple(name.split(".")) if "." in name and not its.hidden else (),
            its.hidden or its.reading is Reading.LOST,
        )
        for name, its in mapped.items()
    )
    searched = tuple(
        its.name
        for its in fields
        if its.holds_strings
        and not its.hidden
        and any(fnmatchcase(its.name, pattern) for pattern in of.get("search_fields", ["*"]))
    )
    return IndexSet(
        name,
        TableSchema(fields, of.time_field(name, fields), searched),
        mapped,
        arrays,
        shards=sum(int(_setting(index, "number_of_shards") or 1) for index in indices.values()),
        most_hits=most_hits(indices),
        most_terms=_limit(indices, "max_terms_count", 65_536),
        most_doc_values=_limit(indices, "max_docvalue_fields_search", 100),
        uses_own_analyzers=of.get("use_index_analyzers", False),
    )


def most_hits(indices: Mapping[str, Json]) -> int:
    return _limit(indices, "max_result_window", 10_000)


def _limit(indices: Mapping[str, Json], setting: str, default: int) -> int:
    return min(int(_setting(index, setting) or default) for index in indices.values())


def _setting(index: Json, name: str) -> Any:
    return index.get("settings", {}).get("index", {}).get(name)


def _arrays(node: Json, prefix: str) -> Iterator[str]:
    for key, member in node.items():
        if isinstance(member, list):
            yield prefix + key
        elif isinstance(member, dict):
            yield from _arrays(member, f"{prefix}{key}.")
