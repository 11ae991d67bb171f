"""One part of a logical table: restates a scan in its own fields, and finishes what it leaves."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.contract import Aggregate, Grouping, Scan, Support, Table, TimeBucket
from opsql.connectors.evaluate import answer
from opsql.connectors.predicates import (
    And,
    Compare,
    Exists,
    In,
    Leaf,
    Match,
    Not,
    Or,
    Predicate,
    fields_of,
)
from opsql.engine.planner.comparisons import compare, equal_to_any, fits_unit, joined
from opsql.errors import DataError
from opsql.schema import TIME, TIME_TYPE, Field, TableName, TableSchema
from opsql.types import batch_of, convert

_ALL_ROWS = And(())
_NO_ROWS = Or(())
_OPPOSITES: dict[Predicate, Predicate] = {_ALL_ROWS: _NO_ROWS, _NO_ROWS: _ALL_ROWS}


class PartRequest(NamedTuple):
    scan: Scan
    """In the part's own names."""
    places: Mapping[str, int]
    """Where in its answer each column of the logical table's is. The others are null."""
    rest: Scan | None
    """What is left to do with the rows, unless the part does it all."""


@dataclass(frozen=True)
class Part:
    name: TableName
    table: Table
    logical: TableSchema
    fields: Mapping[str, Field]
    since_ns: int | None
    until_ns: int | None

    def request(self, scan: Scan) -> PartRequest | None:
        """None if the part can hold no row that the scan wants."""
        bounds = [] if self.since_ns is None else [Compare(TIME, ">=", self.since_ns)]
        bounds += [] if self.until_ns is None else [Compare(TIME, "<", self.until_ns)]
        pushed, local = [], []
        for predicate in (*scan.filters, *bounds):
            own = self._restate(predicate)
            if own == _NO_ROWS:
                return None
            if own == _ALL_ROWS:
                continue
            rating = Support.NONE if own is None else self.table.supports(own)
            pushed += [own] if own and rating is not Support.NONE else []
            local += [] if rating is Support.EXACT else [predicate]
        filtered = Scan(filters=tuple(pushed))
        whole = None if local else self._whole(scan, filtered)
        if whole and (
            not (scan.grouping or scan.limit is not None) or self.table.accepts(whole.scan)
        ):
            return whole
        wanted = scan.grouping.fields if scan.grouping else scan.columns
        tested = sorted(fields_of(And(tuple(local))))
        return self._columns([*wanted, *tested], filtered, replace(scan, filters=tuple(local)))

    def _columns(self, names: Iterable[str], own: Scan, rest: Scan | None) -> PartRequest:
        present = {name: self.fields[name].name for name in names if name in self.fields}
        columns = tuple(dict.fromkeys(present.values()))
        places = {name: columns.index(column) for name, column in present.items()}
        return PartRequest(replace(own, columns=columns), places, rest)

    def _whole(self, scan: Scan, filtered: Scan) -> PartRequest | None:
        if scan.grouping:
            return self._grouped(scan.grouping, filtered)
        keys = [key for key in scan.order if key.field in self.fields]
        if not all(self._keeps_values(key.field) for key in keys):
            return None
        order = tuple(replace(key, field=self.fields[key.field].name) for key in keys)
        return self._columns(scan.columns, replace(filtered, order=order, limit=scan.limit), None)

    def _grouped(self, grouping: Grouping, filtered: Scan) -> PartRequest | None:
        if not all(self._keeps_values(name) for name in grouping.fields if name in self.fields):
            return None
        keys: dict[str, str | TimeBucket] = {}
        for index, key in enumerate(grouping.keys):
            if (own := self.fields.get(key if isinstance(key, str) else key.field)) is None:
                continue
            if isinstance(key, str):
                keys[f"key_{index}"] = own.name
            elif fits_unit(own, key):
                keys[f"key_{index}"] = replace(key, field=own.name)
            else:
                return None
        # The count of rows goes last. It tells a group of no rows from one without keys.
        aggregates = {
            f"aggregate_{index}": Aggregate(a.function, a.field and self.fields[a.field].name)
            for index, a in enumerate(grouping.aggregates)
            if a.field is None or a.field in self.fields
        } | ({} if keys else {"rows": Aggregate("count")})
        own_keys = tuple(dict.fromkeys(keys.values()))
        places = {name: own_keys.index(key) for name, key in keys.items()}
        places |= {name: place for place, name in enumerate(aggregates, len(own_keys))}
        own_grouping = Grouping(own_keys, tuple(aggregates.values()))
        return PartRequest(replace(filtered, grouping=own_grouping), places, None)

    def finish(
        self, scan: Scan, request: PartRequest, batches: Iterable[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        """The part's answer to the logical table's scan, from its answer to the request."""
        if request.rest:
            arriving = Scan(columns=tuple(request.places)).result_schema(self.logical)
            rows = (self._converted(batch, request, arriving) for batch in batches)
            yield from answer(request.rest, self.logical, rows)
            return
        schema = scan.result_schema(self.logical)
        aggregates = enumerate(scan.grouping.aggregates if scan.grouping else ())
        counts = {f"aggregate_{index}" for index, of in aggregates if of.function == "count"}
        for batch in batches:
            if scan.grouping and "rows" in request.places:
                batch = batch.filter(pc.greater(batch[request.places["rows"]], 0))
            zeros = dict.fromkeys(counts.difference(request.places), pa.repeat(0, len(batch)))
            yield self._converted(batch, request, schema, **zeros)

    def _converted(
        self, batch: pa.RecordBatch, request: PartRequest, schema: pa.Schema, **absent: pa.Array
    ) -> pa.RecordBatch:
        columns = {}
        for field in schema:
            try:
                if field.name in request.places:
                    columns[field.name] = convert(batch[request.places[field.name]], field.type)
            except pa.ArrowInvalid as error:
                raise DataError(
                    f"a value of {self.name} does not fit the others: {error}"
                ) from None
        return batch_of(schema, columns | absent, len(batch))

    def _keeps_values(self, name: str) -> bool:
        """Whether the logical table's type leaves the field's values, and their order, alone."""
        own, logical = self.fields[name].type, self.logical.by_name[name].type
        if pa.types.is_integer(own):
            return not pa.types.is_string(logical) and not pa.types.is_nested(logical)
        return bool(own == logical or (pa.types.is_timestamp(own) and logical == TIME_TYPE))

    def _restate(self, predicate: Predicate) -> Predicate | None:
        """The same test of the part's rows, if there is one."""
        match predicate:
            case Not(operand):
                inner = self._restate(operand)
                return None if inner is None else _OPPOSITES.get(inner, Not(inner))
            case And(operands) | Or(operands):
                kind = type(predicate)
                neutral, deciding = (_ALL_ROWS, _NO_ROWS) if kind is And else (_NO_ROWS, _ALL_ROWS)
                inners = [own for own in map(self._restate, operands) if own != neutral]
                if deciding in inners:
                    return deciding
                return None if None in inners else joined(kind, list(filter(None, inners)))
            case Match(names, phrase):
                present = [name for name in names if name in self.fields]
                if any(self.fields[n].type != self.logical.by_name[n].type for n in present):
                    return None
                own_names = tuple(self.fields[name].name for name in present)
                return Match(own_names, phrase) if present else _NO_ROWS
        own = self.fields.get(predicate.field)
        if own is None or (own is self.fields.get(TIME) and self._is_out_of_range(predicate)):
            return _NO_ROWS
        if own.type == self.logical.by_name[predicate.field].type:
            return replace(predicate, field=own.name)
        match predicate if self._keeps_values(predicate.field) else None:
            case Compare(_, operator, value):
                return compare(own, operator, value)
            case In(_, values):
                return equal_to_any(own, list(values))
            case Exists():
                return Exists(own.name)
        return None

    def _is_out_of_range(self, leaf: Leaf) -> bool:
        def is_before(time_ns: object) -> bool:
            return self.since_ns is not None and type(time_ns) is int and time_ns < self.since_ns

        def is_after(time_ns: object) -> bool:
            return self.until_ns is not None and type(time_ns) is int and time_ns >= self.until_ns

        match leaf:
            case In(_, values):
                return all(is_before(value) or is_after(value) for value in values)
            case Compare(_, ">" | ">=", value):
                return is_after(value)
            case Compare(_, operator, int(value)):
                return is_before(value - (operator == "<"))
        return False
