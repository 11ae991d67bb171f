"""The fault matrix of one node, on a simulated machine."""

import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pyarrow.compute as pc
import pytest

from opsql.errors import CorruptionError, IntegrityError, OperationalError
from opsql.storage import inspection, streams
from opsql.storage.entries import Producer
from opsql.storage.ledgers.journal import BLOCK_BYTES
from opsql.storage.open_ledgers import UnknownOutcomeError
from opsql.storage.settings import Retention
from tests.support.ledgers import events, flip_byte, numbers, rows
from tests.support.simulation import Killed, Machine, disk_broken, disk_full

BATCH = 3


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def send(process, sequence, epoch=0, **options):
    start = sequence * BATCH
    return process.store.append(
        "logs",
        events(range(start, start + BATCH)),
        offsets={"source": b"%d" % (start + BATCH)},
        producer=Producer("p", epoch, sequence),
        **options,
    )


def check(machine, at_least, at_most=None):
    """A fresh process finds a gapless prefix, and offsets that cover exactly that."""
    store = machine.start().store
    found = numbers(store)
    assert found == list(range(len(found)))
    assert at_least * BATCH <= len(found) <= (at_most or at_least) * BATCH
    assert int(store.offsets("logs").get("source", 0)) == len(found)
    return len(found) // BATCH


def started(machine, batches):
    process = machine.start()
    for sequence in range(batches):
        send(process, sequence)
    return process


def workload(process, acknowledged):
    for sequence in range(len(acknowledged), 3):
        acknowledged.append(send(process, sequence))
        if sequence:
            process.store.compact("logs")


def finish_and_check(machine, acknowledged):
    process = machine.start()
    workload(process, acknowledged)
    process.store.compact("logs")
    machine.cut_power()
    check(machine, 3)
    assert acknowledged == [range(3), range(3, 6), range(6, 9)]
    assert [path.suffix for path in machine.files()] == [".index", ".parquet"]


def each_step(tmp_path, fault, seed=0, workload=workload, least_steps=50):
    """Yields a machine after a fault at the first step of the workload, then the second..."""
    for step in count():
        machine = Machine(tmp_path / str(step), seed=1000 * seed + step)
        process, acknowledged = machine.start(), []
        process.at(None, lambda process=process: fault(process), skip=step)
        with suppress(Killed, OperationalError), warnings.catch_warnings(action="ignore"):
            workload(process, acknowledged)
        if len(process.steps) <= step:
            assert step > least_steps
            return
        yield machine, process, acknowledged


def test_crash_at_every_step(tmp_path):
    for machine, _, acknowledged in each_step(tmp_path, lambda process: process.kill()):
        if machine.random.random() < 0.7:
            machine.cut_power()
        again = machine.start()
        again.at(None, again.kill, skip=machine.random.randrange(8))
        seen = 0
        with suppress(Killed):
            seen = len(numbers(again.store)) // BATCH
        machine.cut_power()
        check(machine, max(seen, len(acknowledged)), len(acknowledged) + 1)
        finish_and_check(machine, acknowledged)


def test_full_at_every_write(tmp_path):
    """The steps after a swap are among them, which makes this the lost reply too."""
    for machine, process, acknowledged in each_step(tmp_path, lambda _: disk_full()):
        check(machine, len(acknowledged), len(acknowledged) + 1)
        workload(process, acknowledged)
        machine.cut_power()
        finish_and_check(machine, acknowledged)


def test_duelling_owners(tmp_path):
    """While one process is paused at any step, another does all of its work."""

    def rival(process):
        workload(process.machine.start(), [])

    for machine, _, acknowledged in each_step(tmp_path, rival):
        check(machine, 3)
        machine.cut_power()
        finish_and_check(machine, acknowledged)


def load(process, _=None):
    """As a file's loader does: from the stored offset on, as segments wherever it may."""
    store = process.store
    store.site.settings = replace(store.site.settings, segment_rows=BATCH)
    while (start := int((offset := store.offsets("logs").get("source")) or 0)) < 2 * BATCH:
        batch, offsets = events(range(start, start + BATCH)), {"source": b"%d" % (start + BATCH)}
        with suppress(IntegrityError):
            if not store.append_sealed("logs", [batch[:1], batch[1:]], offsets, {"source": offset}):
                store.append("logs", batch, offsets=offsets, expected={"source": offset})


def test_a_load_of_whole_segments_writes_no_ledger(machine):
    load(machine.start())
    machine.cut_power()
    check(machine, 2)
    assert sorted(path.suffix for path in machine.files()) == 2 * [".index"] + 2 * [".parquet"]


@pytest.mark.parametrize(
    "fault",
    [lambda p: p.kill(), lambda _: disk_full(), lambda p: load(p.machine.start())],
    ids=["killed", "full", "overtaken"],
)
def test_a_load_of_whole_segments_stores_each_row_once(tmp_path, fault):
    for machine, _, _ in each_step(tmp_path, fault, workload=load, least_steps=10):
        machine.cut_power()
        check(machine, 0, 2)
        load(process := machine.start())
        process.store.compact("logs")
        check(machine, 2)
        assert len(machine.files()) == 4


def test_a_load_of_whole_segments_makes_way_for_other_writers(tmp_path):
    def other(process):
        process.machine.start().store.append("logs", events([100]))

    for machine, _, _ in each_step(tmp_path, other, workload=load, least_steps=10):
        found = rows(machine.start().store)
        assert sorted(row["n"] for row in found) == [*range(2 * BATCH), 100]
        assert sorted(row["_position"] for row in found) == list(range(2 * BATCH + 1))


@pytest.mark.parametrize("step", range(10))
def test_a_paused_writer_without_a_producer_still_stores_its_rows_once(machine, step):
    paused, other = machine.start(), machine.start()
    paused.store.append("logs", events([0]))
    paused.at(None, lambda: other.store.append("logs", events([2])), skip=step)
    (position,) = paused.store.append("logs", events([1]))
    paused.store.append("logs", events([3]))
    machine.cut_power()
    found = {row["n"]: row["_position"] for row in rows(machine.start().store)}
    assert sorted(found.values()) == [0, 1, 2, 3]
    assert found[1] == position


def test_write_after_seal(machine):
    paused = started(machine, 1)
    paused.at("write", lambda: machine.start().store.seal("logs"))
    send(paused, 1)
    machine.cut_power()
    check(machine, 2)


@pytest.mark.parametrize("keep", [0, 0.5])
def test_lazy_fsync(machine, keep):
    first, second = machine.start(), machine.start()
    for sequence in range(5):
        send((first, second)[sequence % 2], sequence)
    machine.cut_power(keep)
    check(machine, 5)


@pytest.mark.parametrize("seed", range(25))
def test_torn_group(tmp_path, seed):
    machine = Machine(tmp_path, seed)
    process = started(machine, 2)
    process.at("sync", process.kill)
    with pytest.raises(Killed):
        send(process, 2)
    machine.cut_power(keep=0.8)
    check(machine, 2, 3)
    send(machine.start(), 2)
    check(machine, 3)


def test_a_failed_fsync_rejects_the_append_for_good(machine):
    process = started(machine, 1)
    process.at("sync", disk_broken)
    with pytest.raises(OperationalError, match="cannot append to table 'logs': Input/output error"):
        send(process, 1)
    check(machine, 1)
    send(process, 1)
    machine.cut_power(keep=0)
    check(machine, 2)


def test_fsync_retry(machine):
    """The writer dies of a failed fsync, and its entry is recovered from the warm cache."""
    process = started(machine, 1)

    def fail_then_die():
        process.at("swap", process.kill)
        return disk_broken()

    process.at("sync", fail_then_die)
    with pytest.raises(Killed):
        send(process, 1)
    check(machine, 2)
    machine.cut_power(keep=0)
    check(machine, 2)


def test_roll_without_close(machine):
    """Neither the entry's fate nor the close is known, and the entry is sent again."""
    process = started(machine, 1)

    def fail_twice():
        process.at("swap", disk_broken)
        return disk_broken()

    process.at("synced", fail_twice)
    with pytest.raises(UnknownOutcomeError, match="may or may not be stored"):
        send(process, 1)
    assert send(process, 1) == range(3, 6)
    check(machine, 2)


def test_appends_stop_before_the_disk_is_full_and_upkeep_goes_on(machine):
    process = started(machine, 1)
    machine.free_bytes = 2**20
    with pytest.raises(OperationalError, match="is full: 1 MB are free"):
        send(process, 1)
    process.store.seal("logs")
    check(machine, 1)
    machine.free_bytes = 2**40
    send(process, 1)
    check(machine, 2)


def test_retry_under_new_epoch(machine):
    started(machine, 2).kill()
    process = machine.start()
    assert send(process, 1) == range(3, 6)
    process.store.append("logs", events([6]), producer=Producer("p", 1, 0))
    with pytest.raises(IntegrityError, match="moved from epoch 0 to 1"):
        send(process, 2)
    assert numbers(process.store) == list(range(7))


def test_late_commit(machine):
    slow, fast = started(machine, 1), machine.start()
    slow.at("write", lambda: [send(fast, 1), send(fast, 2)])
    assert send(slow, 1) == range(3, 6)
    check(machine, 3)


def test_retry_after_retention(tmp_path):
    machine = Machine(tmp_path, retention={"logs": Retention(max_age_seconds=60)})
    started(machine, 2).store.seal("logs")
    machine.pass_time(61)
    assert numbers(machine.start().store) == []
    machine.cut_power()
    process = machine.start()
    assert send(process, 1) == range(3, 6)
    assert send(process, 2) == range(6, 9)
    assert numbers(process.store) == [6, 7, 8]


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    "offset", [3, 2 * BLOCK_BYTES + 2, 2 * BLOCK_BYTES + 60, 2 * BLOCK_BYTES + 500]
)
def test_bad_frame_mid_log(machine, offset, closed):
    process = started(machine, 3)
    process.store.close() if closed else process.kill()
    (ledger,) = machine.files()
    flip_byte(ledger, offset)
    before = ledger.read_bytes()
    store = machine.start().store
    for action in (lambda: numbers(store), lambda: store.seal("logs")):
        with pytest.raises(CorruptionError, match=ledger.name):
            action()
    assert ledger.read_bytes()[BLOCK_BYTES:] == before[BLOCK_BYTES:]
    assert ledger.name in str(next(inspection.verify(store, "logs")))


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("blocks", [0, 1, 3])
def test_truncated_file(machine, blocks, closed):
    process = started(machine, 3)
    process.store.close() if closed else process.kill()
    (ledger,) = machine.files()
    ledger.write_bytes(ledger.read_bytes()[: blocks * BLOCK_BYTES])
    with pytest.raises(CorruptionError, match=ledger.name):
        numbers(machine.start().store)


def test_nothing_is_added_behind_a_truncation(machine):
    process = started(machine, 3)
    numbers(process.store)
    (ledger,) = machine.files()
    ledger.write_bytes(ledger.read_bytes()[: 2 * BLOCK_BYTES])
    with pytest.raises(CorruptionError, match=ledger.name):
        send(process, 3)


def test_false_denial(machine):
    started(machine, 2).kill()
    (ledger,) = machine.files()
    ledger.unlink()
    process = machine.start()
    for action in (lambda: numbers(process.store), lambda: send(process, 0)):
        with pytest.raises(CorruptionError, match=f"{ledger.name} is missing"):
            action()


def test_forgotten_fence(machine):
    """The file is lost under a living writer, which could go on writing to it unseen."""
    process = started(machine, 1)
    (ledger,) = machine.files()
    ledger.unlink()
    with pytest.raises(CorruptionError, match=f"{ledger.name} is missing"):
        send(process, 1)


def test_an_append_that_meets_a_drop_goes_to_the_new_table(machine):
    process = started(machine, 1)
    process.at("write", lambda: machine.start().store.drop_table("logs"))
    assert process.store.append("logs", events([7])) == range(1)
    assert numbers(machine.start().store) == [7]


def test_hung_node(machine):
    """A disk that does not answer recovery has not denied the entry."""
    started(machine, 2)
    machine.cut_power(keep=0)
    process = machine.start()
    process.at("sync", disk_broken)
    with pytest.raises(OperationalError, match="Input/output error"):
        numbers(process.store)
    assert numbers(process.store) == list(range(2 * BATCH))


@pytest.mark.parametrize("step", ["swap", "swapped"])
def test_zero_offset_stuck_client_and_lost_cas_reply(tmp_path, step):
    """Each swap in turn times out, before or after it lands. The same client goes on."""
    for skip in range(12):
        machine, acknowledged = Machine(tmp_path / str(skip)), []
        process = machine.start()
        process.at(step, lambda: OperationalError("timed out"), skip=skip)
        with pytest.raises(OperationalError, match="timed out"):
            workload(process, acknowledged)
        workload(process, acknowledged)
        assert acknowledged == [range(3), range(3, 6), range(6, 9)]
        check(machine, 3)


def test_an_operator_can_give_up_a_lost_ledger_and_keep_the_rest(machine):
    first, second = machine.start(), machine.start()
    for n in range(4):
        (first, second)[n % 2].store.append("logs", events([n]))
    machine.kill_all()
    lost = machine.files()[0]
    lost.unlink()
    store = machine.start().store
    inspection.discard(store, "logs", int(lost.stem))
    store.append("logs", events([4]))
    assert numbers(store) == [1, 3, 4]


@pytest.mark.parametrize("step", range(14))
def test_a_delete_that_is_cut_short_removes_all_its_rows_or_none(tmp_path, step):
    machine = Machine(tmp_path, step)
    process = machine.start()
    for start in (0, 2):
        process.store.append("logs", events([start, start + 1]))
        process.store.seal("logs")
    process.at(None, process.kill, skip=step)
    with suppress(Killed):
        process.store.delete("logs", lambda batch: pc.equal(pc.bit_wise_and(batch["n"], 1), 1))
    machine.cut_power()
    assert numbers(machine.start().store) in ([0, 1, 2, 3], [0, 2])


def simulate(folder, seed):
    """Writers, kills, pauses, power cuts and clock jumps at random, under a tailing reader."""
    machine = Machine(folder, seed, ledger_entries=3, segment_rows=40)
    chance, done, tailed = machine.random, 0, []
    machine.start().store.create_table("logs")
    for _ in range(25):
        while len(machine.processes) < 3:
            machine.start()
        process, rival, reader = chance.sample(machine.processes, 3)
        faults = [
            lambda: None,
            disk_full,
            disk_broken,
            process.kill,
            lambda: machine.cut_power() or Killed(),
            lambda rival=rival, done=done: send(rival, done),
            lambda rival=rival: rival.store.seal("logs"),
            lambda: machine.pass_time(chance.choice([-1000, 1000])),
        ]
        process.at(None, chance.choice(faults), skip=chance.randrange(12))
        with suppress(Killed, OperationalError), warnings.catch_warnings(action="ignore"):
            positions = send(process, done, partition=chance.choice([None, None, 0, 1]))
            assert positions == range(done * BATCH, (done + 1) * BATCH)
            done += 1
        process.on_step = lambda kind: None
        store = (reader if reader.alive else machine.start()).store
        for batch in streams.read(store, "logs", position=len(tailed)):
            tailed += batch["n"].to_pylist()
        assert tailed == list(range(len(tailed)))
        assert len(tailed) >= done * BATCH
    send(machine.start(), done)
    machine.cut_power()
    check(machine, done + 1)


@pytest.mark.parametrize("seed", range(12))
def test_shifting_offsets_and_aborted_reads(tmp_path, seed):
    simulate(tmp_path, seed)


@pytest.mark.long
def test_a_thousand_seeds(tmp_path):
    for seed in range(1000):
        simulate(tmp_path / str(seed), seed)
