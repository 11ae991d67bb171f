"""Who is asking, and what they may do. Embedded, the caller may do everything."""

import re
from dataclasses import dataclass
from enum import IntEnum

from opsql.errors import ProgrammingError

Grant = tuple[str, ...]
"""A table's name of one to three parts, in which `*` is a wildcard."""

# In an Elasticsearch name these join or compute other names, so a wildcard must not cover them.
_WILDCARD = "[^,:<>/]*"


class AccessError(ProgrammingError):
    """The caller is known, and may not do this."""


class Role(IntEnum):
    READ = 1
    WRITE = 2
    ADMIN = 3


@dataclass(frozen=True)
class Access:
    user: str = "opsql"
    role: Role = Role.ADMIN
    tables: tuple[Grant, ...] | None = None
    """None grants every table that the role may use."""
    may_create: bool = True
    may_change: bool = True
    """False leaves the role only its right to read."""

    @property
    def is_unlimited(self) -> bool:
        return self.role is Role.ADMIN and self.tables is None

    def require(self, role: Role, action: str) -> None:
        if role > Role.READ and not self.may_change:
            raise AccessError(f"{action} cannot be run from a page or a dashboard")
        if self.role < role:
            raise AccessError(f"{action} needs the role '{role.name.lower()}'")

    def require_creation(self, name: str) -> None:
        self.require(Role.WRITE if self.may_create else Role.ADMIN, f"creating '{name}'")


def covers(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(_WILDCARD.join(map(re.escape, pattern.split("*"))), name))
