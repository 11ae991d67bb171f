"""Puts a block's events through a script, and keeps each result with its place in the file."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opsql.connectors.files.blocks import Block, Piece

DEFAULT_TARGET = "default"

Routed = tuple[str, pa.RecordBatch, NDArray[np.int64]]
"""A target, events for it, and the input row behind each, as `Pipeline.process` gives them."""
Route = Callable[[pa.RecordBatch], Sequence[Routed]]
Sent = list[tuple[str, pa.RecordBatch]]


def unchanged(events: pa.RecordBatch) -> list[Routed]:
    return [(DEFAULT_TARGET, events, np.arange(events.num_rows))]


def route_block(block: Block, route: Route) -> Iterator[tuple[Piece, Sent]]:
    for piece in block.parse():
        routed = route(piece.events) if piece.events.num_rows else []
        # Events with too many different fields for one batch cannot share one commit either.
        cuts, seen = set(), set()
        for target, _, origins in routed:
            if target in seen and len(origins) and origins[0]:
                cuts.add(int(origins[0]))
            seen.add(target)
        if not cuts:
            yield piece, [(target, events) for target, events, _ in routed]
            continue
        edges = [0, *sorted(cuts), piece.events.num_rows]
        for part, ends in zip(block.divide(piece, edges), pairwise(edges), strict=True):
            shares = ((t, events[slice(*np.searchsorted(at, ends))]) for t, events, at in routed)
            yield part, [(target, events) for target, events in shares if events.num_rows]
