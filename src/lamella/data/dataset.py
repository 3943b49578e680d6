"""Examples held as arrays, with what is known about where they came from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.schema import Schema

Label = str | int | float | bool

_PER_ROW = ("x", "y", "lengths", "weights", "groups", "times")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Examples and their targets. Index it with a slice, a mask or row numbers to get another.

    x: (rows, features) float32, (rows, height, width, channels) uint8 or (rows, time, features) float32.
    y: labels as the user spells them, real targets, or None.
    classes: every label, in order, when `y` holds labels.
    schema: how files became `x`; a model keeps it to read new files the same way.
    lengths: (rows,) steps in each sequence, when they differ.
    weights: (rows,) how much each example counts in training.
    groups: (rows,) examples with one group stay on one side of every split.
    times: (rows,) splits hold out the latest examples.
    notices: what the reader left out, filled in or assumed, as sentences.
    """

    x: NDArray[Any]
    y: NDArray[Any] | None = None
    classes: tuple[Label, ...] | None = None
    schema: Schema | None = None
    lengths: NDArray[Any] | None = None
    weights: NDArray[Any] | None = None
    groups: NDArray[Any] | None = None
    times: NDArray[Any] | None = None
    notices: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "Dataset":
        if isinstance(rows, int | np.integer):
            rows = [rows]
        arrays = {name: getattr(self, name) for name in _PER_ROW}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})
