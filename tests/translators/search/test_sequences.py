"""Commands that depend on the order of many events, against plain loops over the same events."""

import random
from datetime import UTC, datetime, timedelta
from itertools import groupby

import pytest

START = datetime(2024, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def events(home):
    """In the order of their times, which differs from that of arrival. Many times are equal."""
    chance = random.Random(7)
    rows = [
        {"id": n, "second": chance.randrange(900), "key": chance.choice("abc")}
        | {"hit": chance.random() < 0.04}
        for n in range(600)
    ]
    home.append("runs", [row | {"ts": START + timedelta(seconds=row["second"])} for row in rows])
    return sorted(rows, key=lambda row: row["second"])


@pytest.mark.parametrize(("pause", "span"), [(5, 900), (900, 1), (900, 60), (8, 20)])
def test_transaction(ask, events, pause, span):
    runs, open_runs = [], {}
    for event in events:
        run, second = open_runs.get(event["key"]), event["second"]
        if not run or second - run[-1] > pause or second - run[0] > span:
            run = open_runs[event["key"]] = []
            runs.append((event["key"], run))
        run.append(second)
        if event["hit"]:
            del open_runs[event["key"]]
    found = ask(f"source=runs | transaction key maxpause={pause}s maxspan={span}s endswith=hit")
    assert sorted(
        (row["key"], (row["ts"] - START).seconds, row["duration"], row["eventcount"])
        for row in found
    ) == sorted((key, run[0], run[-1] - run[0], len(run)) for key, run in runs)


@pytest.mark.parametrize(("before", "after", "window"), [(2, 0, 3600), (1, 4, 6), (3, 3, 1)])
def test_context(ask, events, before, after, window):
    wanted = set()
    for key in "abc":
        stream = [event for event in events if event["key"] == key]
        for place, match in enumerate(stream):
            near = stream[max(place - before, 0) : place + after + 1] if match["hit"] else []
            wanted |= {e["id"] for e in near if abs(e["second"] - match["second"]) <= window}
    options = f"before={before} after={after} window={window}s"
    found = ask(f"source=runs hit=true | context {options} by key")
    assert [(row["id"], row["_match"]) for row in found] == [
        (event["id"], event["hit"]) for event in events if event["id"] in wanted
    ]


def test_consecutive_duplicates(ask, events):
    runs = (list(run)[:2] for _, run in groupby(events, lambda event: event["key"]))
    found = ask("source=runs | sort second | dedup 2 key consecutive=true")
    assert [row["id"] for row in found] == [event["id"] for run in runs for event in run]


def test_a_window_over_all_groups(ask, events):
    found = ask("source=runs | sort second | streamstats window=5 sum(id) as total by key")
    assert [row["total"] for row in found] == [
        sum(e["id"] for e in events[max(place - 4, 0) : place + 1] if e["key"] == event["key"])
        for place, event in enumerate(events)
    ]
