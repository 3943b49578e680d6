"""Listening for requests."""

import errno
import ipaddress
import socket
import threading
from collections.abc import Sequence
from typing import Self

from lamella.board.folder import Folder
from lamella.errors import LamellaError, SpecError, require
from lamella.files import StrPath

PORT = 8417


class Board:
    """A board that has its port. `serve()` answers until Ctrl-C; in a `with` block, it answers from a thread.

    host: the address to listen on. Anyone who can reach it can see the folder's runs and use its models.
    port: 0 takes any free one. allow_hosts: further names by which this machine may be called.
    """

    def __init__(
        self,
        folder: StrPath = ".",
        *,
        host: str = "127.0.0.1",
        port: int = PORT,
        allow_hosts: Sequence[str] = (),
    ) -> None:
        _, uvicorn = (require(module, "board", "The board") for module in ("starlette", "uvicorn"))
        from lamella.board.app import make_app

        served = Folder(folder)
        self._socket = _listen(host, port)
        bound, port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        self.public = not address.is_loopback
        shown = "localhost" if address.is_unspecified else f"[{bound}]" if address.version == 6 else bound
        self.url = f"http://{shown}:{port}/"
        app = make_app(served, [host, *allow_hosts, *[socket.gethostname()] * self.public], self.public)
        config = uvicorn.Config(
            app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=2
        )
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        """Answer requests until Ctrl-C."""
        with self._socket:
            self._server.run([self._socket])

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self.serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise SpecError(f"A port is a number from 0 to 65535, not {port}.")
    if not host:
        raise SpecError("The host is empty. Give 127.0.0.1 for this machine alone, or 0.0.0.0 for everyone.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise LamellaError(
                f"Port {port} is busy, perhaps with another board. Give another with --port, or 0 for any free one."
            ) from error
        raise LamellaError(f"Cannot listen on {host}, port {port}: {error.strerror or error}.") from error
