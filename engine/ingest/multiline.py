"""Lets a script's `e_multiline` say where the events of a file begin, so that blocks end there."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from opsql.connectors.files.blocks import Data, Offsets
from opsql.connectors.files.lines import line_starts
from opsql.connectors.files.text import JoinedLines
from opsql.engine.pipeline import Pipeline

# An event has the fields of its first line, and so this one tells where it began.
_START = "\0start"


class AssembledLines(JoinedLines):
    def __init__(self, head: bytes, pipeline: Pipeline) -> None:
        super().__init__(head)
        self._pipeline = pipeline

    def starts(self, data: Data) -> Offsets:
        starts = [batch[_START].to_numpy() for batch in self._events(data)]
        return np.concatenate([np.empty(0, np.int64), *starts])

    def parse(self, data: Data) -> Iterator[pa.RecordBatch]:
        return (batch.drop_columns(_START) for batch in self._events(data))

    def _events(self, data: Data) -> Iterator[pa.RecordBatch]:
        assembler = self._pipeline.assembler()
        assert assembler is not None
        starts = line_starts(data)
        for lines in super().parse(data):
            own, starts = starts[: lines.num_rows], starts[lines.num_rows :]
            if len(events := assembler.feed(lines.append_column(_START, pa.array(own)))):
                yield events
        if (held := assembler.flush()) is not None:
            yield held
