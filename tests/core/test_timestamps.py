from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsql.errors import ProgrammingError
from opsql.schema import TIME_TYPE
from opsql.timestamps import parse_timestamps

SECOND = 10**9
NOON = int(datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()) * SECOND
HOUR = 3600 * SECOND

SPELLINGS = {
    "2024-03-01T12:00:00Z": NOON,
    "2024-03-01T12:00:00.123456789Z": NOON + 123456789,
    "2024-03-01T12:00:00.1234567891Z": NOON + 123456789,
    "2024-03-01T14:00:00+02:00": NOON,
    "2024-03-01T14:00:00+02:00[Europe/Athens]": NOON,
    "2024-03-01 06:30:00 -0530": NOON,
    "2024-03-01 13:00:00.5 +0100 CET": NOON + SECOND // 2,
    "2024-03-01 12:00:00,978": NOON + 978_000_000,
    "2024-03-01 12:00:00 UTC": NOON,
    "2024/3/1 12:00": NOON,
    "2024-03-01": NOON - 12 * HOUR,
    "20240301T120000Z": NOON,
    "20240301120000": NOON,
    "[01/Mar/2024:05:00:00 -0700]": NOON,
    "Fri, 01 Mar 2024 12:00:00 GMT": NOON,
    "01-Mar-2024 12:00:00.001": NOON + 1_000_000,
    "Fri Mar  1 12:00:00 2024": NOON,
    "Fri Mar 01 12:00:00 UTC 2024": NOON,
    "March 1, 2024 12:00:00 AM": NOON - 12 * HOUR,
    "Mar 1, 2024 1:00 PM": NOON + HOUR,
    "Mar 1, 2024 @ 12:00:00.000": NOON,
    "01.03.2024 12:00:00": NOON,
    "1709294400": NOON,
    "1709294400.000000001": NOON + 1,
    "1709294400123": NOON + 123_000_000,
    "1709294400000000001": NOON + 1,
    "-1.5": -3 * SECOND // 2,
}
NOT_TIMES = [
    *("", "soon", "01/03/2024", "2024-02-30", "2024-13-01", "2024-03-01 25:00:00", "9" * 30),
    *("9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z", "2024-03-01 12:00:00 CST", "9" * 19),
]


def parsed(values, *arguments, **options):
    times = parse_timestamps(pa.array(values), *arguments, **options)
    assert times.type == TIME_TYPE
    return times.cast(pa.int64()).to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"), [*SPELLINGS.items(), *dict.fromkeys(NOT_TIMES).items()]
)
def test_a_spelling_alone(text, expected):
    assert parsed([text, None]) == [expected, None]


def test_a_value_does_not_depend_on_its_neighbours():
    assert parsed([*SPELLINGS, *NOT_TIMES]) == [*SPELLINGS.values(), *[None] * len(NOT_TIMES)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1709294400, NOON),
        (1709294400123, NOON + 123_000_000),
        (1709294400123456, NOON + 123_456_000),
        (1709294400123456789, NOON + 123_456_789),
        (1709294400.123, NOON + 123_000_000),
        (1709294400123.5, NOON + 123_500_000),
        (Decimal("1709294400.123456789"), NOON + 123_456_789),
        (date(2024, 3, 1), NOON - 12 * HOUR),
        (datetime(2024, 3, 1, 12, tzinfo=UTC), NOON),
        (datetime(9999, 1, 1, tzinfo=UTC), None),
        *[(value, None) for value in (99_999_999_999, -(2**63), float("nan"), 1e300, True, [1])],
    ],
)
def test_values_that_are_not_text(value, expected):
    assert parsed([value, None]) == [expected, None]


def test_the_zone_places_only_times_without_an_offset():
    assert parsed(["2024-03-01 13:00:00"], "Europe/Paris") == [NOON]
    assert parsed(["2024-03-01 14:00:00"], "+02:00") == [NOON]
    mixed = ["2024-03-01 13:00:00", "2024-03-01T12:00:00Z", "1709294400"]
    assert parsed(mixed, "Europe/Paris") == [NOON] * 3


def test_an_unknown_zone_is_named():
    with pytest.raises(ProgrammingError, match="Mars/Olympus"):
        parsed(["2024-03-01 13:00:00"], "Mars/Olympus")


def test_a_missing_year_is_the_latest_that_is_not_ahead():
    texts = ["Mar  1 12:00:00", "Mar  2 12:00:00", "Dec 31 00:00:00", "Feb 29 00:00:00"]
    times = parse_timestamps(pa.array(texts), now_ns=NOON + 365 * 24 * HOUR)
    assert [time.year for time in times.to_pylist()] == [2025, 2025, 2024, 2024]


@given(
    st.datetimes(datetime.fromisoformat("1700-01-01"), datetime.fromisoformat("2260-01-01")),
    st.integers(-14 * 60, 14 * 60),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%S.%f%z", "%d/%b/%Y:%H:%M:%S.%f %z", "%B %d, %Y %I:%M:%S.%f %p %z"]
    ),
)
def test_agrees_with_the_standard_library(wall_clock, offset_minutes, spelling):
    moment = wall_clock.replace(tzinfo=timezone(timedelta(minutes=offset_minutes)))
    assert parse_timestamps(pa.array([moment.strftime(spelling)]))[0].as_py() == moment
