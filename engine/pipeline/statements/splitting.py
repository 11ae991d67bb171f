"""Makes several events of one."""

import csv
import math
import time
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

import numpy as np
import polars as pl

from opsql.engine.pipeline import documents, values
from opsql.engine.pipeline.arguments import Aliases, Character, shown
from opsql.engine.pipeline.calls import Scalar
from opsql.engine.pipeline.columns import TIME_FIELD, Column
from opsql.engine.pipeline.documents import JmesPath
from opsql.engine.pipeline.events import Events, Step, TooLargeError, merge, reader
from opsql.engine.pipeline.extraction import csv_cells
from opsql.engine.pipeline.functions.conversion import TO_FLOAT
from opsql.engine.pipeline.matching import Found, combine, lists_by_python, without_rows
from opsql.engine.pipeline.values import Constant
from opsql.engine.pipeline.words import statement
from opsql.errors import DataError
from opsql.schema import NANOSECONDS_IN

MAX_COPIES_BYTES = 2**29


def _check_copies(events: Events, counts: values.Rows, replaced: str) -> None:
    kept = [column for name, column in events.columns.items() if name != replaced]
    sizes = sum((column.value_bytes() for column in kept), np.full(len(events), 8))
    if (excess := float(sizes @ np.maximum(counts - 1, 0)) / MAX_COPIES_BYTES) > 1:
        reason = f"the copies of the event would take more than {MAX_COPIES_BYTES >> 20} MiB"
        raise TooLargeError(reason, math.ceil(excess))


@statement
def e_split(
    field: str,
    sep: Character = ",",
    quote: Character = '"',
    lstrip: bool = True,
    jmes: JmesPath | None = None,
    output: str | None = None,
) -> Step:
    output = output or field

    def elements(text: str) -> list[Any]:
        value = documents.load_or_none(text)
        if jmes:
            value = None if value is None else jmes(value)
            if not isinstance(value, str | list):
                return [] if value is None else [value]
            if isinstance(value, str):
                value = documents.load_or_none(text := value)
        if isinstance(value, list):
            return [element for element in value if element is not None]
        return next(csv.reader([text], delimiter=sep, quotechar=quote, skipinitialspace=lstrip))

    def step(events: Events) -> Events:
        text = events.text(field)
        text = without_rows(text, values.rows_where(text == ""))
        is_json = text.is_not_null() if jmes else text.str.contains(r"^\s*\[")
        json_rows = values.rows_where(is_json)
        pieces = combine(
            csv_cells(without_rows(text, json_rows), sep, quote, events, lstrip=lstrip),
            lists_by_python(elements, text, json_rows, events),
        )
        counts = pieces.counts(len(events))
        _check_copies(events, counts, output)
        events.count_unmatched(counts > 0)
        unsplit = np.flatnonzero(counts == 0)
        rows, (texts,) = combine(pieces, Found(unsplit, [text.clear(len(unsplit))]))
        copies = events.take(rows)
        if (old := events.columns.get(output)) is not None:
            copies.columns[output] = old.placed(np.where(counts[rows] > 0, -1, rows))
        copies.write(output, texts)
        return copies

    return step


def _nanoseconds(text: str | None, unit_ns: int, now_ns: int) -> int:
    try:
        if text is None or Decimal(text).adjusted() < 20:
            return now_ns if text is None else int(Decimal(text) * unit_ns)
    except InvalidOperation, ValueError, OverflowError:
        pass
    raise DataError(f"{shown(text)} is not an epoch time")


@statement
def e_to_metric(
    names: Aliases,
    labels: Aliases | None = None,
    time_field: str = TIME_FIELD,
    time_precision: Literal["s", "ms", "us", "ns"] = "s",
    ignore_none_names: bool = True,
    ignore_none_labels: bool = True,
) -> Step:
    ordered_labels = sorted(labels or (), key=lambda alias: alias[1])

    def present(events: Events, field: str, *, may_be_absent: bool) -> pl.Series:
        text = events.text(field)
        if not may_be_absent:
            events.fail(values.rows_where(text.is_null()), DataError(f"'{field}' is absent"))
        return text

    def step(events: Events) -> Events:
        pairs = [pl.lit(events.text(time_field).clear(len(events)))]
        for field, label in ordered_labels:
            text = present(events, field, may_be_absent=ignore_none_labels)
            pairs.append(f"{label}#$#" + pl.lit(text))
        joined = pl.select(pl.concat_str(pairs, separator="|", ignore_nulls=True)).to_series()
        constants = map(Constant, (NANOSECONDS_IN[time_precision], time.time_ns()))
        times = Scalar(_nanoseconds)(reader(time_field), *constants)(events)
        shared = {"__labels__": Column(joined), "__time_nano__": Column.of(times, len(events))}
        parts, rows = [], []
        for field, name in names:
            text = present(events, field, may_be_absent=ignore_none_names)
            metrics = events.blank()
            metrics.write("__name__", Constant(name))
            metrics.columns |= shared
            metrics.write("__value__", TO_FLOAT(reader(field))(events))
            rows.append(values.rows_where(text.is_not_null()))
            parts.append(metrics.take(rows[-1]))
        events.unmatched += len(events) - len(np.unique(every := np.concatenate(rows)))
        return merge(parts, np.argsort(every, kind="stable"))

    return step
