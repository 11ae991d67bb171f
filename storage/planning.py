"""Which parts are due to be sealed, merged or expired. Pure decisions."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from opsql.storage.manifest import Part, State
from opsql.storage.settings import Retention, Settings

# Sealing has a fixed cost of about a second, which a few rows do not repay.
WORTHWHILE_ROWS = 20_000
_WORTHWHILE_BYTES = 8 * 2**20
_WORTHWHILE_ENTRIES = 512
_WORTHWHILE_LEDGERS = 32
_MERGE_WIDTH = 8
# Segments expire whole, so one holds only a fraction of what retention allows.
_SEGMENTS_IN_RETENTION = 8


class Effort(Enum):
    DUE = auto()
    SEAL_ALL = auto()
    MERGE_ALL = auto()


def next_rewrite(
    chain: Sequence[Part], effort: Effort, settings: Settings, retention: Retention
) -> Sequence[Part]:
    """Neighbours in one partition that should become one segment; none if all is well."""
    ledgers = [part for part in chain if part.state is State.CLOSED]
    if ledgers and (effort is not Effort.DUE or _worth_sealing(ledgers, settings)):
        start = chain.index(ledgers[0])
        *_, run = _runs(chain[start:], settings, retention)
        return run
    for start in range(len(chain)):
        runs = _runs(chain[start:], settings, retention)
        if worthwhile := [run for run in runs if _worth_merging(run, effort, settings)]:
            return worthwhile[-1]
    return ()


def expired(parts: Sequence[Part], retention: Retention, now_ns: int) -> list[Part]:
    """Of finished parts given oldest first. One goes when the newer ones fill the limit."""
    gone, newer_bytes = [], 0
    for part in reversed(parts):
        too_much = retention.max_bytes is not None and newer_bytes >= max(retention.max_bytes, 1)
        if too_much or is_too_old(part.last_arrival_ns, retention, now_ns):
            gone.append(part)
        newer_bytes += part.stored_bytes
    return gone


def is_too_old(arrival_ns: int, retention: Retention, now_ns: int) -> bool:
    limit = retention.max_age_seconds
    return limit is not None and now_ns - arrival_ns > limit * 1e9


def _worth_sealing(ledgers: Sequence[Part], settings: Settings) -> bool:
    return (
        len(ledgers) >= _WORTHWHILE_LEDGERS
        or sum(p.rows for p in ledgers) >= min(WORTHWHILE_ROWS, settings.segment_rows // 2)
        or sum(p.decoded_bytes for p in ledgers) >= _WORTHWHILE_BYTES
        or sum(p.last_entry + 1 for p in ledgers) >= _WORTHWHILE_ENTRIES
    )


def fills_segment(rows: int, decoded_bytes: int, settings: Settings) -> bool:
    """By more than half, so that no two such would be merged."""
    return rows * 2 > settings.segment_rows or decoded_bytes * 2 > settings.segment_bytes


def _worth_merging(run: Sequence[Part], effort: Effort, settings: Settings) -> bool:
    if effort is Effort.MERGE_ALL:
        return len(run) > 1
    rows, size = sum(part.rows for part in run), sum(part.decoded_bytes for part in run)
    fills_one = fills_segment(rows, size, settings)
    # Each merge at least triples a row's segment, so that it is rewritten only a few times.
    balanced = max(part.rows for part in run) * 3 <= rows
    return run[0].state is State.SEALED and balanced and (len(run) >= _MERGE_WIDTH or fills_one)


def _runs(
    parts: Sequence[Part], settings: Settings, retention: Retention
) -> Iterator[Sequence[Part]]:
    """The first part, and each longer run of its kind that fits one segment."""
    first, rows, decoded, stored = parts[0], 0, 0, 0
    span_ns = (retention.max_age_seconds or float("inf")) * 1e9 / _SEGMENTS_IN_RETENTION
    stored_limit = (retention.max_bytes or float("inf")) / _SEGMENTS_IN_RETENTION
    for length, part in enumerate(parts, 1):
        rows, decoded = rows + part.rows, decoded + part.decoded_bytes
        stored += part.stored_bytes
        if length > 1 and (
            part.state is not first.state
            or rows > settings.segment_rows
            or decoded > settings.segment_bytes
            or stored > stored_limit
            or part.last_arrival_ns - first.first_arrival_ns > span_ns
        ):
            return
        yield parts[:length]
