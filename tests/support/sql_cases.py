"""Statements with Trino's answers, and a way to run them on the translator alone.

A line of a case file is a statement or one expression. `expression @ x: 1, 2 @ y: 'a', 'b'` tries
it on each combination of values, as columns. The next line, after `=`, is what Trino answers:
the types and rows as JSON, or "error".
"""

import json
import math
import re
from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa

from opsql.errors import ProgrammingError, unknown_name
from opsql.schema import Field, TableName, TableSchema
from opsql.translators import sql
from opsql.translators.sql import moments, walk
from opsql.translators.sql import plan as p

FOLDER = Path(__file__).parents[1] / "translators/sql/cases"
ERROR = "error"
SAMPLE = """WITH e(id, host, status, bytes, took, seen, tags) AS (VALUES
    (1, 'a', 200, BIGINT '100', 1.5e0, TIMESTAMP '2024-01-01 10:00:00.000', ARRAY['x', 'y']),
    (2, 'a', 500, NULL, 0.25e0, TIMESTAMP '2024-01-01 10:30:00.500', ARRAY[]),
    (3, 'b', 200, 300, NULL, TIMESTAMP '2024-01-02 00:00:00.000', NULL),
    (4, NULL, 404, 300, -2e0, NULL, ARRAY['y', NULL]),
    (5, 'c', NULL, 7, 8e0, TIMESTAMP '2024-02-29 23:59:59.999', ARRAY['z']),
    (6, 'a', 200, 100, 1.5e0, TIMESTAMP '2024-01-01 10:00:00.000', ARRAY['x'])),
h(host, team) AS (VALUES ('a', 'web'), ('b', 'db'), ('b', 'ops'), ('d', 'db'), (NULL, 'none'))"""


@dataclass
class Case:
    line: str
    recorded: object = None

    @property
    def zone(self):
        named = re.match(r"\[(\S+)\] ", self.line)
        return named[1] if named else "UTC"

    @property
    def statement(self):
        text = self.line.removeprefix(f"[{self.zone}] ")
        if text.startswith("WITH"):
            return f"{SAMPLE}, {text.removeprefix('WITH')}"
        if text.startswith(("SELECT", "VALUES", "(SELECT")):
            return f"{SAMPLE} {text}" if re.search(r"(FROM|JOIN) \(?[eh]\b", text) else text
        expression, *columns = text.split(" @ ")
        if not columns:
            return f"SELECT {expression}"
        pairs = [column.split(": ", 1) for column in columns]
        tables = (
            f"UNNEST(transform(ARRAY[{v}], v -> ROW(v))) WITH ORDINALITY t{n}({n}, {n}_)"
            for n, v in pairs
        )
        order = ", ".join(f"{name}_" for name, _ in pairs)
        # The array tells a failure from a null.
        return f"SELECT TRY(ARRAY[{expression}]) FROM {', '.join(tables)} ORDER BY {order}"

    def answer(self, types, rows):
        """In the form that is recorded."""
        types = [
            re.sub(r"varchar\(\d+\)", "varchar", of).replace(", ", ",").lower() for of in types
        ]
        if " @ " in self.line:
            return [types[0][6:-1], [ERROR if value is None else value[0] for [value] in rows]]
        if not re.search(r"ORDER BY [^()]*$", self.line):
            rows = sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))
        return [*types, rows]


def read_cases(path):
    cases = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("= "):
            cases[-1].recorded = json.loads(line[2:])
        elif line and not line.startswith("--"):
            cases.append(Case(line))
    return cases


CASES = [case for path in sorted(FOLDER.glob("*.txt")) for case in read_cases(path)]


def agree(ours, theirs):
    if isinstance(theirs, float) and isinstance(ours, int | float):
        return math.isclose(ours, theirs, rel_tol=1e-12)
    if isinstance(theirs, list) and isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs, strict=True))
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(agree(ours[k], theirs[k]) for k in ours)
    return type(ours) is type(theirs) and ours == theirs


def as_trino_sends(scalar, of):
    """A value as it stands in the JSON of Trino's protocol."""
    if not scalar.is_valid:
        return None
    if of.name == "array":
        return [as_trino_sends(element, of.element) for element in scalar.values]
    if of.name == "row":
        return list(map(as_trino_sends, scalar.values(), of.members, strict=True))
    if of.name == "map":
        entries = (
            map(as_trino_sends, entry.values(), of.members, strict=True) for entry in scalar.values
        )
        return {k if isinstance(k, str) else json.dumps(k): v for k, v in entries}
    if of.is_timestamp or of.name == "time":
        nanos = scalar.value * (1 if scalar.type.unit == "ns" else 1000)
        clock = moments.to_datetime(nanos, of.zone).isoformat(" ")[11 * (of.name == "time") : 19]
        fraction = f".{nanos % 10**9:09}"[: of.precision + 1].rstrip(".")
        assert nanos % 10 ** (9 - of.precision) == 0
        return f"{clock}{fraction} {of.zone}".rstrip()
    if of.name == "interval day to second":
        days, rest = divmod(abs(scalar.value), 86_400_000)
        clock = moments.to_datetime(rest * 10**6, "").strftime("%H:%M:%S.%f")[:-3]
        return f"{'-' * (scalar.value < 0)}{days} {clock}"
    value = scalar.as_py()
    if of.is_floating:
        shortest = float(scalar.cast(pa.string()).as_py())
        return shortest if math.isfinite(value) else json.dumps(value)
    writers = {"decimal": "{:f}".format, "date": str, "varbinary": lambda v: b64encode(v).decode()}
    return writers.get(of.name, lambda v: v)(value)


def rows_of(table, types):
    columns = (
        [as_trino_sends(v, of) for v in c] for c, of in zip(table.columns, types, strict=True)
    )
    return [list(row) for row in zip(*columns, strict=True)]


@cache
def _database():
    database = duckdb.connect(config={"threads": 1})
    for name, value in sql.DUCKDB_SETTINGS.items():
        database.execute(f"SET GLOBAL {name} = ?", [value])
    return database


def bind(text, tables=None, **context):
    """`tables` has an Arrow table for each name. Dots in a column's name are an object's."""

    def describe(parts):
        if parts[-1] not in (tables or {}):
            raise ProgrammingError(unknown_name("table", parts[-1], tables or {}))
        schema = tables[parts[-1]].schema
        fields = tuple(Field(f.name, f.type, path=tuple(f.name.split("."))) for f in schema)
        time_field = "ts" if "ts" in schema.names else None
        return TableName("ledger", "default", parts[-1]), TableSchema(fields, time_field)

    return sql.bind(sql.parse(text), sql.BindContext(describe, text, **context))


def run(text, tables=None, **context):
    """The result as an Arrow table, and the type of each column."""
    query = bind(text, tables, **context)
    with _database().cursor() as cursor:

        def stream(plan):
            if not isinstance(plan, p.Scan):
                return walk.map_inputs(plan, stream)
            table, name = tables[plan.table.table], f"s{id(plan)}"
            cursor.register(name, table.select([column.name for column in plan.columns] or [0]))
            return p.Stream(name, plan.columns)

        generated = sql.to_duckdb(p.Query(stream(query.plan), query.columns, query.names))
        try:
            batches = cursor.sql(generated).to_arrow_table().to_batches()
        except (duckdb.Error, OSError) as error:
            raise sql.explain_failure(str(error)) from None
    conformed = [sql.conform(batch, query.schema) for batch in batches]
    return pa.Table.from_batches(conformed, query.schema), [c.type for c in query.columns]
