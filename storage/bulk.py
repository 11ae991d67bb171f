"""Stores a large load straight as segments, which spares writing every row twice.

While no ledger is open, the manifest's checkpoint is the table's whole state, and every writer
must change the manifest before it can append. So one swap commits the rows and their offsets.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from opsql.storage import upkeep
from opsql.storage.entries import Head, TableState
from opsql.storage.fields import merge_schemas
from opsql.storage.manifest import Manifest
from opsql.storage.rewrite import OvertakenError
from opsql.storage.table import Table
from opsql.storage.unsealed import merge_small


def append_sealed(
    table: Table,
    batches: Sequence[pa.RecordBatch],
    offsets: Mapping[str, bytes],
    expected: Mapping[str, bytes | None],
) -> range | None:
    """None if nothing was stored, since the table is being written or is not as expected."""
    manifest = table.manifest()
    if manifest is None or manifest.unclosed:
        return None
    before, now_ns = manifest.checkpoint, table.site.clock.now_ns()
    if any(before.offsets.get(key) != offset for key, offset in expected.items()):
        return None
    edges = list(accumulate(map(len, batches), initial=before.next_position))
    positions = range(edges[0], edges[-1])
    schema = reduce(merge_schemas, (batch.schema for batch in batches), before.schema)
    head = Head(before.serial + 1, edges[0], len(positions), 0, now_ns, offsets, None, schema)

    def advanced(latest: Manifest) -> TableState:
        if latest.unclosed or latest.checkpoint.serial != before.serial:
            raise OvertakenError(f"table '{table.name}' was written meanwhile")
        return before.after([head])

    table.site.require_space()
    with suppress(OvertakenError):
        with upkeep.rewriting(table, manifest.id, advanced) as rewrite:
            numbers = (np.arange(*ends) for ends in pairwise(edges))
            rewrite.add(0, (now_ns, now_ns), merge_small(zip(batches, numbers, strict=True)))
        return positions
    return None
