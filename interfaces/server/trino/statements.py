"""The statements that belong to the protocol: preparing, executing and killing."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus

import pyarrow as pa

from opsql.engine.engine import Engine
from opsql.engine.language import SPACE, sql_keyword
from opsql.engine.result import Result
from opsql.engine.session import Session
from opsql.engine.values import to_python
from opsql.errors import ProgrammingError, unknown_name
from opsql.interfaces.server.running import Query
from opsql.interfaces.server.trino.client_state import changes
from opsql.translators.sql.types import from_arrow

_NAME = r'(\w+|"[^"]+")'
_STRING = r"'((?:[^']|'')*+)'"
_USING = r"(?:\s+USING\b(.+))?"
_KILL = rf"CALL\s+system\.runtime\.kill_query\s*\(\s*(?:query_id\s*=>\s*)?{_STRING}.*"


@dataclass
class Statements:
    """Runs one text of a client."""

    engine: Engine
    query: Query
    session: Session
    prepared: Mapping[str, str]
    kill: Callable[[str], None]
    headers: list[tuple[str, str]] = field(default_factory=list)
    """For the reply, to change what the client keeps."""
    update_type: str | None = None

    def run(self, text: str) -> Result:
        forms: dict[str, Callable[..., Result]] = {
            rf"PREPARE\s+{_NAME}\s+FROM\s(.+)": self._prepare,
            rf"DEALLOCATE\s+PREPARE\s+{_NAME}": self._deallocate,
            rf"EXECUTE\s+IMMEDIATE\s*{_STRING}{_USING}": self._execute_immediately,
            rf"EXECUTE\s+{_NAME}{_USING}": lambda name, using: self._execute(
                self._find(name), using
            ),
            rf"DESCRIBE\s+OUTPUT\s+{_NAME}": self._describe_output,
            rf"RESET\s+SESSION\s+{_NAME}": self._reset,
            _KILL: self._kill,
        }
        for form, run in forms.items():
            if found := re.fullmatch(rf"(?is){SPACE}*+{form}", text.rstrip("; \t\r\n")):
                return run(*found.groups())
        return self._run(text, ())

    def _run(self, text: str, parameters: Sequence[Any]) -> Result:
        self.query.text = text
        result = self._start(text, parameters)
        self.headers += changes(self.session, result.session or self.session)
        self.update_type = None if result.schema else sql_keyword(text)
        return result

    def _start(self, text: str, parameters: Sequence[Any]) -> Result:
        return self.engine.execute(
            text, parameters, self.session, control=self.query.control.part()
        )

    def _find(self, name: str) -> str:
        if (name := name.strip('"')) not in self.prepared:
            raise ProgrammingError(unknown_name("prepared statement", name, self.prepared))
        return self.prepared[name]

    def _execute(self, text: str, using: str | None) -> Result:
        # The log gets the statement, and not the values.
        self.query.text = text
        columns = self._start(f"SELECT {using}", ()).read_all().columns if using else []
        if any(len(column) != 1 for column in columns):
            raise ProgrammingError("USING takes one value for each '?'")
        return self._run(text, [to_python(column.combine_chunks())[0] for column in columns])

    def _execute_immediately(self, quoted: str, using: str | None) -> Result:
        return self._execute(quoted.replace("''", "'"), using)

    def _told(self, update_type: str, header: str, *values: str) -> Result:
        self.update_type = update_type
        self.headers.append((header, "=".join(map(quote_plus, values))))
        return Result()

    def _prepare(self, name: str, text: str) -> Result:
        return self._told("PREPARE", "X-Trino-Added-Prepare", name.strip('"'), text.strip())

    def _deallocate(self, name: str) -> Result:
        self._find(name)
        return self._told("DEALLOCATE", "X-Trino-Deallocated-Prepare", name.strip('"'))

    def _reset(self, name: str) -> Result:
        return self._told("RESET SESSION", "X-Trino-Clear-Session", name.strip('"'))

    def _kill(self, query_id: str) -> Result:
        self.kill(query_id)
        self.update_type = "CALL"
        return Result()

    def _describe_output(self, name: str) -> Result:
        schema = self.engine.output_of(self._find(name), self.session, self.query.control.part())
        blank, types = [""] * len(schema), [str(from_arrow(of)) for of in schema.types]
        columns: dict[str, list[Any]] = {"Column Name": schema.names}
        columns |= {"Catalog": blank, "Schema": blank, "Table": blank, "Type": types}
        columns |= {"Type Size": [0] * len(schema), "Aliased": [False] * len(schema)}
        described = pa.record_batch(columns)
        return Result(described.schema, [described])
