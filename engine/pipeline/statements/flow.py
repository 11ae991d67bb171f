"""Discards events, or sends them to targets."""

from collections.abc import Mapping
from functools import wraps
from typing import Any

import numpy as np

from opsql.engine.pipeline import values
from opsql.engine.pipeline.arguments import converter
from opsql.engine.pipeline.calls import Scalar
from opsql.engine.pipeline.events import Events, Expression, Step
from opsql.engine.pipeline.extraction import write_rows
from opsql.engine.pipeline.values import NONE, TRUE, Constant
from opsql.engine.pipeline.words import Site, statement
from opsql.errors import ProgrammingError

DEFAULT = "default"
ERRORS = "_errors"


@statement
def e_drop(condition: Expression = TRUE) -> Step:
    return lambda events: events.where(~values.truth(condition(events), len(events)))


@statement
def e_keep(condition: Expression = TRUE) -> Step:
    return lambda events: events.where(values.truth(condition(events), len(events)))


def _target(name: str | None, logstore: str | None) -> str:
    if (target := name or logstore or DEFAULT) == ERRORS:
        raise ProgrammingError(f"'{ERRORS}' is kept for events that fail")
    return target


def _tags(tags: dict[str, object]) -> dict[str, object]:
    return {f"__tag__:{key}": value for key, value in tags.items() if value is not None}


def _sender(
    name: Expression, logstore: Expression, meta: Mapping[str, Expression], tags: Expression
) -> Step:
    if isinstance(tags, Constant) and tags.value is not None:
        converter(dict)(tags.value)
    target, tag_fields = Scalar(_target)(name, logstore), Scalar(_tags)(tags)

    def send(events: Events) -> None:
        sent = events.copy()
        for field, value in meta.items():
            sent.write(field, value(events))
        for fields, rows in values.group_rows(tag_fields(events), len(events)):
            for field, text in (fields or {}).items():
                write_rows(sent, field, rows, Constant(text), "overwrite")
        for chosen, rows in values.group_rows(target(events), len(events)):
            if chosen is not None:
                events.sent.append((chosen, sent if len(rows) == len(sent) else sent.take(rows)))

    return send


@statement
def e_coutput(
    name: Expression = NONE,
    project: Expression = NONE,
    logstore: Expression = NONE,
    topic: Expression = NONE,
    source: Expression = NONE,
    tags: Expression = NONE,
    *,
    site: Site,
) -> Step:
    """`project` is accepted for scripts written for SLS. A target's name alone says where it is."""
    if isinstance(name, Constant) and isinstance(logstore, Constant):
        site.declarations.targets.add(values.to_text(_target(name.value, logstore.value)))
    return _sender(name, logstore, {"__topic__": topic, "__source__": source}, tags)


@statement
@wraps(e_coutput, assigned=())
def e_output(*unnamed: Expression, **named: Any) -> Step:
    send = e_coutput(*unnamed, **named)

    def step(events: Events) -> Events:
        send(events)
        return events.take(np.arange(0))

    return step
