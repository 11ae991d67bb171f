"""Finds the few lines that may hold a phrase, so that the rest need not be parsed."""

import re
import threading
from collections.abc import Iterable, Iterator
from mmap import mmap

import hyperscan

from opsql.connectors.files.blocks import Data
from opsql.connectors.files.traces import OBJECT_LINE, SURELY_OPENS
from opsql.tokens import Phrase, fold_character

# With more hits than this, looking at each costs more than parsing everything.
_BYTES_FOR_EACH_HIT = 2**12
_LONGEST_NEEDLE = 24
# Beyond this, any line is taken to open an event.
_LONGEST_EVENT_BYTES = 2**20
# A byte that is not UTF-8 is spelled so once it is parsed.
_SPELLS_STRAY_BYTE = re.compile(r"x?[89a-f]?[0-9a-f]")
_LAST_CASED = 0x1E943

OVERLAP_BYTES = 4 * _LONGEST_NEEDLE

Span = tuple[int, int]
Text = Data | mmap


def needle_of(phrases: Iterable[Phrase]) -> str | None:
    """The longest run of characters that is in every line with all of the phrases."""
    runs = []
    for term in (term for phrase in phrases for term in phrase.terms):
        for place, run in enumerate(re.split(r"[*?]", term)):
            spelled = _SPELLS_STRAY_BYTE.match(run) if place or run[:1] == "x" else None
            runs.append(run[spelled.end() :] if spelled else run)
    return max(runs, key=len, default="")[:_LONGEST_NEEDLE] or None


class Sieve:
    def __init__(self, needle: str) -> None:
        spellings = _spellings(needle)
        written = "".join(_any_of(map(_as_bytes, cases)) for cases in spellings)
        # JSON may write any character as an escape.
        units = {case.encode("utf-16-be")[-2:].hex()[:3] for cases in spellings for case in cases}
        # Leaving its last digit open takes in a few more, and scans twice as fast.
        escape = "".join(f"[{''.join(set(digits))}]" for digits in zip(*units, strict=True))
        self._database = hyperscan.Database()
        self._database.compile(
            [written.encode(), rf"\\u{escape}".encode()], flags=hyperscan.HS_FLAG_CASELESS
        )
        self._threads = threading.local()

    def hits(self, data: Data | memoryview, offset: int = 0) -> list[Span]:
        """Spans, counted from `offset`, that together touch every line with the needle."""
        if not hasattr(self._threads, "scratch"):
            self._threads.scratch = hyperscan.Scratch(self._database)
        spans: list[Span] = []
        enough = len(data) // _BYTES_FOR_EACH_HIT + 1

        def note(_pattern: int, _start: int, end: int, _flags: int, _context: object) -> bool:
            spans.append((offset + end - 1, offset + end))
            return len(spans) > enough

        try:
            self._database.scan(data, note, scratch=self._threads.scratch)  # type: ignore[type-var]
        except hyperscan.ScanTerminated:
            return [(offset, offset + len(data))]
        return spans


def _spellings(needle: str) -> list[list[str]]:
    """For each character, all that fold to it."""
    # Only the long s and the Kelvin sign fold into ASCII from outside.
    others = "\u017f\u212a" if needle.isascii() else map(chr, range(_LAST_CASED + 1))
    cased = [char for char in others if char.lower() != char or char.upper() != char]
    return [
        sorted(c for c in {char, char.upper()[0], *cased} if fold_character(c) == char)
        for char in needle
    ]


def _as_bytes(char: str) -> str:
    return "".join(rf"\x{byte:02x}" for byte in char.encode().lower())


def _any_of(choices: Iterable[str]) -> str:
    return f"(?:{'|'.join(sorted(set(choices)))})"


def events_around(spans: Iterable[Span], data: Text, first: int) -> Iterator[Data]:
    """The text of the events that the spans touch, and of few others. Each comes once."""
    done = first
    for start, end in spans:
        if end <= done:
            continue
        line = data.rfind(b"\n", done, start) + 1 or done
        if (alone := OBJECT_LINE.match(data, line)) and end <= alone.end():
            opening, done = alone.span()
        else:
            opening, done = _opening_before(data, line, done), _opening_after(data, end - 1)
        yield data[opening:done]


def _opening_before(data: Text, line: int, floor: int) -> int:
    at = line
    while at > floor and not OBJECT_LINE.match(data, at):
        previous = data.rfind(b"\n", floor, at - 1)
        if previous >= 0 and SURELY_OPENS.match(data, previous):
            break
        if line - at > _LONGEST_EVENT_BYTES:
            return line
        at = previous + 1 or floor
    return at


def _opening_after(data: Text, at: int) -> int:
    line, limit = data.rfind(b"\n", 0, at), at + _LONGEST_EVENT_BYTES
    if found := OBJECT_LINE.match(data, line + 1) or SURELY_OPENS.search(data, line, limit):
        return found.end()
    return (limit < len(data) and data.find(b"\n", at) + 1) or len(data)
