"""`opsql store`: look at the store, check it, tidy it, back it up."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from opsql.engine.config import load_config
from opsql.engine.home import resolve_home, store_folder
from opsql.errors import CorruptionError, ProgrammingError
from opsql.interfaces.cli.actions import action_adder
from opsql.interfaces.cli.definitions import copy_definitions
from opsql.interfaces.formats.columns import print_columns
from opsql.storage import backup, inspection
from opsql.storage.consumers import committed_positions
from opsql.storage.manifest import Part, State
from opsql.storage.store import Store

_UNITS = ("B", "kB", "MB", "GB", "TB")


def configure(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser, _tables)
    add("tables", _tables, "list the tables with their rows and sizes (the default)")
    add("show", _show, "list a table's ledgers, segments and consumer groups").add_argument("table")
    for command in (
        add("verify", _verify, "check every checksum, and rebuild damaged indexes"),
        add("compact", _compact, "seal all ledgers, merge small segments and apply retention"),
    ):
        command.add_argument("tables", metavar="table", nargs="*", help="default: all")
    for command in (
        add("backup", _backup, "copy the store to a new folder, while it is in use"),
        add("restore", _restore, "copy a backup into a home that has no store"),
    ):
        command.add_argument("folder", type=Path)
    discard = add("discard", _discard, "give up a damaged ledger or segment, with its rows")
    discard.add_argument("table")
    discard.add_argument("number", type=int, help="as in the name of its file")


def run(arguments: argparse.Namespace) -> int:
    home = resolve_home(arguments.home)
    folder = store_folder(home)
    if arguments.action == _restore:
        return _restore(folder, arguments)
    settings = load_config(home).store
    if not (folder.is_dir() or settings.cluster):
        raise ProgrammingError(f"{home} has no store yet; `opsql ingest` starts one")
    with Store(folder, settings) as store:
        status: int = arguments.action(store, arguments)
        return status


def _tables(store: Store, _: argparse.Namespace) -> int:
    lines, status = [], 0
    for name in store.tables():
        try:
            parts = inspection.describe(store, name)
        except CorruptionError as damage:
            status = _report([damage])
            continue
        live = [part for part in parts if part.state not in (State.DRAFT, State.DELETED)]
        segments = sum(part.state is State.SEALED for part in live)
        rows, size = sum(part.rows for part in live), sum(part.stored_bytes for part in parts)
        lines.append((name, f"{rows:,}", segments, len(live) - segments, _size(size)))
    print_columns(("table", "rows", "segments", "ledgers", "size"), lines)
    return status


def _show(store: Store, arguments: argparse.Namespace) -> int:
    parts = inspection.describe(store, arguments.table)
    print_columns(("part", "partition", "state", "rows", "size"), map(_part_line, parts))
    manifest = store.table(arguments.table).manifest()
    if manifest and (groups := committed_positions(store.site, manifest.id)):
        print()
        lines = [(group, *at) for group, kept in groups.items() for at in sorted(kept.items())]
        print_columns(("group", "partition", "next position"), lines)
    return 0


def _part_line(part: Part) -> Sequence[object]:
    name = f"{'ledger' if part.placement else 'segment'} {part.number}"
    return name, part.partition, part.state, f"{part.rows:,}", _size(part.stored_bytes)


def _verify(store: Store, arguments: argparse.Namespace) -> int:
    status = 0
    for name in _chosen(store, arguments):
        damaged = _report(inspection.verify(store, name))
        print(f"{name}: {'damaged' if damaged else 'ok'}")
        status |= damaged
    return status


def _compact(store: Store, arguments: argparse.Namespace) -> int:
    for name in _chosen(store, arguments):
        store.compact(name)
    store.maintain()
    return _tables(store, arguments)


def _backup(store: Store, arguments: argparse.Namespace) -> int:
    names = backup.back_up(store, arguments.folder)
    site = store.site
    copy_definitions(site if site.is_shared else resolve_home(arguments.home), arguments.folder)
    for name in names:
        print(f"{name}: copied and verified")
    return 0


def _restore(folder: Path, arguments: argparse.Namespace) -> int:
    backup.restore(arguments.folder, folder)
    copy_definitions(arguments.folder, resolve_home(arguments.home))
    print(f"restored to {folder}")
    return 0


def _discard(store: Store, arguments: argparse.Namespace) -> int:
    inspection.discard(store, arguments.table, arguments.number)
    return 0


def _chosen(store: Store, arguments: argparse.Namespace) -> list[str]:
    known = store.tables()
    for name in arguments.tables:
        if name not in known:
            raise store.unknown_table(name)
    return arguments.tables or known


def _report(damages: Iterable[CorruptionError]) -> int:
    status = 0
    for damage in damages:
        print(f"opsql: {damage}", file=sys.stderr)
        status = 1
    return status


def _size(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, len(_UNITS) - 1)
    return f"{size / 1000**power:.{min(power, 1)}f} {_UNITS[power]}"
