"""Real processes are killed and paused under steady ingest."""

import multiprocessing
import os
import shutil
import time
from contextlib import nullcontext

import pytest

from opsql.errors import OperationalError
from opsql.storage import streams
from opsql.storage.entries import Producer
from opsql.storage.ledgers.journal import BLOCK_BYTES
from tests.support.cluster import paused
from tests.support.ledgers import events, flip_byte, numbers, produce_forever, rows
from tests.support.services import eventually

pytestmark = pytest.mark.cluster

BATCH = 10
SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture
def writers():
    """Each is a process that sends the numbers from 0, as one producer, and retries for ever."""
    started = []

    def start(cluster, source="first"):
        home, acknowledged = cluster.home(f"writer{len(started)}"), SPAWN.RawValue("q", 0)
        process = SPAWN.Process(target=produce_forever, args=(home, source, acknowledged))
        process.start()
        started.append(Writer(process, source, acknowledged))
        return started[-1].goes_on()

    yield start
    for writer in started:
        writer.kill()


class Writer:
    def __init__(self, process, source, acknowledged):
        self.process, self.source, self.acknowledged = process, source, acknowledged

    def goes_on(self, seconds=60):
        before = self.acknowledged.value
        eventually(lambda: self.acknowledged.value > before + 3 * BATCH, seconds)
        return self

    def send_signal(self, number):
        os.kill(self.process.pid, number)

    def kill(self):
        self.process.kill()
        self.process.join()


def check(cluster, *writers):
    """Each writer's rows are a gapless run, no shorter than what it was told is stored."""
    acknowledged = [writer.acknowledged.value for writer in writers]
    with cluster.store("reader") as store:
        found = rows(store)
    for writer, count in zip(writers, acknowledged, strict=True):
        own = [row["n"] for row in found if row["source"] == writer.source]
        assert own == list(range(len(own)))
        assert len(own) >= count


def is_replicated(cluster):
    return "under-replicated ledgers: 0 of" in cluster.command("cluster", "status")


def test_each_bookie_is_killed_and_paused(new_cluster, writers):
    cluster = new_cluster()
    writer = writers(cluster)
    for bookie in cluster.bookies.values():
        bookie.kill()
        check(cluster, writer.goes_on(10))
        bookie.start().ready()
        with paused(cluster.bookies["a" if bookie.name == "c" else "c"].process):
            writer.goes_on(20)
            time.sleep(3.5)
        check(cluster, writer.goes_on())
    writer.kill()
    eventually(lambda: is_replicated(cluster))
    check(cluster, writer)


def test_all_bookies_are_killed_at_once(new_cluster, writers):
    cluster = new_cluster()
    writer = writers(cluster)
    for _ in range(3):
        for bookie in cluster.bookies.values():
            bookie.kill()
        with cluster.store("other") as store, pytest.raises(OperationalError, match="no answer"):
            store.append("other", events([0]))
        for bookie in [bookie.start() for bookie in cluster.bookies.values()]:
            bookie.ready()
        check(cluster, writer.goes_on())


def test_etcd_is_killed_and_paused(new_cluster, writers):
    cluster = new_cluster()
    both = writers(cluster), writers(cluster, "second")
    with paused(cluster.etcd.process):
        time.sleep(7)
    check(cluster, *(writer.goes_on() for writer in both))
    cluster.etcd.process.kill()
    try:
        assert "no answer from etcd" in cluster.command("query", "source=logs", fails=True)
    finally:
        cluster.etcd.start()
    check(cluster, *(writer.goes_on() for writer in both))


def test_writes_resume_within_ten_seconds_of_a_lost_writer(new_cluster, writers):
    cluster = new_cluster()
    survivor = writers(cluster, "second")
    for _ in range(3):
        # The same producer each time, which goes on from the offset that the table holds.
        lost = writers(cluster)
        lost.kill()
        check(cluster, survivor.goes_on(10), lost)


def test_a_paused_writer_wakes_after_its_ledger_was_sealed(new_cluster, writers):
    cluster, tailed = new_cluster(), []
    both = writers(cluster), writers(cluster, "second")
    with cluster.store("tail") as store:
        for asleep, awake in (both, both[::-1]):
            with paused(asleep):
                awake.goes_on(10)
                cluster.command("store", "compact")
                time.sleep(3)
            check(cluster, asleep.goes_on(), awake)
            for batch in streams.read(store, "logs", position=len(tailed)):
                tailed += batch.select(["_position", "source", "n"]).to_pylist()
        for writer in both:
            writer.kill()
        stored = [{key: row[key] for key in tailed[0]} for row in rows(store)]
    assert tailed == stored[: len(tailed)]


def test_a_bookie_that_returns_without_its_data_is_a_stranger(new_cluster, writers):
    cluster = new_cluster(settings='lost_after = "2s"')
    writer, lost = writers(cluster), cluster.bookies["a"]
    with paused(writer):
        lost.kill()
        shutil.rmtree(lost.home / "bookie")
        assert lost.start().process.wait(60) == 1
        assert "does not hold the data of bookie a" in lost.log.read_text()
        cluster.add("d", port=lost.port)
    writer.goes_on().kill()
    eventually(lambda: is_replicated(cluster))
    cluster.command("cluster", "drain", "a")
    cluster.bookies["b"].kill()
    cluster.bookies["c"].kill()
    check(cluster, writer)


def test_draining_loses_nothing_and_does_not_stop_ingest(new_cluster, writers):
    cluster = new_cluster()
    writer = writers(cluster)
    assert "bring another online" in cluster.command("cluster", "drain", "a", fails=True)
    for old, new in zip("abc", "def", strict=True):
        cluster.add(new)
        with paused(cluster.bookies["b"].process) if old == "a" else nullcontext():
            writer.goes_on(20)
        assert cluster.command("cluster", "drain", old) == f"{old}: offline\n"
        cluster.bookies[old].kill()
        check(cluster, writer.goes_on(10))


@pytest.mark.parametrize("damage", ["flip", "truncate", "remove"])
def test_damage_on_one_bookie_is_read_around_and_mended(new_cluster, damage):
    cluster = new_cluster()
    with cluster.store() as store:
        for n in range(6):
            store.append("logs", events([n]))
    bookie = cluster.bookies["a"]
    with paused(bookie.process):
        (path,) = bookie.files()
        if damage == "flip":
            flip_byte(path, 2 * BLOCK_BYTES + 500)
        elif damage == "truncate":
            path.write_bytes(path.read_bytes()[: 2 * BLOCK_BYTES])
        else:
            path.unlink()
    with cluster.store() as store:
        assert numbers(store) == list(range(6))
    assert "under-replicated ledgers: 0 of 1" in cluster.command("cluster", "repair")
    for name in "bc":
        cluster.bookies[name].kill()
    with cluster.store() as store:
        assert numbers(store) == list(range(6))


def test_missing_metadata_deletes_nothing(new_cluster):
    cluster = new_cluster()
    with cluster.store() as store:
        store.append("logs", events([0]))
    with cluster.store() as store:
        metadata = store.site.metadata
        kept = {k: r.value for p in ("table/", "data/") for k, r in metadata.scan(p).items()}
        metadata.swap({}, dict.fromkeys(kept))
        time.sleep(7)
        metadata.swap({}, kept)
        assert numbers(store) == [0]
        cluster.bookies["c"].kill()
        store.drop_table("logs")
    cluster.bookies["c"].start()
    eventually(lambda: not any(bookie.files() for bookie in cluster.bookies.values()))


def test_a_retry_after_retention_is_not_stored_again(new_cluster):
    cluster = new_cluster()
    cluster.config += '[store.retention.logs]\nmax_age = "1s"\n'
    with cluster.store("first") as store:
        store.append("logs", events([0]), producer=Producer("p", 0, 0))
    with cluster.store("second") as store:
        eventually(lambda: numbers(store) == [])
        assert store.append("logs", events([0]), producer=Producer("p", 0, 0)) == range(1)
        assert numbers(store) == []
