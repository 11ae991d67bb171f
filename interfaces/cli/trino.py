"""`opsql trino`: writes the catalog files that a Trino cluster needs."""

import argparse
from pathlib import Path

from opsql.engine.config import load_config
from opsql.engine.home import resolve_home
from opsql.engine.trino.catalog_files import catalog_files
from opsql.errors import ProgrammingError
from opsql.interfaces.terminal import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="such as Trino's etc/catalog")


def run(arguments: argparse.Namespace) -> int:
    files = dict(catalog_files(load_config(resolve_home(arguments.home))))
    if not files:
        raise ProgrammingError("opsql.toml has no [store.objects], and no catalog that Trino reads")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    status = 0
    for name, text in files.items():
        path = arguments.folder / f"{name}.properties"
        if isinstance(text, ProgrammingError):
            say(f"opsql: {name} is left out: {text}")
        elif path.exists() and path.read_text() != text:
            say(f"opsql: {path} is there and differs; move it away first")
            status = 1
        else:
            path.touch(0o600)
            path.write_text(text)
            print(path)
    return status
