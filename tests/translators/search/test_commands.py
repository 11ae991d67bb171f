"""Each answer was worked out from the tables in conftest.py."""

# A search reads best on one line.
# ruff: noqa: E501

import pytest

from opsql.engine.session import Session

ROWS = {
    "where status >= 500 and host = 'web-1' or id = 8 | fields id": "3, 8",
    "where not status = 200 | fields id": "3, 4, 5, 7",
    "where message like '%REFUSED%' | fields id": "3, 7",
    "where status between 404 and 500 xor id = 3 | fields id": "4, 7",
    "where host is null | | fields id |": "7",
    "where (host, id) in [source=hosts | eval id = id / 10 | fields host, id] | fields id": "1, 2",
    "head 2 | eval teams = [source=hosts | where host = logs.host | stats count()] | fields teams": (
        "1, 2"
    ),
    "head 1 | eval id = id + 1, double = id * 2, id = double + id | fields id, double": "6 4",
    "eval id = -id | sort id | head 2 | fields id": "-8, -7",
    "sort - id | eval id = id % 3 | head 3 | fields id": "2, 1, 0",
    "sort - id | eval id = 0 | fields host | head 1": "db",
    "head 3 | where id > 1 | fields id": "2, 3",
    "head 2 from 3 | fields id": "4, 5",
    "head 0 | fields id": "",
    "tail 2 | fields id": "7, 8",
    "sort status | fields id": "8, 1, 2, 6, 4, 3, 7, 5",
    "sort 3 -status, id desc | fields id": "5, 7, 3",
    "sort - status | tail 2 | fields id": "6, 8",
    "sort str(bytes) | head 4 | fields bytes": "-, 0, 100, 20",
    "where isnotnull(ip) and id < 5 | sort - ip(ip) | fields id": "4, 2, 1, 3",
    "sort id | head 3 | reverse | fields id": "3, 2, 1",
    "reverse | fields id": "7, 6, 5, 4, 3, 2, 1, 8",
    "dedup host | fields id": "1, 2, 4, 8",
    "dedup 2 level keepempty=true | fields id": "1, 2, 3, 4, 5, 8",
    "sort - id | dedup level | fields id": "7, 6, 4",
    "dedup level consecutive=true | fields id": "1, 3, 4, 5, 6, 7",
    "dedup level sortby -id | fields id": "7, 6, 4",
    "sort by -id | head 1 | eval 'my id' = id | fields 'my id'": "8",
    "streamstats reset_after='(id = 2)' count() as n | fields n | head 3": "1, 2, 1",
    "chart limit=top 1 useother=f count() over status by level": "500 ERROR 2, 503 ERROR 1",
    "head 1 | fields id | addcoltotals | timechart count()": "10:00 1",
    "sample 1 | stats count()": "8",
    "stats count(), count(bytes), dc(host), sum(bytes), min(host), max(bytes)": "8 7 4 1020 db 500",
    "stats count(eval(status >= 500)), avg(bytes * 7), range(status)": "3 1020 303",
    "stats count() by level": "1 -, 3 ERROR, 3 INFO, 1 WARN",
    "stats bucket_nullable=false c by level | sort - c | head 1": "3 ERROR",
    "stats count() by level | sort - count() | where `count()` > 1 | fields level": "ERROR, INFO",
    "stats count() by span(status, 100)": "1 -, 3 200, 1 400, 3 500",
    "stats count() by span(1h)": "1 09:00, 6 10:00, 1 11:00",
    "stats first(host), last(level), earliest(id), latest(id), latest(host)": (
        "web-1 ERROR 8 7 web-1"
    ),
    "sort - bytes | stats first(id), take(id, 2), list(level) by status | where status = 200": (
        "6 [6|2] [INFO|INFO|INFO] 200"
    ),
    "stats values(level), median(id), p100(bytes)": "[ERROR|INFO|WARN] 5 500",
    "where id > 8 | stats count(), sum(id), values(host)": "0 - []",
    "stats count() as n | eval one = 1 | fields one": "1",
    "stats count() as n by host | stats max(n)": "3",
    "search earliest='2024-03-01 10:00:00' latest='2024-03-01 10:00:50' | stats rate(), rate(bytes)": (
        "0.04 8"
    ),
    "timechart span=1h per_hour(bytes)": "09:00 0, 10:00 960, 11:00 60",
    "head 3 | timechart count()": "10:00 2, 10:01 1",
    "timechart span=1d limit=2 count() by host": (
        "00:00 NULL 1, 00:00 OTHER 2, 00:00 web-1 3, 00:00 web-2 2"
    ),
    "timechart span=1d limit=1 usenull=false avg(bytes) by host": (
        "00:00 OTHER 113.333, 00:00 web-1 206.667"
    ),
    "chart limit=bottom1 useother=false usenull=f sum(bytes) over level by host": "ERROR web-2 40, INFO web-2 300",
    "chart count() by status span=300": "0 3, 300 4",
    "chart count() by bytes bins=10": "0-100 4, 100-200 1, 300-400 1, 500-600 1",
    "top 2 host": "web-1 3, web-2 2",
    "top 1 showperc=true status by level | where level = 'ERROR'": "ERROR 500 2 66.6667",
    "rare 1 usenull=false showcount=false level": "WARN",
    "head 3 | bin bytes span=250 | fields bytes": "0-250, 250-500, 0-250",
    "head 1 | eval x = -0.3 | bin x span=0.25 as b | fields b": "-0.50--0.25",
    "head 3 | bin bytes span=log10 | fields bytes": "100.0-1000.0, 100.0-1000.0, 10.0-100.0",
    "bin status minspan=101 | dedup status | fields status": "0-1000",
    "bin status | head 1 | fields status": "200.0-300.0",
    "head 2 | bin id start=0 end=1000 | fields id": "0-100, 0-100",
    "bin @timestamp bins=3 | stats count() by @timestamp": "1 09:00, 6 10:00, 1 11:00",
    "bin _time span=1h aligntime=earliest | stats count() by _time": "7 09:59, 1 10:59",
    "head 1 | bin @timestamp span=2h aligntime='@d+3h' | fields @timestamp": "09:00",
    "eventstats count() as n, dc(level) as d by host | fields n, d | head 4": "3 2, 2 2, 3 2, 1 1",
    "eventstats max(bytes) as most | where bytes = most | fields id": "6",
    "eventstats bucket_nullable=false count() as n by host | where id = 7 | fields n": "-",
    "eventstats first(id) as f, values(level) as v by host | where id = 6 | fields f, v": (
        "1 [ERROR|INFO]"
    ),
    "streamstats sum(id) as s by host | fields s": "1, 2, 4, 4, 7, 10, 7, 8",
    "streamstats current=false window=2 sum(id) as s | fields s | head 4": "-, 1, 3, 5",
    "streamstats window=3 sum(id) as s by host | where host = 'web-1' | fields s": "1, 4, 6",
    "streamstats window=2 global=false sum(id) as s by host | where id = 6 | fields s": "9",
    "streamstats reset_before=status=404 reset_after=id=5 count() as n | fields n": (
        "1, 2, 3, 1, 2, 1, 2, 3"
    ),
    "streamstats current=false last(level) as l, dc(host) as d | fields l, d | head 4": (
        "- 0, INFO 1, INFO 2, ERROR 2"
    ),
    "head 5 | trendline sma(2, bytes) wma(3, id) as w | fields bytes_trendline, w": (
        "- -, 200 -, 160 2.33333, 30 3.83333"
    ),
    "trendline sort - id sma(2, id) as a | head 2 | fields a": "-, 7.5",
    "head 4 | lookup hosts host replace team | fields id, team": "1 shop, 2 shop, 2 ads, 3 shop, 4 -",
    "head 1 | lookup hosts host | fields id, team": "10 shop",
    "eval t = if(id = 1, 'own', null) | lookup hosts host append team as t | head 2 | fields t": (
        "own, shop"
    ),
    "head 2 | join host hosts | fields host, id, team": "web-1 10 shop, web-2 20 shop, web-2 21 ads",
    "head 2 | join overwrite=false max=1 host hosts | fields id, team": "1 shop, 2 shop",
    "where id > 6 | join type=left host hosts | fields host, team": "- -, db -",
    "where id = 1 | join type=full host [source=hosts team=it] | fields host, level, team": (
        "web-1 INFO -, mail - it"
    ),
    "head 2 | join left=l right=r on l.host = r.host and r.id > 20 hosts | fields l.id, r.id": "2 21",
    "head 2 | left join max=1 on logs.id < h.id - 27 hosts as h | fields id, h.id": "1 30, 2 30",
    "head 1 | right join on logs.host = hosts.host hosts | stats count(id), count()": "1 4",
    "join on logs.id = x.id + 6 logs as x | fields id, x.id": "7 1, 8 2",
    "join left=x on logs.id = x.id + 6 logs | fields id, logs.id": "1 7, 2 8",
    "where exists [source=logs as b | where b.host = logs.host and b.id > logs.id] | fields id": "1, 2, 3",
    "head 1 | join on host hosts | fields team": "shop",
    "head 2 | cross join on 1 = 1 hosts | stats count()": "8",
    "left semi join on logs.host = hosts.host hosts | fields id": "1, 2, 3, 5, 6",
    "join type=anti host hosts | fields id": "4, 7, 8",
    "head 1 | fields id | append [source=hosts | sort - id | head 2 | fields team, id]": (
        "1 -, 30 it, 21 ads"
    ),
    "stats count() as n | append [source=hosts | stats count() as m] | stats count()": "2",
    "head 1 | fields id | append [ ]": "1",
    "top 2 host | appendpipe [stats sum(count) as count]": "web-1 3, web-2 2, - 5",
    "head 1 | union maxout=3 hosts | fields id": "1, 10, 20",
    "head 2 | fields id | appendcol [stats count() as n]": "1 8, 2 -",
    "head 1 | fields id | appendcol [head 2 | fields id, host]": "1 web-1, - web-2",
    "head 2 | fields id | appendcol override=true [tail 1 | fields id]": "8, 2",
    "where id in (3, 4) | fields host, id, bytes | addtotals col=true labelfield=host": (
        "web-1 3 20 23, web-1-canary 4 - 4, Total 7 20 -"
    ),
    "head 2 | fields id, bytes | addcoltotals bytes labelfield=note label=All": (
        "1 100 -, 2 300 -, - 400 All"
    ),
    "head 2 | fields id, host | transpose 3": "id 1 2 -, host web-1 web-2 -",
    "stats count() as n by level, status | xyseries level status in ('500', '404') n": (
        "- - -, ERROR 2 -, INFO - -, WARN - 1"
    ),
    "where level = 'ERROR' | top status by level | xyseries level status count": "ERROR 2 1",
    "search redis | context before=1 after=2 | fields id, _match": (
        "2 False, 3 True, 4 False, 5 False"
    ),
    "search redis | context 5 by host | fields id": "1, 3, 6",
    "search id=6 | context 5 window=20s | fields id": "5, 6",
    "where id in (1, 2) | context 1 | fields id": "8, 1, 2, 3",
    "where level = 'ERROR' | head 1 | fields id | context after=1": "3 True, 4 False",
    "search earliest='2024-03-01 11:00:00' | context before=1 by level | fields id": "5, 7",
    "search absent | context | fields id": "",
    "facets 1 level, status": "level ERROR 3, status 200 3",
    "facets 3 | dedup field | fields field": "level",
    "transaction host": (
        "09:59 db 0 1, 10:00 web-1 320 3, 10:00:30 web-2 270 2, 10:02:10 web-1-canary 0 1"
    ),
    "search host=web-1 | transaction host maxpause=1m": "10:00 web-1 60 2, 10:05:20 web-1 0 1",
    "eval k = 1 | transaction k maxspan=2m | fields eventcount": "4, 1, 2, 1",
    "eval k = 1 | transaction k maxspan=3m | fields eventcount": "4, 2, 1, 1",
    "eval k = 1 | transaction k startswith='GET' | fields eventcount": "1, 1, 6",
    "eval k = 1 | transaction k endswith=(status >= 500) | fields eventcount": "4, 2, 2",
}
ROWS = {f"source=logs | {pipes}": rows for pipes, rows in ROWS.items()} | {
    "| union [source=hosts team=it], [source=logs redis] | fields id": "30, 3",
    "| multisearch [source=logs host=db] [source=logs host=web-2] | fields id": "5, 2, 8",
    "source=app-* | stats min(took), max(took), avg(took)": "9 slow 43",
    "source=pods | facets tags, k8s.node.zone": (
        "k8s.node.zone eu 1, k8s.node.zone us 1, tags blue 2, tags red 1"
    ),
    "source=pods | head 1 | fields tags | transpose 1": 'tags ["red","blue"]',
    "source=days latest=2024-03-02T12:00:00Z | timechart span=12h sum(n) | timewrap 1d": (
        "02/00:00 1 10, 02/12:00 6 60"
    ),
    "source=days earliest=2024-03-02 latest=2024-03-02T23:00 | stats sum(n) by host | compare 1d": (
        "10 1 9 a, 20 2 18 b, 0 4 -4 gone, 40 0 40 new"
    ),
    "source=days | timechart span=1d max(n) | compare 1d": "00:00 4 - -, 02/00:00 40 4 36",
    "source=days earliest=2024-03-02 latest=2024-03-02T23:00 host IN (a, b, gone) "
    "| timechart span=1d limit=1 sum(n) by host | compare 1d": (
        "02/00:00 OTHER 10 5 5, 02/00:00 b 20 2 18"
    ),
}

COLUMNS = {
    "source=hosts | fields - id": "host, team",
    "source=hosts | fields -id, -team": "host",
    "source=hosts | table team *": "team, host, id",
    "source=pods | fields - k8s.pod, tags": "id, k8s.node.zone, up",
    "source=hosts | rename host as name, id as team": "name, team",
    "source=hosts | rename * as old_*": "old_host, old_team, old_id",
    "source=pods | rename k8s.pod as pod": "id, pod, k8s.node.zone, tags, up",
    "source=pods | rename k8s as kube | fields kube.node.zone": "kube.node.zone",
    "source=logs | rename @timestamp as at | timechart count()": "at, count()",
    "source=hosts | eval ID = id + 1 | head 3 | where ID > id": "host, team, id, ID",
    'source=hosts | eval `a "b` = 1, select = 2 | dedup select | fields `a "b`': 'a "b',
    "source=hosts as a | join on a.id = b.id hosts as b": "host, team, id, b.host, b.team, b.id",
    "source=logs | stats count(), avg(id) as mean by host, span(id, 5)": (
        "count(), mean, span(id,5), host"
    ),
    "source=logs | transaction host": "@timestamp, host, duration, eventcount",
    "source=logs | top status | transpose 2 column_name=what": "what, row 1, row 2",
    "source=logs | top host, level | xyseries sep='/' host level in ('WARN') count": (
        "host, count/WARN"
    ),
    "source=days latest=2024-03-03T12:00:00Z | timechart span=12h sum(n) as n | timewrap 1d": (
        "@timestamp, n_2days_before, n_1day_before"
    ),
    "source=days | timechart span=1d count() as n | compare 1d": "@timestamp, n, n_before, n_change",
}


@pytest.mark.parametrize("search", ROWS)
def test_rows(table, search):
    assert table(search) == ROWS[search]


@pytest.mark.parametrize("search", COLUMNS)
def test_columns(ask, search):
    assert ", ".join(ask(search)[0]) == COLUMNS[search]


@pytest.mark.parametrize("search", [*ROWS, *COLUMNS])
def test_the_sql_that_explain_prints_gives_the_same_answer_without_pushdown(home, search):
    sql = home.engine.explain(search).removeprefix("SQL:").partition("\n\n")[0]
    as_sql = home.engine.execute(sql, session=Session(pushdown=False), language="sql").read_all()
    assert as_sql == home.engine.execute(search).read_all()


def test_sample_keeps_about_one_row_in_n(home, ask):
    home.append("many", [{"n": n} for n in range(20_000)])
    # Ten standard deviations either way.
    assert 1570 < ask("source=many | sample 10 | stats count() as n")[0]["n"] < 2430
