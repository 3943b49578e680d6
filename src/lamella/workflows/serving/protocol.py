"""uvicorn's HTTP, less two costs that are each as large as a small model's answer."""

import asyncio
import time
from collections.abc import Callable
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from lamella import system

_SECONDS_AWAKE = 0.0002


def http() -> type[asyncio.Protocol]:
    """The class for one server's connections."""
    vigil = _Vigil()

    class Http(HttpToolsProtocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(cast(asyncio.Transport, _Joining(transport, vigil.extend)))

    return Http


class _Vigil:
    """Keeps the loop polling for a moment after a reply, since the next request often comes before it could wake."""

    def __init__(self) -> None:
        self._until = 0.0

    def extend(self) -> None:
        if not self._until:
            asyncio.get_running_loop().call_soon(self._poll)
        self._until = time.perf_counter() + _SECONDS_AWAKE

    def _poll(self) -> None:
        if time.perf_counter() < self._until:
            system.yield_core()  # The client may be waiting for this core.
            asyncio.get_running_loop().call_soon(self._poll)
        else:
            self._until = 0.0


class _Joining:
    """A transport that sends in one packet what is written in one turn of the loop: a reply's headers and body."""

    def __init__(self, transport: asyncio.Transport, on_sent: Callable[[], None]) -> None:
        self._transport, self._on_sent, self._parts = transport, on_sent, list[bytes]()
        self._soon, self.is_closing = asyncio.get_running_loop().call_soon, transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._parts:
            self._soon(self._flush)
        self._parts.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        parts, self._parts = self._parts, []
        if parts and not self.is_closing():
            self._transport.write(b"".join(parts))
            self._on_sent()

    def __getattr__(self, name: str) -> object:
        return getattr(self._transport, name)
