import gzip
import subprocess
import sys

import pytest

import opsql
from opsql.interfaces.cli.main import main

OPSQL = [sys.executable, "-c", f"from {main.__module__} import main; raise SystemExit(main())"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPSQL_HOME", str(tmp_path / "home"))
    (tmp_path / "a.log").write_text("1\nx\n3\n")


def stored(folder):
    with opsql.connect(folder / "home") as connection:
        return connection.cursor().execute("SELECT * FROM t ORDER BY _position").fetchall()


def test_the_summary_counts_what_was_stored_and_what_failed(tmp_path, capsys):
    (tmp_path / "s.dsl").write_text('e_set("n", ct_int(v("message")))')
    (tmp_path / "s.json").write_text('\ufeff{"n": "double"}')
    command = ["ingest", "a.log", "--table", "t", "--script", "s.dsl", "--schema", "s.json"]
    assert main(command) == main(command) == 0
    captured = capsys.readouterr()
    loaded, failed, again = captured.err.splitlines()[-3:]
    assert loaded.startswith("loaded 2 events into t (1 file, ")
    assert failed == "1 event failed; see: opsql query 'source=_errors'"
    assert (again, captured.out) == ("nothing new for t", "")
    assert repr(stored(tmp_path)) == repr([("1", 1.0), ("3", 3.0)])


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--script", "e_sett()", "bad: line 1, column 1: unknown"),
        ("--schema", "n: long", "bad: a schema is JSON"),
        ("--schema", "[]", "bad: a schema is an object"),
        ("--encoding", "", "unknown encoding 'bad'"),
    ],
)
def test_a_mistake_is_named(tmp_path, capsys, option, text, cause):
    (tmp_path / "bad").write_text(text)
    assert main(["ingest", "a.log", "--table", "t", option, "bad"]) == 1
    assert capsys.readouterr().err.startswith(f"opsql: {cause}")


def test_events_are_not_hidden_behind_a_view(tmp_path, capsys):
    home = ["--home", str(tmp_path)]
    (tmp_path / "a.log").write_text("one\n")
    assert main([*home, "query", "CREATE VIEW v AS SELECT 1 AS n"]) == 0
    assert main([*home, "ingest", str(tmp_path / "a.log"), "--table", "v"]) == 1
    assert "'v' is a view" in capsys.readouterr().err


def test_compressed_csv_on_standard_input(tmp_path):
    command = [*OPSQL, "ingest", "-", "--table", "t", "--format", "csv"]
    subprocess.run(command, input=gzip.compress(b"a,b\nx,1\n"), check=True)
    assert stored(tmp_path) == [("x", 1)]


@pytest.mark.long
def test_a_signal_ends_following_in_good_order(tmp_path):
    command = [*OPSQL, "ingest", "a.log", "--table", "t", "--follow"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline() == "3 events\n"
        process.terminate()
        assert process.stderr.readline().startswith("loaded 3 events")
    assert process.returncode == 0
