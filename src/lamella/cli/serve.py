"""`lamella serve`."""

import contextlib
import functools
import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from lamella.cli.flags.models import ModelFlags
from lamella.cli.flags.running import EngineFlags
from lamella.cli.flags.values import Count, Word


def serve(
    model: str,
    /,
    *more: str,
    port: int = 8418,
    host: str = "127.0.0.1",
    token: Word | None = None,
    allow_host: Annotated[tuple[str, ...], Parameter(negative="", show_default=False)] = (),
    max_megabytes: float = 16,
    max_rows: Count = 100_000,
    engine: EngineFlags = EngineFlags(),
    imported: ModelFlags = ModelFlags(),
) -> None:
    """Answer HTTP requests with a model's predictions.

    Args:
        model: A model file, or NAME=FILE. It is loaded again when it changes.
        more: Further models.
        port: The port to listen on; 0 takes any free one.
        host: The address to listen on. By default only this machine can connect. Any other needs a token.
        token: What callers must send as a bearer token. Prefer LAMELLA_TOKEN, which other users cannot see.
        allow_host: A further name by which the server may be called, as through a proxy. Repeat it for
            several.
        max_megabytes: The largest request.
        max_rows: The most examples in a request.
    """
    from lamella.workflows import Server

    server = Server(
        *map(_named, (model, *more)),
        host=host,
        port=port,
        token=token,
        allow_host=allow_host,
        max_megabytes=max_megabytes,
        max_rows=max_rows,
        opener=functools.partial(imported.open, **engine.settings()),
    )
    log = logging.getLogger("lamella.serve")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    print(f"Serving {', '.join(server.names)} at {server.url} (Ctrl-C ends it)", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve()


def _named(model: str) -> str | dict[str, str]:
    name, sign, file = model.partition("=")
    return {name: file} if sign and "/" not in name and not Path(model).exists() else model
