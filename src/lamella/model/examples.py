"""The one form to which all ways of passing data are brought."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset, changed
from lamella.data.sparse import Entries
from lamella.labels import Label


class Examples(msgspec.Struct, frozen=True, eq=False):
    """A Dataset for each input and an array for each output that has targets, by name.

    target_lengths: (rows,) for targets that came as sequences of different lengths, and have been padded.
    columns, target_names: the names of the columns of inputs, and of targets, that came as data frames.
    whole: the data, if it is never loaded at once. These examples are then its sample.
    labels: what the targets stand for, if they are positions among these.
    """

    inputs: dict[str, Dataset]
    targets: dict[str, NDArray[Any]]
    weights: NDArray[Any] | None = None
    target_lengths: dict[str, NDArray[np.intp]] = {}
    columns: dict[str, tuple[str, ...]] = {}
    target_names: dict[str, tuple[Label, ...]] = {}
    whole: Dataset | None = None
    labels: tuple[Label, ...] | None = None

    @property
    def first(self) -> Dataset:
        """The first input, which also speaks for the rows' groups, times and classes."""
        return next(iter(self.inputs.values()))

    def whole_of(self, name: str) -> Dataset | None:
        """One input of `whole`."""
        return self.whole.inputs[name] if self.whole is not None and self.whole.input_names else self.whole

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Any) -> "Examples":
        inputs = {name: data[rows] for name, data in self.inputs.items()}
        first = next(iter(inputs.values()))
        # Targets that are the first input's own x or y stay so, which is how they are recognised.
        same = {id(self.first.x): first.x, id(self.first.y): first.y}
        targets = {
            name: own if (own := same.get(id(y))) is not None else y[rows] for name, y in self.targets.items()
        }
        weights = None if self.weights is None else self.weights[rows]
        lengths = {name: lengths[rows] for name, lengths in self.target_lengths.items()}
        return Examples(inputs, targets, weights, lengths, self.columns, self.target_names)

    def replace(self, **changes: Any) -> "Examples":
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)

    def copy(self) -> "Examples":
        """The same examples in arrays of their own."""
        own = self[np.arange(len(self))]
        shared = {name: x for name, data in own.inputs.items() if isinstance(x := data.held["x"], Entries)}
        if any(isinstance(y, Entries) for y in own.targets.values()):
            return own.replace(targets={}).copy()  # An autoencoder needs none.
        return own.replace(
            inputs=own.inputs | {n: changed(own.inputs[n], x=x.copy()) for n, x in shared.items()}
        )

    def reproduces_input(self, output: str) -> bool:
        """Whether an output has the only input as its target, or has none."""
        x, y = self.first.x, self.targets.get(output)
        if len(self.inputs) > 1 or y is None or y is x:
            return len(self.inputs) == 1
        if y.size != x.size or y.dtype.kind not in "biuf":
            return False
        # Comparing the first row alone spares most other targets the full comparison.
        return all(np.array_equal(x[:n].ravel(), y[:n].ravel(), equal_nan=True) for n in (1, len(x)))

    def numbered(self) -> Dataset:
        """A Dataset whose x is the row numbers, and which splits as these examples should."""
        y = next(iter(self.targets.values()), None)
        labels = y if y is not None and y.size == len(y) and y is not self.first.x else None
        classes = self.first.classes if labels is not None and labels is self.first.y else None
        return Dataset(
            np.arange(len(self)), labels, classes, groups=self.first.groups, times=self.first.times
        )
