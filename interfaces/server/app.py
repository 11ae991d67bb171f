"""Puts the routes together."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from opsql.interfaces.server import admin_routes, page_routes, query_routes
from opsql.interfaces.server.bodies import SCHEMAS
from opsql.interfaces.server.explore import routes as explore_routes
from opsql.interfaces.server.guard import Guard
from opsql.interfaces.server.ingest import elastic_routes
from opsql.interfaces.server.ingest import routes as ingest_routes
from opsql.interfaces.server.refusals import as_json
from opsql.interfaces.server.service import Service
from opsql.interfaces.server.trino import routes as trino_routes

# Elasticsearch's paths open with any index's name, so they come last.
_ROUTERS = (query_routes, explore_routes, trino_routes, ingest_routes, admin_routes, page_routes)


def make_app(service: Service) -> FastAPI:
    app = FastAPI(title="opsql", version=version("opsql"), docs_url=None, redoc_url=None)
    app.state.service = service
    app.state.trino_queries = {}
    for module in (*_ROUTERS, elastic_routes):
        app.include_router(module.router)
    app.add_exception_handler(HTTPException, _no_such_route)
    app.add_middleware(Guard, service=service)
    described = app.openapi()
    described["security"] = [{"token": []}]
    components = described.setdefault("components", {})
    components.setdefault("schemas", {}).update(SCHEMAS)
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    reason = f"opsql has no {request.method} {request.scope['path']}; see /openapi.json"
    described = {"type": "NotSupportedError", "message": reason, "reason": reason}
    return as_json({"error": described, "status": error.status_code}, error.status_code)
