"""The models that the board has open."""

import threading
from pathlib import Path

from lamella.workflows.serving.served import Served
from lamella.workflows.serving.watched import Watched

_MOST_BYTES, _MOST_MODELS = 1 << 29, 256


class Models:
    """Keeps the latest that were used, up to half a gigabyte of files."""

    def __init__(self) -> None:
        self._open: dict[Path, tuple[Watched, int]] = {}
        self._lock = threading.Lock()

    def get(self, path: Path) -> Served:
        """The model in a file, which is read again only once it has changed."""
        watched, _ = entry = self._open.get(path) or (Watched(path), path.stat().st_size)
        watched.refresh()
        with self._lock:
            self._open.pop(path, None)
            while self._open and (
                len(self._open) >= _MOST_MODELS or sum(size for _, size in self._open.values()) > _MOST_BYTES
            ):
                del self._open[next(iter(self._open))]
            self._open[path] = entry
        return watched.served
