"""What one translation accumulates."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from opsql.tokens import Phrase
from opsql.translators.search.context import SearchContext
from opsql.translators.search.nodes import MistakeError, Node, Pipeline, Text
from opsql.translators.search.parser import parameter_offsets
from opsql.translators.search.values import Value, literal
from opsql.translators.slots import Slot

if TYPE_CHECKING:
    from opsql.translators.search.relation import Relation, Surroundings

MAX_STEPS = 200


class Job(ABC):
    def __init__(self, text: str, context: SearchContext) -> None:
        self.text = text
        self.phrases: list[Phrase] = []
        self.warnings: list[str] = []
        self.slots: dict[int, Slot] = {}
        self.opened: list[tuple[str, ...]] = []
        self.head_tables: tuple[tuple[str, ...], ...] = ()
        self.reusable = True
        self.clock = context.now
        """The time, for a reader that accounts for it with a slot."""
        self.context = replace(
            context,
            now=self._unrepeatable(context.now),
            fetch=self._unrepeatable(context.fetch),
            list_tables=self._unrepeatable(context.list_tables),
        )
        offsets = parameter_offsets(text) if context.parameters else []
        if len(offsets) != len(context.parameters):
            given = len(context.parameters)
            raise MistakeError(f"the search takes {len(offsets)} parameters, not {given}", 0)
        self.parameters = dict(zip(offsets, context.parameters, strict=True))
        """By where each `?` stands in the text."""
        self._names: Counter[str] = Counter()

    def _unrepeatable[**Parameters, Result](
        self, read: Callable[Parameters, Result]
    ) -> Callable[Parameters, Result]:
        def noting(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            self.reusable = False
            return read(*arguments, **keywords)

        return noting

    def parameter(self, at: int) -> Value:
        value = self.parameters[at]
        if isinstance(value, datetime) and value.tzinfo is None:
            value = value.replace(tzinfo=ZoneInfo(self.context.zone))
        return literal(value)

    def fresh(self, stem: str) -> str:
        """A name for a step or a working column that nothing else has."""
        self._names[stem] += 1
        if stem == "step" and self._names[stem] > MAX_STEPS:
            raise MistakeError(f"the search needs more than {MAX_STEPS} steps")
        return f"_{stem}{self._names[stem]}"

    @abstractmethod
    def run(self, pipeline: Pipeline, surroundings: Surroundings) -> Relation:
        """Translate a whole search or subsearch."""

    @abstractmethod
    def unquoted(self, quoted: Text) -> Node:
        """The condition that a string holds."""

    @abstractmethod
    def resume(self, relation: Relation, pipeline: Pipeline, start: int = 0) -> Relation:
        """Apply a pipeline's commands, from this place on, to rows that already exist."""
