"""The board's routes. Handlers that are not `async` run in a pool of threads."""

import hashlib
from collections.abc import Callable, Collection
from importlib import resources
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from lamella.board import pages
from lamella.board.door import Door
from lamella.board.folder import Folder, NotFoundError
from lamella.charts.library import vega_library
from lamella.errors import LamellaError
from lamella.workflows.serving.desk import Desk
from lamella.workflows.serving.guards import Guard

MAX_UPLOAD, MAX_EXAMPLES = 16 << 20, 10_000

_STATIC = {
    "page.css": "lamella.report",
    "charts.js": "lamella.report",
    "board.css": "lamella.board",
    "live.js": "lamella.board",
    "try.js": "lamella.board",
}


def make_app(folder: Folder, names: Collection[str] = (), token: str | None = None) -> ASGIApp:
    """The board as an ASGI application. `names` and `token` are as for Guard."""
    desk = Desk(MAX_UPLOAD, MAX_EXAMPLES)

    def overview(request: Request) -> Response:
        chosen = request.query_params.getlist("show") if "show" in request.query_params else None
        return _unless_unchanged(request, pages.overview(folder, chosen), "text/html")

    def named(page: Callable[[Folder, str], str]) -> Callable[[Request], Response]:
        return lambda request: _unless_unchanged(
            request, page(folder, request.query_params.get("name", "")), "text/html"
        )

    def models(request: Request) -> Response:
        return _json({"models": folder.contents().models})

    def model(request: Request) -> Response:
        return _json(pages.open_model(folder, request.query_params.get("model", "")).facts)

    async def predict(request: Request) -> Response:
        served = await run_in_threadpool(pages.open_model, folder, request.query_params.get("model", ""))
        body, _ = await desk.answer(served, dict(request.headers.raw), request.query_params, request.receive)
        return Response(body, media_type="application/json")

    routes = [
        Route("/", overview),
        Route("/run", named(pages.run)),
        Route("/model", named(pages.model)),
        Route("/search", named(pages.search)),
        Route("/static/{name}", _static),
        Route("/api/models", models),
        Route("/api/model", model),
        Route("/api/predict", predict, methods=["POST"]),
    ]
    handlers = dict.fromkeys((LamellaError, HTTPException), _explained)
    return Door(Starlette(routes=routes, exception_handlers=handlers), Guard(names, token))


def _static(request: Request) -> Response:
    name = request.path_params["name"]
    if name != "vega.js" and name not in _STATIC:
        raise HTTPException(404)
    text = (
        vega_library()
        if name == "vega.js"
        else (resources.files(_STATIC[name]) / "static" / name).read_text("utf-8")
    )
    return _unless_unchanged(request, text, "text/css" if name.endswith(".css") else "text/javascript")


def _unless_unchanged(request: Request, text: str, kind: str) -> Response:
    """Pages are asked for every second, and mostly have not changed."""
    body = text.encode(errors="replace")
    headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()[:24]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=kind)


def _json(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _explained(request: Request, error: Exception) -> Response:
    status, message = 404 if isinstance(error, NotFoundError) else 400, str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    if request.url.path.startswith("/api/"):
        return _json({"error": message}, status)
    return Response(pages.problem(message), status, media_type="text/html")
