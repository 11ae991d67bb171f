"""Gives a target's fields their declared types, keeping what does not fit as text."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from opsql.engine.pipeline import addresses, values
from opsql.engine.pipeline.columns import Column
from opsql.engine.pipeline.events import Events
from opsql.engine.pipeline.matching import without_rows
from opsql.schema import Kind
from opsql.timestamps import parse_timestamps

OVERFLOW_PREFIX = "_overflow."


def _integers(dtype: type[pl.DataType]) -> Callable[[Column, str], Column]:
    def read(column: Column, _zone: str) -> Column:
        return Column(column.text.str.replace(r"\.0+$", "").cast(dtype, strict=False))

    return read


def _floats(column: Column, _zone: str) -> Column:
    return Column(column.text.cast(pl.Float64, strict=False))


def _booleans(column: Column, _zone: str) -> Column:
    words = {"true": True, "false": False}
    return Column(column.text.str.to_lowercase().replace_strict(words, default=None))


def _times(column: Column, zone: str) -> Column:
    return Column(parse_timestamps(column.arrow(), zone))


def _addresses(column: Column, _zone: str) -> Column:
    text = column.text
    others = values.rows_where(~text.str.contains(addresses.IPV4))
    coded = values.encode(text.gather(others), len(others))
    misfits = np.array([addresses.address(item) is None for item in coded.distinct], bool)
    return Column(without_rows(text, others[misfits[coded.codes]]), {"kind": Kind.IP.value})


def _strings(kind: Kind) -> Callable[[Column, str], Column]:
    return lambda column, _zone: Column(column.text, {"kind": kind.value})


READERS = {
    "keyword": _strings(Kind.KEYWORD),
    "text": _strings(Kind.TEXT),
    "long": _integers(pl.Int64),
    "integer": _integers(pl.Int32),
    "double": _floats,
    "float": _floats,
    "boolean": _booleans,
    "date": _times,
    "ip": _addresses,
}


def apply_types(events: Events, declared: Mapping[str, str], zone: str) -> None:
    for name in events.select(declared.__contains__) if declared else ():
        column = events.columns[name]
        typed = events.columns[name] = READERS[declared[name]](column, zone)
        if typed.absent_rows > column.absent_rows:
            events.write(OVERFLOW_PREFIX + name, Column(column.text).without(~typed.is_absent()))
