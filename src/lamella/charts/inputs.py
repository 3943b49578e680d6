"""Checks on what a chart is given."""

from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.errors import DataError, ShapeError


def numbers(values: ArrayLike, what: str) -> NDArray[Any]:
    """`values` as an array of numbers with at least one axis, uncopied where it already is one."""
    try:
        array = np.atleast_1d(np.asarray(values))
        if array.dtype.kind in "Mm":  # NumPy would cast them, to counts of some unit of time.
            raise TypeError(f"they are {array.dtype}")
        return array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"The {what} must be numbers in rows of one length: {error}.") from error


def check_finite(values: NDArray[Any], what: str) -> None:
    """Refuse NaN and infinity, and name the row."""
    if not (good := np.isfinite(values)).all():
        row = np.unravel_index(good.argmin(), good.shape)[0]
        raise DataError(f"Row {row} of the {what} holds NaN or infinity. Leave that row out.")


def check_paired(**parts: Sized) -> None:
    """Refuse arguments, given by name, that differ in length."""
    if len({len(part) for part in parts.values()}) > 1:
        lengths = " and ".join(f"{name} has {len(part):,}" for name, part in parts.items())
        raise ShapeError(f"The lengths differ: {lengths}. They must be as many.")
