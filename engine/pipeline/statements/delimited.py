"""Takes fields out of CSV rows and key-value pairs."""

import re
from collections.abc import Callable
from functools import reduce

import numpy as np
import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.arguments import Character, Names, Texts
from opsql.engine.pipeline.events import Events, Mode, Step
from opsql.engine.pipeline.extraction import csv_cells, write_pairs
from opsql.engine.pipeline.matching import Found, combine, every_match, first_match, without_rows
from opsql.engine.pipeline.regexes import compile_regex
from opsql.engine.pipeline.statements.patterns import write_named
from opsql.engine.pipeline.words import statement
from opsql.errors import ProgrammingError

_ESCAPES = {r"\\": "\\", r"\"": '"', r"\n": "\n", r"\r": "\r", r"\t": "\t"}


def _add_row_statement(name: str, separator: str) -> None:
    def build(
        field: str,
        names: Names,
        sep: Character = separator,
        quote: Character = '"',
        restrict: bool = False,
        mode: Mode = "fill-auto",
    ) -> Step:
        if sep == quote:
            raise ProgrammingError("sep and quote must differ")

        def step(events: Events) -> None:
            cells = csv_cells(events.text(field), sep, quote, events, lstrip=True)
            counts = cells.counts(len(events))
            matched = counts == len(names) if restrict else counts > 0
            misfits = np.flatnonzero(~matched)
            texts = (without_rows(text, misfits) for text in cells.nth(len(names), len(events)))
            write_named(events, names, texts, mode)
            events.count_unmatched(matched)

        return step

    build.__name__ = name
    statement(build)


for _name, _separator in {"e_csv": ",", "e_tsv": "\t", "e_psv": "|"}.items():
    _add_row_statement(_name, _separator)


def _pair_step(
    fields: list[str],
    find: Callable[[pl.Series, Events], Found],
    mode: Mode,
    prefix: str,
    suffix: str = "",
) -> Step:
    if not fields:
        raise ProgrammingError("at least one field is needed")

    def step(events: Events) -> None:
        pairs = reduce(combine, [find(events.text(field), events) for field in fields])
        write_pairs(events, pairs, mode, prefix, suffix)

    return step


def _pair_finder(pattern: str, escapes: dict[str, str]) -> Callable[[pl.Series, Events], Found]:
    """The pattern has the groups `key`, and `quoted` or `bare`."""
    regex = compile_regex(pattern)
    templates = [regex.template(rf"\g<{group}>") for group in ("key", "quoted", "bare")]

    def find(text: pl.Series, events: Events) -> Found:
        rows, (keys, quoted, bare) = every_match(regex, text, templates, events)
        if escapes:
            quoted = quoted.str.replace_many(escapes)
        return Found(rows, [keys, quoted + bare])

    return find


@statement
def e_kv(
    fields: Texts,
    sep: str = "=",
    quote: Character = '"',
    escape: bool = False,
    prefix: str = "",
    suffix: str = "",
    mode: Mode = "fill-auto",
) -> Step:
    q, key, between = re.escape(quote), r"[\w.\-]+", rf"\s*(?:{sep})"
    quoted = rf"(?:[^{q}\\]|\\(?s:.))*" if escape else f"[^{q}]*"
    # In "a= b=1", b is the next key and not the value of a.
    pattern = (
        rf"(?:{key}{between}\s+)*(?P<key>{key}){between}\s*"
        rf"(?:{q}(?P<quoted>{quoted}){q}|(?P<bare>[\w.%~\-]+))"
    )
    escapes = {"\\\\": "\\", "\\" + quote: quote} if escape else {}
    return _pair_step(fields, _pair_finder(pattern, escapes), mode, prefix, suffix)


@statement
def e_logfmt(field: str = "message", prefix: str = "", mode: Mode = "fill-auto") -> Step:
    pattern = r'(?P<key>[^\s="]+)=(?:"(?P<quoted>(?:[^"\\]|\\(?s:.))*)"|(?P<bare>\S*))'
    return _pair_step([field], _pair_finder(pattern, _ESCAPES), mode, prefix)


@statement
def e_kv_delimit(
    fields: Texts,
    pair_sep: str = r"\s",
    kv_sep: str = "=",
    prefix: str = "",
    suffix: str = "",
    mode: Mode = "fill-auto",
) -> Step:
    piece = compile_regex(f"[^{pair_sep}]+")
    halves = compile_regex(rf"(?s)\A(.*?)(?:{kv_sep})(.*)")

    def find(text: pl.Series, events: Events) -> Found:
        rows, (pieces,) = every_match(piece, text, [[0]], events)
        each = events.blank().take(rows)
        whole, key, *_, value = first_match(halves, pieces, each)
        for place, error in each.failures.items():
            events.fail(rows[[place]], error)
        kept = values.rows_where(whole.is_not_null())
        return Found(rows[kept], [half.gather(kept).str.strip_chars() for half in (key, value)])

    return _pair_step(fields, find, mode, prefix, suffix)
