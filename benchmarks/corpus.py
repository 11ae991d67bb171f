"""Seeded application logs: eight fields, a week long, with fresh ids in most messages."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

START_MS = 1_767_225_600_000
SPAN_MS = 7 * 86_400_000
END_MS = START_MS + SPAN_MS

RARE_WORDS = [f"{a}{b}fault" for a, b in product(("quor", "zeph", "vex", "kry"), "aeiouy")]
RARE_ROWS = 5
"""How many events hold each rare word, whatever the size of the corpus."""

_BATCH_ROWS = 250_000
_SERVICES = """gateway checkout catalog billing search identity mailer scheduler inventory
    shipping ratings media ledger pricing sessions reports""".split()
_HOSTS_PER_SERVICE = 25
_SYLLABLES = [a + b for a, b in product("bdfgklmnprstvz", "aeiou")]
_NOUNS = """orders carts users invoices items tokens images reviews parcels coupons accounts
    events rates stock refunds addresses""".split()

# Each line is a level and a template, the most frequent of a level first.
_TEMPLATES = Path(__file__).with_name("messages.txt")
_LEVEL_SHARES = {"INFO": 0.72, "DEBUG": 0.17, "WARN": 0.08, "ERROR": 0.03}

WORDS = """timeout refused deadlock throttled authorised evicted heartbeat watermark
    mismatch renewed publickey deprecated""".split()
PHRASES = [
    "connection refused",
    "upstream timed out",
    "failed password for invalid user",
    "caught up with the primary",
    "rate limit reached",
    "deadlock detected",
    "slow query",
    "checksum mismatch",
    "health probe",
    "committed offset",
    "feature flag",
    "receiving block",
]
REGEXES = [
    r"took \d{6} ms and examined",
    r"attempt [1-5]\d of 100",
    r"from 10\.1\d\.\d+\.\d+ port",
    r"nvme\d+n1 is at 9\d percent",
    r"(orders|carts)/\d+\?expand",
    r"circuit breaker opens for \d\d ms",
    r"blk_\d+7 source",
    r"[a-z]+@example\.org, queued as f",
    r"\d+\.\d+\.\d+\.25\d:5",
    r"TID \d*00\)",
    r"[0-9a-f]{4}-00[0-9a-f]{2}-",
    r"Firefox/[1-3]\d\.0",
]


class Wording(NamedTuple):
    """What messages say, and what to look for in them."""

    words: list[str]
    phrases: list[str]
    regexes: list[str]
    draw: Callable[[np.random.Generator, int], pl.Series] | None = None
    """Gives messages in place of the templates' own."""


TEMPLATED = Wording(WORDS, PHRASES, REGEXES)


def _skewed(rng: np.random.Generator, choices: int, count: int) -> NDArray[np.int64]:
    weights = 1 / np.arange(1, choices + 1)
    return rng.choice(choices, count, p=weights / weights.sum())


def _hex(rng: np.random.Generator, count: int, digits: int) -> pl.Series:
    letters = np.frombuffer(b"0123456789abcdef", np.uint8)[rng.integers(16, size=(count, digits))]
    return pl.Series(letters.view(f"S{digits}").ravel()).cast(pl.String)


def _joined(*parts: str | pl.Series) -> pl.Series:
    return pl.select(pl.concat_str(map(pl.lit, parts))).to_series()


def _slot(rng: np.random.Generator, kind: str, count: int) -> pl.Series:
    def number(low: int, high: int) -> pl.Series:
        return pl.Series(rng.integers(low, high, count))

    match kind:
        case "ip":
            return _joined("10.", number(0, 32), ".", number(0, 8), ".", number(1, 255))
        case "hex":
            return _hex(rng, count, 12)
        case "uuid":
            first, *rest = (_hex(rng, count, digits) for digits in (8, 4, 4, 4, 12))
            return _joined(first, *(part for group in rest for part in ("-", group)))
        case "noun":
            return pl.Series(_NOUNS).gather(_skewed(rng, len(_NOUNS), count))
        case "name":
            places = np.unravel_index(_skewed(rng, 20_000, count) * 17, [len(_SYLLABLES)] * 3)
            return _joined(*(pl.Series(_SYLLABLES).gather(place) for place in places))
    ranges = {"small": 100, "ms": 3000, "port": 65_536, "int": 10**6, "long": 10**13}
    return number(0, ranges[kind])


def _messages(rng: np.random.Generator, count: int) -> pl.DataFrame:
    templates = [line.split(" ", 1) for line in _TEMPLATES.read_text().splitlines()]
    weights = []
    for level, alike in groupby(level for level, _ in templates):
        ranks = 1 / np.arange(1, len(list(alike)) + 1)
        weights += list(_LEVEL_SHARES[level] * ranks / ranks.sum())
    frames = []
    for (level, template), rows in zip(templates, rng.multinomial(count, weights), strict=True):
        parts = enumerate(re.split(r"\{(\w+)\}", template))
        message = _joined(*(_slot(rng, part, rows) if at % 2 else part for at, part in parts))
        frames.append(message.to_frame("message").with_columns(level=pl.lit(level)))
    return pl.concat(frames)[rng.permutation(count)]


def batches(rows: int, seed: int = 1, wording: Wording = TEMPLATED) -> Iterator[pl.DataFrame]:
    rng = np.random.default_rng(seed)
    rare_rows = rng.choice(rows, len(RARE_WORDS) * RARE_ROWS, replace=False)
    for first in range(0, rows, _BATCH_ROWS):
        count = min(_BATCH_ROWS, rows - first)
        frame = _messages(rng, count)
        messages = wording.draw(rng, count) if wording.draw else frame["message"]
        for place, row in enumerate(rare_rows.tolist()):
            if first <= row < first + count:
                messages[row - first] += f" cause={RARE_WORDS[place // RARE_ROWS]}"
        # Shippers deliver events up to two seconds late.
        due = START_MS + np.arange(first, first + count) * SPAN_MS // rows
        times = pl.Series(np.maximum(due - rng.integers(2000, size=count), START_MS))
        service = pl.Series(_SERVICES).gather(_skewed(rng, len(_SERVICES), count))
        failed = (frame["level"] == "ERROR").to_numpy()
        failures = rng.choice([500, 502, 503, 504], count)
        successes = rng.choice([200, 201, 304, 404], count, p=[0.8, 0.08, 0.07, 0.05])
        yield pl.DataFrame(
            {
                "ts": times.cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
                "level": frame["level"],
                "service": service,
                "host": _joined(service, "-", pl.Series(_skewed(rng, _HOSTS_PER_SERVICE, count))),
                "status": np.where(failed, failures, successes),
                "latency_ms": rng.lognormal(3.5, 1.1, count).astype(np.int64),
                "trace_id": _hex(rng, count, 32),
                "message": messages,
            }
        )


def write(path: Path, rows: int, seed: int = 1, wording: Wording = TEMPLATED) -> list[str]:
    """Write JSON Lines, and give some of their trace ids."""
    trace_ids: list[str] = []
    with path.open("wb") as file:
        for batch in batches(rows, seed, wording):
            batch.write_ndjson(file)
            trace_ids += batch["trace_id"].sample(len(RARE_WORDS), seed=seed).to_list()
    return trace_ids[:: len(trace_ids) // len(RARE_WORDS)]
