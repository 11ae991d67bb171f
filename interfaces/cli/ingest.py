"""`opsql ingest`: loads files into a table."""

import argparse
import json
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opsql.connectors.files.reading import FORMATS, Reading
from opsql.engine.catalog.directory import Directory
from opsql.engine.config import load_config
from opsql.engine.home import resolve_home
from opsql.engine.ingest import Summary, ingest
from opsql.errors import ProgrammingError
from opsql.interfaces.terminal import showing_progress
from opsql.storage.settings import ERRORS_TABLE

if TYPE_CHECKING:
    from opsql.engine.pipeline import Pipeline


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a file, folder or glob; - is standard input"
    )
    parser.add_argument("--table", required=True, help="made if it does not exist")
    parser.add_argument("--script", type=Path, metavar="FILE", help="a processing script")
    parser.add_argument(
        "--schema", type=Path, metavar="FILE", help='JSON such as {"client.ip": "ip"}'
    )
    parser.add_argument("--time-field", metavar="FIELD", help="the field with each event's time")
    parser.add_argument(
        "--tz", default="UTC", metavar="ZONE", help="the zone of zoneless times (default: UTC)"
    )
    parser.add_argument("--format", choices=FORMATS, help="(default: by content and name)")
    parser.add_argument("--encoding", default="utf-8", help="(default: utf-8)")
    parser.add_argument("--date-order", choices=("dmy", "mdy"), help="of CSV times like 01/02/2024")
    parser.add_argument("--follow", action="store_true", help="keep loading until interrupted")


def run(arguments: argparse.Namespace) -> int:
    schema = arguments.schema and _read_schema(arguments.schema)
    summary = Summary()
    # The query engine is slow to import, and only a script's lookups need it.
    home = resolve_home(arguments.home)
    directory = Directory(home, load_config(home))
    with closing(directory.catalogs):
        pipeline = arguments.script and _compile(arguments.script, arguments.tz, home)
        directory.require_writable(arguments.table, directory.access)
        with _reporting(summary, arguments.table):
            ingest(
                directory.catalogs.store,
                arguments.files,
                arguments.table,
                pipeline=pipeline,
                schema=schema,
                time_field=arguments.time_field,
                zone=arguments.tz,
                reading=Reading(arguments.format, arguments.encoding, arguments.date_order),
                follow_until=_interruption() if arguments.follow else None,
                summary=summary,
            )
    return 0


def _read_schema(file: Path) -> Any:
    try:
        schema = json.loads(file.read_bytes())
    except ValueError as error:
        raise ProgrammingError(f"{file}: a schema is JSON, and this is not: {error}") from None
    if not isinstance(schema, dict):
        raise ProgrammingError(f'{file}: a schema is an object, such as {{"status": "long"}}')
    return schema


def _compile(file: Path, zone: str, home: Path) -> Pipeline:
    from opsql.engine.pipeline import Pipeline
    from opsql.interfaces.cli.pipeline import fetch_table

    return Pipeline.from_file(file, zone=zone, fetch_table=partial(fetch_table, home))


def _interruption() -> threading.Event:
    """The first signal lets the load end in good order, and a second one does not wait."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The main thread may be inside the event's lock just now.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


@contextmanager
def _reporting(summary: Summary, table: str) -> Iterator[None]:
    started, succeeded = time.monotonic(), False
    try:
        with showing_progress(partial(_progress, summary)):
            yield
        succeeded = True
    finally:
        if succeeded or summary.rows.total():
            print(_closing_words(summary, table, time.monotonic() - started), file=sys.stderr)


def _progress(summary: Summary) -> str:
    events, share = sum(list(summary.rows.values())), summary.share_done
    done = f", {share:.0%}" if share is not None and share < 1 else ""
    return _counted(events, "event") + done if events else ""


def _closing_words(summary: Summary, table: str, seconds: float) -> str:
    rows = {name: count for name, count in summary.rows.items() if count}
    failed = rows.pop(ERRORS_TABLE, 0)
    if not rows and not failed:
        return f"nothing new for {table}"
    tables = ", ".join(f"{_counted(n, 'event')} into {name}" for name, n in rows.items())
    source = f"{_counted(len(summary.files), 'file')}, {summary.bytes_read / 1e6:,.1f} MB"
    words = f"loaded {tables or 'no events'} ({source}, {seconds:.1f} s)"
    if failed:
        words += f"\n{_counted(failed, 'event')} failed; see: opsql query 'source={ERRORS_TABLE}'"
    return words


def _counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
