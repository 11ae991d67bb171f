"""What Trino has no answer for: opsql's additions, parameters, and plans that sources can take."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from opsql.errors import ProgrammingError
from opsql.schema import TIME_TYPE
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t
from opsql.translators.sql import walk
from tests.support.sql_cases import bind, rows_of, run

NOW = 1_700_000_000_123_456_789
HOUR = 3600 * 10**9
LOGS = pa.table(
    {
        "ts": pa.array([NOW, -1, None], TIME_TYPE),
        "message": ["Connection refused: 10.0.0.5", "refused connection", None],
        "http.method": ["GET", None, None],
        "http.status": [200, 500, None],
        "tags": [["slow disk"], None, []],
        "Level": ["upper", None, None],
        "level": ["lower", None, None],
    }
)


def rows(text, **context):
    return rows_of(*run(text, {"logs": LOGS}, **context))


def column(expression, **context):
    return [value for [value] in rows(f"SELECT {expression} FROM logs", **context)]


def find(plan, kind):
    while not isinstance(plan, kind):
        [plan] = walk.inputs_of(plan)
    return plan


def test_an_object_is_a_row_and_null_where_it_has_no_field():
    assert column("http") == [["GET", 200], [None, 500], None]
    assert column("logs.http.status") == column('"http.status"') == [200, 500, None]


def test_a_field_of_an_object_is_read_alone_even_through_a_subquery():
    query = bind("SELECT http.status FROM (SELECT * FROM logs)", {"logs": LOGS})
    assert [column.name for column in find(query.plan, p.Scan).columns] == ["http.status"]


def test_an_object_that_an_outer_join_lacks_is_null():
    query = "SELECT l.http FROM (VALUES 1) LEFT JOIN (SELECT * FROM logs) l ON false"
    assert rows(query) == [[None]]


def test_a_name_matches_with_its_case_first():
    assert rows('SELECT "Level", level, MESSAGE IS NULL FROM logs')[0] == ["upper", "lower", False]
    with pytest.raises(ProgrammingError, match="ambiguous"):
        column("LEVEL")


def test_times_keep_nanoseconds_and_are_read_in_the_zone():
    assert column("_time", zone="Asia/Tokyo")[0] == "2023-11-15 07:13:20.123456789 Asia/Tokyo"
    assert column("CAST(_time AS DATE)") == ["2023-11-14", "1969-12-31", None]


def test_time_bucket_rounds_down_from_its_origin():
    assert column("to_unixtime(time_bucket(INTERVAL '7' SECOND, ts))") == [1699999994, -7, None]
    shifted = "to_unixtime(time_bucket(INTERVAL '10' SECOND, ts, from_unixtime(3)))"
    assert column(shifted) == [1699999993, -7, None]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("'connection refused', message", [True, False, False]),
        ("'10.0.0.5'", [True, False, False]),
        ("'refus*', message, tags", [True, True, False]),
        ("'DISK'", [True, False, False]),
        ("'conn'", [False, False, False]),
    ],
)
def test_match_text_is_never_null(arguments, expected):
    assert column(f"match_text({arguments})") == expected


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**63),
        0.1,
        Decimal("-1.50"),
        "'); $0 $$ \\ \0 @f(x)@ ?",
        b"\0\xff",
        date(2024, 2, 29),
        time(1, 2, 3, 4),
        datetime(2024, 2, 29, 1, 2, 3, 4, tzinfo=UTC),
        timedelta(hours=-1),
        [[1, None], []],
    ],
    ids=repr,
)
def test_a_parameter_comes_back_as_it_was(value):
    table, _ = run("SELECT ?, min(?) FILTER (WHERE ? IS NULL OR true)", parameters=[value] * 3)
    assert [values[0].as_py() for values in table.columns] == [value, value]


@pytest.mark.parametrize(
    ("condition", "sign", "value"),
    [
        ("500 <= http.status", ">=", 500),
        ("http.status = 5e2", "=", 500),
        ("_time > now() - INTERVAL '1' HOUR", ">", NOW - 456_789 - HOUR),
        ("_time < date_trunc('day', date_add('day', -1, now()))", "<", 1_699_833_600 * 10**9),
        ("_time >= DATE '1970-01-02'", ">=", 24 * HOUR),
        ("_time >= '1970-01-01T02:00:00+01:00'", ">=", HOUR),
        ("_time < from_unixtime(3600)", "<", HOUR),
        ("_time < from_iso8601_timestamp('1970-01-01T01:00:00Z')", "<", HOUR),
        (r"message LIKE 'a\!%' ESCAPE '!'", "like", r"a\\\%"),
    ],
)
def test_a_bound_becomes_a_constant_of_the_columns_type(condition, sign, value):
    query = bind(f"SELECT 1 FROM logs WHERE {condition}", {"logs": LOGS}, now=lambda: NOW)
    test = find(query.plan, p.Filter).condition
    subject, constant = test.arguments
    assert isinstance(subject, p.Column)
    assert (test.name, test.type, constant) == (sign, t.BOOLEAN, p.Constant(value, subject.type))
