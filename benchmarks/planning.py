"""Times the way from a search's text to its plan, and a whole small query through the driver."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import opsql
from opsql.engine.catalog.directory import Directory
from opsql.engine.catalog.scope import Scope
from opsql.engine.config import load_config
from opsql.engine.execution.control import Control
from opsql.engine.execution.executor import Executor
from opsql.engine.queries import Queries
from opsql.engine.session import Session

NEW_TARGET_MS = 2
SEEN_TARGET_MS = 0.3
SEARCHES = (
    "source=logs word{n} | stats count()",
    "source=logs word{n} status>={n} earliest=-1h | stats count() by host",
    'source=logs "word{n} refused" host=web-{n} | sort -ts | head 100',
    "source=logs status>={n} | top 10 host",
    "source=logs word{n} | stats count() by span(ts, 1h), level",
)


def _median_ms(step: Callable[[int], object], rounds: int) -> float:
    times = []
    for number in range(rounds):
        started = time.perf_counter()
        step(number)
        times.append(time.perf_counter() - started)
    return median(times) * 1000


def _measure(home: Path, search: str, rounds: int) -> tuple[float, float, float]:
    config, session = load_config(home), Session()
    directory, executor = Directory(home, config), Executor(config.memory_limit_bytes)

    def plan(queries: Queries, number: int) -> None:
        scope = Scope(directory, session, Control())
        queries.prepare(search.format(n=number), (), scope, is_sql=False)
        scope.control.close()

    remembering = Queries(executor, config.trino)
    new = _median_ms(lambda number: plan(Queries(executor, config.trino), number), rounds)
    seen = _median_ms(lambda number: plan(remembering, number), rounds)
    directory.catalogs.close()
    with opsql.connect(home) as conn:
        cursor = conn.cursor()
        whole = _median_ms(lambda n: cursor.execute(search.format(n=n)).fetchall(), rounds)
    return new, seen, whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as home:
        with opsql.connect(home) as conn:
            same = {"ts": "2024-01-01T00:00:00Z", "level": "info", "service": "api"}
            own = ({"host": f"web-{n}", "status": n, "message": f"word{n}"} for n in range(1000))
            conn.append("logs", (same | fields for fields in own))
            conn.engine.store.store.seal("logs")
        print(f"Median ms. Targets: new plan {NEW_TARGET_MS}, seen shape {SEEN_TARGET_MS}.")
        print("new plan  seen shape  whole query")
        for search in SEARCHES:
            new, seen, whole = _measure(Path(home), search, rounds)
            print(f"{new:8.2f}  {seen:10.3f}  {whole:11.3f}  {search}")


if __name__ == "__main__":
    main()
