from contextlib import suppress
from itertools import count

import pytest

from opsql.errors import CorruptionError, OperationalError
from opsql.storage.backup import back_up, restore
from opsql.storage.outbox import Outbox
from opsql.storage.store import Store
from tests.support.ledgers import events, flip_byte
from tests.support.simulation import Killed, Machine, disk_full


def put_next(outbox):
    n = int(outbox.position.get("next", 0))
    outbox.put([("a", events([n])), ("b", events([-n]))], {"next": b"%d" % (n + 1)})


def work(process, sent):
    """`sent` stands for a sink that knows a repeat by its id."""
    outbox = Outbox(process.store.site, "p")
    while outbox.position.get("next") != b"3" or outbox.parcels:
        while outbox.parcels < 2 and outbox.position.get("next") != b"3":
            put_next(outbox)
        parcel = outbox.oldest(0)
        assert parcel.id not in list(sent)[:-1]
        sent[parcel.id] = [rows["n"][0].as_py() for _, rows in parcel.outputs]
        outbox.mark_delivered(parcel)


@pytest.mark.parametrize("keep", [0, 0.5, None])
def test_a_fault_at_any_step_sends_each_row_under_one_id(tmp_path, keep):
    for step in count():
        machine, sent = Machine(tmp_path / str(step), seed=step), {}
        process = machine.start()
        process.at(None, disk_full if keep is None else process.kill, skip=step)
        with suppress(Killed, OperationalError):
            work(process, sent)
        machine.kill_all() if keep is None else machine.cut_power(keep)
        work(machine.start(), sent)
        assert list(sent.values()) == [[0, 0], [1, -1], [2, -2]]
        assert not machine.files("*.parcel", "outboxes")
        if len(process.steps) <= step:
            assert step > 50
            return


@pytest.mark.parametrize("name", ["delivered", "1.parcel", "2.parcel"])
@pytest.mark.parametrize("damage", [lambda path: flip_byte(path, 30), lambda path: path.unlink()])
def test_damage_is_reported_by_name(store, folder, name, damage):
    outbox = Outbox(store.site, "p")
    for _ in range(3):
        put_next(outbox)
    damage(folder / "outboxes/p" / name)

    def deliver():
        outbox = Outbox(store.site, "p")
        while parcel := outbox.oldest(0):
            outbox.mark_delivered(parcel)

    with pytest.raises(CorruptionError, match=name):
        deliver()


def test_a_backup_holds_the_position_and_what_was_waiting(store, tmp_path):
    outbox = Outbox(store.site, "p")
    put_next(outbox)
    put_next(outbox)
    outbox.mark_delivered(outbox.oldest(0))
    back_up(store, tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "new")
    with Store(tmp_path / "new") as copy:
        restored = Outbox(copy.site, "p")
        assert (restored.oldest(0), restored.position) == (outbox.oldest(0), {"next": b"2"})
