"""Tokens of a search that can change without changing its plan."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from opsql.translators.search.job import Job
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.regexes import escape_wildcards
from opsql.translators.search.times import EPOCH, read_time_modifier
from opsql.translators.search.values import INTEGER, STRING, TIMESTAMP, Type, nanosecond_of
from opsql.translators.slots import Slot

Reader = Callable[[Any, int], str | int | float | None]

_MICROSECOND = timedelta(microseconds=1)
_QUOTED = r""""[ -~]+"|'[ -~]+'"""
_WORDS = re.compile(rf"(?=.*[a-z0-9])(?:\w[\w.-]*|{_QUOTED})", re.IGNORECASE | re.ASCII)
_SPECIAL = re.compile(r"""["'`\\*?/\[]|^(?:and|or|not|in|as|search|exists)$""", re.IGNORECASE)
_TIME = re.compile(r"""[\w@+.:-]+|"[\w@+.:/ -]+"|'[\w@+.:/ -]+'""", re.ASCII)


def _bare(token: str) -> str:
    return token[1:-1] if token[0] in "'\"" else token


def read_words(token: str, _now_ns: int = 0) -> str | None:
    """Text that is no keyword, wildcard, regex or address block."""
    return _bare(token) if _WORDS.fullmatch(token) and not _SPECIAL.search(_bare(token)) else None


def read_string(token: str, _now_ns: int = 0) -> str | None:
    return read_words(token) if token[:1] in ("'", '"') else None


def read_integer(token: str, _now_ns: int = 0) -> int | None:
    return int(token) if re.fullmatch(r"[0-9]{1,9}", token) else None


def time_reader(zone: str) -> Reader:
    def read(token: str, now_ns: int) -> int | None:
        if not _TIME.fullmatch(token):
            return None
        now = EPOCH + now_ns // 1000 * _MICROSECOND
        try:
            moment = read_time_modifier(_bare(token), lambda: now, zone)
        except MistakeError:
            return None
        return _nanoseconds(moment)

    return read


def take_words(value: Any, _now_ns: int) -> str | None:
    return escape_wildcards(value) if type(value) is str else None


def _take_string(value: Any, _now_ns: int) -> str | None:
    return value if type(value) is str else None


def _take_integer(value: Any, _now_ns: int) -> int | None:
    return value if type(value) is int and abs(value) < 2**31 else None


def _take_time(value: Any, _now_ns: int) -> int | None:
    return _nanoseconds(value) if type(value) is datetime and value.tzinfo else None


def _nanoseconds(moment: datetime) -> int:
    return (moment - EPOCH) // _MICROSECOND * 1000 + nanosecond_of(moment)


_TAKERS: dict[Type, Reader] = {STRING: _take_string, INTEGER: _take_integer, TIMESTAMP: _take_time}


def offer_value(job: Job, at: int, of: Type) -> None:
    """Offer a parameter that is compared with a field of this type."""
    if of in _TAKERS:
        offer_parameter(job, at, _TAKERS[of])


def offer_parameter(job: Job, at: int, read: Reader) -> None:
    if read(job.parameters[at], 0) is not None:
        job.slots[at] = Slot(at, at + 1, read, parameter=list(job.parameters).index(at))


def offer(job: Job, at: int, token: str, read: Reader) -> bool:
    """Make the token a slot, if it is of the kind that `read` takes."""
    fits = read(token, 0) is not None
    if fits:
        job.slots[at] = Slot(at, at + len(token), read)
    return fits
