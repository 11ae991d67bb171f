"""Times durable appends to three bookies at 3/3/2, beside Apache BookKeeper."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.json

import opsql
from benchmarks import corpus
from benchmarks.bookkeeper import bookkeeper
from benchmarks.timing import print_table, timed
from tests.support.cluster import Cluster, etcd_server, s3_server

_EVENTS = 200_000
_LOADS = [(10, 1, 3000), (1000, 1, 900), (1000, 16, 900), (10_000, 4, 90), (10_000, 4, 600)]
"""Events in a batch, batches at once, and batches in all. The last outlasts several ledgers."""


def time_opsql(home: Path, events: pa.Table, size: int, at_once: int, count: int) -> list[float]:
    batches = events.to_batches(size)
    with opsql.connect(home) as connection, ThreadPoolExecutor(at_once) as pool:

        def append(table: str, number: int) -> float:
            return timed(partial(connection.append, table, batches[number % len(batches)]))[0]

        for table, total in (("warm", count // 10), ("logs", count)):
            started = time.perf_counter()
            each = list(pool.map(partial(append, table), range(total)))
            seconds = time.perf_counter() - started
            if connection.execute(f"SELECT count(*) FROM {table}").fetchall() != [(total * size,)]:
                raise SystemExit("events were lost or doubled")
            connection.engine.store.store.seal(table)
            connection.execute(f"DROP TABLE {table}")
    return [seconds, *each]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    Path(".bench").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=".bench") as name:
        folder = Path(name).absolute()
        corpus.write(lines := folder / "events.jsonl", _EVENTS)
        events = pyarrow.json.read_json(lines).combine_chunks()
        with ExitStack() as stack:
            servers = stack.enter_context(etcd_server()), stack.enter_context(s3_server())
            cluster = stack.enter_context(closing(Cluster(folder, *servers)))
            cluster.add("abc")
            ours = [time_opsql(cluster.home(), events, *load) for load in _LOADS]
        with bookkeeper(folder) as append:
            theirs = [append(lines, *load) for load in _LOADS]
    rows: list[list[str | float]] = []
    for (size, at_once, count), *both in zip(_LOADS, ours, theirs, strict=True):
        rates = [size * count / seconds for seconds, *_ in both]
        tails = [1000 * quantiles(each, n=100, method="inclusive")[98] for _, *each in both]
        rows.append(
            [f"{count:,} of {size:,}, {at_once} at once", *rates, rates[0] / rates[1], *tails]
        )
    names = ["opsql, events/s", "BookKeeper", "ratio", "opsql, p99 ms", "BookKeeper"]
    print_table(["batches of events", *names], rows)


if __name__ == "__main__":
    main()
