"""`opsql cluster`: see the bookies, move them in and out of service, and bring a home in."""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from opsql.engine.config import load_config
from opsql.engine.home import resolve_home, store_folder
from opsql.errors import ProgrammingError
from opsql.interfaces.cli.actions import action_adder
from opsql.interfaces.cli.definitions import copy_definitions
from opsql.interfaces.formats.columns import print_columns
from opsql.storage.cluster import moving, repair
from opsql.storage.cluster.joining import join
from opsql.storage.cluster.roster import NodeState, name_of
from opsql.storage.site import METADATA_FILE, TABLES_FOLDER
from opsql.storage.store import Store

_BEFORE_FOLDER = "store-before-cluster"


def open_cluster(chosen_home: Path | None) -> Store:
    home = resolve_home(chosen_home)
    settings = load_config(home).store
    if settings.cluster is None:
        raise ProgrammingError(f"{home}/opsql.toml has no [cluster]")
    return Store(join(store_folder(home), settings))


def configure(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser, _status)
    add("status", _status, "list the bookies, and the ledgers that are short of copies")
    for state, summary in {
        NodeState.ONLINE: "let bookies take reads and writes",
        NodeState.READ_ONLY: "give bookies no more writes",
    }.items():
        command = add(state, _move, summary)
        command.add_argument("names", metavar="NAME", nargs="+")
        command.set_defaults(state=state)
    drain = add("drain", _drain, "copy a bookie's ledgers to others, and take it offline")
    drain.add_argument("name", metavar="NAME")
    add("repair", _repair, "check every copy of every ledger now, and mend those that are short")
    add("import", _import, "move this home's own tables, views and tokens into the cluster")


def run(arguments: argparse.Namespace) -> int:
    with open_cluster(arguments.home) as store:
        status: int = arguments.action(store, arguments)
        return status


def _status(store: Store, _: argparse.Namespace) -> int:
    roster = repair.roster_of(store)
    members, living = roster.members().values(), roster.living()
    ledgers = list(repair.ledgers(store))
    held = Counter(node for ledger in ledgers for node in ledger.placement.nodes)
    print_columns(
        ("bookie", "state", "process", "address", "ledgers"),
        [
            (m.name, m.state, "up" if m.id in living else "down", m.address, held[m.id])
            for m in members
        ],
    )
    down, short = held.keys() - living, []
    for ledger in ledgers:
        if (lacking := repair.missing_copies(ledger, down, scrubs=False)) and ledger.now():
            names = ", ".join(map(name_of, lacking))
            short.append((ledger.table.name, ledger.part.number, ledger.part.state, names))
    print(f"\nunder-replicated ledgers: {len(short)} of {len(ledgers)}")
    if short:
        print_columns(("table", "ledger", "state", "lacking on"), short)
    return 0


def _move(store: Store, arguments: argparse.Namespace) -> int:
    for name in arguments.names:
        repair.roster_of(store).move(name, arguments.state)
        print(f"{name}: {arguments.state}")
    return 0


def _drain(store: Store, arguments: argparse.Namespace) -> int:
    repair.drain(store, arguments.name)
    print(f"{arguments.name}: offline")
    return 0


def _repair(store: Store, arguments: argparse.Namespace) -> int:
    failures = repair.repair(store, lost=())
    for failure in failures:
        print(f"opsql: {failure}", file=sys.stderr)
    return _status(store, arguments) or int(bool(failures))


def _import(store: Store, arguments: argparse.Namespace) -> int:
    home, folder = resolve_home(arguments.home), store.site.folder
    if not (folder / METADATA_FILE).exists():
        raise ProgrammingError(f"{home} has no store of its own")
    before = home / _BEFORE_FOLDER
    with Store(folder, replace(store.site.settings, cluster=None)) as own:
        for name in moving.copy_tables(own, store):
            print(f"{name}: in the cluster")
        copy_definitions(home, store.site)
        store.site.disk.make_folder(before)
    # The metadata goes last, since its absence is what says that the move is complete.
    for path in (folder / TABLES_FOLDER, *sorted(folder.glob(f"{METADATA_FILE}*"), reverse=True)):
        if path.exists():
            path.rename(before / path.name)
    store.site.disk.sync(folder)
    print(f"the old files are in {before}, which you may delete")
    return 0
