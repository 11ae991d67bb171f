"""The compiled loop.

A state is a row of `moves`, with a cell for each class of bytes. A cell holds the next state's row
in its low half. Its high half is a place on `tape` if the step has something to remember.
There lie places of links: one for the match that ends before this byte (or 0), and then one for
each way that goes on. A link is the way that it came from, a count, and the slots that it marks.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

UNKNOWN = 0
GIVE_UP = -1
DEAD = 1
"""The row at which no way is left."""
END = 256
"""Stands for the end of the text where a byte is expected."""


@numba.njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
def scan(
    data: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    first_text: int,
    tables: tuple[NDArray[Any], NDArray[Any], NDArray[Any], int],
    trail: NDArray[np.int64],
    results: tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.bool_]],
) -> tuple[int, int, int]:
    """Gives the text, row and byte at which a move is unknown, or else the number of texts."""
    classes, moves, tape, first_row = tables
    bounds, present, given_up = results
    slots = np.empty(2 * len(bounds), np.int64)
    for text in range(first_text, len(offsets) - 1):
        start, end = offsets[text], offsets[text + 1]
        at, row, steps, matched = start, first_row, 0, -1
        while row != DEAD:
            # Unsigned places spare a check for negative ones on each byte.
            while at < end and moves[np.uint64(row + classes[data[np.uint64(at)]])] == row:
                at += 1
            byte = data[np.uint64(at)] if at < end else END
            move = moves[np.uint64(row + classes[byte])]
            if move == UNKNOWN:
                return text, row, byte
            if move == GIVE_UP:
                given_up[text], matched = True, -1
                break
            record = move >> 32
            if record:
                trail[steps, 0], trail[steps, 1] = at, record
                matched = steps if tape[record] else matched
                steps += 1
            row = move & 0xFFFFFFFF
            at += 1
        slots[:] = -1
        way = -1
        for step in range(matched, -1, -1):
            link = tape[trail[step, 1] + 1 + way]
            way = tape[link]
            for mark in range(link + 2, link + 2 + tape[link + 1]):
                if slots[tape[mark]] < 0:
                    slots[tape[mark]] = trail[step, 0]
        for group in range(len(bounds)):
            present[group, text] = slots[2 * group] >= 0
            bounds[group, 2 * text] = max(start, slots[2 * group])
            bounds[group, 2 * text + 1] = max(start, slots[2 * group + 1])
    return len(offsets) - 1, 0, 0
