"""The web page, a client of the REST API like any other. Its files hold no plant data, so they are
served without a token."""

from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

from app.core.errors import NotFoundError

page = APIRouter(include_in_schema=False)

_STATIC = Path(__file__).with_name("static")
_FILES = {
    **{path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*.*")},
    "plotly.js": Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))),
}
# Stated here, since a machine's own table of types may be wrong, and browsers are strict.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
# Plotly writes its own style elements. Styles can fetch nothing from elsewhere.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_RESPONDER = StaticFiles()


@page.api_route("/", methods=["GET", "HEAD"])
async def index(request: Request) -> Response:
    return await static_file(request, "index.html")


@page.get("/static/{name:path}")
async def static_file(request: Request, name: str) -> Response:
    path = _FILES.get(name)
    if path is None or path.suffix not in _TYPES:
        raise NotFoundError("the page has no such file")
    response = _RESPONDER.file_response(path, path.stat(), request.scope)
    response.headers.update({**_HEADERS, "Content-Type": f"{_TYPES[path.suffix]}; charset=utf-8"})
    return response
