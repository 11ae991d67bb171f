"""A pipeline's script file, compiled again when it changes."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from opsql.engine.flows.definition import Definition
from opsql.errors import Error, OperationalError, ProgrammingError

if TYPE_CHECKING:
    from opsql.engine.pipeline import Pipeline

# A file that is being saved may be valid and yet lack its masking, so it must stand for this long.
SETTLE_SECONDS = 1.0


class Script:
    def __init__(
        self,
        definition: Definition,
        fetch_table: Callable[[str], pa.Table],
        check: Callable[[Pipeline], None],
    ) -> None:
        self._definition, self._fetch_table, self._check = definition, fetch_table, check
        self._tried = self._seen = self._read()
        self._seen_at = time.monotonic()
        self.current = self._compile(self._tried) if definition.script else None

    def is_due(self) -> bool:
        """Whether it has a new text that has settled. Cheap enough to ask for every batch."""
        if time.monotonic() - self._seen_at < SETTLE_SECONDS:
            return False
        if (text := self._read()) == self._seen != self._tried:
            return True
        self._seen, self._seen_at = text, time.monotonic()
        return False

    def renew(self) -> None:
        """After an error the old script stays."""
        self._tried, self._seen_at = self._seen, time.monotonic()
        try:
            self.current = self._compile(self._seen)
        except OperationalError:
            # A lookup table that is out of reach is no fault of the text.
            self._tried = ""
            raise

    def _read(self) -> bytes | str:
        """Its bytes, or why it has none."""
        try:
            return self._definition.script.read_bytes() if self._definition.script else b""
        except OSError as error:
            return error.strerror or str(error)

    def _compile(self, content: bytes | str) -> Pipeline:
        from opsql.engine.pipeline import Pipeline

        definition = self._definition
        try:
            if isinstance(content, str) or not content.strip():
                raise ProgrammingError(content if isinstance(content, str) else "it is empty")
            pipeline = Pipeline(
                content.decode("utf-8-sig"),
                zone=definition.zone,
                parameters=definition.parameters,
                fetch_table=self._fetch_table,
                folder=definition.script.parent if definition.script else Path(),
            )
            self._check(pipeline)
        except OperationalError:
            raise
        except (Error, UnicodeDecodeError) as error:
            raise ProgrammingError(f"{definition.script}: {error}") from None
        return pipeline
