"""Writes docs/sql-functions.md from the function table: `python -m` this module to print it."""

import textwrap
from collections.abc import Iterator

from opsql.translators.sql.functions import (
    AGGREGATES,
    REFUSED,
    SCALARS,
    SECTIONS,
    WINDOW_FUNCTIONS,
)

_INTRODUCTION = """\
# SQL functions

Each has Trino's meaning; [the SQL page](sql.md#differences-from-trino) lists the differences.
This page is generated from the function table.

In a signature, a capital letter is any one type, and `...` repeats. `whole` is an integer type,
`floating` is `real` or `double`, and `number` is either or a decimal. `timestamp` is one with or
without a zone, and `moment` is that or a date. `interval` is days to seconds, and `months` is
years to months."""


def _lines() -> Iterator[str]:
    yield _INTRODUCTION
    forms = SCALARS | AGGREGATES | WINDOW_FUNCTIONS
    for title, functions in SECTIONS.items():
        yield f"\n## {title}\n\n| Function | Gives |\n|---|---|"
        for function in functions:
            if function.doc:
                name, *synonyms = function.names
                signatures = (f"`{name}({f.signature.partition('(')[2]}`" for f in forms[name])
                also = "".join(f" Also `{synonym}`." for synonym in synonyms)
                doc = function.doc.replace("|", r"\|")
                yield f"| {'<br>'.join(signatures)} | {doc}{also} |"
    yield "\n## Not supported\n"
    yield textwrap.fill(", ".join(f"`{name}`" for name in sorted(REFUSED)) + ".", 100)


def reference_page() -> str:
    return "\n".join(_lines()) + "\n"


if __name__ == "__main__":
    print(reference_page(), end="")
