"""Followed files, read as `opsql ingest` reads them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

from opsql.connectors.files.blocks import Block, TextBlock
from opsql.connectors.files.names import unrotated
from opsql.connectors.files.reading import Reading
from opsql.engine.flows.source import Round, Source, Taken
from opsql.engine.ingest.interpreter import Interpreter
from opsql.engine.ingest.marks import Mark, OpenEvent
from opsql.engine.ingest.ordered import work_ahead
from opsql.engine.ingest.rotation import Found
from opsql.engine.ingest.routes import route_block
from opsql.engine.ingest.watcher import POLL_SECONDS, Opened, Watcher

# A sink cannot take half a line back, and a program may leave the rest in its buffer for long.
HALF_LINE_REST_SECONDS = 3600
_PREFIX = "file/"


class _Job(NamedTuple):
    key: str
    file: Opened
    block: Block


class FileSource(Source):
    def __init__(self, patterns: Sequence[str], reading: Reading, zone: str) -> None:
        self._interpreter = Interpreter(None, reading, zone)
        self._watcher = Watcher(patterns, self._interpreter, following=True)

    def read(self, turn: Round) -> Iterator[Taken]:
        self._interpreter.pipeline = turn.script
        marks = {k: Mark.decode(v) for k, v in turn.position.items() if k.startswith(_PREFIX)}

        def is_loaded(file: Found) -> bool:
            return file.key is not None and marks[file.key].covers(file.place)

        def jobs(file: Opened) -> Iterator[_Job]:
            key, start = file.found.key or _PREFIX + uuid4().hex, 0
            if mark := marks.get(key):
                half = mark.open_event
                grown = half and file.reader.has_grown(half.start, mark.position)
                start = half.start if half and grown else mark.position
            for block, _ in file.blocks(start, ()):
                yield _Job(key, file, _without_half_line(block, file.found))

        def process(job: _Job) -> list[Taken]:
            found, taken = job.file.found, []
            for piece, sent in route_block(job.block, job.file.route):
                mark = Mark(found.place, found.origin, piece.fingerprint, piece.end, piece.last)
                if piece.open_ended and _ends_in_half_line(job.block):
                    mark = replace(mark, open_event=OpenEvent(piece.start, 0, 0))
                elif (old := marks.get(job.key)) and old.position == piece.end:
                    mark = replace(mark, fingerprint=old.fingerprint, open_event=old.open_event)
                taken.append(Taken(turn.prepare(sent, found.place.path), {job.key: mark.encode()}))
            return taken

        failed = set()
        for job, result in work_ahead(
            process, self._watcher.look(marks, is_loaded, jobs), turn.workers
        ):
            if job.key not in failed:
                # If a block cannot be read, the later ones must not move the mark past it.
                failed.add(job.key)
                taken: list[Taken] = []
                with self._watcher.noting_problem(job.file.found.place.path):
                    taken = result.result()
                    failed.remove(job.key)
                yield from taken
            if turn.is_over():
                return
        time.sleep(POLL_SECONDS)


def _ends_in_half_line(block: Block) -> bool:
    return isinstance(block, TextBlock) and block.open_ended and not block.data.endswith(b"\n")


def _without_half_line(block: Block, file: Found) -> Block:
    path, rest_seconds = file.place.path, time.time() - file.place.modified_ns / 1e9
    may_grow = path == unrotated(path) and rest_seconds < HALF_LINE_REST_SECONDS
    if may_grow and isinstance(block, TextBlock) and _ends_in_half_line(block):
        whole = block.data[: block.syntax.cut(block.data, idle=True)]
        return replace(block, data=whole, open_ended=False, last=False)
    return block
