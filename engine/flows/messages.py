"""Kafka, Pulsar and syslog: each message is an event."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.files.json_lines import OPENS_OBJECT, parse_json_lines
from opsql.connectors.files.json_values import load_json
from opsql.connectors.files.lines import MESSAGE, escape_stray_bytes
from opsql.connectors.streaming import Feed, Messages
from opsql.engine.flows.joiner import Joiner
from opsql.engine.flows.source import Round, Source, Taken, in_order
from opsql.engine.ingest.recognition import recognise
from opsql.engine.ingest.routes import Route, unchanged
from opsql.storage.outbox import Position
from opsql.types import as_text

_SAMPLED_MESSAGES = 100


class MessageSource(Source):
    def __init__(self, feed: Feed, kind: str, zone: str) -> None:
        self.can_wait = kind != "syslog"
        self._feed, self._kind, self._zone = feed, kind, zone
        self._joiner = Joiner()

    def read(self, turn: Round) -> Iterator[Taken]:
        return in_order(self._jobs(turn), turn.workers)

    def acknowledge(self, position: Position) -> None:
        self._feed.acknowledge(position)

    def close(self) -> None:
        self._feed.close()

    def _jobs(self, turn: Round) -> Iterator[Callable[[], Taken]]:
        joiner = self._joiner
        if events := joiner.begin(turn):
            yield partial(self._process, turn, [], events, joiner.take_changes())
        while True:
            messages = self._feed.poll()
            parsed = events_of(messages)
            # Without lines to join, parsing is left to the workers.
            batches: Iterable[pa.RecordBatch] = (batch for batch, _ in parsed)
            if joiner.is_needed:
                batches = joiner.feed(_by_stream(parsed))
            changes = messages.position | joiner.take_changes()
            if messages.bodies or changes:
                yield partial(self._process, turn, messages.bodies, batches, changes)
            if not messages.is_full or turn.is_over():
                return

    def _process(
        self, turn: Round, bodies: list[bytes], batches: Iterable[pa.RecordBatch], changes: Position
    ) -> Taken:
        route = turn.script.process if turn.script else self._recognised(bodies)
        sent = [(to, events) for batch in filter(len, batches) for to, events, _ in route(batch)]
        return Taken(turn.prepare(sent, self._kind), changes)

    def _recognised(self, bodies: list[bytes]) -> Route:
        sample = bodies[:_SAMPLED_MESSAGES]
        lines = [body.decode(errors="replace") for body in sample if not OPENS_OBJECT.match(body)]
        if 2 * len(lines) <= len(sample):
            return unchanged
        return recognise(pa.array(lines)).route(self._zone)


def events_of(messages: Messages) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
    """Batches of events, each with the stream of each row. A blank message is no event."""
    lines = [_as_line(body) if b"\n" in body else body for body in messages.bodies]
    rows = np.flatnonzero([bool(line.strip(b" \t\r")) for line in lines])
    streams = pa.array(messages.streams, pa.string())
    fields = {name: pa.array(values, pa.string()) for name, values in messages.fields.items()}
    for batch in parse_json_lines(b"\n".join(lines) + b"\n") if len(rows) else ():
        own, rows = rows[: batch.num_rows], rows[batch.num_rows :]
        for name, values in fields.items():
            values = values.take(own)
            if name in batch.schema.names:
                values, batch = pc.coalesce(as_text(batch[name]), values), batch.drop_columns(name)
            if values.null_count < len(values):
                batch = batch.append_column(name, values)
        yield batch, streams.take(own)


def _as_line(body: bytes) -> bytes:
    body = body.strip(b"\r\n")
    if b"\n" not in body:
        return body
    with suppress(ValueError, RecursionError):
        # JSON can hold a line break only between its values.
        if not body.strip(b" \t\r\n") or isinstance(load_json(body.decode()), dict):
            return body.replace(b"\n", b" ")
    return orjson.dumps({MESSAGE: escape_stray_bytes(body).decode()})


def _by_stream(
    parsed: Iterable[tuple[pa.RecordBatch, pa.Array]],
) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch, streams in parsed:
        for stream in streams.unique():
            yield stream.as_py(), batch.filter(pc.equal(streams, stream))
