"""Times a script that parses, converts, masks, looks up and routes access logs, beside OpenSearch.

Neither side stores anything. Both answers are checked against those the lines were made from.
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime
from importlib import import_module
from typing import Any, NamedTuple

import orjson
import pyarrow as pa
import urllib3

from opsql.connectors.files.lines import MESSAGE, split_lines
from opsql.engine.pipeline import Pipeline

TARGET_LINES_PER_SECOND = 600_000
TARGET_RATIO = 4

_BATCH_LINES = 32_768
_BULK_LINES = 2_000
_BULK_CLIENTS = 4
_SIMULATED_LINES = 1_000
_PIPELINE_NAME = "opsql-benchmark"
_FIRST_SECOND = 1_709_251_200
_STATUSES = (200,) * 16 + (301, 404, 500, 503)
_TEAMS = {f"user{number}": f"team{number % 37}" for number in range(1000)}
_AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:123.0) Gecko/20100101 Firefox/123.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/122.0.0.0 Safari/537.36",
    "curl/8.5.0",
)
# Both sides read both of these. The second is each side's own edition of the stock pattern.
_PATTERNS = {
    "regex": (
        r"^(?<clientip>\S+) (?<ident>\S+) (?<auth>\S+) \[(?<timestamp>[^\]]+)\] "
        r'"(?<verb>\S+) (?<request>\S+) HTTP/(?<httpversion>[^"]+)" (?<response>\d+) (?<bytes>\d+) '
        r'(?<referrer>"[^"]*") (?<agent>"[^"]*")'
    ),
    "stock grok": "%{COMBINEDAPACHELOG}",
}


class Answer(NamedTuple):
    target: str
    second: int
    clientip: str
    request: str
    response: int
    bytes: int
    team: str


def _events(count: int) -> Iterator[tuple[str, Answer]]:
    draw = random.Random(6)
    for number in range(count):
        second, status = _FIRST_SECOND + number // 50, draw.choice(_STATUSES)
        network = "{}.{}.{}".format(*draw.randbytes(3))
        user, size = f"user{draw.randrange(1100)}", draw.randrange(100_000)
        path = f"/api/orders/{draw.randrange(10**7)}?page={draw.randrange(9)}"
        line = (
            f"{network}.{draw.randrange(1, 255)} - {user} "
            f"[{datetime.fromtimestamp(second, UTC):%d/%b/%Y:%H:%M:%S %z}] "
            f'"GET {path} HTTP/1.1" {status} {size} "https://shop.example.com/cart" '
            f'"{draw.choice(_AGENTS)}"'
        )
        target = "failures" if status >= 500 else "access"
        yield (
            line,
            Answer(target, second, f"{network}.0", path, status, size, _TEAMS.get(user, "none")),
        )


def _script(pattern: str) -> str:
    return rf"""
        e_grok("message", r'{pattern}')
        e_set("__time__", dt_parsetimestamp(v("timestamp"), formats="%d/%b/%Y:%H:%M:%S %z"))
        e_set("response", ct_int(v("response")), "bytes", ct_int(v("bytes")))
        e_set("clientip", regex_replace(v("clientip"), r"\d+$", "0"))
        e_dict_map({_TEAMS}, "auth", "team", missing="none")
        e_drop_fields("message", "timestamp")
        e_if_else(e_search("response >= 500"), e_output("failures"), e_output("access"))
    """


def _processors(pattern: str) -> list[dict[str, Any]]:
    look_up = "ctx.team = params.teams.getOrDefault(ctx.auth, 'none');"
    route = "ctx._index = ctx.response >= 500 ? 'failures' : 'access';"
    return [
        {"grok": {"field": MESSAGE, "patterns": [pattern]}},
        {"date": {"field": "timestamp", "formats": ["dd/MMM/yyyy:HH:mm:ss Z"]}},
        *({"convert": {"field": field, "type": "long"}} for field in ("response", "bytes")),
        {"gsub": {"field": "clientip", "pattern": r"\d+$", "replacement": "0"}},
        {"script": {"source": look_up + route, "params": {"teams": _TEAMS}}},
        {"remove": {"field": [MESSAGE, "timestamp"]}},
    ]


def _chunks(lines: Sequence[bytes], size: int) -> list[bytes]:
    return [b"".join(lines[start : start + size]) for start in range(0, len(lines), size)]


def _time_opsql(
    pattern: str, lines: Sequence[str], answers: Sequence[Answer], rounds: int
) -> tuple[float, float]:
    """The best round's seconds, and its CPU seconds. The first round also warms up."""
    pipeline = Pipeline(_script(pattern))
    blocks = _chunks([f"{line}\n".encode() for line in lines], _BATCH_LINES)

    def batches() -> Iterator[pa.RecordBatch]:
        return (pa.record_batch({MESSAGE: split_lines(block)}) for block in blocks)

    got: Counter[Answer] = Counter()
    for routed in pipeline.stream(batches()):
        for target, batch, _ in routed:
            seconds = [ns // 10**9 for ns in batch["__time__"].cast(pa.int64()).to_pylist()]
            fields = (batch[name].to_pylist() for name in Answer._fields[2:])
            got.update(Answer(target, *row) for row in zip(seconds, *fields, strict=True))
    if got != Counter(answers):
        raise SystemExit("opsql's answers are wrong")
    timings = []
    for _ in range(rounds):
        started, cpu_started = time.perf_counter(), time.process_time()
        count = sum(len(part.batch) for routed in pipeline.stream(batches()) for part in routed)
        timings.append((time.perf_counter() - started, time.process_time() - cpu_started))
        if count != len(lines):
            raise SystemExit("opsql lost lines")
    return min(timings)


def _time_opensearch(
    url: str, pattern: str, lines: Sequence[str], answers: Sequence[Answer], rounds: int
) -> float:
    pool = urllib3.PoolManager(maxsize=_BULK_CLIENTS, headers={"Content-Type": "application/json"})

    def request(method: str, path: str, body: Any = None) -> Any:
        data = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        reply = pool.request(method, url + path, body=data, timeout=300)
        if reply.status != 200:
            raise SystemExit(f"OpenSearch refused {path}: {reply.data[:500]!r}")
        return orjson.loads(reply.data)

    documents = [{"_source": {MESSAGE: line}} for line in lines[:_SIMULATED_LINES]]
    trial = {"pipeline": {"processors": _processors(pattern)}, "docs": documents}
    results = request("POST", "/_ingest/pipeline/_simulate", trial)["docs"]
    for result, answer in zip(results, answers, strict=False):
        source = result["doc"]["_source"]
        second = int(datetime.fromisoformat(source["@timestamp"]).timestamp())
        if answer != (result["doc"]["_index"], second, *map(source.get, Answer._fields[2:])):
            raise SystemExit(f"OpenSearch's answer is wrong: {result}")

    path = f"/_ingest/pipeline/{_PIPELINE_NAME}"
    request("PUT", path, {"processors": [*_processors(pattern), {"drop": {}}]})
    actions = [b'{"index":{}}\n%b\n' % orjson.dumps({MESSAGE: line}) for line in lines]
    bodies = _chunks(actions, _BULK_LINES)

    def send(body: bytes) -> bool:
        bulk = f"/{_PIPELINE_NAME}/_bulk?pipeline={_PIPELINE_NAME}&filter_path=errors"
        return bool(request("POST", bulk, body)["errors"])

    timings = []
    with ThreadPoolExecutor(_BULK_CLIENTS) as clients:
        for _ in range(rounds + 1):
            started = time.perf_counter()
            if any(clients.map(send, bodies)):
                raise SystemExit("OpenSearch failed some lines")
            timings.append(time.perf_counter() - started)
    request("DELETE", path)
    return min(timings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave OpenSearch out")
    arguments = parser.parse_args()
    rows, rounds = arguments.rows, arguments.rounds
    lines, answers = zip(*_events(rows), strict=True)
    ours = {
        name: _time_opsql(pattern, lines, answers, rounds) for name, pattern in _PATTERNS.items()
    }

    services = import_module("tests.support.services")
    missed = False
    with nullcontext() if arguments.alone else services.opensearch_server(heap="2g") as url:
        for name, (seconds, cpu_seconds) in ours.items():
            rate = rows / seconds
            missed |= rate < TARGET_LINES_PER_SECOND
            report = (
                f"{name}: opsql {rate:,.0f} lines/s ({cpu_seconds / rows * 1e6:.2f} CPU µs a line)"
            )
            if url:
                theirs = _time_opensearch(url, _PATTERNS[name], lines, answers, rounds)
                missed |= theirs / seconds < TARGET_RATIO
                report += f", OpenSearch {rows / theirs:,.0f} lines/s, {theirs / seconds:.1f} times"
            print(report)
    targets = f"{TARGET_LINES_PER_SECOND:,} lines/s and {TARGET_RATIO} times OpenSearch"
    print(f"targets of {targets}: {'missed' if missed else 'no miss'}")
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
