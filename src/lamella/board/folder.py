"""The board's folder: what is in it, and the only way from a name in a request to a file."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lamella.board.models import Models
from lamella.errors import FileError
from lamella.files import StrPath, expanded
from lamella.report.events import EVENTS, MODEL

_DEPTH = 4
_SEARCH_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".study")
_SKIPPED = ("node_modules", "site-packages", "__pycache__")
# A large folder is looked through so seldom that it takes a twentieth of the time.
_TIMES_ITS_COST = 20


class NotFoundError(FileError):
    """A request names something that the folder does not hold."""


class Contents(NamedTuple):
    """Paths from the folder, with forward slashes.

    runs: the one that was last written to comes first. searches: any file that may be an SQLite database.
    """

    runs: list[str]
    searches: list[str]
    models: list[str]


class Folder:
    """A folder and four levels below it, without hidden names or links that lead out of it."""

    def __init__(self, path: StrPath) -> None:
        self.root = expanded(path).resolve()
        if not self.root.is_dir():
            raise FileError(f"{path} is not a folder. Give the one that holds your runs or models.")
        self._contents, self._stale_at = Contents([], [], []), 0.0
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
            raise NotFoundError(f"The board's folder has no {kind} {name!r}.")
        return path

    def contents(self) -> Contents:
        """The runs, searches and models."""
        if (began := time.monotonic()) >= self._stale_at:
            names = sorted(name for name in self._candidates() if name.isprintable() and self.file(name))
            records = sorted((name for name in names if Path(name).name == EVENTS), key=self._age)
            self._contents = Contents(
                [Path(name).parent.as_posix() for name in records],
                [name for name in names if name.endswith(_SEARCH_SUFFIXES)],
                [name for name in names if name.endswith(".lamella") and Path(name).name != MODEL],
            )
            self._stale_at = began + (time.monotonic() - began) * _TIMES_ITS_COST
        return self._contents

    def _age(self, name: str) -> float:
        try:
            return -(self.root / name).stat().st_mtime
        except OSError:  # It has just moved aside for a new run.
            return 0.0

    def _candidates(self) -> Iterator[str]:
        for place, folders, files in os.walk(self.root):
            relative = Path(place).relative_to(self.root)
            deeper = len(relative.parts) < _DEPTH
            folders[:] = [name for name in folders if deeper and name[0] != "." and name not in _SKIPPED]
            for name in files:
                if name == EVENTS or name.endswith((".lamella", *_SEARCH_SUFFIXES)):
                    yield (relative / name).as_posix()
