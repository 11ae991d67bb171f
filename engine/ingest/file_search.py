"""Gathers the events of files for a search, parsing only those that may hold its words."""

import mmap
import os
import time
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from opsql import errors
from opsql.connectors.evaluate import selects
from opsql.connectors.files.blocks import BLOCK_BYTES, Block, Data, TextBlock
from opsql.connectors.files.content import Content, File, open_content
from opsql.connectors.files.formats import Reader, TextReader
from opsql.connectors.files.lines import MESSAGE
from opsql.connectors.files.reading import Reading
from opsql.connectors.files.sieve import OVERLAP_BYTES, Sieve, Span, events_around, needle_of
from opsql.connectors.files.table import Spool, SpooledTable
from opsql.connectors.files.text import LinesWithTraces
from opsql.connectors.predicates import And, Match
from opsql.engine.ingest.interpreter import Interpreter, recognise_file
from opsql.engine.ingest.ordered import head_start, work_ahead
from opsql.engine.ingest.routes import DEFAULT_TARGET, Route, route_block
from opsql.engine.ingest.time_check import TimeCheck
from opsql.schema import POSITION, TIME, TIME_TYPE
from opsql.storage.events import prepare_events
from opsql.storage.fields import describe
from opsql.tokens import Phrase
from opsql.types import conform

FILE = "_file"
"""Names each event's file, where there may be several."""

_SCAN_BYTES = 2**20
_TASK_BYTES = 2**24


class Job(NamedTuple):
    name: str
    block: Block
    route: Route
    modified_ns: int
    """The time of events that have none."""


class Gathering:
    """With `words_only`, the phrases are the whole search: only matches are kept, as bare lines."""

    def __init__(
        self,
        reading: Reading,
        zone: str,
        phrases: Sequence[Phrase],
        *,
        names_files: bool,
        words_only: bool = False,
    ) -> None:
        self.interpreter = Interpreter(None, reading, zone)
        self.spool = Spool()
        self.is_complete = True
        self.is_all_text = True
        """Whether every event came from plain lines, and so is all in its `message`."""
        self._zone = zone
        self._time_check = TimeCheck(zone, "the time of their file")
        self._phrases = phrases
        self._names_files = names_files
        self._words_only = words_only
        self._sieve = (needle := needle_of(phrases)) and Sieve(needle)

    @property
    def has_skipped(self) -> bool:
        """Whether events may have been passed over unparsed, and their fields never seen."""
        return bool(self._sieve)

    def read(self, names: Iterable[str]) -> None:
        self.add(job for name in names for job in self.jobs(name))

    def add(self, jobs: Iterable[Job]) -> None:
        def work(job: Job) -> Iterator[pa.RecordBatch]:
            return head_start(self._events(job), lambda events: events.nbytes)

        with closing(work_ahead(work, jobs)) as results:
            for job, result in results:
                with self._noting_problem(job.name):
                    for events in result.result():
                        self.spool.add(_numbered(events, self.spool.rows, job.modified_ns))

    def table(self) -> SpooledTable:
        schema = describe(self.spool.schema)
        searched = tuple(name for name in schema.default_fields if name != FILE)
        return SpooledTable(self.spool, replace(schema, search_fields=searched), "files")

    def newest_first(self) -> pa.Table:
        schema = self.spool.schema
        rows = pa.Table.from_batches((conform(batch, schema) for batch in self.spool), schema)
        if not rows.num_rows:
            return rows
        rows = rows.sort_by([(TIME, "descending"), (POSITION, "ascending")])
        return rows.select([TIME, *(name for name in schema.names if name not in (TIME, POSITION))])

    def jobs(self, name: str) -> Iterator[Job]:
        encoding = self.interpreter.reading.encoding
        with self._noting_problem(name), open_content(name, encoding) as content:
            reader = self.interpreter.reader(content)
            found = recognise_file(reader)
            adds_words = found.layout is not None and found.layout.adds_words
            lines = _plain_lines(reader) if not adds_words else None
            route = found.time_only if lines and self._words_only else found.route
            modified_ns = (
                content.status.st_mtime_ns if isinstance(content, File) else time.time_ns()
            )
            job = partial(Job, content.name, route=route(self._zone), modified_ns=modified_ns)
            if lines and self._sieve:
                texts = self._candidates(content, reader, lines, self._sieve)
                blocks: Iterable[Block] = (TextBlock(lines, t, 0, b"", b"") for t in _merged(texts))
            else:
                blocks = reader.blocks()
            yield from (job(block=block) for block in blocks)

    def _candidates(
        self, content: Content, reader: Reader, lines: LinesWithTraces, sieve: Sieve
    ) -> Iterator[Data]:
        # The first events show which fields there are, even if nothing matches.
        sample = [] if self._words_only else [(0, lines.first + 1)]
        if isinstance(content, File) and content.is_plain and content.head[:1].strip(b"\0"):
            # Copying the bytes out would take longer than scanning them.
            mapped = mmap.mmap(content.fileno(), 0, access=mmap.ACCESS_READ)
            with closing(_hits(content, mapped, sieve)) as hits:
                yield from events_around(chain(sample, hits), mapped, lines.first)
            return
        for block in reader.blocks():
            assert isinstance(block, TextBlock)
            data = block.data.lstrip(b"\0")
            yield from events_around([*sample, *sieve.hits(data)], data, 0)
            sample = []

    def _events(self, job: Job) -> Iterator[pa.RecordBatch]:
        for piece, sent in route_block(job.block, job.route):
            self.is_all_text &= set(piece.events.schema.names) <= {MESSAGE}
            for events in (events for target, events in sent if target == DEFAULT_TARGET):
                self._time_check.look(events, job.name)
                events = prepare_events(events, zone=self._zone, arrival_ns=job.modified_ns)
                if self._phrases:
                    fields = describe(events.schema).default_fields
                    wanted = And(tuple(Match(fields, phrase) for phrase in self._phrases))
                    events = events.filter(selects(wanted, events))
                if self._names_files and FILE not in events.schema.names:
                    name = job.name.encode(errors="backslashreplace").decode()
                    events = events.add_column(0, FILE, pa.repeat(name, events.num_rows))
                yield events

    @contextmanager
    def _noting_problem(self, name: str) -> Iterator[None]:
        """Among several files, one that cannot be read does not hide what the others hold."""
        try:
            yield
        except (errors.DataError, PermissionError) as error:
            problem = f"{name}: {getattr(error, 'strerror', None) or error}"
            if not self._names_files:
                raise errors.DataError(problem) from None
            self.is_complete = False
            warnings.warn(problem, errors.Warning, stacklevel=1)


class GatheredCatalog:
    """Offers what has been gathered under any table name."""

    default_schema = "default"

    def __init__(self, gathering: Gathering) -> None:
        self._gathering = gathering

    def list_schemas(self) -> list[str]:
        return [self.default_schema]

    def list_tables(self, schema: str) -> list[str]:
        return []

    def open_table(self, schema: str, name: str) -> SpooledTable:
        return self._gathering.table()

    def close(self) -> None:
        pass


def _numbered(events: pa.RecordBatch, first: int, undated_ns: int) -> pa.RecordBatch:
    """Among events without a time, a later one is newer by a nanosecond."""
    positions, times = pa.arange(first, first + events.num_rows), events[TIME].view(pa.int64())
    times = pc.if_else(pc.equal(times, undated_ns), pc.add(times, positions), times)
    events = events.drop_columns(TIME).append_column(TIME, times.view(TIME_TYPE))
    return events.append_column(POSITION, positions)


def _plain_lines(reader: Reader) -> LinesWithTraces | None:
    syntax = reader.syntax if isinstance(reader, TextReader) else None
    return syntax if isinstance(syntax, LinesWithTraces) else None


def _hits(file: File, mapped: mmap.mmap, sieve: Sieve) -> Generator[Span]:
    def is_whole() -> bool:
        """To touch a page that truncation has taken away would kill the process."""
        return os.fstat(file.fileno()).st_size >= len(mapped)

    def scan(start: int) -> list[Span]:
        view, starts = memoryview(mapped), range(start, start + _TASK_BYTES, _SCAN_BYTES)
        pieces = ((view[at : at + _SCAN_BYTES + OVERLAP_BYTES], at) for at in starts if is_whole())
        return [span for piece, at in pieces if piece for span in sieve.hits(piece, at)]

    with closing(work_ahead(scan, range(0, len(mapped), _TASK_BYTES))) as scans:
        for start, spans in scans:
            found = spans.result()
            if not is_whole():
                raise errors.DataError("it was truncated during the search")
            yield from found
            mapped.madvise(mmap.MADV_DONTNEED, start, _TASK_BYTES)


def _merged(texts: Iterable[Data]) -> Iterator[bytearray]:
    block = bytearray()
    for text in texts:
        block += text
        if len(block) >= BLOCK_BYTES:
            yield block
            block = bytearray()
    yield block
