"""The table of commands. Each module of `commands` adds its own."""

from collections.abc import Callable
from dataclasses import dataclass

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.parser import Form
from opsql.translators.search.relation import Relation

Apply = Callable[[Relation, Arguments], Relation]


@dataclass(frozen=True)
class Command:
    apply: Apply
    form: Form
    opens: bool
    """It can begin a search, and is then given a relation with no source."""
    rereads: bool
    """It may read rows that the head did not let through."""


COMMANDS: dict[str, Command] = {}


def command(
    *names: str, form: Form = Form.ARGUMENTS, opens: bool = False, rereads: bool = False
) -> Callable[[Apply], Apply]:
    def register(apply: Apply) -> Apply:
        COMMANDS.update(dict.fromkeys(names, Command(apply, form, opens, rereads)))
        return apply

    return register
