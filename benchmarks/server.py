"""Times the server: `_bulk` beside OpenSearch, its cost to a query, a long load, and the page."""

import argparse
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

import urllib3

import opsql
from benchmarks import corpus, page, store_queries
from benchmarks.timing import print_table, run_measured, timed
from tests.support.server import OPSQL, serving
from tests.support.services import opensearch_server

_BULK_EVENTS = 1_000_000
_REQUEST_EVENTS = 5000
_SENDERS = 4
_CLIENTS = 32
_LOAD_EVENTS_A_SECOND = 20_000


def _bodies(events: Path, *, with_ids: bool) -> Iterator[bytes]:
    with events.open("rb") as file:
        numbered = enumerate(islice(file, _BULK_EVENTS))
        while some := list(islice(numbered, _REQUEST_EVENTS)):
            yield b"".join(
                (b'{"create":{"_id":"%020x"}}\n' % n if with_ids else b'{"create":{}}\n') + line
                for n, line in some
            )


def _sender(url: str, token: str = "") -> Callable[[bytes], None]:
    headers = {"Content-Type": "application/x-ndjson", "Authorization": f"Bearer {token}"}
    http = urllib3.PoolManager(maxsize=_SENDERS, headers=headers, timeout=600)

    def send(body: bytes) -> None:
        reply = http.request("POST", f"{url}/_bulk", body=body)
        if b'"errors":false' not in reply.data[:100]:
            raise SystemExit(f"{url} refused events: {reply.data[:300]!r}")

    return send


def time_bulk(server: Any, events: Path) -> None:
    """Both get the same requests, after a tenth of them to warm up, and keep their defaults."""
    rows: list[list[str | float]] = []
    with opensearch_server(heap="4g") as peer, ThreadPoolExecutor(_SENDERS) as pool:
        for with_ids in (False, True):
            bodies, rates = list(_bodies(events, with_ids=with_ids)), []
            count, name = sum(body.count(b"\n") for body in bodies) // 2, f"bulk{with_ids:d}"
            for url in (server.url, peer):
                list(pool.map(_sender(f"{url}/warm{name}", server.token), bodies[::10]))
                started = time.perf_counter()
                list(pool.map(_sender(f"{url}/{name}", server.token), bodies))
                rates.append(count / (time.perf_counter() - started))
                # So that neither finishes its indexing in the other's time.
                server.command("store", "compact", name)
            urllib3.request("POST", f"{peer}/{name}/_refresh", timeout=600)
            theirs = urllib3.request("GET", f"{peer}/{name}/_count").json()["count"]
            if server.rows(f"SELECT count(*) FROM {name}") != [(count,)] or theirs != count:
                raise SystemExit("events were lost or doubled")
            urllib3.request("DELETE", f"{peer}/{name},warm{name}", timeout=600)
            rows.append(["with ids" if with_ids else "without ids", *rates, rates[0] / rates[1]])
    print_table(["`_bulk`, events/s", "opsql", "OpenSearch", "ratio"], rows)


def time_small_queries(server: Any) -> None:
    times: dict[str, list[float]] = {"embedded": [], "remote": []}
    with opsql.connect(server.home) as embedded, server.connect() as remote:
        for word in islice(cycle(corpus.WORDS), 600):
            for name, connection in zip(times, (embedded, remote), strict=True):
                text = f"source=logs {word} | stats count()"
                times[name].append(1000 * timed(partial(_fetch, connection, text))[0])
    near, far = map(median, times.values())
    print_table(["a small query, ms", *times, "added"], [["median", near, far, far - near]])
    query = ["--home", server.home, "query", "source=logs timeout | stats count()"]
    print_table(
        ["command", "median seconds"],
        [
            [name, median(run_measured([OPSQL, *arguments]).seconds for _ in range(7))]
            for name, arguments in (("`opsql --help`", ["--help"]), ("`opsql query`", query))
        ],
    )


def _fetch(connection: Any, text: str) -> Any:
    return connection.execute(text).fetchall()


def _resident_megabytes(process_id: int) -> float:
    return int(Path(f"/proc/{process_id}/statm").read_text().split()[1]) * 4096 / 1e6


def time_load(server: Any, events: Path, trace_ids: list[str], seconds: float) -> None:
    """The clients ask all of the store's suite but its full scan, of the table being written."""
    suite = store_queries.suite(trace_ids, corpus.TEMPLATED)
    del suite["regex count"]
    texts = [f"source=logs {q.search}" for each in zip(*suite.values(), strict=True) for q in each]
    bodies, is_over = list(islice(_bodies(events, with_ids=False), 40)), threading.Event()
    latencies: list[float] = []
    failures: Counter[str] = Counter()

    def ask(first: int) -> None:
        with server.connect() as connection:
            for text in islice(cycle(texts), first, None):
                try:
                    latencies.append(1000 * timed(partial(_fetch, connection, text))[0])
                except opsql.Error as error:
                    failures[str(error)] += 1
                if is_over.is_set():
                    return

    def push() -> int:
        send, started = _sender(f"{server.url}/logs", server.token), time.monotonic()
        for sent, body in enumerate(cycle(bodies)):
            due = started + sent * _REQUEST_EVENTS / _LOAD_EVENTS_A_SECOND
            if is_over.wait(due - time.monotonic()):
                break
            send(body)
        return sent * _REQUEST_EVENTS

    [(before,)], memory = server.rows("SELECT count(*) FROM logs"), []
    with ThreadPoolExecutor(_CLIENTS + 1) as pool:
        pushed, clients = pool.submit(push), [pool.submit(ask, 3 * n) for n in range(_CLIENTS)]
        for _ in range(100):
            time.sleep(seconds / 100)
            memory.append(_resident_megabytes(server.process.pid))
        is_over.set()
    for client in clients:
        client.result()
    if server.rows("SELECT count(*) FROM logs") != [(before + pushed.result(),)]:
        raise SystemExit("events were lost or doubled")
    fifths = ", ".join(f"{max(memory[start : start + 20]):,.0f}" for start in range(0, 100, 20))
    print_table(
        [f"{_CLIENTS} clients for {seconds:g} s", ""],
        [
            ["events stored meanwhile", pushed.result()],
            ["queries", len(latencies)],
            ["errors", f"{failures.total()} {' '.join(failures)}"],
            ["median, ms", median(latencies)],
            ["99th percentile, ms", quantiles(latencies, n=100)[98]],
            ["peak MB in each fifth", fifths],
        ],
    )


def main() -> None:
    parts = ("bulk", "queries", "page", "load")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--seconds", type=float, default=300, help="of the load")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    Path(".bench").mkdir(exist_ok=True)
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(dir=".bench"))).absolute()
        events = home / "events.jsonl"
        trace_ids = corpus.write(events, arguments.rows)
        run_measured([OPSQL, "--home", home, "ingest", events, "--table", "logs"])
        server = stack.enter_context(serving(home))
        steps: dict[str, Callable[[], None]] = {
            "queries": partial(time_small_queries, server),
            "page": partial(page.time_page, server),
            "bulk": partial(time_bulk, server, events),
            "load": partial(time_load, server, events, trace_ids, arguments.seconds),
        }
        for name, step in steps.items():
            if name in arguments.parts:
                step()


if __name__ == "__main__":
    main()
