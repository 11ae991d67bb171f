"""Elasticsearch's `_bulk`: an action line and a document for each event, and an item in reply."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson
import pyarrow as pa

from opsql.connectors.files.json_lines import OPENS_OBJECT, holds_only_objects, parse_json_lines
from opsql.connectors.files.json_values import load_json
from opsql.connectors.files.lines import escape_stray_bytes
from opsql.engine.access import AccessError
from opsql.engine.intake.intake import Receipt
from opsql.errors import DataError, NotSupportedError, ProgrammingError

MAX_ID_BYTES = 512

_STORED = ("index", "create")

Store = Callable[[str, Iterable[pa.RecordBatch], pa.Array | None], Receipt]


class _Action(NamedTuple):
    verb: str
    table: str
    id: str | None

    def item(self, status: int = 201, **more: object) -> bytes:
        told = {"_index": self.table, **({} if self.id is None else {"_id": self.id})}
        return orjson.dumps({self.verb: {**told, "status": status, **more}})


@dataclass
class _Outcome:
    actions: list[_Action]
    items: dict[int, bytes] = field(default_factory=dict)
    """For those that were not simply stored."""
    has_errors: bool = False

    def refuse(self, rows: Iterable[int], reason: str, kind: str, status: int = 400) -> None:
        for row in rows:
            self.items[row] = self.actions[row].item(status, error={"type": kind, "reason": reason})
            self.has_errors = True

    def repeat(self, row: int) -> None:
        if self.actions[row].verb == "create":
            reason = "a document with this id is already stored"
            self.refuse([row], reason, "version_conflict_engine_exception", 409)
        else:
            self.items[row] = self.actions[row].item(200, result="noop")

    def reply(self, took_ms: int) -> bytes:
        """Some shippers look for the exact text from `"errors"` to the bracket."""
        created = {action: action.item(result="created") for action in set(self.actions)}
        items = list(map(created.__getitem__, self.actions))
        for row, item in self.items.items():
            items[row] = item
        errors = b"true" if self.has_errors else b"false"
        return b'{"took":%d,"errors":%b,"items":[%b]}' % (took_ms, errors, b",".join(items))


def run_bulk(body: bytes, index: str, store: Store) -> _Outcome:
    actions, documents = _pairs(body, index)
    outcome = _Outcome(actions)
    for table, rows in _rows_by_table(outcome).items():
        try:
            _store_rows(table, rows, documents, outcome, store)
        except AccessError as error:
            outcome.refuse(rows, str(error), "security_exception", 403)
        except (ProgrammingError, DataError, NotSupportedError) as error:
            outcome.refuse(rows, str(error), "illegal_argument_exception")
    return outcome


def _pairs(body: bytes, index: str) -> tuple[list[_Action], list[bytes]]:
    lines = body.rstrip().split(b"\n")
    # Most requests repeat a few action lines, and have a document after each.
    known = {line: _action(line, index) for line in set(lines[::2])}
    if len(lines) % 2 == 0 and all(a and a.verb != "delete" for a in known.values()):
        return list(map(known.__getitem__, lines[::2])), lines[1::2]  # type: ignore[arg-type]
    actions, documents, rest = [], [], enumerate(lines, start=1)
    for number, line in rest:
        if line.strip():
            if (action := known.get(line) or _action(line, index)) is None:
                example = '{"index": {"_index": "logs"}}'
                raise DataError(f"line {number} is not an action, such as {example}")
            actions.append(action)
            documents.append(b"" if action.verb == "delete" else next(rest, (0, b""))[1])
    return actions, documents


def _action(line: bytes, index: str) -> _Action | None:
    try:
        ((verb, about),) = orjson.loads(line).items()
        given = about.get("_id")
        action = _Action(verb, about.get("_index") or index, None if given is None else str(given))
    except (ValueError, AttributeError):
        return None
    return action if verb in (*_STORED, "update", "delete") and type(action.table) is str else None


def _rows_by_table(outcome: _Outcome) -> dict[str, list[int]]:
    actions, seen = outcome.actions, set()
    if len(distinct := set(actions)) == 1:
        ((verb, table, given),) = distinct
        if verb in _STORED and given is None:
            return {table: list(range(len(actions)))}
    rows: dict[str, list[int]] = defaultdict(list)
    for row, (verb, table, given) in enumerate(actions):
        if verb not in _STORED:
            reason = f"opsql only adds events, so it cannot {verb} one"
            outcome.refuse([row], reason, "illegal_argument_exception")
        elif given is not None and not 0 < len(given.encode()) <= MAX_ID_BYTES:
            reason = f"an id has 1 to {MAX_ID_BYTES} bytes"
            outcome.refuse([row], reason, "illegal_argument_exception")
        elif given is not None and (table, given) in seen:
            outcome.repeat(row)
        else:
            seen.add((table, given))
            rows[table].append(row)
    return rows


def _store_rows(
    table: str, rows: list[int], documents: list[bytes], outcome: _Outcome, store: Store
) -> None:
    def parsed() -> list[pa.RecordBatch]:
        chosen = documents if len(rows) == len(documents) else map(documents.__getitem__, rows)
        return list(parse_json_lines(b"\n".join(chosen) + b"\n")) if rows else []

    batches = parsed()
    is_sound = sum(map(len, batches)) == len(rows) and all(map(holds_only_objects, batches))
    if not is_sound and (bad := {row for row in rows if not _is_object(documents[row])}):
        outcome.refuse(bad, "the document is not a JSON object", "document_parsing_exception")
        rows = [row for row in rows if row not in bad]
        batches = parsed()
    ids = pa.array([outcome.actions[row].id for row in rows], pa.string())
    if repeated := store(table, batches, ids if ids.null_count < len(ids) else None).repeated:
        for row in rows:
            if outcome.actions[row].id in repeated:
                outcome.repeat(row)


def _is_object(line: bytes) -> bool:
    try:
        return bool(OPENS_OBJECT.match(line)) and orjson.loads(line) is not None
    except ValueError:
        pass
    # The store also takes stray bytes and vast numbers, which orjson does not.
    try:
        return isinstance(load_json(escape_stray_bytes(line, backslash="\\\\").decode()), dict)
    except (ValueError, RecursionError):
        return False
