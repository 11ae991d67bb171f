"""Follows files for a search, with marks that are kept only in memory."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from opsql.connectors.files.blocks import TextBlock
from opsql.engine.ingest.file_search import Gathering, Job
from opsql.engine.ingest.marks import Mark, OpenEvent, new_key
from opsql.engine.ingest.rotation import Found
from opsql.engine.ingest.watcher import POLL_SECONDS, Opened, Watcher


class Tail:
    def __init__(self, patterns: Sequence[str], gathering: Gathering) -> None:
        self._watcher = Watcher(patterns, gathering.interpreter, following=True)
        self._marks: dict[str, Mark] = {}

    def rounds(self) -> Iterator[Iterable[Job]]:
        """For ever: what is new since the round before."""
        while True:
            yield self._watcher.look(dict(self._marks), self._is_shown, self._read)
            time.sleep(POLL_SECONDS)

    def _is_shown(self, file: Found) -> bool:
        return file.key is not None and self._marks[file.key].covers(file.place)

    def _read(self, file: Opened) -> Iterator[Job]:
        found = file.found
        key = found.key or new_key("")
        mark = self._marks.get(key)
        start = mark.position if mark else 0
        if mark and (event := mark.open_event) and file.reader.has_grown(event.start, start):
            start = event.start
        for block, _ in file.blocks(start, ()):
            whole = block.extent() if isinstance(block, TextBlock) else next(block.parse())
            if mark and whole.end <= mark.position:
                mark = replace(mark, place=found.place, finished=whole.last)
            else:
                event = OpenEvent(whole.start, 0, 0) if whole.open_ended else None
                mark = Mark(*found[:2], whole.fingerprint, whole.end, whole.last, event)
            self._marks[key] = mark
            yield Job(found.place.path, block, file.route, found.place.modified_ns)
