"""`_bulk`, and what shippers ask Elasticsearch before they send it."""

import time
from typing import Any

from fastapi import APIRouter, Request, Response

from opsql.interfaces.server.ingest.bulk import Bulk
from opsql.interfaces.server.ingest.routes import admitted, store
from opsql.interfaces.server.refusals import as_json

VERSION = "8.19.0"
"""The last of version 8, which shippers of versions 7.17 to 9 accept."""

router = APIRouter(tags=["ingest"])

_IDENTITY = {"name": "opsql", "cluster_name": "opsql", "cluster_uuid": "opsql"}
_LICENSE = {"license": {"uid": "opsql", "type": "basic", "mode": "basic", "status": "active"}}
_PROBES: dict[str, Any] = {
    "/_license": _LICENSE,
    "/_xpack": {**_LICENSE, "features": {"ilm": {"available": True, "enabled": True}}},
    "/_cluster/health": {"cluster_name": "opsql", "status": "green", "timed_out": False},
    "/_nodes{rest:path}": {"nodes": {}},
    "/{index}/_refresh": {"_shards": {"total": 1, "successful": 1, "failed": 0}},
}
# A table needs no set-up, so a shipper is told that its own is in place.
_SET_UP = "_ilm/policy _index_template _component_template _template _data_stream _alias"


def identity() -> Response:
    version = {"number": VERSION, "build_flavor": "default", "build_type": "tar"}
    return as_json({**_IDENTITY, "version": version, "tagline": "You Know, for Search"})


@router.post("/_bulk")
@router.put("/_bulk", include_in_schema=False)
@router.api_route("/{index}/_bulk", methods=["POST", "PUT"], include_in_schema=False)
async def bulk(request: Request) -> Response:
    """Elasticsearch's `_bulk`. Each index is the table of its name."""
    index, started = request.path_params.get("index", ""), time.monotonic()

    def work(body: bytes) -> bytes:
        actions = Bulk(body, index)
        actions.store(lambda table, events, ids: store(request, table, events, ids=ids))
        return actions.reply(round(1000 * (time.monotonic() - started)))

    return Response(await admitted(request, work), media_type="application/json")


def _answer(path: str, reply: Any, methods: list[str]) -> None:
    async def probe() -> Response:
        return as_json(reply)

    router.add_api_route(path, probe, methods=methods, include_in_schema=False)


for _path, _reply in _PROBES.items():
    _answer(_path, _reply, ["GET", "HEAD", "POST"])
for _kind in (*_SET_UP.split(), "_ingest/pipeline"):
    _answer(f"/{_kind}/{{name}}", {"acknowledged": True}, ["GET", "HEAD", "PUT", "POST"])
