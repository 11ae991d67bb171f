"""`opsql pipeline`: runs pipelines, or tries, tests or draws a processing script."""

import argparse
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from opsql.connectors.files.content import open_content
from opsql.connectors.files.json_lines import parse_json_lines
from opsql.connectors.files.reading import AS_FOUND
from opsql.engine.ingest.interpreter import Interpreter
from opsql.engine.pipeline import Pipeline, cases, tracing
from opsql.errors import DataError, Error, ProgrammingError
from opsql.interfaces.cli import pipeline_run
from opsql.interfaces.formats.cells import printable
from opsql.translators.processing.drawing import as_mermaid


def _parameter(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write it as NAME=VALUE")
    return name, value


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError("write it as 2024-03-01 or 2024-03-01T12:00Z") from None


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("it must be a whole number from 1 up")
    return int(text)


def _surroundings() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--home", type=Path, default=argparse.SUPPRESS, help="for res_table")
    parser.add_argument(
        "--tz", default="UTC", metavar="ZONE", help="the zone of zoneless times (default: UTC)"
    )
    parser.add_argument(
        "--reference-time", type=_time, metavar="TIME", help="times with no year are put near it"
    )
    parser.add_argument(
        "--param",
        type=_parameter,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a value for res_local",
    )
    return parser


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add(name: str, action: Any, summary: str) -> argparse.ArgumentParser:
        added = actions.add_parser(
            name, parents=[_surroundings()], help=summary, description=summary
        )
        added.set_defaults(action=action)
        return added

    summary = "run the pipelines of opsql.toml until interrupted"
    running = actions.add_parser("run", help=summary, description=summary)
    running.add_argument("--home", type=Path, default=argparse.SUPPRESS)
    running.add_argument("names", nargs="*", metavar="NAME", help="(default: all)")
    running.set_defaults(action=pipeline_run.run)

    trying = add("try", _try, "show what each statement does to sample lines; stores nothing")
    trying.add_argument("script", type=Path)
    trying.add_argument("file", nargs="?", default="-", help="(default: standard input)")
    trying.add_argument("--line", action="append", help="a sample line, in place of a file")
    trying.add_argument("--limit", type=_count, default=10, help="events to show (default: 10)")
    trying.add_argument(
        "--counts", action="store_true", help="run every event, and show only the counts"
    )

    testing = add("test", _test, "check scripts against case files")
    testing.add_argument("files", nargs="+", type=Path, metavar="CASES")
    testing.add_argument("--script", type=Path, help="for the cases that hold none")

    drawing = add("explain", _explain, "check a script, and draw its graph")
    drawing.add_argument("script", type=Path)
    drawing.add_argument("--format", choices=("text", "mermaid"), default="text")


def run(arguments: argparse.Namespace) -> int:
    status: int = arguments.action(arguments)
    return status


def fetch_table(home: Path | None, name: str) -> pa.Table:
    from opsql.engine.engine import Engine

    with Engine(home) as engine:
        return engine.read_table(name)


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "zone": arguments.tz,
        "reference_time": arguments.reference_time,
        "parameters": dict(arguments.param),
        "fetch_table": partial(fetch_table, arguments.home),
    }


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def _samples(arguments: argparse.Namespace, pipeline: Pipeline) -> Iterator[pa.RecordBatch]:
    """The events that `opsql ingest` would give the script."""
    if arguments.line:
        lines = "\n".join(arguments.line).encode(errors="surrogateescape")
        yield from pipeline.assembled(parse_json_lines(lines))
        return
    try:
        with open_content(arguments.file, AS_FOUND.encoding) as content:
            for block in Interpreter(pipeline, AS_FOUND, arguments.tz).reader(content).blocks():
                yield from (piece.events for piece in block.parse())
    except DataError as error:
        raise DataError(f"{arguments.file}: {error}") from None


def _try(arguments: argparse.Namespace) -> int:
    pipeline = Pipeline.from_file(arguments.script, **_options(arguments))
    batches = _samples(arguments, pipeline)
    if arguments.counts:
        for batch in batches:
            pipeline.route(batch)
    else:
        events = (batch.slice(row, 1) for batch in batches for row in range(len(batch)))
        for event in islice(events, arguments.limit):
            _show([*tracing.trace(pipeline, event), ""])
    _show(tracing.counts(pipeline))
    return 0


def _differences(case: cases.Case, folder: Path, arguments: argparse.Namespace) -> list[str]:
    """Each case has a pipeline of its own, so that none remembers another's events."""
    if case.script is None:
        if arguments.script is None:
            raise ProgrammingError(f"the case '{case.name}' holds no script; give --script")
        return [
            *cases.differences(case, Pipeline.from_file(arguments.script, **_options(arguments)))
        ]
    try:
        return [
            *cases.differences(case, Pipeline(case.script, folder=folder, **_options(arguments)))
        ]
    except Error as error:
        return str(error).splitlines()


def _test(arguments: argparse.Namespace) -> int:
    every = [(file, case) for file in arguments.files for case in cases.read_cases(file)]
    failed = 0
    for file, case in every:
        if differences := _differences(case, file.parent, arguments):
            failed += 1
            _show([f"FAIL {file}: {case.name}", *(f"  {line}" for line in differences)])
    print(f"{len(every) - failed} of {len(every)} cases pass")
    return int(failed > 0)


def _explain(arguments: argparse.Namespace) -> int:
    pipeline = Pipeline.from_file(arguments.script, **_options(arguments))
    _show(
        as_mermaid(pipeline.graph) if arguments.format == "mermaid" else tracing.outline(pipeline)
    )
    return 0
