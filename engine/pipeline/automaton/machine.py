"""Builds the states that the text turns out to need, and cuts the groups out."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from opsql.engine.pipeline import values
from opsql.engine.pipeline.automaton import kernel
from opsql.engine.pipeline.automaton.program import (
    Check,
    Fork,
    Mark,
    Program,
    Read,
    UnsuitableError,
    characters,
)
from opsql.engine.pipeline.values import Rows

# Past these, texts that need a new move are left to polars.
_MAX_STATES = 4096
_TAPE_CELLS = 2**20
_MAX_WORK = 2_000_000

_WORD = characters(r"\w")

_Link = tuple[int, tuple[int, ...]]
"""The way that another came from, and the slots marked in between."""


class _State(NamedTuple):
    ways: tuple[int, ...]
    """The instructions that wait for the next byte, the most preferred first."""
    before: str
    """One of "start", "word" and "other"; empty if no assertion ahead would ask."""


class _Step(NamedTuple):
    ways: dict[int, _Link]
    match: _Link | None
    has_checked: bool


def match_starts(pattern: str, text: pl.Series) -> tuple[list[pl.Series], Rows] | None:
    """As `Machine.groups`, or None if the pattern does not suit."""
    program, idle = _machines(pattern)
    if program is None:
        return None
    try:
        machine = idle.pop()
    except IndexError:
        machine = Machine(program)
    result = machine.groups(text)
    idle.append(machine)
    return result


@lru_cache(256)
def _machines(pattern: str) -> tuple[Program | None, list[Machine]]:
    try:
        return Program(pattern), []
    except UnsuitableError:
        return None, []


class Machine:
    """For one thread at a time."""

    def __init__(self, program: Program) -> None:
        self._program = program
        sets = {i.characters for i in program.instructions if isinstance(i, Read)} | {_WORD}
        kinds: list[object] = [tuple(byte in some for some in sets) for byte in range(128)]
        kinds += ["not ASCII"] * 128 + ["end"]
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
        self._classes = np.array([numbers[kind] for kind in kinds], np.int64)
        self._width = len(numbers)
        self._moves = np.zeros((_MAX_STATES + 1) * self._width, np.int64)
        self._tape = np.zeros(_TAPE_CELLS, np.int32)
        self._tape_end = 1
        self._work = 0
        self._rows: dict[_State, int] = {}
        self._states: dict[int, _State] = {}
        self._first_row = self._row(_State((program.start,), "start"))

    def groups(self, text: pl.Series) -> tuple[list[pl.Series], Rows]:
        """Each group of a match at the start, and the rows that could not be decided."""
        strings = text.to_arrow().cast(pa.large_string())
        size, (_, starts, data) = len(strings), strings.buffers()
        offsets = np.frombuffer(starts, np.int64, size + 1, 8 * strings.offset).copy()
        bounds = np.empty((self._program.groups, 2 * size), np.int64)
        present = np.empty((self._program.groups, size), bool)
        given_up = np.zeros(size, bool)
        trail = np.empty((np.diff(offsets).max() + 1, 2), np.int64)
        tables = (self._classes, self._moves, self._tape, self._first_row)
        content = np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8)
        done = 0
        while done < size:
            results = (bounds, present, given_up)
            done, row, byte = kernel.scan(content, offsets, done, tables, trail, results)
            if row:
                self._moves[row + self._classes[byte]] = self._move(row, byte)
        present &= ~values.is_none(text, size)
        groups, evens = [], np.arange(0, 2 * size, 2, dtype=np.uint32)
        for edges, found in zip(bounds, present, strict=True):
            # The groups and the gaps between them are one array over the same bytes.
            pieces = pa.LargeStringArray.from_buffers(2 * size - 1, pa.py_buffer(edges), data)
            places = pa.array(evens, mask=None if found.all() else ~found)
            groups.append(pl.Series(pieces).gather(pl.Series(places)))
        return groups, np.flatnonzero(given_up)

    def _row(self, state: _State) -> int:
        if not state.ways:
            return kernel.DEAD
        if state not in self._rows:
            self._rows[state] = row = (len(self._rows) + 1) * self._width
            self._states[row] = state
        return self._rows[state]

    def _move(self, row: int, byte: int) -> int:
        if 128 <= byte < kernel.END or len(self._rows) >= _MAX_STATES or self._work > _MAX_WORK:
            return kernel.GIVE_UP
        step = self._advance(self._states[row], byte)
        ways, before = tuple(step.ways), "word" if byte in _WORD else "other"
        asks = self._advance(_State(ways, before), kernel.END).has_checked
        following = self._row(_State(ways, before if asks else ""))
        links = list(step.ways.values())
        # In a state that is kept, the match will be seen again on leaving it.
        match = None if following == row and not step.has_checked else step.match
        if match is None and links == [(way, ()) for way in range(len(links))]:
            return following
        if (
            self._tape_end + sum(4 + len(marks) for _, marks in [*links, match or (0, ())])
            > _TAPE_CELLS
        ):
            return kernel.GIVE_UP
        places = [
            link and self._write([link[0], len(link[1]), *link[1]]) for link in [match, *links]
        ]
        return self._write([place or 0 for place in places]) << 32 | following

    def _write(self, cells: Sequence[int]) -> int:
        start, self._tape_end = self._tape_end, self._tape_end + len(cells)
        self._tape[start : self._tape_end] = cells
        return start

    def _advance(self, state: _State, byte: int) -> _Step:
        """Follow each way, by preference, until it reads the byte. A match ends the lesser ones."""
        is_edge = (state.before == "word") != (byte in _WORD)
        holds = {
            "start": state.before == "start",
            "end": byte == kernel.END,
            "edge": is_edge,
            "inside": not is_edge,
        }
        ways: dict[int, _Link] = {}
        seen: set[int] = set()
        has_checked = False
        pending: list[tuple[int, _Link]] = [(at, (way, ())) for way, at in enumerate(state.ways)]
        pending.reverse()
        while pending:
            at, link = pending.pop()
            if at in seen:
                continue
            seen.add(at)
            self._work += 1
            match self._program.instructions[at]:
                case None:
                    return _Step(ways, link, has_checked)
                case Read(allowed, then) if byte in allowed:
                    ways.setdefault(then, link)
                case Mark(slot, then):
                    pending.append((then, (link[0], (*link[1], slot))))
                case Check(assertion, then):
                    has_checked = True
                    pending += [(then, link)] * holds[assertion]
                case Fork(starts):
                    pending += [(start, link) for start in reversed(starts)]
        return _Step(ways, None, has_checked)
