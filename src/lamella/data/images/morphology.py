"""Grey-level morphology and connected parts, on two-dimensional arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def running(extreme: np.ufunc, values: NDArray[Any], side: int) -> NDArray[Any]:
    """`np.maximum` or `np.minimum` over every square of `side` pixels; the result is `side - 1` smaller."""
    for _ in range(2):
        covered = 1
        while covered < side:
            step = min(covered, side - covered)
            values = extreme(values[step:], values[:-step])
            covered += step
        values = values.T
    return values


def spread(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """The largest value within `radius` rows and columns of each pixel."""
    return running(np.maximum, np.pad(values, radius, "edge"), 2 * radius + 1)


def closed(values: NDArray[Any], side: int) -> NDArray[Any]:
    """With every dark feature narrower than `side` filled in. Edges, and what lies along the frame, stay."""
    return running(np.minimum, running(np.maximum, np.pad(values, side - 1, "edge"), side), side)


def parts(mask: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For the true pixels in row order, the number of the part each is in; and the parts' boxes.

    Pixels that touch, also by a corner, are in one part. A box is (top, left, bottom, right), ends excluded.
    """
    stride = mask.shape[1] + 2
    edges = np.flatnonzero(np.diff(np.pad(mask, ((0, 0), (1, 1))).ravel()))
    starts, ends = edges[::2], edges[1::2]
    firsts = np.searchsorted(ends, starts - stride).tolist()
    lasts = np.searchsorted(starts, ends - stride, "right").tolist()
    parent = list(range(len(starts)))

    def root(run: int) -> int:
        while parent[run] != run:
            parent[run] = run = parent[parent[run]]
        return run

    for run, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        for above in range(first, last):
            parent[root(run)] = root(above)
    roots, part = np.unique(np.array([root(run) for run in range(len(parent))], np.intp), return_inverse=True)
    corners = np.column_stack(np.divmod(starts, stride))
    low, high = np.full((len(roots), 2), max(mask.shape)), np.zeros((len(roots), 2), np.intp)
    np.minimum.at(low, part, corners)
    np.maximum.at(high, part, corners + np.column_stack([np.ones_like(starts), ends - starts]))
    return np.repeat(part, ends - starts), np.hstack([low, high])
