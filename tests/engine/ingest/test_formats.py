import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from opsql import errors
from opsql.connectors.files.reading import Reading
from opsql.errors import DataError

EVENTS = [
    {"host": f"web-{n % 3}", "status": 200 + n, "took": n + 0.5, "note": f'a "{{b}}",\nc\\ é{n}'}
    for n in range(12)
]


def as_csv(events, delimiter=","):
    def cell(value):
        return '"' + value.replace('"', '""') + '"' if isinstance(value, str) else str(value)

    rows = [events[0].keys(), *(map(cell, event.values()) for event in events)]
    return "".join(delimiter.join(row) + "\n" for row in rows).encode()


def as_parquet(events):
    pq.write_table(pa.Table.from_pylist(events), file := io.BytesIO(), row_group_size=5)
    return file.getvalue()


def as_avro(events, codec="deflate"):
    kinds = {"host": "string", "status": "long", "took": "double", "note": ["null", "string"]}
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    schema = {"type": "record", "name": "event", "fields": fields}
    fastavro.writer(file := io.BytesIO(), schema, events, codec, sync_marker=b"m" * 16)
    return file.getvalue()


WRITERS = {
    "a.jsonl": lambda events: "".join(json.dumps(e) + "\n" for e in events).encode(),
    "a.json": lambda events: json.dumps(events).encode(),
    "indented": lambda events: json.dumps(events, indent=2).encode(),
    "stream": lambda events: "\n".join(json.dumps(e, indent=2) for e in events).encode(),
    "touching": lambda events: "".join(map(json.dumps, events)).encode(),
    "a.csv": as_csv,
    "a.tsv": lambda events: as_csv(events, "\t"),
    "parquet": as_parquet,
    "avro": as_avro,
}
PACKERS = {
    "": bytes,
    ".gz": lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:]),
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_events(home, name):
    for suffix, pack in PACKERS.items():
        home.write(name + suffix, pack(WRITERS[name](EVENTS)))
        assert home.ingest(name + suffix, table=f"t{suffix}").files
        assert not home.ingest(name + suffix, table=f"t{suffix}").files
        assert home.rows(f"t{suffix}") == EVENTS


@pytest.mark.parametrize("name", ["a.json", "indented", "a.csv"])
def test_a_file_saved_again_with_more_events_adds_only_those(home, name):
    for count in (3, 12):
        home.write(name, WRITERS[name](EVENTS[:count]), "wb")
        home.ingest(name)
    assert home.rows() == EVENTS


@pytest.mark.parametrize("codec", ["null", "snappy", "zstandard"])
def test_avro_codecs(home, codec):
    home.write("a", as_avro(EVENTS, codec))
    home.ingest("a")
    assert home.rows() == EVENTS


def test_parquet_types(home):
    moment = datetime(2024, 3, 1, 12, tzinfo=UTC)
    event = {"ts": moment, "day": date(2024, 3, 1), "cost": Decimal("1.50"), "tags": ["a"]}
    home.write("a", as_parquet([event | {"host": {"name": "web"}}]))
    home.ingest("a")
    assert home.rows("t", "_time") == [event | {"host.name": "web", "_time": moment}]


CLEAN = [{"host": "a", "load": 1.5, "n": 1}, {"host": "é", "load": 1234.25, "n": 2}]
SAVED = {
    "mark and CRLF": "\ufeffhost,load,n\r\na,1.5,1\r\né,1234.25,2",
    "CR alone": "host,load,n\ra,1.5,1\ré,1234.25,2\r",
    "blank rows": "\n\nhost,load,n\n\na,1.5,1\n,,\n  \né,1234.25,2\n,,\n",
    "semicolons": "host;load;n\na;1,5;1\né;1.234,25;2\n",
    "Excel's hint": "sep=|\nhost|load|n\na|1.5|1\né|1234.25|2\n",
    "title": "Load of hosts\nExported 2024-03-01, by ops\n\nhost,load,n\na,1.5,1\né,1234.25,2\n",
    "padded title": "Load of hosts,,\n,,\nhost,load,n\na,1.5,1\né,1234.25,2\n",
    "spaces": 'host, load, n\na, 1.5, 1\né, "1,234.25", 2\n',
    "trailing delimiter": "host,load,n\na,1.5,1,\né,1234.25,2,\n",
    "empty column": "host,load,n,\na,1.5,1,\né,1234.25,2,\n",
    "header again": "host,load,n\na,1.5,1\nhost,load,n\né,1234.25,2\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_csv_as_people_save_it(home, text):
    home.write("a.csv", text)
    home.ingest("a.csv")
    assert home.rows() == CLEAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\nx\nx,y,z\n", [{"a": "x"}, {"a": "x", "b": "y", "column_3": "z"}]),
        ("a,a,\nx,y,z\n", [{"a": "x", "a_2": "y", "column_3": "z"}]),
        ('a,b\n5" disk,"x\ny"\nq,r\n', [{"a": '5" disk', "b": "x\ny"}, {"a": "q", "b": "r"}]),
        ("zip,phone\n01234,+4412\n", [{"zip": "01234", "phone": "+4412"}]),
        ("id,ok\n12345678901234567890123,TRUE\n", [{"id": "12345678901234567890123", "ok": True}]),
        ("a,n\n\u22121.5,N/A\ninf,5\n", [{"a": -1.5}, {"a": float("inf"), "n": 5}]),
        ("country,n\nNA,1\n", [{"country": "NA", "n": 1}]),
        ('a\tb\n"x" y\t"z\nq\tr\n', [{"a": '"x" y', "b": '"z'}, {"a": "q", "b": "r"}]),
        ("a,b\n", []),
        ("", []),
    ],
)
def test_csv_loses_no_value(home, text, expected):
    home.write("a.csv", text)
    home.ingest("a.csv")
    assert home.rows() == expected


def test_a_declared_type_settles_what_a_value_is(home):
    home.write("a.csv", 'version,n\n1.10,"1,200"\n')
    home.ingest("a.csv", schema={"version": "keyword", "n": "long"})
    assert home.rows() == [{"version": "1.10", "n": 1200}]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ('n\n"80,443"\n22\n', "'80,443' may not be one number"),
        ("n\n(5)\n1\n2\n3\n", r"column 'n' is kept as text: '\(5\)' is not a number"),
        ("Time,n\n45352.5,x\n", "'45352.5' in 'Time' is not a time"),
        ("Date,n\n2024-03-01,x\n", "is 'Date' their --time-field"),
    ],
)
def test_what_is_not_understood_is_kept_and_named(home, text, doubt):
    home.write("a.csv", text)
    with pytest.warns(errors.Warning, match=doubt):
        home.ingest("a.csv")
    assert home.rows()[0]["n"] in text


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["02/01/2024 10:00", "13/01/2024 10:00"], None),
        (["1/2/24 10:00 AM", "1/13/24 10:00 AM"], None),
        (["02/01/2024 10:00"], "dmy"),
        (["02.01.2024 10:00"], None),
        (["2 Jan 2024 10:00"], None),
    ],
)
def test_csv_dates(home, times, order):
    home.write("a.csv", "Time,n\n" + "".join(f"{time},1\n" for time in times))
    home.ingest("a.csv", reading=Reading(date_order=order), zone="Europe/Paris")
    assert home.rows("t", "_time")[0]["_time"] == datetime(2024, 1, 2, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", "time,n\n01/02/2024,1\n", "'01/02/2024' in column 'time' .* --date-order"),
        ("a.csv", "web,200\nweb,404\n", "no header"),
        ("a.csv", 'a,b\n"x,y\nq,r\n', "quote at .* never closed"),
        ("a.csv", "a,b\né,x\n".encode("cp1252"), "not UTF-8.*--encoding"),
        ("a.log", "one\n".encode("utf-16"), "--encoding utf-16"),
        ("a.log", "one\n".encode("utf-16-le"), "not UTF-8"),
        ("a.log", "one\rtwo\rthree", "CR alone"),
        ("a.json", '[{"a": 1}, {"a": ', "ends inside"),
        ("a.json", '// note\n[\n{"a": 1}]', "expected a JSON object at '// note"),
        ("a.json", '[{"a": 1,}]', "not valid JSON"),
        ("a.json", '[{"a": 1}, 5]', "expected a JSON object at '5]'"),
        ("a.gz", gzip.compress(b"one\n", mtime=0)[:-9], "gzip data is damaged or cut short"),
        ("a", as_parquet(EVENTS)[:-9], "unfinished Parquet"),
        ("a", as_avro(EVENTS)[:-30], "unfinished Avro"),
        ("a.xlsx", b"PK\x03\x04", "workbook"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause_and_stops_no_other(home, name, data, cause):
    home.write(name, data)
    home.write("z.log", "fine\n")
    with pytest.raises(DataError, match=f"{name}: .*{cause}"):
        home.ingest(name, "z.log")
    assert home.rows()[-1] == {"message": "fine"}


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings(home, encoding):
    home.write("a.csv", as_csv(CLEAN).decode().encode(encoding))
    home.ingest("a.csv", reading=Reading(encoding=encoding))
    assert home.rows() == CLEAN


def test_text_and_json_share_a_file(home):
    home.write("a.log", '\ufeff{\n  "a": 1\n}\nstarting\r\n\r\n{"n":1}\r\nboom\n\tat a.B(C)\n')
    home.ingest("a.log")
    assert home.rows()[3:] == [{"message": "starting"}, {"n": 1}, {"message": "boom\n\tat a.B(C)"}]


@pytest.mark.usefixtures("small_blocks")
def test_an_event_past_the_limit_is_refused(home, monkeypatch):
    monkeypatch.setattr("opsql.connectors.files.blocks.MAX_EVENT_BYTES", 2**19)
    home.write("a.log", '{"n":1}\n' + "x" * 2**22)
    with pytest.raises(DataError, match="event at byte 8 is over"):
        home.ingest("a.log")
    assert home.rows() == [{"n": 1}]
