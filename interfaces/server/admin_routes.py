"""Health, figures and reloading."""

import asyncio

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from opsql.engine.access import AccessError, Role
from opsql.interfaces.server.metrics import exposition
from opsql.interfaces.server.refusals import as_json
from opsql.interfaces.server.service import caller_of, service_of

router = APIRouter(tags=["operation"])


@router.get("/health")
@router.get("/ready", include_in_schema=False)
async def health() -> Response:
    """Needs no token."""
    return as_json({"status": "ok"})


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    """For Prometheus, with a token that is not limited to some tables."""
    if caller_of(request).tables is not None:
        raise AccessError("the metrics name every table, so this token may not read them")
    text = await asyncio.to_thread(exposition, service_of(request))
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@router.post("/api/v1/reload", status_code=204)
async def reload(request: Request) -> None:
    """Reads opsql.toml and its scripts again, as SIGHUP does."""
    service = service_of(request)
    service.access_of(caller_of(request)).require(Role.ADMIN, "reloading")
    await service.reload()
