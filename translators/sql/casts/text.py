"""Values to text and back. DuckDB's own casts write other forms, and read far more."""

from opsql.translators.sql import moments
from opsql.translators.sql import types as t
from opsql.translators.sql.casts.scalars import IPV4_PREFIX
from opsql.translators.sql.templates import let, physical, quote, steps, through

_DIGITS = r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_CLOCK = r"([01]?\d|2[0-3]):([0-5]?\d)(?::([0-5]?\d)(?:\.(\d+))?)?"
_REGION = "Africa|America|Antarctica|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US"
_ZONE = rf"[+-]\d\d(?::?\d\d)?|Z|UTC|GMT|[CEMW]ET|(?:{_REGION})/[\w/+-]+"
_TIMESTAMP = rf"^\s*(\d{{4}}-\d\d?-\d\d?)(?: {_CLOCK})?\s*({_ZONE})?\s*$"
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"({_OCTET}\.){{3}}{_OCTET}"


def _when_like(pattern: str, sql: str) -> str:
    return f"CASE WHEN regexp_full_match($0, {quote(pattern)}) THEN {sql} END"


def reader(to: t.Type, zone: str) -> str | None:
    """A template that gives null for text which is no such value."""
    attempt = f"TRY_CAST($0 AS {physical(to)})"
    if to.is_integer:
        return _when_like(r"[+-]?\d+", attempt)
    if to.is_floating:
        number = rf"\s*[+-]?(NaN|Infinity|{_DIGITS}[dDfF]?)\s*"
        return _when_like(number, f"TRY_CAST(rtrim($0, 'dDfF ') AS {physical(to)})")
    if to.is_timestamp:
        return timestamp_reader(_TIMESTAMP, to, zone)
    match to.name:
        case "decimal":
            return _when_like(f"[+-]?{_DIGITS}", attempt)
        case "boolean":
            return _when_like("(?i)true|false|[tf10]", attempt)
        case "date":
            return _when_like(r"\s*\d{4}-\d\d?-\d\d?\s*", attempt)
        case "time":
            first_day = timestamp_reader(_TIMESTAMP, t.timestamp(to.precision), zone)
            micros = f"epoch_us({through(first_day, quote('1970-01-01 ') + ' || $0')})"
            return _when_like(_CLOCK, f"{micros} % {moments.MICROS_PER_DAY}")
        case "varbinary":
            return "encode($0)"
        case "uuid":
            return _when_like(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", "lower($0)")
        case "ipaddress":
            return _address_reader()
    return None


def timestamp_reader(pattern: str, to: t.Type, zone: str) -> str:
    """The pattern's groups are the date, hour, minute, second, fraction and zone."""
    clock = " || ':' || ".join(f"lpad(part.{name}, 2, '0')" for name in "hms")
    digits = "rpad(replace(part.z[2:], ':', ''), 4, '0')"
    ahead = f"TRY_CAST(part.z[1] || '1' AS INT) * ({digits}[:2]::INT * 60 + {digits}[3:]::INT)"
    instant = (
        f"CASE WHEN part.z = '' THEN {moments.instant_at('wall', zone)} "
        "WHEN part.z IN ('Z', 'UTC') THEN wall "
        f"WHEN part.z[1] IN ('+', '-') THEN wall - to_minutes({ahead}) "
        "ELSE make_timestamp(epoch_us(timezone(part.z, wall))) END"
    )
    ticks = f"(CAST(rpad(part.f, {to.precision + 1}, '0') AS BIGINT) + 5) // 10"
    if to.precision > 6:
        result = (
            f"TRY(make_timestamp_ns(epoch_us(whole) * 1000 + {ticks} * {10 ** (9 - to.precision)}))"
        )
    else:
        result = f"whole + to_microseconds({ticks} * {10 ** (6 - to.precision)})"
    return steps(
        result,
        part=f"regexp_extract($0, {quote(pattern)}, ['d', 'h', 'm', 's', 'f', 'z'])",
        wall=f"TRY_CAST(part.d || ' ' || {clock} AS TIMESTAMP)",
        whole=instant if to.zone else "wall",
    )


def _address_reader() -> str:
    number = "((o[1] * 256 + o[2]) * 256 + o[3]) * 256 + o[4]"
    digits = let(f"lpad(lower(hex({number})), 8, '0')", o="CAST(string_split($0, '.') AS BIGINT[])")
    four = _when_like(_IPV4, digits)
    tail = through(four, "regexp_extract($0, '[^:]*$$')")
    group = "[0-9a-f]{1,4}"
    run = f"({group}(:{group})*)?"
    padded = "list_transform(regexp_extract_all(half, '[^:]+'), lambda g: lpad(g, 4, '0'))"
    six = steps(
        f"CASE WHEN regexp_full_match(plain, '{run}(::{run})?') AND "
        "CASE WHEN len(halves) = 1 THEN gap = 0 ELSE gap > 0 END "
        "THEN concat(halves[1], repeat('0', gap), halves[2]) END",
        plain="CASE WHEN contains($0, '.') THEN regexp_replace(lower($0), '[^:]*$$', '') || "
        f"regexp_replace({tail}, '....', '\\0:') ELSE lower($0) END",
        halves=f"list_transform(string_split(plain, '::'), lambda half: concat_ws('', {padded}))",
        gap="32 - length(concat_ws('', halves))",
    )
    return f"CASE WHEN contains($0, ':') THEN {six} ELSE '{IPV4_PREFIX}' || {four} END"


def writer(source: t.Type) -> str | None:
    if source.is_floating:
        return _floating("$0 = 0", "CASE WHEN signbit($0) THEN '-0E0' ELSE '0E0' END")
    if source.is_timestamp:
        zone = f" || {quote(' ' + source.zone)}" if source.zone else ""
        return moments.clock_text("$0", source) + zone
    if source.is_integer or source in (t.BOOLEAN, t.DATE, t.UUID, t.VARCHAR):
        return "CAST($0 AS VARCHAR)"
    sign = "CASE WHEN $0 < 0 THEN '-' ELSE '' END"
    match source.name:
        case "decimal":
            return r"regexp_replace(CAST($0 AS VARCHAR), '^(-?)\.', '\10.')"
        case "time":
            return moments.clock_text("make_timestamp($0)", t.timestamp(source.precision)) + "[12:]"
        case "ipaddress":
            return _address_writer()
        case t.DAY_INTERVAL.name:
            clock = "strftime(make_timestamp(abs($0) % 86400000 * 1000), ' %H:%M:%S.%g')"
            return f"{sign} || abs($0) // 86400000 || {clock}"
        case t.MONTH_INTERVAL.name:
            return f"{sign} || abs($0) // 12 || '-' || abs($0) % 12"
    return None


def plain_writer(source: t.Type) -> str | None:
    """As `writer`, but 1.5 is not 1.5E0: the form that JSON and `format` have."""
    if source.is_floating:
        return _floating("$0 = 0 OR abs($0) >= 1e-3 AND abs($0) < 1e7", "CAST($0 AS VARCHAR)")
    return writer(source)


def _floating(is_plain: str, plain: str) -> str:
    exponent = (
        "coalesce(TRY_CAST(halves[2] AS INT), 0) + length(split_part(halves[1], '.', 1)) - 1"
        " - length(digits) + length(ltrim(digits, '0'))"
    )
    scientific = steps(
        f"kept[1] || '.' || coalesce(nullif(kept[2:], ''), '0') || 'E' || ({exponent})",
        halves="string_split(CAST(abs($0) AS VARCHAR), 'e')",
        digits="replace(halves[1], '.', '')",
        kept="trim(digits, '0')",
    )
    return (
        f"CASE WHEN {is_plain} THEN {plain} WHEN isnan($0) THEN 'NaN' "
        "ELSE CASE WHEN $0 < 0 THEN '-' ELSE '' END || "
        f"CASE WHEN isinf($0) THEN 'Infinity' ELSE {scientific} END END"
    )


def _address_writer() -> str:
    four = " || '.' || ".join(f"CAST('0x' || $0[{n}:{n + 1}] AS INT)" for n in range(25, 32, 2))
    six = steps(
        "regexp_replace(CASE WHEN zeros IS NULL THEN spelt ELSE spelt[:strpos(spelt, zeros)] || "
        "spelt[strpos(spelt, zeros) + length(zeros) - 1:] END, '^:([^:])|([^:]):$$', '\\1\\2', "
        "'g')",
        spelt="':' || regexp_replace($0, '000(.)|00(..)|0(...)|(....)', '\\1\\2\\3\\4:', 'g')",
        zeros="list_aggregate(regexp_extract_all(spelt, ':(?:0:){2,}'), 'max')",
    )
    return f"CASE WHEN starts_with($0, '{IPV4_PREFIX}') THEN {four} ELSE {six} END"
