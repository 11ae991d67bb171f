from datetime import UTC, datetime

import pytest

import opsql
from opsql.engine.session import Session
from opsql.translators.search.times import read_time_modifier

THURSDAY = datetime(2024, 2, 29, 13, 47, 21, 500_000, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("now", "2024-02-29 13:47:21.500"),
        ("-15m", "2024-02-29 13:32:21.500"),
        ("-h", "2024-02-29 12:47:21.500"),
        ("+1d@d", "2024-03-01"),
        ("-1d@d", "2024-02-28"),
        ("@d-2h", "2024-02-28 22:00"),
        ("@s", "2024-02-29 13:47:21"),
        ("-1y@h", "2023-02-28 13:00"),
        ("-1month@month", "2024-01-01"),
        ("+1d@month-10h", "2024-02-29 14:00"),
        ("-1M@M", "2024-01-01"),
        ("@q", "2024-01-01"),
        ("@w", "2024-02-25"),
        ("@w7", "2024-02-25"),
        ("@w1", "2024-02-26"),
        ("@w4", "2024-02-29"),
        ("@w5", "2024-02-23"),
        ("1709287200.25", "2024-03-01 10:00:00.250"),
        ("02/01/2024:09:13:00", "2024-02-01 09:13"),
    ],
)
def test_modifier(text, moment):
    wanted = datetime.fromisoformat(moment).replace(tzinfo=UTC)
    assert read_time_modifier(text, lambda: THURSDAY, "UTC") == wanted


def test_days_follow_the_wall_clock_and_hours_do_not():
    noon_after_the_change = datetime(2024, 3, 31, 10, tzinfo=UTC)

    def read(text):
        return read_time_modifier(text, lambda: noon_after_the_change, "Europe/Berlin")

    assert read("-1d") == datetime(2024, 3, 30, 11, tzinfo=UTC)
    assert read("-24h") == datetime(2024, 3, 30, 10, tzinfo=UTC)
    assert read("@d") == datetime(2024, 3, 30, 23, tzinfo=UTC)
    assert read("2024-07-01 02:00:00") == datetime(2024, 7, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("span", "start"),
    [
        ("500ms", "2024-05-17 13:47:21.500"),
        ("45m", "2024-05-17 13:30"),
        ("1.5h", "2024-05-17 13:30"),
        ("1d", "2024-05-17"),
        ("7d", "2024-05-16"),
        ("1w", "2024-05-13"),
        ("2w", "2024-05-13"),
        ("1M", "2024-05-01"),
        ("6mon", "2024-01-01"),
        ("1q", "2024-04-01"),
        ("5y", "2020-01-01"),
    ],
)
def test_span(ask, span, start):
    made = "source=logs | head 1 | eval t = timestamp('2024-05-17 13:47:21.7')"
    [row] = ask(f"{made} | bin t span={span} | fields t")
    assert row["t"] == datetime.fromisoformat(start).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("span", "start"),
    [("1d", "03-01 00:00"), ("2d", "02-29 00:00"), ("3h", "03-01 03:00"), ("2w", "02-19 00:00")],
)
def test_spans_follow_the_clock_of_the_zone(home, span, start):
    search = f"source=logs id=1 | timechart span={span} count()"
    found = home.engine.execute(search, session=Session("America/Chicago")).read_all()
    assert str(found["@timestamp"][0].as_py()) == f"2024-{start}:00-06:00"


def test_nanoseconds_count(tmp_path):
    times = [f"2024-01-01T00:00:00.00000000{digit}Z" for digit in range(1, 5)]
    with opsql.connect(tmp_path) as conn:
        conn.append("t", [{"ts": time, "n": n} for n, time in enumerate(times)])
        for n, time in enumerate(times):
            for search, parameters, expected in (
                (f'_time="{time}"', [], [n]),
                ("_time<?", [time], range(n)),
                (f"earliest={time}", [], range(n, 4)),
                (f'| where ts > "{time}"', [], range(n + 1, 4)),
                ("n==?", [str(n)], [n]),
            ):
                rows = conn.execute(f"source=t {search} | fields n", parameters)
                assert [row[0] for row in rows] == list(expected)
