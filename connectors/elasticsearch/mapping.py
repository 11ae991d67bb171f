"""What the mappings of several indices say about each field, merged into what holds for all."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import Any

import orjson
import pyarrow as pa

from opsql.connectors.elasticsearch.client import Json
from opsql.schema import TIME_TYPE, Kind

INTEGERS = {"byte": pa.int8(), "short": pa.int16(), "integer": pa.int32(), "long": pa.int64()}
NUMBERS = INTEGERS | {
    "half_float": pa.float32(),
    "float": pa.float32(),
    "double": pa.float64(),
    "scaled_float": pa.float64(),
}
DATES = {"date": pa.timestamp("ms", "UTC"), "date_nanos": TIME_TYPE}
TYPED = NUMBERS | DATES | {"unsigned_long": pa.decimal128(20, 0), "boolean": pa.bool_()}
TYPED |= {"ip": pa.string()}
_TEXTS = ("text", "match_only_text", "search_as_you_type", "annotated_text")
_KEYWORDS = ("keyword", "wildcard")

# Indices made by Elasticsearch 7.14 or later list their overlong keywords in `_ignored`.
# OpenSearch's do not, and it sets this bit in its version numbers.
_LISTS_IGNORED = range(7_140_000, 0x08000000)
_LOGS_LONGEST = 8191


class Reading(IntEnum):
    """Where a value comes from. All but strings are read as the index holds them, not as they
    were sent, so that filters, metrics and rows agree."""

    DOC_VALUES = 1
    PARSED = 2
    """The `fields` option, which puts `_source` through the mapping."""
    SOURCE = 3
    INDEX = 4
    """The same for a whole index."""
    ID = 5
    LOST = 6
    """Neither in `_source` nor in doc values."""


@dataclass(frozen=True)
class Mapped:
    """One field. Each name is that of an indexed field, itself or a subfield, fit for a purpose."""

    type: str
    """A key of `TYPED`, or `string`, or `json` for whatever has no better form."""
    kind: Kind
    reading: Reading
    source: str
    """Its place in `_source`."""
    whole: str | None = None
    """Can be searched for whole values, up to `longest`."""
    ordered: str | None = None
    """Can be sorted and grouped, up to `longest`."""
    longest: int | None = None
    lists_ignored: bool = False
    present: str | None = None
    """Exists just where there is a value."""
    analyzed: str | None = None
    words: str | None = None
    """Is cut by the standard analyzer."""
    has_positions: bool = False
    nested: str | None = None
    narrowest: str | None = None
    """Set if the indices give it several types of integer, or both types of date."""
    hidden: bool = False
    constants: tuple[tuple[str, str], ...] = ()
    """For `Reading.INDEX`: the value in each index."""

    @property
    def arrow(self) -> pa.DataType:
        return TYPED.get(self.type, pa.string())

    def unindexed(self) -> Mapped:
        return replace(self, whole=None, ordered=None, present=None, analyzed=None, words=None)


def merged_fields(indices: Mapping[str, Json]) -> dict[str, Mapped]:
    """`indices` is the answer to `GET /<names>`."""
    alike: dict[bytes, list[str]] = defaultdict(list)
    for index, definition in indices.items():
        alike[orjson.dumps((definition.get("mappings", {}), _Index.traits(definition)))].append(
            index
        )
    found: dict[str, list[Mapped]] = defaultdict(list)
    undeclared: list[dict[str, Mapped]] = []
    for key, names in alike.items():
        own = _Index(indices[names[0]], names).fields()
        for name, mapped in own.items():
            found[name].append(mapped)
        if b'"dynamic":"false"' in key or b'"dynamic":"runtime"' in key:
            undeclared.append(own)
    merged = {name: _merge(found[name]) for name in sorted(found)}
    for name, mapped in merged.items():
        # Such an index may hold a value in `_source` that no query finds.
        if mapped.reading is Reading.SOURCE and any(name not in own for own in undeclared):
            merged[name] = mapped.unindexed()
    itself = tuple((index, index) for index in indices)
    return merged | {
        "_index": Mapped("string", Kind.KEYWORD, Reading.INDEX, "", hidden=True, constants=itself),
        "_id": Mapped("string", Kind.KEYWORD, Reading.ID, "", hidden=True),
    }


def _merge(variants: Sequence[Mapped]) -> Mapped:
    first = variants[0]
    if len(variants) == 1:
        return first
    types = {mapped.type for mapped in variants}
    readings = {mapped.reading for mapped in variants}
    kinds = {mapped.kind for mapped in variants}
    disputed: dict[str, Any] = {
        trait.name: trait.default
        for trait in fields(Mapped)
        if trait.default is not MISSING
        and len({getattr(mapped, trait.name) for mapped in variants}) > 1
    }
    merged = replace(
        replace(first, **disputed),
        kind=kinds.pop() if len(kinds) == 1 else Kind.UNDECLARED,
        reading=max(readings),
        longest=min((m.longest for m in variants if m.longest is not None), default=None),
        constants=tuple(pair for mapped in variants for pair in mapped.constants),
    )
    if "nested" in disputed or (Reading.INDEX in readings and len(readings) > 1):
        merged = merged.unindexed()
        if merged.reading is Reading.INDEX:
            merged = replace(merged, reading=Reading.SOURCE)
    if len(types) == 1:
        return merged
    for family in (INTEGERS, DATES):
        if types <= family.keys():
            return replace(merged, type=[*family][-1], narrowest=min(types, key=[*family].index))
    if types <= NUMBERS.keys():
        reading = max(merged.reading, Reading.PARSED)
        return replace(merged.unindexed(), type="double", reading=reading)
    reading = Reading.LOST if Reading.LOST in readings else Reading.SOURCE
    return Mapped("string", Kind.DRIFTED, reading, first.source, constants=merged.constants)


class _Index:
    def __init__(self, definition: Json, names: list[str]) -> None:
        self._mappings = definition.get("mappings", {})
        self._names = names
        self._is_standard, self._lists_ignored, self._longest = self.traits(definition)
        self._leaves = dict(_leaves(self._mappings, "", None))
        self._copied_into = {
            target
            for leaf, _ in self._leaves.values()
            for targets in [leaf.get("copy_to", [])]
            for target in ([targets] if isinstance(targets, str) else targets)
        }

    @staticmethod
    def traits(definition: Json) -> tuple[bool, bool, int | None]:
        settings = definition.get("settings", {}).get("index", {})
        analyzers = settings.get("analysis", {}).get("analyzer", {})
        longest = settings.get("mapping", {}).get("ignore_above")
        longest = longest or (_LOGS_LONGEST if settings.get("mode") == "logsdb" else None)
        return (
            not analyzers.keys() & {"default", "default_search", "standard"},
            int(settings.get("version", {}).get("created", 0)) in _LISTS_IGNORED,
            longest and int(longest),
        )

    def fields(self) -> dict[str, Mapped]:
        found = {}
        for name, (leaf, nested) in self._leaves.items():
            if leaf["type"] == "alias":
                name_of_target = leaf["path"]
                found[name] = self._field(name_of_target, *self._leaves[name_of_target])
                continue
            found[name] = mapped = self._field(name, leaf, nested)
            for key, subfield in leaf.get("fields", {}).items():
                if mapped.type == "string" and subfield["type"] in (*_KEYWORDS, *_TEXTS):
                    kind = Kind.KEYWORD if subfield["type"] in _KEYWORDS else Kind.TEXT
                    found[f"{name}.{key}"] = replace(mapped, kind=kind, hidden=True)
        for name, mapped in self._computed():
            found = {n: m for n, m in found.items() if m.source != name} | {name: mapped}
        return found

    def _computed(self) -> Iterator[tuple[str, Mapped]]:
        """Runtime fields, which hide any other of their name. OpenSearch calls them derived."""
        computed = self._mappings.get("runtime", {}) | self._mappings.get("derived", {})
        for name, definition in computed.items():
            if (of := definition["type"]) in TYPED:
                kind = Kind.IP if of == "ip" else Kind.UNDECLARED
                yield name, Mapped(of, kind, Reading.PARSED, name)
            elif of in ("keyword", "text"):
                kind = Kind.KEYWORD if of == "keyword" else Kind.TEXT
                yield name, Mapped("string", kind, Reading.PARSED, name)

    def _field(self, name: str, leaf: Json, nested: str | None) -> Mapped:
        of = leaf["type"]
        in_source = Reading.SOURCE if self._is_in_source(name) else Reading.LOST
        if of == "constant_keyword":
            constants = tuple((index, leaf["value"]) for index in self._names if "value" in leaf)
            return Mapped("string", Kind.KEYWORD, Reading.INDEX, name, constants=constants)
        if of in (*_KEYWORDS, *_TEXTS):
            return self._string(name, leaf, nested, in_source)
        if of not in TYPED:
            return Mapped("json", Kind.UNDECLARED, in_source, name, nested=nested)
        kind = Kind.IP if of == "ip" else Kind.UNDECLARED
        if nested:
            # A hit has no doc values for these, and `_source` spells a date in any way.
            plain = of if of in NUMBERS or of == "boolean" else "string"
            return Mapped(plain, kind, in_source, name, nested=nested)
        indexed = name if leaf.get("index", True) else None
        ordered = name if leaf.get("doc_values", True) else None
        parsed = Reading.PARSED if in_source is Reading.SOURCE else in_source
        reading = Reading.DOC_VALUES if ordered else parsed
        return Mapped(of, kind, reading, name, indexed, ordered, present=indexed)

    def _string(self, name: str, leaf: Json, nested: str | None, reading: Reading) -> Mapped:
        forms = {name: leaf} | {f"{name}.{key}": sub for key, sub in leaf.get("fields", {}).items()}
        indexed = {form: of for form, of in forms.items() if of.get("index", True)}
        texts = {form: of for form, of in indexed.items() if of["type"] in _TEXTS[:2]}
        keyword = next(
            (
                form
                for form, of in forms.items()
                if of["type"] == "keyword" and not of.get("normalizer")
            ),
            None,
        )
        exact = forms[keyword] if keyword else {}
        longest = exact.get("ignore_above", self._longest)
        longest = None if longest == 2**31 - 1 else longest
        has_values = bool(keyword) and exact.get("doc_values", True) and not nested
        if keyword == name and has_values and longest is None:
            reading = Reading.DOC_VALUES
        analyzed = next(iter(texts), None)
        words = next((form for form, of in texts.items() if self._is_cut_by_standard(of)), None)
        unbounded = [
            form
            for form, of in indexed.items()
            if of["type"] == "keyword" and "ignore_above" not in of and self._longest is None
        ]
        is_dynamic = leaf["type"] == "text" and f"{name}.keyword" in forms
        kind = Kind.KEYWORD if leaf["type"] in _KEYWORDS else Kind.TEXT
        mapped = Mapped(
            "string",
            Kind.UNDECLARED if is_dynamic else kind,
            reading,
            name,
            whole=keyword if keyword in indexed else None,
            ordered=keyword if has_values else None,
            longest=longest,
            lists_ignored=self._lists_ignored,
            # Without norms, a text exists only where it has a token.
            present=next(iter(unbounded + [f for f, of in texts.items() if _has_norms(of)]), None),
            analyzed=analyzed,
            words=words,
            has_positions=all(
                of.get("index_options") not in ("docs", "freqs") for of in texts.values()
            ),
            nested=nested,
        )
        has_more_than_source = name in self._copied_into or any(
            of.get("null_value") is not None or "script" in of for of in forms.values()
        )
        is_apart = has_more_than_source and reading is not Reading.DOC_VALUES
        return mapped.unindexed() if is_apart else mapped

    def _is_cut_by_standard(self, text: Json) -> bool:
        roles = ("analyzer", "search_analyzer", "search_quote_analyzer")
        return self._is_standard and all(text.get(r, "standard") == "standard" for r in roles)

    def _is_in_source(self, name: str) -> bool:
        def is_among(patterns: list[str]) -> bool:
            return any(fnmatchcase(name, p) or fnmatchcase(name, f"{p}.*") for p in patterns)

        source = self._mappings.get("_source", {})
        return not source or (
            source.get("enabled", True)
            and is_among(source.get("includes") or ["*"])
            and not is_among(source.get("excludes", []))
        )


def _has_norms(text: Json) -> bool:
    return bool(text["type"] == "text" and text.get("norms", True))


def _leaves(
    node: Json, prefix: str, nested: str | None
) -> Iterator[tuple[str, tuple[Json, str | None]]]:
    for key, member in node.get("properties", {}).items():
        name, of = prefix + key, member.get("type", "object")
        if of in ("object", "nested", "passthrough") and member.get("enabled", True):
            yield from _leaves(member, f"{name}.", name if of == "nested" else nested)
        else:
            yield name, (member | {"type": of}, nested)


def marked_arrays(indices: Mapping[str, Json]) -> set[str]:
    """The fields that a mapping's `_meta` marks as arrays for Trino."""

    def marked(node: Any, prefix: str) -> Iterator[str]:
        for key, member in node.items() if isinstance(node, dict) else ():
            if key == "isArray" and member is True:
                yield prefix[:-1]
            yield from marked(member, f"{prefix}{key}.")

    metas = (index.get("mappings", {}).get("_meta", {}) for index in indices.values())
    return {name for meta in metas for name in marked(meta.get("trino"), "")}
