"""One sealed segment, read lazily through its index."""

import logging
from collections.abc import Callable, Iterator
from threading import Lock

import pyarrow as pa

from opsql.errors import CorruptionError
from opsql.schema import POSITION
from opsql.storage.segments import parquet_file
from opsql.storage.segments.files import SegmentFiles
from opsql.storage.segments.index_file import DamagedIndexError, IndexFile
from opsql.storage.segments.layout import SegmentSummary
from opsql.storage.segments.reader import SegmentReader
from opsql.storage.segments.writer import rebuild_index

_BATCH_ROWS = 2**16
_log = logging.getLogger(__name__)


class Segment:
    def __init__(self, files: SegmentFiles, summary: SegmentSummary) -> None:
        self.summary = summary
        self.files = files
        self._reader: SegmentReader | None = None
        self._repair_lock = Lock()

    def read[T](self, work: Callable[[SegmentReader], T]) -> T:
        """Run `work`, and once more if it meets damage that can be mended."""
        try:
            return work(self._open())
        except DamagedIndexError:
            self._repair_index()
        except CorruptionError:
            if not self.files.discard_copy():
                raise
            self.close()
        return work(self._open())

    def batches(self) -> Iterator[pa.RecordBatch]:
        """All rows in order of arrival. Rare fields stay packed: see `unpack_sparse`."""
        rows = parquet_file.decode(self._checked_parquet()).sort_by(POSITION)
        yield from rows.to_batches(_BATCH_ROWS)

    def verify(self) -> None:
        self._checked_parquet()
        self._repair_index()

    def close(self) -> None:
        """Forget all that is cached."""
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.cache.clear()

    def _checked_parquet(self) -> pa.Buffer:
        try:
            return parquet_file.read_checked(self.files, self.summary.checksum)
        except CorruptionError:
            if not self.files.discard_copy():
                raise
        return parquet_file.read_checked(self.files, self.summary.checksum)

    def _open_index(self) -> IndexFile:
        index = IndexFile(self.files)
        if index.facts["checksum"] != self.summary.checksum:
            raise DamagedIndexError(self.files.index)
        return index

    def _open(self) -> SegmentReader:
        reader = self._reader
        if reader is None:
            reader = SegmentReader(self.files, self._open_index(), self.summary)
            self._reader = reader
        return reader

    def _repair_index(self) -> None:
        with self._repair_lock:
            try:
                self._open_index().verify()
            except DamagedIndexError as damage:
                rebuild_index(self.files.index, self._checked_parquet())
                self.files.share_index()
                _log.warning("%s, and has been rebuilt", damage)
            self.close()
