"""Logic, and choosing among values."""

from opsql.errors import NotSupportedError
from opsql.translators.sql import types as t
from opsql.translators.sql.casts import conversion
from opsql.translators.sql.coercion import unify
from opsql.translators.sql.functions.comparisons import equal
from opsql.translators.sql.plan import Call, Constant, Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import Checked, fill, slots, strict, through
from opsql.translators.sql.walk import is_repeatable


def _connect(site: Site) -> str | Expression:
    if len(site.arguments) == 1:
        return site.arguments[0]
    return f" {site.name.upper()} ".join(slots(len(site.arguments)))


def _case(site: Site) -> Expression:
    """Its arguments are each condition and its result, and then the default."""
    last = len(site.arguments) - 1
    results = [*range(1, last, 2), last]
    of = unify((site.arguments[index].type for index in results), "the results of CASE")
    arguments = list(site.arguments)
    for index in results:
        arguments[index] = site.build.cast(arguments[index], of)
    branches = " ".join(f"WHEN ${index} THEN ${index + 1}" for index in range(0, last, 2))
    return Call("case", tuple(arguments), of, f"CASE {branches} ELSE ${last} END")


def _nullif(site: Site) -> Expression:
    common = site.types[0]
    first = site.given[0]
    widened = through(conversion(first.type, common, site.build.zone), "$0")
    sql = f"CASE WHEN {fill(equal(common), widened, '$1')} THEN NULL ELSE $0 END"
    return Call("nullif", (first, site.arguments[1]), first.type, sql)


def _try(site: Site) -> Expression:
    [value] = site.arguments
    if not is_repeatable(value):
        raise NotSupportedError("TRY cannot hold a subquery or a random value")
    # DuckDB's TRY goes row by row once one has failed, which is many times slower.
    if isinstance(value, Call) and isinstance(value.sql, Checked):
        value = Call(f"try_{value.name}", value.arguments, value.type, value.sql.lenient)
    return Call("try", (value,), value.type, "TRY($0)")


def _extreme(site: Site) -> str:
    count = len(site.arguments)
    values = slots(count)
    if site.type.is_floating and site.name == "greatest":
        numbers = ", ".join(f"nullif({value}, 'NaN')" for value in values)
        return strict(f"coalesce(greatest({numbers}), $0)", count)
    return strict(f"{site.name}({', '.join(values)})", count)


ROWS = (
    Function("and(boolean...) -> boolean", _connect),
    Function("or(boolean...) -> boolean", _connect),
    Function("not(boolean) -> boolean", "NOT $0"),
    Function("case(any...) -> any", _case),
    Function(
        "if(boolean, T, T) -> T",
        "CASE WHEN $0 THEN $1 ELSE $2 END",
        "The second argument if the first is true, else the third or null.",
    ),
    Function("if(boolean, T) -> T", "CASE WHEN $0 THEN $1 END"),
    Function("coalesce(T...) -> T", "coalesce($*)", "The first argument that is not null."),
    Function("nullif(T, T) -> T", _nullif, "The first argument, or null if it equals the second."),
    Function("try(T) -> T", _try, "The value, or null where computing it fails."),
    Function("greatest(T...) -> T", _extreme, "The greatest argument; null if any is."),
    Function("least(T...) -> T", _extreme, "The least argument; null if any is."),
    Function(
        "typeof(any) -> varchar",
        lambda site: Constant(str(site.types[0]), t.VARCHAR),
        "The name of the value's type.",
    ),
)
