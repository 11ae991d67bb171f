import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from opsql.errors import ProgrammingError
from opsql.storage.settings import Settings

ROUTING = """
e_set("n", ct_int(v("message")))
e_if(op_eq(op_mod(v("n"), 3), 0), e_output("thirds"))
e_if(op_eq(op_mod(v("n"), 5), 0), e_coutput("fifths"))
"""


def numbered(count):
    return [str(n) if n % 37 else f"bad {n}" for n in range(count)]


def assert_routed(home, lines):
    good = [int(line) for line in lines if line.isdigit()]
    assert home.lines("thirds") == [str(n) for n in good if n % 3 == 0]
    assert home.lines("fifths") == [str(n) for n in good if n % 3 and n % 5 == 0]
    assert home.lines() == [str(n) for n in good if n % 3]
    failed = [json.loads(row["input"])["message"] for row in home.rows("_errors")]
    assert failed == [line for line in lines if not line.isdigit()]


class CrashError(Exception):
    pass


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("survived", [1, 2, 3])
def test_a_crash_between_any_two_commits_neither_doubles_nor_skips(home, monkeypatch, survived):
    lines, append = numbered(150), home.connector.store.append
    text = "\n".join(lines)

    def crashing(*arguments, **options):
        if not allowed:
            raise CrashError
        allowed.pop()
        return append(*arguments, **options)

    monkeypatch.setattr(home.connector.store, "append", crashing)
    crashes = 0
    # Blocks end at other places in each run, because the file grows meanwhile.
    for part in (text[at : at + 90] for at in range(0, 100 * 90, 90)):
        home.write("a.log", part)
        allowed = [None] * survived
        try:
            home.ingest("a.log", script=ROUTING)
        except CrashError:
            crashes += 1
        else:
            if not part:
                break
    assert crashes > 3
    assert_routed(home, lines)


@pytest.mark.parametrize("dropped", ["t", "thirds"])
def test_only_a_dropped_table_is_loaded_again(home, dropped):
    home.write("a.log", "\n".join(lines := numbered(40)) + "\n")
    home.ingest("a.log", script=ROUTING)
    home.connector.store.drop_table(dropped)
    home.connector.store.drop_table("_errors")
    home.ingest("a.log", script=ROUTING)
    assert_routed(home, lines)


def test_failed_events_say_where_they_came_from(home):
    path = home.write("a.log", "x\n")
    assert home.ingest("a.log", script=ROUTING).rows["_errors"] == 1
    (row,) = home.rows("_errors")
    assert (row["source"], row["target"], row["line"]) == (str(path), "t", 2)
    assert home.connector.store.site.settings.retention_of("_errors").max_age_seconds


def test_a_script_may_also_name_the_main_table(home):
    home.write("a.log", "one\n")
    home.ingest("a.log", script='e_coutput("t")\ne_set("copy", 1)')
    assert sorted(home.rows(), key=len) == [{"message": "one"}, {"message": "one", "copy": 1}]


@pytest.mark.usefixtures("small_blocks")
def test_a_scripts_multiline_events_cross_blocks_and_runs(home):
    events = [f"#{n}" + "\nmore" * (n * 7) for n in range(12)]
    text = "\n".join(events) + "\n"
    for part in (text[:700], text[700:]):
        home.write("a.log", part)
        home.ingest("a.log", script='e_multiline(start="^#")')
    assert home.lines() == events


@pytest.mark.parametrize("script", [None, 'e_json("message")\ne_drop_fields("message")'])
def test_events_with_thousands_of_names_are_stored_in_parts(home, monkeypatch, script):
    events = [{f"f{n}": "x"} for n in range(2100)]
    lines = [{"message": json.dumps(event)} for event in events] if script else events
    home.write("a.log", "".join(json.dumps(line) + "\n" for line in lines))
    append, batches = home.connector.store.append, []

    def crashing_once(table, batch, **options):
        batches.append(batch)
        if len(batches) == 2:
            raise CrashError
        return append(table, batch, **options)

    monkeypatch.setattr(home.connector.store, "append", crashing_once)
    with pytest.raises(CrashError):
        home.ingest("a.log", script=script)
    home.ingest("a.log", script=script)
    del batches[1]
    names = [name for batch in batches for name in batch.schema.names if name != "_time"]
    assert names == [f"f{n}" for n in range(2100)]


def test_schema_time_field_and_zone(home):
    home.write("a.log", '{"when":"2024-03-01 13:00","code":"404"}\n')
    home.ingest("a.log", schema={"code": "long"}, time_field="when", zone="Europe/Paris")
    (row,) = home.rows("t", "_time")
    assert (row["code"], row["_time"]) == (404, datetime(2024, 3, 1, 12, tzinfo=UTC))


def test_the_data_is_sealed_on_return(home):
    home.write("a.log", "one\n")
    home.ingest("a.log")
    with home.connector.store.snapshot("t") as snapshot:
        assert snapshot.view.segments
        assert not list(snapshot.unsealed())


def test_two_runs_at_once_store_a_file_once(home):
    home.write("a.log", "one\ntwo\n")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(home.ingest, ["a.log"] * 4))
    assert home.lines() == ["one", "two"]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.lgo", {}, "unknown file .*a.lgo'; did you mean .*a.log"),
        ("*.txt", {}, "no file matches"),
        ("a.log", {"table": "_errors"}, "kept for failed events"),
        ("a.log", {"zone": "Paris"}, "unknown time zone"),
        ("a.log", {"schema": {"n": "lung"}}, "did you mean 'long'"),
    ],
)
def test_mistakes_are_refused_before_anything_is_stored(home, name, options, cause):
    home.write("a.log", "one\n")
    with pytest.raises(ProgrammingError, match=cause):
        home.ingest("a.log", name, **options)
    assert home.connector.store.tables() == []


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def following(home, name):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        follower = pool.submit(home.ingest, name, follow_until=stop)
        try:
            yield
        finally:
            stop.set()
            follower.result()


def test_following_survives_rotation_truncation_and_a_half_written_line(home, monkeypatch):
    monkeypatch.setattr("opsql.engine.ingest.loader.POLL_SECONDS", 0.02)
    monkeypatch.setattr("opsql.engine.ingest.watcher.WHOLE_LINE_REST_SECONDS", 0.02)
    with following(home, "app.log"):
        path = home.write("app.log", '{"message":"one"}\ntw')
        wait_until(lambda: home.lines() == ["one"])
        home.write("app.log", "o\nthree\n")
        path.rename(home.logs / "app.log.1")
        home.write("app.log", "four\n")
        wait_until(lambda: len(home.lines()) >= 4)
        home.write("app.log", "five\n", "wb")
        wait_until(lambda: len(home.lines()) >= 5)
    assert home.lines() == ["one", "two", "three", "four", "five"]


@pytest.mark.parametrize("gap_ns", [0, 1000])
def test_the_last_line_before_a_rotation_is_not_overtaken(home, monkeypatch, gap_ns):
    monkeypatch.setattr("opsql.engine.ingest.watcher.WHOLE_LINE_REST_SECONDS", 3600)
    path = home.write("app.log", "one\n")
    home.ingest("app.log")
    home.write("app.log", "two\n")
    written = path.rename(home.logs / "app.log.1").stat().st_mtime_ns + gap_ns
    os.utime(home.write("app.log", "three\nfour\n"), ns=(written, written))
    with following(home, "app.log"):
        wait_until(lambda: "three" in home.lines())
        assert home.lines() == ["one", "two", "three"]


def test_a_pipe_is_stored_as_it_comes(home):
    os.mkfifo(home.logs / "pipe")
    with ThreadPoolExecutor(1) as pool:
        loader = pool.submit(home.ingest, "pipe")
        with (home.logs / "pipe").open("wb", buffering=0) as pipe:
            pipe.write(b"one\ntw")
            wait_until(lambda: home.lines() == ["one"])
            pipe.write(b"o")
        loader.result()
    assert home.lines() == ["one", "two"]


@pytest.mark.parametrize("home", [Settings(segment_rows=100)], indirect=True)
def test_a_large_file_goes_straight_into_segments(home, small_blocks, monkeypatch):
    through_ledgers, append = [], home.connector.store.append

    def counting(table, batch, **options):
        through_ledgers.append(len(batch))
        return append(table, batch, **options)

    monkeypatch.setattr(home.connector.store, "append", counting)
    lines = numbered(1000)
    home.write("a.log", "\n".join(lines[:620]))
    assert home.ingest("a.log").rows == {"t": 620}
    home.write("a.log", "\n" + "\n".join(lines[620:]))
    assert home.ingest("a.log").rows == {"t": 380}
    assert not any(home.ingest("a.log").rows.values())
    assert home.lines() == lines
    assert sum(through_ledgers) < 150


@pytest.mark.long
def test_kill_9_at_any_moment(home):
    home.write("a.log", "\n".join(lines := numbered(30_000)))
    script = home.write("routing.dsl", ROUTING)
    small = "import opsql.connectors.files.blocks as b; b.BLOCK_BYTES = 1000"
    main = "from opsql.interfaces.cli.main import main; raise SystemExit(main())"
    command = [sys.executable, "-c", f"{small}; {main}", "--home", home.logs.parent, "ingest"]
    command += [home.logs / "a.log", "--table", "t", "--script", script]
    for kill in range(12):
        before = home.connector.store.offsets("t")
        with subprocess.Popen(command) as process:
            wait_until(lambda before=before: home.connector.store.offsets("t") != before)
            time.sleep(kill * 0.004)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    subprocess.run(command, check=True)
    assert_routed(home, lines)
