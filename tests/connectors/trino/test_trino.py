import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from opsql.connectors.contract import Aggregate, Scan, TimeBucket
from opsql.connectors.predicates import Compare, In, Not
from opsql.connectors.trino import Connector
from opsql.errors import OperationalError, ProgrammingError, SourceError
from tests.support.services import eventually
from tests.support.services_proxy import proxy, self_signed
from tests.support.services_scans import count, pushed

pytestmark = pytest.mark.services

NEW_YEAR = 1_704_067_200


@pytest.fixture
def connector(trino):
    with closing(Connector("remote", trino.settings)) as connector:
        yield connector


@pytest.fixture
def view(trino, connector):
    def make(select):
        trino.execute(f"CREATE OR REPLACE VIEW trap AS SELECT {select}")
        return connector.open_table("memory.default", "trap")

    return make


TYPES = {
    "true": True,
    "TINYINT '-128'": -128,
    "REAL '0.5'": 0.5,
    "DECIMAL '-1.25'": Decimal("-1.25"),
    "CAST('it''s' AS char(4))": "it's",
    "DATE '1950-01-01'": date(1950, 1, 1),
    "TIMESTAMP '2024-01-01 00:00:00'": NEW_YEAR * 1000,
    "TIMESTAMP '2024-01-01 09:00:00.000000001 Asia/Tokyo'": NEW_YEAR * 10**9 + 1,
    "TIMESTAMP '1969-12-31 23:59:59.999999999001'": -1,
    "IPADDRESS '10.0.0.5'": "10.0.0.5",
    "TIME '01:02:03'": "01:02:03",
    "JSON '{\"a\": 1}'": '{"a":1}',
}
NESTED = {
    "X'ff00'": b"\xff\0",
    "infinity()": math.inf,
    "ARRAY[DATE '2024-01-01', NULL]": [date(2024, 1, 1), None],
    "MAP(ARRAY['a'], ARRAY[ARRAY[1.5]])": [("a", [Decimal("1.5")])],
    "MAP(ARRAY[1], ARRAY['x'])": '{"1":"x"}',
    "CAST(NULL AS map(varchar, bigint))": None,
    "CAST(NULL AS timestamp)": None,
}


def test_every_type_is_read_and_compared_as_it_is_shown(view):
    cases = TYPES | NESTED
    table = view(", ".join(f"{sql} AS c{i}" for i, sql in enumerate(cases)))
    assert pushed(table, columns=table.schema.by_name) == [tuple(cases.values())]
    tests = []
    for field, value in zip(table.schema.fields, TYPES.values(), strict=False):
        if pa.types.is_timestamp(field.type):
            value = pa.scalar(value, field.type).cast(pa.timestamp("ns")).value
        tests += [In(field.name, (value,)), Not(Compare(field.name, ">", value))]
    assert count(table, *tests) == 1
    assert pushed(table, keys=[TimeBucket("c8", 10**9)]) == [(-(10**9),)]


def test_a_row_is_an_object(view):
    table = view("CAST(ROW('web', ROW(7)) AS row(name varchar, os row(v bigint))) AS host")
    assert pushed(table, In("host.os.v", (7,)), columns=["host.name"]) == [("web",)]


def test_every_catalog_is_brought_in(connector):
    assert {"tpch.tiny", "memory.default", "system.runtime"} <= set(connector.list_schemas())
    assert count(connector.open_table("tpch.tiny", "nation")) == 25
    assert connector.open_table("absent.tiny", "nation") is None
    assert connector.list_tables("tpch.absent") == connector.list_tables("tiny") == []


def test_an_error_on_a_later_page(view):
    table = view("comment, 1 / (orderkey - 600000) AS n FROM tpch.sf1.orders")
    batches = table.read(Scan(("comment", "n")))
    with pytest.raises(SourceError, match=r"catalog remote: Division by zero"):
        list(batches)


def test_nothing_is_left_running(trino, connector):
    def running():
        return trino.execute(
            "SELECT 1 FROM system.runtime.queries WHERE source = 'opsql'"
            " AND query LIKE '%sf100%' AND state NOT IN ('FINISHED', 'FAILED')"
        )

    table = connector.open_table("tpch.sf100", "orders")
    batches = table.read(Scan(("orderkey",)))
    next(batches)
    assert running()
    batches.close()
    eventually(lambda: not running())
    with ThreadPoolExecutor() as pool:
        summing = pool.submit(pushed, table, aggregates=[Aggregate("sum", "orderkey")])
        eventually(running)
        table.close()
        with pytest.raises(OperationalError, match="cancel"):
            summing.result()
    eventually(lambda: not running())


def test_a_token_is_sent_only_over_tls(trino, tmp_path):
    with pytest.raises(ProgrammingError, match="only over https"):
        Connector("remote", trino.settings | {"token": "abc"})
    file = self_signed(tmp_path / "server.pem")

    def refuse(request):
        return 401, request.headers["authorization"].encode()

    with proxy(trino.url, refuse, certificate=file) as url:
        connector = Connector("remote", {"url": url, "token": "abc", "ca_file": file})
        with pytest.raises(SourceError, match=r"sign-in failed.*Bearer \*\*\*"):
            connector.list_schemas()
