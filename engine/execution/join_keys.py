"""Reads the small side of a join first, and sends its keys to the other side."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from opsql.connectors.predicates import In
from opsql.engine.execution.sources import Source
from opsql.engine.planner.comparisons import holds_exactly
from opsql.engine.planner.key_flows import KeyFlow

_SMALL_ROWS = 10_000
_SMALL_BYTES = 64 * 2**20


def send_join_keys(flows: Sequence[KeyFlow], sources: Mapping[str, Source]) -> None:
    """Sides that a count shows to be small go first, so that a large one is asked only once it
    has been narrowed. Then any side is read until it proves too large, which wastes nothing."""
    small: dict[str, list[pa.RecordBatch] | None] = {}
    waiting = list(flows)
    for counts_first in (True, False):
        for flow in list(waiting):
            giver = sources[flow.giver]
            if small.get(flow.target) is not None:
                continue
            if flow.giver not in small:
                if counts_first and not giver.has_few_rows(_SMALL_ROWS):
                    continue
                small[flow.giver] = giver.peek(_SMALL_ROWS, _SMALL_BYTES)
            if (batches := small[flow.giver]) is not None:
                _send(flow, batches, sources[flow.target])
            waiting.remove(flow)


def _send(flow: KeyFlow, batches: list[pa.RecordBatch], target: Source) -> None:
    key_type = target.table.schema.by_name[flow.field].type
    keys = {key for batch in batches for key in batch[flow.column].unique().to_pylist()}
    # A pushed sum arrives as a decimal, though the plan reads it as an integer.
    keys = {key if isinstance(key, str) else int(key) for key in keys - {None}}
    if values := tuple(sorted(key for key in keys if holds_exactly(key_type, key))):
        target.narrow(In(flow.field, values))
    else:
        target.discard()
