"""`convert` reads numbers, sizes, durations and times from text, and writes times as text."""

from opsql.errors import unknown_name
from opsql.translators.search.arguments import Arguments, name_of
from opsql.translators.search.context import SearchContext
from opsql.translators.search.conversions import convert
from opsql.translators.search.expressions import field_value
from opsql.translators.search.functions.dates import strftime, strptime
from opsql.translators.search.functions.table import fill
from opsql.translators.search.nodes import Call, MistakeError, Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import DOUBLE, NUMBERS, STRING, TIMES, TIMESTAMP, Value
from opsql.translators.search.wildcards import fitting

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def _part(pattern: str, number: int) -> str:
    return rf"TRY_CAST(regexp_extract({{0}}, '^\s*{pattern}', {number}) AS DOUBLE)"


def _sixties(pattern: str, *seconds: int) -> str:
    """A plain number of seconds, or else the sum of the pattern's groups in these units."""
    terms = [f"coalesce({_part(pattern, n)}, 0) * {unit}" for n, unit in enumerate(seconds[:-1], 1)]
    total = " + ".join([*terms, _part(pattern, len(seconds))])
    return f"coalesce({_WHOLE}, {total})"


_WHOLE = _part(rf"({_NUMBER})\s*$", 1)
_LEADING = _part(f"({_NUMBER})", 1)
_WITHOUT_COMMAS = _WHOLE.format("replace({0}, ',', '')")
_KILOBYTES = (
    _part(rf"({_NUMBER})[kKmMgG]?\s*$", 1)
    + " * CASE lower(regexp_extract({0}, '[mMgG]'))"
    + " WHEN 'm' THEN 1024 WHEN 'g' THEN 1048576 ELSE 1 END"
)
_OF_TEXT = {
    "auto": f"coalesce({_WITHOUT_COMMAS}, {_KILOBYTES}, {_LEADING})",
    "num": f"coalesce({_WITHOUT_COMMAS}, {_LEADING})",
    "rmcomma": _WITHOUT_COMMAS,
    "rmunit": _LEADING,
    "memk": _KILOBYTES,
    "dur2sec": _sixties(
        r"(?:(\d+)\+)?(\d+):([0-5]?\d):([0-5]?\d(?:\.\d+)?)\s*$", 86400, 3600, 60, 1
    ),
    "mstime": _sixties(r"(\d+):([0-5]?\d(?:\.\d+)?)\s*$", 60, 1),
}
_CONVERSIONS = (*_OF_TEXT, "ctime", "mktime", "none")


@command("convert")
def convert_fields(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.reusable()
    layout = arguments.text("timeformat", "%m/%d/%Y %H:%M:%S")
    fields: dict[str, Value] = {}
    exempt: set[str] = set()
    if not arguments:
        raise MistakeError("convert needs a conversion such as num(f)")
    while arguments:
        call, alias = arguments.take(Call, "a conversion such as num(f)"), arguments.alias()
        if call.name not in _CONVERSIONS:
            raise MistakeError(unknown_name("conversion", call.name, _CONVERSIONS), call.at)
        patterns = map(name_of, call.arguments)
        names = [Name(p.at, name, name) for p in patterns for name in fitting(relation, p)]
        if not names or (alias and len(names) > 1):
            raise MistakeError(f"{call.name} needs one field here", call.at)
        for name in names:
            value, target = field_value(relation, name), (alias or name).text
            if target not in exempt and (len(names) == 1 or value.type in (STRING, *NUMBERS)):
                fields[target] = _converted(call.name, value, layout, relation.context)
            if call.name == "none":
                exempt.add(target)
    return relation.assign(fields)


def _converted(conversion: str, value: Value, layout: str, context: SearchContext) -> Value:
    if conversion == "none":
        return value
    if conversion == "ctime":
        return strftime(value, layout, context)
    if value.type in NUMBERS:
        return convert(value, DOUBLE, context)
    if conversion == "mktime" and value.type in TIMES:
        return fill("to_unixtime({0})", DOUBLE, convert(value, TIMESTAMP, context))
    text = convert(value, STRING, context)
    if conversion == "mktime":
        return strptime(text, layout)
    return fill(_OF_TEXT[conversion], DOUBLE, text)
