"""Times each pipe of the search language over a whole table, to show which is slowest."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import opsql
from benchmarks import corpus
from benchmarks.timing import print_table, timed

PIPES = r"""
fields host, message
where latency_ms > 500 and like(message, '%timeout%')
eval slow = latency_ms / 10, name = upper(host)
sort - latency_ms
tail 100
reverse
dedup host
sample 100
search quorafault | context 5
stats dc(trace_id), avg(latency_ms) by service
stats values(level), latest(message) by host
timechart span=10m avg(latency_ms) by host
chart max(latency_ms) over service by level
rare host by service
facets
bin latency_ms span=100
transaction host maxpause=1m
search earliest=-50y | stats count() by service | compare 1d
eventstats avg(latency_ms) by host
streamstats window=10 avg(latency_ms) by host
trendline sma(10, latency_ms)
addtotals latency_ms status
join host [| stats count() as n by host]
where host in [status>=500 | top 5 host | fields host]
append [level=ERROR]
rex field=message '(?<port>:\d+)'
parse message '(?<word>\w+) .*'
grok message '%{IP:address}'
logfmt message
patterns message mode=aggregation
replace 'a*' with 'b' in host
fillnull with 'none' in host
eval words = split(message, ' ') | mvexpand words
eval day = date_format(ts, '%Y-%m-%d')
""".strip().splitlines()


def time_pipes(connection: Any) -> None:
    def count(pipe: str) -> int:
        return sum(map(len, connection.execute(f"source=logs | {pipe}").fetch_arrow_batches()))

    rows: list[tuple[str, float, float]] = []
    for pipe in PIPES:
        seconds, found = timed(lambda pipe=pipe: count(pipe))  # type: ignore[misc]
        rows.append((f"`{pipe}`".replace("|", r"\|"), seconds, found))
    print_table(["pipe", "seconds", "rows"], sorted(rows, key=lambda row: -row[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with TemporaryDirectory() as home, opsql.connect(Path(home)) as connection:
        for batch in corpus.batches(parser.parse_args().rows, seed=2):
            connection.append("logs", batch)
        connection.engine.store.store.compact("logs")
        time_pipes(connection)


if __name__ == "__main__":
    main()
