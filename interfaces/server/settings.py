"""The `[server]` section of opsql.toml."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from opsql.engine.config import Config


@dataclass(frozen=True)
class ServerSettings:
    max_body_bytes: int
    """Of one request, after decompression."""
    max_pending_bytes: int
    """Of all ingest requests that have not been answered, as they were sent."""
    max_queries: int
    query_seconds: float
    idle_seconds: float
    """A Trino client that does not ask for its next page within this has gone."""
    anyone_creates: bool
    scripts: Mapping[str, Path]

    @staticmethod
    def read(config: Config) -> ServerSettings:
        section = config.server.allow(
            "max_body", "max_pending", "max_queries", "idle_timeout", "create_tables", "scripts"
        )
        if (creators := section.text("create_tables")) not in (None, "write", "admin"):
            raise section.error('must be "write" or "admin"', "create_tables")
        scripts, body = section.section("scripts"), section.size_bytes("max_body") or 2**26
        return ServerSettings(
            max_body_bytes=body,
            max_pending_bytes=max(section.size_bytes("max_pending") or 2**28, body),
            max_queries=section.count("max_queries") or 256,
            query_seconds=config.timeout_seconds or 600,
            idle_seconds=section.seconds("idle_timeout") or 300,
            anyone_creates=creators != "admin",
            scripts={
                table: section.file.parent / Path(scripts.required_text(table)).expanduser()
                for table in scripts.values
            },
        )
