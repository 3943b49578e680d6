"""The board's routes. Handlers that are not `async` run in a pool of threads."""

import functools
import hashlib
from collections.abc import Callable, Collection
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from lamella.board import answers, overview, pages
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
    "patch.js": "lamella.board",
    "removal.js": "lamella.board",
    "try.js": "lamella.board",
}


def make_app(folder: Folder, names: Collection[str] = (), token: str | None = None) -> ASGIApp:
    """The board as an ASGI application. `names` and `token` are as for Guard."""
    desk = Desk(MAX_UPLOAD, MAX_EXAMPLES)

    def index(request: Request) -> Response:
        chosen = request.query_params.getlist("show") if "show" in request.query_params else None
        return _unless_unchanged(request, overview.page(folder, chosen), "text/html")

    def named(page: Callable[[Folder, str], str]) -> Callable[[Request], Response]:
        return lambda request: _unless_unchanged(
            request, page(folder, request.query_params.get("name", "")), "text/html"
        )

    def models(request: Request) -> Response:
        return _json({"models": folder.contents().models})

    def model(request: Request) -> Response:
        return _json(folder.model(request.query_params.get("model", "")).facts)

    async def predict(request: Request) -> Response:
        served = await run_in_threadpool(folder.model, request.query_params.get("model", ""))
        body, _ = await desk.answer(served, dict(request.headers.raw), request.query_params, request.receive)
        return Response(body, media_type="application/json")

    async def answer(request: Request) -> Response:
        query = request.query_params
        served = await run_in_threadpool(folder.model, query.get("model", ""))
        show = functools.partial(answers.shown, served, query=query, max_rows=desk.max_rows)
        body, _ = await desk.answer(served, dict(request.headers.raw), query, request.receive, show)
        return Response(body, media_type="text/html")

    def report(request: Request) -> Response:
        name = request.query_params.get("name", "")
        text, file = (
            pages.report(folder, name),
            quote(f"{'-'.join(Path(name).parts) or 'run'}.report.html", ""),
        )
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{file}"}
        return Response(text.encode(errors="replace"), headers=headers, media_type="text/html")

    def remove(request: Request) -> Response:
        """No form or link can send a DELETE, and a browser lets no other site's script send one unasked."""
        if not folder.removes:
            raise HTTPException(
                403, "A board that other machines can reach removes nothing. Use lamella runs."
            )
        return _json({"notice": folder.remove(request.query_params.get("name", ""))})

    routes = [
        Route("/", index),
        Route("/run", named(pages.run)),
        Route("/model", named(pages.model)),
        Route("/search", named(pages.search)),
        Route("/report", report),
        Route("/answer", answer, methods=["POST"]),
        Route("/api/run", remove, methods=["DELETE"]),
        Route("/static/{name}", _static),
        Route("/api/models", models),
        Route("/api/model", model),
        Route("/api/predict", predict, methods=["POST"]),
    ]
    handlers = dict.fromkeys((LamellaError, HTTPException, OSError), _explained)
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
    status, message = 404 if isinstance(error, NotFoundError | FileNotFoundError) else 400, str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    if request.url.path.startswith(("/api/", "/answer")):
        return _json({"error": message}, status)
    return Response(pages.problem(message).encode(errors="replace"), status, media_type="text/html")
