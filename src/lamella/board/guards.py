"""What every request must pass, and the headers that every answer carries."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD = 16 << 20

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data: blob:; "
        "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Guard:
    """Keeps other web sites from using the board through a visitor's browser.

    Such a site can point a name of its own at this machine, so a name must be `localhost` or among `names`.
    An address cannot be borrowed in that way: a loopback one always passes, and any other if `public`.
    """

    def __init__(self, app: ASGIApp, names: Collection[str], public: bool) -> None:
        self.app, self.public = app, public
        self.names = {"localhost", *(name.lower() for name in names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Headers(scope=scope))
        app = JSONResponse({"error": refusal}, 403) if refusal else self.app
        await app(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._answers_to(host):
            return f"The board does not answer to the name {host!r}. Start it with --allow-host NAME."
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return "The board does not answer requests from other sites' pages."
        return None

    def _answers_to(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self.names or ipaddress.ip_address(name).is_loopback or self.public
        except ValueError:
            return False


async def limited_body(request: Request) -> bytes:
    """The request's body. One that is too large is refused without being kept."""
    too_large = HTTPException(413, f"An upload may have at most {MAX_UPLOAD >> 20} MB. Send less at a time.")
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_UPLOAD:
            raise too_large
    return bytes(body)
