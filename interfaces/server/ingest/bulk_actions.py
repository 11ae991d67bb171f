"""Pairs the lines of a `_bulk` request, and reads its actions as columns."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsql.errors import DataError

_VERBS = ("index", "create", "update", "delete")
_PLAIN_ID = r'"_id" ?: ?"(?P<id>[ !#-\[\]-~]*)"'
_STAND_IN = "\x7f"


class Action(NamedTuple):
    verb: str
    table: str
    id: str | None


class Actions(NamedTuple):
    kinds: list[Action]
    """Few, since ids are taken out of the lines before those are read."""
    codes: NDArray[np.int32]
    """Each line's kind."""
    ids: pa.Array


def read_request(body: bytes, index: str) -> tuple[Actions, list[bytes]]:
    """The actions, and the document of each."""
    lines = body.rstrip().split(b"\n")
    # Nearly always, every other line is a document.
    actions = _read(lines[::2], index) if len(lines) % 2 == 0 else None
    if actions and all(kind.verb != "delete" for kind in actions.kinds):
        return actions, lines[1::2]
    chosen, documents, rest = [], [], enumerate(lines, start=1)
    for number, line in rest:
        if line.strip():
            if (action := _action(line, index)) is None:
                example = '{"index": {"_index": "logs"}}'
                raise DataError(f"line {number} is not an action, such as {example}")
            chosen.append(line)
            documents.append(b"" if action.verb == "delete" else next(rest, (0, b""))[1])
    actions = _read(chosen, index)
    assert actions is not None
    return actions, documents


def _read(lines: list[bytes], index: str) -> Actions | None:
    try:
        texts = pa.array(lines, pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        return None
    distinct = texts.dictionary_encode()
    own_ids = pc.extract_regex(distinct.dictionary, _PLAIN_ID).flatten()[0]
    shapes = pc.replace_substring_regex(
        distinct.dictionary, _PLAIN_ID, f'"_id":"{_STAND_IN}"', max_replacements=1
    ).dictionary_encode()
    kinds = [kind for shape in shapes.dictionary.to_pylist() if (kind := _action(shape, index))]
    if len(kinds) < len(shapes.dictionary):
        return None
    ids = pa.array([kind.id for kind in kinds], pa.string()).take(shapes.indices)
    ids = pc.if_else(pc.equal(ids, _STAND_IN), pc.coalesce(own_ids, ids), ids)
    return Actions(
        kinds, shapes.indices.take(distinct.indices).to_numpy(), ids.take(distinct.indices)
    )


def _action(line: bytes | str, index: str) -> Action | None:
    with suppress(ValueError, AttributeError):
        ((verb, about),) = orjson.loads(line).items()
        table, given = about.get("_index") or index, about.get("_id")
        if verb in _VERBS and isinstance(table, str):
            return Action(verb, table, None if given is None else str(given))
    return None
