"""A port, and uvicorn on it."""

import contextlib
import errno
import ipaddress
import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from lamella.errors import LamellaError, SpecError, require

if TYPE_CHECKING:
    from starlette.types import ASGIApp


# Longer than the minute for which proxies keep a connection, so that it is never they who find it closed.
_SECONDS_KEPT_ALIVE = 75
# How long a busy thread keeps the interpreter from the one that answers small requests. Python's default is 5 ms.
_SECONDS_A_TURN = 0.0002


class Listening:
    """Has its port from the start. `serve()` answers until it is stopped; in a `with` block, a thread does.

    url: where it is. public: whether other machines can reach it.
    """

    def __init__(self, app: "ASGIApp", host: str, port: int, seconds_to_finish: int) -> None:
        import uvicorn

        from lamella.workflows.serving.protocol import http

        self._socket = _listen(host, port)
        bound, port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        self.public = not address.is_loopback
        shown = "localhost" if address.is_unspecified else f"[{bound}]" if address.version == 6 else bound
        self.url = f"http://{shown}:{port}/"
        config = uvicorn.Config(
            app,
            http=http(),
            interface="asgi3",
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_SECONDS_KEPT_ALIVE,
            timeout_graceful_shutdown=seconds_to_finish,
        )
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        """Answer requests until Ctrl-C or SIGTERM, and then finish those that have begun."""
        main = threading.current_thread() is threading.main_thread()
        with self._socket, self._as_the_program() if main else contextlib.nullcontext():
            self._server.run([self._socket])

    @contextlib.contextmanager
    def _as_the_program(self) -> Iterator[None]:
        """uvicorn raises SIGTERM again when it has finished, which would pass for a failure."""
        interval = sys.getswitchinterval()
        handler = signal.signal(signal.SIGTERM, lambda *_: setattr(self._server, "should_exit", True))
        sys.setswitchinterval(_SECONDS_A_TURN)
        try:
            yield
        finally:
            sys.setswitchinterval(interval)
            signal.signal(signal.SIGTERM, handler)

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self.serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()


def require_server(extra: str, purpose: str) -> None:
    """Say how to install what is missing."""
    for module in ("starlette", "uvicorn", "httptools", "python_multipart"):
        require(module, extra, purpose)


def is_loopback(host: str) -> bool:
    """Whether an address, or `localhost`, can be reached from this machine alone."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def chosen_token(token: str | None) -> str | None:
    """The one that was given, or else LAMELLA_TOKEN."""
    token = os.environ.get("LAMELLA_TOKEN", "").strip() or None if token is None else token
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise SpecError("A token is a word of ASCII characters. Make one with: openssl rand -hex 16")
    return token


def check_address(host: str, port: int) -> None:
    """Refuse what cannot be listened on."""
    if not 0 <= port <= 65535:
        raise SpecError(f"A port is a number from 0 to 65535, not {port}.")
    if not host:
        raise SpecError("The host is empty. Give 127.0.0.1 for this machine alone, or 0.0.0.0 for everyone.")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise LamellaError(
                f"Port {port} is busy. Give another with --port, or 0 for any free one."
            ) from error
        raise LamellaError(f"Cannot listen on {host}, port {port}: {error.strerror or error}.") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
