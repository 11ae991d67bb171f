"""Values to JSON and back. JSON is held as its text, without spaces."""

from opsql.translators.sql import types as t
from opsql.translators.sql.casts import scalars, text
from opsql.translators.sql.templates import (
    each,
    or_fail,
    pack,
    quote,
    strict,
    through,
    typed,
    unless,
)

_STRING = "CAST(to_json(CAST($0 AS VARCHAR)) AS VARCHAR)"


def writer(source: t.Type, zone: str) -> str | None:
    if source == t.JSON:
        return "$0"
    if source == t.UNKNOWN:
        return typed("NULL", t.JSON)
    if source.members:
        members = [writer(member, zone) for member in source.members]
        if None in members:
            return None
        return _nested_writer(source, [f"coalesce({member}, 'null')" for member in members])
    plain = text.plain_writer(source)
    if plain is None or not (source.is_number or source.is_moment or source in _SIMPLE):
        return None
    if source.is_floating:
        return through("""CASE WHEN $0[-1] > '9' THEN '"' || $0 || '"' ELSE $0 END""", plain)
    return plain if source.is_number or source == t.BOOLEAN else strict(through(_STRING, plain))


_SIMPLE = (t.BOOLEAN, t.VARCHAR)


def _nested_writer(source: t.Type, members: list[str]) -> str | None:
    if source.name == "array":
        return strict(f"'[' || concat_ws(',', {each(members[0], '$0')}) || ']'")
    if source.name == "map":
        if (key := text.plain_writer(source.members[0]) or _null_key(source)) is None:
            return None
        entry = f"[{through(key, '$0.key')}, {through(members[1], '$0.value')}]"
        pair = through(_STRING, "$0[1]") + " || ':' || $0[2]"
        pairs = each(pair, f"list_sort({each(entry, 'map_entries($0)')})")
    else:
        labels = source.labels or [""] * len(members)
        listed = (
            f"{through(_STRING, quote(label))} || ':' || "
            + through(member, f"struct_extract_at($0, {number})")
            for number, (label, member) in enumerate(zip(labels, members, strict=True), 1)
        )
        pairs = f"[{', '.join(listed)}]"
    return strict(f"'{{' || concat_ws(',', {pairs}) || '}}'")


def _null_key(source: t.Type) -> str | None:
    return "''" if source.members[0] == t.UNKNOWN else None


def reader(to: t.Type, zone: str) -> str | None:
    if to == t.JSON:
        return "CAST($0 AS VARCHAR)"
    if to.members:
        members = [reader(member, zone) for member in to.members]
        sql = None if None in members else _nested_reader(to, list(filter(None, members)), zone)
        openers = {"array": "'['", "map": "'{'", "row": "'[', '{'"}[to.name]
        unfit = f"left($0, 1) NOT IN ({openers})"
    else:
        sql, unfit = _scalar_reader(to, zone), "left($0, 1) IN ('[', '{')"
    checked = sql and unless(unfit, f"cannot cast this JSON to {to}: ", sql, "$0")
    return checked and f"CASE WHEN $0 <> 'null' THEN {checked} END"


def _scalar_reader(to: t.Type, zone: str) -> str | None:
    content = "json_extract_string($0, '$$')"
    fraction = "regexp_matches($0, '^-?\\d+[.eE]')"
    if to == t.VARCHAR:
        number = through(text.writer(t.DOUBLE) or "", "CAST($0 AS DOUBLE)")
        return f"CASE WHEN {fraction} THEN {number} ELSE {content} END"
    if not (to.is_number or to == t.BOOLEAN):
        return None
    from_text = through(or_fail(text.reader(to, zone) or "", f"cannot cast this to {to}"), content)
    from_double = through(scalars.between(t.DOUBLE, to, zone) or "", "CAST($0 AS DOUBLE)")
    bare = "CAST($0 AS VARCHAR)"
    return (
        f"""CASE WHEN left($0, 1) = '"' THEN {from_text} """
        f"WHEN $0 IN ('true', 'false') THEN {typed(f'CAST({bare} AS BOOLEAN)', to)} "
        f"WHEN {'true' if to == t.BOOLEAN else fraction if to.is_integer else 'false'} "
        f"THEN {from_double} ELSE {typed(bare, to)} END"
    )


def _nested_reader(to: t.Type, members: list[str], zone: str) -> str | None:
    if to.name == "array":
        return each(members[0], "CAST(json_extract($0, '$$[*]') AS VARCHAR[])")
    values = "CAST(json_extract($0, '$$.*') AS VARCHAR[])"
    if to.name == "map":
        key = "$0" if to.members[0] == t.VARCHAR else text.reader(to.members[0], zone)
        return key and f"map({each(key, 'json_keys($0)')}, {each(members[1], values)})"
    names = each("lower($0)", "json_keys($0)")
    fields = [
        through(
            member,
            f"CASE WHEN left($0, 1) = '[' THEN CAST(json_extract($0, '/{index}') AS VARCHAR) "
            f"ELSE {values}[list_position({names}, {quote(label.lower())})] END",
        )
        for index, (member, label) in enumerate(
            zip(members, to.labels or [""] * len(members), strict=True)
        )
    ]
    miscounted = f"left($0, 1) = '[' AND json_array_length($0) <> {len(members)}"
    return unless(miscounted, f"cannot cast this JSON to {to}: ", pack(to, fields), "$0")
