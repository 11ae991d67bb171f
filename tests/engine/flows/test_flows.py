"""Pipelines from files and tables into the store."""

import os
import signal
import time

import pytest

from opsql.errors import OperationalError, ProgrammingError
from opsql.storage.backup import back_up, restore
from opsql.storage.outbox import Outbox
from tests.support.flows import Home, eventually, numbered

FILES = "source = { type = 'files', paths = 'in.log' }\n"
TABLE = "source = { type = 'table', table = 'raw' }\n"
ROUTING = 'e_if(op_eq(op_mod(ct_int(v("n")), 2), 1), e_output("odd"))'


def test_a_file_is_followed_through_rotation_and_a_restart(home):
    home.configure(FILES + "targets.default = 'logs'")
    home.write(numbered(range(3)))
    with home.start():
        assert home.values("n", 3, "logs") == [0, 1, 2]
    home.write(numbered([3]))
    (home.folder / "in.log").rename(home.folder / "in.log.1")
    home.write(numbered([4]))
    with home.start() as flow:
        home.values("n", 5, "logs")
    assert (home.values("n", 5, "logs"), flow.delivered) == ([0, 1, 2, 3, 4], {"default": 2})


def test_half_a_line_waits_for_its_end_unless_the_file_is_long_finished(home):
    home.configure("source = { type = 'files', paths = '*.log' }")
    home.write("one\ntwo and")
    home.write("old\nlast", "old.log")
    os.utime(home.folder / "in.log", (time.time() - 60,) * 2)
    os.utime(home.folder / "old.log", (time.time() - 7200,) * 2)
    home.start()
    assert home.values("message", 3) == ["old", "last", "one"]
    home.write(" a half\n")
    assert home.values("message", 4)[3:] == ["two and a half"]
    home.write("\n", "old.log")
    home.write("new\n", "old.log")
    assert home.values("message", 5)[4:] == ["new"]


def test_targets_and_failures_go_to_their_tables(home):
    home.configure(FILES + "targets.odd = 'ledger.default.\"odd.ones\"'", ROUTING)
    home.write(numbered([0, 1, "true", 3]))
    home.start()
    assert home.values("message", 1) == ["event 0"]
    assert home.values("message", 2, "odd.ones") == ["event 1", "event 3"]
    assert "event true" in home.values("input", 1, "_errors")[0]
    home.await_report("see the table _errors")


def test_a_target_that_an_event_names_badly_costs_only_that_event(home):
    home.configure(FILES, 'e_output(v("to"))')
    home.write('{"to": "a"}\n{"to": "\\u0001"}\n')
    home.start()
    assert (home.values("to", 1, "a"), len(home.values("input", 1, "_errors"))) == (["a"], 1)


def test_a_changed_script_is_swapped_in_and_a_broken_one_is_refused(home):
    home.configure(FILES, 'e_set("v", "old")')
    home.start()
    written = 0

    def write_until(words):
        nonlocal written
        while not any(words in line for line in home.reports):
            home.write(numbered(range(written, written := written + 5)))
            time.sleep(0.01)
        home.write(numbered(range(written, written := written + 5)))
        return home.values("v", written)[-1]

    for broken, words in (("e_set(", "p.dsl: "), (" ", "it is empty")):
        (home.folder / "p.dsl").write_text(broken)
        assert write_until(words) == "old"
    (home.folder / "p.dsl").write_text('e_set("v", "new")')
    assert write_until("is in use") == "new"
    assert home.values("n", written) == list(range(written))
    versions = home.values("v", written)
    assert versions == sorted(versions, reverse=True)


def test_a_batch_cut_off_between_targets_keeps_the_script_that_routed_it(home, monkeypatch):
    home.configure(FILES, ROUTING)
    home.write(numbered(range(4)))
    store = home.engine.store.store
    append = store.append

    def fail_for_odd(table, *arguments, **options):
        if table == "odd":
            raise OperationalError("the disk is full")
        return append(table, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(store, "append", fail_for_odd)
        with home.start() as flow:
            home.await_report("target odd will be tried again: the disk is full")
            for n in range(4, 12):
                home.write(numbered([2 * n]))
                time.sleep(0.04)
            assert flow.waiting_batches <= 3
    (home.folder / "p.dsl").write_text('e_output("default")')
    home.start()
    assert home.values("n", 2, "odd") == [1, 3]
    assert home.values("n", 10) == [0, 2, *range(8, 24, 2)]


def test_a_table_is_read_on_across_sealing_with_its_times_and_shapes(home):
    home.configure(TABLE)
    with home.start():
        home.await_report("no table 'raw' yet")
        home.engine.append("raw", [{"n": 0, "a": {"b": 1}, "__time__": 1_700_000_000}])
        home.values("n", 1)
    home.engine.append("raw", [{"n": n, f"rare{n}": n} for n in range(1, 200)])
    home.engine.store.store.seal("raw")
    home.start()
    assert home.values("n", 200) == list(range(200))
    copied, original = (
        [{k: v for k, v in row.items() if v is not None} for row in home.rows(table)]
        for table in ("p", "raw")
    )
    assert copied == original


def test_lines_held_for_a_multiline_event_survive_a_restart_and_a_new_script(home):
    home.configure(TABLE, 'e_multiline(start=r"^\\S", timeout=600)')
    home.engine.append("raw", [{"message": line} for line in ("a", "b", " b1")])
    with home.start():
        assert home.values("message", 1) == ["a"]
    home.engine.append("raw", [{"message": line} for line in (" b2", "c")])
    home.start()
    assert home.values("message", 2) == ["a", "b\n b1\n b2"]
    (home.folder / "p.dsl").write_text('e_set("v", 2)')
    assert home.values("message", 3)[2:] == ["c"]


def test_a_restored_backup_goes_on_where_it_was_taken(home, tmp_path):
    home.configure(f"source = {{ type = 'files', paths = '{tmp_path}/in.log' }}", ROUTING)
    home.start()
    for n in range(0, 20, 2):
        home.write(numbered([n, n + 1]))
        if n == 10:
            home.values("n", 1)
            back_up(home.engine.store.store, tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "new/store")
    restored = Home(tmp_path / "new", home.stack)
    restored.configure(f"source = {{ type = 'files', paths = '{tmp_path}/in.log' }}", ROUTING)
    restored.start()
    assert restored.values("n", 10) == list(range(0, 20, 2))
    assert restored.values("n", 10, "odd") == list(range(1, 20, 2))


def test_a_damaged_outbox_ends_the_pipeline_by_name(home):
    home.configure(FILES)
    outbox = Outbox(home.engine.store.store.site, "p")
    outbox.put([], {"a": b"1"})
    outbox.put([], {"a": b"2"})
    (home.folder / "store/outboxes/p/1.parcel").write_bytes(b"junk")
    flow = home.start()
    eventually(lambda: not flow.is_running)
    assert "1.parcel is damaged" in str(flow.failure)


def test_one_pipeline_runs_once_in_a_home(home):
    home.configure(FILES)
    with home.start(), pytest.raises(OperationalError, match="'pipeline p' is in use"):
        home.start()
    home.start()


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("", "pipelines.p.source: 'type' is missing"),
        ("source.type = 'kafak'", "did you mean 'kafka'"),
        ("source.type = 'syslog'", "'tcp', 'udp' or both"),
        ("source = { type = 'syslog', tcp = '514' }", "source.tcp: must be an address and a port"),
        ("source = { type = 'files', path = 'a' }", "did you mean 'paths'"),
        ("source = { type = 'files', paths = [] }", "paths: must be a string"),
        ("source = { type = 'table', table = 'p' }", "would write to 'p', which it reads"),
        ("source = { type = 'table', table = '_errors' }", "may be unmasked"),
        (FILES + "targets._errors = 'all'", "targets._errors: failed events may be unmasked"),
        (FILES + "targets.default = '_errors'", "kept for failed events"),
        (FILES + "targets.default = 'es.logs'", "unknown catalog 'es'"),
        (FILES + "zone = 'Mars'", "Mars"),
        (FILES + "schema.a.b = 'lung'", "did you mean 'long'"),
        (FILES + "script = 'gone.dsl'", "gone.dsl: No such file"),
        (
            "[pipelines.p.source]\ntype = 'kafka'\nbrokers = '127.0.0.1:1'\ntopics = 't'\n"
            "options.bootstrap.servers = 'x'",
            "'bootstrap.servers' is set by opsql",
        ),
    ],
)
def test_a_mistake_is_named_before_anything_runs(home, config, words):
    home.configure(config)
    for _ in range(2):
        with pytest.raises(ProgrammingError, match=words):
            home.start()


@pytest.mark.parametrize("kills", [1, pytest.param(40, marks=pytest.mark.long)])
def test_the_command_gives_each_event_once_through_kills_and_ends_on_a_signal(home, kills):
    home.configure(FILES, ROUTING)
    written = 0
    for kill in range(kills):
        runner, stored = home.spawn(), len(home.rows())
        while len(home.rows()) < stored + 20:
            home.write(numbered(range(written, written := written + 10)))
            time.sleep(0.02)
        time.sleep(kill % 10 / 40)
        runner.kill()
        runner.wait()
    runner = home.spawn()
    home.write(numbered(range(written, written := written + 10)))
    assert home.values("n", written // 2) == list(range(0, written, 2))
    assert home.values("n", written // 2, "odd") == list(range(1, written, 2))
    runner.send_signal(signal.SIGTERM)
    assert "pipeline p: sent" in runner.stderr.read()
    assert runner.wait() == 0
