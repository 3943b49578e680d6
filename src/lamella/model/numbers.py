"""Checking that arrays hold numbers that an engine can take."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native import _core
from lamella.errors import DataError

LARGEST = float(np.finfo(np.float32).max)

_PIECE = 1 << 18

# The largest absolute value of a contiguous float32 array, NaN if it holds one, and -1 for any other array.
quick_magnitude = _core.tables[list(_core.tables)[-1]].magnitude


def as_feed(x: NDArray[Any]) -> NDArray[Any]:
    """`x` in a type and layout that engines read in place, copied only if it has another."""
    if x.dtype not in (np.uint8, np.float32, np.float64):
        with np.errstate(over="ignore"):
            return x.astype(np.float32, order="C")
    return x if x.flags.aligned and x[:1].flags.c_contiguous else np.array(x, order="C")


def as_numbers(y: NDArray[Any]) -> NDArray[Any] | None:
    """`y` in a numeric type, with NaN for None; or None if it holds anything else."""
    if y.dtype.kind in "biuf":
        return y
    plain = y.dtype == object and all(isinstance(value, Real | np.bool_ | None) for value in y.flat)
    return y.astype(float) if plain else None


def checked_magnitude(
    x: NDArray[Any], name: str, gaps: bool = False, columns: Sequence[str] | None = None, threads: int = 1
) -> float:
    """The largest absolute value. Infinity is refused by its row, and so is NaN unless `gaps` are allowed."""
    if 0 <= (largest := quick_magnitude(x, threads)) <= LARGEST:
        return largest
    x = as_feed(x) if x.dtype == np.float16 else x  # LARGEST overflows it.
    largest, rows = 0.0, max(_PIECE // max(x[0].size, 1), 1)
    low, high = (np.fmin, np.fmax) if gaps else (np.minimum, np.maximum)
    for start in range(0, len(x), rows):
        piece = x[start : start + rows]
        ends = np.abs([float(low.reduce(piece, None, initial=0)), float(high.reduce(piece, None, initial=0))])
        if not ends.max() <= LARGEST:
            wrong = np.abs(piece) > LARGEST if gaps else ~(np.abs(piece) <= LARGEST)
            row, *place = np.argwhere(wrong)[0].tolist()
            where = f", at {tuple(place)}" if place else ""
            if len(place) == 1:
                where = f", column {repr(columns[place[0]]) if columns else place[0]}"
            raise DataError(
                f"{name} has {_described(piece[row, *place])} in row {start + row}{where}. "
                "Fill it in, or leave that row out."
            )
        largest = max(largest, float(ends.max()))
    return largest


def _described(value: float) -> str:
    if np.isfinite(value):
        return f"{value:g}, too large for float32,"
    return "NaN" if np.isnan(value) else "infinity"
