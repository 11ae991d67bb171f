"""Turns what a script gives for its targets into batches for tables of the store."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from opsql import errors
from opsql.connectors.files.table import conform
from opsql.connectors.store import StoreConnector
from opsql.engine.ingest.recognition import UNDATED_NS
from opsql.engine.ingest.routes import DEFAULT_TARGET, Sent
from opsql.errors import ProgrammingError, unknown_name
from opsql.schema import TIME, TIME_FIELD_NAMES
from opsql.storage.declared import check_declared
from opsql.storage.events import prepare_events
from opsql.storage.fields import merge_schemas
from opsql.storage.settings import ERRORS_TABLE
from opsql.storage.store import require_valid_name
from opsql.timestamps import check_zone
from opsql.types import as_text

NO_ROWS = pa.record_batch({})
_SAMPLE_ROWS = 20
_TIME_LIKE = re.compile(r"(?i)^(?:@?time(?:stamp)?|ts|date[_ ]?(?:time)?)$|timestamp$|_at$")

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
    _sampled: set[str] = field(default_factory=set)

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
                self._warn_of_unread_time(events, source)
                batch = self.connector.prepare(
                    table, events, declared=self.schema, time_field=self.time_field, zone=self.zone
                )
            batches[table] = _joined(batches[table], batch) if table in batches else batch
        return batches

    def _warn_of_unread_time(self, events: pa.RecordBatch, source: str) -> None:
        """Looks at the first events of each source."""
        if not events.num_rows or source in self._sampled:
            return
        self._sampled.add(source)
        sample = prepare_events(
            events[:_SAMPLE_ROWS], time_field=self.time_field, zone=self.zone, arrival_ns=UNDATED_NS
        )
        names, named = sample.schema.names, self.time_field
        undated = sample.filter(pc.equal(sample[TIME].view(pa.int64()), UNDATED_NS))
        likely = [named] if named else [n for n in names if n != TIME and _TIME_LIKE.search(n)]
        held = [name for name in likely if name in names and len(undated[name].drop_null())]
        if named and named not in names:
            reason = unknown_name("time field", named, names)
        elif 2 * undated.num_rows <= sample.num_rows or not held:
            return
        elif held[0] == named or held[0].lower() in TIME_FIELD_NAMES:
            value = as_text(undated[held[0]].drop_null())[0].as_py()[:40]
            reason = f"{value!r} in {held[0]!r} is not a time, so events get the time of loading"
        else:
            reason = f"events get the time of loading; is {held[0]!r} their --time-field?"
        warnings.warn(f"{source}: {reason}", errors.Warning, stacklevel=1)


def describe_failures(failures: pa.RecordBatch, source: str, table: str) -> pa.RecordBatch:
    """Rows for the error table, which say where each event came from and was going."""
    for name, value in (("source", source), ("target", table)):
        text = value.encode(errors="backslashreplace").decode()
        failures = failures.append_column(name, pa.repeat(text, failures.num_rows))
    return failures


def _joined(*batches: pa.RecordBatch) -> pa.RecordBatch:
    schema = reduce(merge_schemas, (batch.schema for batch in batches))
    return pa.concat_batches(conform(batch, schema) for batch in batches)
