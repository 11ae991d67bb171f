"""Brings an argument to the type that its parameter is annotated with."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from opsql.engine.pipeline.regexes import Regex, compile_regex
from opsql.engine.pipeline.values import to_text
from opsql.errors import DataError, ProgrammingError, unknown_name

MAX_VALUE_BYTES = 2**26
"""How large a function may make one value by repeating, padding or decompressing."""


@dataclass(frozen=True)
class Table:
    """Lookup data. Every cell is text, or None."""

    columns: dict[str, list[str | None]]
    ignores_case: bool = False

    def column(self, name: str) -> list[str | None]:
        if name not in self.columns:
            raise ProgrammingError(unknown_name("column", name, self.columns))
        return self.columns[name]


def shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def to_number(value: Any) -> float:
    if isinstance(value, int | float):
        return value
    for read in (int, float):
        try:
            return read(value)
        except ValueError, TypeError:
            continue
    raise DataError(f"{shown(value)} is not a number")


def _to_integer(value: Any) -> int:
    number = to_number(value)
    if number % 1:
        raise DataError(f"{shown(value)} is not an integer")
    return int(number)


def pairs_of[T](items: Sequence[T], what: str) -> list[tuple[T, T]]:
    if not items or len(items) % 2:
        raise ProgrammingError(f"the arguments must be pairs of {what}")
    return list(zip(items[::2], items[1::2], strict=True))


def _to_aliases(value: Any) -> list[tuple[str, str]]:
    items = _to_names(value) if isinstance(value, str) else value
    aliases = [_to_texts(item) for item in (items if isinstance(items, list) else [items])]
    if not aliases or any(len(alias) not in (1, 2) for alias in aliases):
        raise DataError("a name, or a list of names and (name, other name) pairs, is needed")
    return [(alias[0], alias[-1]) for alias in aliases]


def check_size(value: Any) -> int:
    if (size := _to_integer(value)) > MAX_VALUE_BYTES:
        raise DataError(f"the result would be larger than {MAX_VALUE_BYTES >> 20} MiB")
    return size


def _to_character(value: Any) -> str:
    if not isinstance(value, str) or len(value) != 1:
        raise DataError(f"{shown(value)} is not a single character")
    return value


def _to_names(value: Any) -> list[str]:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return _to_texts(value)


def _to_texts(value: Any) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return [_to_str(item) for item in items]


def _to_str(value: Any) -> str:
    return value if isinstance(value, str) else to_text(value)


def _container(what: str, *kinds: type) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        try:
            parsed = json.loads(value) if isinstance(value, str) else value
        except ValueError, RecursionError:
            parsed = value
        if not isinstance(parsed, kinds):
            raise DataError(f"{shown(value)} is not a {what}")
        return list(parsed) if isinstance(parsed, tuple) else parsed

    return convert


Size = Annotated[int, check_size]
Character = Annotated[str, _to_character]
Names = Annotated[list[str], _to_names]
"""A list, or names with commas between them."""
Texts = Annotated[list[str], _to_texts]
"""A list, or one text."""
Aliases = Annotated[list[tuple[str, str]], _to_aliases]
"""Names, each of which may be a pair of names."""

_CONVERTERS: dict[Any, Callable[[Any], Any]] = {
    str: _to_str,
    bytes: lambda value: value if isinstance(value, bytes) else to_text(value).encode(),
    bool: bool,
    int: _to_integer,
    float: to_number,
    list: _container("list", list, tuple),
    dict: _container("dict", dict),
    Table: _container("table", Table),
    Regex: lambda value: value if isinstance(value, Regex) else compile_regex(_to_str(value)),
    **dict.fromkeys((Any, object, datetime), lambda value: value),
}


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def takes_none(annotation: Any) -> bool:
    """`Any` admits None, and `object` stands for any other value."""
    return annotation is Any or NoneType in _alternatives(annotation)


def plain(annotation: Any) -> Any:
    return _alternatives(annotation)[0]


@cache
def converter(annotation: Any) -> Callable[[Any], Any]:
    """Converts any value but None."""
    annotation = plain(annotation)
    origin, details = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return details[1]  # type: ignore[no-any-return]
    if origin is not Literal:
        return _CONVERTERS[origin or annotation]
    by_lower_case = {option.lower(): option for option in details}

    def choose(value: Any) -> str:
        if (option := by_lower_case.get(to_text(value).lower())) is None:
            raise ProgrammingError(unknown_name("choice", to_text(value), details))
        return str(option)

    return choose
