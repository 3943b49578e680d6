"""What every request must pass: a token, or else a name that is this machine's."""

import functools
import hmac
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from lamella.workflows.serving.listening import is_loopback

Headers = Mapping[bytes, bytes]


class Guard:
    """Keeps out whoever lacks the token. Without one, keeps other web sites from coming through a browser.

    Such a site can point a name of its own at this machine, so a name must be `localhost` or among `names`.
    An address cannot be borrowed in that way, so a loopback one passes.
    """

    def __init__(self, names: Collection[str], token: str | None) -> None:
        self._names, self._token = {name.lower() for name in names}, token and token.encode()
        self._answers_to = functools.lru_cache(64)(self._knows)

    def accepts(self, token: bytes) -> bool:
        """Whether this is the token."""
        return bool(self._token) and hmac.compare_digest(token, self._token or b"")

    def check(self, method: str, headers: Headers, cookie: bytes = b"") -> None:
        """Refuse a request. A browser sends a `cookie` for any page that asks, so that does not say whose it is."""
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if self._token:
            scheme, _, sent = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() == b"bearer" and self.accepts(sent.strip()):
                return
            if not self.accepts(cookie):
                advice = "This needs the token. Send the header Authorization: Bearer TOKEN."
                raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
        elif not self._answers_to(host):
            # A page can claim to be a proxy, but cannot post without saying where it is from.
            proxied = not headers.keys().isdisjoint((b"forwarded", b"x-forwarded-for", b"x-forwarded-host"))
            if not (proxied and method == "POST" and origin is None):
                name = host.decode("latin-1")
                raise HTTPException(
                    403, f"The server does not answer to the name {name!r}. Start it with --allow-host NAME."
                )
        if origin is not None:
            site = origin.partition(b"://")[2].lower()
            own = site in (host.lower(), headers.get(b"x-forwarded-host", host).lower())
            if not (own or site.decode("latin-1") in self._names):
                raise HTTPException(403, "The server does not answer requests from other sites' pages.")

    def _knows(self, host: bytes) -> bool:
        return (name := _name(host)) in self._names or is_loopback(name)


def _name(host: bytes) -> str:
    try:
        return urlsplit(f"//{host.decode('latin-1')}").hostname or ""
    except ValueError:
        return ""
