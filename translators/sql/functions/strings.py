"""Functions of text. Positions count code points, from 1."""

from opsql.errors import ProgrammingError
from opsql.translators.sql import types as t
from opsql.translators.sql.plan import Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import let, quote, slots, steps, strict, typed, unless

# Java's white space, which leaves out the spaces that do not break a line.
_SPACES = quote(
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \u1680\u2028\u2029\u205f\u3000"
    + "".join(chr(point) for point in range(0x2000, 0x200B) if point != 0x2007)
)
# Far quicker than trimming.
_HAS_SPACE_AT_AN_END = f"contains({_SPACES}, left($0, 1)) OR contains({_SPACES}, right($0, 1))"
_LONGEST = 2**31 - 1
_MOST_PADDING = 1 << 20


def _characters(text: str) -> str:
    return f"regexp_extract_all({text}, '(?s).')"


def concatenate(site: Site) -> str:
    if len(site.arguments) < 2:
        raise ProgrammingError("concat needs at least two arguments")
    return " || ".join(slots(len(site.arguments)))


def _substring(site: Site) -> str:
    count = len(site.arguments)
    if all(0 < (site.known(index) or 0) <= _LONGEST for index in range(1, count)):
        return f"substr({', '.join(slots(count))})"
    length = f", least($2, {_LONGEST})" if count == 3 else ""
    empty = "$1 = 0 OR $1 NOT BETWEEN -length($0) AND length($0)" + " OR $2 <= 0" * (count == 3)
    return strict(f"CASE WHEN {empty} THEN '' ELSE substr($0, $1{length}) END", count)


def _pad(site: Site) -> str:
    reason = f"{site.name} needs some padding, and a length from 0 to {_MOST_PADDING}"
    unfit = f"$2 = '' OR $1 NOT BETWEEN 0 AND {_MOST_PADDING}"
    return strict(unless(unfit, reason, f"{site.name}($0, CAST($1 AS INT), $2)"), 3)


def _split(limit: str = "") -> str:
    parts = "string_split($0, $1)"
    if limit:
        rest = f"[concat_ws($1, parts[{limit}:])]"
        cut = f"CASE WHEN len(parts) > {limit} THEN parts[:{limit} - 1] || {rest} ELSE parts END"
        parts = unless(
            f"{limit} <= 0", "the limit of split must be positive", let(cut, parts=parts)
        )
    return strict(unless("$1 = ''", "split needs a delimiter", parts), 3 if limit else 2)


def _entries(site: Site) -> Expression:
    """The text of `split_to_map` as an array of key and value."""
    pieces = steps(
        "CASE WHEN pieces[-1] = '' THEN pieces[:-2] ELSE pieces END", pieces="string_split($0, $1)"
    )
    pair = unless("len(kv) <> 2", "an entry needs just one key delimiter: ", "(kv[1], kv[2])", "e")
    entries = f"list_transform({pieces}, lambda e: {let(pair, kv='string_split(e, $2)')})"
    of = t.array(t.row((t.VARCHAR, t.VARCHAR)))
    reason = f"{site.name} needs two different delimiters"
    checked = strict(unless("'' IN ($1, $2) OR $1 = $2", reason, entries), 3)
    return site.returning(of, typed(checked, of))


def _occurrence() -> str:
    starts = "list_filter(generate_series(1, length($0)), lambda i: substr($0, i, length($1)) = $1)"
    found = f"CASE WHEN $1 = '' THEN 1 ELSE coalesce({starts}[$2], 0) END"
    return strict(unless("$2 = 0", "the occurrence in strpos cannot be 0", found), 3)


def _by_code_points(function: str) -> str:
    """DuckDB measures distances in bytes, so each different character is first given one."""
    codes = "list_transform(generate_series(1, length(seen)), lambda i: chr(CAST(i AS INT)))"
    recoded = ", ".join(f"translate({side}, seen, codes)" for side in slots(2))
    distance = unless(
        "length(seen) > 127",
        "a distance can be measured over at most 127 different characters",
        let(f"{function}({recoded})", codes=f"concat_ws('', {codes})"),
    )
    seen = f"concat_ws('', list_distinct({_characters('$0 || $1')}))"
    return f"CASE WHEN $0 = $1 THEN 0 ELSE {let(distance, seen=seen)} END"


def _luhn_check() -> str:
    worth = (
        "CAST(CASE WHEN i % 2 = 0 THEN translate(d, '123456789', '246813579') ELSE d END AS INT)"
    )
    total = f"list_sum(list_transform(string_split(reverse($0), ''), lambda d, i: {worth}))"
    verdict = f"CASE WHEN $0 = '' THEN false ELSE {total} % 10 = 0 END"
    return unless(r"regexp_matches($0, '\D')", "luhn_check takes only digits", verdict)


ROWS = (
    Function("length(varchar) -> bigint", "length($0)", "The number of code points, or of bytes."),
    Function("lower(varchar) -> varchar", "lower($0)", "In lower case."),
    Function(
        "upper(varchar) -> varchar",
        "CASE WHEN contains($0, 'ß') THEN concat_ws('ß', list_transform(string_split($0, 'ß'), "
        "lambda piece: upper(piece))) ELSE upper($0) END",
        "In upper case.",
    ),
    Function(
        "concat(varchar...) -> varchar",
        concatenate,
        "Joins texts, bytes or arrays, as `||` does; null if any is.",
    ),
    Function(
        "concat_ws(varchar, varchar...) -> varchar",
        "concat_ws($*)",
        "Joins texts with a separator, skipping nulls.",
    ),
    Function("concat_ws(varchar, array(varchar)) -> varchar", strict("concat_ws($0, $1)", 2)),
    Function(
        "substring|substr(varchar, bigint) -> varchar",
        _substring,
        "The text from a position, with at most this length. A negative position counts from the "
        "end.",
    ),
    Function("substring|substr(varchar, bigint, bigint) -> varchar", _substring),
    Function(
        "strpos(varchar, varchar) -> bigint",
        "strpos($0, $1)",
        "Where the second text first occurs, or for the nth time; 0 if it does not.",
    ),
    Function("strpos(varchar, varchar, bigint) -> bigint", _occurrence()),
    Function(
        "starts_with(varchar, varchar) -> boolean",
        "starts_with($0, $1)",
        "Whether it has this prefix.",
    ),
    Function(
        "replace(varchar, varchar) -> varchar",
        "replace($0, $1, '')",
        "Replaces or removes each occurrence.",
    ),
    Function(
        "replace(varchar, varchar, varchar) -> varchar",
        f"CASE WHEN $1 = '' AND $0 <> '' THEN $2 || concat_ws($2, {_characters('$0')}) || $2 "
        "WHEN $1 = '' AND $0 = '' THEN $2 ELSE replace($0, $1, $2) END",
    ),
    Function(
        "translate(varchar, varchar, varchar) -> varchar",
        "translate($*)",
        "Replaces each character of the second text with its counterpart in the third.",
    ),
    Function(
        "reverse(varchar) -> varchar",
        strict(f"concat_ws('', list_reverse({_characters('$0')}))"),
        "In reverse order.",
    ),
    *(
        row
        for name, where in (("trim", "both ends"), ("ltrim", "the start"), ("rtrim", "the end"))
        for row in (
            Function(
                f"{name}(varchar) -> varchar",
                f"CASE WHEN {_HAS_SPACE_AT_AN_END} THEN {name}($0, {_SPACES}) ELSE $0 END",
                f"Removes white space, or these characters, from {where}.",
            ),
            Function(f"{name}(varchar, varchar) -> varchar", f"{name}($0, $1)"),
        )
    ),
    Function(
        "lpad(varchar, bigint, varchar) -> varchar", _pad, "Pads the start, or cuts, to a length."
    ),
    Function(
        "rpad(varchar, bigint, varchar) -> varchar", _pad, "Pads the end, or cuts, to a length."
    ),
    Function(
        "split(varchar, varchar) -> array(varchar)",
        _split(),
        "Cuts at each delimiter, into at most so many parts.",
    ),
    Function("split(varchar, varchar, bigint) -> array(varchar)", _split("$2")),
    Function(
        "split_part(varchar, varchar, bigint) -> varchar",
        unless(
            "$2 <= 0",
            "the index of split_part must be positive",
            f"(CASE WHEN $1 = '' THEN {_characters('$0')} WHEN $1 <> '' THEN string_split($0, $1) "
            f"END)[$2]",
        ),
        "The nth part, or null if there are fewer.",
    ),
    Function(
        "split_to_map(varchar, varchar, varchar) -> map(varchar, varchar)",
        lambda site: site.build.call("map_from_entries", _entries(site)),
        "Cuts into entries at the first delimiter, and each into key and value at the second.",
    ),
    Function(
        "split_to_multimap(varchar, varchar, varchar) -> map(varchar, array(varchar))",
        lambda site: site.build.call("multimap_from_entries", _entries(site)),
        "As `split_to_map`, where keys may repeat.",
    ),
    Function(
        "chr(bigint) -> varchar", "chr(CAST($0 AS INT))", "The character with this code point."
    ),
    Function(
        "codepoint(varchar) -> integer",
        unless("length($0) <> 1", "codepoint takes one character", "unicode($0)"),
        "The code point of a character.",
    ),
    Function("normalize(varchar) -> varchar", "nfc_normalize($0)", "In Unicode's form NFC."),
    Function(
        "levenshtein_distance(varchar, varchar) -> bigint",
        _by_code_points("levenshtein"),
        "The fewest edits of one character that turn one into the other.",
    ),
    Function(
        "hamming_distance(varchar, varchar) -> bigint",
        _by_code_points("hamming"),
        "At how many positions two texts of one length differ.",
    ),
    Function(
        "luhn_check(varchar) -> boolean",
        _luhn_check(),
        "Whether the digits pass Luhn's test, as a card number's do.",
    ),
    Function("uuid() -> uuid", "CAST(uuid() AS VARCHAR)", "A random UUID."),
)
