"""Turns a checked graph into steps, folding constants and checking their values on the way."""

from dataclasses import dataclass
from datetime import datetime
from inspect import Parameter
from typing import Any

import numpy as np

from opsql.engine.pipeline import arguments, functions, statements, values  # noqa: F401
from opsql.engine.pipeline.calls import Scalar
from opsql.engine.pipeline.events import Events, Expression, Step
from opsql.engine.pipeline.values import Constant
from opsql.engine.pipeline.words import FUNCTIONS, STATEMENTS, Declarations, Settings, Site, Word
from opsql.errors import DataError, NotSupportedError, ProgrammingError
from opsql.translators.processing import graph, syntax
from opsql.translators.processing.graph import Block, Branch
from opsql.translators.processing.syntax import Call, Literal, Node, ScriptError

_MISTAKES = (ProgrammingError, DataError, NotSupportedError)


@dataclass(frozen=True)
class Program:
    """What each statement of a graph does, by the statement's number."""

    steps: dict[int, Step]
    conditions: dict[int, list[Expression]]
    declarations: Declarations
    zone: str


@dataclass(frozen=True)
class _Doomed:
    """A constant that cannot be computed. It fails only the events that reach it."""

    error: Exception

    def __call__(self, events: Events) -> Constant:
        events.fail(np.arange(len(events)), self.error)
        return values.NONE


def check(script: str) -> Block:
    tables = (STATEMENTS, FUNCTIONS)
    signatures = ({name: word.parameters for name, word in table.items()} for table in tables)
    return graph.build(syntax.parse(script), *signatures)


def compile_graph(block: Block, settings: Settings) -> Program:
    program = Program({}, {}, Declarations(), settings.zone)
    outermost = {statement.number for statement in block}
    for statement in graph.walk(block):
        number, call = statement.number, statement.call
        is_nested, is_first = number not in outermost, statement is block[0]
        site = Site(settings, program.declarations, number, is_nested, is_first)
        if isinstance(statement, Branch):
            program.conditions[number] = [_expression(test, site) for test, _ in statement.arms]
        else:
            program.steps[number] = _build(call, STATEMENTS[call.name], site)[0]
    return program


def _expression(node: Node, site: Site) -> Expression:
    if isinstance(node, Literal):
        return Constant(node.value)
    word = FUNCTIONS[node.name]
    expression, all_constant = _build(node, word, site)
    if isinstance(expression, Constant) or not (word.is_pure and all_constant):
        return expression  # type: ignore[no-any-return]
    one = Events({}, np.zeros(1, np.int64), np.zeros(1, np.int64))
    value = expression(one)
    if isinstance(error := one.failures.get(0), ProgrammingError | NotSupportedError):
        raise ScriptError(f"{node.name}: {error}", node.offset)
    return _Doomed(error) if error else Constant(values.first(value))


def _build(call: Call, word: Word, site: Site) -> tuple[Any, bool]:
    """The step or expression, and whether every argument is constant."""
    unnamed: list[Any] = []
    named: dict[str, Any] = {word.site_parameter: site} if word.site_parameter else {}
    all_constant = True
    for place, (parameter, node) in enumerate(graph.bind(call, word.parameters)):
        expression = _expression(node, site)
        all_constant &= isinstance(expression, Constant)
        try:
            if parameter.annotation is datetime:
                expression = site.time_reader().reading(expression, values.NONE)
            argument = _argument(expression, parameter, word)
        except _MISTAKES as error:
            where = f"{call.name}, argument '{parameter.name.rstrip('_')}'"
            raise ScriptError(f"{where}: {error}", node.offset) from None
        if place < len(call.arguments):
            unnamed.append(argument)
        else:
            named[parameter.name] = argument
    try:
        return word.build(*unnamed, **named), all_constant
    except _MISTAKES as error:
        raise ScriptError(f"{call.name}: {error}", call.offset) from None


def _argument(expression: Expression, parameter: Parameter, word: Word) -> Any:
    annotation, is_scalar = parameter.annotation, isinstance(word.build, Scalar)
    is_first = parameter is word.parameters[0]
    if arguments.plain(annotation) == Expression:
        return expression
    if not isinstance(expression, Constant):
        if is_scalar:
            return expression
        cause = expression.error if isinstance(expression, _Doomed) else None
        raise ProgrammingError(cause or "this must be the same for every event")
    value = expression.value
    if value is not None:
        value = arguments.converter(annotation)(value)
    elif not arguments.takes_none(annotation) and not (is_scalar and is_first):
        raise ProgrammingError("this cannot be None")
    return Constant(value) if is_scalar else value
