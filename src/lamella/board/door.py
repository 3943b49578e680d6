"""The way in to the board, and the headers that every answer carries."""

from urllib.parse import quote, unquote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lamella.workflows.serving.guards import Guard

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data: blob:; "
        "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Door:
    """A browser cannot send a header, so it brings the token once in the address, and keeps it as a cookie."""

    def __init__(self, app: ASGIApp, guard: Guard) -> None:
        self._app, self._guard = app, guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._instead(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _instead(self, request: Request) -> Response | None:
        cookie = f"lamella-token-{request.scope['server'][1]}"  # Browsers share cookies between ports.
        token = request.query_params.get("token", "")
        if request.method == "GET" and self._guard.accepts(token.encode(errors="replace")):
            rest = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
            response = RedirectResponse(f"?{urlencode(rest)}", 303)
            response.set_cookie(cookie, quote(token, ""), httponly=True, samesite="lax")
            return response
        try:
            kept = unquote(request.cookies.get(cookie, "")).encode()
            self._guard.check(request.method, dict(request.scope["headers"]), kept)
        except HTTPException as error:
            advice = " In a browser, add ?token=TOKEN to the address." if error.status_code == 401 else ""
            return JSONResponse({"error": error.detail + advice}, error.status_code, error.headers)
        return None
