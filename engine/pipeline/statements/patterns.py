"""Takes fields out of text by regexes, grok patterns and anchors."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.arguments import Names, Texts
from opsql.engine.pipeline.columns import Column
from opsql.engine.pipeline.events import Events, Mode, Step
from opsql.engine.pipeline.extraction import as_json_object, write_pairs
from opsql.engine.pipeline.matching import Found, every_match, first_match, without_rows
from opsql.engine.pipeline.regexes import GrokRegex, Regex, compile_regex, expand_grok
from opsql.engine.pipeline.values import Flags
from opsql.engine.pipeline.words import statement
from opsql.errors import ProgrammingError

_NUMBER_TYPES = {"int": pl.Int64, "float": pl.Float64}


def typed(text: pl.Series, type_name: str) -> Column:
    """Text that is no such number stays text."""
    if type_name not in _NUMBER_TYPES:
        return Column(text)
    numbers = text.cast(_NUMBER_TYPES[type_name], strict=False)
    if numbers.null_count() == text.null_count():
        return Column(numbers)
    return Column(numbers).over(Column(text).without(~values.truth(text, len(text))))


def _write_groups(events: Events, regex: Regex, groups: Sequence[pl.Series], mode: Mode) -> Flags:
    for number, capture in regex.captures.items():
        events.write(capture.field, typed(groups[number], capture.type), mode)
    return groups[0].is_not_null().to_numpy()


def write_named(
    events: Events, names: Iterable[str], texts: Iterable[pl.Series], mode: Mode
) -> None:
    for name, text in zip(names, texts, strict=False):
        if name not in ("*", ""):
            events.write(name, text, mode)


@statement
def e_regex(
    field: str,
    pattern: Regex,
    fields_info: Any = None,
    mode: Mode = "fill-auto",
    pack_json: str | None = None,
) -> Step:
    if not isinstance(fields_info, str | list | tuple | dict | None):
        raise ProgrammingError("fields_info must be a name, a list of names or a dict of templates")
    if not fields_info and not pattern.captures:
        raise ProgrammingError("the regex needs named groups, as (?P<name>...), or fields_info")
    names = list(map(values.to_text, fields_info)) if isinstance(fields_info, list | tuple) else []
    templates = [
        [pattern.template(values.to_text(side)) for side in pair]
        for pair in (fields_info.items() if isinstance(fields_info, dict) else ())
    ]

    def extract(text: pl.Series, events: Events) -> None:
        if pattern.captures or not templates:
            groups = first_match(pattern, text, events)
            matched = _write_groups(events, pattern, groups, mode)
        if templates:
            found = every_match(pattern, text, [t for pair in templates for t in pair], events)
            sides = [pl.concat(found.columns[side::2]) for side in (0, 1)]
            write_pairs(events, Found(np.tile(found.rows, len(templates)), sides), mode)
            return
        events.count_unmatched(matched)
        if isinstance(fields_info, str):
            write_named(events, [fields_info], groups, mode)
        elif pattern.groups:
            write_named(events, names, groups[1:], mode)
        elif names:
            found = every_match(pattern, text, [[0]], events)
            write_named(events, names, found.nth(len(names), len(events)), mode)

    def step(events: Events) -> None:
        if not pack_json:
            return extract(events.text(field), events)
        extract(events.text(field), results := events.blank())
        events.failures, events.unmatched = results.failures, results.unmatched
        texts = {name: column.text for name, column in results.columns.items()}
        packed = as_json_object(texts, len(events))
        return events.write(pack_json, Column(packed).without((packed == "{}").to_numpy()), mode)

    return step


@statement
def e_grok(
    field: str, patterns: Texts, extend: dict[str, str] | None = None, mode: Mode = "fill-auto"
) -> Step:
    alternatives = [
        compile_regex(text if isinstance(text, GrokRegex) else expand_grok(text, extend, False))
        for text in patterns
    ]
    if not any(regex.captures for regex in alternatives):
        raise ProgrammingError("no pattern names a field, as %{WORD:name} does")

    def step(events: Events) -> None:
        text = events.text(field)
        matched = np.zeros(len(events), bool)
        for regex in alternatives:
            groups = first_match(regex, without_rows(text, np.flatnonzero(matched)), events)
            matched = matched | _write_groups(events, regex, groups, mode)
        events.count_unmatched(matched)

    return step


@statement
def e_anchor(
    field: str, rule: str, names: Names, restrict: bool = False, mode: Mode = "overwrite"
) -> Step:
    pattern = "(.*?)".join(map(re.escape, rule.split("*")))
    regex = compile_regex("(?s)" + pattern + r"\Z" * rule.endswith("*"))
    fits = not restrict or regex.groups == len(names)

    def step(events: Events) -> None:
        whole, *groups = first_match(regex, events.text(field), events)
        write_named(events, names if fits else (), groups, mode)
        events.count_unmatched(whole.is_not_null().to_numpy() & fits)

    return step
