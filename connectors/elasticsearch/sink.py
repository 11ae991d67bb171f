"""Writes events to an index or a data stream with `_bulk`, each under an id that a retry keeps."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.documents import as_documents, as_lines, members_of
from opsql.connectors.elasticsearch.client import Client, RefusalError, Requests
from opsql.connectors.elasticsearch.searches import index_path
from opsql.connectors.streaming import Shipment
from opsql.strings import glued

_REQUEST_BYTES = 2**21
_CONCURRENT_REQUESTS = 4
_CREATED, _INVALID, _EXISTS, _TOO_LARGE = 201, 400, 409, 413
# These come with 400 too, but are faults of the index: the same event gets in once they are mended.
_FAULT_OF_INDEX = re.compile(
    "^(index_closed|invalid_index_name|validation)_exception"
    r"|no write index is defined|pipeline with id \[.*\] does not exist"
)


class ElasticsearchSink:
    def __init__(self, client: Client, index: str) -> None:
        self._settings = client.settings
        self._requests = Requests(client)
        self._path = f"{index_path(index)}/_bulk?filter_path=items.*.status,items.*.error"
        self._time_field = self._settings.get("time_fields", {}).get(index, "@timestamp")

    def send(self, shipment: Shipment) -> None:
        rows = shipment.due
        if not rows:
            return
        documents = as_documents(
            members_of(shipment.events.take(rows), self._time_field), len(rows)
        )
        opening, numbers = f'{{"create":{{"_id":"{shipment.id}-', pa.array(rows).cast(pa.string())
        lines = glued(opening, numbers, '"}}\n', documents)
        filled = np.cumsum(pc.binary_length(lines).to_numpy()) // _REQUEST_BYTES
        edges = [0, *(np.flatnonzero(np.diff(filled)) + 1).tolist(), len(rows)]
        unsettled = dict.fromkeys(rows, "")
        pool = ThreadPoolExecutor(min(_CONCURRENT_REQUESTS, self._settings.max_concurrent_requests))
        try:
            list(pool.map(partial(self._post, shipment, lines, unsettled), edges[:-1], edges[1:]))
        finally:
            pool.shutdown(cancel_futures=True)
            shipment.due = list(unsettled)
        for reason in unsettled.values():
            raise self._settings.failure(reason)

    def close(self) -> None:
        self._requests.stop()
        self._requests.client.close()

    def _post(
        self, shipment: Shipment, lines: pa.Array, unsettled: dict[int, str], start: int, end: int
    ) -> None:
        """Takes each row out of `unsettled`, or notes there why it is to be sent again."""
        rows = shipment.due[start:end]
        try:
            reply = self._requests.send("POST", self._path, as_lines(lines[start:end]), again=False)
        except RefusalError as refusal:
            if refusal.status != _TOO_LARGE:
                raise
            if len(rows) == 1:
                shipment.rejected[rows[0]] = str(refusal)
                del unsettled[rows[0]]
            else:
                self._post(shipment, lines, unsettled, start, start + len(rows) // 2)
                self._post(shipment, lines, unsettled, start + len(rows) // 2, end)
            return
        items = self._requests.parse(reply).get("items", ())
        if len(items) != len(rows):
            raise self._settings.failure("its answer to _bulk does not have one item an event")
        for row, item in zip(rows, items, strict=True):
            if (status := item["create"]["status"]) not in (_CREATED, _EXISTS):
                unsettled[row] = reason = _reason(item["create"])
                if status != _INVALID or _FAULT_OF_INDEX.search(reason):
                    continue
                shipment.rejected[row] = reason
            del unsettled[row]


def _reason(item: dict[str, Any]) -> str:
    error = item.get("error", {})
    reason = f"{error.get('type', item['status'])}: {error.get('reason')}"
    return reason + (f" ({error['caused_by'].get('reason')})" if "caused_by" in error else "")
