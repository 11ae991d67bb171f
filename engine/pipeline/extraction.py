"""What the statements that turn one field into several have in common."""

import math
import re
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.columns import Column
from opsql.engine.pipeline.events import Events, Mode, TooLargeError
from opsql.engine.pipeline.matching import Found, combine, every_match, flatten, without_rows
from opsql.engine.pipeline.regexes import compile_regex
from opsql.engine.pipeline.values import Rows, Value
from opsql.records import MAX_CELLS

MAX_NAMES = 10_000
"""How many fields one statement may take from one event."""

_FEW_NAMES = 128

is_name = re.compile(r"[^\W\d_][\w.\-]*").fullmatch
"""Names taken from the data must pass, so that data cannot set a meta-field."""


def check_width(names: Collection[str], events: Events) -> None:
    """Absent values take room too, so events with few names in common must not share a batch."""
    excess = len(names) / max(_FEW_NAMES, min(MAX_NAMES, MAX_CELLS // len(events)))
    if excess > 1:
        reason = f"the event holds more than {MAX_NAMES:,} names"
        raise TooLargeError(reason, math.ceil(math.sqrt(excess)) + 1)


def write_rows(events: Events, name: str, rows: Rows, value: Value, mode: Mode) -> None:
    """As if each value were written to its event in turn. An event may come several times."""
    column = Column.of(value, len(rows))
    turns = np.arange(len(rows))[:: 1 if mode.startswith("overwrite") else -1]
    places = np.full(len(events), -1)
    places[rows[turns]] = turns
    if mode not in ("overwrite", "add") and np.count_nonzero(places >= 0) < len(rows):
        turns = turns[values.truth(column.text, len(rows))[turns]]
        places[rows[turns]] = turns
    events.write(name, column.placed(places), mode)


def write_pairs(
    events: Events, pairs: Found, mode: Mode, prefix: str = "", suffix: str = ""
) -> None:
    """Write results whose two columns are a name and a value."""
    names, texts = pairs.columns
    valid = {name: some for name, some in values.group_rows(names, len(names)) if is_name(name)}
    check_width(valid, events)
    matched = np.zeros(len(events), bool)
    for name, some in valid.items():
        matched[rows := pairs.rows[some]] = True
        write_rows(events, prefix + name + suffix, rows, texts.gather(some), mode)
    events.count_unmatched(matched)


def as_json_object(texts: Mapping[str, pl.Series], size: int) -> pl.Series:
    """For each row, the JSON object of the values that it has."""
    if not texts:
        return values.as_text(values.Constant("{}"), size)
    members = []
    for name, text in texts.items():
        encoded = pl.struct(v=pl.lit(text)).struct.json_encode().str.slice(len('{"v":'))
        member = values.to_text([name])[1:-1] + ": " + encoded.str.strip_suffix("}")
        members.append(pl.when(pl.lit(text).is_not_null()).then(member))
    joined = pl.concat_str(members, separator=", ", ignore_nulls=True)
    return pl.select("{" + joined + "}").to_series()


def csv_cells(text: pl.Series, sep: str, quote: str, events: Events, *, lstrip: bool) -> Found:
    """The cells of each value, read as one CSV row. A quote that never closes is plain text."""
    lstrip &= sep != " "
    quoted_rows = values.rows_where(text.str.contains(quote, literal=True))
    plain = flatten(without_rows(text, quoted_rows).str.split(sep))
    if lstrip:
        plain = Found(plain.rows, [plain.columns[0].str.strip_chars_start(" ")])
    if not len(quoted_rows):
        return plain
    s, q = re.escape(sep), re.escape(quote)
    cell = compile_regex(f"{' *' * lstrip}(?:{q}((?:[^{q}]|{q}{q})*){q})?([^{s}]*){s}")
    quoted = every_match(cell, text.gather(quoted_rows) + sep, [[1], [2]], events.take(quoted_rows))
    inside, after = quoted.columns
    cells = inside.str.replace_all(quote * 2, quote, literal=True) + after
    return combine(plain, Found(quoted_rows[quoted.rows], [cells]))
