"""How much each example counts in an evaluation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.errors import DataError, ShapeError
from lamella.evaluation.inputs import numbers

Weights = NDArray[np.float64] | None

WEIGHTED = "The figures use the examples' weights. The numbers of examples do not."


def checked_weights(weights: ArrayLike | None, rows: int) -> Weights:
    """A copy (rows,), or None where every example counts alike."""
    if weights is None:
        return None
    array = numbers(weights, "weights").astype(np.float64)
    if array.shape != (rows,):
        raise ShapeError(f"The weights must have the shape ({rows},), not {array.shape}.")
    if array.min() < 0 or not array.any():
        raise DataError("The weights of the examples to score must not be negative, nor all 0.")
    return array if np.ptp(array) else None


def weights_note(weights: Weights) -> tuple[str, ...]:
    """A sentence, if there are weights."""
    return () if weights is None else (WEIGHTED,)


def weights_at(weights: Weights, rows: Any) -> Weights:
    """Those of some rows."""
    return None if weights is None else weights[rows]


def mean(values: NDArray[Any], weights: Weights) -> float:
    """Of all `values` (rows, ...), each with its row's weight."""
    if weights is not None:
        values = np.average(values, axis=0, weights=weights)
    return float(values.mean(dtype=np.float64))


def total(values: NDArray[Any], weights: Weights) -> Any:
    """The sum of `values` (rows,) or (rows, columns) over the rows."""
    return values.sum(axis=0) if weights is None else weights @ values
