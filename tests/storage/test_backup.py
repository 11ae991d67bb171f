import threading

import pytest

from opsql.errors import CorruptionError, ProgrammingError
from opsql.storage.backup import back_up, restore
from opsql.storage.consumers import Consumer
from opsql.storage.entries import Producer
from opsql.storage.store import Store
from tests.support.ledgers import events, flip_byte, numbers


def test_a_restored_store_goes_on_where_the_backup_was_taken(store, tmp_path):
    store.append("logs", events([0]))
    store.seal("logs")
    with Consumer(store, "logs", "g") as consumer:
        consumer.poll()
        consumer.commit()
    store.append("logs", events([1]), offsets={"f": b"2"}, producer=Producer("p", 0, 0))
    store.create_table("empty")
    assert back_up(store, tmp_path / "backup") == ["empty", "logs"]
    store.append("logs", events([9]))
    restore(tmp_path / "backup", tmp_path / "home" / "store")
    with Store(tmp_path / "home" / "store") as copy, Consumer(copy, "logs", "g") as consumer:
        copy.append("logs", events([1]), producer=Producer("p", 0, 0))
        assert consumer.poll()["n"].to_pylist() == [1]
        assert copy.append("logs", events([2])) == range(2, 3)
        assert (numbers(copy), copy.offsets("logs")) == ([0, 1, 2], {"f": b"2"})


def test_a_backup_beside_a_writer_has_offsets_that_match_its_rows(open_store, tmp_path):
    store, reader = open_store(ledger_entries=3, segment_rows=6), open_store()

    def write(numbers):
        for n in numbers:
            store.append("logs", events([n]), offsets={"rows": b"%d" % (n + 1)})

    write([0])
    writer = threading.Thread(target=write, args=[range(1, 30)])
    writer.start()
    for attempt in range(3):
        back_up(reader, tmp_path / str(attempt))
        with Store(tmp_path / str(attempt)) as copy:
            assert numbers(copy) == list(range(int(copy.offsets("logs")["rows"])))
    writer.join()


def test_nothing_is_overwritten(store, folder, tmp_path):
    store.append("logs", events([0]))
    back_up(store, tmp_path / "backup")
    with pytest.raises(ProgrammingError, match="not empty"):
        back_up(store, tmp_path / "backup")
    with pytest.raises(ProgrammingError, match="not empty"):
        restore(tmp_path / "backup", folder)
    with pytest.raises(ProgrammingError, match="not a backup"):
        restore(tmp_path, tmp_path / "new")


def test_a_damaged_backup_is_not_restored(store, tmp_path):
    store.append("logs", events([0]))
    back_up(store, tmp_path / "backup")
    (ledger,) = tmp_path.glob("backup/tables/*/*")
    flip_byte(ledger, 4096 + 400)
    with pytest.raises(CorruptionError, match=ledger.name):
        restore(tmp_path / "backup", tmp_path / "new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "store"]
