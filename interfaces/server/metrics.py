"""The server's figures, for Prometheus."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from opsql.errors import Error
from opsql.interfaces.server.service import Service
from opsql.storage import inspection


def exposition(service: Service) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    ProcessCollector(registry=registry)
    registry.register(_Figures(service))
    return generate_latest(registry)


def _family(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"opsql_{name}", meaning, labels=labels.split())
    for key, value in dict(values).items():
        family.add_metric(list(map(str, key if isinstance(key, tuple) else [key])), value)
    return family


@dataclass(eq=False)
class _Figures(Collector):
    service: Service

    def collect(self) -> Iterable[Metric]:
        parts = (self._memory, self._requests, self._store, self._pipelines, self._sources)
        return [family for part in parts for family in part()]

    def _memory(self) -> Iterator[Metric]:
        held = {(): pa.total_allocated_bytes()}
        yield _family("arrow_bytes", "Held in Arrow arrays, caches included.", "", held)

    def _requests(self) -> Iterator[Metric]:
        running, admission = self.service.running, self.service.admission
        yield _family("replies_total", "HTTP replies.", "status", self.service.replies)
        yield _family("queries_total", "Statements that ended.", "interface state", running.ended)
        yield _family("query_seconds_total", "Their time.", "", {(): running.seconds})
        yield _family("queries_running", "Statements under way.", "", {(): len(running.queries)})
        yield _family("ingested_rows_total", "Rows stored by requests.", "table", admission.rows)
        yield _family("ingested_bytes_total", "Their bytes, unpacked.", "token", admission.taken)
        yield _family("ingest_pending_bytes", "Not yet answered.", "", {(): admission.pending})

    def _store(self) -> Iterator[Metric]:
        store = self.service.engine.store.store
        rows: Counter[tuple[str, int]] = Counter()
        sizes: Counter[tuple[str, int]] = Counter()
        parts: Counter[tuple[str, int, str]] = Counter()
        readable = dict.fromkeys(store.tables(), 0)
        for table in readable:
            with suppress(Error):
                for part in inspection.describe(store, table):
                    rows[table, part.partition] += part.rows * (part.state != "deleted")
                    sizes[table, part.partition] += part.stored_bytes
                    parts[table, part.partition, part.state] += 1
                readable[table] = 1
        yield _family("table_readable", "0 if the table is damaged.", "table", readable)
        yield _family("table_rows", "Rows in the store.", "table partition", rows)
        yield _family("table_bytes", "Their bytes on disk.", "table partition", sizes)
        yield _family("table_parts", "Ledgers and segments.", "table partition state", parts)
        free = shutil.disk_usage(store.site.folder).free
        yield _family("disk_free_bytes", "On the store's disk.", "", {(): free})

    def _pipelines(self) -> Iterator[Metric]:
        flows = dict(self.service.flows)
        sent = {(n, to): rows for n, f in flows.items() for to, rows in dict(f.delivered).items()}
        yield _family("pipeline_events_total", "Events delivered.", "pipeline target", sent)
        for name, meaning, read in (
            ("running", "0 once it has failed.", lambda flow: flow.is_running),
            ("problems", "Steps that are being tried again.", lambda flow: len(flow.problems)),
            ("waiting_batches", "In its outbox.", lambda flow: flow.waiting_batches),
        ):
            values = {pipeline: read(flow) for pipeline, flow in flows.items()}
            yield _family(f"pipeline_{name}", meaning, "pipeline", values)

    def _sources(self) -> Iterator[Metric]:
        for name, meaning, key, scale in (
            ("rows", "Rows that a catalog gave.", "rows", 1),
            ("seconds", "Time spent waiting for it.", "microseconds", 1e-6),
            ("failures", "Its reads that failed.", "failures", 1),
        ):
            values = {caps.catalog: caps.usage[key] * scale for caps in self.service.engine.caps}
            yield _family(f"source_{name}_total", meaning, "catalog", values)
