"""Changing schemas, damage and caching, as a query sees them."""

from datetime import UTC, datetime

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import opsql
from opsql.connectors.contract import Aggregate, Grouping, Scan, SortKey, TimeBucket
from opsql.connectors.predicates import Compare, Exists, In, Match, Regex
from opsql.connectors.store import StoreConnector, groups
from opsql.errors import CorruptionError
from opsql.records import to_batches
from opsql.schema import POSITION, TIME
from opsql.storage.segments.parquet_file import ParquetReader
from opsql.tokens import Phrase
from tests.support.reference import tuples

COUNT = Grouping((), (Aggregate("count"),))
ARRIVAL = (SortKey(POSITION, False, False),)
START = 1_700_000_040


class Logs:
    def __init__(self, folder):
        self.folder = folder
        self.connector = StoreConnector(folder)

    def add(self, rows, seal=True):
        for batch in to_batches(rows):
            self.connector.append("logs", batch)
        if seal:
            self.connector.store.seal("logs")

    def ask(self, scan):
        table = self.connector.open_table("default", "logs")
        try:
            assert table.accepts(scan)
            return tuples(table.read(scan))
        finally:
            table.close()

    def column(self, name, *filters):
        return [row[0] for row in self.ask(Scan((name,), filters, order=ARRIVAL, limit=10**5))]

    def reopen(self):
        self.connector.close()
        self.connector = StoreConnector(self.folder)

    def file(self, suffix):
        (path,) = self.folder.rglob(f"*{suffix}")
        return path


@pytest.fixture
def logs(tmp_path):
    logs = Logs(tmp_path)
    yield logs
    logs.connector.close()


@pytest.fixture
def groups_read(monkeypatch):
    """Each (column, row group) that is decompressed."""
    seen, read = [], ParquetReader._checked_source

    def recording(self, leaves, numbers):
        names = [name for name, own in self._leaves.items() if own[0] in leaves]
        seen.extend((name, number) for name in names for number in numbers)
        return read(self, leaves, numbers)

    monkeypatch.setattr(ParquetReader, "_checked_source", recording)
    return seen


def requests(count, start=START):
    kinds = ["served page", "connection refused", "refused connection"]
    return [
        {"ts": start + n // 100, "level": "IWE"[n % 3], "message": f"{kinds[n % 3]} req{n:06x}"}
        for n in range(count)
    ]


def words(text, fields=("message", "level")):
    return Match(fields, Phrase(text))


def test_counts_and_histograms_read_no_rows(logs, groups_read):
    logs.add(requests(30_000))
    assert logs.ask(Scan((), (words("refused"),), COUNT)) == [(20_000,)]
    assert logs.ask(Scan((), (words("connection refused"),), COUNT)) == [(10_000,)]
    by_minute = Grouping((TimeBucket(TIME, 60 * 10**9), "level"), COUNT.aggregates)
    assert sorted(logs.ask(Scan(grouping=by_minute))) == [
        ((START + 60 * minute) * 10**9, level, 2000) for minute in range(5) for level in "EIW"
    ]
    assert groups_read == []


def test_a_rare_word_and_the_newest_rows_read_one_row_group(logs, groups_read):
    logs.add(requests(30_000))
    assert logs.ask(Scan(("message",), (words("req003001"),))) == [
        ("connection refused req003001",)
    ]
    assert set(groups_read) == {("message", 3)}
    groups_read.clear()
    newest = Scan(("message",), (words("page"),), order=(SortKey(TIME, True, False),), limit=5)
    assert len(logs.ask(newest)) == 5
    assert {number for name, number in groups_read if name == "message"} == {7}


def test_a_regex_is_narrowed_by_the_index(logs, groups_read):
    logs.add([*requests(30_000), {"ts": START, "message": "disk sda1 is failing"}])
    assert logs.column("message", Regex("message", r"disk \w+ is fail")) == ["disk sda1 is failing"]
    assert {number for name, number in groups_read if name == "message"} == {0}


def test_a_sliding_range_recomputes_only_its_edges(logs, monkeypatch):
    for number in range(3):
        logs.add(requests(3000, START + 30 * number))
    computed, group = [], groups._group
    monkeypatch.setattr(groups, "_group", lambda *given: computed.append(1) or group(*given))
    by_level = Grouping(("level",), COUNT.aggregates)
    segments = len(logs.connector.store.snapshot("logs").segments)

    def since(second):
        bound = Compare(TIME, ">=", (START + second) * 10**9)
        return sum(count for _, count in logs.ask(Scan((), (bound,), by_level)))

    assert since(1) == 8900
    assert len(computed) == segments
    logs.add(requests(3, START + 80), seal=False)
    assert since(2) == 8803
    assert len(computed) == segments + 1


@pytest.mark.parametrize("compacted", [False, True])
def test_a_changed_type_loses_and_rounds_nothing(logs, compacted):
    logs.add([{"code": 2**53 + 1, "size": 3, "tag": "a b"}] * 20)
    logs.add([{"code": 0.5, "size": 0.25, "tag": ["a", "b"]}] * 20)
    logs.add([{"code": "not found", "size": 4}], seal=False)
    if compacted:
        logs.connector.store.compact("logs")
    assert logs.column("code") == ["9007199254740993"] * 20 + ["0.5"] * 20 + ["not found"]
    assert logs.column("size") == [3] * 20 + [0.25] * 20 + [4]
    assert logs.column("tag", words("a b", ("tag",))) == [["a b"]] * 20
    assert logs.column("size", words("9007199254740993", ("code",))) == [3] * 20
    assert logs.column("size", In("code", ("0.5",))) == [0.25] * 20


def test_ten_thousand_sparse_fields(logs):
    logs.add([{"n": n, f"field{n}": f"value {n}" if n % 2 else n} for n in range(10_000)])
    everywhere = logs.connector.open_table("default", "logs").schema.default_fields
    assert len(everywhere) == 5000
    assert logs.column("n", words("value 7777", everywhere)) == [7777]
    assert logs.column("n", words("7778", everywhere)) == []
    assert logs.column("field42", Exists("field42")) == [42]
    assert logs.column("n", In("field9999", ("value 9999",))) == [9999]
    names = tuple(f"field{n}" for n in range(10_000))
    (row,) = logs.ask(Scan(names, (In("n", (5001,)),)))
    assert [(n, value) for n, value in enumerate(row) if value is not None] == [
        (5001, "value 5001")
    ]


def test_a_segment_is_ordinary_parquet(logs):
    logs.add(requests(5000))
    query = "select count(*), max(message), epoch(min(_time)) from read_parquet(?)"
    answer = duckdb.execute(query, [str(logs.file(".parquet"))]).fetchall()
    assert answer == [(5000, "served page req001386", START)]


def flip(path, share):
    data = bytearray(path.read_bytes())
    data[int(share * (len(data) - 1))] ^= 0x10
    path.write_bytes(data)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9, 1, None])
def test_a_damaged_index_is_rebuilt(logs, share):
    logs.add(requests(5000))
    logs.reopen()
    index = logs.file(".index")
    whole = index.read_bytes()
    index.unlink() if share is None else flip(index, share)
    assert logs.ask(Scan((), (words("connection refused"),), COUNT)) == [(1667,)]
    assert logs.column("level", words("req001001")) == ["E"]
    with logs.connector.store.snapshot("logs") as snapshot:
        snapshot.segments[0].verify()
    assert index.read_bytes() == whole


@pytest.mark.parametrize("share", [0.01, 0.3, 0.6, 0.99, 1])
def test_a_damaged_segment_is_named(logs, share):
    logs.add(requests(5000))
    logs.reopen()
    flip(logs.file(".parquet"), share)
    with pytest.raises(CorruptionError, match=logs.file(".parquet").name):
        logs.ask(Scan(("ts", "level", "message", TIME, POSITION)))


def test_deleted_rows_leave_the_index_and_the_cache(logs):
    logs.add([*requests(5000), {"ts": START, "message": "password hunter"}])
    leaked = Scan((), (words("hunter"),), Grouping(("level",), COUNT.aggregates))
    assert logs.ask(leaked) == [(None, 1)]
    positions = pa.array(logs.column(POSITION, words("hunter")))
    assert logs.connector.delete("logs", positions) == 1
    assert logs.ask(leaked) == []
    assert logs.ask(Scan(grouping=COUNT)) == [(5000,)]


def test_a_sliding_range_gives_each_answer_afresh(tmp_path):
    seconds = np.arange(200_000)
    took = seconds * 7919 % 1_000_003
    times = pa.array(seconds + 1_700_000_000, pa.timestamp("s", "UTC"))
    with opsql.connect(tmp_path) as connection:
        columns = {"ts": times, "took": took, "odd": seconds % 2, "third": seconds % 3}
        connection.append("logs", pa.table(columns))
        connection.engine.store.store.seal("logs")
        for first, last in ((0, 150_000), (100, 150_100), (16_384, 163_839), (16_385, 200_000)):
            rows = "FROM logs WHERE odd = 1 AND ts BETWEEN ? AND ?"
            ends = [datetime.fromtimestamp(1_700_000_000 + n, UTC) for n in (first, last)]
            wanted = slice(first | 1, last + 1, 2)
            chosen = took[wanted]
            found = connection.execute(f"SELECT sum(took), max(took), count(*) {rows}", ends)
            assert found.fetchall() == [(chosen.sum(), chosen.max(), len(chosen))]
            found = connection.execute(f"SELECT third, count(*) {rows} GROUP BY 1 ORDER BY 1", ends)
            assert found.fetchall() == list(enumerate(np.bincount(seconds[wanted] % 3)))
