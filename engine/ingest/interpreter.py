"""Gives a file's bytes their meaning: by the user's script, or by the format they look like."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.files.blocks import Syntax
from opsql.connectors.files.content import Content
from opsql.connectors.files.delimited import Delimited
from opsql.connectors.files.formats import Reader, TextReader, open_reader
from opsql.connectors.files.lines import MESSAGE, split_lines
from opsql.connectors.files.reading import Reading
from opsql.connectors.files.runtimes import RuntimeLines, is_runtime_log
from opsql.connectors.files.text import Lines, LinesWithTraces
from opsql.connectors.files.traces import opens_event
from opsql.engine.ingest.recognition import Recognised, recognise, recognise_header
from opsql.engine.ingest.routes import Route

if TYPE_CHECKING:
    from opsql.engine.pipeline import Pipeline


class Interpreter:
    def __init__(self, pipeline: Pipeline | None, reading: Reading, zone: str) -> None:
        self.pipeline = pipeline
        self.reading = reading
        self._zone = zone

    def open(self, content: Content) -> tuple[Reader, Route]:
        reader = self.reader(content)
        if self.pipeline:
            return reader, self.pipeline.process
        return reader, recognise_file(reader).route(self._zone)

    def reader(self, content: Content) -> Reader:
        return open_reader(content, self.reading, self._lines)

    def _lines(self, head: bytes) -> Syntax:
        if self.pipeline is None:
            return RuntimeLines(head) if is_runtime_log(head) else LinesWithTraces(head)
        if self.pipeline.assembler() is None:
            return Lines(head)
        from opsql.engine.ingest.multiline import AssembledLines

        return AssembledLines(head, self.pipeline)


def recognise_file(reader: Reader) -> Recognised:
    if isinstance(reader, TextReader) and isinstance(reader.syntax, Delimited):
        return recognise_header(reader.syntax.names)
    if not isinstance(reader, TextReader) or not isinstance(reader.syntax, Lines):
        return Recognised()
    head = reader.content.head[reader.syntax.first :].lstrip(b"\0")
    if isinstance(reader.syntax, RuntimeLines):
        messages = next((batch[MESSAGE] for batch in reader.syntax.parse(head)), None)
        # The runtime's own time is the better one.
        return recognise(messages)._replace(time_pattern=None) if messages else Recognised()
    lines = split_lines(head)
    objects = pc.starts_with(pc.ascii_ltrim_whitespace(lines), "{")
    if 2 * objects.true_count >= len(lines):
        return Recognised()
    texts: pa.Array = lines.filter(pc.and_not(opens_event(lines), objects))
    return recognise(texts)
