import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from opsql import errors
from opsql.errors import CorruptionError
from opsql.storage import inspection
from opsql.storage.manifest import Part, State
from opsql.storage.planning import Effort, next_rewrite
from opsql.storage.settings import Retention, Settings
from tests.support.ledgers import events, flip_byte, numbers, rows, rows_of
from tests.support.simulation import Machine, disk_full

DAY = 24 * 3600


def suffixes(folder):
    return sorted(path.suffix for path in folder.glob("tables/*/*"))


def segment_rows(store, table="logs"):
    with store.snapshot(table) as snapshot:
        return [segment.summary.rows for segment in snapshot.segments]


def test_sealing_stores_the_rows_once_as_parquet(store, folder):
    store.append("logs", events(range(10)))
    before = rows(store)
    store.seal("logs")
    assert rows(store) == before
    assert suffixes(folder) == [".index", ".parquet"]
    (parquet,) = folder.glob("tables/*/*.parquet")
    assert sorted(pq.read_table(parquet)["n"].to_pylist()) == list(range(10))


def test_full_ledgers_are_sealed_in_the_background_and_at_close(open_store, folder):
    store = open_store(segment_rows=100)
    for start in range(0, 400, 50):
        store.append("logs", events(range(start, start + 50)))
    store.close()
    assert segment_rows(open_store()) == [100] * 4
    assert ".ledger" not in suffixes(folder)


def test_a_batch_larger_than_a_segment_is_split(open_store):
    store = open_store(segment_rows=100)
    store.append("logs", events(range(250)))
    store.seal("logs")
    assert (segment_rows(store), numbers(store)) == ([100, 100, 50], list(range(250)))


def test_short_lived_writers_seal_only_when_their_ledgers_pile_up(tmp_path):
    machine = Machine(tmp_path)
    for n in range(33):
        with machine.start().store as store:
            store.append("logs", events([n]))
        assert len(machine.files("*.ledger")) == (n + 1) % 32
    assert numbers(machine.start().store) == list(range(33))


def test_an_idle_ledger_rolls_by_age(tmp_path):
    machine = Machine(tmp_path)
    store = machine.start().store
    store.append("logs", events([0]))
    for seconds, state in ((599, State.OPEN), (2, State.CLOSED)):
        machine.pass_time(seconds)
        store.maintain()
        assert [part.state for part in inspection.describe(store, "logs")] == [state]


def test_a_month_of_small_segments_stays_few_and_is_rewritten_only_a_few_times():
    chain, written, longest = [], 0, 0

    def segment(number, rows):
        return Part(number, 0, State.SEALED, "", 0, rows=rows, decoded_bytes=rows * 200)

    for number in range(30 * 144):
        chain.append(segment(number, 600))
        while run := next_rewrite(chain, Effort.DUE, Settings(), Retention()):
            start, merged = chain.index(run[0]), sum(part.rows for part in run)
            chain[start : start + len(run)] = [segment(run[0].number, merged)]
            written += merged
        longest = max(longest, len(chain))
    assert longest <= 24
    assert written <= 5 * 600 * 30 * 144


@pytest.mark.long
def test_a_day_of_one_small_append_a_second(tmp_path):
    machine = Machine(tmp_path)
    store = machine.start().store
    for n in range(DAY):
        store.append("logs", events([n]))
        machine.pass_time(1)
    assert len(machine.files("*.parquet")) <= 24
    assert len(machine.files("*.ledger")) <= 2
    assert numbers(store) == list(range(DAY))


def test_a_running_query_keeps_its_files_through_compaction(tmp_path):
    machine = Machine(tmp_path)
    store, reader = machine.start().store, machine.start().store
    for n in range(3):
        store.seal("logs")
        store.append("logs", events([n]))
    with reader.snapshot("logs") as snapshot:
        store.compact("logs")
        assert segment_rows(store) == [3]
        assert [row["n"] for row in rows_of(snapshot)] == [0, 1, 2]
    store.maintain()
    assert suffixes(tmp_path) == [".index", ".parquet"]


def test_a_snapshot_that_was_never_closed_lets_go_when_collected(store, folder):
    store.append("logs", events([0]))
    store.snapshot("logs")
    store.seal("logs")
    assert ".ledger" not in suffixes(folder)


def test_failed_upkeep_is_a_warning_and_is_tried_again(tmp_path):
    machine = Machine(tmp_path, segment_rows=2)
    process = machine.start()
    process.store.append("logs", events([0, 1]))
    process.at("sync folder", disk_full, skip=1)
    with pytest.warns(errors.Warning, match="No space left"):
        process.store.append("logs", events([2]))
    assert suffixes(tmp_path) == [".ledger", ".ledger"]
    process.store.maintain()
    assert (segment_rows(process.store), numbers(process.store)) == ([2], [0, 1, 2])


def test_only_failed_events_expire_by_default_even_with_no_writer(tmp_path):
    machine = Machine(tmp_path)
    for table in ("logs", "_errors"):
        machine.start().store.append(table, events([0]))
    machine.kill_all()
    machine.pass_time(6 * DAY)
    assert numbers(machine.start().store, "_errors") == [0]
    machine.pass_time(2 * DAY)
    store = machine.start().store
    assert (numbers(store, "_errors"), numbers(store)) == ([], [0])
    assert len(machine.files()) == 1


def test_compaction_does_not_keep_old_rows_alive_with_new_ones(tmp_path):
    machine = Machine(tmp_path, retention={"logs": Retention(max_age_seconds=2.5 * DAY)})
    store = machine.start().store
    for n in range(4):
        machine.pass_time(DAY)
        store.append("logs", events([n]))
        store.compact("logs")
    assert numbers(store) == [1, 2, 3]


def test_retention_by_size_drops_the_oldest(tmp_path):
    machine = Machine(tmp_path)
    store = machine.start().store
    for n in range(4):
        store.append("logs", events([n]))
        store.seal("logs")
    limit = sum(path.stat().st_size for path in machine.files()) * 3 // 8
    store = machine.start(retention={"logs": Retention(max_bytes=limit)}).store
    store.compact("logs")
    assert numbers(store) == [2, 3]


def test_delete_removes_every_file_that_held_the_rows(open_store, folder):
    store, other = open_store(patience_seconds=0.01), open_store()
    store.append("logs", events([0, 1], key=["hunter2secret", "fine"]))
    store.seal("logs")
    other.append("logs", events([2, 3], key=["fine", "hunter2secret"]))
    (index,) = folder.glob("tables/*/*.index")
    index.with_suffix(".index.draft").write_bytes(b"hunter2secret")
    old_files = set(folder.glob("tables/*/*"))
    assert any(b"hunter2secret" in path.read_bytes() for path in old_files)
    with other.snapshot("logs"):
        assert store.delete("logs", lambda batch: pc.equal(batch["key"], "hunter2secret")) == 2
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "locks"]
    assert old_files.isdisjoint(files)
    assert not any(b"hunter2" in path.read_bytes() for path in files)
    other.append("logs", events([4]))
    assert [(row["n"], row["_position"]) for row in rows(other)] == [(1, 1), (2, 2), (4, 4)]


def test_delete_reads_only_the_parts_within_its_positions(store):
    for n in range(3):
        store.append("logs", events([n]))
        store.seal("logs")
    assert store.delete("logs", lambda batch: pc.is_valid(batch["n"]), within=range(1, 2)) == 1
    assert numbers(store) == [0, 2]


def test_drop_removes_the_files_even_of_a_damaged_table(store, open_store, folder):
    store.append("logs", events([0]))
    store.seal("logs")
    store.append("logs", events([1]))
    flip_byte(next(folder.glob("tables/*/*.ledger")), 3)
    open_store().drop_table("logs")
    assert (store.tables(), list(folder.glob("tables/*"))) == ([], [])


def test_a_table_dropped_while_it_is_sealed_leaves_nothing(tmp_path):
    machine = Machine(tmp_path)
    process = machine.start()
    process.store.append("logs", events([0]))
    process.at("swapped", lambda: machine.start().store.drop_table("logs"), skip=1)
    process.store.seal("logs")
    assert list(tmp_path.glob("tables/*")) == []


def test_minority_bit_flip(store, open_store, folder):
    for n in range(2):
        store.append("logs", events([n]))
        store.seal("logs")
    index, parquet = min(folder.glob("tables/*/*.index")), max(folder.glob("tables/*/*.parquet"))
    flip_byte(index, index.stat().st_size // 2)
    assert list(inspection.verify(open_store(), "logs")) == []
    assert numbers(open_store()) == [0, 1]
    flip_byte(parquet, 30)
    (damage,) = inspection.verify(open_store(), "logs")
    assert parquet.name in str(damage)
    with pytest.raises(CorruptionError, match=parquet.name):
        open_store().compact("logs")
    inspection.discard(store, "logs", int(parquet.stem))
    assert len(numbers(store)) == 1


def test_a_ledger_that_queries_keep_scanning_is_sealed(open_store):
    store = open_store(background=False)
    for first in (0, 20_000, 40_000):
        store.append("logs", events(range(first, first + 20_000)))
    assert segment_rows(store) == []
    for _ in range(20):
        with store.snapshot("logs") as snapshot:
            list(snapshot.unsealed())
    store.append("logs", events([60_000]))
    assert segment_rows(store) == [60_000]
