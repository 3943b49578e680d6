"""Statistics of a data set's last axis, in float64 and a piece at a time, leaving out NaN and padding."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.sparse import Sparse

Floats = NDArray[np.float64]

_SAMPLE, _FEWEST_SAMPLED = 100_000, 2000
_SAMPLED_VALUES, _ABREAST = 1 << 24, 64
_NONE = 1e-9  # In place of a count of 0.


class Columns(msgspec.Struct, frozen=True, dict=True):
    """Some `positions` of about `count` rows of values, which `values()` gives as (some, width) pieces.

    Each statistic is (len(positions),).
    """

    values: Callable[[], Iterator[NDArray[Any]]]
    count: int
    positions: tuple[int, ...]
    # The same rows, if they are sparse. Their range then takes no dense piece.
    sparse: Sparse | None = None
    # How many rows each one stands for.
    weights: Floats | None = None

    def pieces(self) -> Iterator[NDArray[Any]]:
        """The values, as (some, len(positions)) arrays."""
        positions = np.array(self.positions, np.intp)
        return (
            piece if len(positions) == piece.shape[1] else piece.take(positions, 1) for piece in self.values()
        )

    @cached_property
    def extremes(self) -> Floats:
        """The lowest and the highest value, as the float32 that a network would see; NaN where there is none."""
        low = high = np.full(len(self.positions), np.nan)
        for piece in (
            self.pieces() if self.sparse is None else [self.sparse.extremes()[:, list(self.positions)]]
        ):
            low, high = np.fmin(low, _reduced(np.fmin, piece)), np.fmax(high, _reduced(np.fmax, piece))
        return np.array([low, high], np.float32).astype(np.float64)

    @property
    def range(self) -> tuple[Floats, Floats]:
        """The same, but 0 where there is none."""
        low, high = np.nan_to_num(self.extremes)
        return low, high

    @cached_property
    def moments(self) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """The mean, the population's standard deviation, and whether there are missing values."""
        count, mean, squares = np.zeros((3, len(self.positions)))
        seen, any_gaps = 0, np.zeros(len(mean), bool)
        for piece in self.pieces():
            values = piece.astype(np.float64)
            gaps = np.isnan(piece) if piece.dtype.kind == "f" else np.zeros((0, len(mean)), bool)
            weights = None if self.weights is None else self.weights[seen : seen + len(values), None]
            present = np.full(len(mean), len(values) if weights is None else weights.sum())
            if has_gaps := gaps.any():
                any_gaps |= gaps.any(axis=0)
                present = _weighed(~gaps, weights).sum(axis=0)
                values[gaps] = 0
            piece_mean = np.einsum("ij->j", _weighed(values, weights)) / np.maximum(present, _NONE)
            values -= piece_mean
            if has_gaps:
                values[gaps] = 0
            # Chan's rule joins two groups' sums of squares without cancellation.
            share = present / np.maximum(count + present, _NONE)
            squares += (
                np.einsum("ij,ij->j", _weighed(values, weights), values)
                + (piece_mean - mean) ** 2 * count * share
            )
            mean += (piece_mean - mean) * share
            count += present
            seen += len(values)
        return mean, np.sqrt(squares / np.maximum(count, _NONE)), any_gaps

    def samples(self) -> list[Floats]:
        """For each column, its values at up to about 100,000 evenly spread places; fewer if there are many columns."""
        places = min(_SAMPLE, max(_SAMPLED_VALUES // len(self.positions), _FEWEST_SAMPLED))
        stride, passed, kept = max(self.count // places, 1), 0, []
        if self.weights is not None:
            reached = np.cumsum(self.weights)
            rows = np.searchsorted(reached, np.linspace(0, reached[-1], places, endpoint=False), "right")
        for piece in self.pieces():
            if self.weights is None:
                kept.append(piece[-passed % stride :: stride].copy())
            else:
                kept.append(piece[rows[(rows >= passed) & (rows < passed + len(piece))] - passed])
            passed += len(piece)
        return [column[~np.isnan(column)].astype(np.float64) for column in np.concatenate(kept).T]


def _weighed(values: NDArray[Any], weights: Floats | None) -> NDArray[Any]:
    return values if weights is None else values * weights


def _reduced(function: np.ufunc, piece: NDArray[Any]) -> NDArray[Any]:
    """Over the rows. NumPy is slow along a few columns, so rows are first laid side by side."""
    if (whole := len(piece) // _ABREAST * _ABREAST) and piece.flags.c_contiguous:
        folded = function.reduce(piece[:whole].reshape(whole // _ABREAST, -1))
        piece = np.concatenate([folded.reshape(_ABREAST, -1), piece[whole:]])
    return np.asarray(function.reduce(piece))
