"""Tokens of a search that can change without changing its plan."""

import re
from collections.abc import Callable
from datetime import timedelta

from opsql.translators.search.job import Job
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.times import EPOCH, read_time_modifier
from opsql.translators.slots import Slot

Reader = Callable[[str, int], str | int | float | None]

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
        return (moment - EPOCH) // _MICROSECOND * 1000

    return read


def offer(job: Job, at: int, token: str, read: Reader) -> bool:
    """Make the token a slot, if it is of the kind that `read` takes."""
    fits = read(token, 0) is not None
    if fits:
        job.slots[at] = Slot(at, at + len(token), read)
    return fits
