"""The models that the board has open."""

import threading
from pathlib import Path
from typing import NamedTuple

from lamella.errors import LamellaError, ModelFileError
from lamella.network import load
from lamella.workflows.serving.served import Served
from lamella.workflows.serving.watched import version

_MOST_BYTES, _MOST_MODELS = 1 << 29, 256


class _Opened(NamedTuple):
    version: object
    size: int
    served: Served | str


class Models:
    """Keeps the latest that were used, up to half a gigabyte of files.

    Unlike a server's, a model whose file is damaged answers no more: the page would show one that is not there.
    """

    def __init__(self) -> None:
        self._open: dict[Path, _Opened] = {}
        self._lock = threading.Lock()

    def get(self, path: Path) -> Served:
        """The model in a file, which is read again only once it has changed."""
        now, entry = version(path), self._open.get(path)
        if entry is None or entry.version != now:
            entry = _Opened(now, path.stat().st_size, _opened(path))
        with self._lock:
            self._open.pop(path, None)
            while self._open and (
                len(self._open) >= _MOST_MODELS or sum(own.size for own in self._open.values()) > _MOST_BYTES
            ):
                del self._open[next(iter(self._open))]
            self._open[path] = entry
        if isinstance(entry.served, str):
            raise ModelFileError(entry.served)
        return entry.served


def _opened(path: Path) -> Served | str:
    try:
        return Served(load(path))
    except LamellaError as error:
        return str(error)
