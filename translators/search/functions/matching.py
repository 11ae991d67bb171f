"""Words and phrases in fields, under the options of OpenSearch's full-text queries."""

import re
from dataclasses import dataclass
from itertools import product

from opsql.schema import Kind
from opsql.tokens import Phrase
from opsql.translators.search import regexes
from opsql.translators.search.conversions import read_number
from opsql.translators.search.functions.table import fill, listed
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.operators import compare, like
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import (
    BOOLEAN,
    NUMBERS,
    STRING,
    Binding,
    Value,
    all_of,
    any_of,
    array_of,
    condition,
    literal,
)

NO_FUZZINESS = "there is no fuzzy search; use a wildcard or a regex"

# OpenSearch's standard analyzer does not cut at a dot or an apostrophe inside a word.
_WORD = re.compile(r"\w+(?:[.']\w+)*")
_MINIMUM = re.compile(r"(-?)(\d{1,9})(%?)")
_MAX_PLACINGS = 1000


@dataclass(frozen=True)
class Matcher:
    relation: Relation
    needs_all: bool = False
    minimum: str = "1"
    """A count or a percentage of the words. If negative, of those that may be absent."""
    slop: int = 0
    if_no_words: bool = False

    def enough(self, tests: list[Value]) -> Value:
        if not (found := _MINIMUM.fullmatch(self.minimum)):
            raise MistakeError(
                "minimum_should_match is a count or a percentage, such as 2 or '75%'"
            )
        count = int(found[2]) * len(tests) // 100 if found[3] else int(found[2])
        count = len(tests) - count if found[1] else count
        if count <= 1 or len(tests) < 2:
            return any_of(tests)
        return condition(f"{' + '.join(f'IF({test.sql}, 1, 0)' for test in tests)} >= {count}")

    def together(self, tests: list[Value]) -> Value:
        if not tests:
            return literal(self.if_no_words)
        return all_of(tests) if self.needs_all else self.enough(tests)

    def words(self, fields: list[Value], text: str, *, prefix: bool = False) -> Value:
        """The words may be spread over the fields."""
        if not any(map(_is_tokenized, fields)):
            return self.phrase(fields, regexes.escape_wildcards(text) + "*" * prefix)
        words = _WORD.findall(text)
        words[-1:] = [last + "*" * prefix for last in words[-1:]]
        return self.together([self.phrase(fields, word) for word in words])

    def phrase(self, fields: list[Value], text: str, slop: int = 0) -> Value:
        """Wildcards are live in the text."""
        tests = [self._whole(field, text) for field in fields if not _is_tokenized(field)]
        if searched := listed(filter(_is_tokenized, fields)):
            for phrase in _placings(text, slop):
                self.relation.job.phrases.append(Phrase(phrase))
                tests.append(condition(f"match_text({literal(phrase)}, {searched})", Binding.ATOM))
        return any_of(tests)

    def _whole(self, field: Value, text: str) -> Value:
        if field.type.element:
            test = self._whole(Value("_each", field.type.element), text)
            return fill("any_match({0}, _each -> {1})", BOOLEAN, field, test)
        if regexes.has_wildcard(text):
            pattern = literal(regexes.like_pattern(text))
            return like([field, pattern], self.relation.context, with_case=True)
        return self.compared(field, "=", regexes.without_escapes(text))

    def compared(self, field: Value, operator: str, text: str) -> Value:
        if (field.type.element or field.type) not in NUMBERS:
            return compare(operator, [field, literal(text)], self.relation.context)
        if (number := read_number(text)) is None:
            return literal(False)
        return compare(operator, [field, literal(number)], self.relation.context)


def _is_tokenized(field: Value) -> bool:
    return field.type in (STRING, array_of(STRING)) and field.kind is not Kind.KEYWORD


def _placings(text: str, slop: int) -> list[str]:
    """Each phrase in which no term is further than `slop` from where the others would put it."""
    terms = Phrase(text).terms
    if not slop or len(terms) < 2:
        return [text]
    if (slop + 1) ** len(terms) > _MAX_PLACINGS:
        raise MistakeError("this slop is too large for so many words")
    phrases = []
    for moves in product(range(slop + 1), repeat=len(terms)):
        placed = {index + move: terms[index] for index, move in enumerate(moves)}
        if len(placed) == len(terms):
            phrases.append(
                " ".join(placed.get(p, "*") for p in range(min(placed), max(placed) + 1))
            )
    return list(dict.fromkeys(phrases))
