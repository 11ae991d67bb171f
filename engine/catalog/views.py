"""Views: small files in a home, or records in a cluster's metadata."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import orjson

from opsql.errors import CorruptionError, ProgrammingError
from opsql.storage.disk import Disk
from opsql.storage.metadata import ABSENT, Metadata

_PREFIX = "view/"
_SUFFIX = ".json"
_LONGEST_FILE_NAME = 255


@dataclass(frozen=True)
class View:
    sql: str
    catalog: str
    schema: str
    """With `catalog`, where the names in `sql` were looked up when the view was made."""


class Views:
    def __init__(self, home: Path) -> None:
        self._folder = home / "views"

    def _file(self, name: str) -> Path:
        return self._folder / (quote(name, safe="") + _SUFFIX)

    def names(self) -> list[str]:
        return sorted(unquote(file.stem) for file in self._folder.glob(f"*{_SUFFIX}"))

    def __contains__(self, name: str) -> bool:
        file = self._file(name)
        return len(file.name) <= _LONGEST_FILE_NAME and file.exists()

    def get(self, name: str) -> View | None:
        file = self._file(name)
        if name not in self:
            return None
        try:
            return View(**orjson.loads(file.read_bytes()))
        except FileNotFoundError:
            return None
        except orjson.JSONDecodeError, TypeError:
            raise CorruptionError(f"{file} does not hold a view; drop the view") from None

    def put(self, name: str, view: View, *, replace: bool) -> None:
        file = self._file(name)
        if len(file.name) > _LONGEST_FILE_NAME:
            raise ProgrammingError("the view's name is too long")
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            draft = Path(scratch, "draft")
            with draft.open("wb") as output:
                output.write(orjson.dumps(asdict(view)))
                output.flush()
                os.fsync(output.fileno())
            try:
                (os.replace if replace else os.link)(draft, file)
            except FileExistsError:
                raise ProgrammingError(f"view '{name}' already exists") from None
        Disk().sync(self._folder)

    def drop(self, name: str) -> None:
        self._file(name).unlink(missing_ok=True)
        Disk().sync(self._folder)


class SharedViews:
    def __init__(self, metadata: Callable[[], Metadata]) -> None:
        self._metadata = metadata

    def names(self) -> list[str]:
        return sorted(key.removeprefix(_PREFIX) for key in self._metadata().scan(_PREFIX))

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def get(self, name: str) -> View | None:
        record = self._metadata().get(_PREFIX + name)
        return View(**orjson.loads(record.value)) if record else None

    def put(self, name: str, view: View, *, replace: bool) -> None:
        key = _PREFIX + name
        if not self._metadata().swap({} if replace else {key: ABSENT}, {key: orjson.dumps(view)}):
            raise ProgrammingError(f"view '{name}' already exists")

    def drop(self, name: str) -> None:
        self._metadata().swap({}, {_PREFIX + name: None})
