"""Finds the files that a user's names and patterns stand for."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from opsql.connectors.files.content import STANDARD_INPUT
from opsql.errors import ProgrammingError, unknown_name

_COMPRESSED = r"\.(?:gz|zst|zstd|bz2)"
_STAMP = r"[._-]\d[\dT._:-]*"


def expand(patterns: Iterable[str], *, must_exist: bool = True) -> list[str]:
    """Each name once. A folder stands for the files directly in it."""
    names: list[str] = []
    for pattern in patterns:
        path = Path(pattern)
        if pattern == STANDARD_INPUT or (path.exists() and not path.is_dir()):
            names.append(pattern)
            continue
        wanted = f"{glob.escape(pattern)}/*" if path.is_dir() else str(path.expanduser())
        matches = glob.iglob(wanted, recursive=True)  # noqa: PTH207
        found = sorted(name for name in matches if Path(name).is_file())
        if must_exist and not found:
            raise ProgrammingError(_nothing_at(path))
        names += found
    return list(dict.fromkeys(names))


def _nothing_at(path: Path) -> str:
    if path.is_dir():
        return f"the folder '{path}' holds no files"
    if glob.escape(str(path)) != str(path):
        return f"no file matches '{path}'"
    return unknown_name("file", str(path), map(str, path.parent.glob("*")))


def without_compression(name: str) -> str:
    return re.sub(f"{_COMPRESSED}$", "", name)


def unrotated(name: str) -> str:
    """`app.log` for `app.log.1`, `app.log-20240301.gz` and `app.log.gz`."""
    return re.sub(f"{_STAMP}$", "", without_compression(name))


def may_be_rotated(name: str, original: str) -> bool:
    """Also takes `app-2024-03-01.log` and `app.log.old`, which need their content as proof."""
    stem = re.escape(Path(unrotated(original)).stem)
    shape = rf"{stem}(?:{_STAMP})?(?:\.[^.]+)??(?:{_STAMP}|\.old)?(?:{_COMPRESSED})?"
    return name != unrotated(original) and re.fullmatch(shape, name) is not None
