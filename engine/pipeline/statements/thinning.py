"""Lets fewer events through: a sample, the first of each kind, or so many a minute."""

import time
from collections.abc import Sequence

import numpy as np
import polars as pl
import xxhash

from opsql.engine.pipeline import moments, values
from opsql.engine.pipeline.arguments import Names
from opsql.engine.pipeline.calls import per_distinct
from opsql.engine.pipeline.columns import TIME_FIELD
from opsql.engine.pipeline.events import Events, Step
from opsql.engine.pipeline.words import Site, statement
from opsql.errors import ProgrammingError

_KEY = ["high", "low"]
_THROTTLED_KEYS = 100_000


def _keys(events: Events, fields: Sequence[str]) -> pl.DataFrame:
    """128 bits for each event's values, so that remembering one costs the same at any length."""
    texts = {str(place): events.text(field) for place, field in enumerate(fields)}
    frame = pl.DataFrame(texts or {"": np.zeros(len(events), bool)})
    encoded = frame.to_struct().struct.json_encode()
    return pl.DataFrame({half: encoded.hash(seed) for seed, half in enumerate(_KEY)})


@statement
def e_sample(rate: float, by: str | None = None) -> Step:
    if not 0 <= rate <= 1:
        raise ProgrammingError("the rate must be from 0 to 1")

    def draw(text: str | None) -> float | None:
        # Not polars' hash, which may change: every process must keep the same values.
        return None if text is None else xxhash.xxh64_intdigest(text.encode()) / 2**64

    def step(events: Events) -> Events:
        draws = np.random.default_rng().random(len(events))
        if by is not None:
            coded = per_distinct(draw, [events.text(by)], events)
            fixed = np.array(coded.distinct, float)[coded.codes]
            draws = np.where(np.isnan(fixed), draws, fixed)
        return events.where(draws < rate)

    return step


@statement
def e_dedup(fields: Names, remember: int = 100_000, *, site: Site) -> Step:
    if not fields or remember < 1:
        raise ProgrammingError("at least one field is needed, and remember must be positive")
    memory = site.settings.memory
    memory.setdefault(site.statement, pl.DataFrame(schema=dict.fromkeys(_KEY, pl.UInt64)))

    def step(events: Events) -> Events:
        seen = memory[site.statement]
        every = pl.concat([seen, _keys(events, fields)])
        is_new = every.to_struct().is_first_distinct()
        events.memory = every.filter(is_new).tail(remember)
        # Events that lack all the fields are not known to be the same.
        keyless = np.all([values.is_none(events.text(f), len(events)) for f in fields], axis=0)
        return events.where(is_new[len(seen) :].to_numpy() | keyless)

    return step


@statement
def e_throttle(limit: int, seconds: float = 60, by: Names | None = None, *, site: Site) -> Step:
    if limit < 1 or not 1e-6 <= seconds <= 1e9:
        raise ProgrammingError("the limit and the seconds must be positive")
    memory, group = site.settings.memory, [*_KEY, "window"]
    schema = {**dict.fromkeys(_KEY, pl.UInt64), "window": pl.Int64, "count": pl.Int64}
    memory.setdefault(site.statement, pl.DataFrame(schema=schema))
    reader = site.time_reader(needs_offsets=False)

    def step(events: Events) -> Events:
        times = reader.read(events.text(TIME_FIELD), values.NONE, events.blank())
        at_ns = pl.Series([], dtype=pl.Int64).clear(len(events))
        if isinstance(times, pl.Series) and times.dtype == moments.MOMENT:
            at_ns = moments.instants(times)
        windows = at_ns.fill_null(time.time_ns()) // round(seconds * moments.SECOND_NS)
        arrivals = _keys(events, by or ()).with_columns(window=windows, count=pl.lit(1, pl.Int64))
        every = pl.concat([memory[site.statement], arrivals])
        every = every.with_columns(pl.col("count").cum_sum().over(group))
        events.memory = every.unique(group, keep="last", maintain_order=True).tail(_THROTTLED_KEYS)
        return events.where(every["count"].tail(len(events)).to_numpy() <= limit)

    return step
