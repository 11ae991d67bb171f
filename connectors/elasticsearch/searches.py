"""Searches of one table: single requests, and scrolls that return each document once."""

import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from queue import Full, Queue
from urllib.parse import quote

from opsql.connectors.elasticsearch.client import Json, Requests
from opsql.errors import Error

_KEEP_ALIVE = "5m"
_STATUS_PARTS = ("error", "timed_out", "_shards", "_clusters", "_scroll_id", "hits.total")
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2


def index_path(name: str) -> str:
    return "/" + quote(name, safe="*,")


def search_path(name: str) -> str:
    return f"{index_path(name)}/_search?allow_partial_search_results=false"


def _only(parts: Sequence[str]) -> str:
    return "filter_path=" + ",".join((*_STATUS_PARTS, *parts))


def search(requests: Requests, name: str, body: Json, parts: Sequence[str]) -> Json:
    """`parts` are those of the reply that are wanted."""
    reply = requests.send("POST", f"{search_path(name)}&{_only(parts)}", body)
    return requests.check(requests.parse(reply))


def finds_any(requests: Requests, name: str, query: Json) -> bool:
    reply = search(requests, name, {"size": 0, "terminate_after": 1, "query": query}, [])
    return bool(reply["hits"]["total"]["value"])


def probe(requests: Requests, name: str, query: Json) -> Future[bool]:
    """`finds_any`, beside whatever the caller asks next."""
    return requests.client.helpers.submit(finds_any, requests, name, query)


def hits_of(reply: Json) -> list[Json]:
    hits: list[Json] = reply.get("hits", {}).get("hits", [])
    return hits


def scroll(
    requests: Requests, name: str, body: Json, parts: Sequence[str]
) -> Generator[list[Json]]:
    """A scroll is a snapshot on every version, and unlike `search_after` it loses no ties."""
    opening = f"{search_path(name)}&scroll={_KEEP_ALIVE}&{_only(parts)}"
    reply = requests.parse(requests.send("POST", opening, body))
    scroll_id = reply.get("_scroll_id")
    try:
        left = requests.check(reply)["hits"]["total"]["value"]
        while hits := hits_of(reply):
            yield hits
            if (left := left - len(hits)) <= 0:
                break
            following = {"scroll": _KEEP_ALIVE, "scroll_id": scroll_id}
            # A page that was lost on its way is not sent again.
            page = requests.send("POST", f"/_search/scroll?{_only(parts)}", following, again=False)
            reply = requests.parse(page)
            scroll_id = reply.get("_scroll_id", scroll_id)
            requests.check(reply)
        if left:
            raise requests.client.settings.failure(
                f"the answer is incomplete: the scroll ended {left:,} documents early"
            )
    finally:
        if scroll_id:
            with suppress(Error):
                release = {"scroll_id": [scroll_id]}
                Requests(requests.client).send("DELETE", "/_search/scroll", release, again=False)


def concurrently[T](requests: Requests, streams: Sequence[Generator[T]]) -> Generator[T]:
    """Each stream's items in order, read ahead on threads. An early end stops `requests`."""
    ready: Queue[tuple[T] | BaseException | None] = Queue(1)

    def deliver(item: tuple[T] | BaseException | None) -> bool:
        while not abandoned.is_set():
            with suppress(Full):
                ready.put(item, timeout=_POLL_SECONDS)
                return True
        return False

    def produce(stream: Generator[T]) -> None:
        try:
            with closing(stream):
                all(deliver((item,)) for item in stream)
            deliver(None)
        except BaseException as error:
            deliver(error)

    abandoned = threading.Event()
    threads = [threading.Thread(target=produce, args=[s], daemon=True) for s in streams]
    for thread in threads:
        thread.start()
    running = len(threads)
    try:
        while running:
            match ready.get():
                case None:
                    running -= 1
                case BaseException() as error:
                    raise error
                case (item,):
                    yield item
    except GeneratorExit:
        # A scroll whose first reply is cut off cannot be released, since its id is in that reply.
        abandoned.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())
        raise
    finally:
        abandoned.set()
        if running:
            requests.stop()
        for thread in threads:
            thread.join()
