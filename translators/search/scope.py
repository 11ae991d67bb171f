"""What the names in an expression refer to."""

from collections.abc import Mapping
from typing import Protocol

from opsql.translators.search.context import SearchContext
from opsql.translators.search.nodes import Node
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import Value


class Scope(Protocol):
    @property
    def context(self) -> SearchContext: ...

    @property
    def relation(self) -> Relation: ...

    def value(self, node: Node) -> Value: ...

    def value_or_null(self, node: Node) -> Value:
        """As `value`, but a field that does not exist is null."""

    def binding(self, names: Mapping[str, Value]) -> Scope:
        """This scope with some more names, which hide any fields so named."""
