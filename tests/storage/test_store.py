import resource
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pyarrow as pa
import pytest

from opsql.errors import (
    CorruptionError,
    IntegrityError,
    InterfaceError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)
from opsql.storage.entries import Producer
from tests.support.ledgers import events, numbers, rows, rows_of
from tests.support.simulation import Machine


def test_an_append_is_visible_at_once_to_a_store_opened_earlier(store, open_store):
    reader = open_store()
    assert reader.snapshot("logs") is None
    for n in range(3):
        assert store.append("logs", events([n])) == range(n, n + 1)
        assert numbers(reader) == list(range(n + 1))


def test_two_writers_have_a_partition_each_and_one_order(store, open_store):
    other = open_store()
    for n in range(6):
        (store, other)[n % 2].append("logs", events([n]))
    assert [(row["n"], row["_position"]) for row in rows(store)] == [(n, n) for n in range(6)]
    assert [part.partition for part in store.table("logs").manifest().unclosed] == [0, 1]


def test_a_snapshot_does_not_grow_and_shares_what_did_not_change(store):
    store.append("logs", events([0]))
    store.seal("logs")
    store.append("logs", events([1]))
    with store.snapshot("logs") as old:
        store.append("logs", events([2]))
        with store.snapshot("logs") as new:
            assert [row["n"] for row in rows_of(new)] == [0, 1, 2]
            assert [row["n"] for row in rows_of(old)] == [0, 1]
            assert new.schema is old.schema
            assert new.segments[0] is old.segments[0]


def test_the_schema_follows_every_writer_and_survives_them(store, open_store):
    other = open_store()
    store.append("logs", events([0], status=[200]))
    other.append("logs", events([1], status=["gone"], host=["a"]))
    store.append("logs", events([2], status=[404]))
    store.close()
    other.close()
    with open_store().snapshot("logs") as snapshot:
        assert snapshot.schema.field("status").type == pa.string()
        assert "host" in snapshot.schema.names


def test_tiny_appends_of_changing_shape_are_read_as_a_few_batches(tmp_path):
    store = Machine(tmp_path).start().store
    shapes = [{"took": [1]}, {"took": [1.5]}, {"host": ["a"]}]
    for n in range(150):
        store.append("logs", events([n], **shapes[n % 3]))
        with store.snapshot("logs") as snapshot:
            assert len(list(snapshot.unsealed())) <= 8
    found = [(row["n"], row.get("took"), row.get("host")) for row in rows(store)]
    assert found == [(n, *[(1, None), (1.5, None), (None, "a")][n % 3]) for n in range(150)]


def test_rows_beyond_the_cache_are_still_read(open_store):
    store = open_store(cache_bytes=20_000)
    for start in range(0, 1000, 100):
        store.append("logs", events(range(start, start + 100)))
        assert numbers(store) == list(range(start + 100))


def test_offsets_commit_with_the_rows_and_go_with_the_table(store, open_store):
    store.append("logs", events([0]), offsets={"a": b"1", "b": b"\xff"})
    store.append("logs", events([]), offsets={"a": b"", "c": b"3"})
    store.seal("logs")
    other = open_store()
    assert other.offsets("logs") == {"b": b"\xff", "c": b"3"}
    store.drop_table("logs")
    assert other.offsets("logs") == {}
    other.append("logs", events([5]))
    assert (numbers(store), store.offsets("logs")) == ([5], {})


def test_an_offset_may_name_the_position_of_its_rows(store):
    store.append("logs", events([0, 1]))
    store.append("logs", events([2]), offsets={"a": lambda position: b"at %d" % position})
    assert store.offsets("logs") == {"a": b"at 2"}


def test_of_two_writers_that_expect_the_same_offset_one_is_refused(store, open_store):
    store.append("logs", events([0]), offsets={"file": b"1"}, expected={"file": None})
    with pytest.raises(IntegrityError, match="offset 'file'"):
        open_store().append("logs", events([0]), offsets={"file": b"1"}, expected={"file": None})
    assert numbers(store) == [0]


def test_a_producer_may_repeat_itself_but_not_skip(store):
    for n in range(7):
        store.append("logs", events([n]), producer=Producer("p", 0, n))
    assert store.append("logs", events([4]), producer=Producer("p", 0, 4)) == range(4, 5)
    assert store.append("logs", events([0]), producer=Producer("p", 0, 0)) is None
    with pytest.raises(IntegrityError, match="sent sequence 8, but 7 is next"):
        store.append("logs", events([8]), producer=Producer("p", 0, 8))
    assert numbers(store) == list(range(7))


def test_threads_that_wait_share_one_fsync(tmp_path):
    process = Machine(tmp_path).start()
    process.store.append("logs", events([0]))
    queue, pause = process.store._writers["logs"]._queue, threading.Event()

    def wait_for_the_others():
        while len(queue) < 8:
            pause.wait(0.001)

    process.at("sync", wait_for_the_others)
    process.steps.clear()
    with ThreadPoolExecutor(8) as pool:
        places = list(pool.map(lambda n: process.store.append("logs", events([n])), range(1, 9)))
    assert process.steps.count("sync") <= 2
    assert [numbers(process.store)[place[0]] for place in places] == list(range(1, 9))


@pytest.mark.parametrize("name", ["../../x", "a/b", "Logs", "日志", "x'; DROP TABLE records; --"])
def test_a_name_is_only_text(store, folder, name):
    store.append("logs", events([0]))
    store.append(name, events([1]))
    assert store.tables() == sorted(["logs", name])
    assert (numbers(store), numbers(store, name)) == ([0], [1])
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", ["", "a\0b", "\x1b[2J", "\udcff", "x" * 256])
def test_a_name_that_cannot_be_shown_is_refused(store, name):
    with pytest.raises(ProgrammingError, match="printable characters"):
        store.append(name, events([0]))
    assert store.snapshot(name) is None


def test_creating_twice_and_dropping_nothing_are_errors(store):
    store.create_table("logs", events([0]).schema)
    with store.snapshot("logs") as snapshot:
        assert "message" in snapshot.schema.names
    with pytest.raises(ProgrammingError, match="already exists"):
        store.create_table("logs")
    with pytest.raises(ProgrammingError, match="did you mean 'logs'"):
        store.drop_table("log")


def test_a_lock_excludes_others_until_it_is_left(store, open_store):
    other = open_store()
    with store.lock("x"), pytest.raises(OperationalError, match="in use"):
        other.lock("x", wait=False).__enter__()
    with other.lock("x", wait=False):
        pass


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(InterfaceError, match="closed"):
        store.append("logs", events([0]))


def test_same_address_new_disk(store, folder, open_store):
    store.append("logs", events([0]))
    folder.rename(folder.with_name("old"))
    new = open_store()
    new.append("logs", events([1]))
    for _ in range(2):
        with pytest.raises(OperationalError):
            store.append("logs", events([2]))
    assert numbers(new) == [1]


@contextmanager
def files_up_to(size):
    """The kernel cuts a write short at this size, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_real_short_writes_to_a_ledger_and_a_segment_lose_nothing(open_store, folder):
    store, large = open_store(background=False), events(range(1, 30_000))
    store.append("logs", events([0]))
    store.seal("logs")
    with files_up_to(50_000), pytest.raises(OperationalError, match=r"cannot append.*too large"):
        store.append("logs", large)
    store.append("logs", large)
    with files_up_to(50_000), pytest.raises(OperationalError, match=r"cannot seal.*too large"):
        store.seal("logs")
    assert len(list(folder.glob("tables/*/*.parquet"))) == 1
    assert numbers(open_store()) == list(range(30_000))


def edit_metadata(folder, statement):
    with closing(sqlite3.connect(folder / "metadata.sqlite")) as database, database:
        database.execute(statement)


def test_a_newer_format_is_refused(store, folder, open_store):
    edit_metadata(folder, "PRAGMA user_version = 2")
    with pytest.raises(NotSupportedError, match=r"store format 2.*upgrade opsql"):
        open_store()


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "metadata.sqlite").unlink(),
        lambda folder: (folder / "metadata.sqlite").write_bytes(b""),
        lambda folder: (folder / "metadata.sqlite").write_bytes(b"junk" * 2000),
        lambda folder: edit_metadata(folder, "DELETE FROM records WHERE key GLOB 'data/*/[0-9]'"),
        lambda folder: edit_metadata(folder, "UPDATE records SET value = replace(value, '1', '2')"),
    ],
)
def test_false_orphan(store, folder, open_store, damage):
    store.append("logs", events([0]))
    store.close()
    files = list(folder.glob("tables/*/*"))
    damage(folder)
    with pytest.raises(CorruptionError, match="metadata"):
        open_store().compact("logs")
    assert list(folder.glob("tables/*/*")) == files
