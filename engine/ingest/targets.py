"""Turns what a script gives for its targets into batches for tables of the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import pyarrow as pa

from opsql.connectors.store import StoreConnector
from opsql.engine.ingest.routes import DEFAULT_TARGET, Sent
from opsql.engine.ingest.time_check import TimeCheck
from opsql.errors import ProgrammingError
from opsql.storage.declared import check_declared
from opsql.storage.fields import merge_schemas
from opsql.storage.settings import ERRORS_TABLE
from opsql.storage.store import require_valid_name
from opsql.timestamps import check_zone
from opsql.types import conform

NO_ROWS = pa.record_batch({})

Batches = Mapping[str, pa.RecordBatch]
"""Events as the store takes them, by table."""


@dataclass(frozen=True)
class Targets:
    """The default target is `table`, and any other is the table of its name."""

    connector: StoreConnector
    table: str
    schema: Mapping[str, str] | None = None
    time_field: str | None = None
    zone: str = "UTC"

    def __post_init__(self) -> None:
        require_valid_name("table", self.table)
        if self.table == ERRORS_TABLE:
            raise ProgrammingError(f"'{ERRORS_TABLE}' is kept for failed events; choose another")
        check_zone(self.zone)
        check_declared(self.schema or {})

    def prepare(self, sent: Sent, source: str) -> Batches:
        """The main table always gets a batch, so that it exists with its declared fields."""
        batches: dict[str, pa.RecordBatch] = {}
        if all(target != DEFAULT_TARGET for target, _ in sent):
            sent = [(DEFAULT_TARGET, NO_ROWS), *sent]
        for target, events in sent:
            table = self.table if target == DEFAULT_TARGET else target
            if table == ERRORS_TABLE:
                batch = self.connector.prepare(table, describe_failures(events, source, self.table))
            else:
                self._time_check.look(events, source)
                batch = self.connector.prepare(
                    table, events, declared=self.schema, time_field=self.time_field, zone=self.zone
                )
            batches[table] = _joined(batches[table], batch) if table in batches else batch
        return batches

    @cached_property
    def _time_check(self) -> TimeCheck:
        return TimeCheck(self.zone, "the time of loading", self.time_field, suggests_field=True)


def describe_failures(failures: pa.RecordBatch, source: str, table: str) -> pa.RecordBatch:
    """Rows for the error table, which say where each event came from and was going."""
    for name, value in (("source", source), ("target", table)):
        text = value.encode(errors="backslashreplace").decode()
        failures = failures.append_column(name, pa.repeat(text, failures.num_rows))
    return failures


def _joined(*batches: pa.RecordBatch) -> pa.RecordBatch:
    schema = reduce(merge_schemas, (batch.schema for batch in batches))
    return pa.concat_batches(conform(batch, schema) for batch in batches)
