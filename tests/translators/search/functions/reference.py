"""Writes docs/search-functions.md: python -m tests.translators.search.functions.reference"""

import json

from opsql.translators.search.functions import TOPICS
from opsql.translators.search.functions.table import Accepts
from tests.support.search_examples import DOCS

PAGE = DOCS / "search-functions.md"
EVENT = {"host": "web-1", "status": 504, "message": "upstream timed out retries left"}

_OPENING = f"""\
# Search functions

The scalar functions of the [search language](search.md), for `eval`, `where` and `by`. This page is
generated from the function table by `python -m tests.translators.search.functions.reference`.

- Names ignore case. A function has PPL's meaning here, even if SQL has one of the same name.
- Text that is not the number or time that a function needs gives null,
  but a bad constant time is an error.
- Formats, units, zones, JSON paths and options must be constants.
- Regexes are RE2's. Times are read and shown in the query's time zone.

Examples that name a field read the event `{json.dumps(EVENT)}`.
"""
_NOTES = {
    "Numbers": "A function that is undefined for its arguments gives null.",
    "Strings and hashes": "Positions count characters, from 1.",
    "Making and formatting times": (
        "MySQL's codes are `%` and one of `abcDdefHhIijklMmprSsTUuVvWwXxYy`. C's are `%` and one "
        "of `aAbBcCdefFgGHIjkmMpRsSTUVwxXyYzZ`, or `%3N` or `%Q` for parts of a second, or `%:z`. "
        "Reading in a format keeps milliseconds."
    ),
    "Arrays": "Indexes count from 0. A value that is not an array stands for an array of itself.",
    "JSON": (
        "JSON is text here. In a path, `a.b` is a member, `a{0}` an element, `a{}` every element, "
        "and `['a b']` a member with any name. Functions that change JSON sort its keys."
    ),
    "Full-text conditions": (
        "Each takes a field or a `[list]` of them, a constant to look for, then `option=value`s: "
        "`operator`, `minimum_should_match`, `slop`, `type` and `zero_terms_query`. Options that "
        "only tune ranking, such as `boost`, are accepted and change nothing. `slop` + 1, to the "
        "power of the number of words, may be at most 1,000."
    ),
}
_DIFFERENCES = """\
## Differences from PPL

- `length` counts characters, and `strftime` writes `%A` and `%B` in full.
- `rand(seed)` gives other numbers than Java's. `json_extend` keeps `1` as `1`, not `1.0`.
- `typeof` calls every integer field `BIGINT` and every fraction `DOUBLE`.
- An unknown name of a time zone is an error, not null.
- `geoip` is refused, and so are `fuzziness` and other analyzers.
- Full-text conditions use opsql's tokens on every source, and also work on computed fields.
- `len`, `mvcount`, `mvsort`, `strptime`, `tanh` and `urldecode` are additions, for users of Splunk.
"""


def _signature(row):
    kinds = [p.value if isinstance(p, Accepts) else p.name for p in row.parameters]
    kinds = ["…" if kind == Accepts.SYNTAX.value else kind for kind in kinds]
    required = len(kinds) - len(row.defaults)
    listed = [*kinds[:required], *(f"[{kind}]" for kind in kinds[required:])]
    more = ", …" * (row.variadic and kinds[-1] != "…")
    name, *aliases = row.names.split()
    return ", ".join([f"`{name}({', '.join(listed)}{more})`", *(f"`{a}`" for a in aliases)])


def _line(row):
    expression, result = row.example.split(" → ")
    cells = (_signature(row), row.doc, f"`{expression}` → `{result}`")
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def page():
    sections = [_OPENING]
    for topic, rows in TOPICS.items():
        note = f"{_NOTES[topic]}\n\n" if topic in _NOTES else ""
        table = "| Function | Gives | Example |\n|---|---|---|\n" + "".join(map(_line, rows))
        sections.append(f"## {topic}\n\n{note}{table}")
    return "\n".join([*sections, _DIFFERENCES])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
