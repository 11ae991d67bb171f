"""Sign-in, and answers that must not be believed."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from opsql.connectors.contract import Scan
from opsql.connectors.elasticsearch import Connector
from opsql.connectors.elasticsearch.client import Client
from opsql.connectors.settings import Settings
from opsql.errors import OperationalError, ProgrammingError, SourceError
from tests.support.services import eventually
from tests.support.services_proxy import proxy
from tests.support.services_scans import count, rows_of

services = pytest.mark.services


@pytest.fixture
def paged(index):
    index([{"n": n} for n in range(9)], options={"settings": {"max_result_window": 2}})


@services
def test_an_unassigned_shard_fails_the_query(opensearch, index, connect):
    index([{"n": 1}], name="trap-1")
    table = connect().open_table("default", "trap-*")
    nowhere = {"settings": {"index.routing.allocation.require._name": "no-such-node"}}
    opensearch.request("PUT", "/trap-2?wait_for_active_shards=0", nowhere)
    try:
        with pytest.raises(SourceError, match=r"catalog es: .*shards"):
            count(table)
    finally:
        opensearch.request("DELETE", "/trap-2")


@services
def test_a_scroll_that_the_cluster_dropped_fails_the_query(opensearch, index):
    table = index([{"n": n} for n in range(99)], options={"settings": {"max_result_window": 2}})
    batches = table.read(Scan(("n",)))
    next(batches)
    opensearch.request("POST", "/trap/_close")
    with pytest.raises(SourceError, match="catalog es: "):
        list(batches)


@services
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"timed_out": True}, "timed out"),
        ({"_shards": {"total": 2, "successful": 1, "failed": 0}}, "1 of 2 shards"),
        ({"_clusters": {"total": 2, "successful": 1}}, "remote cluster"),
        ({"hits": {}}, "7 documents early"),
    ],
)
def test_every_page_is_checked(opensearch, paged, connect, change, reason):
    def spoil(request):
        status, body = request.forward()
        is_later_page = request.path.startswith("/_search/scroll?")
        return status, orjson.dumps(orjson.loads(body) | change) if is_later_page else body

    with proxy(opensearch.url, spoil) as url, pytest.raises(SourceError, match=reason):
        rows_of(connect(url=url).open_table("default", "trap"), Scan(("n",)))


@services
def test_a_busy_cluster_is_asked_again_but_never_for_a_page(opensearch, paged, connect):
    seen = []

    def busy_at_first(request):
        reply = request.forward()
        seen.append((request.path, request.body))
        return (429, b"busy") if seen.count(seen[-1]) == 1 else reply

    with proxy(opensearch.url, busy_at_first) as url:
        table = connect(url=url).open_table("default", "trap")
        assert count(table) == 9
        with pytest.raises(SourceError, match="HTTP 429: busy"):
            rows_of(table, Scan(("n",)))


@services
def test_closing_a_table_cancels_its_search(opensearch, index, connect):
    index([{"n": n} for n in range(20_000)])
    busy = "long x = 0; for (int i = 0; i < 900000; i++) { x += i % (doc['n'].value + 2) } x > 0"
    opensearch.request("PUT", "/trap/_alias/trap_slow", {"filter": {"script": {"script": busy}}})

    def searches():
        tasks = opensearch.request("GET", "/_tasks?actions=*read/search&detailed&group_by=none")
        return [t for t in tasks["tasks"] if "trap_slow" in t["description"] and not t["cancelled"]]

    table = connect().open_table("default", "trap_slow")
    with ThreadPoolExecutor() as pool:
        counting = pool.submit(count, table)
        eventually(searches)
        table.close()
        with pytest.raises(OperationalError, match="cancelled"):
            counting.result()
    eventually(lambda: not searches(), seconds=10)


@services
def test_slices_keep_to_the_cap_on_requests(opensearch, index, connect):
    options = {"shards": 4, "settings": {"max_result_window": 10}}
    index([{"n": n} for n in range(300)], options=options)
    room, slices = threading.Semaphore(2), set()

    def watch(request):
        if not room.acquire(blocking=False):
            return 400, b"too many at once"
        slices.add(orjson.loads(request.body or "{}").get("slice", {}).get("id"))
        reply = request.forward()
        room.release()
        return reply

    with proxy(opensearch.url, watch) as url:
        table = connect(url=url, max_concurrent_requests=2).open_table("default", "trap")
        assert sorted(rows_of(table, Scan(("n",)))) == [(n,) for n in range(300)]
    assert slices == {None, 0, 1}


@services
@pytest.mark.parametrize(
    ("settings", "header"),
    [
        (
            {"user": "ann", "password": "pä:ss"},
            f"Basic {base64.b64encode('ann:pä:ss'.encode()).decode()}",
        ),
        ({"api_key": "aWQ6a2V5"}, "ApiKey aWQ6a2V5"),
        ({"api_key": "id:key"}, "ApiKey aWQ6a2V5"),
    ],
)
def test_sign_in(opensearch, connect, settings, header):
    def guard(request):
        return request.forward() if request.headers.get("authorization") == header else (401, b"")

    with proxy(opensearch.url, guard) as url:
        assert isinstance(connect(url=url, **settings).list_tables("default"), list)
        with pytest.raises(SourceError, match="sign-in failed"):
            connect(url=url).list_tables("default")


def test_a_cloud_id_gives_the_address():
    cloud_id = "prod:" + base64.b64encode(b"cloud.invalid:9243$abc$def").decode()
    client = Client(Settings("es", {"cloud_id": cloud_id}, cloud_id=str))
    assert str(client.address) == "https://abc.cloud.invalid:9243"
    with pytest.raises(ProgrammingError, match="not an Elastic Cloud ID"):
        Connector("es", {"cloud_id": "prod"})
