"""Snapshots of a large lazy table that cost the rows in use: a row is copied only when a step first changes it."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native.layout import LINE, allocate
from lamella.nn.record import Arrays

# A table with fewer numbers is quickly copied. So is a narrower one, beside the cost of keeping track of its rows.
_FEWEST_NUMBERS = 1 << 20

Change = tuple[NDArray[Any] | slice, Arrays]
"""Some rows, and what they held before, by the array's name."""


class Bookmark:
    """A moment to go back to, with the changes since, oldest first."""

    def __init__(self) -> None:
        self.changes: list[Change] = []


class Journal:
    """Of a table and its moments. Kernels list each row that they change once, with what it held.

    listed: how many rows are, then their codes. marks: for each row, whether it is listed.
    """

    def __init__(self, rows: int, width: int) -> None:
        self.shape = rows, width
        self.listed, self.marks = allocate(rows + 1, np.uint32), allocate(rows // 4 + 1).view(np.uint8)
        self.arrays: Arrays = {}
        self.before: Arrays = {}
        self._bookmarks: weakref.WeakSet[Bookmark] = weakref.WeakSet()
        self._checked = False  # whether the rows that are not listed are known to be finite

    @staticmethod
    def pays(rows: int, width: int) -> bool:
        """Whether a table of this shape is worth one."""
        return width >= LINE and rows * width >= _FEWEST_NUMBERS

    def follow(self, name: str, array: NDArray[np.float32]) -> None:
        """Take in one of the arrays that a step changes."""
        if name not in self.arrays:
            self._close()
            self.arrays[name], self.before[name] = (
                array.reshape(self.shape),
                allocate(array.size).reshape(self.shape),
            )
            self._checked = False

    def is_finite(self, magnitude: Callable[[NDArray[np.float32]], float]) -> bool:
        """Whether every number is. `magnitude` gives a contiguous array's largest."""
        codes = self.listed[1 : 1 + self.listed[0]]
        rows = codes if self._checked and 8 * len(codes) < self.shape[0] else slice(None)
        finite = all(np.isfinite(magnitude(array[rows])) for array in self.arrays.values())
        self._checked |= finite
        return finite

    def bookmark(self) -> Bookmark:
        """The present, which has just been found finite."""
        self._close()
        self._bookmarks.add(bookmark := Bookmark())
        return bookmark

    def will_overwrite(self, rows: NDArray[Any] | slice = slice(None)) -> None:
        """Call before anything but a step changes these rows."""
        self._close()
        self._checked = False
        if self._bookmarks:
            self._note((rows, {name: array[rows].copy() for name, array in self.arrays.items()}))

    def go_back(self, bookmark: Bookmark) -> None:
        """Undo the changes since."""
        self._close()
        for rows, before in bookmark.changes[::-1]:  # a copy, since going back is a change too
            self.will_overwrite(rows)
            for name, values in before.items():
                self.arrays[name][rows] = values

    def _close(self) -> None:
        """Hand the list over to the bookmarks, and start another."""
        codes = self.listed[1 : 1 + self.listed[0]].copy()
        if self._bookmarks and len(codes):
            self._note((codes, {name: values[: len(codes)].copy() for name, values in self.before.items()}))
        self.marks[codes], self.listed[0] = 0, 0

    def _note(self, change: Change) -> None:
        for bookmark in self._bookmarks:
            bookmark.changes.append(change)
