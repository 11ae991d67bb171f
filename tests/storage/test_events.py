from datetime import UTC, datetime

import pytest

from opsql.errors import ProgrammingError
from opsql.records import to_batches
from opsql.schema import TIME
from opsql.storage.events import prepare_events

NOON = datetime(2024, 2, 1, 12, tzinfo=UTC)
ARRIVAL = datetime(2025, 1, 1, tzinfo=UTC)


def stored(*rows, **options):
    (batch,) = to_batches(rows)
    return prepare_events(batch, arrival_ns=int(ARRIVAL.timestamp()) * 10**9, **options).to_pylist()


@pytest.mark.parametrize(
    ("row", "options", "time"),
    [
        ({"__time__": "1706788800", "ts": "2020-01-01T00:00:00Z"}, {}, NOON),
        ({"at": "2024-02-01T12:00:00Z", "ts": 1600000000}, {"time_field": "at"}, NOON),
        ({"@timestamp": "soon", "ts": 1706788800000}, {}, NOON),
        ({"timestamp": "2024-02-01 13:00:00"}, {"zone": "Europe/Paris"}, NOON),
        ({"time": 35}, {}, ARRIVAL),
        ({"message": "no time"}, {}, ARRIVAL),
    ],
)
def test_the_time_of_an_event(row, options, time):
    assert stored(row, **options)[0][TIME] == time


def test_objects_become_dotted_columns_and_both_spellings_meet():
    rows = stored({"host": {"name": "a"}}, {"host.name": "b"})
    assert [row["host.name"] for row in rows] == ["a", "b"]
    assert sorted(stored({"a": {"b": 1}, "a.b": 2})[0]["a.b"]) == [1, 2]


def test_a_field_with_a_reserved_name_is_kept_under_another():
    assert stored({"_position": 7, "_time": "never"}) == [
        {"_position_": 7, "_time_": "never", TIME: ARRIVAL}
    ]


def test_a_declared_type_applies_only_where_nothing_is_lost():
    declared = {"status": "integer", "size": "long", "ratio": "float"}
    (row,) = stored({"status": "200", "size": "12 kB", "ratio": 0.123456789012}, declared=declared)
    assert (row["status"], row["size"], row["ratio"]) == (200, "12 kB", 0.123456789012)


def test_an_unknown_declared_type_names_the_nearest():
    with pytest.raises(ProgrammingError, match="did you mean 'keyword'"):
        stored({"a": 1}, declared={"a": "keywrd"})
