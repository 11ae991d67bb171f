"""The inner loops that build a full-text index, compiled by numba."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from opsql.storage.segments import text_layout
from opsql.storage.segments.text_layout import BLANK, MAX_TERM_BYTES

Array = NDArray[Any]

_SHORTEST_ID_BYTES = 6
_SPARE_BYTES = 64


def _kernel[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, numba.njit(nogil=True, cache=True)(function))


_mix = _kernel(text_layout.mix)

_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


@_kernel
def respell(data: Array, offsets: Array, points: Array, spellings: Array) -> tuple[Array, Array]:
    """Replace each character beyond ASCII, all of which are in `points`, by its spelling."""
    output = np.empty(2 * (offsets[-1] - offsets[0]), np.uint8)
    ends = np.zeros(len(offsets), np.int32)
    written = 0
    for row in range(len(offsets) - 1):
        at = offsets[row]
        while at < offsets[row + 1]:
            lead = data[at]
            size = 1 if lead < 0x80 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
            if size == 1:
                output[written] = lead
                written += 1
            else:
                point = lead & (0xFF >> (size + 1))
                for byte in data[at + 1 : at + size]:
                    point = point << 6 | byte & 0x3F
                for byte in spellings[np.searchsorted(points, point)]:
                    if byte:
                        output[written] = byte
                        written += 1
            at += size
        ends[row + 1] = written
    return output[:written], ends


@_kernel
def _fold(data: Array, folded: Array) -> None:
    """Lower-case ASCII and turn separators to zero. Unlike a table, arithmetic is vectorised."""
    for at in range(len(data)):
        byte = data[at]
        lower = np.uint8(byte | 32)
        is_kept = (np.uint8(byte - ord("0")) < 10) | (byte > 127)
        folded[at] = lower if np.uint8(lower - ord("a")) < 26 else byte if is_kept else 0


@_kernel
def _token_bits(words: Array, at: np.uint64) -> np.uint64:
    """A bit for each of 64 folded bytes that is not zero. Each such byte has bit 5 or bit 7."""
    bits = np.uint64(0)
    for place in range(0, 64, 8):
        word = words[at + np.uint64(place)]
        flags = (word >> np.uint64(5) | word >> np.uint64(7)) & np.uint64(0x0101010101010101)
        bits |= flags * np.uint64(0x0102040810204080) >> np.uint64(56) << np.uint64(place)
    return bits


@_kernel
def _find_edges(words: Array, offsets: Array, edges: Array, row_ends: Array) -> None:
    """Note where tokens start and stop. Unsigned indices spare numba its test for negative ones."""
    one = np.uint64(1)
    count = np.uint64(0)
    for row in range(len(offsets) - 1):
        inside = np.uint64(0)
        for at in range(offsets[row], offsets[row + 1] + 1, 64):
            bits, left = _token_bits(words, np.uint64(at)), offsets[row + 1] - at
            bits &= (one << np.uint64(left)) - one if left < 64 else bits
            changes, inside = bits ^ (bits << one | inside), bits >> np.uint64(63)
            while changes:
                edges[count] = np.uint64(at) + trailing_zeros(changes)
                changes &= changes - one
                count += one
        row_ends[row] = count >> one


@_kernel
def _look_up_short(
    words: Array, edges: Array, tokens: Array, slots: Array, terms: Array, rest: Array
) -> int:
    """Settle the known terms of under 8 bytes, and list the other tokens in `rest`.

    With no branch to mispredict, the processor waits for many cache misses at once.
    """
    count = np.uint64(0)
    last_slot = np.uint64(len(slots) - 1)
    for index in range(len(tokens)):
        start = np.uint64(edges[np.uint64(2 * index)])
        size = np.uint64(edges[np.uint64(2 * index + 1)]) - start
        first = words[start] & _FIRST_BYTES[min(size, np.uint64(8))]
        tokens[index] = slots[_mix(np.uint64(0), first) >> np.uint64(40) & last_slot]
        rest[index] = first
    for index in range(len(tokens)):
        term, first = tokens[index], rest[index]
        is_known = (term != BLANK) & (terms[np.uint64(max(term, 0)), 0] == first)
        rest[count] = index
        count += np.uint64((not is_known) | (first >> np.uint64(56) != 0))
    return int(np.int64(count))


@_kernel
def _look_up(
    folded: Array,
    words: Array,
    edges: Array,
    indices: Array,
    tokens: Array,
    hashes: Array,
    slots: Array,
    terms: Array,
    term_count: int,
    keep_ids: bool,
    byte_pairs: Array,
) -> tuple[int, int]:
    hashed = 0
    last_slot = np.uint64(len(slots) - 1)
    for index in indices:
        start = np.uint64(edges[index + index])
        stop = np.uint64(edges[index + index + np.uint64(1)])
        size = int(np.int64(stop - start))
        first = words[start] & _FIRST_BYTES[np.uint64(min(size, 8))]
        second = third = np.uint64(0)
        state = _mix(np.uint64(0), first)
        digits = ~first >> np.uint64(1) & first
        for done in range(8, size, 8):
            word = words[start + np.uint64(done)] & _FIRST_BYTES[np.uint64(min(size - done, 8))]
            second = word if done == 8 else second
            third = word if done == 16 else third
            state = _mix(state, word)
            digits |= ~word >> np.uint64(1) & word
        term = BLANK
        if size <= MAX_TERM_BYTES:
            slot = state >> np.uint64(40) & last_slot
            term = slots[slot]
            while term != BLANK:
                known = terms[np.uint64(term)]
                if known[0] == first and known[1] == second and known[2] == third:
                    break
                slot = slot + np.uint64(1) & last_slot
                term = slots[slot]
            if term == BLANK and term_count < len(terms):
                # Of folded ASCII, only digits have bit 5 set and bit 6 clear.
                has_digit = digits & np.uint64(0x2020202020202020) != 0
                is_ascii = (first | second | third) & np.uint64(0x8080808080808080) == 0
                if keep_ids or not (size >= _SHORTEST_ID_BYTES and has_digit and is_ascii):
                    term = slots[slot] = term_count
                    terms[term, 0], terms[term, 1], terms[term, 2] = first, second, third
                    term_count += 1
        tokens[index] = term
        if term == BLANK:
            hashes[hashed] = state >> np.uint64(32)
            hashed += 1
            pair = np.uint16(0)
            for at in range(start, stop):
                pair = np.uint16(pair << 8 | folded[at])
                byte_pairs[pair] = True
    return term_count, hashed


def tokenize_chunk(
    data: Array,
    offsets: Array,
    slots: Array,
    terms: Array,
    term_count: int,
    keep_ids: bool,
    byte_pairs: Array,
    found: tuple[Array, Array, Array],
) -> tuple[int, int]:
    """Gives the new number of terms, and that of the hashes.

    `found` receives each token's term or BLANK, where each value's tokens end, and the blanks'
    hashes. `slots` is the hash table over `terms`; both grow in place.
    """
    tokens, row_ends, hashes = found
    folded = np.empty(len(data) + _SPARE_BYTES + 8, np.uint8)
    # The eight bytes from each offset, as one overlapping array.
    words = np.ndarray(len(data) + _SPARE_BYTES, "<u8", folded.data, strides=(1,))
    edges = np.empty(len(data) + len(offsets), np.uint32)
    _fold(data, folded)
    _find_edges(words, offsets, edges, row_ends)
    tokens = tokens[: row_ends[-1]]
    rest = np.empty(len(tokens), np.uint64)
    rest = rest[: _look_up_short(words, edges, tokens, slots, terms, rest)]
    return _look_up(
        folded, words, edges, rest, tokens, hashes, slots, terms, term_count, keep_ids, byte_pairs
    )


@_kernel
def count_holders(
    tokens: Array, row_ends: Array, term_count: int, hashes: Array, block_size: int
) -> tuple[Array, Array]:
    """How many values hold each term, and each hash with the block of its value below it."""
    counts = np.zeros(term_count, np.uint32)
    last_row = np.full(term_count, -1, np.int32)
    entries = np.empty(len(hashes), np.uint64)
    hashed = 0
    start = np.uint32(0)
    for row in range(len(row_ends)):
        block = np.uint64(row // block_size)
        for term in tokens[start : row_ends[row]]:
            if term == BLANK:
                entries[hashed] = np.uint64(hashes[hashed]) << np.uint64(8) | block
                hashed += 1
            else:
                counts[np.uint32(term)] += last_row[np.uint32(term)] != row
                last_row[np.uint32(term)] = row
        start = row_ends[row]
    return counts, entries


@_kernel
def find_shapes(tokens: Array, row_ends: Array, spelling: Array, codes: Array, room: int) -> Array:
    """The distinct shapes end to end, each after its length; empty if they need more room.

    `spelling[term + 1]` is what a shape holds for a term. `codes` receives each value's shape.
    """
    slots = np.full(2**17, -1, np.int32)
    starts = np.empty(2**16, np.int32)
    shapes = np.empty(room, np.int32)
    count = used = 0
    start = np.uint32(0)
    for row in range(len(row_ends)):
        if used + row_ends[row] - start + 2 > room or count == len(starts):
            return shapes[:0]
        end = np.uint64(used + 1)
        previous = BLANK
        state = np.uint64(0)
        for term in tokens[start : row_ends[row]]:
            item = spelling[np.uint32(term + 1)]
            shapes[end] = item
            kept = np.uint64((item & previous) != BLANK)
            end += kept
            state += np.uint64(item + 1) * (end - np.uint64(used)) * np.uint64(item + 7919)
            previous = item
        shapes[end] = BLANK
        size = int(np.int64(end)) + (previous != BLANK) - used
        shapes[used] = size
        slot = _mix(state, np.uint64(size)) >> np.uint64(47)
        code = slots[slot]
        while code >= 0:
            known, differs = shapes[starts[code] :], 0
            for at in range(size):
                differs |= known[at] ^ shapes[used + at]
            if not differs:
                break
            slot = slot + np.uint64(1) & np.uint64(len(slots) - 1)
            code = slots[slot]
        if code < 0:
            code = slots[slot] = count
            starts[count] = used
            count += 1
            used += size
        codes[row] = code
        start = row_ends[row]
    return shapes[:used]


@_kernel
def list_holders(tokens: Array, row_ends: Array, cursors: Array, total: int) -> Array:
    """Postings as gaps between values. `cursors[term + 1]` is where a term's start, or -1."""
    gaps = np.empty(total, np.uint32)
    last_row = np.full(len(cursors), -1, np.int32)
    start = np.uint32(0)
    for row in range(len(row_ends)):
        for token in tokens[start : row_ends[row]]:
            term = np.uint32(token + 1)
            if cursors[term] >= 0 and last_row[term] != row:
                gaps[cursors[term]] = row - last_row[term]
                cursors[term] += 1
                last_row[term] = row
        start = row_ends[row]
    return gaps


@_kernel
def split_shapes(shapes: Array) -> tuple[Array, Array]:
    """Take the lengths out of what `find_shapes` gave: the items, and where each shape ends."""
    is_item = np.ones(len(shapes), np.bool_)
    ends = np.empty(len(shapes), np.uint32)
    at = count = 0
    while at < len(shapes):
        is_item[at] = False
        at += shapes[at]
        count += 1
        ends[count - 1] = at - count
    return shapes[is_item], ends[:count]
