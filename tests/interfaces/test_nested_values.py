"""Nested values are converted column by column, and must agree with Arrow's own conversion."""

import json

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from opsql.engine.values import to_python
from opsql.interfaces.formats.cells import as_json

TYPE = pa.struct(
    {
        'a"\n': pa.list_(pa.struct({"n": pa.int64(), "words": pa.list_(pa.string())})),
        "by": pa.map_(pa.string(), pa.list_(pa.bool_())),
    }
)


def maybe(strategy):
    return st.none() | strategy


def some(strategy):
    return maybe(st.lists(maybe(strategy), max_size=3))


ITEMS = st.fixed_dictionaries({"n": maybe(st.integers(-9, 9)), "words": some(st.text(max_size=4))})
MAPS = st.dictionaries(st.text(max_size=2), some(st.booleans()), max_size=2)
ROWS = st.lists(maybe(st.fixed_dictionaries({'a"\n': some(ITEMS), "by": maybe(MAPS)})), max_size=5)


@given(ROWS, st.integers(0, 2))
def test_any_slice_gives_its_own_values(rows, start):
    column = pa.array(rows, TYPE)[start:4]
    assert to_python(column) == rows[start:4]
    assert list(map(json.loads, as_json(column).to_pylist())) == rows[start:4]


def test_keys_of_other_types_are_text_in_json():
    column = pa.array([[(1, float("nan"))]], pa.map_(pa.int8(), pa.float64()))
    assert as_json(column).to_pylist() == ['{"1":"NaN"}']
