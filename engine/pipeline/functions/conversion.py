"""Changes a value's type, and reads amounts that carry a unit."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any, Literal

import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.arguments import shown, to_number
from opsql.engine.pipeline.calls import Partly, Scalar, on_text, unless_null
from opsql.engine.pipeline.words import scalar
from opsql.errors import DataError

_AMOUNT = r"(\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})"
_SPAN = re.compile(rf"{_AMOUNT} ?([a-zµμ]+) ?")
_CLOCK = re.compile(rf"(\d{{1,9}}):([0-5]\d):{_AMOUNT}")
_UNITS_NS = {
    name: nanoseconds
    for names, nanoseconds in (
        ("ns", 1),
        ("us µs μs", 10**3),
        ("ms", 10**6),
        ("s sec secs second seconds", 10**9),
        ("m min mins minute minutes", 60 * 10**9),
        ("h hour hours", 3600 * 10**9),
        ("d day days", 86_400 * 10**9),
        ("w week weeks", 604_800 * 10**9),
    )
    for name in names.split()
}
_SIZE = re.compile(rf"{_AMOUNT} ?(?:([kmgtpe])(i?))?(?:b|bytes?)?")


def _integer_columns(value: Any, base: Any = 10) -> Partly | None:
    fits = isinstance(base, int) and base == 10 and value.dtype in (pl.String, pl.Int64, pl.Float64)
    return unless_null(value.cast(pl.Int64, strict=False)) if fits else None


@scalar(kernel=_integer_columns)
def ct_int(value: object, base: int = 10) -> int:
    try:
        return int(value) if isinstance(value, int | float) else int(values.to_text(value), base)
    except ValueError, OverflowError:
        raise DataError(f"{shown(value)} is not an integer") from None


def _float_columns(value: pl.Series) -> Partly | None:
    fits = value.dtype in (pl.String, pl.Int64, pl.Float64)
    return unless_null(value.cast(pl.Float64, strict=False)) if fits else None


@scalar(kernel=_float_columns)
def ct_float(value: object) -> float:
    to_number(value)
    return float(value)  # type: ignore[arg-type]


TO_FLOAT = Scalar(ct_float, _float_columns)


@scalar(kernel=on_text(lambda value: value))
def ct_str(value: str) -> str:
    return value


def _add_of_integer(function: Callable[[int], str]) -> None:
    def convert(value: int) -> str:
        return function(value)

    scalar(f"ct_{function.__name__}")(convert)


for _function in (chr, hex, oct, bin):
    _add_of_integer(_function)


@scalar()
def ct_ord(value: str) -> int:
    return ord(value)


@scalar()
def bin2hex(value: bytes) -> str:
    return value.hex()


@scalar()
def bin2oct(value: bytes) -> str:
    return format(int.from_bytes(value), "o")


def _duration_ns(text: str) -> Fraction | None:
    if clock := _CLOCK.fullmatch(text):
        return ((int(clock[1]) * 60 + int(clock[2])) * 60 + Fraction(clock[3])) * 10**9
    spans = _SPAN.findall(text)
    if not spans or _SPAN.sub("", text) or any(unit not in _UNITS_NS for _, unit in spans):
        return Fraction(0) if text == "0" else None
    return sum((Fraction(amount) * _UNITS_NS[unit] for amount, unit in spans), Fraction(0))


@scalar()
def ct_duration(value: str, unit: Literal["ns", "us", "ms", "s", "m", "h", "d"] = "s") -> float:
    text = value.strip().lower()
    if (nanoseconds := _duration_ns(text.removeprefix("-"))) is None:
        raise DataError(f"{shown(value)} is not a duration such as 1h30m or 250ms")
    return float(nanoseconds / _UNITS_NS[unit]) * (-1 if text.startswith("-") else 1)


@scalar()
def ct_bytes(value: str, binary: bool = False) -> int:
    if not (size := _SIZE.fullmatch(value.strip().lower())):
        raise DataError(f"{shown(value)} is not a size such as 1.5MB or 4KiB")
    power = " kmgtpe".index(size[2] or " ")
    unit: int = (1024 if binary or size[3] else 1000) ** power
    return round(Fraction(size[1]) * unit)
