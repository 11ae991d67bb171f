"""Functions of JSON, and of text that may be JSON. Text that is not gives null."""

import re

from opsql.errors import ProgrammingError
from opsql.translators.sql.signatures import Function, Site, Translation
from opsql.translators.sql.templates import each, let, or_fail, quote

_STEP = re.compile(r'\.([\w:]+)|\[(\w+)\]|\["((?:[^"\\]|\\["\\])*)"\]')
_TOKENS = quote(r'"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*|[^"\d-]+')
# DuckDB allows a comma before a closing bracket, and NaN and Infinity.
_LENIENCE = quote(r'^(?:"(?:[^"\\]|\\.)*"|[^"])*(?:,\s*[\]}]|(?i:nan|inf))')
_IS_STRICTLY_JSON = f"json_valid($0) AND NOT regexp_matches($0, {_LENIENCE})"
_RESPELT_NUMBER = quote(r"[:,\[]\s*-?\d+(\.\d*0\b|(\.\d+)?[eE]|\.0000|[\d.]{15})|^\s*-?\d")


def _pointer(site: Site) -> str:
    """Trino's path as a JSON Pointer, in which too a step is a key or an index alike."""
    path, pointer, position = site.text(1, "path"), "", 1
    while step := _STEP.match(path, position):
        key = step[1] or step[2] or re.sub(r"\\(.)", r"\1", step[3])
        pointer += "/" + key.replace("~", "~0").replace("/", "~1")
        position = step.end()
    if path[:1] != "$" or position < len(path):
        raise ProgrammingError(f"""'{path}' is not a JSON path like $.a["b c"][0]""")
    return quote(pointer or "$")


def _found(pointer: str, document: str = "$0") -> str:
    return f"CASE WHEN json_valid($0) THEN CAST(json_extract({document}, {pointer}) AS VARCHAR) END"


def _scalar(site: Site) -> str:
    pointer = _pointer(site)
    # DuckDB respells 1.50 as 1.5. Where it might have, numbers are quoted and then read again.
    quoted = """CASE WHEN regexp_matches($0, '^-?\\d') THEN '"' || $0 || '"' ELSE $0 END"""
    document = f"concat_ws('', {each(quoted, f'regexp_extract_all($0, {_TOKENS})')})"
    return let(
        """CASE WHEN found[1] = '"' THEN json_extract_string(found, '$$') """
        "WHEN found[1] IN ('[', '{', 'n') THEN NULL "
        f"WHEN regexp_matches(found, '\\d[.e]') AND regexp_matches($0, {_RESPELT_NUMBER}) "
        f"THEN json_extract_string({document}, {pointer}) ELSE found END",
        found=_found(pointer),
    )


def _size(site: Site) -> str:
    size = "CASE WHEN found[1] = '{' THEN len(json_keys(found)) ELSE json_array_length(found) END"
    return let(size, found=_found(_pointer(site)))


def _of_array(sql: str) -> str:
    return f"CASE WHEN json_valid($0) THEN CASE WHEN json_type($0) = 'ARRAY' THEN {sql} END END"


def _contains(kinds: str, element: str) -> str:
    test = f"CASE WHEN json_type(e) IN ({kinds}) THEN {element} = $1 END"
    found = f"len(list_filter(json_extract($0, '$$[*]'), lambda e: {test})) > 0"
    return f"CASE WHEN $1 IS NOT NULL THEN {_of_array(found)} END"


def _for_both(signature: str, sql: Translation, doc: str = "") -> tuple[Function, Function]:
    """A function takes JSON as a value or as text."""
    return Function(signature.replace("(json", "(varchar"), sql, doc), Function(signature, sql)


ROWS = (
    Function(
        "json_parse(varchar) -> json",
        or_fail(f"CASE WHEN {_IS_STRICTLY_JSON} THEN json_normalize($0) END", "this is not JSON"),
        "Reads JSON text, and sorts each object's keys.",
    ),
    Function("json_format(json) -> varchar", "$0", "The JSON's text."),
    *_for_both(
        "json_extract(json, varchar) -> json",
        lambda site: _found(_pointer(site)),
        'The JSON at a constant path such as `$.a["b c"][0]`.',
    ),
    *_for_both(
        "json_extract_scalar(json, varchar) -> varchar",
        _scalar,
        "The string, number or boolean at a path, as text.",
    ),
    *_for_both(
        "json_size(json, varchar) -> bigint",
        _size,
        "The number of members or elements at a path; 0 for a scalar.",
    ),
    *_for_both(
        "json_array_length(json) -> bigint",
        _of_array("json_array_length($0)"),
        "The length of an array.",
    ),
    *_for_both(
        "json_array_contains(json, boolean) -> boolean",
        _contains("'BOOLEAN'", "CAST(e AS BOOLEAN)"),
        "Whether an array holds the value.",
    ),
    *_for_both(
        "json_array_contains(json, bigint) -> boolean",
        _contains("'BIGINT', 'UBIGINT'", "CAST(e AS HUGEINT)"),
    ),
    *_for_both(
        "json_array_contains(json, double) -> boolean", _contains("'DOUBLE'", "CAST(e AS DOUBLE)")
    ),
    *_for_both(
        "json_array_contains(json, varchar) -> boolean",
        _contains("'VARCHAR'", "json_extract_string(e, '$$')"),
    ),
    *_for_both(
        "is_json_scalar(json) -> boolean",
        "json_type($0) NOT IN ('ARRAY', 'OBJECT')",
        "Whether it is neither an array nor an object.",
    ),
)
