"""`opsql search`: shows matching events, newest first, from a table or straight from files."""

import argparse
import os
import re
import sys
from collections.abc import Iterable
from functools import partial

import pyarrow as pa

from opsql.connectors.files.names import expand
from opsql.connectors.files.reading import Reading
from opsql.engine.ingest.file_search import Gathering
from opsql.engine.ingest.ordered import work_ahead
from opsql.interfaces.cli.search_lines import LineWriter
from opsql.timestamps import check_zone
from opsql.tokens import Phrase

_WORD = re.compile(r'"([\w .:/-]+)"(?!\S)|((?!(?i:and|or|not|search)(?!\S))\w[\w.*-]*)(?!\S)|(\S)')
_BATCH_ROWS = 2**14


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="a search, such as 'timeout | top 5 host'")
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="a file, folder or glob; - is standard input"
    )
    parser.add_argument("--table", help="searched if there is no FILE and no source= in TEXT")
    parser.add_argument("--follow", action="store_true", help="keep showing events as they come")
    parser.add_argument("--format", choices=("lines", "table", "jsonl", "csv"), default="lines")
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")
    parser.add_argument("--tz", default="UTC", metavar="ZONE", help="the time zone (default: UTC)")
    parser.add_argument("--encoding", default="utf-8", help="of the files (default: utf-8)")
    parser.add_argument("--date-order", choices=("dmy", "mdy"), help="of CSV times like 01/02/2024")


def run(arguments: argparse.Namespace) -> int:
    check_zone(arguments.tz)
    gathering = None
    if arguments.files:
        names = expand(arguments.files, must_exist=not arguments.follow)
        words = None if arguments.follow else plain_words(arguments.text)
        gathering = Gathering(
            Reading(encoding=arguments.encoding, date_order=arguments.date_order),
            arguments.tz,
            words or _required_phrases(arguments.text),
            names_files=names != arguments.files[:1],
            words_only=bool(words) and arguments.format == "lines",
        )
        if not arguments.follow:
            gathering.read(names)
        # Loading the query engine takes longer than looking through a gigabyte.
        if words and arguments.format == "lines" and gathering.spool.is_in_memory:
            events = gathering.newest_first().to_batches(_BATCH_ROWS)
            write_lines(events, words, arguments, bare=gathering.is_all_text)
            return 0 if gathering.is_complete else 1
    from opsql.interfaces.cli.search_queries import run_query

    run_query(arguments, gathering)
    return 0 if gathering is None or gathering.is_complete else 1


def plain_words(text: str) -> tuple[Phrase, ...] | None:
    """The words and quoted phrases of a search that is nothing more."""
    found = _WORD.findall(text)
    if any(other for _, _, other in found):
        return None
    return tuple(Phrase(quoted or bare) for quoted, bare, _ in found)


def _required_phrases(text: str) -> tuple[Phrase, ...]:
    from opsql.translators.search import required_phrases

    return required_phrases(text)


def write_lines(
    events: Iterable[pa.RecordBatch],
    phrases: tuple[Phrase, ...],
    arguments: argparse.Namespace,
    *,
    bare: bool,
) -> None:
    on_terminal = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    colour = arguments.color == "always" or (arguments.color == "auto" and on_terminal)
    writer = LineWriter(phrases, arguments.tz, colour=colour)
    for _, lines in work_ahead(partial(writer.render, bare=bare), filter(len, events)):
        sys.stdout.buffer.write(lines.result())
