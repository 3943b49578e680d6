"""Checks on the arrays that an evaluation is given."""

from collections.abc import Iterable, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.errors import DataError, ShapeError
from lamella.labels import column_names

_ROUNDING = 1e-4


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
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):  # A NaN anywhere shows in both.
        row = np.isfinite(array).reshape(len(array), -1).all(axis=1).argmin()
        raise DataError(f"Row {row} of the {what} holds NaN or infinity. Leave that row out.")
    return array


def same_length(actual: Sized, predicted: Sized) -> None:
    """Refuse to pair up rows that cannot belong together."""
    if len(actual) != len(predicted):
        raise ShapeError(
            f"There are {len(actual):,} actual values but {len(predicted):,} predictions. "
            "Give one prediction for each example."
        )


def in_order_of(names: Iterable[object], values: ArrayLike, what: str) -> NDArray[Any]:
    """As `numbers`. A data frame whose columns have just these names is put in their order."""
    array, own = numbers(values, what), column_names(values)
    if not own:
        return array
    place, wanted = {name: index for index, name in enumerate(own)}, tuple(map(str, names))
    if own == wanted or sorted(own) != sorted(wanted):
        return array
    return array[:, [place[name] for name in wanted]]


def class_columns(
    probabilities: ArrayLike, classes: Sequence[object], positive: int | None = None
) -> NDArray[np.floating[Any]]:
    """Shape (rows, classes), uncopied where it can be. One column for two classes is the probability of the second."""
    array, count = in_order_of(classes, probabilities, "probabilities"), len(classes)
    array = array.astype(np.float32 if array.dtype == np.float32 else np.float64, copy=False)
    if count == 2 and array.shape[1:] in ((), (1,)):
        if array.ndim == 1 and positive == 0:  # (rows, 1) is a sigmoid's output, which leaves no doubt.
            raise DataError(
                f"One probability a row is that of the second class, {classes[1]!r}, but the positive one is "
                f"{classes[0]!r}. Put {classes[0]!r} second if the probabilities are its own, or give both columns."
            )
        check_probabilities(array)
        return np.column_stack([1 - array, array])
    if array.shape[1:] != (count,):
        raise ShapeError(
            f"The probabilities have shape {array.shape}, but {count:,} classes need (rows, {count})."
        )
    return array


def check_probabilities(scores: NDArray[Any]) -> None:
    """Refuse logits and percentages, which a cut between 0 and 1 would misjudge."""
    if scores.min() < -_ROUNDING or scores.max() > 1 + _ROUNDING:
        raise DataError(
            f"The probabilities must lie between 0 and 1, but they run from {scores.min():.4g} to "
            f"{scores.max():.4g}. Use a sigmoid or softmax output."
        )
