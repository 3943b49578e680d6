"""The routes of `lamella serve`."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from lamella.errors import LamellaError, unknown
from lamella.labels import listed
from lamella.workflows.serving import openapi
from lamella.workflows.serving.desk import Desk
from lamella.workflows.serving.guards import Guard
from lamella.workflows.serving.metrics import Metrics
from lamella.workflows.serving.watched import LOG, Watched

_PREDICT = re.compile(r"(?:/models/([^/]+))?/predict/?")
_JSON = [(b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff")]


class App:
    """An ASGI application. Predictions go past Starlette's router and classes, which take longer than they do."""

    def __init__(self, models: Mapping[str, Watched], desk: Desk, guard: Guard, has_token: bool) -> None:
        self._models, self._desk, self._guard, self._has_token = models, desk, guard, has_token
        self._metrics = Metrics(models)
        routes = [
            Route("/", self._index),
            Route("/health", self._health),
            Route("/metrics", self._for_prometheus),
            Route("/openapi.json", self._openapi),
        ]
        self._others = Starlette(routes=routes, exception_handlers={HTTPException: lambda _, e: failure(e)})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (route := _PREDICT.fullmatch(scope["path"])):
            return await self._others(scope, receive, send)
        began, headers, name = time.perf_counter(), dict(scope["headers"]), ""
        try:
            self._guard.check(scope["method"], headers)
            if scope["method"] != "POST":
                raise HTTPException(405, 'Send a POST, such as {"rows": [...]}.', {"Allow": "POST"})
            query = _query(scope["query_string"]) if scope["query_string"] else {}
            name = self._chosen(route[1] or query.get("model"))
            body, examples = await self._desk.answer(self._models[name].served, headers, query, receive)
        except Exception as error:
            response = failure(error)
            self._metrics.count(name, response.status_code, 0, 0)
            return await response(scope, receive, send)
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": 200, "headers": [length, *_JSON]})
        await send({"type": "http.response.body", "body": body})
        return self._metrics.count(name, 200, examples, time.perf_counter() - began)

    def _chosen(self, name: str | None) -> str:
        if name is None:
            if len(self._models) > 1:
                names = listed(list(self._models))
                raise HTTPException(400, f"There are several models: {names}. Post to /models/NAME/predict.")
            return next(iter(self._models))
        if name not in self._models and (name := name.removesuffix(".lamella")) not in self._models:
            raise HTTPException(404, unknown("model", name[:100], self._models))
        return name

    def _check(self, request: Request) -> None:
        self._guard.check(request.method, dict(request.scope["headers"]))

    async def _index(self, request: Request) -> Response:
        self._check(request)
        return as_json({"models": list(self._models), "description": "openapi.json"})

    async def _health(self, request: Request) -> Response:
        """Open to a load balancer, which has no token and calls by any name, but it learns nothing more."""
        try:
            self._check(request)
        except HTTPException:
            return as_json({"status": "ok"})
        models = {
            name: {
                "loaded": datetime.fromtimestamp(watched.loaded, UTC),
                "loads": watched.loads,
                "stale": watched.problem is not None,
            }
            for name, watched in self._models.items()
        }
        return as_json({"status": "ok", "models": models})

    async def _for_prometheus(self, request: Request) -> Response:
        self._check(request)
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    def _openapi(self, request: Request) -> Response:
        self._check(request)
        models = {name: watched.served for name, watched in self._models.items()}
        return as_json(openapi.description(models, self._desk.max_rows, self._has_token))


def _query(text: bytes) -> dict[str, str]:
    return dict(parse_qsl(text.decode(errors="replace"), keep_blank_values=True))


def as_json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """A response that no browser takes for a page."""
    headers = {"X-Content-Type-Options": "nosniff", **(headers or {})}
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def failure(error: Exception) -> Response:
    """The error in words. What is not the caller's doing goes to the log, and not to the caller."""
    if isinstance(error, HTTPException):
        return as_json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, LamellaError):
        return as_json({"error": str(error).encode(errors="replace").decode()}, 400)
    LOG.error("A request failed.", exc_info=error)
    return as_json({"error": "The server failed. Its log says why."}, 500)
