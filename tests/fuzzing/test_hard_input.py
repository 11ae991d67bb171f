"""Input that is huge, deep, oddly named or costly is stored whole or refused by name."""

import gzip
import resource
import subprocess
from datetime import UTC, datetime, time, timedelta

import cramjam
import orjson
import pyarrow as pa
import pytest

import opsql
from tests.support.server import OPSQL

NAMES = ['a"b', "a'b", "a`b", "../up", "a/b", "a\\b", "a.b", "a b", "Logs", "logs", "LOGS", "日志"]
NAMES += ["--", "a;b", "%", "*", ".", "$0", "{0}", "?"]
ODD_LINES = {
    "huge": orjson.dumps({"message": "x" * 20_000_000}),
    "deep": b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
    "deep array": b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    "not utf-8": b'{"message": "caf\xe9"}',
    "nul": b'{"message": "a\\u0000b", "k\\u0000": "c\0d"}',
    "half a pair": b'{"message": "\\ud83d"}',
    "far future": b'{"@timestamp": "9999-12-31T23:59:59Z"}',
    "no such day": b'{"@timestamp": "2024-02-30T25:61:61Z"}',
    "vast time": b'{"@timestamp": 1e308, "ts": -99999999999999999999999}',
    "wide": orjson.dumps({f"f{n}": n for n in range(5000)}),
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def ingest(home, file):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30,) * 2)

    command = [OPSQL, "--home", home, "ingest", file, "--table", "logs"]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, timeout=120)


@pytest.mark.parametrize("kind", ODD_LINES)
def test_an_odd_line_does_not_harm_its_neighbours(server, tmp_path, kind):
    lines = b'{"n": 1, "@timestamp": "2024-03-01T00:00:00Z"}\n%b\n{"n": 2}\n' % ODD_LINES[kind]
    (tmp_path / "odd.jsonl").write_bytes(lines)
    assert ingest(tmp_path, tmp_path / "odd.jsonl").returncode == 0
    server.post(f"/api/v1/ingest/{kind.replace(' ', '_')}", lines)
    with opsql.connect(tmp_path) as embedded, server.connect() as remote:
        for connection, table in ((embedded, "logs"), (remote, quoted(kind.replace(" ", "_")))):
            found = connection.execute(
                f"SELECT n, _time FROM {table} ORDER BY _position"
            ).fetchall()
            assert [n for n, _ in found] == [1, None, 2]
            assert found[0][1] == datetime(2024, 3, 1, tzinfo=UTC)
            if kind == "huge":
                longest = connection.execute(f"SELECT max(length(message)) FROM {table}")
                assert longest.fetchall() == [(20_000_000,)]


@pytest.mark.parametrize("encoding", ["gzip", "zstd", "snappy"])
def test_a_compression_bomb_is_refused(server, encoding):
    compress = {"gzip": cramjam.gzip.compress, "zstd": cramjam.zstd.compress}
    bomb = bytes(compress.get(encoding, cramjam.snappy.compress_raw)(bytes(200 * 2**20)))
    reply = server.request(
        "POST", "/api/v1/ingest/bombs", bomb, headers={"Content-Encoding": encoding}
    )
    assert (reply.status, b"at most 67,108,864 bytes" in reply.data) == (413, True)


def test_a_file_that_unpacks_to_one_endless_line_is_refused(tmp_path):
    (tmp_path / "bomb.log.gz").write_bytes(gzip.compress(b"x" * 2**26, 1) * 100)
    done = ingest(tmp_path, tmp_path / "bomb.log.gz")
    assert (done.returncode, "over 64 MB" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("pattern", ["(a+)+$", "(a|aa)*b", "^(.*a){30}$"])
def test_a_pattern_that_would_backtrack_for_ever_is_answered(tmp_path, pattern):
    event = {"message": "a" * 5000 + "!"}
    with opsql.connect(tmp_path, timeout=60) as connection:
        connection.append("logs", [event])
        found = connection.execute("source=logs | where regexp_match(message, ?)", [pattern])
        assert found.fetchall() == []
        with pytest.raises(opsql.ProgrammingError, match="regular expression"):
            connection.execute("SELECT regexp_like(message, '(a{1,999}){1,999}b') FROM logs")
    script = f'e_set("hit", regex_match(v("message"), r"{pattern}"))'
    assert opsql.Pipeline(script).run([event]) == {"default": [event | {"hit": "false"}]}


def test_a_pattern_that_must_backtrack_fails_only_its_own_event():
    events = [{"message": "a" * 5000 + "!"}, {"message": "b"}]
    routed = opsql.Pipeline(r'e_set("hit", regex_match(v("message"), r"^(a|aa)*\1$"))').run(events)
    assert (routed["default"], len(routed["_errors"])) == ([events[1] | {"hit": "false"}], 1)


def test_odd_names_stay_names(tmp_path):
    home = tmp_path / "home"
    with opsql.connect(home) as connection:
        for number, table in enumerate(NAMES):
            connection.append(table, [{name: f"{number} {name}" for name in NAMES}])
        for _ in ("in ledgers", "in segments"):
            for number, name in enumerate(NAMES):
                value, spelled = f"{number} {name}", quoted(name)
                sql = f"SELECT {spelled}, count(*) FROM {spelled} WHERE {spelled} = ? GROUP BY 1"
                assert connection.execute(sql, [value]).fetchall() == [(value, 1)]
                connection.engine.store.store.seal(name)
        connection.execute(f'CREATE VIEW "../view" AS SELECT * FROM {quoted(NAMES[0])}')
        assert [
            column[0] for column in connection.execute('SELECT * FROM "../view"').description
        ] == NAMES
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert sorted(path.name for path in home.iterdir()) == ["store", "views"]


ARROW_VALUES = [
    (pa.array([1_500_000_000], pa.duration("ns")), timedelta(seconds=1.5), "1500 ms"),
    (pa.array([1], pa.duration("ns")), "1 ns", "1 ns"),
    (pa.array([1000], pa.time64("ns")), time(microsecond=1), "00:00:00.000001"),
    (pa.array([b"a\xff"], pa.binary(2)), b"a\xff", "a\\xff"),
    (pa.array([10**50], pa.decimal256(60, 0)), str(10**50), str(10**50)),
    (pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([7])]), "7", "7"),
]


@pytest.mark.parametrize(("values", "alone", "beside_text"), ARROW_VALUES)
def test_no_arrow_type_spoils_a_table(tmp_path, values, alone, beside_text):
    with opsql.connect(tmp_path) as connection:
        for rows, expected in (
            (pa.table({"x": values}), [alone]),
            ([{"x": "a"}], [beside_text, "a"]),
        ):
            connection.append("logs", rows)
            for _ in ("in ledgers", "in segments"):
                assert [x for (x,) in connection.execute("source=logs").fetchall()] == expected
                connection.engine.store.store.compact("logs")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('SELECT "\0" FROM (VALUES ?)', "NUL"),
        ("SELECT CAST(NULL AS INTERVAL DAY TO )", "is not supported"),
        ("SELECT array_agg(ORDER BY 1)", "needs an argument"),
        ("SELECT at_timezone(TIMESTAMP '2024-01-01 00:00:00 UTC' -> ROW(v))", "line 1"),
    ],
)
def test_sql_that_would_trip_the_parser_is_refused(tmp_path, text, reason):
    with opsql.connect(tmp_path) as connection, pytest.raises(opsql.DatabaseError, match=reason):
        connection.execute(text)
