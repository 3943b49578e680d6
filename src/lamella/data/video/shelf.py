"""Where decoded clips are kept: the first in memory, and the rest in a temporary file while the disk has room."""

import hashlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

import numpy as np

from lamella import system
from lamella.data.chunks import chunks
from lamella.data.dataset import Dataset
from lamella.data.store import Array, Ragged
from lamella.errors import DataError
from lamella.forking import ProcessLock
from lamella.resources import in_order

MOST_IN_MEMORY = 1 << 26
LEFT_FREE = 1 << 30


def digest(pixels: Array) -> int:
    """64 bits that tell one clip's frames from another's. Fingerprints in model files are made of these."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(pixels).data).digest()[:8])


class Shelf:
    """Clips by number. `again(number)` decodes one that there was no room for. Any thread may put and get.

    The file is read and not mapped, so that the process does not grow with what it has seen.
    """

    def __init__(self, count: int, again: Callable[[int], Array], workers: int, in_memory: bool) -> None:
        self.digests, self.workers, self.absent = np.zeros(count, np.uint64), workers, 0
        self._again, self._lock = again, ProcessLock()
        self._places: list[Array | int | None] = [None] * count
        self._memory_left = MOST_IN_MEMORY if in_memory else 0
        self._file: int | None = None
        self._end = 0

    @property
    def overflows(self) -> bool:
        """Whether some are not in memory."""
        return self._memory_left < 0

    def put(self, number: int, pixels: Array) -> None:
        """Keep a clip's (frames, height, width, channels), if there is room."""
        self.digests[number] = digest(pixels)
        with self._lock():
            self._memory_left -= pixels.nbytes
            self._places[number] = self._written(pixels) if self.overflows else pixels
            self.absent += self._places[number] is None

    def get(self, number: int, into: Array) -> None:
        """Fill an array of that clip's shape."""
        place = self._places[number]
        if isinstance(place, int):
            assert self._file is not None
            system.read_at(self._file, into.data, place)
        elif place is not None:
            into[:] = place
        elif digest(pixels := self._again(number)) == self.digests[number]:
            into[:] = pixels
        else:
            raise DataError("A clip has changed since it was first read. Start again.")

    def _written(self, pixels: Array) -> int | None:
        with suppress(OSError):
            if shutil.disk_usage(tempfile.gettempdir()).free - pixels.nbytes < LEFT_FREE:
                return None
            if self._file is None:
                with tempfile.TemporaryFile(prefix="lamella-") as file:
                    self._file = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._file)
            if system.write_at(self._file, pixels.data, self._end) == pixels.nbytes:
                self._end += pixels.nbytes
                return self._end - pixels.nbytes
        return None


class Clips(Ragged, frozen=True):
    """Clips on a `shelf`. Their `starts` are their numbers there, and `values` only has a frame's shape."""

    shelf: Shelf

    @classmethod
    def on(cls, shelf: Shelf, lengths: Sequence[int], shape: tuple[int, int, int]) -> Self:
        """All of them."""
        return cls(
            np.empty((0, *shape), np.uint8), np.arange(len(lengths)), np.array(lengths), max(lengths), shelf
        )

    @property
    def digests(self) -> Array:
        """(rows,) the `digest` of each."""
        return np.asarray(self.shelf.digests[self.starts])

    def load(self) -> Array:
        padded = np.zeros(self.shape, np.uint8)
        rows = zip(self.starts.tolist(), padded, self.lengths, strict=True)
        tasks = (partial(self.shelf.get, number, row[:length]) for number, row, length in rows)
        list(in_order(tasks, self.shelf.workers if self.shelf.absent else 0))
        return padded

    def __reduce__(self) -> tuple[object, ...]:
        frames = self.load()[np.arange(self.steps) < self.lengths[:, None]]
        return Ragged, (frames, np.cumsum(self.lengths) - self.lengths, self.lengths, self.steps)


def digests_of(data: Dataset) -> Array:
    """(rows,) the `digest` of each 8-bit clip, however it is held."""
    if isinstance(x := data.held["x"], Clips):
        return x.digests
    found = np.empty(len(data), np.uint64)
    for rows, chunk in chunks(data):
        lengths = [None] * len(chunk) if chunk.lengths is None else chunk.lengths
        found[rows] = [digest(clip[:length]) for clip, length in zip(chunk.x, lengths, strict=True)]
    return found
