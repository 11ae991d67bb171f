"""Real processes on one real folder, killed and paused by signals."""

import multiprocessing
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from opsql.storage import inspection, streams
from tests.support.ledgers import rows, rows_of, write_forever


class Writers:
    # Forked from a server that has the slow imports done, and no threads.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["opsql.storage.store", "tests.support.ledgers"])

    def __init__(self, folder):
        self.folder = folder
        self.acknowledged = {source: self.context.RawValue("q") for source in "ab"}
        self.processes = {}

    def start(self, source):
        arguments = self.folder, source, self.acknowledged[source]
        self.processes[source] = self.context.Process(target=write_forever, args=arguments)
        self.processes[source].start()

    def wait_for_progress(self, source):
        before, deadline = self.acknowledged[source].value, time.monotonic() + 120
        while self.acknowledged[source].value == before:
            assert self.processes[source].is_alive()
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def kill(self, source):
        process = self.processes.pop(source)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL

    def check(self, store):
        owed = {source: value.value for source, value in self.acknowledged.items()}
        with store.snapshot("logs") as snapshot:
            found, offsets = rows_of(snapshot), snapshot.view.state.offsets
        assert [row["_position"] for row in found] == list(range(len(found)))
        for source in owed:
            stored = [row["n"] for row in found if row["source"] == source]
            assert stored == list(range(int(offsets.get(source, 0))))
            assert len(stored) >= owed[source]


@pytest.fixture
def writers(folder):
    writers = Writers(folder)
    for source in "ab":
        writers.start(source)
    yield writers
    for source in list(writers.processes):
        writers.kill(source)


@pytest.mark.parametrize("kills", [4, pytest.param(200, marks=pytest.mark.long)])
def test_kills_lose_nothing_and_double_nothing(writers, store, folder, kills):
    chance, tailed = random.Random(kills), []
    for kill in range(kills):
        source = chance.choice("ab")
        writers.wait_for_progress(source)
        time.sleep(chance.random() ** 2 * 0.3)
        writers.kill(source)
        writers.start(source)
        for batch in streams.read(store, "logs", position=len(tailed)):
            tailed += zip(batch["source"].to_pylist(), batch["n"].to_pylist(), strict=True)
        if kill % 20 == 0:
            writers.check(store)
    for source in "ab":
        writers.kill(source)
    store.seal("logs")
    writers.check(store)
    assert [(row["source"], row["n"]) for row in rows(store)][: len(tailed)] == tailed
    assert list(inspection.verify(store, "logs")) == []
    parts = inspection.describe(store, "logs")
    assert len(list(folder.glob("tables/*/*"))) == 2 * len(parts)


@pytest.mark.parametrize("pauses", [2, pytest.param(50, marks=pytest.mark.long)])
def test_a_paused_writer_does_not_stop_another(writers, store, pauses):
    for _ in range(pauses):
        writers.wait_for_progress("a")
        # Inside a transaction it would hold SQLite's own lock, which cannot be taken from it.
        with closing(sqlite3.connect(writers.folder / "metadata.sqlite", timeout=60)) as database:
            database.execute("BEGIN EXCLUSIVE")
            os.kill(writers.processes["a"].pid, signal.SIGSTOP)
            time.sleep(0.01)
        writers.wait_for_progress("b")
        writers.wait_for_progress("b")
        os.kill(writers.processes["a"].pid, signal.SIGCONT)
    writers.wait_for_progress("a")
    writers.check(store)


def test_small_appends_and_reads_do_not_load_the_compiler(folder):
    script = f"""
import sys
from opsql.storage.store import Store
from tests.support.ledgers import events, numbers
with Store({str(folder)!r}) as store:
    store.append("logs", events([0]))
    assert numbers(store) == [0]
assert "numba" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
