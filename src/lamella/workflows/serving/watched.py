"""A model file that may be replaced while it is served."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from lamella.errors import LamellaError
from lamella.network import Network, load
from lamella.workflows.serving.served import Served

LOG = logging.getLogger("lamella.serve")


def version(path: Path) -> object:
    """Something that changes whenever the file does."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size


class Watched:
    """The latest model that could be opened. A request takes `served` once, and so has one model throughout.

    loaded: when that was opened. loads: how many versions of the file have been.
    problem: why the file as it is now is not the one that answers.
    """

    def __init__(self, source: Path | Network, opener: Callable[[Path], Network] = load) -> None:
        self._path, self._opener = source if isinstance(source, Path) else None, opener
        self._seen, self._lock = self._version(), threading.Lock()
        self.served = Served(opener(source) if isinstance(source, Path) else source)
        self.loaded, self.loads = time.time(), 1
        self.problem: str | None = None

    def refresh(self) -> None:
        """Open the file again if it has changed. Until that has worked, the old model goes on answering."""
        with self._lock:
            if self._path is None or (before := self._version()) == self._seen:
                return
            try:
                served = Served(self._opener(self._path))
            except Exception as error:  # Whatever a damaged file causes must not end the serving.
                problem = str(error) if isinstance(error, LamellaError) else f"{self._path}: {error!r}."
                if problem != self.problem:
                    LOG.warning("%s The model that was loaded before goes on answering.", problem)
                self._seen, self.problem = before, problem
                return
            if self._version() == before:  # Otherwise it may be part one file and part another.
                self.served, self._seen, self.problem = served, before, None
                self.loaded, self.loads = time.time(), self.loads + 1
                LOG.info("Took up the new %s.", self._path)

    def _version(self) -> object:
        try:
            return self._path and version(self._path)
        except OSError:
            return None
