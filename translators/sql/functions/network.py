"""URLs, read as Java reads a URI, and IP addresses."""

from opsql.translators.sql import types as t
from opsql.translators.sql.casts import conversion
from opsql.translators.sql.functions.binary import FROM_UTF8
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import each, let, quote, through, unless

_ESCAPE = "%[0-9a-fA-F]{2}"
_UNSAFE = r'\x00-\x20\x7f-\x9f\pZ"<>\\^`{|}%#'
_ANY = f"(?:[^{_UNSAFE}]|{_ESCAPE})"
_SEGMENT = rf"(?:[^{_UNSAFE}/?\[\]]|{_ESCAPE})"
_AUTHORITY = rf"(?:{_SEGMENT}*@)?\[[0-9a-fA-F:.]+\](?::\d*)?|{_SEGMENT}*"
_SCHEME = "[a-zA-Z][a-zA-Z0-9+.-]*"
_ROOTED = f"(?://(?:{_AUTHORITY}))?(?:/{_SEGMENT}*)*"
_RELATIVE = rf"(?:[^{_UNSAFE}/?\[\]:]|{_ESCAPE})+(?:/{_SEGMENT}*)*"
_URL = quote(
    f"(?:{_SCHEME}:(?:[^{_UNSAFE}/]|{_ESCAPE}){_ANY}*"
    rf"|(?:(?:{_SCHEME}:)?{_ROOTED}|{_RELATIVE})(?:\?{_ANY}*)?)(?:#{_ANY}*)?"
)
_LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_TOP_LABEL = "[a-zA-Z](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_HOST = rf"\[[^\]]+\]|\d+\.\d+\.\d+\.\d+|(?:{_LABEL}\.)+{_TOP_LABEL}\.?|{_LABEL}\.?"
_SERVER = rf"^(?:{_SCHEME}:)?//(?:[^/?#@]*@)?({_HOST})(?::(\d*))?(?:[/?#]|$)"
# What follows `mailto:` and its like is opaque: it has neither path nor query.
_PATH = f"^(?:{_SCHEME}:[^/].*|(?:{_SCHEME}:)?(?://[^/?#]*)?([^?#]*)(?:\\?([^#]*))?)"


def _part(pattern: str, group: int = 1) -> str:
    found = f"regexp_extract($0, {quote(pattern)}, {group})"
    return f"CASE WHEN regexp_full_match($0, {_URL}) THEN {found} END"


def _unescaped(text: str) -> str:
    """Bytes that are not UTF-8 become U+FFFD, where DuckDB's own function fails."""
    escaped = "CASE WHEN $0[1] = '%' THEN replace($0, '%', '') ELSE hex(encode($0)) END"
    pieces = each(escaped, f"regexp_extract_all($0, '(?:{_ESCAPE})+|[^%]+')")
    slowly = through(FROM_UTF8, f"unhex(concat_ws('', {pieces}))")
    return through(
        f"CASE WHEN regexp_matches($0, '%[89a-fA-F]') THEN {slowly} ELSE url_decode($0) END", text
    )


def _form_decoded(text: str) -> str:
    return _unescaped(f"replace({text}, '+', ' ')")


def _parameter() -> str:
    named = (
        f"list_filter(string_split({_part(_PATH, 2)}, '&'), lambda p: split_part(p, '=', 1) = $1)"
    )
    return _form_decoded(f"substr({named}[1], length($1) + 2)")


def _contains(_: Site) -> str:
    first = through(conversion(t.VARCHAR, t.IPADDRESS, ""), "split_part($0, '/', 1)")
    size = "TRY_CAST(split_part($0, '/', 2) AS UTINYINT)::INT + 96 * (NOT contains($0, ':'))::INT"
    last = "lower(hex(CAST(CAST(rpad(left(bits, size), 128, '1') AS BIT) AS BLOB)))"
    unfit = "$0 IS NOT NULL AND (size IS NULL OR size > 128 OR contains(bits[size + 1:], '1'))"
    last = let(
        unless(unfit, "this is not a CIDR block: ", last, "$0"),
        bits=f"CAST(CAST(unhex({first}) AS BIT) AS VARCHAR)",
        size=size,
    )
    # The ends are written without the address, so that DuckDB works out constant ones only once.
    return f"$1 <= {last} AND $1 >= {first}"


ROWS = (
    Function(
        "url_extract_protocol(varchar) -> varchar",
        _part(f"^({_SCHEME}):"),
        "The scheme. Like the next five, null for text that is no URL.",
    ),
    Function("url_extract_host(varchar) -> varchar", _part(_SERVER), "The host."),
    Function(
        "url_extract_port(varchar) -> bigint",
        f"TRY_CAST({_part(_SERVER, 2)} AS INT)",
        "The port, or null.",
    ),
    Function(
        "url_extract_path(varchar) -> varchar", _unescaped(_part(_PATH)), "The path, decoded."
    ),
    Function(
        "url_extract_query(varchar) -> varchar",
        _unescaped(_part(_PATH, 2)),
        "The query string, decoded.",
    ),
    Function(
        "url_extract_fragment(varchar) -> varchar",
        _unescaped(_part("#(.*)")),
        "The fragment, decoded.",
    ),
    Function(
        "url_extract_parameter(varchar, varchar) -> varchar",
        _parameter(),
        "The first value of a query parameter, decoded.",
    ),
    Function(
        "url_encode(varchar) -> varchar",
        "replace(replace(replace(url_encode($0), '%20', '+'), '%2A', '*'), '~', '%7E')",
        "Escapes text for a query string.",
    ),
    Function(
        "url_decode(varchar) -> varchar",
        unless(
            f"contains(regexp_replace($0, '{_ESCAPE}', '', 'g'), '%')",
            "this holds a broken % escape: ",
            _form_decoded("$0"),
            "$0",
        ),
        "The reverse of `url_encode`.",
    ),
    Function(
        "contains(varchar, ipaddress) -> boolean",
        _contains,
        "Whether a CIDR block such as `10.0.0.0/8` holds the address.",
    ),
)
