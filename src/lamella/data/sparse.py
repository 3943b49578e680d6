"""Examples that are lists of entries, and are never padded or made dense: bags of codes, and sparse rows."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lamella.data.store import Array, Rows, Scratch, Stored
from lamella.errors import DataError

_MOST_COLUMNS = 1 << 28


class Entries(Stored, frozen=True, dict=True):
    """Bags: each example is `counts` codes and weights from its `starts`. Picking rows copies no entry.

    It stands in for its array all the way to an engine, so it loads as itself. `toarray` gives the array.

    Args:
        codes: float32 or int32.
        weights: float32, or None where all are 1.
        example: The shape of one example of the array: (time,), (time, 1) or (time, 2).
    """

    codes: Array
    weights: NDArray[np.float32] | None
    starts: Array
    counts: Array
    example: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.starts), *self.example)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    @property
    def ndim(self) -> int:
        """That of the array."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """That of the array."""
        return math.prod(self.shape)

    def take(self, rows: Rows, scratch: Scratch) -> Self:
        return cast(Self, self[rows])

    def load(self) -> Array:
        return cast(Array, self)

    def __getitem__(self, rows: Any) -> Any:
        """Some rows, as entries; or one row, or a place in it, as the array gives it."""
        row, *place = rows if isinstance(rows, tuple) else (rows,)
        if isinstance(row, int | np.integer):
            return self[[row]].toarray()[0, *place]
        if place:
            raise TypeError("Index sparse rows with a slice, a mask or row numbers, or use their toarray().")
        return replace(self, starts=self.starts[row], counts=self.counts[row])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.toarray(), dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of shape {self.shape} with {self.counts.sum():,} entries>"

    def listed(self) -> tuple[NDArray[np.intp], Array, NDArray[np.float32]]:
        """Every entry's row, code and weight, one row after another."""
        own, rows = self.copy(), np.repeat(np.arange(len(self)), self.counts)
        return rows, own.codes, np.ones(len(rows), np.float32) if own.weights is None else own.weights

    def copy(self) -> Self:
        """The same rows, with arrays of their own that hold nothing else."""
        starts = np.cumsum(self.counts) - self.counts
        places = np.repeat(self.starts - starts, self.counts)
        places += np.arange(len(places))
        weights = None if self.weights is None else self.weights[places]
        return replace(
            self, codes=self.codes[places], weights=weights, starts=starts, counts=self.counts.copy()
        )

    def toarray(self) -> NDArray[np.float32]:
        """The array, with zeros past each bag's end."""
        (steps, *others), (_, codes, weights) = self.example, self.listed()
        array = np.zeros((len(self), steps, math.prod(others)), np.float32)
        array[np.arange(steps) < self.counts[:, None]] = np.column_stack([codes, weights][: array.shape[2]])
        return array.reshape(self.shape)

    def tobytes(self) -> bytes:
        """For a checksum."""
        return b"".join(np.asarray(part, float).tobytes() for part in (self.counts, *self.listed()[1:]))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """One part's rows after another's."""
        _, codes, weights = map(np.concatenate, zip(*(part.listed() for part in parts), strict=True))
        counts = np.concatenate([part.counts for part in parts])
        codes = codes if codes.dtype == np.int32 else codes.astype(np.float32)
        example = max(part.example for part in parts)
        return type(parts[0])(codes, weights, np.cumsum(counts) - counts, counts, example)

    @functools.cached_property
    def magnitudes(self) -> NDArray[np.float32]:
        """(rows,) each row's largest absolute weight; NaN if it has one."""
        present, found = self.counts > 0, np.zeros(len(self), np.float32)
        if self.weights is None or not present.any():
            return found + present
        if 8 * self.counts.sum() < len(self.weights):
            return self.copy().magnitudes
        # In the order in which the rows lie, so that what is between them is passed over just once.
        starts, first, places = np.unique(self.starts[present], return_index=True, return_inverse=True)
        edges = np.column_stack([starts, starts + self.counts[present][first]]).ravel()
        low, high = (
            end.reduceat(self.weights[: edges[-1]], edges[:-1])[::2] for end in (np.minimum, np.maximum)
        )
        found[present] = np.maximum(-low, high)[places]
        return found


class Sparse(Entries, frozen=True):
    """The rows of a sparse matrix. An entry's code is its column, and entries of one column add up."""

    @classmethod
    def of(cls, columns: ArrayLike, values: ArrayLike, lengths: ArrayLike, width: int) -> Self:
        """From one row's entries after another's, and how many each row has."""
        counts = np.asarray(lengths, np.int64)
        with np.errstate(over="ignore"):
            weights = np.require(values, np.float32, ("C", "A"))
        return cls(
            np.require(columns, np.int32, ("C", "A")), weights, np.cumsum(counts) - counts, counts, (width,)
        )

    @classmethod
    def of_array(cls, array: Array) -> Self:
        """From dense rows."""
        flat = array.reshape(len(array), -1)
        rows, columns = np.nonzero(flat)
        own = cls.of(columns, flat[rows, columns], np.bincount(rows, minlength=len(flat)), flat.shape[1])
        return replace(own, example=array.shape[1:])

    @classmethod
    def of_matrix(cls, matrix: Any, name: str = "x") -> Self:
        """From a SciPy matrix or array in any sparse format, which is left as it is."""
        if len(matrix.shape) != 2 or matrix.shape[1] > _MOST_COLUMNS:
            raise DataError(
                f"{name} is sparse, so it must be (rows, columns) with at most {_MOST_COLUMNS:,} columns, but its "
                f"shape is {matrix.shape}."
            )
        if matrix.dtype.kind not in "biuf":
            raise DataError(f"{name} must hold real numbers, not {matrix.dtype}.")
        rows = matrix.tocsr()
        lengths, end, width = np.diff(rows.indptr), rows.indptr[-1], matrix.shape[1]
        columns, values = rows.indices[:end], rows.data[:end]
        fits = rows.indptr[0] == 0 and lengths.min(initial=0) >= 0 and len(columns) == len(values) == end
        if not fits or (end and not 0 <= columns.min() <= columns.max() < width):
            raise DataError(
                f"{name} is a damaged sparse matrix: its indices do not fit its shape, {rows.shape}."
            )
        return cls.of(columns, values, lengths, width)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        if len({part.example for part in parts}) > 1:
            raise ValueError("sparse rows differ in width")
        return super().stacked(parts)

    def toarray(self) -> NDArray[np.float32]:
        """The dense array."""
        rows, columns, values = self.listed()
        array = np.zeros(self.size, np.float32)
        np.add.at(array, rows * math.prod(self.example) + columns, values)
        return array.reshape(self.shape)

    def extremes(self) -> NDArray[np.float32]:
        """(2, columns) each column's lowest and highest value, leaving out NaN."""
        own, width = self.copy(), math.prod(self.example)
        assert own.weights is not None
        ends = np.zeros((2, width), np.float32)
        ends[:, np.bincount(own.codes, minlength=width) >= len(self)] = [[np.inf], [-np.inf]]
        known = ~np.isnan(own.weights)
        for end, join in zip(ends, (np.minimum, np.maximum), strict=True):
            join.at(end, own.codes[known], own.weights[known])
        return np.where(np.isinf(ends), np.nan, ends)

    def scaled(self, factors: NDArray[np.float32]) -> Self:
        """With each column multiplied by its factor."""
        own = self if 2 * self.counts.sum() > len(self.codes) else self.copy()
        assert own.weights is not None
        return replace(own, weights=own.weights * factors[own.codes])

    def tocsr(self) -> Any:
        """A copy as SciPy's `csr_array`."""
        from scipy.sparse import csr_array  # type: ignore[import-untyped]

        own = self.copy()
        return csr_array((own.weights, own.codes, np.append(own.starts, len(own.codes))), self.shape)


def is_matrix(x: object) -> bool:
    """Whether `x` is a sparse matrix or array of SciPy's, which is not imported to find out."""
    return hasattr(type(x), "tocsr") and not isinstance(x, Sparse)
