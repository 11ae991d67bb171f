"""Joins the lines of a message source or a table into events."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pyarrow as pa

from opsql.engine.flows.source import Round
from opsql.storage.entries import decode_rows, encode_rows

if TYPE_CHECKING:
    from opsql.engine.pipeline import Pipeline
    from opsql.engine.pipeline.multiline import Assembler

_HELD = "held/"


class Joiner:
    """Runs `e_multiline` on each stream. Held lines are saved with the position."""

    def __init__(self) -> None:
        self._script: Pipeline | None = None
        self._assemblers: dict[str, Assembler] = {}
        self._changes: dict[str, bytes] = {}
        self.is_needed = False

    def begin(self, turn: Round) -> list[pa.RecordBatch]:
        """The events that have waited long enough, or that a new script would not have held."""
        events = []
        if turn.script is not self._script or turn.script is None:
            self._script, self._assemblers = turn.script, {}
            self.is_needed = bool(turn.script and turn.script.assembler())
            for key, lines in turn.position.items():
                if key.startswith(_HELD):
                    self._changes[key] = b""
                    events += self.feed([(key.removeprefix(_HELD), decode_rows(lines))])
        for stream in [stream for stream, held in self._assemblers.items() if held.overdue()]:
            events.append(self._assemblers.pop(stream).flush())
            self._changes[_HELD + stream] = b""
        return events

    def feed(self, streams: Iterable[tuple[str, pa.RecordBatch]]) -> list[pa.RecordBatch]:
        events = []
        for stream, lines in streams:
            if assembler := self._assemblers.get(stream) or (
                self._script and self._script.assembler()
            ):
                self._assemblers[stream] = assembler
                lines = assembler.feed(lines)
                self._changes[_HELD + stream] = bytes(encode_rows(assembler.held))
            events.append(lines)
        return events

    def take_changes(self) -> dict[str, bytes]:
        changes, self._changes = self._changes, {}
        return changes
