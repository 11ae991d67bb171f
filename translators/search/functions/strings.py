"""Functions on text. Positions and lengths count characters, from 1."""

import re

from opsql.translators.search import regexes
from opsql.translators.search.functions.table import Call, Function, fill, listed, operator
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.values import INTEGER, STRING, Value, literal
from opsql.translators.sql.patterns import group_starts

ONE, TWO = (STRING,), (STRING, STRING)
_REPLACEMENT_PIECE = re.compile(r"[\\$](\d)|\$\{(\w+)\}|\\?(.)", re.DOTALL)
_DIGEST = "lower(to_hex({}(to_utf8({{0}}))))"


def replacement(pieces: list[int | str]) -> Value:
    """What regexp_replace takes, from the numbers of groups and literal text."""
    text = ""
    for before, piece in zip(["", *pieces], pieces, strict=False):
        if isinstance(piece, int):
            text += f"${piece}"
        else:
            # A digit would otherwise lengthen the number before it.
            text += "\\" * (isinstance(before, int) and piece[:1].isdigit())
            text += regexes.escape_replacement(piece)
    return literal(text)


def substitute(text: Value, pattern: str, new: str, *, only_first: bool = False) -> Value:
    r"""`new` may name a group as `\1`, `$1` or `${name}`."""
    plain, named = regexes.numbered_groups(pattern)
    pieces: list[int | str] = []
    for digit, name, character in _REPLACEMENT_PIECE.findall(new):
        number = named.get(name, -1) if name else int(digit or 0)
        if not 0 <= number <= len(group_starts(plain)):
            raise MistakeError(f"the regex has no group {name or digit}")
        pieces.append(character or number + 2 * only_first)
    if only_first:
        plain, pieces = rf"\A((?s:.*?))({plain})", [1, *pieces]
    return fill("regexp_replace({0}, {1}, {2})", STRING, text, literal(plain), replacement(pieces))


def _replace(call: Call) -> Value:
    text, pattern, new = call.values
    if pattern.constant is None or new.constant is None:
        return fill("regexp_replace({0}, {1}, {2})", STRING, text, pattern, new)
    return substitute(text, pattern.constant, new.constant)


def _concat_ws(call: Call) -> Value:
    return Value(f"concat_ws({listed(call.values)})", STRING)


def _sha2(call: Call) -> Value:
    if call.constant(1) not in (224, 256, 384, 512):
        raise call.mistake(1, "sha2 makes digests of 224, 256, 384 or 512 bits")
    return fill(_DIGEST.format(f"sha{call.constant(1)}"), STRING, call.values[0])


ROWS = (
    Function(
        "concat",
        ONE,
        STRING,
        operator("."),
        "The texts joined, or null if one is null.",
        "concat('web-', 7) → 'web-7'",
        variadic=True,
    ),
    Function(
        "concat_ws",
        TWO,
        STRING,
        _concat_ws,
        "The other texts joined by the first, leaving out nulls.",
        "concat_ws('/', 'a', null, 'b') → 'a/b'",
        variadic=True,
    ),
    Function(
        "length len", ONE, INTEGER, "length({0})", "The number of characters.", "length('日志') → 2"
    ),
    Function("lower", ONE, STRING, "lower({0})", "In lower case.", "lower('WARN') → 'warn'"),
    Function("upper", ONE, STRING, "upper({0})", "In upper case.", "upper('warn') → 'WARN'"),
    Function("trim", ONE, STRING, "trim({0})", "Without outer white space.", "trim(' a ') → 'a'"),
    Function("ltrim", ONE, STRING, "ltrim({0})", "Trimmed on the left.", "ltrim(' a ') → 'a '"),
    Function("rtrim", ONE, STRING, "rtrim({0})", "Trimmed on the right.", "rtrim(' a ') → ' a'"),
    Function("reverse", ONE, STRING, "reverse({0})", "Backwards.", "reverse('log') → 'gol'"),
    Function(
        "substring substr",
        (STRING, INTEGER),
        STRING,
        "substr({0}, {1})",
        "From a position on. A negative one counts from the end.",
        "substring('timeout', -3) → 'out'",
    ),
    Function(
        "substring substr",
        (STRING, INTEGER, INTEGER),
        STRING,
        "substr({0}, {1}, {2})",
        "So many characters from a position.",
        "substring('timeout', 2, 3) → 'ime'",
    ),
    Function(
        "left",
        (STRING, INTEGER),
        STRING,
        "substr({0}, 1, {1})",
        "The first so many characters.",
        "left('timeout', 4) → 'time'",
    ),
    Function(
        "right",
        (STRING, INTEGER),
        STRING,
        "substr({0}, greatest(length({0}) - {1}, 0) + 1)",
        "The last so many characters.",
        "right('timeout', 3) → 'out'",
    ),
    Function(
        "position locate",
        TWO,
        INTEGER,
        "strpos({1}, {0})",
        "Where the first text starts in the second, or 0.",
        "position('out' in 'timeout') → 5",
    ),
    Function(
        "locate",
        (STRING, STRING, INTEGER),
        INTEGER,
        "strpos(substr({1}, {2}), {0}) + IF(strpos(substr({1}, {2}), {0}) > 0, {2} - 1, 0)",
        "The same, looking from a position on.",
        "locate('a', 'banana', 3) → 4",
    ),
    Function(
        "replace regexp_replace",
        (STRING, STRING, STRING),
        STRING,
        _replace,
        r"Each match of a regex replaced. `\1`, `$1` and `${name}` stand for its groups.",
        r"replace('a=1 b=2', '(\w)=(\d)', '\2\1') → '1a 2b'",
    ),
    Function(
        "strcmp",
        TWO,
        INTEGER,
        "CASE WHEN {0} < {1} THEN -1 WHEN {0} = {1} THEN 0 WHEN {0} > {1} THEN 1 END",
        "-1, 0 or 1 as the first sorts before, with or after the second.",
        "strcmp('a', 'b') → -1",
    ),
    Function(
        "ascii",
        ONE,
        INTEGER,
        "IF({0} = '', 0, codepoint(CAST(substr({0}, 1, 1) AS VARCHAR(1))))",
        "The code point of the first character, or 0.",
        "ascii('Abc') → 65",
    ),
    Function(
        "urldecode",
        ONE,
        STRING,
        "TRY(url_decode({0}))",
        "With a URL's escapes undone.",
        "urldecode('a%2Fb') → 'a/b'",
    ),
    Function(
        "crc32",
        ONE,
        INTEGER,
        "crc32(to_utf8({0}))",
        "The CRC-32 of the text in UTF-8.",
        "crc32('123456789') → 3421780262",
    ),
    Function(
        "md5",
        ONE,
        STRING,
        _DIGEST.format("md5"),
        "The MD5 digest, in hexadecimal.",
        "left(md5('abc'), 8) → '90015098'",
    ),
    Function(
        "sha1",
        ONE,
        STRING,
        _DIGEST.format("sha1"),
        "The SHA-1 digest.",
        "left(sha1('abc'), 8) → 'a9993e36'",
    ),
    Function(
        "sha2",
        (STRING, INTEGER),
        STRING,
        _sha2,
        "The SHA-2 digest of 224, 256, 384 or 512 bits.",
        "left(sha2('abc', 256), 8) → 'ba7816bf'",
    ),
)
