"""A logical table as the planner sees it: one source, which answers any scan exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from textwrap import indent

import pyarrow as pa

from opsql.connectors import aggregation, ranking
from opsql.connectors.contract import Scan, Support
from opsql.connectors.predicates import Predicate
from opsql.engine.execution.control import Batches, Control
from opsql.engine.execution.sources import Source
from opsql.engine.logical.part import Part, PartRequest
from opsql.schema import TableSchema

_Asked = list[tuple[Part, PartRequest, Source]]


@dataclass
class LogicalTable:
    schema: TableSchema
    parts: Sequence[Part]
    control: Control
    _asked: dict[Scan, _Asked] = field(default_factory=dict, init=False)

    def supports(self, predicate: Predicate) -> Support:
        return Support.EXACT

    def accepts(self, scan: Scan) -> bool:
        if scan.grouping:
            return aggregation.can_group(scan.grouping, self.schema)
        return ranking.can_rank(scan.order, scan.limit or 0, self.schema)

    def explain(self, scan: Scan) -> str:
        asked = self._asked.get(scan) or self._requests(scan)
        lines = []
        for part in self.parts:
            lines.append(f"part {part.name}:")
            for _, request, source in (entry for entry in asked if entry[0] is part):
                lines.append(indent(source.describe(), "  "))
                if request.rest:
                    what = "a filter" if request.rest.filters else "the grouping or limit"
                    lines.append(f"  not pushed: {what} runs here: the part cannot do it exactly")
                break
            else:
                lines.append("  not asked: it can hold no matching row")
        return "\n".join(lines)

    def read(self, scan: Scan) -> Batches:
        asked = self._asked[scan] = self._requests(scan)
        for _, _, source in asked:
            source.begin()
        return self._merge(scan, asked)

    def _requests(self, scan: Scan) -> _Asked:
        requests = ((part, part.request(_with_sort_keys(scan))) for part in self.parts)
        return [(p, r, Source(p.table, r.scan, self.control)) for p, r in requests if r]

    def _merge(self, scan: Scan, asked: _Asked) -> Batches:
        batches: Iterator[pa.RecordBatch] = chain.from_iterable(
            part.finish(_with_sort_keys(scan), request, source.read())
            for part, request, source in asked
        )
        try:
            if scan.grouping:
                partials = (pa.Table.from_batches([batch]) for batch in filter(len, batches))
                yield from aggregation.merge(scan, self.schema, partials).to_batches()
                return
            if scan.limit is not None:
                batches = ranking.first_rows(batches, scan.order, scan.limit)
            yield from (batch.select(scan.columns) for batch in batches)
        finally:
            for _, _, source in asked:
                source.close()

    def close(self) -> None:
        """The parts are closed with the statement that opened them."""


def _with_sort_keys(scan: Scan) -> Scan:
    columns = dict.fromkeys((*scan.columns, *(key.field for key in scan.order)))
    return replace(scan, columns=tuple(columns))
