"""Case files: one JSON object a line, with a script's input and what each target must get."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsql.connectors.files.lines import MESSAGE
from opsql.engine.pipeline import values
from opsql.engine.pipeline.columns import TIME_FIELD
from opsql.engine.pipeline.pipeline import ERRORS, Pipeline
from opsql.errors import DataError

_Event = Mapping[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    script: str | None
    events: Sequence[_Event]
    expected: Mapping[str, Sequence[_Event]]


def _case(record: Any, line: int) -> Case:
    match record:
        case {"input": list(given), "output": dict(expected)}:
            events = [{MESSAGE: event} if isinstance(event, str) else event for event in given]
            if isinstance(script := record.get("script"), str | None) and all(
                isinstance(some, list) and all(isinstance(event, dict) for event in some)
                for some in (events, *expected.values())
            ):
                return Case(str(record.get("id", f"line {line}")), script, events, expected)
    raise ValueError('a case is {"id": ..., "input": [events], "output": {"target": [events]}}')


def read_cases(file: Path) -> list[Case]:
    cases = []
    for number, line in enumerate(file.read_bytes().splitlines(), start=1):
        try:
            if text := line.decode("utf-8-sig").strip():
                cases.append(_case(json.loads(text), number))
        except (ValueError, RecursionError) as error:
            raise DataError(f"{file}, line {number}: {getattr(error, 'msg', error)}") from None
    if not cases:
        raise DataError(f"{file} holds no case")
    return cases


def _tally(events: Sequence[_Event], ignored: set[str]) -> Counter[str]:
    return Counter(
        values.to_text({k: values.to_text(event[k]) for k in sorted(event.keys() - ignored)})
        for event in events
    )


def differences(case: Case, pipeline: Pipeline) -> Iterator[str]:
    """Order does not count. Nor do failures and the event's time, unless the case lists them."""
    got = pipeline.run(case.events)
    failures = got.get(ERRORS, [])
    if ERRORS not in case.expected:
        got.pop(ERRORS, None)
    has_time = any(TIME_FIELD in event for events in case.expected.values() for event in events)
    differs = False
    for target in dict.fromkeys([*case.expected, *got]):
        wanted, actual = case.expected.get(target, []), got.get(target, [])
        ignored = set() if has_time else {TIME_FIELD}
        if target == ERRORS:
            ignored = set[str]().union(*actual).difference(*wanted)
        missing, extra = _tally(wanted, ignored), _tally(actual, ignored)
        differs |= missing != extra
        yield from (f"{target} lacks {event}" for event in (missing - extra).elements())
        yield from (f"{target} also got {event}" for event in (extra - missing).elements())
    for failure in failures if differs else ():
        yield "an event failed at line {line}, column {column}: {reason}".format_map(failure)
