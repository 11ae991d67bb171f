"""A table of opsql.toml. A mistake is reported with the file, the key and what would be right."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsql.errors import ProgrammingError, unknown_name

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|([^.]+)')
_QUANTITY = re.compile(r"(\d+(?:\.\d+)?) ?([A-Za-z]+)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"B": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("KMGT", start=1)
    for suffix, base in (("B", 1000), ("iB", 1024))
}
_TYPE_NAMES = {str: "a string", int: "a whole number", dict: "a table", list: "an array"}


def name_parts(name: str) -> tuple[str, ...]:
    """Of a table's name as SQL writes it, such as `es.default."app-*"`."""
    return tuple(bare or quoted.replace('""', '"') for quoted, bare in _NAME_PART.findall(name))


@dataclass(frozen=True)
class Section:
    """One table of the file, which knows its own place and so can word its errors."""

    values: Mapping[str, Any]
    file: Path
    place: str = ""

    def error(self, reason: str, key: str | None = None) -> ProgrammingError:
        place = self.place if key is None else self._place_of(key)
        return ProgrammingError(": ".join(filter(None, (str(self.file), place, reason))))

    def _place_of(self, key: str) -> str:
        return f"{self.place}.{key}" if self.place else key

    def allow(self, *keys: str) -> Section:
        for key in self.values:
            if key not in keys:
                raise self.error(unknown_name("setting", key, keys))
        return self

    def get[T](self, key: str, kind: type[T]) -> T | None:
        value = self.values.get(key)
        if value is not None and type(value) is not kind:
            raise self.error(f"must be {_TYPE_NAMES[kind]}", key)
        return value

    def text(self, key: str) -> str | None:
        text: str | None = self._expand(self.get(key, str), key)
        return text

    def required_text(self, key: str) -> str:
        if not (text := self.text(key)):
            raise self.error(f"'{key}' is missing")
        return text

    def name_parts(self, key: str) -> tuple[str, ...]:
        if not (parts := name_parts(self.required_text(key))):
            raise self.error("must name a table", key)
        return parts

    def count(self, key: str) -> int | None:
        count = self.get(key, int)
        if count is not None and count < 1:
            raise self.error("must be at least 1", key)
        return count

    def seconds(self, key: str) -> float | None:
        return self._quantity(key, _SECONDS, '"90s" or "30d"')

    def size_bytes(self, key: str) -> int | None:
        size = self._quantity(key, _BYTES, '"500MB" or "2GiB"')
        return None if size is None else int(size)

    def _quantity(self, key: str, units: Mapping[str, float], examples: str) -> float | None:
        if key not in self.values:
            return None
        found = _QUANTITY.fullmatch(str(self._expand(self.values[key], key)))
        if not found or found[2] not in units or not float(found[1]):
            raise self.error(f"must be a positive amount with a unit, such as {examples}", key)
        return float(found[1]) * units[found[2]]

    def section(self, key: str) -> Section:
        return Section(self.get(key, dict) or {}, self.file, self._place_of(key))

    def sections(self) -> dict[str, Section]:
        return {key: self.section(key) for key in self.values}

    def array(self, key: str) -> list[Section]:
        members = enumerate(self.get(key, list) or (), start=1)
        numbered = {f"{key}[{number}]": member for number, member in members}
        return list(Section(numbered, self.file, self.place).sections().values())

    def expanded(self) -> dict[str, Any]:
        return {k: self._expand(v, k) for k, v in self.values.items()}

    def _expand(self, value: Any, key: str) -> Any:
        """Done on use, so that one catalog's unset secret does not stop queries on the others."""

        def substitute(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            if found[2] not in os.environ:
                raise self.error(f"the environment variable {found[2]} is not set", key)
            return os.environ[found[2]]

        if isinstance(value, dict):
            return {name: self._expand(member, key) for name, member in value.items()}
        if isinstance(value, list):
            return [self._expand(member, key) for member in value]
        return _VARIABLE.sub(substitute, value) if isinstance(value, str) else value
