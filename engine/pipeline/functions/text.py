"""Python's string methods, with the value first."""

import csv
import re
import string
import uuid
from collections.abc import Callable, Iterator
from typing import Any, Literal

import polars as pl
import pyarrow.compute as pc

from opsql.engine.pipeline import documents, values
from opsql.engine.pipeline.arguments import Character, Size, check_size, to_number
from opsql.engine.pipeline.calls import Kernel, Partly, Scalar, on_text
from opsql.engine.pipeline.events import Events, Expression
from opsql.engine.pipeline.values import Constant
from opsql.engine.pipeline.words import form, scalar
from opsql.errors import ProgrammingError

_Errors = Literal["ignore", "strict", "replace", "xmlcharrefreplace", "backslashreplace"]


def _on_ascii(kernel: Callable[..., pl.Series | None]) -> Kernel:
    """Libraries agree on plain ASCII. Python has the last word on the rest."""

    @on_text
    def guarded(text: pl.Series, *rest: Any, **named: Any) -> Partly | None:
        answer = kernel(text, *rest, **named)
        return None if answer is None else Partly(answer, text.str.contains(r"[^\t\n\r -~]"))

    return guarded


def _add_plain(method: str, arrow_name: str | None) -> None:
    def call(value: str) -> Any:
        return getattr(value, method)()

    def kernel(text: pl.Series) -> pl.Series:
        return pl.Series(pc.call_function(f"ascii_{arrow_name}", [text.to_arrow()]))

    scalar(f"str_{method}", kernel=_on_ascii(kernel) if arrow_name else None)(call)


for _method in ("lower", "upper", "title", "capitalize", "swapcase"):
    _add_plain(_method, _method)
for _kind in ("alnum", "alpha", "decimal", "lower", "printable", "space", "title", "upper"):
    _add_plain(f"is{_kind}", f"is_{_kind}")
for _kind in ("digit", "numeric"):
    _add_plain(f"is{_kind}", "is_decimal")
for _kind in ("ascii", "identifier"):
    _add_plain(f"is{_kind}", None)


def _add_strip(method: str, polars_name: str) -> None:
    def strip(value: str, chars: str | None = None) -> Any:
        return getattr(value, method)(chars)

    def kernel(text: pl.Series, chars: str | None = None) -> Any:
        return None if chars == "" else getattr(text.str, polars_name)(chars)

    scalar(f"str_{method}", kernel=_on_ascii(kernel))(strip)


_add_strip("strip", "strip_chars")
_add_strip("lstrip", "strip_chars_start")
_add_strip("rstrip", "strip_chars_end")


def _add_search(method: str, whole_text: Callable[[pl.Series, str], pl.Series] | None) -> None:
    def search(value: str, sub: str, start: int | None = None, end: int | None = None) -> Any:
        return getattr(value, method)(sub, start, end)

    def kernel(text: pl.Series, sub: str, start: Any = None, end: Any = None) -> pl.Series | None:
        return whole_text(text, sub) if whole_text and sub and start is end is None else None

    scalar(f"str_{method}", kernel=_on_ascii(kernel))(search)


_add_search("startswith", lambda text, sub: text.str.starts_with(sub))
_add_search("endswith", lambda text, sub: text.str.ends_with(sub))
_add_search("count", lambda text, sub: text.str.count_matches(sub, literal=True).cast(pl.Int64))
_add_search("find", lambda text, sub: pl.Series(pc.find_substring(text.to_arrow(), sub)))
_add_search("rfind", None)


def _add_padding(method: str) -> None:
    def pad(value: str, width: Size, fillchar: Character = " ") -> Any:
        return getattr(value, method)(width, fillchar)

    scalar(f"str_{method}")(pad)


def _add_partition(method: str) -> None:
    def partition(value: str, sep: str) -> Any:
        return getattr(value, method)(sep)

    scalar(f"str_{method}")(partition)


for _method in ("center", "ljust", "rjust"):
    _add_padding(_method)
for _method in ("partition", "rpartition"):
    _add_partition(_method)


@scalar()
def str_zfill(value: str, width: Size) -> str:
    return value.zfill(width)


@scalar()
def str_expandtabs(value: str, tabsize: int = 8) -> str:
    check_size(value.count("\t") * tabsize)
    return value.expandtabs(tabsize)


@on_text
def _replace_columns(text: pl.Series, old: str, new: str = "", count: int = -1) -> pl.Series | None:
    return text.str.replace_all(old, new, literal=True) if old and count < 0 else None


@scalar(kernel=_replace_columns)
def str_replace(value: str, old: str, new: str = "", count: int = -1) -> str:
    check_size(value.count(old) * (len(new) - len(old)))
    return value.replace(old, new, count)


@on_text
def _split_columns(text: pl.Series, sep: str | None = None, maxsplit: int = -1) -> pl.Series | None:
    return text.str.split(sep) if sep and maxsplit < 0 else None


@scalar(kernel=_split_columns)
def str_split(value: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    return value.split(sep, maxsplit)


@scalar()
def str_splitlines(value: str, keepends: bool = False) -> list[str]:
    return value.splitlines(keepends)


@scalar()
def str_translate(value: str, from_: str, to: str) -> str:
    return value.translate(str.maketrans(from_, to))


@scalar()
def str_sort(value: str, reverse: bool = False) -> str:
    return "".join(sorted(value, reverse=reverse))


@scalar()
def str_reverse(value: str) -> str:
    return value[::-1]


def _format_pieces(template: str, count: int) -> Iterator[str | tuple[int, str]]:
    """Literal text, and each slot's argument and format. A slot never reaches into its value."""
    following = 0
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError as error:
        raise ProgrammingError(f"bad format: {error}") from None
    for literal, slot, spec, conversion in parsed:
        yield literal
        if slot is None:
            continue
        if conversion or not re.fullmatch("[0-9]{0,4}", slot) or re.search(r"\{|\d{5}", spec or ""):
            raise ProgrammingError("a slot is written as {}, {0} or {:.2f}")
        if (place := int(slot or following)) >= count:
            raise ProgrammingError("the format has more slots than values")
        following = place + 1
        yield place, spec or ""


def _as_text(value: Any) -> pl.Expr:
    is_column = isinstance(value, pl.Series)
    return pl.lit(values.as_text(value, len(value)) if is_column else values.to_text(value))


def _format_columns(template: Any, *given: Any) -> pl.Series | None:
    if not isinstance(template, str):
        return None
    pieces = list(_format_pieces(template, len(given)))
    slots = [piece for piece in pieces if isinstance(piece, tuple)]
    if set(slots) != {(place, "") for place in range(len(given))}:
        return None
    parts = [_as_text(given[piece[0]] if isinstance(piece, tuple) else piece) for piece in pieces]
    return pl.select(pl.concat_str(parts)).to_series()


def _format(template: str, *given: object) -> str:
    def filled(place: int, spec: str) -> str:
        value = given[place]
        if spec and spec[-1] in "bdeEfFgGoxX%,":
            return format(to_number(value), spec)
        return format(value if spec else values.to_text(value), spec)

    pieces = _format_pieces(template, len(given))
    return "".join(filled(*piece) if isinstance(piece, tuple) else piece for piece in pieces)


@form()
def str_format(template: Expression, *given: Expression) -> Expression:
    if isinstance(template, Constant) and template.value is not None:
        template = Constant(values.to_text(template.value))
        list(_format_pieces(template.value, len(given)))
    return Scalar(_format, _format_columns)(template, *given)


def _join_columns(sep: Any, *given: Any) -> pl.Series | None:
    is_list = (
        isinstance(x, list | tuple) or getattr(x, "dtype", None) == values.TEXTS for x in given
    )
    if not isinstance(sep, str) or any(is_list):
        return None
    return pl.select(pl.concat_str(map(_as_text, given), separator=sep)).to_series()


@scalar(kernel=_join_columns)
def str_join(sep: str, *given: object) -> str:
    lists = (item if isinstance(item, list | tuple) else [item] for item in given)
    return sep.join(values.to_text(item) for items in lists for item in items)


@scalar()
def str_zip(
    left: object,
    right: object,
    combine_sep: str = "#",
    sep: Character = ",",
    quote: Character = '"',
    lparse: list[str] | None = None,
    rparse: list[str] | None = None,
) -> str:
    def items(value: object, dialect: list[str] | None) -> list[str]:
        parsed = documents.load_or_none(value) if isinstance(value, str) else value
        if isinstance(parsed, list | tuple):
            return list(map(values.to_text, parsed))
        delimiter, quotechar = dialect or (",", '"')
        return next(csv.reader([values.to_text(value)], delimiter=delimiter, quotechar=quotechar))

    def quoted(cell: str) -> str:
        is_plain = sep not in cell and quote not in cell
        return cell if is_plain else quote + cell.replace(quote, quote * 2) + quote

    pairs = zip(items(left, lparse), items(right, rparse), strict=False)
    return sep.join(quoted(combine_sep.join(pair)) for pair in pairs)


@scalar()
def str_encode(value: str, encoding: str = "utf8", errors: _Errors = "ignore") -> bytes:
    return value.encode(encoding, errors)


@scalar()
def str_decode(value: bytes, encoding: str = "utf8", errors: _Errors = "ignore") -> str:
    return value.decode(encoding, errors)


@form(is_pure=False)
def str_uuid(lower: bool = True) -> Expression:
    def evaluate(events: Events) -> pl.Series:
        texts = values.texts([str(uuid.uuid4()) for _ in range(len(events))])
        return texts if lower else texts.str.to_uppercase()

    return evaluate


@scalar()
def str_regex_escape(value: str) -> str:
    return re.escape(value)


@scalar()
def str_hex_escape_encode(value: str) -> str:
    """Undoes the `\\xe4` with which nginx writes each byte that is not ASCII."""
    raw = re.sub(rb"\\x([0-9A-Fa-f]{2})", lambda m: bytes([int(m[1], 16)]), value.encode())
    return values.to_text(raw)


@scalar()
def str_logstash_config_normalize(value: str) -> str:
    spellings = {"=>": ":", "nil": "null"}
    return re.sub(r'"(?:[^"\\]|\\.)*+"?|=>|\bnil\b', lambda m: spellings.get(m[0], m[0]), value)
