"""A catalog of Arrow tables that records its requests, with abilities and faults set by a test."""

from dataclasses import dataclass, field

import pyarrow as pa

from opsql.connectors.contract import Scan, Support
from opsql.connectors.evaluate import answer
from opsql.schema import Field, TableSchema, find_time_field


@dataclass
class MemorySource:
    tables: dict[str, pa.Table]
    support: Support = Support.EXACT
    computes: bool = True
    """Whether it takes groupings and limits."""
    before_batch: object = None
    """Called with each batch's number, to wait or to fail."""
    scans: list[tuple[str, Scan]] = field(default_factory=list)
    rows_given: int = 0
    open_tables: int = 0
    default_schema = "default"

    def list_schemas(self):
        return ["default"]

    def list_tables(self, schema):
        return list(self.tables) if schema == "default" else []

    def open_table(self, schema, name):
        if name not in self.list_tables(schema):
            return None
        self.open_tables += 1
        return _Table(self, name)

    def close(self):
        pass


class _Table:
    def __init__(self, source, name):
        self._source, self._name = source, name
        fields = tuple(Field(column.name, column.type) for column in source.tables[name].schema)
        self.schema = TableSchema(fields, find_time_field(fields))

    def supports(self, predicate):
        return self._source.support

    def accepts(self, scan):
        return self._source.computes

    def explain(self, scan):
        return repr(scan)

    def read(self, scan):
        source = self._source
        source.scans.append((self._name, scan))
        if source.support is Support.SUPERSET:
            assert scan.grouping is None
            assert scan.limit is None
            scan = Scan(scan.columns)
        rows = source.tables[self._name].to_batches(max_chunksize=5000)
        for number, batch in enumerate(answer(scan, self.schema, rows)):
            if source.before_batch:
                source.before_batch(number)
            source.rows_given += len(batch)
            yield batch

    def close(self):
        self._source.open_tables -= 1
