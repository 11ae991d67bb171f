"""Times every way in and out, and each connector and processing statement, to find the slowest."""

import argparse
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
import pyarrow as pa
import trino
import urllib3

import opsql
from benchmarks import shapes
from benchmarks.protocols import PROTOCOLS
from benchmarks.sources import sources
from benchmarks.timing import print_table, require_rows, run_measured, timed
from opsql.interfaces.formats import FORMATS
from tests.support.server import OPSQL, serving

_SMALL_ROWS = 1000
_REQUEST_EVENTS = 2000
_SENDERS = 4
_BATCH_ROWS = 2**15
_SMALL_APPENDS = 1000

Rates = Iterator[tuple[str, float]]


def _count(home: Path, table: str) -> int:
    with opsql.connect(home) as connection:
        return int(connection.execute(f'SELECT count(*) FROM "{table}"').fetchall()[0][0])


def files(folder: Path, rows: int) -> Rates:
    """Through `opsql ingest`, whose start is included."""
    for file, count in shapes.write_files(folder, rows):
        usage = run_measured([OPSQL, "--home", folder, "ingest", file, "--table", file.name])
        require_rows(_count(folder, file.name), count, file.name)
        yield f"{file.name}, peak {usage.peak_megabytes:,.0f} MB", count / usage.seconds


def protocols(folder: Path, rows: int) -> Rates:
    events = shapes.flat(rows)
    with serving(folder) as server, ThreadPoolExecutor(_SENDERS) as senders:
        http = urllib3.PoolManager(maxsize=_SENDERS, timeout=600)

        def send(url: str, content_type: str, body: bytes) -> None:
            headers = {"Content-Type": content_type, "Authorization": f"Bearer {server.token}"}
            if (reply := http.request("POST", url, body=body, headers=headers)).status >= 300:
                raise SystemExit(f"{url}: {reply.data[:300]!r}")

        for number, (name, (path, content_type, encode)) in enumerate(PROTOCOLS.items()):
            bodies, table = list(map(encode, events.iter_slices(_REQUEST_EVENTS))), f"t{number}"
            post = partial(send, server.url + path.format(table), content_type)
            seconds, _ = timed(lambda: list(senders.map(post, bodies)))  # noqa: B023
            require_rows(server.rows(f"SELECT count(*) FROM {table}")[0][0], rows, name)
            server.command("query", f"DROP TABLE {table}")
            yield name, rows / seconds


def appends(folder: Path, rows: int) -> Rates:
    dicts = shapes.flat(rows).to_dicts()

    def append_all(connection: Any, size: int) -> int:
        starts = range(0, min(rows, size * _SMALL_APPENDS), size)
        return sum(connection.append(f"by{size}", dicts[at : at + size]) for at in starts)

    with serving(folder / "served") as server:
        for place, options in {folder: {}, server.url: {"token": server.token}}.items():
            with opsql.connect(place, **options) as connection:
                for size in (1, 100, rows):
                    seconds, count = timed(partial(append_all, connection, size))
                    yield (
                        f"{'remote' if options else 'embedded'}, {size:,} at a time",
                        count / seconds,
                    )


def outputs(folder: Path, rows: int) -> Rates:
    """Commands include their start."""
    for table, events in {"flat": shapes.flat, "nested": shapes.nested}.items():
        with opsql.connect(folder / table) as connection:
            connection.append(table, events(rows))
            connection.engine.store.store.compact(table)
        for name, read in _readers(folder / table, f"SELECT * FROM {table}"):
            seconds, found = timed(read)
            require_rows(rows if found is None else found, rows, name)
            yield f"{name}, {table}", rows / seconds


def _readers(home: Path, sql: str) -> Iterator[tuple[str, Callable[[], int | None]]]:
    def command(*arguments: str, script: str = "") -> None:
        line: list[str | Path] = [OPSQL, "--home", home, *arguments]
        subprocess.run(line, input=script.encode(), stdout=subprocess.DEVNULL, check=True)

    for name in FORMATS:
        yield f"`opsql query --format {name}`", partial(command, "query", sql, "--format", name)
    yield "`opsql shell`", partial(command, "shell", script=sql)
    with opsql.connect(home) as connection:
        yield "embedded driver, tuples", lambda: len(connection.execute(sql).fetchall())
        yield "embedded driver, Arrow", lambda: len(connection.execute(sql).fetch_arrow_table())
    with serving(home) as server, opsql.connect(server.url, token=server.token) as remote:
        yield "remote driver, tuples", lambda: len(remote.execute(sql).fetchall())
        yield "remote driver, Arrow", lambda: len(remote.execute(sql).fetch_arrow_table())
        signed = {"user": "bench", "extra_credential": [("token", server.token)]}
        with closing(trino.dbapi.connect(server.url, **signed)) as client:
            yield "Trino's client", lambda: len(client.cursor().execute(sql).fetchall())


def statements(_: Path, rows: int) -> Rates:
    events = shapes.flat(rows)
    texts = {name: write(events).splitlines() for name, write in shapes.LINES.items()}
    texts["json"] = list(map(orjson.dumps, shapes.nested(rows)))
    texts["csv"] = events.write_csv(include_header=False).encode().splitlines()
    inputs = {name: pa.table({"message": pa.array(t, pa.string())}) for name, t in texts.items()}
    inputs["flat"] = events.to_arrow().combine_chunks()
    for line in Path(__file__).with_name("statements.txt").read_text().splitlines():
        name, script = line.split(" ", 1)
        pipeline, batches = opsql.Pipeline(script), inputs[name].to_batches(_BATCH_ROWS)
        list(pipeline.stream(batches[:1]))
        seconds, routed = timed(lambda: list(pipeline.stream(batches)))  # noqa: B023
        require_rows(
            sum(len(r.batch) for rs in routed for r in rs if r.target == "_errors"), 0, script
        )
        yield f"`{script[:70]}`", len(inputs[name]) / seconds


PARTS = {part.__name__: part for part in (files, protocols, appends, sources, outputs, statements)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[_SMALL_ROWS, 500_000])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    Path(".bench").mkdir(exist_ok=True)
    for name in arguments.parts:
        for rows in arguments.rows:
            with TemporaryDirectory(dir=".bench") as folder:
                rates = sorted(PARTS[name](Path(folder).absolute(), rows), key=lambda r: r[1])
            print_table([f"{name}, {rows:,} events", "events a second"], rates)


if __name__ == "__main__":
    main()
