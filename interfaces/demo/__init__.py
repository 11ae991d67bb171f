"""Sample logs with an incident in them, and the questions that find it."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path

import orjson

import opsql
from opsql.engine.engine import Engine
from opsql.engine.ingest import ingest

QUESTIONS = {
    "When did requests fail?": (
        "source=access | stats count() as requests, count(eval(status>=500)) as failed"
        " by span(_time, 10m) as time"
    ),
    "On which hosts?": "source=access status>=500 | top 3 host",
    "What did the application say?": (
        'source=app "connection refused" | sort - _time | head 3 | fields ts, host, message'
    ),
    "Which rack are those hosts in?": (
        "SELECT rack, count(*) AS failed FROM access JOIN hosts USING (host)"
        " WHERE status >= 500 GROUP BY rack ORDER BY failed DESC"
    ),
}

_REQUESTS = 20_000
_LENGTH = timedelta(hours=1)
_RACKS = {f"web-{number}": f"rack-{(number + 1) // 2}" for number in range(1, 9)}
_BROKEN_RACK = "rack-3"
_PATHS = ("/", "/search", "/cart", "/checkout", "/api/orders")


def load(engine: Engine, folder: Path) -> dict[str, int]:
    """Write the logs of the past hour into `folder`, load them, and count each table's rows."""
    access, app = zip(*_requests(), strict=True)
    (folder / "access.log").write_text("".join(access))
    (folder / "app.jsonl").write_bytes(b"".join(app))
    script = opsql.Pipeline(files(__name__).joinpath("access.dsl").read_text())
    inventory = [{"host": host, "rack": rack} for host, rack in _RACKS.items()]
    return {
        **ingest(engine.store, [folder / "access.log"], "access", pipeline=script).rows,
        **ingest(engine.store, [folder / "app.jsonl"], "app").rows,
        "hosts": engine.append("hosts", inventory),
    }


def _requests() -> Iterator[tuple[str, bytes]]:
    """What the proxy and the application each log of a request."""
    rng, start = random.Random(1), datetime.now(UTC) - _LENGTH
    for number in range(_REQUESTS):
        progress = number / _REQUESTS
        time, host = start + _LENGTH * progress, rng.choice(list(_RACKS))
        path, trace_id = rng.choice(_PATHS), f"{rng.getrandbits(64):016x}"
        in_outage = _RACKS[host] == _BROKEN_RACK and 0.55 < progress < 0.8
        failed = rng.random() < (0.7 if in_outage else 0.001)
        took_ms = round(rng.lognormvariate(7.5 if failed else 3.5, 0.5))
        access = (
            f"{host} 198.51.100.{rng.randrange(1, 255)} [{time:%d/%b/%Y:%H:%M:%S %z}]"
            f' "GET {path}" {502 if failed else 200} {took_ms} {trace_id}\n'
        )
        problem = "connection refused by db-2:5432" if in_outage else "upstream timeout"
        event = {
            "ts": time,
            "level": "ERROR" if failed else "INFO",
            "host": host,
            "trace_id": trace_id,
            "message": f"{problem if failed else 'done'} while serving {path}",
        }
        yield access, orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE)
