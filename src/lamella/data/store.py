"""Where a Dataset's rows are held when one plain array will not do: in a file, unpadded, or as codes."""

import math
import mmap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from lamella import system
from lamella.errors import FileError

Array = NDArray[Any]
Rows = slice | Array
"""A slice, a mask or row numbers."""

Recoding = Mapping[int, NDArray[np.float32]]
"""For some features, the new code of each old one. The last entry is that of -1."""

_SMALLEST_FILE = 1 << 22
_ROWS_AT_ONCE = 1 << 16


def spans(count: int, size: int = _ROWS_AT_ONCE) -> Iterator[slice]:
    """Slices that cover so many rows, so that work on them needs no large temporary arrays."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def index_type(count: int) -> DTypeLike:
    """The smaller of the signed types that can number so many rows."""
    return np.int32 if count < 1 << 31 else np.int64


def row_numbers(count: int) -> Array:
    """From 0 to below `count`."""
    return np.arange(count, dtype=index_type(count))


class Scratch:
    """Room for arrays: in memory or, if `mapped`, in nameless temporary files that go with the last array."""

    def __init__(self, mapped: bool = False) -> None:
        self.mapped, self._free, self._taken = mapped, np.empty(0, np.uint8), 0

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """As `np.empty`."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if not self.mapped or size < mmap.PAGESIZE or np.dtype(dtype).hasobject:
            return np.empty(shape, dtype)
        if size > len(self._free):  # Each file holds a descriptor, so they grow.
            self._free = _mapped_file(max(size, self._taken // 4, _SMALLEST_FILE))
        room, self._free = self._free[:size], self._free[-(-size // 64) * 64 :]
        self._taken += size
        return room.view(dtype).reshape(shape)

    def keep(self, array: Array) -> Array:
        """The array, or its copy in a file."""
        return self.joined([array]) if self.mapped else array

    def joined(self, arrays: Sequence[Array]) -> Array:
        """One array's rows after another's."""
        if len(arrays) == 1 and not self.mapped:
            return arrays[0]
        shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
        return np.concatenate(arrays, out=self.empty(shape, np.result_type(*{a.dtype for a in arrays})))

    def take(self, array: Array, rows: Rows) -> Array:
        """`array[rows]`."""
        if isinstance(rows, slice) or not self.mapped:
            return array[rows]
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        taken = self.empty((len(rows), *array.shape[1:]), array.dtype)
        for some in spans(len(rows)):
            taken[some] = array[rows[some]]
        return taken


def _mapped_file(size: int) -> Array:
    import tempfile

    try:
        with tempfile.TemporaryFile(prefix="lamella-") as file:
            system.reserve(file, size)
            return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)
    except OSError as error:
        raise FileError(
            f"Streamed rows are kept in {tempfile.gettempdir()}, which cannot take {size / 1e6:,.0f} MB more: "
            f"{error.strerror or error}. Set TMPDIR to a folder with more room."
        ) from error


class Stored(msgspec.Struct, frozen=True, eq=False):
    """Rows that become an array only when they are asked for."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array."""
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the array."""
        raise NotImplementedError

    def take(self, rows: Rows, scratch: Scratch) -> Self:
        """Some of the rows, held in the same way."""
        raise NotImplementedError

    def load(self) -> Array:
        """The array."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]


class Coded(Stored, frozen=True):
    """Labels as (rows,) positions in `labels`, which take a byte or two a row and need no sorting."""

    codes: Array
    labels: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.labels.dtype

    def take(self, rows: Rows, scratch: Scratch) -> Self:
        return type(self)(scratch.take(self.codes, rows), self.labels)

    def load(self) -> Array:
        return np.asarray(self.labels[self.codes])

    def __getitem__(self, rows: Rows) -> Self:
        return self.take(rows, Scratch())

    def counts(self) -> Array:
        """(labels,) how many rows have each."""
        counts = np.zeros(len(self.labels), np.int64)
        for some in spans(len(self.codes)):
            counts += np.bincount(self.codes[some], minlength=len(counts))
        return counts


class Picked(Stored, frozen=True):
    """The `rows` of `values`, which may be a mapped file or overlapping windows, and is never copied whole."""

    values: Array
    rows: Array
    recodings: tuple[Recoding, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.values.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def take(self, rows: Rows, scratch: Scratch) -> Self:
        return msgspec.structs.replace(self, rows=scratch.take(self.rows, rows))

    def load(self) -> Array:
        # `take` is the faster, but would first copy windows that overlap.
        x = self.values.take(self.rows, 0) if self.values.flags.c_contiguous else self.values[self.rows]
        for recoding in self.recodings:
            recode(x, recoding)
        return np.asarray(x)


class Ragged(Stored, frozen=True):
    """Sequences without padding: each is `lengths` rows of `values` from its `starts`. They load as `steps` long."""

    values: Array
    starts: Array
    lengths: Array
    steps: int

    @classmethod
    def of(cls, values: Array, lengths: Array) -> Self:
        """From the steps of one sequence after those of another."""
        return cls(values, np.cumsum(lengths) - lengths, lengths, int(lengths.max()))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.starts), self.steps, *self.values.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def take(self, rows: Rows, scratch: Scratch) -> Self:
        return msgspec.structs.replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    def load(self) -> Array:
        padded, ends = np.zeros(self.shape, self.dtype), np.cumsum(self.lengths)
        owners = np.repeat(np.arange(len(self)), self.lengths)
        steps = np.arange(len(owners)) - (ends - self.lengths)[owners]
        padded[owners, steps] = self.values[self.starts[owners] + steps]
        return padded


def recode(x: Array, recoding: Recoding) -> None:
    """Give the categories in (..., features) their new codes, in place. Gaps stay gaps."""
    for feature, codes in recoding.items():
        old = x[..., feature]
        known = ~np.isnan(old)
        old[known] = codes[old[known].astype(np.intp)]
