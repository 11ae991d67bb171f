"""Hides mail addresses, cards, phones, IP addresses and tokens wherever they stand in text."""

import re
from collections.abc import Sequence

import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.arguments import Names
from opsql.engine.pipeline.columns import TIME_FIELD, Column
from opsql.engine.pipeline.events import Events, Expression, Step
from opsql.engine.pipeline.statements.fields import name_test
from opsql.engine.pipeline.words import form, statement
from opsql.errors import ProgrammingError, unknown_name
from opsql.translators.grok import expand

_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|(?:api|access|private|secret)[_.\-]?key"
    r"|authorization|cookie|credentials?)"
)
_is_secret_name = re.compile(rf"(?i){_SECRET_NAME}\Z").search
_SCHEME = r"(?:(?:bearer|basic|token|apikey) +)"
_IPV4 = expand("%{DOTTED_QUAD}").regex
# Grok's own pattern also takes a bare "::", which in a log is punctuation.
_IPV6 = expand(
    r"(?:(?:%{HEXTET}:){6}(?:%{DOTTED_QUAD}|%{HEXTET}:%{HEXTET})"
    r"|%{HEXTET}(?::%{HEXTET}){0,6}::%{IPV6_END}?|::%{IPV6_END})"
).regex
_EDGE = r"(?-u:\b)"

# Each kind's regexes, for the linear engine. Group 1 comes before the secret and group 2 after it.
_PATTERNS = {
    "token": (
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?)(-----END [A-Z ]*PRIVATE KEY-----|\z)",
        r"(://[^\s/:@]*:)[^\s/]+(@)",
        rf'(?i)({_SECRET_NAME}\\" *: *\\")(?:[^"\\]|\\\\\\"|\\[^"])*',
        rf'(?i)({_SECRET_NAME}["\']? *(?:=>|[=:]) *")(?:[^"\\]|\\.)*',
        rf"(?i)({_SECRET_NAME}[\"']? *(?:=>|[=:]) *')(?:[^'\\]|\\.)*",
        r"(?i)(cookie: *)[^\s\"'][^\r\n\"]*",
        rf"(?i)({_SECRET_NAME}[\"']? *[=:] *{_SCHEME}?)[^\s\"'\\>&][^\s\"&]*",
        r"(?i)(bearer +)[0-9A-Za-z._~+/\-]{8,}=*",
        r"eyJ[0-9A-Za-z_\-]+\.[0-9A-Za-z_\-]+\.[0-9A-Za-z_\-]*",
        rf"{_EDGE}(?:A[KS]IA[0-9A-Z]{{16}}|gh[pousr]_[0-9A-Za-z]{{20,}}|github_pat_[0-9A-Za-z_]{{20,}}"
        r"|xox[abprs]-[0-9A-Za-z\-]{10,}|[sr]k_(?:live|test)_[0-9A-Za-z]{10,})",
    ),
    "email": (r"\w[\w.+%'\-]*(?:@|%40)[\w\-]+(?:\.[\w\-]+)*\.\p{L}[\w\-]*",),
    "card": (),
    "phone": (
        r"(^|[^0-9A-Za-z])\+[1-9](?:[ .\-]?\(?[0-9]\)?){7,14}",
        rf"(?:\([2-9][0-9]{{2}}\) ?|{_EDGE}[2-9][0-9]{{2}}[.\-])[0-9]{{3}}[.\-][0-9]{{4}}{_EDGE}",
    ),
    "ip": (
        rf"(^|[^0-9A-Za-z_]){_IPV6}($|[^0-9A-Za-z_])",
        rf"(^|[^0-9]){_IPV4}($|[^0-9])",
    ),
}
_DIGIT_GROUPS = re.compile(r"[0-9]{3,}(?:[ \-][0-9]{3,})*")
_CARD_HINT = r"[2-6][0-9]{3}(?:[ \-]?[0-9]){9}"
_is_card_shaped = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5\d|2[2-7])\d{14}|3\d{13,15}|6\d{15,18}"
).fullmatch


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def _hide_cards(run: re.Match[str]) -> str:
    """A card may be only some of the groups of digits that stand side by side."""
    parts = re.split("([ -])", run[0])
    shown, start = [], 0
    while start < len(parts):
        ends = range(min(len(parts), start + 11), start, -2)
        numbers = ((end, "".join(parts[start:end:2])) for end in ends)
        end = next((end for end, n in numbers if _is_card_shaped(n) and _passes_luhn(n)), None)
        shown.append("[card]" if end else parts[start])
        start = end or start + 1
        shown += parts[start : start + 1]
        start += 1
    return "".join(shown)


def _without_cards(text: pl.Series) -> pl.Series:
    if not len(rows := values.rows_where(text.str.contains(_CARD_HINT))):
        return text
    coded = values.encode(text.gather(rows), len(rows))
    hidden = values.texts([_DIGIT_GROUPS.sub(_hide_cards, item) for item in coded.distinct])
    return text.clone().scatter(rows, hidden.gather(coded.codes))


def _masked(text: pl.Series, kinds: Sequence[str]) -> pl.Series:
    for kind in kinds:
        if kind == "card":
            text = _without_cards(text)
        # A match takes the character after it, which the next address may need before it.
        for pattern in _PATTERNS[kind] * (2 if kind == "ip" else 1):
            text = text.str.replace_all(pattern, f"${{1}}[{kind}]${{2}}")
    return text


def _checked(kinds: Sequence[str] | None) -> list[str]:
    for kind in kinds or ():
        if kind not in _PATTERNS:
            raise ProgrammingError(unknown_name("kind", kind, _PATTERNS))
    return [kind for kind in _PATTERNS if not kinds or kind in kinds]


@form()
def mask(value: Expression, kinds: Names | None = None) -> Expression:
    chosen = _checked(kinds)
    return lambda events: _masked(values.as_text(value(events), len(events)), chosen)


def _masked_column(name: str, column: Column, kinds: Sequence[str]) -> Column:
    """A field with nothing to hide keeps its type."""
    if "token" in kinds and _is_secret_name(name):
        return Column.of(values.Constant("[token]"), len(column)).without(column.is_absent())
    if column.is_object:
        members = {key: _masked_column(key, member, kinds) for key, member in column.members()}
        return column.with_members(members)
    text = _masked(column.text, kinds)
    return Column(text).without(~values.truth(text != column.text, len(text))).over(column)


@statement
def e_mask(*fields: str, kinds: Names | None = None) -> Step:
    chosen = _checked(kinds)
    is_wanted = name_test(fields) if fields else lambda name: name != TIME_FIELD

    def step(events: Events) -> None:
        for name in events.select(is_wanted):
            events.columns[name] = _masked_column(name, events.columns[name], chosen)

    return step
