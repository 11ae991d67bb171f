"""Looks at files, again and again if they are followed, and opens those that have something new."""

import time
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from opsql import errors
from opsql.connectors.files.blocks import Block, TextBlock
from opsql.connectors.files.content import File
from opsql.connectors.files.formats import Reader
from opsql.connectors.files.names import expand
from opsql.engine.ingest.interpreter import Interpreter
from opsql.engine.ingest.marks import Mark, Place
from opsql.engine.ingest.rotation import Found, Survey
from opsql.engine.ingest.routes import Route

POLL_SECONDS = 0.2
# How long a followed file must rest before the event at its end is taken as it stands.
WHOLE_LINE_REST_SECONDS = 0.5
HALF_LINE_REST_SECONDS = 10.0


class Opened(NamedTuple):
    found: Found
    reader: Reader
    route: Route
    blocks: Callable[[int, Collection[int]], Iterator[tuple[Block, float]]]
    """From a start and with stops: each block, and the share of this look that it completes."""


class Watcher:
    def __init__(
        self, patterns: Sequence[str], interpreter: Interpreter, *, following: bool
    ) -> None:
        self.problems: dict[str, str] = {}
        """Why a file could not be read to its end."""
        self.disturbed = False
        """Whether a file was rotated under the last look, which therefore ended early."""
        self._patterns = patterns
        self._interpreter = interpreter
        self._following = following
        self._copies: set[Place] = set()

    def look[Job](
        self,
        marks: Mapping[str, Mark],
        is_loaded: Callable[[Found], bool],
        read: Callable[[Opened], Iterator[Job]],
    ) -> Iterator[Job]:
        """What `read` makes of each file that is not loaded, oldest first."""
        self.disturbed = False
        encoding = self._interpreter.reading.encoding
        # A name that is missing for a moment still leads to what it was rotated to.
        names = [*self._patterns, *expand(self._patterns, must_exist=False)]
        due = [f for f in Survey(marks, encoding, self._copies).find(names) if not is_loaded(f)]
        total, done = max(sum(found.place.size for found in due), 1), 0
        newest = {found.origin: found for found in due if found.place.size}

        def blocks(start: int, stops: Collection[int]) -> Iterator[tuple[Block, float]]:
            finished = False
            for block in reader.blocks(start, stops):
                finished = block.last
                share = min((done + file.stored_offset()) / total, 1)
                yield self._held_back(block, found, newest.get(found.origin, found)), share
            self.disturbed = not finished

        for found in due:
            path = found.place.path
            with self.noting_problem(path), File(path, encoding) as file:
                moved = Place.of(path, file.status).file_id != found.place.file_id
                self.disturbed = moved or not (
                    found.key is None or marks[found.key].fingerprint.begins(file)
                )
                if not self.disturbed:
                    reader, route = self._interpreter.open(file)
                    yield from read(Opened(found, reader, route, blocks))
            if self.disturbed:
                # Newer files wait too, or this one would be taken for an older rotation.
                return
            done += found.place.size

    def _held_back(self, block: Block, file: Found, newest: Found) -> Block:
        if not self._following or not isinstance(block, TextBlock) or not block.open_ended:
            return block
        is_whole = block.data.endswith(b"\n")
        if is_whole and file is not newest:
            # The writer has moved on, and what it writes now must not overtake this.
            return block
        rest = WHOLE_LINE_REST_SECONDS if is_whole else HALF_LINE_REST_SECONDS
        if abs(time.time() - file.place.modified_ns / 1e9) >= rest:
            return block
        return replace(block, data=b"", open_ended=False, last=False)

    @contextmanager
    def noting_problem(self, name: str) -> Iterator[None]:
        """One bad file does not stop the others."""
        try:
            yield
        except FileNotFoundError:
            self.disturbed = True
        except (errors.DataError, OSError) as error:
            why = getattr(error, "strerror", None) or str(error)
            if self._following and self.problems.get(name) != why:
                warnings.warn(f"{name}: {why}", errors.Warning, stacklevel=1)
            self.problems[name] = why
