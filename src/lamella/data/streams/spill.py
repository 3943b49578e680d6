"""Mixing rows that are sorted by their target, through a copy on disk from which any of them can be read."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.streams.survey import Rows
from lamella.data.streams.turns import Turn
from lamella.errors import FileError

_MOST_KAPPA = 0.2


def is_sorted(sample: Dataset, rows: int, buffer: int) -> bool:
    """Whether targets a good way apart are still alike, going by a `sample` in the order of all the `rows`."""
    y, lag = sample.y, max(len(sample) * buffer // (32 * rows), 1)
    if y is None or rows <= buffer or len(y) <= lag:
        return False
    kinds = y if sample.classes else np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75]), y)
    by_chance = ((np.unique(kinds, return_counts=True)[1] / len(y)) ** 2).sum()
    return bool((kinds[lag:] == kinds[:-lag]).mean() - by_chance > _MOST_KAPPA * (1 - by_chance))


class Spill:
    """Room for so many `rows` like those of `sample`, in a temporary file that has no name."""

    def __init__(self, name: str, sample: Dataset, rows: int) -> None:
        assert sample.y is not None
        self._name, self._starts = name, dict[int, int]()
        self._record = np.dtype([("x", sample.x.dtype, sample.x.shape[1:]), ("y", sample.y.dtype)])
        self._bytes = rows * self._record.itemsize
        try:
            if shutil.disk_usage(tempfile.gettempdir()).free < self._bytes:
                raise OSError("there is too little room")
            self._file = tempfile.TemporaryFile(prefix="lamella-")  # noqa: SIM115 (it lives as long as this)
        except OSError as error:
            raise self._failure(error) from error
        weakref.finalize(self, self._file.close)

    def add(self, part: int, pieces: Iterable[Rows]) -> None:
        """Write a part's training rows."""
        self._starts[part] = self._file.tell()
        for piece in pieces:
            records = np.empty(len(piece.x), self._record)
            records["x"], records["y"] = piece
            try:
                self._file.write(records.data)
                self._file.flush()
            except OSError as error:
                raise self._failure(error) from error

    def take(self, turn: Turn) -> list[Rows]:
        """The rows of a turn."""
        size = self._record.itemsize
        read = os.pread(self._file.fileno(), turn.rows * size, self._starts[turn.part] + turn.start * size)
        records = np.frombuffer(read, self._record)
        return [Rows(records["x"], records["y"])]

    def _failure(self, error: OSError) -> FileError:
        return FileError(
            f"The rows of {self._name} are sorted by their target, and mixing them takes {self._bytes / 1e6:,.0f} "
            f"MB in the temporary folder: {error.strerror or error}. Set TMPDIR to another folder, or write the "
            "rows in random order."
        )
