"""Where rows lie in the user's files: those of one batch, and those of a whole data set."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Any, Self

import msgspec
import numpy as np

from lamella.data.store import Array, Rows, Scratch, Stored, index_type

Numbers = Sequence[int] | Array


@dataclass(frozen=True)
class Lines:
    """Says where a row of a batch lies, as "sales.csv, line 7". The `numbers` are worked out on demand."""

    before: str
    numbers: Callable[[], Numbers]
    after: str = ""

    def __call__(self, row: int) -> str:
        return f"{self.before}{self.numbers()[row]}{self.after}"

    def of(self, rows: Numbers) -> "Lines":
        """For a batch of some of the rows."""

        def numbers() -> Numbers:
            every = self.numbers()
            if isinstance(rows, range):
                return every[rows.start : rows.stop]
            return np.asarray(every)[np.asarray(rows, np.intp)]

        return replace(self, numbers=numbers)


@dataclass(frozen=True)
class Stretches:
    """The same for a batch that joins several, each of which has its place and its count of rows."""

    places: Sequence[Callable[[int], str]]
    counts: Sequence[int]

    def __call__(self, row: int) -> str:
        starts = [0, *accumulate(self.counts)]
        at = bisect_right(starts, row) - 1
        return self.places[at](row - starts[at])


class Places(Stored, frozen=True):
    """The same for a data set, in one number a row: the file's start plus the line.

    starts: (files,) rising. words: for each file, what comes before and after a line's number.
    """

    numbers: Array
    starts: Array
    words: tuple[tuple[str, str], ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object)

    def take(self, rows: Rows, scratch: Scratch) -> Self:
        return msgspec.structs.replace(self, numbers=scratch.take(self.numbers, rows))

    def load(self) -> Array:
        files = np.searchsorted(self.starts, self.numbers, "right") - 1
        lines = (self.numbers - self.starts[files]).tolist()
        return np.array([str(n).join(self.words[at]) for at, n in zip(files, lines, strict=True)], object)


class Ledger:
    """Notes the lines of one batch after another, and lets go of the batches."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._noted = scratch, list[tuple[tuple[str, str], Numbers]]()

    def add(self, lines: Lines) -> None:
        """Those of the next batch."""
        numbers = lines.numbers()
        kept = numbers if isinstance(numbers, range) else self._scratch.keep(np.asarray(numbers))
        self._noted.append(((lines.before, lines.after), kept))

    def places(self) -> Places | None:
        """Of all the rows, if any were noted."""
        files = [(words, [own for _, own in some]) for words, some in groupby(self._noted, lambda x: x[0])]
        if not files:
            return None
        *starts, end = accumulate((max(int(own[-1]) for own in parts) + 1 for _, parts in files), initial=0)
        numbers, at = self._scratch.empty((sum(len(own) for _, own in self._noted),), index_type(end)), 0
        for start, (_, parts) in zip(starts, files, strict=True):
            for own in parts:
                lines = np.arange(own.start, own.stop, dtype=numbers.dtype) if isinstance(own, range) else own
                np.add(
                    lines,
                    start,
                    out=numbers[at : (at := at + len(own))],
                    dtype=numbers.dtype,
                    casting="unsafe",
                )
        return Places(numbers, np.array(starts), tuple(words for words, _ in files))
