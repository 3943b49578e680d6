"""Checks on the arrays that an evaluation is given."""

from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.errors import DataError, ShapeError


def numbers(values: ArrayLike, what: str) -> NDArray[Any]:
    """`values` as an array of finite numbers with at least one row, uncopied where it already is one."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"The {what} must be numbers in rows of one length: {error}.") from error
    if array.ndim == 0 or array.size == 0:
        raise DataError(f"There is nothing to evaluate: the {what} have shape {array.shape}.")
    good = np.isfinite(array).reshape(len(array), -1).all(axis=1)
    if not good.all():
        raise DataError(f"Row {good.argmin()} of the {what} holds NaN or infinity. Leave that row out.")
    return array


def same_length(actual: Sized, predicted: Sized) -> None:
    """Refuse to pair up rows that cannot belong together."""
    if len(actual) != len(predicted):
        raise ShapeError(
            f"There are {len(actual):,} actual values but {len(predicted):,} predictions. "
            "Give one prediction for each example."
        )


def class_columns(probabilities: ArrayLike, classes: int) -> NDArray[np.floating[Any]]:
    """A copy of shape (rows, classes). One column for two classes is the probability of the second."""
    array = numbers(probabilities, "probabilities")
    array = array.astype(np.float32 if array.dtype == np.float32 else np.float64)
    if classes == 2 and array.shape[1:] in ((), (1,)):
        return np.column_stack([1 - array, array])
    if array.shape[1:] != (classes,):
        raise ShapeError(
            f"The probabilities have shape {array.shape}, but {classes:,} classes need (rows, {classes})."
        )
    return array
