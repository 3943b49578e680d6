"""Inputs that reach an engine as lists of entries: bags for an `EmbeddingBag`, and sparse rows."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from lamella.data.dataset import Dataset, changed
from lamella.data.sparse import Entries, Sparse
from lamella.data.store import Ragged, spans
from lamella.errors import DataError
from lamella.nn.layers import EmbeddingBag
from lamella.nn.record import Blueprint

_FEWEST_STEPS = 8


def takes_bags(blueprint: Blueprint, name: str) -> bool:
    """Whether only `EmbeddingBag`s read an input."""
    layers, readers = blueprint.wiring.layers, blueprint.wiring.readers(name)
    return bool(readers) and all(isinstance(layers[key], EmbeddingBag) for key in readers)


def listed_bags(x: Any) -> Any:
    """A list of bags, of which some may be empty, as a Dataset; anything else as it is."""
    if not isinstance(x, list) or not all(isinstance(bag, list | tuple | np.ndarray) for bag in x):
        return x
    try:
        counts = np.array([len(bag) for bag in x], np.int64)
        values = np.concatenate([bag for bag in x if len(bag)] or [np.zeros(0)])
    except (ValueError, TypeError) as error:
        raise DataError(
            "The bags differ in shape. Each is a list of codes, or of (code, weight) pairs."
        ) from error
    if values.dtype.kind not in "biuf" or values.shape[1:] not in ((), (1,), (2,)):
        raise DataError("A bag is a list of codes, or of (code, weight) pairs, all of them numbers.")
    return Dataset(_entries(values, np.cumsum(counts) - counts, counts))


def as_bags(data: Dataset) -> Dataset:
    """Sequences of codes, or of pairs, as `Entries`. A sparse row's pairs are its columns and values."""
    x = data.held["x"]
    if isinstance(x, Sparse):
        return changed(data, x=Entries(x.codes, x.weights, x.starts, x.counts, (_steps(x.counts), 2)))
    if isinstance(x, Ragged) and x.shape[2:] in ((), (1,), (2,)):
        return changed(data, x=_entries(x.values, x.starts, x.lengths), lengths=None)
    if not isinstance(x, np.ndarray) or data.buffer or x.ndim < 2 or x.shape[2:] not in ((), (1,), (2,)):
        return data
    if (counts := data.lengths) is None:
        values, counts = x.reshape(-1, *x.shape[2:]), np.full(len(x), x.shape[1])
    else:
        values = x[np.arange(x.shape[1]) < counts[:, None]]
    return changed(data, x=_entries(values, np.cumsum(counts, dtype=np.int64) - counts, counts), lengths=None)


def _steps(counts: NDArray[Any]) -> int:
    """A power of two, so that few graphs serve all data. Nothing is padded to it."""
    return max(1 << (int(counts.max(initial=1)) - 1).bit_length(), _FEWEST_STEPS)


def _entries(values: NDArray[Any], starts: NDArray[Any], counts: NDArray[Any]) -> Entries:
    with np.errstate(over="ignore"):
        numbers = np.require(values, np.float32, ("C", "A")).reshape(len(values), math.prod(values.shape[1:]))
    weights = numbers[:, 1] if numbers.shape[1] == 2 else None
    example = (_steps(counts), *values.shape[1:])
    bags = Entries(numbers[:, 0], weights, starts.astype(np.int64), counts.astype(np.int64), example)
    if values.dtype.kind == "f" and any(_broken(bags.codes[some]).any() for some in spans(len(numbers))):
        rows, codes, _ = bags.listed()
        for at in np.flatnonzero(_broken(codes))[:1]:
            raise DataError(f"A bag's codes are whole numbers, but there is {codes[at]:g} in row {rows[at]}.")
    return bags


def _broken(codes: NDArray[Any]) -> NDArray[np.bool_]:
    codes = np.ascontiguousarray(codes)
    with np.errstate(invalid="ignore"):
        return np.asarray(codes - np.rint(codes) != 0)


def shaped(x: Entries, shape: tuple[int | None, ...], sequence: bool) -> Entries | None:
    """The entries for a port of this shape, if they fit it."""
    if isinstance(x, Sparse):
        example = tuple(size or 0 for size in shape)
        fits = not sequence and math.prod(example) == x.shape[1]
    else:  # Bags that are all empty do not show whether they hold pairs.
        example = (x.example[0], *(size or 0 for size in shape[1:]))
        fits = (x.example[1:] == (2,)) == (example[1:] == (2,)) or not x.counts.any()
    if not fits:
        return None
    return x if example == x.example else replace(x, example=example)


def checked_entries(x: Entries, name: str, gaps: bool) -> float:
    """The largest absolute weight. Infinity is refused by its place, and so is NaN unless `gaps` are allowed."""
    if np.isfinite(largest := float(x.magnitudes.max())):
        return largest
    rows, codes, weights = x.listed()
    for at in np.flatnonzero(np.isinf(weights) if gaps else ~np.isfinite(weights))[:1]:
        what = "NaN" if np.isnan(weights[at]) else "infinity, or a number too large for float32,"
        where = f"column {codes[at]}" if isinstance(x, Sparse) else f"as the weight of code {codes[at]:.0f}"
        raise DataError(f"{name} has {what} in row {rows[at]}, {where}. Fill it in, or leave that row out.")
    return float(np.fmax.reduce(np.abs(weights), initial=0))
