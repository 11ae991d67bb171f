"""Regular expressions, which RE2 runs, and full-text search."""

import re

from opsql.errors import NotSupportedError, ProgrammingError
from opsql.tokens import Phrase
from opsql.translators.sql import types as t
from opsql.translators.sql.patterns import read_pattern
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import let, quote, strict, unless

# Unicode sets these two aside for a program's own use.
_CUT = "\ufdd0\ufdef"
_REFERENCE = re.compile(r"\\(.?)|\$(?:\{(\w+)\}|(\d+)|)", re.DOTALL)


def _pattern(site: Site) -> str:
    known = site.known(1)
    return "$1" if known is None else quote(read_pattern(known)[0])


def _groups(site: Site) -> tuple[str | None, ...]:
    return read_pattern(site.text(1, "pattern"))[1]


def _extract_all(site: Site) -> str:
    group = site.known(2) if site.arguments[2:] else 0
    if group and site.known(1) is not None and not 0 <= group <= len(_groups(site)):
        raise ProgrammingError(f"the pattern has no group {group}")
    return (
        f"regexp_extract_all($0, {_pattern(site)}, {'CAST($2 AS INT)' if group is None else group})"
    )


def _extract(site: Site) -> str:
    group, exact = site.known(2) if site.arguments[2:] else 0, f"{_extract_all(site)}[1]"
    if group not in range(10):
        return exact
    # The quicker function gives '' alike for an empty match and for none.
    return f"coalesce(nullif(regexp_extract($0, {_pattern(site)}, {group}), ''), {exact})"


def _replace(site: Site) -> str:
    def respell(piece: re.Match[str]) -> str:
        escaped, name, digits = piece.groups()
        if escaped:
            return escaped.replace("\\", "\\\\")
        names, rest = _groups(site), ""
        while digits and len(digits) > 1 and int(digits[:9]) > len(names):
            digits, rest = digits[:-1], digits[-1] + rest
        number = names.index(name) + 1 if name and name in names else int(digits or -1)
        if not 0 <= number <= len(names):
            raise ProgrammingError(f"{piece[0]} in the replacement names no group of the pattern")
        if number > 9:
            raise NotSupportedError("regexp_replace can refer only to the first 9 groups")
        return f"\\{number}{rest}"

    if len(site.arguments) == 2:
        replacement = "''"
    elif site.known(2) is not None:
        replacement = quote(_REFERENCE.sub(respell, site.known(2)))
    else:
        reason = "a replacement that holds $ or \\ must be a constant"
        replacement = unless(r"regexp_matches($2, '[$$\\]')", reason, "$2")
    return f"regexp_replace($0, {_pattern(site)}, {replacement}, 'g')"


def _pieces(site: Site, text: str = "$0", keep: str = "") -> str:
    return f"string_split(regexp_replace({text}, {_pattern(site)}, '{_CUT}{keep}', 'g'), '{_CUT}')"


def _replace_by_lambda(site: Site) -> str:
    pattern, numbers = _pattern(site), range(1, len(_groups(site)) + 1)
    groups = {f"g{n}": f"regexp_extract_all($0, {pattern}, {n})" for n in numbers}
    found = f"CAST([{', '.join(f'{name}[i - 1]' for name in groups)}] AS VARCHAR[])"
    part = f"CASE WHEN i = 1 THEN gap ELSE invoke($2, {found}) || gap END"
    parts = f"list_transform(gaps, lambda gap, i: {part})"
    joined = let(
        "CASE WHEN list_count(parts) = len(parts) THEN concat_ws('', parts) END", parts=parts
    )
    if groups:
        reason = "regexp_replace with a lambda needs a pattern that cannot match nothing"
        joined = unless("len(g1) <> len(gaps) - 1", reason, joined)
    return let(joined, gaps=_pieces(site), **groups)


def _position(site: Site) -> str:
    count = len(site.arguments)
    start, nth = "$2" if count > 2 else "1", "$3" if count > 3 else "1"
    before = f"length(concat_ws('', pieces[:{nth}]))"
    found = let(
        f"CASE WHEN len(pieces) > {nth} AND {start} <= length($0) THEN {start} + {before} ELSE -1 "
        f"END",
        pieces=_pieces(site, f"substr($0, {start})", r"\0"),
    )
    reason = "the start and occurrence of regexp_position must be positive"
    return strict(unless(f"{start} < 1 OR {nth} < 1", reason, found), count)


def _match_text(site: Site) -> str:
    regex = quote(Phrase(site.text(0, "words")).regex)
    tests = []
    for index, of in enumerate(site.types[1:], 1):
        if of == t.array(t.VARCHAR):
            found = f"list_filter(${index}, lambda piece: regexp_matches(piece, {regex}))"
            tests.append(f"len({found}) > 0")
        elif of == t.VARCHAR:
            tests.append(f"regexp_matches(${index}, {regex})")
        elif of != t.UNKNOWN:
            raise ProgrammingError(f"match_text looks in text, not in {of}")
    return f"coalesce({' OR '.join(tests) or 'false'}, false)"


ROWS = (
    Function(
        "match_text(varchar, any...) -> boolean",
        _match_text,
        "Whether one of the fields holds the words, adjacent and in order, as a search has it; "
        "never null. Without fields it looks in all the table's text.",
    ),
    Function("match_text(varchar) -> boolean", _match_text),
    Function(
        "regexp_like(varchar, varchar) -> boolean",
        lambda site: f"regexp_matches($0, {_pattern(site)})",
        "Whether the pattern is found anywhere.",
    ),
    Function(
        "regexp_extract(varchar, varchar) -> varchar",
        _extract,
        "The first match, or one group of it; null if there is none.",
    ),
    Function("regexp_extract(varchar, varchar, bigint) -> varchar", _extract),
    Function(
        "regexp_extract_all(varchar, varchar) -> array(varchar)",
        _extract_all,
        "Each match, or one group of each.",
    ),
    Function("regexp_extract_all(varchar, varchar, bigint) -> array(varchar)", _extract_all),
    Function(
        "regexp_count(varchar, varchar) -> bigint",
        lambda site: f"len({_extract_all(site)})",
        "The number of matches.",
    ),
    Function(
        "regexp_replace(varchar, varchar) -> varchar",
        _replace,
        "Removes or replaces each match. `$1` and `${name}` stand for groups; a lambda is given "
        "them all.",
    ),
    Function("regexp_replace(varchar, varchar, varchar) -> varchar", _replace),
    Function(
        "regexp_replace(varchar, varchar, function(array(varchar), varchar)) -> varchar",
        _replace_by_lambda,
    ),
    Function("regexp_split(varchar, varchar) -> array(varchar)", _pieces, "Cuts at each match."),
    Function(
        "regexp_position(varchar, varchar) -> integer",
        _position,
        "Where the first match starts, or the nth from a position; -1 if there is none.",
    ),
    Function("regexp_position(varchar, varchar, integer) -> integer", _position),
    Function("regexp_position(varchar, varchar, integer, integer) -> integer", _position),
)
