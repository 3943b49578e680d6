"""Fitted preprocessing: the numbers that a model keeps, and the ops that apply them to each batch."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.graph import compose, ops
from lamella.graph.value import Value


def reciprocal(values: NDArray[np.float64], negligible: float = 1e-30) -> NDArray[np.float64]:
    """1 / values, but 0 for what is 0 or as good as."""
    return np.divide(1, values, out=np.zeros_like(values), where=np.abs(values) > negligible)


class Scaling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """(x - shift) * scale + offset, with one of each for every position of the last axis."""

    shift: tuple[float, ...]
    scale: tuple[float, ...]
    offset: tuple[float, ...]

    @classmethod
    def of(cls, shift: ArrayLike, scale: ArrayLike, offset: ArrayLike) -> "Scaling":
        """From arrays or numbers that broadcast to (columns,)."""
        return cls(
            *(tuple(part.astype(float).tolist()) for part in np.broadcast_arrays(shift, scale, offset))
        )

    def lower(self, x: Value) -> Value:
        """The scaling as an op."""
        return ops.affine(x, self.shift, self.scale, self.offset)

    def inverse(self) -> "Scaling":
        """The way back. A column that was constant comes back as that constant."""
        return Scaling.of(self.offset, reciprocal(np.array(self.scale), 1e-38), self.shift)

    def freed(self, sizes: NDArray[np.float64]) -> "Scaling":
        """With each constant column divided by its size, if that is above 0. The constant itself scales as before."""
        return Scaling.of(self.shift, np.where(self.scale, self.scale, reciprocal(sizes)), self.offset)

    def apply(self, x: NDArray[Any]) -> NDArray[np.float64]:
        """Scale an array of shape (..., columns)."""
        return np.asarray((x - np.array(self.shift)) * np.array(self.scale) + np.array(self.offset))


class Encoding(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """From raw columns to what the first layer sees: numbers, then bins, gap flags and one-hot categories.

    numbers: the columns that are numbers; None for all of them.
    fills: what stands in for a gap in each number; None if gaps are refused.
    soft_limit: scaled numbers are bent so as to stay within this distance of 0.
    bins: (which of the numbers, low, high); each rises in a straight line from 0 at low to 1 at high.
    balanced: a run of n bins of one number rises to 3 / √n instead, if that is less.
    flagged: the columns that had gaps in training, each of which gives 1 at a gap.
    categories: (column, code); each gives 1 where the column holds that code.
    embedded: the columns whose codes come last as they are, and a gap as -1, for `EmbedCategories`.
    """

    numbers: tuple[int, ...] | None = None
    fills: tuple[float, ...] | None = None
    scaling: Scaling | None = None
    soft_limit: float | None = None
    bins: tuple[tuple[int, float, float], ...] = ()
    flagged: tuple[int, ...] = ()
    categories: tuple[tuple[int, int], ...] = ()
    embedded: tuple[int, ...] = ()
    balanced: bool = False

    def lower(self, x: Value) -> Value:
        """(..., raw columns) to (..., encoded columns)."""
        parts = [] if self.numbers == () else self._lower_numbers(x)
        if self.flagged:
            flagged = ops.take(x, self.flagged)
            parts.append(1.0 - ops.binary("equal", flagged, flagged))
        if self.categories:
            columns, codes = zip(*self.categories, strict=True)
            parts.append(ops.binary("equal", ops.take(x, columns), codes))
        if self.embedded:
            parts.append(ops.binary("fill", ops.take(x, self.embedded), -1.0))
        return ops.concat(parts)

    def sources(self, width: int) -> list[int]:
        """For each encoded column, which of `width` raw columns it comes from."""
        numbers = list(range(width) if self.numbers is None else self.numbers)
        binned = [numbers[number] for number, _, _ in self.bins]
        return [*numbers, *binned, *self.flagged, *(column for column, _ in self.categories), *self.embedded]

    def decode(self, encoded: NDArray[Any], width: int) -> NDArray[np.float32]:
        """From encoded values back to (some, width) raw ones. A category takes its likeliest code."""
        encoded = encoded.reshape(-1, len(self.sources(width)))
        numbers = list(range(width) if self.numbers is None else self.numbers)
        values = encoded[:, : len(numbers)]
        if self.soft_limit is not None:
            values = values / np.sqrt(np.maximum(1 - (values / self.soft_limit) ** 2, 1e-6))
        raw = np.full((len(encoded), width), np.nan, np.float32)
        raw[:, numbers] = values if self.scaling is None else self.scaling.inverse().apply(values)
        pairs = np.array(self.categories, int).reshape(-1, 2)
        scores = encoded[:, encoded.shape[1] - len(pairs) :]
        places: dict[int, list[int]] = {}
        for place, (column, _) in enumerate(self.categories):
            places.setdefault(column, []).append(place)
        for column, own in places.items():
            raw[:, column] = pairs[own, 1][scores[:, own].argmax(axis=1)]
        return raw

    def _lower_numbers(self, x: Value) -> list[Value]:
        raw = x if self.numbers is None else ops.take(x, self.numbers)
        if self.fills is not None:
            raw = ops.binary("fill", raw, self.fills)
        scaled = raw if self.scaling is None else self.scaling.lower(raw)
        if self.soft_limit is not None:
            scaled = compose.clip(scaled, -1e9, 1e9)  # so that the square cannot overflow
            scaled = scaled / ops.unary("sqrt", ops.unary("square", scaled) * self.soft_limit**-2 + 1.0)
        if not self.bins:
            return [scaled]
        which, low, high = map(np.array, zip(*self.bins, strict=True))
        runs = np.cumsum(np.diff(which, prepend=-1) != 0)
        heights = np.minimum(3 / np.sqrt(np.bincount(runs)[runs]), 1) if self.balanced else 1.0
        ramps = Scaling.of(low, heights / (high - low), 0).lower(ops.take(raw, which.tolist()))
        return [scaled, ops.binary("minimum", ops.binary("maximum", ramps, 0.0), heights)]
