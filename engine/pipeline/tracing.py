"""Puts a script into words: its graph, its counts, and what it does to one event."""

from collections.abc import Iterator
from dataclasses import astuple

import pyarrow as pa

from opsql.engine.pipeline import values
from opsql.engine.pipeline.events import Events
from opsql.engine.pipeline.pipeline import ERRORS, Pipeline
from opsql.translators.processing import drawing
from opsql.translators.processing.graph import Action, Statement

_COUNT_COLUMNS = "{:>9}{:>9}{:>11}{:>9}  "


def _place(pipeline: Pipeline, statement: Statement) -> str:
    return "{}:{}".format(*pipeline.position(statement)).ljust(8)


def outline(pipeline: Pipeline) -> Iterator[str]:
    yield from drawing.as_text(pipeline.graph, lambda statement: _place(pipeline, statement))
    yield f"targets: {', '.join([*sorted(pipeline.targets), ERRORS])}"


def counts(pipeline: Pipeline) -> Iterator[str]:
    def note(statement: Statement) -> str:
        numbers = astuple(pipeline.counts[statement.number])
        return _place(pipeline, statement) + _COUNT_COLUMNS.format(*numbers)

    yield "line    " + _COUNT_COLUMNS.format("in", "out", "unmatched", "failed") + "statement"
    yield from drawing.as_text(pipeline.graph, note)


def _changes(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    for name, text in after.items():
        if before.get(name) != text:
            yield f"{'~' if name in before else '+'} {name} = {values.to_text([text])[1:-1]}"
    yield from (f"- {name}" for name in before if name not in after)


def _effects(before: Events, after: Events, done: Events) -> list[str]:
    if done.failures:
        return ["failed"]
    sent = [f"sent to {target}" for target, _ in done.sent]
    if not len(after):
        return sent or ["dropped"]
    if len(after) != len(before):
        return [f"{len(before)} became {len(after)}:", *map(values.to_text, after.to_dicts())]
    pairs = zip(before.to_dicts(), after.to_dicts(), strict=True)
    changes = [change for pair in pairs for change in _changes(*pair)]
    return sent + changes or ["found nothing" if done.unmatched else "no change"]


def trace(pipeline: Pipeline, event: pa.RecordBatch) -> list[str]:
    """Each statement that one event met, what it did there, and where the event ended."""
    lines = [f"input   {values.to_text(fields)}" for fields in Events.from_batch(event).to_dicts()]

    def observe(action: Action, before: Events, after: Events, done: Events) -> None:
        lines.append(_place(pipeline, action) + drawing.label(action.call))
        lines.extend(" " * 12 + effect for effect in _effects(before, after, done))

    for target, events in pipeline.route(event, observe):
        for fields in events.to_dicts():
            failure = "line {line}, column {column}: {reason}"
            text = failure.format_map(fields) if target == ERRORS else values.to_text(fields)
            lines.append(f"=> {target}: {text}")
    return lines
