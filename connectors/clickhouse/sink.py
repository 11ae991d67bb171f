"""Inserts events into a MergeTree table, each batch under a token that makes a retry harmless."""

import re
from collections.abc import Iterator
from contextlib import closing

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.clickhouse.connector import ClickHouseConnector
from opsql.connectors.clickhouse.sessions import RefusalError
from opsql.connectors.clickhouse.types import identifier, quote
from opsql.connectors.documents import Member, as_documents, as_lines, members_of
from opsql.connectors.streaming import Shipment
from opsql.types import as_text

# Set on each insert, since a user's profile may say otherwise.
_READING = (
    "date_time_input_format = 'best_effort', input_format_skip_unknown_fields = 1,"
    " input_format_allow_errors_num = 0, input_format_allow_errors_ratio = 0, async_insert = 0,"
    " date_time_overflow_behavior = 'throw'"
)
_WRITING = "insert_deduplicate = 1, max_partitions_per_insert_block = 0"
BAD_VALUE_CODES = {
    6: "CANNOT_PARSE_TEXT",
    25: "CANNOT_PARSE_ESCAPE_SEQUENCE",
    26: "CANNOT_PARSE_QUOTED_STRING",
    27: "CANNOT_PARSE_INPUT_ASSERTION_FAILED",
    38: "CANNOT_PARSE_DATE",
    41: "CANNOT_PARSE_DATETIME",
    53: "TYPE_MISMATCH",
    69: "ARGUMENT_OUT_OF_BOUND",
    70: "CANNOT_CONVERT_TYPE",
    72: "CANNOT_PARSE_NUMBER",
    117: "INCORRECT_DATA",
    130: "CANNOT_READ_ARRAY_FROM_TEXT",
    131: "TOO_LARGE_STRING_SIZE",
    321: "VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE",
    376: "CANNOT_PARSE_UUID",
    407: "DECIMAL_OVERFLOW",
    467: "CANNOT_PARSE_BOOL",
    675: "CANNOT_PARSE_IPV4",
    676: "CANNOT_PARSE_IPV6",
    691: "UNKNOWN_ELEMENT_OF_ENUM",
}
_HOLDS_INTEGERS = re.compile(r"(?:\w+\(|Map\([^,]+, )*(?P<unsigned>U?)Int(?P<bits>8|16|32|64)\)*")
_DESCRIBE = """
SELECT engine, engine_full, (
    SELECT any(value) FROM system.merge_tree_settings
    WHERE name = 'non_replicated_deduplication_window')
FROM system.tables WHERE database = {} AND name = {}"""
_COLUMNS = """
SELECT name, type FROM system.columns
WHERE database = {} AND table = {} AND default_kind IN ('', 'DEFAULT') ORDER BY position"""


class ClickHouseSink:
    def __init__(self, connector: ClickHouseConnector, database: str, table: str) -> None:
        self._connector = connector
        self._place = database, table
        self._name = f"{database}.{table}"
        self._identifier = f"{identifier(database)}.{identifier(table)}"

    def send(self, shipment: Shipment) -> None:
        # Asked each time, because the table may be altered or made again at any moment.
        self._require_deduplication()
        columns = {row[0]: row[1] for row in self._ask(_COLUMNS)}
        members = list(self._for_columns(shipment, columns))
        lines = as_documents(members, shipment.events.num_rows)
        overflowing = dict(_overflowing(members, columns))
        _reject(shipment, overflowing)
        try:
            self._insert(shipment, lines)
        except RefusalError as error:
            if error.code not in BAD_VALUE_CODES:
                raise
            structure = ", ".join(f"{identifier(name)} {kind}" for name, kind in columns.items())
            _reject(shipment, overflowing | dict(self._unreadable(lines, 0, structure)))
            self._insert(shipment, lines)

    def close(self) -> None:
        self._connector.close()

    def _insert(self, shipment: Shipment, lines: pa.Array) -> None:
        if shipment.due:
            token = f"insert_deduplication_token = {quote(shipment.id)}"
            rows = lines.take(shipment.due) if shipment.rejected else lines
            self._execute(self._identifier, f"{_READING}, {_WRITING}, {token}", rows)

    def _unreadable(self, lines: pa.Array, first: int, structure: str) -> Iterator[tuple[int, str]]:
        """Found by halving, on a table that stores nothing, so that the rest go in as one block."""
        try:
            self._execute(f"FUNCTION null({quote(structure)})", _READING, lines)
        except RefusalError as error:
            if error.code not in BAD_VALUE_CODES:
                raise
            if len(lines) == 1:
                yield first, str(error)
                return
        else:
            return
        half = len(lines) // 2
        yield from self._unreadable(lines[:half], first, structure)
        yield from self._unreadable(lines[half:], first + half, structure)

    def _execute(self, table: str, settings: str, lines: pa.Array) -> None:
        statement = f"INSERT INTO {table} SETTINGS {settings} FORMAT JSONEachRow\n"
        self._connector.session.insert(statement.encode() + as_lines(lines))

    def _for_columns(self, shipment: Shipment, columns: dict[str, str]) -> Iterator[Member]:
        shipment.trimmed.clear()
        for path, values in members_of(shipment.events, self._time_field()):
            name = ".".join(path)
            if name in columns:
                # As text, 2.0 is "2", which an integer column accepts.
                is_float = pa.types.is_floating(values.type) and "Int" in columns[name]
                yield (name,), as_text(values) if is_float else values
            elif path[0] in columns or any(c.startswith(f"{name}.") for c in columns):
                yield path, values
            else:
                reason = f"{self._name} has no column for the field {name!r}, and stored the rest"
                rows = pc.indices_nonzero(values.is_valid()).to_pylist()
                shipment.trimmed |= dict.fromkeys(rows, reason)

    def _time_field(self) -> str | None:
        table = self._connector.open_table(*self._place)
        if table is None:
            return None
        with closing(table):
            return table.schema.time_field

    def _require_deduplication(self) -> None:
        """Without it the token is ignored, and a retry would store its events twice."""
        failure = self._connector.settings.failure
        described = self._ask(_DESCRIBE)
        if not described:
            raise failure(f"there is no table {self._name}; create it")
        ((engine, definition, default_window),) = described
        if not engine.endswith("MergeTree"):
            raise failure(f"{self._name} is a {engine}; only a MergeTree recognises a retry")
        is_replicated = engine.startswith(("Replicated", "Shared"))
        setting = f"{'' if is_replicated else 'non_'}replicated_deduplication_window"
        found = re.search(rf"\b{setting} = '?(\d+)", definition)
        if found[1] == "0" if found else not is_replicated and default_window == "0":
            raise failure(
                f"{self._name} would store a retry twice; run:"
                f" ALTER TABLE {self._identifier} MODIFY SETTING {setting} = 1000"
            )

    def _ask(self, template: str) -> tuple[tuple[str, ...], ...]:
        return self._connector.ask(template.format(*map(quote, self._place)))


def _reject(shipment: Shipment, reasons: dict[int, str]) -> None:
    shipment.rejected = reasons
    shipment.due = [row for row in range(shipment.events.num_rows) if row not in reasons]


def _overflowing(members: list[Member], columns: dict[str, str]) -> Iterator[tuple[int, str]]:
    """ClickHouse would store 300 in a UInt8 as 44, and no setting makes that an error."""
    for (name, *_), values in members:
        if not (found := _HOLDS_INTEGERS.fullmatch(columns.get(name, ""))):
            continue
        rows = pa.arange(0, len(values))
        while pa.types.is_list(values.type):
            rows, values = rows.take(values.value_parent_indices()), values.flatten()
        span = 1 << int(found["bits"])
        least = 0 if found["unsigned"] else -span // 2
        texts = pl.Series(as_text(values))
        fits = texts.cast(pl.Int128, strict=False).is_between(least, least + span - 1)
        overflows = texts.str.contains(r"^[+-]?\d+$") & ~fits.fill_null(False)
        reason = f"the value of {name!r} does not fit its column, a {columns[name]}"
        yield from ((row, reason) for row in rows.filter(overflows.to_arrow()).to_pylist())
