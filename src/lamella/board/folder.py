"""The board's folder: what is in it, and the only way from a name in a request to a file."""

import contextlib
import functools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from lamella.board.models import Models
from lamella.errors import FileError
from lamella.files import StrPath, expanded
from lamella.report import runs
from lamella.report.events import EVENTS, MODEL, PAGE, Stamp
from lamella.report.page import Page
from lamella.report.recording import Recording
from lamella.workflows.serving.served import Served
from lamella.workflows.serving.watched import version

_KEPT = 256
_SEARCH_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".study")
# A large folder is looked through so seldom that it takes a twentieth of the time.
_TIMES_ITS_COST = 20


class NotFoundError(FileError):
    """A request names something that the folder does not hold."""


class Contents(NamedTuple):
    """Paths from the folder, with forward slashes.

    runs: the one that was last written to comes first. searches: any file that may be an SQLite database.
    stamps: the models by what tells them apart. size: the bytes of all the runs.
    """

    runs: list[str]
    searches: list[str]
    models: list[str]
    stamps: dict[Stamp, list[Path]]
    size: int


class Folder:
    """A folder and four levels below it, without hidden names or links that lead out of it.

    removes: whether runs may be removed from it.
    """

    def __init__(self, path: StrPath, removes: bool = False) -> None:
        self.root, self.removes = expanded(path).resolve(), removes
        if not self.root.is_dir():
            raise FileError(f"{path} is not a folder. Give the one that holds your runs or models.")
        self._contents, self._stale_at = Contents([], [], [], {}, 0), 0.0
        self.models = Models()

    def file(self, name: str, *more: str) -> Path | None:
        """The file at this path from the folder, if there is one and it may be read."""
        relative = Path(name, *more)
        if relative.is_absolute() or any(part.startswith(".") for part in relative.parts):
            return None
        try:
            path = (self.root / relative).resolve()
            return path if path.is_relative_to(self.root) and path.is_file() else None
        except (OSError, ValueError, RuntimeError):  # Too long, a NUL, or a loop of links.
            return None

    def require(self, kind: str, name: str, *more: str) -> Path:
        """Like `file`, but its absence is an error."""
        if (path := self.file(name, *more)) is None:
            raise NotFoundError(
                f"The {kind} {name!r} is gone. It has been removed or moved, or never was here."
            )
        return path

    def recording(self, name: str) -> Recording:
        """The record of the run in a folder, which is read again only once it has changed."""
        return _read_run(self.root / name, version(self.require("run", name, EVENTS)))

    def published(self, name: str) -> Page | None:
        """A run's results, if it has any that can be read."""
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, OSError):
            return _read_page(path, version(path)) if (path := self.file(name, PAGE)) else None
        return None

    def model(self, name: str) -> Served:
        """The model in a file."""
        if not name.endswith(".lamella"):
            raise NotFoundError(f"Name a .lamella file in the board's folder, not {name!r}.")
        return self.models.get(self.require("model", name))

    def remove(self, name: str) -> str:
        """Remove a run, as `runs.remove` does."""
        self.require("run", name, EVENTS)
        try:
            return runs.remove(self.root / name, self.root)
        finally:
            self._stale_at = 0.0

    def contents(self) -> Contents:
        """The runs, searches and models."""
        if (began := time.monotonic()) >= self._stale_at:
            names = sorted(name for name in self._candidates() if name.isprintable() and self.file(name))
            records = sorted((name for name in names if Path(name).name == EVENTS), key=self._age)
            folders = [Path(name).parent.as_posix() for name in records]
            models = [name for name in names if name.endswith(".lamella") and Path(name).name != MODEL]
            self._contents = Contents(
                folders,
                [name for name in names if name.endswith(_SEARCH_SUFFIXES)],
                models,
                runs.stamps_of(self.root / name for name in models),
                sum(runs.size_of(self.root / name) for name in folders),
            )
            self._stale_at = began + (time.monotonic() - began) * _TIMES_ITS_COST
        return self._contents

    def _age(self, name: str) -> float:
        try:
            return -(self.root / name).stat().st_mtime
        except OSError:  # It has just moved aside for a new run.
            return 0.0

    def _candidates(self) -> Iterator[str]:
        for place, files in runs.files_below(self.root):
            for name in files:
                if name == EVENTS or name.endswith((".lamella", *_SEARCH_SUFFIXES)):
                    yield (place / name).as_posix()


@functools.lru_cache(maxsize=_KEPT)
def _read_run(folder: Path, version: object) -> Recording:
    return Recording.read(folder)


@functools.lru_cache(maxsize=_KEPT)
def _read_page(path: Path, version: object) -> Page:
    return msgspec.json.decode(path.read_bytes(), type=Page)
