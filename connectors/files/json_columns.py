"""Builds Arrow batches from what `json_scan` finds. The result is the one `json_values` gives."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from opsql.connectors.files import json_scan as scanner
from opsql.connectors.files.json_scan import END, EXTRA, KINDS, PLACE, START, Bytes, Table
from opsql.connectors.files.json_values import gather_repeats, load_json, parse_each_line
from opsql.records import MAX_CELLS, MAX_DEPTH, Column, mix, scatter, to_struct

_SCALAR_TYPES = {
    scanner.TEXT: pa.string(),
    scanner.DIGITS: pa.string(),
    scanner.INTEGER: pa.int64(),
    scanner.FLOAT: pa.float64(),
    scanner.BOOLEAN: pa.bool_(),
}


_AS_WRITTEN = np.array([1, 1, 1, 0], np.int32)
"""Clears the EXTRA column, so that no escape is undone."""
_NO_TAPE = np.empty((0, 4), np.int32)
_threads = threading.local()


class _IrregularError(Exception):
    """The values of a node differ too much in shape to be copied as columns."""


def scan_json_lines(lines: bytes | bytearray) -> Iterator[pa.RecordBatch]:
    """`lines` is valid UTF-8."""
    if not lines.endswith(b"\n"):
        lines = lines + b"\n"
    # Always read-only, or numba would compile the scanner once for each kind of array.
    data = np.frombuffer(memoryview(lines).toreadonly(), np.uint8)
    keys = np.empty(len(data) + scanner.SPARE_KEY_BYTES, np.uint8)
    open_entries = np.empty(scanner.MAX_NESTING, np.int32)
    start = 0
    while start < len(data):
        nodes = np.zeros((scanner.MAX_NODES, scanner.NODE_COLUMNS), np.int32)
        buckets, sizes = np.zeros(2 * scanner.MAX_NODES, np.int32), np.zeros(2, np.int32)
        tree = (nodes, buckets, keys, sizes)
        tape = _tape(len(data))
        end, entries = scanner.scan(data, start, tape, open_entries, tree, MAX_CELLS)
        if end == start:
            end = lines.index(b"\n", start) + 1
        try:
            yield _Tree(data, tape[:entries], nodes[: sizes[0]], keys).events()
        except _IrregularError:
            yield from parse_each_line(lines[start:end])
        start = end


def _tape(entries: int) -> Table:
    """The system backs only the pages that are written, and each thread uses those again."""
    tape: Table = getattr(_threads, "tape", _NO_TAPE)
    if len(tape) < entries:
        tape = _threads.tape = np.empty((entries + entries // 8, 4), np.int32)
    return tape


class _Tree:
    def __init__(self, data: Bytes, tape: Table, nodes: Table, keys: Bytes) -> None:
        self._data, self._nodes, self._keys = data, nodes, keys
        # Arrow's pool keeps its pages, where numpy's would be faulted in for each block.
        grouped = np.frombuffer(pa.allocate_buffer(tape.nbytes), np.int32).reshape(tape.shape)
        ends = np.zeros(len(nodes) * KINDS + 1, np.int32)
        scanner.group(tape, nodes, grouped, ends, np.zeros((2, len(nodes)), np.int32))
        starts = np.concatenate([[0], ends[:-1]])
        self._values: dict[int, dict[int, Table]] = defaultdict(dict)
        self._members: dict[int, list[int]] = defaultdict(list)
        slots = np.flatnonzero(ends > starts)
        for slot in slots[np.argsort(grouped[starts[slots], START], kind="stable")].tolist():
            node, kind = divmod(slot, KINDS)
            if node and node not in self._values and nodes[node, scanner.KEY_START] >= 0:
                self._members[nodes[node, scanner.PARENT]].append(node)
            self._values[node][kind] = grouped[starts[slot] : ends[slot]]

    def events(self) -> pa.RecordBatch:
        if not self._values:
            raise _IrregularError
        return pa.RecordBatch.from_struct_array(self._objects(0, 0))

    def _name(self, node: int) -> str:
        key = self._keys[self._nodes[node, scanner.KEY_START] : self._nodes[node, scanner.KEY_END]]
        name: str = load_json(f'"{key.tobytes().decode()}"')
        return name.encode(errors="backslashreplace").decode()

    def _objects(self, node: int, depth: int) -> pa.StructArray:
        count = len(self._values[node][scanner.OBJECT])
        fields, arrays = [], []
        for member in self._members[node]:
            try:
                column = self._column(member, count, depth + 1)
            except _IrregularError:
                members = self._member_by_python(member, count, depth)
                fields += members.type
                arrays += members.flatten()
            else:
                fields.append(column.field(self._name(member)))
                arrays.append(column.values)
        if len({field.name for field in fields}) < len(fields):
            raise _IrregularError
        if not fields:
            return pa.repeat(pa.scalar({}, pa.struct([])), count)
        return pa.StructArray.from_arrays(arrays, fields=fields)

    def _column(self, node: int, length: int, depth: int) -> Column:
        kinds = {kind: at for kind, at in self._values[node].items() if kind != scanner.NULL}
        if self._nodes[node, scanner.REPEATED] or scanner.EXTREME in kinds:
            raise _IrregularError
        if not kinds:
            return Column(pa.nulls(length))
        if kinds.keys() <= _SCALAR_TYPES.keys():
            parts = [
                (self._text(entries).cast(_SCALAR_TYPES[kind]), entries[:, PLACE])
                for kind, entries in kinds.items()
            ]
            column = mix(parts, length)
            return column._replace(drifted=column.drifted or scanner.DIGITS in kinds)
        if len(kinds) > 1 or depth > MAX_DEPTH:
            raise _IrregularError
        ((kind, entries),) = kinds.items()
        if kind == scanner.ARRAY:
            column = self._lists(node, depth)
        elif (objects := self._objects(node, depth)).type.num_fields:
            column = Column(objects)
        else:
            return Column(pa.nulls(length))
        return column._replace(values=scatter(column.values, entries[:, PLACE], length))

    def _lists(self, node: int, depth: int) -> Column:
        inner = self._nodes[node, scanner.ELEMENTS]
        count = sum(map(len, self._values[inner].values()))
        elements = self._column(inner, count, depth + 1)
        offsets = np.append(self._values[node][scanner.ARRAY][:, EXTRA], np.int32(count))
        return elements._replace(values=pa.ListArray.from_arrays(offsets, elements.values))

    def _text(self, entries: Table) -> pa.Array:
        offsets = pa.allocate_buffer(4 * (len(entries) + 1))
        text = pa.allocate_buffer(int((entries[:, END] - entries[:, START]).sum()))
        bounds = np.frombuffer(offsets, np.int32)
        scanner.copy_text(self._data, entries, bounds, np.frombuffer(text, np.uint8))
        return pa.StringArray.from_buffers(len(entries), offsets, text)

    def _member_by_python(self, node: int, count: int, depth: int) -> pa.StructArray:
        """One odd field costs Python's speed, and the rest of its batch does not."""
        found: list[tuple[int, int, Any]] = []
        for kind, entries in self._values[node].items():
            if kind == scanner.TEXT:
                values = self._text(entries).to_pylist()
            else:
                values = load_json(f"[{','.join(self._text(entries * _AS_WRITTEN).to_pylist())}]")
            found += zip(
                entries[:, START].tolist(), entries[:, PLACE].tolist(), values, strict=True
            )
        name = self._name(node)
        pairs: dict[int, list[tuple[str, Any]]] = defaultdict(list)
        for _, place, value in sorted(found):
            pairs[place].append((name, value))
        objects = to_struct(list(map(gather_repeats, pairs.values())), depth)
        return scatter(objects, list(pairs), count)
