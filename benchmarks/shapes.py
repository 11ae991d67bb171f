"""Seeded events of other shapes than the corpus has, and the formats that logs come in."""

import gzip
import random
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import fastavro
import orjson
import polars as pl

from benchmarks import corpus

Event = dict[str, Any]

_TIMES = {"clf": "%d/%b/%Y:%H:%M:%S %z", "nginx": "%Y/%m/%d %T", "klog": "%m%d %T%.6f"}
_PROSE = """la connexion a échoué après trois tentatives Zahlung für Bestellung abgelehnt
    не удалось открыть файл 请求 超时 数据库 连接 失败 retrying upload of the quarterly report while
    the scheduler drains node pool gpu and waits for volumes to detach""".split()


def flat(count: int) -> pl.DataFrame:
    return pl.concat(corpus.batches(count, seed=3))


def nested(count: int) -> Iterator[Event]:
    """As a cluster's agent writes them, with prose in several scripts."""
    rng = random.Random(3)
    for number in range(count):
        app = f"app-{rng.randrange(40)}"
        yield {
            "@timestamp": datetime.fromtimestamp(1_767_225_600 + number / 50, UTC).isoformat(),
            "log": {"level": rng.choice(("info", "info", "warn", "error")), "offset": 311 * number},
            "msg": " ".join(rng.choices(_PROSE, k=rng.randrange(4, 20))),
            "kubernetes": {
                "pod": {
                    "name": f"{app}-{rng.getrandbits(8):x}",
                    "uid": f"{rng.getrandbits(128):x}",
                },
                "labels": {"app": app, f"team-{rng.randrange(12)}": "true"},
            },
            "http": {"status": rng.choice((200, 200, 404, 500)), "seconds": rng.random()},
            "tags": rng.sample(("blue", "canary", "eu", "pci", "spot"), rng.randrange(4)),
            "spans": [{"name": "db", "ms": rng.randrange(99)} for _ in range(rng.randrange(3))],
        }


def wide(count: int) -> Iterator[Event]:
    rng = random.Random(3)
    for _ in range(count):
        yield {
            f"f{n}": rng.randrange(999) if n % 2 else f"v{rng.randrange(50)}" for n in range(200)
        }


def sparse(count: int) -> Iterator[Event]:
    """Eight of 2,000 fields in each."""
    rng = random.Random(3)
    for number in range(count):
        fields = {f"k{n}": f"v{rng.randrange(999)}" for n in rng.sample(range(2000), 8)}
        yield {"message": f"step {number} done", **fields}


def _json_lines(events: Iterable[Event]) -> bytes:
    return b"\n".join(map(orjson.dumps, events)) + b"\n"


def _lines(template: str) -> Callable[[pl.DataFrame], bytes]:
    def write(events: pl.DataFrame) -> bytes:
        times = pl.col("ts").str.to_datetime(time_zone="UTC").dt
        spelled = {name: times.strftime(spelling) for name, spelling in _TIMES.items()}
        rows = events.with_columns(**spelled).iter_rows(named=True)
        return "".join(template.format_map(row) + "\n" for row in rows).encode()

    return write


LINES = {
    "text.log": _lines("{ts} {level} [{service}] {message}"),
    "traces.log": _lines("{ts} {level} {message}\n\tat org.app.{service}.run(Main.java:{status})"),
    "syslog.log": _lines("<30>1 {ts} {host} {service} {status} - - {message}"),
    "logfmt.log": _lines("ts={ts} level={level} host={host} status={status} trace={trace_id}"),
    "access.log": _lines('10.0.0.7 - - [{clf}] "GET /{trace_id} HTTP/1.1" {status} {latency_ms}'),
    "error.log": _lines("{nginx} [error] {status}#0: *{latency_ms} {message}"),
    "klog.log": _lines("I{klog} {status} {service}.go:{latency_ms}] {message}"),
    "cef.log": _lines("CEF:0|Acme|{service}|1|{status}|seen|5|dhost={host} msg={trace_id} cnt=1"),
    "cri.log": _lines("{ts} stdout F {message}"),
}


def write_files(folder: Path, count: int) -> Iterator[tuple[Path, int]]:
    """Each file, with its number of events."""
    events = flat(count)
    lines = events.write_ndjson().encode()
    docker = events.select(log=pl.col("message") + "\n", stream=pl.lit("stdout"), time="ts")
    contents = {
        "flat.jsonl": lines,
        "flat.jsonl.gz": gzip.compress(lines, 1),
        "array.json": events.write_json().encode(),
        "docker.log": docker.write_ndjson().encode(),
        "flat.csv": events.write_csv().encode(),
        "flat.tsv": events.write_csv(separator="\t").encode(),
        "nested.jsonl": _json_lines(nested(count)),
        "sparse.jsonl": _json_lines(sparse(count)),
        **{name: write(events) for name, write in LINES.items()},
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    events.write_parquet(folder / "flat.parquet")
    fields = [
        {"name": n, "type": "long" if t.is_integer() else "string"}
        for n, t in events.schema.items()
    ]
    with (folder / "flat.avro").open("wb") as file:
        schema = {"type": "record", "name": "event", "fields": fields}
        fastavro.writer(file, schema, events.iter_rows(named=True))
    yield from ((folder / name, count) for name in (*contents, "flat.parquet", "flat.avro"))
    (folder / "wide.jsonl").write_bytes(_json_lines(wide(count // 10)))
    yield folder / "wide.jsonl", count // 10
