"""Runs a search's commands in turn."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib import import_module

from opsql.errors import TextError
from opsql.schema import TIME
from opsql.tokens import Phrase
from opsql.translators.search import commands
from opsql.translators.search.arguments import Arguments
from opsql.translators.search.context import SearchContext, Translation
from opsql.translators.search.head import SOURCE_KEYWORDS, keyword_of, open_head
from opsql.translators.search.job import Job
from opsql.translators.search.nodes import (
    Command,
    MistakeError,
    Node,
    Pipeline,
    Term,
    Text,
    conjuncts,
    walk,
)
from opsql.translators.search.parser import Parser
from opsql.translators.search.registry import COMMANDS
from opsql.translators.search.relation import Relation, Surroundings
from opsql.translators.search.select import parsed
from opsql.translators.search.times import Period

MAX_COMMANDS = 1000


@cache
def _parser() -> Parser:
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    return Parser({name: command.form for name, command in COMMANDS.items()})


class _Translator(Job):
    _commands_run = 0

    def run(self, pipeline: Pipeline, surroundings: Surroundings) -> Relation:
        if (
            pipeline.head is None
            and pipeline.commands
            and COMMANDS[pipeline.commands[0].name].opens
        ):
            return self.resume(Relation(self, "", {}, (), surroundings=surroundings), pipeline)
        return self.resume(open_head(self, pipeline, surroundings), pipeline)

    def unquoted(self, quoted: Text) -> Node:
        # Padded, so that a mistake is still pointed at where the user wrote it.
        where, *rest = _parser().parse("|where".ljust(quoted.at + 1) + quoted.text).commands
        if rest:
            raise MistakeError("expected only a condition", rest[0].at)
        return where.arguments[0]

    def resume(self, relation: Relation, pipeline: Pipeline, start: int = 0) -> Relation:
        for place, command in enumerate(pipeline.commands[start:], start):
            self._commands_run += 1
            if self._commands_run > MAX_COMMANDS:
                raise MistakeError(f"a search may run at most {MAX_COMMANDS} commands", command.at)
            earlier = Pipeline(pipeline.at, pipeline.head, pipeline.commands[:place])
            arguments = Arguments(command, earlier)
            summary = relation.summary
            try:
                relation = COMMANDS[command.name].apply(relation, arguments)
                arguments.finish()
            except MistakeError as mistake:
                raise mistake.located(command.at) from None
            if summary and relation.summary is summary:
                relation = replace(relation, summary=None)
        return relation


@contextmanager
def _pointing_into(text: str) -> Iterator[None]:
    try:
        yield
    except MistakeError as mistake:
        raise TextError(mistake.reason, text, mistake.at or 0) from None
    except RecursionError:
        raise TextError("the search is nested too deeply", text, 0) from None


def translate_search(text: str, context: SearchContext) -> Translation:
    """Raises TextError, which points into the text, for any mistake in it."""
    with _pointing_into(text):
        pipeline = _parser().parse(text)
        job = _Translator(text, context)
        relation = job.run(pipeline, Surroundings(period=Period(*context.period)))
        events = relation.events
        if context.newest_first and events and TIME in relation.values:
            relation = replace(relation, shown=tuple(dict.fromkeys((TIME, *relation.shown))))
        sql = relation.sql()
        query = parsed(sql)
    phrases, warnings = tuple(dict.fromkeys(job.phrases)), tuple(dict.fromkeys(job.warnings))
    slots = tuple(slot for _, slot in sorted(job.slots.items()))
    return Translation(
        sql,
        query,
        phrases,
        events,
        warnings,
        job.reusable,
        slots,
        tables=job.head_tables,
        names=relation.values.keys(),
        period=(relation.period.earliest, relation.period.latest),
        keys=relation.keys,
        keeps_order=not relation.sorted,
    )


def command_names() -> list[str]:
    _parser()
    return sorted(COMMANDS)


def head_of(text: str) -> str | None:
    """The text before the first pipe, unless the search opens with a command such as `union`."""
    with _pointing_into(text):
        pipeline = _parser().parse(text)
    if not pipeline.commands:
        return text
    first = pipeline.commands[0]
    if pipeline.head is None and COMMANDS[first.name].opens:
        return None
    return text[: text.rindex("|", 0, first.at)]


def required_phrases(text: str) -> tuple[Phrase, ...]:
    """Phrases without which a row of the default table cannot affect the result.

    It needs no schema, so lines can be discarded before they are parsed. Bad syntax raises.
    """
    with _pointing_into(text):
        pipeline = _parser().parse(text)
        if any(_reads_other_rows(node) for node in walk(pipeline) if node is not pipeline):
            return ()
    terms = (node for node in conjuncts(pipeline.head) if isinstance(node, Term))
    return tuple(Phrase(term.text) for term in terms if term.quoted or term.text[0] not in "/*")


def _reads_other_rows(node: Node) -> bool:
    if isinstance(node, Command):
        return COMMANDS[node.name].rereads
    return isinstance(node, Pipeline) or keyword_of(node) in SOURCE_KEYWORDS
