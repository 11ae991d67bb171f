"""Tables taken as they last were, and checked while the query is already on its way."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any

from opsql.connectors.contract import Connector, Table
from opsql.engine.execution.control import POLL_SECONDS, Control
from opsql.schema import TableName


class Guesses:
    """Those of one statement. Nothing that rests on them is shown until they `hold`."""

    def __init__(self, checkers: ThreadPoolExecutor) -> None:
        self._checkers = checkers
        self._recalled: list[tuple[Connector, TableName, Table]] = []
        self._checks: list[Future[bool]] = []

    def recall(self, connector: Connector, name: TableName) -> Table | None:
        recall = getattr(connector, "recall_table", None)
        table: Table | None = recall and recall(name.schema, name.table)
        if table is not None:
            self._recalled.append((connector, name, table))
        return table

    def check(self) -> None:
        """Best called once the query is planned, so that the checks run while it waits."""
        recalled, self._recalled = self._recalled, []
        self._checks += (self._checkers.submit(_is_unchanged, *guess) for guess in recalled)

    def hold(self, control: Control) -> bool:
        self.check()
        while self._checks and wait(self._checks, POLL_SECONDS).not_done:
            control.check()
        return all(not check.exception() and check.result() for check in self._checks)


def _is_unchanged(connector: Connector, name: TableName, recalled: Any) -> bool:
    current: Any = connector.open_table(name.schema, name.table)
    if current is None:
        return False
    with closing(current):
        return current.definition is recalled.definition
