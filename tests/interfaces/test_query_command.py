import csv
import io
import json
import socket
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import opsql
from opsql.interfaces.cli.main import main

ROWS = [
    {"ts": "2024-01-01T00:00:00.5Z", "n": -1, "s": 'a,"b"\n日本', "tags": ["x"], "o": {"k": 1.5}},
    {"ts": "2024-01-02T00:00:00Z", "n": None, "s": "=1+1\x1b[2J", "tags": [], "o": {"k": 2.5}},
]


@pytest.fixture
def run(tmp_path, capsysbinary):
    with opsql.connect(tmp_path) as conn:
        conn.append("logs", ROWS)

    def run_command(*arguments):
        status = main([*arguments, "--home", str(tmp_path)])
        output, errors = capsysbinary.readouterr()
        return status, output, errors.decode()

    return run_command


def test_json_formats_give_back_the_events(run):
    assert json.loads(run("query", "source=logs", "--format", "json")[1]) == ROWS
    lines = run("query", "SELECT * FROM logs", "--format", "jsonl")[1].splitlines()
    assert list(map(json.loads, lines)) == ROWS
    assert json.loads(run("query", "source=logs absent", "--format", "json")[1]) == []


def test_json_has_no_repeated_name_and_no_bare_nan(run):
    _, output, _ = run("query", "SELECT nan() AS a, 1.50 AS a", "--format", "jsonl")
    assert output == b'{"a":"NaN","a_2":1.50}\n'


def test_csv_keeps_text_from_becoming_a_formula(run):
    _, output, _ = run("query", "SELECT n, s FROM logs", "--format", "csv")
    assert list(csv.reader(io.StringIO(output.decode()))) == [
        ["n", "s"],
        ["-1", ROWS[0]["s"]],
        ["", "'" + ROWS[1]["s"]],
    ]


def test_parquet(run):
    _, output, _ = run("query", "SELECT ts, o FROM logs WHERE n IS NULL", "--format", "parquet")
    assert pq.read_table(io.BytesIO(output)).to_pylist() == [
        {"ts": datetime(2024, 1, 2, tzinfo=UTC), "o": {"k": 2.5}}
    ]


def test_table_shows_control_characters_as_text(run):
    _, output, _ = run("query", "SELECT n, s, ts FROM logs", "--tz", "Asia/Tokyo")
    assert output.decode().splitlines() == [
        "   n  s              ts",
        "----  -------------  ---------------------------",
        '  -1  a,"b"\\n日本    2024-01-01T09:00:00.5+09:00',
        "NULL  =1+1\\u001b[2J  2024-01-02T09:00:00+09:00",
    ]


def test_lang_decides_against_the_first_word(run):
    assert run("query", "drop source=logs")[0] == 1
    assert run("query", "drop source=logs", "--lang", "search")[0] == 0


def test_explain(run):
    status, output, _ = run("explain", "source=logs n<0 | stats count()", "--analyze")
    assert status == 0
    assert all(part in output for part in (b"SELECT", b"ledger.default.logs:", b"gave 1 row"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SELECT n\nFORM logs", ["line 2, column 1", "did you mean FROM?"]),
        ("SELEC n FROM logs", ["line 1, column 1", "did you mean SELECT?"]),
        ("source=logs | stast count()", ["line 1, column 15", "did you mean 'stats'?"]),
        ("SELECT * FROM lgos", ["line 1, column 15", "unknown table 'lgos'", "mean 'logs'?"]),
        ("source=lgos", ["line 1, column", "unknown table 'lgos'", "did you mean 'logs'?"]),
        ("SELECT tagz FROM logs", ["line 1, column 8", "did you mean 'tags'?"]),
        ("SELECT 1 / (n + 1) FROM logs", ["division by zero"]),
    ],
)
def test_mistake_is_short_and_names_its_cause(run, text, expected):
    status, output, errors = run("query", text)
    assert (status, output) == (1, b"")
    assert all(part in errors for part in expected), errors
    assert len(errors.splitlines()) <= 3


@pytest.mark.parametrize("kind", ["elasticsearch", "clickhouse"])
def test_source_that_is_down_is_named_without_its_password(tmp_path, kind):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        catalog = f'[catalogs.far]\ntype = "{kind}"\nurl = "http://me:hunter2@{address}"'
        (tmp_path / "opsql.toml").write_text(catalog)
        program = "import sys, opsql.interfaces.cli.main as m; sys.exit(m.main())"
        command = [sys.executable, "-c", program, "query", "source=far.logs", "--home", tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    [message] = done.stderr.splitlines()
    assert message.startswith("opsql: catalog far: ")
    assert address in message
    assert "hunter2" not in message
