"""Where each of a script's targets goes, and how its events are made ready for that."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import groupby
from typing import TYPE_CHECKING

import pyarrow as pa

from opsql.connectors.documents import as_documents, members_of
from opsql.connectors.store import StoreConnector
from opsql.connectors.streaming import Shipment, Sink
from opsql.engine.config import STORE_CATALOG
from opsql.engine.flows.definition import (
    Definition,
    blamed_on,
    kafka_cluster,
    kind_of,
    pulsar_service,
)
from opsql.engine.ingest.routes import DEFAULT_TARGET, Sent
from opsql.engine.ingest.targets import describe_failures
from opsql.engine.sections import Section
from opsql.errors import DataError, ProgrammingError, unknown_name
from opsql.storage.events import prepare_events
from opsql.storage.outbox import Output
from opsql.storage.settings import ERRORS_TABLE
from opsql.storage.store import Store, require_valid_name
from opsql.types import as_text

if TYPE_CHECKING:
    from opsql.engine.pipeline import Pipeline


class StoreSink:
    """The table commits the id of the last shipment with its rows."""

    def __init__(self, store: Store, table: str, pipeline: str) -> None:
        self._store, self._table, self._key = store, table, f"pipeline/{pipeline}"

    def send(self, shipment: Shipment) -> None:
        last = self._store.offsets(self._table).get(self._key, b"")
        parcel, _, number = last.decode().partition("-")
        if parcel != shipment.parcel or int(number) < shipment.number:
            offsets = {self._key: shipment.id.encode()}
            self._store.append(
                self._table, shipment.events, offsets=offsets, expected={self._key: last}
            )

    def close(self) -> None:
        pass


class Destinations:
    """A target that opsql.toml does not name is the store's table of that name."""

    def __init__(
        self, definition: Definition, connector: StoreConnector, catalogs: Mapping[str, Section]
    ) -> None:
        self._definition, self._connector, self._catalogs = definition, connector, catalogs
        self._tables = {DEFAULT_TARGET: definition.name}
        self._outside: dict[str, Sink] = {}
        source, targets = definition.source, definition.targets
        self._read_table = source.text("table") if source.text("type") == "table" else None
        with ExitStack() as opened:
            for target in targets.values:
                with blamed_on(targets, target):
                    if sink := self._configure(target):
                        self._outside[target] = opened.enter_context(closing(sink))
            self._opened = opened.pop_all()

    def check(self, script: Pipeline | None) -> None:
        for target in script.targets if script else [DEFAULT_TARGET]:
            self._check(target)

    def prepare(self, sent: Sent, source: str) -> list[Output]:
        """Each event's time is fixed here, so that every attempt sends the same."""
        outputs = []
        for target, events in _merged(sent):
            if target != ERRORS_TABLE:
                try:
                    outputs.append((target, self._prepare(target, events)))
                except (DataError, ProgrammingError) as error:
                    inputs = as_text(events.to_struct_array())
                    reasons = pa.repeat(str(error), len(inputs))
                    failures = pa.record_batch({"input": inputs, "reason": reasons})
                    outputs.append((ERRORS_TABLE, self._failures(failures, source, target)))
            else:
                outputs.append((target, self._failures(events, source, self._definition.name)))
        return outputs

    def sink(self, target: str) -> Sink:
        table = self._tables.get(target, target)
        return self._outside.get(target) or StoreSink(
            self._connector.store, table, self._definition.name
        )

    def rejections(self, shipment: Shipment, target: str) -> Shipment:
        """For the error table: what a sink refused or trimmed, as it was sent."""
        reasons = shipment.trimmed | shipment.rejected
        rows = sorted(reasons)
        inputs = as_documents(members_of(shipment.events.take(rows)), len(rows))
        failures = pa.record_batch({"input": inputs, "reason": [reasons[r] for r in rows]})
        source = f"pipeline {self._definition.name}"
        return Shipment(shipment.parcel, shipment.number, self._failures(failures, source, target))

    def close(self) -> None:
        self._opened.close()

    def _check(self, target: str) -> None:
        if target not in self._outside:
            table = self._tables.get(target, target)
            require_valid_name("table", table)
            if table == self._read_table:
                raise ProgrammingError(f"the pipeline would write to '{table}', which it reads")

    def _prepare(self, target: str, events: pa.RecordBatch) -> pa.RecordBatch:
        self._check(target)
        declared, zone = self._definition.schema, self._definition.zone
        field = self._definition.time_field
        if target in self._outside:
            return prepare_events(events, declared=declared, time_field=field, zone=zone)
        table = self._tables.get(target, target)
        return self._connector.prepare(
            table, events, declared=declared, time_field=field, zone=zone
        )

    def _failures(self, failures: pa.RecordBatch, source: str, target: str) -> pa.RecordBatch:
        return self._connector.prepare(ERRORS_TABLE, describe_failures(failures, source, target))

    def _configure(self, target: str) -> Sink | None:
        targets = self._definition.targets
        if target == ERRORS_TABLE:
            raise ProgrammingError("failed events may be unmasked, so they stay in the store")
        if isinstance(targets.values[target], dict):
            return _broker_sink(targets.section(target))
        *place, table = targets.name_parts(target)
        if place in ([], ["default"], [STORE_CATALOG], [STORE_CATALOG, "default"]):
            require_valid_name("table", table)
            if table == ERRORS_TABLE:
                raise ProgrammingError(f"'{ERRORS_TABLE}' is kept for failed events")
            self._tables[target] = table
            return None
        catalog, *schema = place
        if catalog not in self._catalogs:
            raise ProgrammingError(unknown_name("catalog", catalog, self._catalogs))
        return _catalog_sink(catalog, self._catalogs[catalog], schema, table)


def _broker_sink(section: Section) -> Sink:
    kind = kind_of(section, "kafka", "pulsar")
    topic, key = section.required_text("topic"), section.text("key")
    if kind == "kafka":
        from opsql.connectors.kafka.sink import KafkaSink

        return KafkaSink(kafka_cluster(section, "topic", "key"), topic, key)
    from opsql.connectors.pulsar.sink import PulsarSink

    return PulsarSink(pulsar_service(section, "topic", "key"), topic, key)


def _catalog_sink(catalog: str, section: Section, schema: list[str], table: str) -> Sink:
    """With a connection of its own, which it can cut without disturbing queries."""
    kind = section.required_text("type")
    if kind == "elasticsearch" and schema in ([], ["default"]):
        from opsql.connectors.elasticsearch.connector import ElasticsearchConnector
        from opsql.connectors.elasticsearch.sink import ElasticsearchSink

        if "*" in table or "," in table:
            raise ProgrammingError("events go to one index or data stream, not to a pattern")
        return ElasticsearchSink(ElasticsearchConnector(catalog, section.expanded()).client, table)
    if kind == "clickhouse" and len(schema) <= 1:
        from opsql.connectors.clickhouse.connector import ClickHouseConnector
        from opsql.connectors.clickhouse.sink import ClickHouseSink

        connector = ClickHouseConnector(catalog, section.expanded())
        return ClickHouseSink(connector, schema[0] if schema else connector.default_schema, table)
    raise ProgrammingError("this is no table of the store, of Elasticsearch or of ClickHouse")


def _merged(sent: Sent) -> Iterator[Output]:
    """Fewer and larger batches, with each target's rows still in order."""
    for target, outputs in groupby(sorted(sent, key=lambda output: output[0]), lambda o: o[0]):
        batches: Iterable[pa.RecordBatch] = (events for _, events in outputs if events.num_rows)
        for _, alike in groupby(batches, lambda batch: batch.schema.serialize().to_pybytes()):
            first, *more = alike
            yield target, pa.concat_batches([first, *more]) if more else first
