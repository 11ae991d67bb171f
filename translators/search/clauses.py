"""One clause of the search head, such as `timeout` or `status>=500`."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from opsql.schema import TIME, Kind
from opsql.tokens import Phrase
from opsql.translators.search import regexes, slots
from opsql.translators.search.conversions import convert, described, read_number
from opsql.translators.search.nodes import MistakeError, Term
from opsql.translators.search.operators import compare, regex_test
from opsql.translators.search.relation import Relation
from opsql.translators.search.times import read_time_modifier
from opsql.translators.search.values import (
    BOOLEAN,
    INTEGER,
    IP,
    NULL,
    NUMBERS,
    STRING,
    TIMESTAMP,
    Binding,
    Value,
    all_of,
    any_of,
    array_of,
    condition,
    literal,
    moment_text,
    negation,
    quote,
)

_REGEX = re.compile(r"/((?:\\.|[^/\\])+)/(i?)")
_RANKING = re.compile(r"(\w[~^][\d.]*|^[~^][\d.]+)$")
_TEXTUAL = (STRING, IP, array_of(STRING))


@dataclass(frozen=True)
class Test:
    """A condition that is never null to the search, as two that SQL may find null or false."""

    holds: Value
    fails: Value

    def negated(self) -> Test:
        return Test(self.fails, self.holds)


def every(tests: list[Test]) -> Test:
    return Test(all_of(test.holds for test in tests), any_of(test.fails for test in tests))


def some(tests: list[Test]) -> Test:
    return every([test.negated() for test in tests]).negated()


def certain(holds: Value) -> Test:
    return Test(holds, negation(holds))


def uncertain(holds: Value) -> Test:
    return Test(holds, condition(f"NOT coalesce({holds.sql}, FALSE)", Binding.NOT))


def existence(field: Value) -> Test:
    if field.type.element:
        return uncertain(condition(f"cardinality({field.sql}) > 0"))
    return Test(condition(f"{field} IS NOT NULL"), condition(f"{field} IS NULL"))


def _any_element(field: Value, test: Callable[[Value], Value]) -> Test:
    if field.type.element is None:
        return uncertain(test(field))
    each = test(Value("_each", field.type.element))
    return uncertain(condition(f"any_match({field.sql}, _each -> {each.sql})", Binding.ATOM))


def _regex(term: Term) -> Value | None:
    found = _REGEX.fullmatch(term.written)
    return literal("(?i)" * bool(found[2]) + found[1].replace(r"\/", "/")) if found else None


def _block(text: str) -> str | None:
    try:
        return str(ipaddress.ip_network(text, strict=False)) if "/" in text else None
    except ValueError:
        return None


class Clauses:
    def __init__(self, relation: Relation, *, on_table: bool) -> None:
        self.relation = relation
        self.job = relation.job
        self._on_table = on_table
        """The rows are a table's, and no command has run yet."""

    def default_fields(self) -> list[Value]:
        relation = self.relation
        names = relation.search_fields if self._on_table else relation.leaves()
        return [field for name in names if (field := relation.values[name]).type in _TEXTUAL]

    def words(self, term: Term) -> Test:
        """A term that names no field."""
        if term.written == "*":
            return certain(literal(True))
        if pattern := _regex(term):
            fields = self.default_fields()
            return some([_any_element(f, lambda text: regex_test(text, pattern)) for f in fields])
        if not term.quoted and _RANKING.search(term.text):
            reason = "rows are never ranked, so there is no fuzzy search or boost"
            raise MistakeError(f"{reason}; quote the word to search for it")
        if self._on_table and not self.relation.steps:
            # SQL knows a table's default fields itself.
            return self._phrase(term, [])
        fields = self.default_fields()
        return self._phrase(term, fields) if fields else certain(literal(False))

    def _phrase(self, term: Term, fields: list[Value]) -> Test:
        text = term.text
        if term.at in self.job.parameters:
            text = regexes.escape_wildcards(str(self._parameter(term).constant))
            slots.offer_parameter(self.job, term.at, slots.take_words)
        slots.offer(self.job, term.at, term.written, slots.read_words)
        self.job.phrases.append(Phrase(text))
        arguments = ", ".join([quote(text), *(field.sql for field in fields)])
        return certain(condition(f"match_text({arguments})", Binding.ATOM))

    def field(self, field: Value, operator: str, term: Term) -> Test:
        """`operator` is `=`, `==`, or one that orders."""
        context = self.relation.context
        if field.type == NULL:
            return certain(literal(False))
        if field.type.members:
            raise MistakeError("an object cannot be compared; name one of its members")
        if operator == "=" and (test := self._match(field, term)):
            return test
        value = self._constant(field, operator, term)
        if field.type == IP and operator in ("=", "==") and ":" not in value.sql:
            # An IPv4 address has one spelling, and sources can look text up.
            field = convert(field, STRING, context)
        return _any_element(field, lambda each: compare(operator, [each, value], context))

    def _match(self, field: Value, term: Term) -> Test | None:
        """The forms of `f=v` that are more than equality."""
        if term.at in self.job.parameters:
            return self._phrase(term, [field]) if field.kind is Kind.TEXT else None
        if field.type not in _TEXTUAL:
            return None
        if pattern := _regex(term):
            return _any_element(field, lambda text: regex_test(text, pattern))
        if field.kind is Kind.TEXT and term.text:
            return self._phrase(term, [field])
        if block := _block(term.text):
            inside = f"contains({quote(block)}, TRY_CAST({{}} AS IPADDRESS))"
            tests = [_any_element(field, lambda text: condition(inside.format(text.sql)))]
            # A keyword field may hold the block itself, as a firewall rule does.
            return some(tests if field.type == IP else [*tests, self.field(field, "==", term)])
        if regexes.has_wildcard(term.text):
            like = regexes.like_pattern(term.text)
            ending = f" LIKE {quote(like)}" + r" ESCAPE '\'" * ("\\" in like)
            return _any_element(field, lambda text: condition(f"{text}{ending}"))
        return None

    def _constant(self, field: Value, operator: str, term: Term) -> Value:
        wanted, text = field.type.element or field.type, regexes.without_escapes(term.text)
        if term.at in self.job.parameters and wanted != TIMESTAMP:
            slots.offer_value(self.job, term.at, wanted)
            given = self._parameter(term)
            if given.type != STRING or wanted not in (*NUMBERS, BOOLEAN):
                return given
            # Read as if it had been typed, so that the source can be asked for it.
            text = given.constant
            self.job.reusable = False
        number = read_number(text)
        ordering = operator not in ("=", "==")
        if number is not None and (
            wanted in NUMBERS or (wanted == STRING and ordering and not term.quoted)
        ):
            if wanted == INTEGER and term.at not in self.job.parameters:
                slots.offer(self.job, term.at, term.written, slots.read_integer)
            return literal(number)
        if wanted == STRING:
            if not ordering:
                slots.offer(self.job, term.at, term.written, slots.read_words)
            return literal(text)
        if wanted == TIMESTAMP:
            times = (self.relation.values.get(name) for name in (TIME, self.relation.time_name))
            moment = self.moment(term)
            return literal(self._shifted(moment) if field in times else moment)
        if wanted == BOOLEAN and text.lower() in ("true", "false"):
            return literal(text.lower() == "true")
        if wanted == IP and _block(f"{text}/32"):
            return literal(text)
        if wanted in (*NUMBERS, BOOLEAN, IP):
            raise MistakeError(f"the field is {described(wanted)}, and '{text}' is not")
        return convert(literal(text), wanted, self.relation.context)

    def moment(self, term: Term) -> datetime:
        context = self.relation.context
        if term.at in self.job.parameters:
            given = self._parameter(term).constant
            slots.offer_value(self.job, term.at, TIMESTAMP)
            text = moment_text(given).replace(" UTC", "Z") if isinstance(given, datetime) else given
            return read_time_modifier(str(text), context.now, context.zone)
        slotted = slots.offer(self.job, term.at, term.written, slots.time_reader(context.zone))
        return read_time_modifier(
            term.text, self.job.clock if slotted else context.now, context.zone
        )

    def _parameter(self, term: Term) -> Value:
        if (value := self.job.parameter(term.at)).type == NULL:
            raise MistakeError(
                "this parameter is null; to find rows without a field, write NOT f=*"
            )
        return value

    def _shifted(self, moment: datetime) -> datetime:
        if not (self._on_table and (shift := self.relation.surroundings.shift)):
            return moment
        return shift.after(moment.astimezone(ZoneInfo(self.relation.context.zone)), -1)

    def bound(self, operator: str, moment: datetime) -> Test:
        operands = [self.relation.time, literal(self._shifted(moment))]
        return uncertain(compare(operator, operands, self.job.context))
