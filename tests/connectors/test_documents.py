import json
from datetime import UTC, datetime

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from opsql.connectors.documents import as_documents, members_of
from opsql.records import to_batches
from opsql.storage.events import prepare_events


def sent(batch, time_field=None):
    documents = as_documents(members_of(prepare_events(batch), time_field), batch.num_rows)
    assert not any("\n" in document for document in documents.to_pylist())
    return [json.loads(document) for document in documents.to_pylist()]


EVENTS = st.fixed_dictionaries(
    {"n": st.integers(-(2**63), 2**63 - 1)},
    optional={
        'say "é"\n': st.text(),
        "a.b": st.booleans(),
        "took": st.floats(allow_nan=False, allow_infinity=False),
        "tags": st.lists(st.text()),
        "user": st.fixed_dictionaries({"geo": st.fixed_dictionaries({"city": st.text()})}),
        "hops": st.lists(st.sampled_from([{"a": 1}, {"b": "x"}])),
    },
)


@given(st.lists(EVENTS, min_size=1, max_size=5))
def test_events_come_out_as_they_went_in(events):
    assert [document for batch in to_batches(events) for document in sent(batch)] == events


def test_values_that_json_lacks_are_text_and_a_float_stays_one():
    (document,) = sent(pa.record_batch({"x": [float("inf")], "y": [2.0], "z": [b"\xff"]}))
    assert (document, type(document["y"])) == ({"x": "inf", "y": 2.0, "z": "/w=="}, float)


def test_only_an_event_without_the_time_field_gets_its_time_there():
    times = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2)]
    batch = pa.record_batch({"__time__": times, "at": ["own", None]})
    assert sent(batch, "at") == [{"at": "own"}, {"at": "2024-01-02T00:00:00Z"}]
    assert sent(batch) == [{"at": "own"}, {}]
