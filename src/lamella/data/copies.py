"""Telling which rows are the same, and whether they are copies or agree by chance."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_CHUNK_VALUES = 1 << 17
_FEWEST_COPIES = 0.01
_FEWEST_ORIGINALS = 20
_MOST_COARSE_COLUMNS = 50


def _mixed(values: Array) -> Array:
    """The SplitMix64 finaliser: the same hashes on every machine and NumPy version."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(values ^ (values >> np.uint64(31)))


def row_hashes(x: Array, lengths: Array | None) -> NDArray[np.uint64]:
    """(rows,) hashes of `x`, equal for rows of equal float32 values, whatever their dtype or padding.

    Fingerprints in model files are made of these, so they must never change.
    """
    width = math.prod(x.shape[1:])
    factors = _mixed(np.arange(1, width + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)) | np.uint64(1)
    hashes = np.empty(len(x), np.uint64)
    step = max(1, _CHUNK_VALUES // max(width, 1))
    for start in range(0, len(x), step):
        values = x[start : start + step].astype(np.float32, order="C")
        values += 0  # Turns -0 into 0.
        values[np.isnan(values)] = np.nan
        if lengths is not None:
            values[np.arange(values.shape[1]) >= lengths[start : start + step, None]] = 0
        bits = values.reshape(len(values), width).view(np.uint32)
        hashes[start : start + step] = np.einsum("ij,j->i", (bits ^ (bits >> 16)).astype(np.uint64), factors)
    return _mixed(hashes + np.uint64(1))


def copy_groups(x: Array, y: Array | None, lengths: Array | None) -> NDArray[np.intp] | None:
    """(rows,) numbers that are equal for the copies of one example, or None if there are hardly any.

    Where a few coarse columns make rows agree by chance, new rows will agree with old ones as well. Those are
    no copies, and a split that kept them together would be unfairly hard.
    """
    hashes, fewest = row_hashes(x, lengths), _FEWEST_COPIES * len(x)
    if len(x) < _FEWEST_ORIGINALS or _repeats(hashes) < fewest:
        return None
    if y is not None:
        hashes = hashes + np.unique(y, return_inverse=True, axis=0)[1].ravel().astype(np.uint64)
    _, firsts, groups, sizes = np.unique(hashes, True, True, True)
    copies = len(x) - len(sizes)
    if copies < fewest or len(sizes) < _FEWEST_ORIGINALS or sizes.max() > len(x) / 10:
        return None
    return groups if _nearly_alike(x, firsts) < min(copies, len(sizes)) / 10 else None


def _nearly_alike(x: Array, rows: Array) -> float:
    """How many more of these rows agree once a typical column is left out. Chance makes many, copying none."""
    flat = x.reshape(len(x), -1)
    if flat.shape[1] > _MOST_COARSE_COLUMNS:
        return 0
    table = flat[rows]
    terms = [row_hashes(column[:, None], None) * np.uint64(2 * at + 1) for at, column in enumerate(table.T)]
    terms = [term for term in terms if (term != term[0]).any()]
    total = np.sum(terms, axis=0)
    return float(np.median([_repeats(total - term) for term in terms])) if terms else math.inf


def _repeats(hashes: Array) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))
