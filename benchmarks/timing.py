"""Clocks and the report that the benchmarks share."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    """Seconds, and the result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def run_measured(command: Sequence[str | os.PathLike[str]]) -> Usage:
    """Run a program to its end, discarding what it prints unless it fails."""
    # Linux counts a parent's memory in its child's peak, so a small process stands between.
    done = subprocess.run([sys.executable, "-m", __name__, *command], capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    return Usage(*map(float, done.stdout.split()))


def require_rows(found: int, wanted: int, what: object) -> None:
    if found != wanted:
        raise SystemExit(f"{what}: {found:,} rows, where {wanted:,} were expected")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str | float]]) -> None:
    """As Markdown."""
    print(f"\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


if __name__ == "__main__":
    seconds, status = timed(lambda: subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
    sys.exit(status)
