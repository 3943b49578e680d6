"""`lamella board`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def board(
    folder: Path = Path(),
    /,
    *,
    port: int = 8417,
    host: str = "127.0.0.1",
    allow_host: Annotated[tuple[str, ...], Parameter(negative="", show_default=False)] = (),
    token: Annotated[str, Parameter(allow_leading_hyphen=True)] | None = None,
) -> None:
    """Watch runs as they train, compare them, and try saved models, in a browser.

    Args:
        folder: Where to look for runs, searches and models.
        port: The port to listen on; 0 takes any free one.
        host: The address to listen on. By default only this machine can connect.
        allow_host: A further name by which this machine may be called. Repeat it for several.
        token: What visitors must bring; by default LAMELLA_TOKEN. If other machines can connect, one is made
            up.
    """
    from lamella.board import Board

    server = Board(folder, host=host, port=port, allow_hosts=allow_host, token=token)
    if server.public:
        print(
            f"Anyone who can reach {host} and has the token can see these runs and use these models.",
            file=sys.stderr,
        )
    print(f"The board is at {server.link} (Ctrl-C ends it)", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve()
