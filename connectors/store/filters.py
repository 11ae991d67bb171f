"""Turns a predicate into the cheapest test that one segment's indexes allow."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.evaluate import leaf_selects, selects
from opsql.connectors.predicates import And, Exists, Leaf, Match, Not, Or, Predicate
from opsql.connectors.store.clues import Clues, clues_for
from opsql.connectors.store.masks import Cost, Outcome, Test, all_of, any_of, negation
from opsql.schema import TableSchema
from opsql.storage.events import SPARSE
from opsql.storage.segments.layout import Mask
from opsql.storage.segments.reader import Column, Rows, SegmentReader
from opsql.storage.segments.sparse import entries_of
from opsql.storage.segments.text_index import Hits, TextIndex, codes_among
from opsql.types import convert


def _mask(values: pa.BooleanArray) -> Mask:
    bits = np.frombuffer(values.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, bitorder="little").view(np.bool_)[values.offset :][: len(values)]


def _only_field(predicate: Predicate) -> str | None:
    """The one field that a predicate compares, unless it searches text."""
    match predicate:
        case And(operands) | Or(operands):
            fields = set(map(_only_field, operands))
            return fields.pop() if len(fields) == 1 else None
        case Not(operand):
            return _only_field(operand)
        case Match():
            return None
        case _:
            return predicate.field


def _of_hits(hits: Hits | None) -> Outcome:
    if hits is None:
        return False

    def passes(rows: Rows) -> Mask:
        if isinstance(rows, range):
            return hits.select(rows)
        return hits.select(range(rows[0], rows[-1] + 1)).take(rows - int(rows[0]))

    return Test(passes, Cost.INDEX, hits.count)


def _of_clues(index: TextIndex | None, clues: Clues | None) -> Outcome:
    if index is None or clues is None:
        return True
    return any_of(all_of(_of_hits(index.find(p)) for p in phrases) for phrases in clues)


class Filters:
    def __init__(self, reader: SegmentReader, schema: TableSchema) -> None:
        self._reader = reader
        self._fields = schema.by_name

    def conjunction(self, predicates: Sequence[Predicate]) -> Outcome:
        """Tests of one coded field become one, which its counts and rollup can then answer."""
        by_field: dict[str, list[Predicate]] = {}
        others = []
        for predicate in predicates:
            name = _only_field(predicate)
            if name is not None and self._is_coded(name):
                by_field.setdefault(name, []).append(predicate)
            else:
                others.append(predicate)

        def outcomes() -> Iterator[Outcome]:
            for name, tests in by_field.items():
                values = pa.record_batch({name: self.distinct(name)})
                whole = tests[0] if len(tests) == 1 else And(tuple(tests))
                yield self._of_codes(name, _mask(selects(whole, values)))
            yield from map(self._compile, others)

        return all_of(outcomes())

    def distinct(self, name: str) -> pa.Array:
        return convert(self._reader.distinct(name)[0], self._fields[name].type)

    def _is_coded(self, name: str) -> bool:
        column = self._reader.columns.get(name)
        return column is not None and column.is_coded

    def _compile(self, predicate: Predicate) -> Outcome:
        match predicate:
            case And(operands):
                return self.conjunction(operands)
            case Or(operands):
                return any_of(self.conjunction([operand]) for operand in operands)
            case Not(operand):
                return negation(self._compile(operand), self._reader.summary.rows)
            case Match():
                return any_of(self._matches(predicate))
            case _:
                return self._leaf(predicate.field, predicate)

    def _of_codes(self, name: str, wanted: Mask) -> Outcome:
        count = int(self._reader.distinct(name)[1][wanted].sum())
        if count in (0, self._reader.summary.rows):
            return count > 0

        def passes(rows: Rows) -> Mask:
            return codes_among(self._reader.codes(name, rows), wanted)

        return Test(passes, Cost.INDEX, count, (name, wanted))

    def _leaf(self, name: str, leaf: Leaf) -> Outcome:
        reader = self._reader
        column = reader.columns.get(name) or reader.columns.get(SPARSE)
        if column is None or not reader.holds(name):
            return False
        if isinstance(leaf, Exists) and not column.nulls and not pa.types.is_list(column.type):
            return True
        clues = clues_for(leaf) if self._is_indexed_as_read(name, column) else None
        return all_of([_of_clues(column.text, clues), self._reading(name, leaf, column)])

    def _is_indexed_as_read(self, name: str, column: Column) -> bool:
        """Not so once strings have become, say, part of the text of an array."""
        field = self._fields[name]
        is_flattened = pa.types.is_list(column.type) and not pa.types.is_list(field.type)
        is_packed = name not in self._reader.columns
        return column.text is not None and field.holds_strings and (is_packed or not is_flattened)

    def _reading(self, name: str, leaf: Leaf, column: Column) -> Test:
        def passes(rows: Rows) -> Mask:
            values = convert(self._reader.read([name], rows)[0], self._fields[name].type)
            return _mask(leaf_selects(leaf, values))

        return Test(passes, Cost.NARROW if pa.types.is_primitive(column.type) else Cost.WIDE)

    def _matches(self, match: Match) -> Iterator[Outcome]:
        reader = self._reader
        for name in match.fields:
            if (column := reader.columns.get(name)) is not None:
                yield self._match(name, column, match)
        if SPARSE in reader.columns:
            yield self._match_packed(match)

    def _match(self, name: str, column: Column, match: Match) -> Outcome:
        if (
            column.text is None
            or not match.phrase.terms
            or not self._is_indexed_as_read(name, column)
        ):
            if column.is_coded:
                return self._of_codes(name, _mask(leaf_selects(match, self.distinct(name))))
            return self._reading(name, match, column)
        hits = column.text.find(match.phrase)
        if hits is None:
            return False
        if column.is_coded:
            values = self._reader.distinct(name)[0]
            wanted = hits.select(range(len(values)))
            if not hits.exact:
                places = np.flatnonzero(wanted)
                wanted[places] = _mask(leaf_selects(match, values.take(places)))
            return self._of_codes(name, wanted)
        # The index reads an array as one text, in which a phrase could span two elements.
        if hits.exact and (len(match.phrase.terms) == 1 or not pa.types.is_list(column.type)):
            return _of_hits(hits)
        return all_of([_of_hits(hits), self._reading(name, match, column)])

    def _match_packed(self, match: Match) -> Outcome:
        """All rare fields at once, since there may be thousands."""
        reader, index = self._reader, self._reader.columns[SPARSE].text
        candidates = _of_clues(index, [[match.phrase]] if match.phrase.terms else None)
        if candidates is False:
            return False
        wanted = pa.array(match.fields, pa.string())

        def passes(rows: Rows) -> Mask:
            holders, names, texts = entries_of(reader.read([SPARSE], rows)[0])
            found = pc.and_(pc.is_in(names, wanted), leaf_selects(match, texts))
            mask = np.zeros(len(rows), np.bool_)
            mask[holders.filter(found).to_numpy()] = True
            return mask

        return all_of([candidates, Test(passes, Cost.WIDE)])
