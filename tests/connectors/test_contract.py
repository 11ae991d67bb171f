"""What every connector must do. The right answers are those of `evaluate`, on the raw rows."""

import os
import random
from contextlib import closing
from dataclasses import replace
from importlib import import_module

import pytest

from opsql.connectors.contract import Scan, Support
from opsql.connectors.evaluate import answer
from opsql.connectors.predicates import Compare, Match, Not
from opsql.tokens import Phrase
from tests.support import services_scans as scans
from tests.support.services_events import EVENTS
from tests.support.services_scans import as_rows, rows_of, unordered

NAME = "contract_events"
ROUNDS = int(os.environ.get("OPSQL_TEST_ROUNDS", "40"))


@pytest.fixture(scope="module")
def connector(catalog):
    module = import_module(f"opsql.connectors.{catalog['type']}")
    with closing(module.Connector("source", catalog)) as connector:
        yield connector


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


def test_random_filters(table):
    chance = random.Random(1)
    taken = sum(check_filter(table, scans.random_predicate(chance)) for _ in range(2 * ROUNDS))
    assert taken > ROUNDS


def test_random_groupings(table):
    chance, taken = random.Random(2), 0
    for _ in range(ROUNDS):
        scan = Scan((), exact_filters(table, chance), scans.random_grouping(chance))
        if table.accepts(scan):
            taken += 1
            assert unordered(rows_of(table, scan)) == unordered(expected(table, scan)), scan
    assert taken > ROUNDS / 2


def test_random_top_rows(table):
    chance, taken = random.Random(3), 0
    for _ in range(ROUNDS):
        scan = Scan(("id", "level"), exact_filters(table, chance))
        scan = replace(scan, order=scans.random_order(chance), limit=chance.choice([1, 20, 450]))
        if table.accepts(scan):
            taken += 1
            assert rows_of(table, scan) == expected(table, scan), scan
    assert taken > ROUNDS / 2
