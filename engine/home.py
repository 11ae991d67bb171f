"""The folder that holds the store, the views and opsql.toml."""

import os
from pathlib import Path

import platformdirs


def resolve_home(chosen: Path | None) -> Path:
    """`--home`, else OPSQL_HOME, else the platform's data folder. Nothing is created."""
    home = chosen or os.environ.get("OPSQL_HOME") or platformdirs.user_data_path("opsql")
    return Path(home).expanduser().absolute()


def store_folder(home: Path) -> Path:
    return home / "store"
