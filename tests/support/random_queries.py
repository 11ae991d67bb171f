"""Seeded rows and queries, with DuckDB's answer on the raw rows as the independent one."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa

START = datetime(2024, 3, 1, tzinfo=UTC)
HOSTS = ["web-1", "web-2", "Web-1", "db-1", "cache", "it's"]
LEVELS = ["info", "warn", "error"]
STATUSES = [200, 204, 404, 500, 503]
WORDS = ["timeout", "refused", "disk", "full", "login"]


def make_logs(count=300):
    rng = random.Random(1)

    def maybe(value):
        return None if rng.random() < 0.15 else value

    rows = [
        {
            "id": number,
            # Many fall exactly on an hour, where ranges and buckets meet.
            "ts": START + timedelta(hours=rng.randrange(72), milliseconds=rng.choice([0, 1, 9**6])),
            "host": maybe(rng.choice(HOSTS)),
            "level": rng.choice(LEVELS),
            "status": maybe(rng.choice(STATUSES)),
            "bytes": maybe(rng.randrange(-5, 1000)),
            "latency": maybe(rng.randrange(400) / 4),
            "message": " ".join(rng.sample(WORDS, 2)),
        }
        for number in range(count)
    ]
    table = pa.Table.from_pylist(rows)
    return table.set_column(1, "ts", table["ts"].cast(pa.timestamp("ms", "UTC")))


def make_hosts():
    """One host twice, one that logs nothing, one missing and one null."""
    return pa.table(
        {
            "name": ["web-1", "web-1", "web-2", "db-1", "it's", "idle", None],
            "rack": ["a", "b", "a", None, "c", "c", "d"],
            "cores": [4, 8, 4, 16, None, 2, 1],
        }
    )


class Reference:
    def __init__(self, **tables):
        self._database = duckdb.connect()
        self._database.execute("SET TimeZone = 'UTC'")
        holds = "coalesce(word IN string_split(text, ' '), false)"
        self._database.execute(f"CREATE MACRO match_text(word, text) AS {holds}")
        for name, rows in tables.items():
            self._database.from_arrow(rows).create(name)

    def rows(self, sql):
        table = self._database.sql(sql).to_arrow_table()
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def comparable(rows, *, ordered=False):
    def plain(value):
        if isinstance(value, datetime):
            return value.timestamp()
        return round(float(value), 6) + 0.0 if type(value) in (int, float, Decimal) else value

    rows = [tuple(map(plain, row)) for row in rows]
    return rows if ordered else sorted(rows, key=repr)


def check_random_queries(connection, reference, logs, hosts, seeds):
    """Each shape runs with several sets of values, so that cached plans are checked too."""
    for seed in seeds:
        for values, pushdown in ((0, False), (0, True), (1, True), (2, True)):
            text, sql, ordered = _Query(seed, values).any()
            text = text.format(logs=logs, hosts=hosts)
            connection.execute(f"SET SESSION pushdown = {pushdown}")
            got = connection.execute(text).fetchall()
            wanted = reference.rows(sql.format(logs="logs", hosts="hosts"))
            assert comparable(got, ordered=ordered) == comparable(wanted, ordered=ordered), (
                f"seed {seed}, pushdown {pushdown}: {text}"
            )


def _quoted(text):
    return "'" + text.replace("'", "''") + "'"


class _Query:
    def __init__(self, seed, values):
        self._shape = random.Random(seed)
        self._values = random.Random(f"{seed} {values}")

    def _pick(self, *choices):
        return self._shape.choice(choices)

    def _some(self, choices, least, most):
        return self._shape.sample(choices, self._shape.randint(least, most))

    def _time(self):
        return f"{START + timedelta(hours=self._values.randrange(-2, 75)):%Y-%m-%d %H:%M:%S}"

    def _test(self):
        value, sign = self._values.choice, self._pick("=", "<>", "<", "<=", ">", ">=")
        return self._pick(
            f"host {sign} {_quoted(value(HOSTS))}",
            f"level {self._pick('IN', 'NOT IN')} ('{value(LEVELS)}', '{value(LEVELS)}')",
            f"status {sign} {value(STATUSES)}",
            f"status {self._pick('IN', 'NOT IN')} ({value(STATUSES)}, NULL)",
            f"bytes {sign} {value(range(1000))}.5",
            f"bytes BETWEEN {value(range(500))} AND {value(range(300, 1000))}",
            f"latency {sign} {value(range(100))}",
            f"{self._pick('host', 'status', 'latency')} IS {self._pick('', 'NOT ')}NULL",
            f"host LIKE '{value(['web%', '%-1', '_eb-_'])}'",
            f"ts {sign} TIMESTAMP '{self._time()} UTC'",
            f"date_trunc('{self._pick('hour', 'day')}', ts) {sign} TIMESTAMP '{self._time()} UTC'",
            f"CAST(ts AS date) {sign} DATE '{self._time()[:10]}'",
            f"date_trunc('month', ts) {sign} TIMESTAMP '2024-0{value('234')}-01 00:00:00 UTC'",
            f"match_text('{value(WORDS)}', message)",
            f"lower(host) = '{value(['web-1', 'cache'])}'",
            f"bytes {sign} status",
        )

    def _condition(self, depth=0):
        form = self._pick("test", "test", "AND", "OR", "NOT") if depth < 2 else "test"
        if form == "test":
            return self._test()
        if form == "NOT":
            return f"NOT ({self._condition(depth + 1)})"
        return f"({self._condition(depth + 1)} {form} {self._condition(depth + 1)})"

    def _where(self):
        return self._pick("", f" WHERE {self._condition()}", f" WHERE {self._condition()}")

    def _order(self, keys):
        directions = ("", " DESC", " NULLS FIRST", " DESC NULLS FIRST")
        return ", ".join(f"{key}{self._pick(*directions)}" for key in keys)

    def _rows(self, source="{logs}"):
        columns = self._some(["ts", "host", "status", "bytes", "latency", "bytes + 1"], 1, 3)
        sql = f"SELECT id, {', '.join(columns)} FROM {source}{self._where()}"
        if self._pick(True, False):
            return sql, False
        order = self._order([*self._some(["ts", "host", "status", "latency"], 0, 2), "id"])
        return (
            f"{sql} ORDER BY {order} OFFSET {self._pick(0, 0, 3)} LIMIT {self._pick(1, 20)}",
            True,
        )

    def _groups(self, source="{logs}", more_keys=(), more_measures=()):
        keys = ["host", "level", "status", "date_trunc('hour', ts)", "CAST(ts AS date)"]
        keys = self._some([*keys, "lower(host)", "status >= 500", "hour(ts)", *more_keys], 0, 2)
        measures = [
            *("count(*)", "count(*)", "count(status)", "count(DISTINCT host)", "sum(bytes)"),
            *("avg(bytes)", "sum(latency)", "max(latency)", "min(host)", "max(ts)", "max(7)"),
            *("count(*) FILTER (WHERE level = 'error')", "avg(status + 1)", "sum(DISTINCT status)"),
            *("sum(CASE WHEN status >= 500 THEN 1 ELSE 0 END)", *more_measures),
        ]
        measures = self._some(measures, 1, 3)
        sql = f"SELECT {', '.join(keys + measures)} FROM {source}{self._where()}"
        if not keys:
            return sql, False
        sql += f" GROUP BY {', '.join(keys)}" + self._pick("", "", " HAVING count(*) > 3")
        if self._pick(True, False):
            return sql, False
        return f"{sql} ORDER BY count(*) DESC, {self._order(keys)} LIMIT 4", True

    def _joined(self):
        kind = self._pick("INNER", "INNER", "LEFT", "RIGHT", "FULL")
        few = f"(SELECT * FROM {{hosts}} WHERE cores > {self._values.choice([1, 4, 99])}) h"
        sides = self._shape.sample(["{logs} l", self._pick("{hosts} h", few)], 2)
        also = self._pick("", "", " AND rack = 'a'", " AND status = 500", " AND bytes > cores * 50")
        return f"{sides[0]} {kind} JOIN {sides[1]} ON host = name{also}"

    def _join_rows(self):
        return f"SELECT id, host, name, rack FROM {self._joined()}{self._where()}", False

    def _join_groups(self):
        measures = ("sum(cores)", "avg(cores)", "count(rack)", "max(rack)", "count(*)")
        return self._groups(self._joined(), ("rack", "rack", "name"), measures)

    def _union(self):
        """The second branch lacks some fields, as tables that are searched together often do."""
        fields = ["host", "level", "status", "bytes", "latency"]
        lacking = self._some(fields, 0, 2)
        rest = ", ".join(f"NULL AS {name}" if name in lacking else name for name in fields)
        both = (
            f"(SELECT id, ts, message, {', '.join(fields)} FROM {{logs}}{self._where()} UNION ALL"
            f" SELECT id + 1000, ts, message, {rest} FROM {{logs}}{self._where()}) u"
        )
        return self._pick(self._groups, self._groups, self._rows)(both)

    def _subquery(self):
        inner = (
            f"(SELECT name FROM {{hosts}} WHERE {self._pick('true', 'cores > 3', 'cores > 99')})"
        )
        first = f"(SELECT * FROM {{logs}}{self._where()} ORDER BY id LIMIT 40)"
        other = "(SELECT 1 FROM {hosts} WHERE name = host AND cores > 3)"
        return self._pick(
            f"SELECT id FROM {{logs}} WHERE host {self._pick('IN', 'NOT IN')} {inner}",
            f"SELECT id FROM {{logs}} WHERE {self._pick('', 'NOT ')}EXISTS {other}",
            f"SELECT id FROM {first} WHERE {self._condition()}",
            f"SELECT rack, count(*) FROM {first} l JOIN {{hosts}} ON host = name GROUP BY rack",
            f"SELECT k, count(*) FROM (SELECT host AS k FROM {{logs}}{self._where()} UNION "
            f"{self._pick('', 'ALL')} SELECT name FROM {{hosts}}) WHERE k <> 'db-1' GROUP BY k",
        ), False

    def _window(self):
        function = self._pick("row_number()", "rank()", "sum(bytes)", "count(status)", "lag(bytes)")
        over = (
            f"PARTITION BY {self._pick('host', 'level')} ORDER BY {self._order(['status', 'id'])}"
        )
        inner = f"SELECT *, {function} OVER ({over}) AS w FROM {{logs}}{self._where()}"
        return f"SELECT id, w FROM ({inner}){self._where()}", False

    def _search(self):
        value = self._values.choice
        word, status, level, time = value(WORDS), value(STATUSES), value(LEVELS), self._time()
        clauses = [
            (word, f"match_text('{word}', message)"),
            (f"NOT message={word}", f"NOT match_text('{word}', message)"),
            (f"status>={status}", f"status >= {status}"),
            (f"NOT status={status}", f"status IS DISTINCT FROM {status}"),
            (f"level!={level}", f"level <> '{level}'"),
            ("host=web-*", "host LIKE 'web-%'"),
            (f"earliest='{time}'", f"ts >= TIMESTAMP '{time}'"),
        ]
        clauses = self._some(clauses, 0, 3)
        rows = f"FROM {{logs}} WHERE {' AND '.join(['true', *(sql for _, sql in clauses)])}"
        pipes, sql, ordered = self._pick(
            ("stats count()", f"SELECT count(*) {rows}", False),
            ("stats sum(bytes) by host", f"SELECT sum(bytes), host {rows} GROUP BY 2", False),
            (
                "stats count() by span(ts, 1d)",
                f"SELECT count(*), date_trunc('day', ts) {rows} GROUP BY 2",
                False,
            ),
            ("sort -id | head 5 | fields id", f"SELECT id {rows} ORDER BY id DESC LIMIT 5", True),
            (
                f"where bytes > {status} | fields id",
                f"SELECT id {rows} AND bytes > {status}",
                False,
            ),
        )
        return f"source={{logs}} {' '.join(text for text, _ in clauses)} | {pipes}", sql, ordered

    def any(self):
        """The text for opsql, the SQL for DuckDB, and whether the rows' order is defined."""
        kinds = (self._rows, self._groups, self._groups, self._join_rows, self._join_groups)
        kinds += (self._join_groups, self._union, self._union, self._subquery, self._window)
        kind = self._pick(*kinds, None, None)
        if kind is None:
            return self._search()
        sql, ordered = kind()
        return sql, sql, ordered
