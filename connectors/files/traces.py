"""Tells which lines carry on an event, as those of a Java, Python, Go or Node stack trace do.

A line is judged only by those before it, so the verdict stands when more are written.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_Flags = NDArray[np.bool_]

_INDENTED = r"[ \t]"
_JAVA_FRAME = r"\s+(?:at \S|\.\.\. \d+ )"
_PYTHON_FRAME = r'\s+File "'
_GO_FRAME = r"\t\S+\.(?:go|s):\d+"
_GO_CALL = r"(?:created by \S|[\w./*()\[\]-]+\(.*\)\r?$)"
_GOROUTINE = r"goroutine \d+ \["
_HEADING = (
    r"(?:Caused by: |Traceback \(most recent call|During handling of the above exception"
    rf"|The above exception was the direct cause|{_GOROUTINE})"
)
_JAVA_EXCEPTION = r"(?:[\w$]+\.)+[\w$]*(?:Exception|Error|Throwable)(?::|\r?$)"
_PYTHON_EXCEPTION = r"[A-Za-z_][\w.]*(?:: |$)"
_DATED = r".{0,60}?\d\d:\d\d:\d\d"
_OBJECT = r'\s*\{\s*".*\}\s*$'
_SUSPECT = f"(?:{_INDENTED}|{_HEADING}|{_JAVA_EXCEPTION}|{_GO_CALL})"

OBJECT_LINE = re.compile(rb'\{".*\}\r?\n')
"""Always an event by itself."""
SURELY_OPENS = re.compile(rf"(?m)\n\S.*\n(?!\s|{_SUSPECT})(?=.*\n)".encode())
"""Found from the end of one line, over the next, to where an event begins beyond doubt."""


def opens_event(lines: pa.Array) -> _Flags:
    """For each line, whether it begins an event. No line is blank."""
    opens = np.ones(len(lines), np.bool_)
    suspect = _begin(lines, _SUSPECT)
    if suspect.any():
        near = suspect | _previous(suspect) | np.roll(suspect, -1)
        opens[near] = ~_continues(lines.filter(near))
        opens[0] = True
    return opens


def _continues(lines: pa.Array) -> _Flags:
    indented, heading = _begin(lines, _INDENTED), _begin(lines, _HEADING)
    java_frame, python_frame = _begin(lines, _JAVA_FRAME), _begin(lines, _PYTHON_FRAME)
    go_frame, java_exception = _begin(lines, _GO_FRAME), _begin(lines, _JAVA_EXCEPTION)
    dated, is_object = _begin(lines, _DATED), _begin(lines, _OBJECT)

    def since_margin(flags: _Flags) -> _Flags:
        """Whether a flag is set on this line or back to the last one without an indent."""
        return np.asarray(_latest(flags) >= np.maximum(_latest(~indented), 0))

    frame = java_frame | python_frame | go_frame
    continues = heading | frame | (indented & ~dated & since_margin(frame | dated | heading))
    continues |= java_exception & _previous(~java_frame & ~java_exception)
    continues |= _begin(lines, _PYTHON_EXCEPTION) & _previous(since_margin(python_frame))
    continues |= _begin(lines, _GO_CALL) & _previous(go_frame | _begin(lines, _GOROUTINE))
    return continues & ~is_object & ~_previous(is_object)


def _begin(lines: pa.Array, pattern: str) -> _Flags:
    return np.asarray(pc.match_substring_regex(lines, f"^{pattern}"))


def _previous(flags: _Flags) -> _Flags:
    return np.concatenate([[False], flags[:-1]])[: len(flags)]


def _latest(flags: _Flags) -> NDArray[np.int64]:
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))
