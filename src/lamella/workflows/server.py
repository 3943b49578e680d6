"""Models behind an HTTP interface."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lamella.engines import EngineChoice
from lamella.engines.options import Precision
from lamella.errors import SpecError, require
from lamella.files import StrPath, expanded
from lamella.network import Network, load
from lamella.workflows.serving.listening import (
    Listening,
    check_address,
    chosen_token,
    is_loopback,
    require_server,
)

Source = StrPath | Network

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_TO_FINISH = 60


class Server(Listening):
    """A server that has its models and its port. `serve()` answers until stopped; in a `with` block, a thread does.

    Args:
        models: Model files, each of which is named after its file and loaded again when that changes; a network;
            or a dict of either by name.
        host: The address to listen on. Any but a loopback one needs a token.
        port: 0 takes any free one. `url` says which.
        token: What callers must send as `Authorization: Bearer TOKEN`. By default LAMELLA_TOKEN, if that is set.
        allow_host: Further names by which the server may be called when it has no token, as through a proxy.
        max_megabytes, max_rows: The most that one request may bring.
        engine, threads, precision: As for `load`.
        opener: Opens a file in the place of `load`, for a format that needs options.
    """

    def __init__(
        self,
        *models: Source | Mapping[str, Source],
        host: str = "127.0.0.1",
        port: int = 8418,
        token: str | None = None,
        allow_host: Sequence[str] = (),
        max_megabytes: float = 16,
        max_rows: int = 100_000,
        engine: EngineChoice = "native",
        threads: int | None = None,
        precision: Precision | None = None,
        opener: Callable[[Path], Network] | None = None,
    ) -> None:
        require_server("serve", "Serving")
        require("prometheus_client", "serve", "Serving")
        from lamella.workflows.serving.app import App
        from lamella.workflows.serving.desk import Desk
        from lamella.workflows.serving.guards import Guard
        from lamella.workflows.serving.watched import Watched

        check_address(host, port)
        if (token := chosen_token(token)) is None and not is_loopback(host):
            raise SpecError(
                f"Other machines can reach {host}, so it needs a token. Set LAMELLA_TOKEN, or give --token (token=)."
            )
        if not (0 < max_megabytes <= 2048 and max_rows >= 1):
            raise SpecError("--max-megabytes is above 0 and at most 2048, and --max-rows is at least 1.")
        opener = opener or functools.partial(load, engine=engine, threads=threads, precision=precision)
        self._models = {name: Watched(source, opener) for name, source in _named(models).items()}
        guard = Guard([allow_host] if isinstance(allow_host, str) else allow_host, token)
        app = App(self._models, Desk(int(max_megabytes * (1 << 20)), max_rows), guard, token is not None)
        super().__init__(app, host, port, _SECONDS_TO_FINISH)

    @property
    def names(self) -> list[str]:
        """The models' names, as in /models/NAME/predict."""
        return list(self._models)

    def serve(self) -> None:
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(_SECONDS_BETWEEN_LOOKS):
                for watched in self._models.values():
                    watched.refresh()

        (watcher := threading.Thread(target=watch, name="lamella-watcher", daemon=True)).start()
        try:
            super().serve()
        finally:
            ended.set()
            watcher.join()


def serve(*models: Source | Mapping[str, Source], **settings: object) -> None:
    """Serve models over HTTP until Ctrl-C or SIGTERM, as `lamella serve` does.

    Args:
        models, settings: As for `workflows.Server`.
    """
    with contextlib.suppress(KeyboardInterrupt):
        Server(*models, **settings).serve()  # type: ignore[arg-type]


def _named(models: Sequence[Source | Mapping[str, Source]]) -> dict[str, Path | Network]:
    named: dict[str, Path | Network] = {}
    for given in models:
        pairs = given.items() if isinstance(given, Mapping) else [(None, given)]
        for name, source in pairs:
            if not isinstance(source, str | os.PathLike | Network):
                raise SpecError(f"A model to serve is a path or a network, not a {type(source).__name__}.")
            found = source if isinstance(source, Network) else expanded(source).absolute()
            name = name if name is not None else found.stem if isinstance(found, Path) else "model"
            if name in named or "/" in name or not (name and name.isprintable()):
                raise SpecError(
                    f"Each model needs a name of its own, without a slash, and {name!r} is not that. "
                    "Give NAME=FILE, or in Python a dict."
                )
            named[name] = found
    if not named:
        raise SpecError("There is nothing to serve. Give a model file.")
    return named
