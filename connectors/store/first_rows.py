"""The first rows by an order. Only their keys are read until the winners are known."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from opsql.connectors.contract import SortKey
from opsql.connectors.ranking import Ranking
from opsql.connectors.store.selection import Search, Selection, as_array, pieces
from opsql.storage.segments.layout import ROW_GROUP_ROWS
from opsql.storage.segments.reader import Rows

_FIRST_WINDOW = 16 * ROW_GROUP_ROWS
_GROWTH = 4


def winners(
    searches: Sequence[Search], order: Sequence[SortKey], limit: int
) -> Iterator[tuple[Search, Rows]]:
    """Each segment that has any of the first rows, with those rows."""
    numbered = [replace(key, field=str(number)) for number, key in enumerate(order)]
    ranking, sign = Ranking(numbered, limit), -1 if order[0].descending else 1
    hopes = [search.first_value(order[0]) for search in searches]
    for number in sorted(range(len(searches)), key=lambda n: sign * (hopes[n] or 0)):
        hope, bar = hopes[number], _bar(ranking)
        if hope is None or bar is None or sign * hope <= sign * bar:
            searches[number].run(partial(_offer, ranking, order, limit, number))
    if ranking.best is not None:
        numbers, rows = np.divmod(np.sort(ranking.best["place"].to_numpy()), 2**32)
        for number in dict.fromkeys(numbers.tolist()):
            yield searches[number], rows[numbers == number]


def _bar(ranking: Ranking) -> int | None:
    if ranking.bar is None:
        return None
    bar: int = ranking.bar.value if pa.types.is_timestamp(ranking.bar.type) else ranking.bar.as_py()
    return bar


def _offer(
    ranking: Ranking, order: Sequence[SortKey], limit: int, number: int, selection: Selection
) -> None:
    first = order[0]
    if selection.test is False:
        return
    if selection.is_time(first.field):
        rows = _nearest_in_time(selection, first.descending, limit, _bar(ranking))
    else:
        rows = selection.rows(selection.span)
    keys = pa.schema({key.field: selection.schema.by_name[key.field].type for key in order})
    # Kept apart until the end, since a rebuilt index would have this run again.
    own = ranking.for_part()
    # A short piece first sets a bar that spares sorting most of the rest.
    head = max(limit, ROW_GROUP_ROWS)
    for piece in (*pieces(rows[:head]), *pieces(rows[head:])):
        batch = selection.read(keys, piece)
        columns = {str(place): batch[key.field] for place, key in enumerate(order)}
        own.offer(pa.record_batch({**columns, "place": as_array(piece) + (number << 32)}))
    if own.best is not None:
        ranking.offer(own.best)


def _nearest_in_time(selection: Selection, newest: bool, limit: int, bar: int | None) -> Rows:
    """The rows at one end of the time range that are needed for `limit`, with all that tie."""
    reader, span = selection.reader, selection.span

    def as_far_as(time_ns: int) -> range:
        if newest:
            return range(max(span.start, reader.first_row_from(time_ns)), span.stop)
        return range(span.start, min(span.stop, reader.first_row_from(time_ns + 1)))

    found, count = [as_array(range(0))], 0
    for piece in _from_end(selection, span if bar is None else as_far_as(bar), newest):
        found.append(as_array(selection.confirmed(piece)))
        count += len(found[-1])
        if count >= limit:
            break
    rows = np.concatenate(found[::-1] if newest else found)
    if count < limit:
        return rows
    last = int(rows[-limit] if newest else rows[limit - 1])
    needed = as_far_as(int(reader.times_ns(range(last, last + 1))[0]))
    if newest:
        ties = as_array(selection.rows(range(needed.start, last)))
        return np.concatenate([ties, rows[-limit:]])
    return np.concatenate([rows[:limit], as_array(selection.rows(range(last + 1, needed.stop)))])


def _from_end(selection: Selection, span: range, newest: bool) -> Iterator[Rows]:
    """Candidates in pieces that grow, so that little is read where matches are many."""
    size = _FIRST_WINDOW
    while span:
        window, span = (span[-size:], span[:-size]) if newest else (span[:size], span[size:])
        candidates = selection.candidates(window)
        groups = size // _FIRST_WINDOW if selection.reads_text else size
        yield from list(pieces(candidates, groups=groups))[:: -1 if newest else 1]
        size *= _GROWTH
