import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from opsql.errors import DataError
from opsql.records import MAX_CELLS, MAX_DEPTH, to_batches
from opsql.types import without_absent_members


def events(rows):
    return [without_absent_members(row) for batch in to_batches(rows) for row in batch.to_pylist()]


def test_events_come_back_as_they_went_in():
    rows = [
        {"n": 2**63 - 1, "host": {"name": "a", "ip": ["::1"]}, "ok": True},
        {},
        {
            "at": datetime(2024, 3, 1, tzinfo=UTC),
            "spans": [{"id": 1}, {"ms": 0.5}],
            "host": {"up": 1},
        },
    ]
    assert events(rows) == rows
    assert events([{}, {}]) == [{}, {}]


@pytest.mark.parametrize(
    ("values", "expected", "drifted"),
    [
        ([1, 2.5, None], [1.0, 2.5, None], False),
        ([2**53 + 1, 0.5], ["9007199254740993", "0.5"], True),
        ([2**64, 1], ["18446744073709551616", "1"], True),
        ([2**64, "a", 0.5], ["18446744073709551616", "a", "0.5"], True),
        ([1, "a", True], ["1", "a", "true"], True),
        ([1, True], ["1", "true"], True),
        ([1, [2, 3], None], [[1], [2, 3], None], False),
        ([[1, "a", {"b": 2}]], [["1", "a", '{"b":2}']], True),
        ([b"\xff"], ["\\xff"], False),
        ([Decimal("0.10")], ["0.10"], True),
        (["\ud800"], ["\\ud800"], False),
        ([{}], [None], False),
    ],
)
def test_mixed_values_widen(values, expected, drifted):
    (batch,) = to_batches({"x": value} for value in values)
    assert batch["x"].to_pylist() == expected
    assert (batch.field("x").metadata == {b"kind": b"drifted"}) == drifted


def test_an_object_and_a_scalar_of_one_name_are_two_fields():
    assert events([{"error": "no"}, {"error": {"code": 5}}]) == [{"error": "no"}, {"error.code": 5}]


def test_what_nests_too_deep_is_json_text():
    value = 1
    for _ in range(100):
        value = {"a": value}
    (kept,) = events([value])
    for _ in range(MAX_DEPTH + 1):
        kept, value = kept["a"], value["a"]
    assert json.loads(kept) == value


def test_sparse_rows_are_split_to_bound_memory():
    batches = list(to_batches({f"f{n}": n} for n in range(5000)))
    assert max(batch.num_rows * batch.num_columns for batch in batches) <= MAX_CELLS
    found = [column.drop_null() for batch in batches for column in batch.columns]
    assert pa.concat_arrays(found).to_pylist() == list(range(5000))


def test_only_dicts_are_events():
    with pytest.raises(DataError, match="not str"):
        events(["line"])
