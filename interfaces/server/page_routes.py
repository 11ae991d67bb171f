"""The search page's files."""

import secrets
from importlib.resources import files

from fastapi import APIRouter, Request, Response
from xxhash import xxh3_64_hexdigest

from opsql.interfaces.server.guard import wants_page
from opsql.interfaces.server.ingest.elastic_routes import identity
from opsql.interfaces.server.refusals import NotFoundError

router = APIRouter(include_in_schema=False)

_FOLDER = files("opsql.interfaces") / "page"
_TYPES = {
    "page.js": "text/javascript",
    "page.css": "text/css",
    "icon.svg": "image/svg+xml",
    "licenses.txt": "text/plain",
}
# The editor writes a style sheet of its own, which carries the nonce.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{}'; connect-src 'self';"
    " img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'"
)


@router.api_route("/", methods=["GET", "HEAD"])
async def root(request: Request) -> Response:
    if not wants_page(request):
        return identity()
    nonce = secrets.token_urlsafe(16)
    headers = {
        "Content-Security-Policy": _POLICY.format(nonce),
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
    page = (_FOLDER / "index.html").read_text(encoding="utf-8").replace("{nonce}", nonce)
    return Response(page, headers=headers, media_type="text/html")


@router.get("/static/{name}")
async def static(name: str, request: Request) -> Response:
    if name not in _TYPES:
        raise NotFoundError("the page has no such file")
    content = (_FOLDER / name).read_bytes()
    headers = {"ETag": f'"{xxh3_64_hexdigest(content)}"', "Cache-Control": "no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPES[name])
