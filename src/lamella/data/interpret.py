"""What arrays from a file are taken to be: pictures or numbers, classes or real targets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.encoders.image import MAX_SIDE
from lamella.data.images.marks import Pixels, describe
from lamella.data.targets import infer_task
from lamella.errors import DataError

Pair = tuple[NDArray[Any], NDArray[Any] | None]

_BLOCK = 1 << 20


def as_dataset(x: NDArray[Any], y: NDArray[Any] | None, source: object, labels: object = None) -> Dataset:
    """Judge from their values whether `x` holds pictures and `y` classes. Errors name the sources."""
    _check(x, y, source, labels or source)
    pixels, notices = as_pixels(x)
    y, classes = (None, None) if y is None else _targets(y, pictures=pixels is not None)
    if pixels is None:
        return Dataset(_as_numbers(x, source), y, classes)
    return Dataset(pixels, y, classes, describe(pixels), notices=notices)


def as_splits(train: Pair, test: Pair | None, source: object) -> tuple[Dataset, Dataset | None]:
    """As `as_dataset`, with the test set taken to be whatever the training set is."""
    first = as_dataset(*train, source)
    if test is None:
        return first, None
    x, y = test
    _check(x, y, f"The test set of {source}", "its labels")
    if x.shape[1:] != train[0].shape[1:]:
        raise DataError(f"{source} has training examples {train[0].shape[1:]} but test ones {x.shape[1:]}.")
    if first.schema is None:
        x = _as_numbers(x, source)
    elif (pixels := as_pixels(x, known=True)[0]) is None:
        raise DataError(f"{source} has pixels in its training set, but other numbers in its test set.")
    else:
        x = pixels
    if y is None or first.classes is None:
        return first, Dataset(x, None if y is None else _flat(y), schema=first.schema)
    y = _as_labels(y)
    new = (label for label in np.unique(y).tolist() if label not in first.classes)
    return first, Dataset(x, y, (*first.classes, *new), first.schema)


def as_pixels(x: NDArray[Any], *, known: bool = False) -> tuple[Pixels | None, tuple[str, ...]]:
    """`x` as uint8 (rows, height, width, channels) if it holds pictures, and what was assumed on the way.

    Unless they are `known` to be pictures, the values must show it: 8-bit levels, perhaps divided by 255.
    """
    notices = []
    if x.ndim == 4 and x.shape[1] in (1, 3) and x.shape[3] > 4:
        x = x.transpose(0, 2, 3, 1)
        notices.append("Moved the pictures' channels from the first axis to the last.")
    x = x[..., None] if x.ndim == 3 else x
    if x.ndim != 4 or x.shape[3] not in (1, 3, 4) or max(x.shape[1:]) > MAX_SIDE:
        return None, ()
    low, high = x.min(), x.max()
    factor = 255 if high <= 1 and x.dtype != np.uint8 else 1
    if not (low >= 0 and high <= 255) or (min(x.shape[1:3]) < 8 and not known):
        return None, ()
    pixels = np.ascontiguousarray(x) if x.dtype == np.uint8 else _levels(x, factor, exact=not known)
    if pixels is None or not (known or _look_like_pixels(pixels, x.dtype == np.uint8, factor)):
        return None, ()
    if factor == 255:
        notices.append("Took values from 0 to 1 as pixels, and brought them back to the range 0 to 255.")
    return pixels, tuple(notices)


def _levels(x: NDArray[Any], factor: int, exact: bool) -> Pixels | None:
    pixels = np.empty(x.shape, np.uint8)
    step = max(1, _BLOCK // x[0].size)
    for start in range(0, len(x), step):
        levels = x[start : start + step].astype(np.float32) * factor
        pixels[start : start + step] = levels.round()
        if exact and np.abs(levels - pixels[start : start + step]).max() > 1e-3:
            return None
    return pixels


def _look_like_pixels(pixels: Pixels, were_bytes: bool, factor: int) -> bool:
    """Zeros and ones are as likely one-hot sequences, and small whole numbers counts."""
    if factor > 1:
        return len(np.unique(pixels.reshape(-1)[:_BLOCK])) > 16
    return bool(pixels.max() >= (2 if were_bytes else 128))


def _check(x: NDArray[Any], y: NDArray[Any] | None, source: object, labels: object) -> None:
    if x.dtype.kind not in "biuf" or x.ndim == 0 or x.size == 0:
        raise DataError(
            f"{source} must hold numbers, a row for each example, but it has {x.dtype} {x.shape}."
        )
    if y is None:
        return
    if y.dtype.kind not in "biufUS" or y.shape[:1] != x.shape[:1] or y.size == 0:
        raise DataError(
            f"{source} has {len(x):,} examples, but the labels in {labels} are {y.dtype} {y.shape}. "
            "Give one number or name for each example."
        )
    if y.dtype.kind == "f":
        _check_finite(y, f"the labels in {labels}")


def _check_finite(array: NDArray[Any], source: object) -> None:
    good = np.isfinite(array).reshape(len(array), -1).all(axis=1)
    if not good.all():
        raise DataError(f"Row {good.argmin()} of {source} holds NaN or infinity. Fill it in or leave it out.")


def _as_numbers(x: NDArray[Any], source: object) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        numbers = np.ascontiguousarray(x[:, None] if x.ndim == 1 else x, np.float32)
    _check_finite(numbers, source)
    return numbers


def _flat(y: NDArray[Any]) -> NDArray[Any]:
    return y.ravel() if y.size == len(y) else y


def _as_labels(y: NDArray[Any]) -> NDArray[Any]:
    """One-hot rows give their column, whole numbers are int64 and bytes are text."""
    y = _flat(y)
    if y.dtype.kind in "bUS" and y.ndim == 1:
        return np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else y
    if y.ndim == 2 and (np.count_nonzero(y, axis=1) == 1).all() and (y.max(axis=1) == 1).all():
        return np.asarray(y.argmax(axis=1))
    whole = y.ndim == 1 and (y == y.round()).all() and np.abs(y).max() < 2.0**53
    return y.astype(np.int64) if whole else y


def _targets(y: NDArray[Any], pictures: bool) -> tuple[NDArray[Any], tuple[Any, ...] | None]:
    if y.dtype.kind in "US" and y.size != len(y):
        raise DataError(f"Labels that are text must be one for each example, but their shape is {y.shape}.")
    labels = _as_labels(y)
    if labels.ndim > 1 or labels.dtype.kind == "f":
        return labels, None
    one_hot, given_as_labels = y.size > len(y), pictures and y.dtype.kind != "f"
    classifies = one_hot or infer_task(labels, labels=given_as_labels) == "classify"
    return labels, tuple(np.unique(labels).tolist()) if classifies else None
