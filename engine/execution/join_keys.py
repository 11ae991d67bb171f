"""Reads the small side of a join first, and sends its keys to the other side."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from opsql.connectors.predicates import In
from opsql.engine.execution.sources import Source
from opsql.engine.planner.comparisons import holds_exactly
from opsql.engine.planner.key_flows import KeyFlow

_SMALL_ROWS = 10_000
_SMALL_BYTES = 64 * 2**20
_MOST_KEYS = 1000
# ClickHouse refuses a statement of more than 256 KiB by default.
_MOST_KEY_CHARACTERS = 50_000


def send_join_keys(flows: Sequence[KeyFlow], sources: Mapping[str, Source]) -> None:
    """No source gives its size beforehand, so each is read until it proves too large."""
    small: dict[str, list[pa.RecordBatch] | None] = {}
    for flow in flows:
        if small.get(flow.target) is not None:
            continue
        if flow.giver not in small:
            small[flow.giver] = sources[flow.giver].peek(_SMALL_ROWS, _SMALL_BYTES)
        if (batches := small[flow.giver]) is None:
            continue
        target = sources[flow.target]
        key_type = target.table.schema.by_name[flow.field].type
        keys = {key for batch in batches for key in batch[flow.column].unique().to_pylist()}
        # A pushed sum arrives as a decimal, though the plan reads it as an integer.
        keys = {key if isinstance(key, str) else int(key) for key in keys - {None}}
        values = tuple(sorted(key for key in keys if holds_exactly(key_type, key)))
        if 0 < len(values) <= _MOST_KEYS and len(repr(values)) <= _MOST_KEY_CHARACTERS:
            target.narrow(In(flow.field, values))
