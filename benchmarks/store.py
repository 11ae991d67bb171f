"""Loads the same events into opsql and its peers, checks their answers, and prints ratios."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import corpus, store_queries
from benchmarks.real_messages import read_wording
from benchmarks.store_queries import Question, Rows
from benchmarks.store_systems import ClickHouse, OpenSearch, Opsql, System, in_common_form
from benchmarks.timing import print_table, run_measured, timed

PEERS: dict[str, Callable[[Path, ExitStack], System]] = {
    "clickhouse": ClickHouse,
    "opensearch": OpenSearch,
}
_LOADS = 3
_WARM_UP = 3
"""Repeats of each question that are not counted."""

Times = dict[str, float]


def _agree(question: Question, ours: Rows, theirs: Rows) -> bool:
    left, right = (question.comparable(in_common_form(rows)) for rows in (ours, theirs))
    return bool(
        np.allclose(left, right, question.tolerance) if question.tolerance else left == right
    )


def _ask(ours: Opsql, peers: Sequence[System], question: Question) -> Times:
    """Milliseconds for each system that can answer."""
    seconds, answer = timed(partial(ours.ask, question))
    times = {ours.name: 1000 * seconds}
    for peer in peers:
        seconds, other = timed(partial(peer.ask, question))
        if other is not None:
            if not answer or not _agree(question, answer, other):
                raise SystemExit(f"{peer.name} differs on {question.search}:\n{answer}\n{other}")
            times[peer.name] = 1000 * seconds
    return times


def _medians(repeats: Sequence[Times]) -> Times:
    return {name: median(times[name] for times in repeats[_WARM_UP:]) for name in repeats[0]}


def measure_load(system: System, events: Path) -> float:
    seconds: list[float] = []
    while len(seconds) < _LOADS and (not seconds or system.empty()):
        # Or its fsyncs would wait for what was written before it began.
        os.sync()
        seconds.append(timed(partial(system.load, events))[0])
    return median(seconds)


def measure_suite(
    ours: Opsql, peers: Sequence[System], suite: dict[str, list[Question]]
) -> dict[str, Times]:
    results = {}
    for kind, questions in suite.items():
        repeats = []
        for question in questions:
            ours.forget_results()
            repeats.append(_ask(ours, peers, question))
        results[f"{kind}, ms"] = _medians(repeats)
    return results


def measure_dashboard(ours: Opsql, peers: Sequence[System], word: str) -> Times:
    refreshes = []
    for refresh in range(store_queries.REPEATS):
        panels = [_ask(ours, peers, panel) for panel in store_queries.dashboard(refresh, word)]
        refreshes.append({name: sum(panel[name] for panel in panels) for name in panels[0]})
    return _medians(refreshes)


def report(results: dict[str, Times], suite: Sequence[str], peers: Sequence[str]) -> None:
    """A ratio above 1 means that opsql is ahead."""
    rows: list[list[str | float]] = []
    for label, times in results.items():
        rows.append([label, times["opsql"]])
        for peer in peers:
            rows[-1] += [times[peer], times[peer] / times["opsql"]] if peer in times else ["", ""]
    rows.append(["geometric mean of the queries", ""])
    for peer in peers:
        shared = [results[label] for label in suite if peer in results[label]]
        rows[-1] += ["", geometric_mean(times[peer] / times["opsql"] for times in shared)]
    print_table(["", "opsql", *(title for peer in peers for title in (peer, "ratio"))], rows)


def report_commands(ours: Opsql, word: str) -> None:
    """Each is a new process, with nothing cached but what the operating system holds."""
    usages = {"ingest": ours.ingest}
    for search in (
        corpus.RARE_WORDS[0],
        f"{word} | stats count()",
        "| stats count(), max(latency_ms) by span(ts, 1h), host",
        r"| regex message='\\d{5}[a-f]{3}' | stats count()",
        "| stats sum(length(message)) by service",
    ):
        label = "query `" + search.replace("|", r"\|") + "`"
        usages[label] = ours.command("query", f"source=logs {search}", "--format", "csv")
    rows = [(label, u.seconds, u.cpu_seconds, u.peak_megabytes) for label, u in usages.items()]
    print_table(["opsql", "seconds", "CPU seconds", "peak MB"], rows)


def report_file_search(ours: Opsql, events: Path, common: str) -> None:
    """Without an ingest. Both read the file from the page cache."""
    if not shutil.which("rg"):
        print("\nripgrep is not installed, so the search of a file is left out")
        return
    rows: list[Sequence[str | float]] = []
    for word in (corpus.RARE_WORDS[0], common):
        runs = [
            (ours.command("search", word, events), run_measured(["rg", "-iw", word, events]))
            for _ in range(3)
        ]
        rows.append((word, *(min(run[side].seconds for run in runs) for side in (0, 1))))
    print_table(["a word in the file, s", "`opsql search`", "ripgrep"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--messages", type=Path, nargs="+", help="real logs to draw them from")
    arguments = parser.parse_args()
    wording = read_wording(arguments.messages) if arguments.messages else corpus.TEMPLATED
    word = wording.words[0]
    Path(".bench").mkdir(exist_ok=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(dir=".bench"))).absolute()
        events = folder / "events.jsonl"
        trace_ids = corpus.write(events, arguments.rows, arguments.seed, wording)
        print(f"{arguments.rows:,} events, {events.stat().st_size / 1e6:,.0f} MB")
        ours = Opsql(folder / "opsql", stack)
        # The first run on a machine compiles opsql's kernels, once and for all.
        corpus.write(folder / "few.jsonl", 100_000)
        Opsql(folder / "first", stack).load(folder / "few.jsonl")
        systems: list[System] = []
        results: dict[str, Times] = {"ingest, s": {}, "disk, MB": {}}
        for name in ["opsql", *arguments.peers]:
            print(f"loading {name}", file=sys.stderr)
            system = PEERS[name](folder / name, stack) if systems else ours
            results["ingest, s"][system.name] = measure_load(system, events)
            results["disk, MB"][system.name] = system.settle() / 1e6
            systems.append(system)
        suite = measure_suite(ours, systems[1:], store_queries.suite(trace_ids, wording))
        results |= suite | {"a sliding dashboard, ms": measure_dashboard(ours, systems[1:], word)}
        report(results, list(suite), [peer.name for peer in systems[1:]])
        report_commands(ours, word)
        report_file_search(ours, events, word)


if __name__ == "__main__":
    main()
