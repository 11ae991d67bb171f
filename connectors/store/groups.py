"""One segment's share of a grouping: from rollups if it can, else from codes, else from rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pyarrow as pa

from opsql.connectors import aggregation
from opsql.connectors.contract import Aggregate, Grouping, Scan, TimeBucket
from opsql.connectors.predicates import fields_of
from opsql.connectors.store.masks import Test
from opsql.connectors.store.selection import Selection, pieces
from opsql.schema import TIME_TYPE
from opsql.storage.segments.layout import Integers
from opsql.storage.segments.reader import Rows, SegmentReader
from opsql.storage.segments.timeline import MINUTE_NS, run_starts

PARTIAL = "partial"
"""Begins the cache key of a partial result."""

_STEP_ROWS = 2**14
_LEAST_STEPS = 4
_MOST_CELLS = 2**21


@dataclass(frozen=True)
class _Axis:
    """A key whose values are numbered."""

    labels: pa.Array
    codes: Callable[[Rows], Integers]
    starts: Integers | None = None
    """Of time buckets: the row at which each starts, and then where the last ends."""


def most_groups(reader: SegmentReader, grouping: Grouping) -> int:
    """A bound on the size of a segment's partial result."""
    summary, sizes = reader.summary, []
    for key in grouping.keys:
        name = key if isinstance(key, str) else key.field
        column = reader.columns.get(name)
        if not reader.holds(name):
            continue
        if column and column.is_time and isinstance(key, TimeBucket):
            sizes.append((summary.last_time_ns - summary.first_time_ns) // key.width_ns + 2)
        else:
            sizes.append(
                len(reader.distinct(name)[0]) if column and column.is_coded else summary.rows
            )
    return min(prod(sizes), summary.rows)


def ready_results(selection: Selection, scan: Scan) -> list[tuple[range, pa.Table | None]]:
    """The selection in pieces, each with its partial result if that takes little work."""

    def ready(span: range) -> pa.Table | None:
        # A short end is done sooner than another thread would take it up.
        if span != selection.span and len(span) < _STEP_ROWS and not selection.reads_text:
            return partial_result(selection, scan, span)
        return selection.reader.cache.peek(_cache_key(selection.within(span), scan))

    assert scan.grouping is not None
    spans = [] if selection.test is False else _steps(selection, scan.grouping)
    return [(span, ready(span)) for span in spans]


def partial_result(selection: Selection, scan: Scan, span: range | None = None) -> pa.Table:
    """Kept for the next query that asks the same of the same rows, as a dashboard does."""
    piece = selection if span is None else selection.within(span)
    return piece.reader.cache.get(_cache_key(piece, scan), lambda: _group(piece, scan))


def _steps(selection: Selection, grouping: Grouping) -> list[range]:
    """A range that slides keeps its middle for a while, so only its ends are measured again."""
    span, rows = selection.span, selection.reader.summary.rows
    stop = span.stop if span.stop == rows else span.stop - span.stop % _STEP_ROWS
    middle = range(span.start + -span.start % _STEP_ROWS, stop)
    is_counted = all(_counts_rows(selection.reader, wanted) for wanted in grouping.aggregates)
    fields = _coded_fields(selection, grouping)
    is_rolled_up = is_counted and fields is not None and len(fields) <= 1
    if is_rolled_up or len(middle) < _LEAST_STEPS * _STEP_ROWS:
        return [span]
    spans = range(span.start, middle.start), middle, range(middle.stop, span.stop)
    return list(filter(None, spans))


def _coded_fields(selection: Selection, grouping: Grouping) -> set[str] | None:
    """The fields of the keys and the filter, unless the filter needs more than one field's code."""
    names = {key for key in grouping.keys if isinstance(key, str)}
    if not isinstance(test := selection.test, Test):
        return names
    return names | {test.coded[0]} if test.coded else None


def _cache_key(selection: Selection, scan: Scan) -> Hashable:
    assert scan.grouping is not None
    # A field's type may widen, which changes both what a filter means and what comes back.
    names = set(scan.grouping.fields).union(*map(fields_of, selection.conjuncts))
    types = frozenset((name, selection.schema.by_name[name].type) for name in names)
    return PARTIAL, types, selection.conjuncts, selection.span, scan.grouping


def _group(selection: Selection, scan: Scan) -> pa.Table:
    assert scan.grouping is not None
    grouping, result = scan.grouping, scan.result_schema(selection.schema)
    axes = [_axis(selection, key) for key in grouping.keys]
    numbered = [axis for axis in axes if axis is not None]
    if (
        len(numbered) == len(axes)
        and all(_counts_rows(selection.reader, wanted) for wanted in grouping.aggregates)
        and prod(len(axis.labels) for axis in numbered) <= _MOST_CELLS
    ):
        counts = _count_cells(selection, grouping, numbered)
        if not numbered:
            return pa.table([counts] * len(grouping.aggregates), schema=result)
        cells = np.nonzero(counts)
        keys = [axis.labels.take(codes) for axis, codes in zip(numbered, cells, strict=True)]
        return pa.table(keys + [pa.array(counts[cells])] * len(grouping.aggregates), schema=result)
    return aggregation.merge(scan, selection.schema, _aggregate_rows(selection, grouping, axes))


def _counts_rows(reader: SegmentReader, wanted: Aggregate) -> bool:
    if wanted.field is None:
        return True
    column = reader.columns.get(wanted.field)
    return wanted.function == "count" and column is not None and not column.nulls


def _axis(selection: Selection, key: str | TimeBucket) -> _Axis | None:
    reader = selection.reader
    if isinstance(key, TimeBucket):
        return _time_axis(selection, key) if selection.is_time(key.field) else None
    if key in reader.columns and reader.columns[key].is_coded:
        return _Axis(selection.filters.distinct(key), lambda rows: reader.codes(key, rows))
    return None


def _time_axis(selection: Selection, bucket: TimeBucket) -> _Axis:
    span, timeline = selection.span, selection.reader.timeline
    by_minutes = bucket.width_ns % MINUTE_NS == bucket.origin_ns % MINUTE_NS == 0
    if by_minutes:
        first, last = timeline.starts.searchsorted([span.start, span.stop - 1], "right") - 1
        times = timeline.minutes[first : last + 1] * MINUTE_NS
    else:
        times = selection.reader.times_ns(span)
    floors = aggregation.round_down(times, bucket.width_ns, bucket.origin_ns)
    runs = run_starts(floors)
    starts = timeline.starts[runs + first] if by_minutes else runs + span.start
    starts[0], starts[-1] = span.start, span.stop

    def codes(rows: Rows) -> Integers:
        return np.repeat(np.arange(len(starts) - 1), _sizes(starts, rows))

    return _Axis(pa.array(floors[runs[:-1]], TIME_TYPE), codes, starts)


def _sizes(starts: Integers, rows: Rows) -> Integers:
    """How many of the rows each bucket has."""
    if isinstance(rows, range):
        return np.diff(starts.clip(rows.start, rows.stop))
    return np.diff(rows.searchsorted(starts))


def _count_cells(selection: Selection, grouping: Grouping, axes: list[_Axis]) -> Integers:
    if not axes:
        return np.array([selection.count()])
    rolled_up = _from_rollup(selection, grouping, axes)
    return _count_rows(axes, selection.rows(selection.span)) if rolled_up is None else rolled_up


def _count_rows(axes: Sequence[_Axis], rows: Rows) -> Integers:
    if len(axes) == 1 and axes[0].starts is not None:
        return _sizes(axes[0].starts, rows)
    shape = [len(axis.labels) for axis in axes]
    cells = axes[0].codes(rows).astype(np.intp, copy=False)
    for axis in axes[1:]:
        cells *= len(axis.labels)
        cells += axis.codes(rows)
    return np.bincount(cells, minlength=prod(shape)).reshape(shape)


def _from_rollup(selection: Selection, grouping: Grouping, axes: list[_Axis]) -> Integers | None:
    """Possible when the keys and the filter look at nothing but the time and one coded field."""
    reader, span, test = selection.reader, selection.span, selection.test
    coded = test.coded if isinstance(test, Test) else None
    fields = [key for key in grouping.keys if isinstance(key, str)]
    names = _coded_fields(selection, grouping)
    buckets = [axis.starts for axis in axes if axis.starts is not None]
    if names is None or len(names) != 1 or len(fields) > 1 or len(buckets) > 1:
        return None
    name = names.pop()
    counts = reader.rolled_up(name, buckets[0] if buckets else np.array([span.start, span.stop]))
    if counts is None:
        return None
    if coded:
        counts = counts * coded[1]
    if not fields or not buckets:
        totals: Integers = counts.sum(axis=1 if buckets else 0)
        return totals
    return counts.T if grouping.keys[0] == name else counts


def _aggregate_rows(
    selection: Selection, grouping: Grouping, axes: list[_Axis | None]
) -> list[pa.Table]:
    unnumbered = tuple(k for k, axis in zip(grouping.keys, axes, strict=True) if axis is None)
    names = Grouping(unnumbered, grouping.aggregates).fields
    wanted = pa.schema((name, selection.schema.by_name[name].type) for name in names)
    rows = selection.rows(selection.span)
    is_narrow = all(pa.types.is_primitive(field.type) for field in wanted)
    partials = []
    for piece in [rows] if is_narrow and len(rows) else pieces(rows):
        batch = selection.read(wanted, piece)
        keys = [
            pa.DictionaryArray.from_arrays(axis.codes(piece), axis.labels, safe=False)
            if axis
            else aggregation.key_values(key, batch)
            for key, axis in zip(grouping.keys, axes, strict=True)
        ]
        partials.append(aggregation.aggregate(keys, grouping.aggregates, batch))
    return partials
