"""Builds typed calls: picks a function's form and converts the arguments."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import islice

from opsql.errors import NotSupportedError, ProgrammingError, unknown_name
from opsql.translators.sql import types as t
from opsql.translators.sql.casts import cast
from opsql.translators.sql.functions import AGGREGATES, REFUSED, SCALARS, WINDOW_FUNCTIONS
from opsql.translators.sql.plan import Aggregation, Call, Column, Constant, Expression, Lambda
from opsql.translators.sql.signatures import Argument, Function, NullArgumentError, OpenLambda, Site
from opsql.translators.sql.templates import Checked, physical, slots, typed
from opsql.translators.sql.walk import is_repeatable, parts

_MOST_PARTS_TO_COPY = 30


class Builder:
    """Holds what a query's expressions share: its time zone and its reading of the clock."""

    def __init__(
        self, zone: str = "UTC", now: Callable[[], int] = time.time_ns, user: str = ""
    ) -> None:
        self.zone: str = zone
        self.user: str = user
        self._read_clock = now

    @cached_property
    def now(self) -> int:
        return self._read_clock()

    def cast(self, value: Expression, to: t.Type) -> Expression:
        if value.type == to:
            return value
        if isinstance(value, Lambda):
            return Lambda(value.parameters, self.cast(value.body, to))
        return cast(value, to, self.zone)

    def call(self, name: str, *arguments: Argument) -> Expression:
        return self.resolve(SCALARS, name, arguments)

    def aggregate(self, name: str, *arguments: Expression) -> Aggregation:
        call = self.resolve(AGGREGATES, name, arguments)
        assert isinstance(call, Call)
        return Aggregation(call)

    def once(self, value: Expression, use: Callable[[Expression], Expression]) -> Expression:
        """An expression that mentions a value many times. Only a small one is really copied."""
        if not any(islice(parts(value), _MOST_PARTS_TO_COPY, None)) and is_repeatable(value):
            return use(value)
        parameter = Column("", value.type)
        body = Lambda((parameter,), use(parameter))
        return Call("let", (body, value), body.type, "invoke($0, $1)")

    def resolve(
        self, functions: Mapping[str, list[Function]], name: str, arguments: Sequence[Argument]
    ) -> Expression:
        if name not in functions:
            if name in REFUSED:
                raise NotSupportedError(f"the function {name} is not supported")
            everything = {**SCALARS, **AGGREGATES, **WINDOW_FUNCTIONS}
            known = (other for other, forms in everything.items() if not _is_operator(forms))
            raise ProgrammingError(unknown_name("function", name, known))
        for function in functions[name]:
            if match := function.match(arguments):
                given, types, result = match
                converted = tuple(map(self.cast, given, types, strict=True))
                return _translate(function, Site(function.names[0], converted, result, self, given))
        found = ["function" if isinstance(a, OpenLambda) else str(a.type) for a in arguments]
        if _is_operator(functions[name]):
            listed = " and ".join(dict.fromkeys(found) if found[2:] else found)
            raise ProgrammingError(f"cannot apply {name.upper()} to {listed}")
        forms = (form.signature.partition(" -> ")[0] for form in functions[name])
        accepted = " or ".join(form[form.index("(") :] for form in forms)
        raise ProgrammingError(f"{name} takes {accepted}, not ({', '.join(found)})")


def _is_operator(forms: list[Function]) -> bool:
    return not any(form.doc for form in forms)


def _translate(function: Function, site: Site) -> Expression:
    result: str | Expression
    if isinstance(function.sql, Checked):
        result = function.sql
    elif isinstance(function.sql, str):
        result = function.sql.replace("$*", ", ".join(slots(len(site.arguments))))
        result = result.replace("$T", physical(site.type))
    else:
        try:
            result = function.sql(site)
        except NullArgumentError:
            return Constant(None, site.type)
    if not isinstance(result, str):
        return result
    # DuckDB's functions often give another size of number than Trino's.
    return site.returning(site.type, typed(result, site.type) if site.type.is_number else result)
