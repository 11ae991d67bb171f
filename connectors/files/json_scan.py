"""Compiled loops that check JSON Lines and note where each value lies.

Every place that a value can have is a node of one tree: node 0 is the event, and the others are
an object's member or an array's elements. `scan` lists the values in a tape, `group` sorts the
tape by node and kind, and `copy_text` makes Arrow's buffers from one group.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Table = NDArray[np.int32]

# Kinds of value. DIGITS is a number that neither int64 nor a double holds; EXTREME is one so near
# a double's limits that Python must decide.
NULL, TEXT, INTEGER, FLOAT, BOOLEAN, DIGITS, EXTREME, OBJECT, ARRAY = range(9)
_KIND_BITS = 4
KINDS = 2**_KIND_BITS
# Columns of the tape. `group` turns SLOT (node and kind) into PLACE: the value's place among its
# parent's objects or elements. EXTRA is 1 for text with escapes, and an array's first element.
SLOT = PLACE = 0
START, END, EXTRA = 1, 2, 3
# Columns of the nodes. A node for elements has no key.
# FIRST_GUESS and NEXT_GUESS are the members that last came first in it, and after it.
NODE_COLUMNS = 7
PARENT, KEY_START, KEY_END, ELEMENTS, REPEATED, FIRST_GUESS, NEXT_GUESS = range(NODE_COLUMNS)
NO_KEY = -1
MAX_NODES = 2**15
MAX_NESTING = 128
MESSAGE = np.frombuffer(b"message", np.uint8)

_NOT_JSON, _TOO_BIG = -1, -2
_QUOTE, _BACKSLASH, _NEWLINE, _COMMA, _COLON, _MINUS, _PLUS, _DOT, _ZERO = b'"\\\n,:-+.0'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _E, _U = b"{}[]eu"
_WORDS = (b"null", b"true", b"false", b"NaN", b"Infinity", b"-Infinity")
_WORD_KINDS = np.array([NULL, BOOLEAN, BOOLEAN, FLOAT, FLOAT, FLOAT])
_WORD_LENGTHS = np.array([len(word) for word in _WORDS])
_WORD_BYTES = np.array(_WORDS).view(np.uint8).reshape(len(_WORDS), -1)
_LARGEST_INTEGER = np.frombuffer(str(2**63 - 1).encode(), np.uint8)
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_LANES = 16
SPARE_KEY_BYTES = len(MESSAGE) + _LANES


def _compiled[Function: Callable[..., Any]](function: Function) -> Function:
    # Nothing here allocates, and counting references to the arrays would double the time.
    return cast(
        "Function", numba.njit(nogil=True, cache=True, forceinline=True, _nrt=False)(function)
    )


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _lanes(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    address = _address(context, builder, array_type, array, index)
    vector = ir.VectorType(ir.IntType(8), _LANES)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _first_set(builder: Any, flags: Any) -> Any:
    mask = builder.bitcast(flags, ir.IntType(_LANES))
    return builder.zext(builder.cttz(mask, ir.IntType(1)(0)), ir.IntType(64))


@intrinsic  # type: ignore[untyped-decorator]
def _plain_run(_: Any, data: Any, at: Any) -> Any:
    """How many of the next 16 bytes come before a quote, a backslash or a newline."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _lanes(context, builder, signature.args[0], *arguments)
        quote, backslash, newline = (
            builder.icmp_unsigned("==", lanes, ir.Constant(lanes.type, [byte] * _LANES))
            for byte in (_QUOTE, _BACKSLASH, _NEWLINE)
        )
        return _first_set(builder, builder.or_(builder.or_(quote, backslash), newline))

    return numba.int64(data, numba.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _same_run(_: Any, one: Any, at: Any, other: Any, other_at: Any) -> Any:
    """How many of the next 16 bytes of each are the same, before the first that differs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left = _lanes(context, builder, signature.args[0], *arguments[:2])
        right = _lanes(context, builder, signature.args[2], *arguments[2:])
        return _first_set(builder, builder.icmp_unsigned("!=", left, right))

    return numba.int64(one, numba.int64, other, numba.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _copy(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        into = _address(context, builder, signature.args[0], *arguments[:2])
        out_of = _address(context, builder, signature.args[2], *arguments[2:4])
        numba.core.cgutils.raw_memcpy(builder, into, out_of, arguments[4], 1)

    return numba.void(target, numba.int64, source, numba.int64, numba.int64), generate


@_compiled
def _skip_blanks(data: Bytes, at: int) -> int:
    while data[at] <= 32 and (data[at] == 32 or data[at] == 9 or data[at] == 13):
        at += 1
    return at


@_compiled
def _next_special(data: Bytes, at: int) -> int:
    while at + _LANES <= len(data):
        run = _plain_run(data, at)
        at += run
        if run < _LANES:
            return at
    while data[at] != _QUOTE and data[at] != _BACKSLASH and data[at] != _NEWLINE:
        at += 1
    return at


@_compiled
def _code_unit(data: Bytes, at: int) -> int:
    """The number in a `\\uXXXX` escape, or -1 if there is none here."""
    if data[at] != _BACKSLASH or data[at + 1] != _U:
        return -1
    unit = 0
    for index in range(at + 2, at + 6):
        if _HEX[data[index]] < 0:
            return -1
        unit = unit * 16 + _HEX[data[index]]
    return unit


@_compiled
def _string_end(data: Bytes, at: int) -> tuple[int, int]:
    """Where the closing quote is, or -1, and whether an escape came before it."""
    escaped = 0
    while True:
        at = _next_special(data, at)
        if data[at] == _QUOTE:
            return at, escaped
        if data[at] == _NEWLINE or not (_UNESCAPED[data[at + 1]] or _code_unit(data, at) >= 0):
            return -1, 0
        escaped = 1
        at += 2


@_compiled
def _skip_digits(data: Bytes, at: int) -> int:
    while _ZERO <= data[at] <= _ZERO + 9:
        at += 1
    return at


@_compiled
def _integer_kind(data: Bytes, start: int, end: int, negative: bool) -> int:
    if end - start != len(_LARGEST_INTEGER):
        return INTEGER if end - start < len(_LARGEST_INTEGER) else DIGITS
    for index in range(end - start):
        limit = _LARGEST_INTEGER[index] + (negative and start + index == end - 1)
        if data[start + index] != limit:
            return INTEGER if data[start + index] < limit else DIGITS
    return INTEGER


@_compiled
def _number_end(data: Bytes, start: int) -> tuple[int, int]:
    """Where a number ends, or -1, and its kind."""
    first = start + (data[start] == _MINUS)
    at = _skip_digits(data, first)
    if at == first or (data[first] == _ZERO and at > first + 1):
        return -1, NULL
    if data[at] != _DOT and data[at] | 32 != _E:
        return at, _integer_kind(data, first, at, first > start)
    point = at
    if data[at] == _DOT:
        at = _skip_digits(data, point + 1)
        if at == point + 1:
            return -1, NULL
    kind = FLOAT if at - first < 100 else EXTREME
    last = at - 1
    while first < last and (data[first] == _ZERO or data[first] == _DOT):
        first += 1
    while first < last and (data[last] == _ZERO or data[last] == _DOT):
        last -= 1
    if data[at] | 32 == _E:
        exponent = at + 1 + (data[at + 1] == _MINUS or data[at + 1] == _PLUS)
        at = _skip_digits(data, exponent)
        if at == exponent:
            return -1, NULL
        if at > exponent + 2:
            kind = EXTREME
    return at, DIGITS if last + 1 - first - (first < point < last) > 17 else kind


@_compiled
def _scalar_end(data: Bytes, at: int) -> tuple[int, int]:
    end, kind = _number_end(data, at)
    if end >= 0:
        return end, kind
    for word in range(len(_WORD_KINDS)):
        same = 0
        while same < _WORD_LENGTHS[word] and data[at + same] == _WORD_BYTES[word, same]:
            same += 1
        if same == _WORD_LENGTHS[word]:
            return at + same, _WORD_KINDS[word]
    return -1, NULL


@_compiled
def _add_node(nodes: Table, sizes: Table, parent: int, key_start: int, key_end: int) -> int:
    node = int(sizes[0])
    sizes[0] += 1
    nodes[node, PARENT], nodes[node, KEY_START], nodes[node, KEY_END] = parent, key_start, key_end
    return node


@_compiled
def _member(
    data: Bytes, start: int, end: int, parent: int, tree: tuple[Table, Table, Bytes, Table]
) -> int:
    """The node of one key of an object, made if it is new."""
    nodes, buckets, keys, sizes = tree
    bucket = parent
    for at in range(start, end):
        bucket = bucket * 31 + int(data[at])
    while True:
        bucket &= len(buckets) - 1
        node = int(buckets[bucket])
        if node == 0:
            _copy(keys, sizes[1], data, start, end - start)
            buckets[bucket] = _add_node(nodes, sizes, parent, sizes[1], sizes[1] + end - start)
            sizes[1] += end - start
            return int(buckets[bucket])
        key = nodes[node, KEY_START]
        if nodes[node, PARENT] == parent and nodes[node, KEY_END] - key == end - start:
            same = 0
            while same < end - start and keys[key + same] == data[start + same]:
                same += 1
            if same == end - start:
                return node
        bucket += 1


@_compiled
def _guessed_key_end(data: Bytes, at: int, node: int, nodes: Table, keys: Bytes) -> int:
    """Where the key at a quote ends if it is the node's, or -1. Events mostly repeat an order."""
    key = nodes[node, KEY_START]
    end = at + 1 + nodes[node, KEY_END] - key
    if node == 0 or end + _LANES > len(data) or data[end] != _QUOTE:
        return -1
    for done in range(0, end - at - 1, _LANES):
        if _same_run(data, at + 1 + done, keys, key + done) < min(end - at - 1 - done, _LANES):
            return -1
    return int(end)


@_compiled
def _node_and_kind(slot: int) -> tuple[int, int]:
    return slot >> _KIND_BITS, slot & KINDS - 1


@_compiled
def _note(tape: Table, entry: int, node: int, kind: int, start: int, end: int, extra: int) -> None:
    tape[entry, SLOT] = node * KINDS + kind
    tape[entry, START], tape[entry, END], tape[entry, EXTRA] = start, end, extra


@_compiled
def _scan_event(
    data: Bytes,
    at: int,
    tape: Table,
    entry: int,
    open_entries: Table,
    tree: tuple[Table, Table, Bytes, Table],
) -> tuple[int, int, int]:
    """Gives the line's end (or why it failed), the next entry, and its objects within arrays."""
    nodes, _, keys, sizes = tree
    node = depth = listed_objects = 0
    while True:
        if depth == MAX_NESTING or sizes[0] + 2 >= MAX_NODES:
            return _TOO_BIG, 0, 0
        byte = data[at]
        just_opened = (byte == _OPEN_OBJECT) | (byte == _OPEN_ARRAY)
        if byte == _QUOTE:
            end, escaped = _string_end(data, at + 1)
            _note(tape, entry, node, TEXT, at + 1, end, escaped)
            at = end + 1
        elif just_opened:
            _note(tape, entry, node, OBJECT if byte == _OPEN_OBJECT else ARRAY, at, at, 0)
            if byte == _OPEN_ARRAY and nodes[node, ELEMENTS] == 0:
                nodes[node, ELEMENTS] = _add_node(nodes, sizes, node, NO_KEY, NO_KEY)
            listed_objects += byte == _OPEN_OBJECT and nodes[node, KEY_START] == NO_KEY
            open_entries[depth] = entry
            depth += 1
            end = at = at + 1
        else:
            end, kind = _scalar_end(data, at)
            _note(tape, entry, node, kind, at, end, 0)
            at = end
        if end < 0:
            return _NOT_JSON, 0, 0
        entry += 1

        while True:
            at = _skip_blanks(data, at)
            if depth == 0:
                return at if data[at] == _NEWLINE else _NOT_JSON, entry, listed_objects
            parent, kind = _node_and_kind(tape[open_entries[depth - 1], SLOT])
            if data[at] != (_CLOSE_OBJECT if kind == OBJECT else _CLOSE_ARRAY):
                break
            at += 1
            depth -= 1
            node = parent
            tape[open_entries[depth], END] = at
            just_opened = False
        if not just_opened:
            if data[at] != _COMMA:
                return _NOT_JSON, 0, 0
            at = _skip_blanks(data, at + 1)
        if kind == ARRAY:
            node = nodes[parent, ELEMENTS]
            continue
        if data[at] != _QUOTE:
            return _NOT_JSON, 0, 0
        before, guess = node, FIRST_GUESS if just_opened else NEXT_GUESS
        node = nodes[before, guess]
        end = _guessed_key_end(data, at, node, nodes, keys)
        if end < 0:
            end = _string_end(data, at + 1)[0]
            if end < 0:
                return _NOT_JSON, 0, 0
            node = nodes[before, guess] = _member(data, at + 1, end, parent, tree)
        at = _skip_blanks(data, end + 1)
        if data[at] != _COLON:
            return _NOT_JSON, 0, 0
        at = _skip_blanks(data, at + 1)


@_compiled
def scan(
    data: Bytes,
    at: int,
    tape: Table,
    open_entries: Table,
    tree: tuple[Table, Table, Bytes, Table],
    max_cells: int,
) -> tuple[int, int]:
    """Reads lines from `at` while they fit one batch; gives where it stopped and the tape's length.

    `data` must end with a newline, which is what keeps every loop here within it. The tape needs
    an entry for each byte. `tree` is the nodes, their hash buckets, their keys, and how much of
    the nodes and keys is in use.
    """
    sizes = tree[3]
    _add_node(tree[0], sizes, 0, 0, 0)
    message = _member(MESSAGE, 0, len(MESSAGE), 0, tree)
    entry = rows = 0
    while at < len(data):
        first = _skip_blanks(data, at)
        if data[first] == _NEWLINE:
            at = first + 1
            continue
        end, next_entry, listed_objects = _NOT_JSON, 0, 0
        if data[first] == _OPEN_OBJECT:
            end, next_entry, listed_objects = _scan_event(
                data, first, tape, entry, open_entries, tree
            )
        rows += max(1, listed_objects)
        if end == _TOO_BIG or rows * sizes[0] > max_cells:
            break
        if end == _NOT_JSON:
            end = _next_special(data, first)
            while data[end] != _NEWLINE:
                end = _next_special(data, end + 1)
            last = end
            while data[last - 1] == 13:
                last -= 1
            _note(tape, entry, 0, OBJECT, at, last, 0)
            _note(tape, entry + 1, message, TEXT, at, last, 0)
            next_entry = entry + 2
        at, entry = end + 1, next_entry
    return at, entry


@_compiled
def group(tape: Table, nodes: Table, grouped: Table, ends: Table, counts: Table) -> None:
    """Sorts the tape by slot. `ends` becomes each slot's end; it and `counts` begin as zeros."""
    for entry in range(len(tape)):
        ends[tape[entry, SLOT] + 1] += 1
    for slot in range(1, len(ends)):
        ends[slot] += ends[slot - 1]
    objects, latest = counts[0], counts[1]
    for entry in range(len(tape)):
        slot = tape[entry, SLOT]
        node, kind = _node_and_kind(slot)
        if node == 0 or nodes[node, KEY_START] == NO_KEY:
            latest[node] += 1
        else:
            nodes[node, REPEATED] |= latest[node] == objects[nodes[node, PARENT]]
            latest[node] = objects[nodes[node, PARENT]]
        objects[node] += kind == OBJECT
        row = ends[slot]
        ends[slot] += 1
        grouped[row, PLACE] = latest[node] - 1
        grouped[row, START], grouped[row, END] = tape[entry, START], tape[entry, END]
        grouped[row, EXTRA] = latest[nodes[node, ELEMENTS]] if kind == ARRAY else tape[entry, EXTRA]


@_compiled
def _unescape(data: Bytes, at: int, text: Bytes, size: int) -> tuple[int, int]:
    point = _code_unit(data, at)
    if point < 0:
        text[size] = _UNESCAPED[data[at + 1]]
        return at + 2, size + 1
    if 0xD800 <= point < 0xDC00 and 0xDC00 <= _code_unit(data, at + 6) < 0xE000:
        at += 6
        point = 0x10000 + (point - 0xD800) * 0x400 + _code_unit(data, at) - 0xDC00
    elif 0xD800 <= point < 0xE000:
        # UTF-8 has no lone surrogate, so its escape is kept, in lower case.
        text[size] = _BACKSLASH
        for index in range(1, 6):
            text[size + index] = data[at + index] | 32
        return at + 6, size + 6
    trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    text[size] = (0xFF80 >> trailing if trailing else 0) & 0xFF | point >> 6 * trailing
    for index in range(1, trailing + 1):
        text[size + index] = 0x80 | point >> 6 * (trailing - index) & 0x3F
    return at + 6, size + trailing + 1


@_compiled
def copy_text(data: Bytes, entries: Table, offsets: Table, text: Bytes) -> None:
    """Fills the buffers of a string array. Undoing an escape never makes text longer."""
    size = offsets[0] = 0
    for entry in range(len(entries)):
        at, end = entries[entry, START], entries[entry, END]
        while at < end:
            plain_end = _next_special(data, at) if entries[entry, EXTRA] else end
            _copy(text, size, data, at, plain_end - at)
            size += plain_end - at
            at = plain_end
            if at < end:
                at, size = _unescape(data, at, text, size)
        offsets[entry + 1] = size
