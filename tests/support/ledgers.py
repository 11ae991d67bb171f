"""Numbered rows to put in a store, and ways to read them back."""

import time
import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pyarrow as pa

from opsql.engine.config import load_config
from opsql.errors import OperationalError
from opsql.storage.entries import Producer
from opsql.storage.events import prepare_events
from opsql.storage.settings import Settings
from opsql.storage.store import Store


def events(numbers, **columns):
    """A stored batch whose row `n` happened `n` seconds into 2024."""
    numbers = list(numbers)
    times = pa.array([1_704_067_200 + n for n in numbers], pa.timestamp("s", "UTC"))
    messages = pa.array([f"event number{n}" for n in numbers], pa.string())
    base = {"ts": times, "n": pa.array(numbers, pa.int64()), "message": messages}
    return prepare_events(pa.record_batch(base | columns))


def rows_of(snapshot):
    batches = [b for segment in snapshot.segments for b in segment.batches()]
    rows = [row for batch in [*batches, *snapshot.unsealed()] for row in batch.to_pylist()]
    return sorted(rows, key=lambda row: row["_position"])


def rows(store, table="logs"):
    snapshot = store.snapshot(table)
    if snapshot is None:
        return []
    with snapshot:
        found = rows_of(snapshot)
    assert len({row["_position"] for row in found}) == len(found)
    return found


def numbers(store, table="logs"):
    return [row["n"] for row in rows(store, table)]


def flip_byte(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0x10]))


def write_forever(folder, source, acknowledged):
    """Go on from the stored offset, as an ingest does."""
    store = Store(folder, Settings(ledger_entries=6, segment_rows=200, patience_seconds=0.3))
    for start in count(int(store.offsets("logs").get(source, 0)), 10):
        batch = events(range(start, start + 10), source=[source] * 10)
        store.append("logs", batch, offsets={source: b"%d" % (start + 10)})
        acknowledged.value = start + 10


def produce_forever(home, source, acknowledged):
    """Send each batch until it is acknowledged, whatever has become of the cluster."""
    warnings.simplefilter("ignore")
    store = Store(home / "store", replace(load_config(home).store, ledger_entries=100))
    for start in count(int(store.offsets("logs").get(source, 0)), 10):
        batch = events(range(start, start + 10), source=[source] * 10)
        mark = {
            "offsets": {source: b"%d" % (start + 10)},
            "producer": Producer(source, 0, start // 10),
        }
        while acknowledged.value < start + 10:
            with suppress(OperationalError):
                store.append("logs", batch, **mark)
                acknowledged.value = start + 10
            time.sleep(0.01)
