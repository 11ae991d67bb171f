"""Elasticsearch's `_bulk`: stores each document, and has an item for each in reply."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsql.connectors.files.json_lines import OPENS_OBJECT, holds_only_objects, parse_json_lines
from opsql.connectors.files.json_values import load_json
from opsql.connectors.files.lines import escape_stray_bytes
from opsql.engine.access import AccessError
from opsql.engine.intake.intake import Receipt
from opsql.errors import DataError, NotSupportedError, ProgrammingError
from opsql.interfaces.formats.cells import as_json
from opsql.interfaces.server.ingest.bulk_actions import read_request
from opsql.strings import glued, run_together

MAX_ID_BYTES = 512

Rows = NDArray[np.intp]
Store = Callable[[str, Iterable[pa.RecordBatch], pa.Array | None], Receipt]

_CREATED = 0


class Bulk:
    def __init__(self, body: bytes, index: str) -> None:
        (self._kinds, self._codes, self._ids), self._documents = read_request(body, index)
        self._endings: list[dict[str, object]] = [{"status": 201, "result": "created"}]
        self._fates = np.full(len(self._codes), _CREATED)
        """For each action, one of the endings."""

    def store(self, store: Store) -> None:
        codes_by_table: dict[str | None, list[int]] = defaultdict(list)
        for code, (verb, table, _) in enumerate(self._kinds):
            codes_by_table[table if verb in ("index", "create") else None].append(code)
        lengths = pc.binary_length(self._ids).fill_null(1).to_numpy()
        unfit = np.flatnonzero((lengths == 0) | (lengths > MAX_ID_BYTES))
        self._refuse(unfit, f"an id has 1 to {MAX_ID_BYTES} bytes")
        for name, codes in codes_by_table.items():
            rows = np.flatnonzero(np.isin(self._codes, codes) & (self._fates == _CREATED))
            try:
                if name is None:
                    raise NotSupportedError(
                        "opsql only adds events: it neither updates nor deletes"
                    )
                self._store_rows(name, self._without_repeats(rows), store)
            except AccessError as error:
                self._refuse(rows, str(error), "security_exception", 403)
            except (ProgrammingError, DataError, NotSupportedError) as error:
                self._refuse(rows, str(error))

    def reply(self, took_ms: int) -> bytes:
        """Some shippers look for the exact text from `"errors"` to the bracket."""
        openings = [orjson.dumps({k.verb: {"_index": k.table}})[:-2] + b"," for k in self._kinds]
        ids = glued('"_id":', as_json(self._ids), ",")
        endings = [orjson.dumps(ending)[1:] + b"}" for ending in self._endings]
        items = glued(
            pa.array(openings, pa.string()).take(self._codes),
            pc.if_else(self._ids.is_valid(), ids, ""),
            pa.array(endings, pa.string()).take(self._fates),
        )
        errors = b"true" if any("error" in ending for ending in self._endings) else b"false"
        listed = run_together(items, ",")
        return b'{"took":%d,"errors":%b,"items":[%b]}' % (took_ms, errors, listed)

    def _end(self, rows: Rows, **ending: object) -> None:
        if len(rows):
            self._fates[rows] = len(self._endings)
            self._endings.append(ending)

    def _refuse(
        self, rows: Rows, reason: str, kind: str = "illegal_argument_exception", status: int = 400
    ) -> None:
        self._end(rows, status=status, error={"type": kind, "reason": reason})

    def _repeat(self, rows: Rows) -> None:
        creates = np.array([kind.verb == "create" for kind in self._kinds])[self._codes[rows]]
        reason = "a document with this id is already stored"
        self._refuse(rows[creates], reason, "version_conflict_engine_exception", 409)
        self._end(rows[~creates], status=200, result="noop")

    def _without_repeats(self, rows: Rows) -> Rows:
        ids = self._ids.take(rows)
        first_places = pc.index_in(ids, ids, skip_nulls=True).fill_null(len(rows)).to_numpy()
        is_repeat = first_places < np.arange(len(rows))
        self._repeat(rows[is_repeat])
        return np.asarray(rows[~is_repeat])

    def _parsed(self, rows: Rows) -> list[pa.RecordBatch]:
        every = self._documents
        chosen = every if len(rows) == len(every) else map(every.__getitem__, rows.tolist())
        return list(parse_json_lines(b"\n".join(chosen) + b"\n")) if len(rows) else []

    def _store_rows(self, table: str, rows: Rows, store: Store) -> None:
        batches = self._parsed(rows)
        if sum(map(len, batches)) != len(rows) or not all(map(holds_only_objects, batches)):
            is_sound = np.array([_is_object(self._documents[row]) for row in rows.tolist()])
            if not is_sound.all():
                reason = "the document is not a JSON object"
                self._refuse(rows[~is_sound], reason, "document_parsing_exception")
                batches = self._parsed(rows := rows[is_sound])
        ids = self._ids.take(rows)
        if repeated := store(table, batches, ids if ids.null_count < len(ids) else None).repeated:
            self._repeat(rows[np.asarray(pc.is_in(ids, pa.array(repeated)))])


def _is_object(line: bytes) -> bool:
    with suppress(ValueError):
        return bool(OPENS_OBJECT.match(line)) and orjson.loads(line) is not None
    # The store also takes stray bytes and vast numbers, which orjson does not.
    with suppress(ValueError, RecursionError):
        return isinstance(load_json(escape_stray_bytes(line, backslash="\\\\").decode()), dict)
    return False
