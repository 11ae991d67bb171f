"""Turns the leaves of JSON into fields.

Documents of one shape are walked together, so the work for each value is a C loop's.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl

from opsql.collector import collector_paused
from opsql.engine.pipeline import documents, values
from opsql.engine.pipeline.calls import per_distinct
from opsql.engine.pipeline.documents import JmesPath
from opsql.engine.pipeline.events import Events, Mode, Step
from opsql.engine.pipeline.extraction import check_width, is_name, write_rows
from opsql.engine.pipeline.regexes import Regex, compile_regex
from opsql.engine.pipeline.words import statement
from opsql.errors import ProgrammingError

MAX_DEPTH = 200

_Path = tuple[str, ...]
_FORMATS: dict[str, Callable[[_Path], _Path]] = {
    "simple": lambda path: path[-1:],
    "full": lambda path: path,
    "parent": lambda path: path[-2:],
    "root": lambda path: path[:1] + path[1:][-1:],
}


@dataclass
class _Leaves:
    rows: list[int] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)


def _grouped(
    keys: list[Any], rows: Sequence[int], items: Sequence[Any]
) -> Iterator[tuple[Any, Sequence[int], Sequence[Any]]]:
    if keys.count(keys[0]) == len(keys):
        yield keys[0], rows, items
        return
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    for key, some in places.items():
        yield key, [rows[place] for place in some], [items[place] for place in some]


@dataclass(frozen=True)
class _Expander:
    depth: int
    item_name: Callable[[_Path, int], str] | None
    """None keeps arrays whole."""
    is_wanted: Callable[[_Path, bool], bool]

    def leaves(
        self, path: _Path, rows: Sequence[int], items: Sequence[Any], depth: int = 0
    ) -> Iterator[tuple[_Path, Sequence[int], Sequence[Any]]]:
        """Each event's leaves come in the order of its document."""
        for kind, some_rows, some in _grouped(list(map(type, items)), rows, items):
            if kind is type(None):
                continue
            opens = depth < self.depth and (kind is dict or (kind is list and self.item_name))
            if depth and not self.is_wanted(path, not opens):
                continue
            if not opens:
                yield path, some_rows, some
                continue
            shapes = list(map(tuple if kind is dict else len, some))
            for shape, like_rows, like in _grouped(shapes, some_rows, some):
                columns = zip(*(map(dict.values, like) if kind is dict else like), strict=True)
                for inner, column in zip(self._paths(path, shape), columns, strict=True):
                    yield from self.leaves(inner, like_rows, column, depth + 1)

    def _paths(self, path: _Path, shape: _Path | int) -> list[_Path]:
        if isinstance(shape, tuple):
            return [(*path, key) for key in shape]
        assert self.item_name
        return [(*path[:-1], self.item_name(path, index)) for index in range(shape)]


def _item_namer(template: str) -> Callable[[_Path, int], str]:
    parts = re.split(r"\{(index|parent_r?list\[\d+\])\}", template)
    if any("{" in literal for literal in parts[::2]):
        raise ProgrammingError("fmt_array takes {index}, {parent_list[n]} and {parent_rlist[n]}")

    def fill(slot: str, path: _Path, index: int) -> str:
        if slot == "index":
            return str(index)
        place = int(slot[slot.index("[") + 1 : -1])
        return "".join((path[::-1] if "rlist" in slot else path)[place : place + 1])

    return lambda path, index: "".join(
        fill(part, path, index) if place % 2 else part for place, part in enumerate(parts)
    )


def _load_all(text: pl.Series) -> tuple[list[int], list[Any]]:
    """The rows that look like an object or an array, and their documents."""
    rows = values.rows_where(text.str.contains(r"^\s*[\[{]"))
    return rows.tolist(), list(map(documents.load_or_none, text.gather(rows).to_list()))


@statement
def e_json(
    field: str,
    expand: bool | None = None,
    depth: int = 100,
    prefix: str = "",
    suffix: str = "",
    fmt: Literal["simple", "full", "parent", "root"] = "simple",
    sep: str = ".",
    expand_array: bool = True,
    fmt_array: str = "{parent_rlist[0]}_{index}",
    include_node: Regex | None = None,
    exclude_node: Regex | None = None,
    include_path: str | None = None,
    exclude_path: str | None = None,
    jmes: JmesPath | None = None,
    output: str = "",
    jmes_ignore_none: bool = True,
    mode: Mode = "fill-auto",
) -> Step:
    if not 1 <= depth <= MAX_DEPTH:
        raise ProgrammingError(f"depth must be from 1 to {MAX_DEPTH}")
    if expand is None:
        expand = not output
    if not expand and not output:
        raise ProgrammingError("without expanding, an output field is needed")
    included, excluded = (p and compile_regex(rf"\A(?:{p})") for p in (include_path, exclude_path))

    def is_wanted(path: _Path, is_leaf: bool) -> bool:
        if include_node and not include_node.fullmatch(path[-1]):
            return False
        if exclude_node and exclude_node.fullmatch(path[-1]):
            return False
        if not is_leaf or not (included or excluded):
            return True
        dotted = ".".join(path)
        return (not included or included.search(dotted)) and not (
            excluded and excluded.search(dotted)
        )

    expander = _Expander(depth, _item_namer(fmt_array) if expand_array else None, is_wanted)
    root = output or field

    def selection(text: str | None) -> Any:
        document = documents.load_or_none(text)
        selected = jmes(document) if jmes and document is not None else document
        return (
            "" if selected is None and document is not None and not jmes_ignore_none else selected
        )

    @collector_paused()
    def step(events: Events) -> None:
        if jmes or output:
            selected = per_distinct(selection, [events.text(field)], events)
            rows = list(range(len(events)))
            items = list(map(selected.distinct.__getitem__, selected.codes.tolist()))
        else:
            rows, items = _load_all(events.text(field))
        matched = np.zeros(len(events), bool)
        if output:
            events.write(output, values.pack(selected.distinct, selected.codes), mode)
            matched = ~values.is_none(selected, len(events))
        found: dict[str, _Leaves] = defaultdict(_Leaves)
        for path, some_rows, some in (
            expander.leaves((root,), rows, items) if expand and rows else ()
        ):
            keys = _FORMATS[fmt](path)
            # The script chose the root's name, so that part need not pass for a name from data.
            checked = ".".join(keys)
            if len(keys) == len(path) or fmt == "root":
                checked = "f" + checked.removeprefix(root)
            if path != (root,) and is_name(checked):
                name = prefix + sep.join(keys) + suffix
                found[name].rows += some_rows
                found[name].items += some
        check_width(found, events)
        for name, leaves in found.items():
            matched[at := np.array(leaves.rows)] = True
            column = values.pack(leaves.items, np.arange(len(at)))
            write_rows(events, name, at, column, mode)
        events.count_unmatched(matched)

    return step
