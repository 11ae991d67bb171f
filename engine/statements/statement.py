"""Reads the words of a statement, up to the query that it may hold."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from opsql.engine.catalog.directory import is_local, spelled_as
from opsql.engine.catalog.scope import Scope
from opsql.engine.language import QUERY_KEYWORDS, SPACE, sql_keyword
from opsql.engine.queries import Queries
from opsql.errors import NotSupportedError, TextError
from opsql.translators.sql import parse
from opsql.translators.sql import plan as p

_SPACES = re.compile(f"{SPACE}*+")
_TOKEN = re.compile(r"""\w+|"(?:[^"]|"")++"|'(?:[^']|'')*+'|.|""", re.DOTALL)


@dataclass
class Statement:
    text: str
    parameters: Sequence[Any]
    scope: Scope
    queries: Queries
    offset: int = 0
    """Where the next token starts."""

    def __post_init__(self) -> None:
        self._skip(0)

    def _skip(self, length: int) -> None:
        spaces = _SPACES.match(self.text, self.offset + length)
        assert spaces is not None
        self.offset = spaces.end()

    @property
    def token(self) -> str:
        found = _TOKEN.match(self.text, self.offset)
        assert found is not None
        return found[0]

    @property
    def rest(self) -> str:
        return self.text[self.offset :]

    def take(self) -> str:
        token = self.token
        self._skip(len(token))
        return token

    def error(self, reason: str, offset: int | None = None) -> TextError:
        return TextError(reason, self.text, self.offset if offset is None else offset)

    def accept(self, *words: str) -> bool:
        """Read all these words, or none of them."""
        start = self.offset
        if all(self.take().upper() == word for word in words):
            return True
        self.offset = start
        return False

    def choose(self, *choices: str) -> str:
        if (word := self.token.upper()) in choices:
            self.take()
            return word
        nearest = get_close_matches(word, choices, n=1)
        raise self.error(f"expected {' or '.join(nearest or choices)}")

    def identifier(self) -> str:
        if not re.fullmatch(r'\w+|".+"', self.token, re.DOTALL):
            raise self.error("expected a name")
        return _unquoted(self.take(), '"')

    def string(self) -> str:
        if len(self.token) < 2 or self.token[0] != "'":
            raise self.error("expected a string in single quotes")
        return _unquoted(self.take(), "'")

    def name(self) -> tuple[str, ...]:
        parts = [self.identifier()]
        while self.accept("."):
            parts.append(self.identifier())
        return tuple(parts)

    def local_name(self) -> str:
        """The name of something in the store's schema, spelled as it is there if it exists."""
        directory = self.scope.directory
        name = directory.qualify(self.name(), self.scope.session)
        if not is_local(name.catalog, name.schema.lower()):
            raise NotSupportedError(f"{name} is read-only; only ledger.default can be changed")
        known = directory.tables(name.catalog, name.schema.lower())
        spelled = spelled_as(name.table, known) or name.table
        directory.require_local(spelled)
        return spelled

    def column_names(self) -> list[str] | None:
        if self.token != "(" or sql_keyword(self.rest) in QUERY_KEYWORDS:
            return None
        self.take()
        names = [self.identifier()]
        while self.choose(",", ")") == ",":
            names.append(self.identifier())
        return names

    def finish(self) -> None:
        while self.accept(";"):
            pass
        if self.token:
            raise self.error(f"unexpected '{self.token[:40]}'")
        if self.parameters:
            raise self.error("this statement takes no parameters", 0)

    def query(self) -> p.Query:
        """The rest of the statement."""
        with self.pointing(self.rest):
            return self.scope.bind(parse(self.rest), self.rest, self.parameters)

    @contextmanager
    def pointing(self, inner: str) -> Iterator[None]:
        """Place mistakes in a text that ends as this statement does."""
        try:
            yield
        except TextError as error:
            before = sum(len(line) + 1 for line in inner.split("\n")[: error.line - 1])
            offset = len(self.text) - len(inner) + before + error.column - 1
            raise self.error(error.reason, max(offset, 0)) from None


def _unquoted(token: str, quote: str) -> str:
    return token[1:-1].replace(quote * 2, quote) if token[0] == quote else token
