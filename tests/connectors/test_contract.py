"""What every connector must do. The right answers come from the raw rows."""

import random
from contextlib import closing
from dataclasses import replace
from importlib import import_module

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opsql
from opsql.connectors.contract import Scan, Support
from opsql.connectors.evaluate import answer
from opsql.connectors.predicates import Compare, Match, Not
from opsql.connectors.store import StoreConnector
from opsql.engine.config import load_config
from opsql.engine.home import store_folder
from opsql.tokens import Phrase
from tests.support import services_events as events
from tests.support import services_scans as scans
from tests.support.random_queries import Reference, check_random_queries, make_hosts, make_logs
from tests.support.services import clickhouse_server
from tests.support.services_events import EVENTS
from tests.support.services_fixtures import ClickHouse
from tests.support.services_scans import as_rows, rows_of, unordered

NAME = "contract_events"
TABLES = {NAME: pa.table(EVENTS), "contract_logs": make_logs(), "contract_hosts": make_hosts()}
SERVED = ("opensearch", "clickhouse", "chdb", "trino")
ROUNDS = [pytest.param(20, id="few"), pytest.param(300, id="many", marks=pytest.mark.long)]


def load(kind, request, home):
    """Put the tables in a source, and give the settings of its catalog."""
    match kind:
        case "files":
            for name, rows in TABLES.items():
                pq.write_table(rows, home / f"{name}.parquet")
            return {"type": "files", "path": str(home)}
        case "chdb":
            with clickhouse_server(home / "chdb") as url:
                for name, rows in TABLES.items():
                    events.load_clickhouse(ClickHouse(url), name, rows)
            return {"type": "clickhouse", "url": f"chdb://{home / 'chdb'}"}
    server = request.getfixturevalue(kind)
    for name, rows in TABLES.items():
        getattr(events, f"load_{kind}")(server, name, rows)
    return server.settings


@pytest.fixture(
    scope="module",
    params=["store", *(pytest.param(k, marks=pytest.mark.services) for k in SERVED)],
)
def home(request, tmp_path_factory):
    """The tables are in its store, or else in its catalog `source`."""
    home = tmp_path_factory.mktemp("home")
    if request.param != "store":
        lines = (
            f"{key} = '{value}'\n" for key, value in load(request.param, request, home).items()
        )
        (home / "opsql.toml").write_text("[catalogs.source]\n" + "".join(lines))
        return home
    with opsql.connect(home) as connection:
        for name, rows in TABLES.items():
            connection.append(name, rows)
    return home


@pytest.fixture(scope="module")
def connector(home):
    if not (config := load_config(home).catalogs):
        made = StoreConnector(store_folder(home))
    else:
        settings = config["source"].expanded()
        made = import_module(f"opsql.connectors.{settings['type']}").Connector("source", settings)
    with closing(made):
        yield made


@pytest.fixture
def table(connector):
    with closing(connector.open_table(connector.default_schema, NAME)) as table:
        yield table


def expected(table, scan):
    raw = EVENTS.cast(Scan(tuple(EVENTS.schema.names)).result_schema(table.schema))
    return as_rows(answer(scan, table.schema, [raw]), scan.result_schema(table.schema))


def check_filter(table, predicate):
    rating, scan = table.supports(predicate), Scan(("id",), (predicate,))
    if rating is Support.EXACT:
        assert unordered(rows_of(table, scan)) == unordered(expected(table, scan)), predicate
        counting = Scan((), (predicate,), scans.Grouping((), (scans.COUNT,)))
        if table.accepts(counting):
            assert rows_of(table, counting) == expected(table, counting), predicate
    elif rating is Support.SUPERSET:
        assert set(rows_of(table, scan)) >= set(expected(table, scan)), predicate
    return rating is not Support.NONE


def exact_filters(table, chance):
    offered = [scans.random_predicate(chance) for _ in range(chance.randrange(3))]
    return tuple(predicate for predicate in offered if table.supports(predicate) is Support.EXACT)


def test_the_table_is_listed(connector):
    assert connector.default_schema in connector.list_schemas()
    assert NAME in connector.list_tables(connector.default_schema)


@pytest.mark.parametrize("name", ["absent", "a'b\"c`d\\", "../_search", "_all", ""])
def test_an_absent_table_is_none(connector, name):
    assert connector.open_table(connector.default_schema, name) is None


def test_an_unchanged_table_keeps_its_schema(connector, table):
    with closing(connector.open_table(connector.default_schema, NAME)) as again:
        assert again.schema is table.schema


def test_every_value_comes_back(table):
    scan = Scan(tuple(EVENTS.schema.names))
    assert unordered(rows_of(table, scan)) == unordered(expected(table, scan))


def test_batches_without_columns_have_their_lengths(table):
    assert len(rows_of(table, Scan())) == len(EVENTS)
    assert len(rows_of(table, Scan(filters=(Compare("id", "<", 10),)))) in (10, len(EVENTS))


def test_a_limit_without_an_order(table):
    for limit in (0, 1, 700, 5000):
        if table.accepts(scan := Scan(("id",), limit=limit)):
            rows = rows_of(table, scan)
            assert len(set(rows)) == len(rows) == min(limit, len(EVENTS))


def test_every_phrase(table):
    for text in scans.PHRASES:
        check_filter(table, Match(("message",), Phrase(text)))
    for text in scans.PHRASES[::3]:
        check_filter(table, Not(Match(tuple(scans.STRINGS), Phrase(text))))


@pytest.mark.parametrize("rounds", ROUNDS)
def test_random_filters(table, rounds):
    chance = random.Random(1)
    taken = sum(check_filter(table, scans.random_predicate(chance)) for _ in range(2 * rounds))
    assert taken > rounds


@pytest.mark.parametrize("rounds", ROUNDS)
def test_random_groupings(table, rounds):
    chance, taken = random.Random(2), 0
    for _ in range(rounds):
        scan = Scan((), exact_filters(table, chance), scans.random_grouping(chance))
        if table.accepts(scan):
            taken += 1
            assert unordered(rows_of(table, scan)) == unordered(expected(table, scan)), scan
    assert taken > rounds / 3 or not table.accepts(
        Scan(grouping=scans.Grouping((), (scans.COUNT,)))
    )


@pytest.mark.parametrize("rounds", ROUNDS)
def test_random_top_rows(table, rounds):
    chance, taken = random.Random(3), 0
    for _ in range(rounds):
        scan = Scan(("id", "level"), exact_filters(table, chance))
        scan = replace(scan, order=scans.random_order(chance), limit=chance.choice([1, 20, 450]))
        if table.accepts(scan):
            taken += 1
            assert rows_of(table, scan) == expected(table, scan), scan
    assert taken > rounds / 2


@pytest.mark.parametrize("rounds", ROUNDS)
def test_random_queries_in_both_languages_give_duckdbs_answer(home, rounds):
    reference = Reference(logs=TABLES["contract_logs"], hosts=TABLES["contract_hosts"])
    seeds = range(9000, 9000 + rounds // 3)
    with opsql.connect(home) as conn:
        if load_config(home).catalogs:
            conn.execute("USE source")
        check_random_queries(conn, reference, "contract_logs", "contract_hosts", seeds)
